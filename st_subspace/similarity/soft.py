"""The score of `rank` when `rank_softness` is set: coverage by a document's whole soft span."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.options import Options
from st_subspace.geometry.coverage import Measure, coverage_matrix
from st_subspace.geometry.tokens import Side, on_sides


def soft_scores(
    queries: Sequence[Encoded], documents: Sequence[Encoded], options: Options
) -> Tensor:
    """(queries, documents), from 0 to 1.

    Every document would cover the query's special tokens, so they do not count. A document's tokens
    are made unit, so that its soft span does not fade the short ones.
    """
    measure = Measure(options.weights, options.rank_softness or 0)
    kernel = partial(coverage_matrix, measure=measure, mix=(1.0, 0.0))
    own = [query.tokens[~query.special] for query in queries]
    return on_sides(kernel, Side(own), Side([normalize(text.tokens) for text in documents]))
