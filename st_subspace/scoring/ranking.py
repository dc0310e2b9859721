"""The score of `rank`: how much of a query a document's soft span covers."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Encoded
from st_subspace.geometry.bases import soft_bases
from st_subspace.geometry.coverage import Measure, coverage_matrix
from st_subspace.geometry.sides import Side, on_sides
from st_subspace.scoring.options import Options


def rank_scores(
    queries: Sequence[Encoded], documents: Sequence[Encoded], options: Options
) -> Tensor:
    """(queries, documents), from 0 to 1."""
    measure = Measure(options.weights, options.rank_softness)
    kernel = partial(coverage_matrix, measure=measure, mix=(1.0, 0.0))
    return on_sides(kernel, Side(list(map(query_tokens, queries))), Side(_units(documents)))


def document_bases(documents: Sequence[Encoded], options: Options) -> list[Tensor]:
    """The same spans, factored so that they can be stored."""
    return soft_bases(_units(documents), options.rank_softness)


def query_tokens(query: Encoded) -> Tensor:
    """Without special tokens, which every document covers."""
    return query.tokens[~query.special]


def _units(documents: Sequence[Encoded]) -> list[Tensor]:
    """Unit tokens, so that a soft span does not fade a document's short ones."""
    return [normalize(document.tokens) for document in documents]
