"""sentence-transformers' search, mining and clustering, for what `SubspaceJohnson` encodes.

The arguments and results are as in sentence-transformers ("stock"), but scores run from 0 to 2.
Encodings remember their model's options, even when pickled. Plain arrays, as from `np.load`, do
not: pass `score_function=model.similarity` with them if the model is calibrated or has options.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from sentence_transformers import util as stock
from torch import Tensor
from tqdm.auto import tqdm

from st_subspace.encoding.embeddings import Origin, origin_of, unmarked
from st_subspace.encoding.options import Options
from st_subspace.geometry.tokens import ArrayLike, as_texts_tokens, device_of, with_float64
from st_subspace.model.johnson import SubspaceJohnson, require_johnson
from st_subspace.notices import warn_once
from st_subspace.similarity import mining, thresholds
from st_subspace.similarity.score import BoundSimilarity, refuse_pooled
from st_subspace.texts import as_texts

__all__ = ["community_detection", "mine_hard_negatives", "paraphrase_mining", "semantic_search"]

ScoreFunction = Callable[[Any, Any], Tensor]
STOCK_SCORES = (
    stock.cos_sim,
    stock.pytorch_cos_sim,
    stock.dot_score,
    stock.pairwise_cos_sim,
    stock.pairwise_dot_score,
)
_TEXTS_AT_ONCE = 16_384


def semantic_search(
    query_embeddings: ArrayLike,
    corpus_embeddings: ArrayLike,
    query_chunk_size: int = 100,
    corpus_chunk_size: int = 500_000,
    top_k: int = 10,
    score_function: ScoreFunction | None = None,
) -> list[list[dict[str, int | float]]]:
    """Score every query against the whole corpus, and return each query's `top_k` best hits.

    A hit is a dict of `corpus_id` and `score`, and the best comes first. The embeddings are what
    `SubspaceJohnson.encode` returns, and the chunk sizes limit how many are scored at once.
    """
    similarity = _score_function(score_function, query_embeddings, corpus_embeddings)
    queries = _token_matrices(query_embeddings, similarity)
    corpus = _token_matrices(corpus_embeddings, similarity, is_corpus=True)

    def scores(rows: Tensor, columns: Tensor) -> Tensor:
        return similarity(queries[rows[0] : rows[-1] + 1], corpus[columns[0] : columns[-1] + 1])

    # The stock code needs a single row for each text, so pass it row numbers to look up.
    row_numbers = (torch.arange(len(texts))[:, None] for texts in (queries, corpus))
    return stock.semantic_search(*row_numbers, query_chunk_size, corpus_chunk_size, top_k, scores)


@torch.no_grad()
def paraphrase_mining(
    model: SubspaceJohnson,
    sentences: Iterable[str],
    show_progress_bar: bool = False,
    batch_size: int = 32,
    query_chunk_size: int = 5000,
    corpus_chunk_size: int = 100_000,
    max_pairs: int = 500_000,
    top_k: int = 100,
    score_function: ScoreFunction | None = None,
    truncate_dim: int | None = None,
    prompt_name: str | None = None,
    prompt: str | None = None,
    *,
    exhaustive: bool = False,
) -> list[list[float | int]]:
    """Find the most similar pairs of sentences, and return them as [score, i, j], best first.

    Each sentence contributes its `top_k` best pairs, and at most `max_pairs` are returned.

    Args:
        query_chunk_size, corpus_chunk_size: Not needed: memory is bounded without them.
        exhaustive: Score all pairs, and not only those whose mean tokens are near.
    """
    texts = as_texts(sentences, "sentences")
    similarity = _score_function(score_function, default=require_johnson(model).similarity)
    if min(top_k, max_pairs) < 0:
        raise ValueError(f"top_k and max_pairs must be 0 or more, not {top_k} and {max_pairs}.")
    if len(texts) < 2:
        return []
    encoding: dict[str, Any] = {
        "batch_size": batch_size,
        "truncate_dim": truncate_dim,
        "prompt_name": prompt_name,
        "prompt": prompt,
    }

    def parts() -> Iterator[list[Tensor]]:
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        for start in tqdm(starts, disable=not show_progress_bar or len(starts) == 1, unit="part"):
            part = texts[start : start + _TEXTS_AT_ONCE]
            encoded = model.encode_tokens(part, show_progress_bar=show_progress_bar, **encoding)
            yield [text.tokens for text in encoded]

    with warn_once():
        finder = _pair_finder(parts(), similarity, model.device, exhaustive)
    return mining.best_pairs(finder, top_k, max_pairs)


@torch.no_grad()
def community_detection(
    embeddings: ArrayLike,
    threshold: float | None = None,
    min_community_size: int = 10,
    batch_size: int = 1024,
    show_progress_bar: bool = False,
    *,
    score_function: ScoreFunction | None = None,
    exhaustive: bool = False,
) -> list[list[int]]:
    """Cluster similar texts, and return each cluster's indices, with the largest cluster first.

    A cluster starts with its central text, to which all of its other texts are similar.

    Args:
        threshold: The minimum score with the central text. The default corresponds to a cosine of
            0.75 for this encoder. A threshold that unrelated sentences would pass is refused.
        batch_size: Not needed: memory is bounded without it.
        exhaustive: Score all pairs, and not only those whose mean tokens are near.
    """
    similarity = _score_function(score_function, embeddings)
    texts = _token_matrices(embeddings, similarity, is_corpus=True)
    if not isinstance(similarity, BoundSimilarity):
        if threshold is None:
            raise ValueError("The scale of your score_function is unknown. Pass a threshold.")
    elif similarity.origin.unrelated_score is not None:
        threshold = thresholds.checked(threshold, similarity.origin.unrelated_score)
    else:
        threshold = thresholds.chosen(threshold, similarity, texts)
    if len(texts) < max(2, min_community_size):
        return [[0]] if len(texts) == 1 and min_community_size <= 1 else []
    parts = (
        texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE)
    )
    finder = _pair_finder(parts, similarity, device_of(texts), exhaustive)
    return mining.communities(finder, threshold, min_community_size, show_progress_bar)


def mine_hard_negatives(
    dataset: Any, model: SubspaceJohnson, *arguments: Any, **options: Any
) -> Any:
    """Add hard negatives to a dataset of pairs, as sentence-transformers' function does.

    A `max_score` or `min_score` that looks meant for cosine is refused, unless it applies to a
    `cross_encoder`. `cache_folder` is ignored, because the stock cache cannot tell a model from its
    trained or calibrated versions.
    """
    if not isinstance(model, SubspaceJohnson):
        return stock.mine_hard_negatives(dataset, model, *arguments, **options)
    call = inspect.signature(stock.mine_hard_negatives).bind(dataset, model, *arguments, **options)
    keywords = call.arguments
    if keywords.get("use_faiss"):
        raise ValueError("FAISS needs one vector for each text. Leave out `use_faiss=`.")
    if keywords.get("cross_encoder") is None:
        _check_score_limits(model, keywords.get("min_score"), keywords.get("max_score"))
    return stock.mine_hard_negatives(
        **keywords | {"model": _RowNumberModel(model), "cache_folder": None}
    )


def _check_score_limits(
    model: SubspaceJohnson, min_score: float | None, max_score: float | None
) -> None:
    """Raise a ValueError for a limit that is out of range, or looks like a cosine."""
    if min_score is None and max_score is None:
        return
    unrelated = model.similarity.origin.unrelated_score or 0
    if max_score is not None:
        thresholds.checked(max_score, unrelated, "max_score")
    if min_score is not None and not min_score <= 2:
        raise ValueError(f"No text can reach `min_score={min_score}`: scores run from 0 to 2.")
    if min_score is not None and 0 < min_score <= 1:
        raise ValueError(
            f"A min_score of {min_score:g} looks like a cosine: scores run from 0 to 2, and those "
            f"of unrelated sentences are about {unrelated:.2f}. A cosine of {min_score:g} "
            f"corresponds to `min_score={thresholds.corresponding(min_score, unrelated):.2f}`. For "
            "a limit of 1 or less on this scale, call the function in sentence_transformers.util."
        )


class _RowNumberModel:
    """Wraps a model for stock code that needs arrays, by encoding each text as a row number.

    The token vectors stay here without padding, so a long text does not widen the whole corpus.
    """

    def __init__(self, model: SubspaceJohnson) -> None:
        self._model, self._tokens = model, list[Tensor]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def encode_query(self, texts: list[str], **options: Any) -> np.ndarray:
        """Encode and store the queries' tokens, and return their row numbers."""
        return self._store(self._model.encode_query, texts, options)

    def encode_document(self, texts: list[str], **options: Any) -> np.ndarray:
        """Encode and store the documents' tokens, and return their row numbers."""
        return self._store(self._model.encode_document, texts, options)

    def similarity(self, first: Any, second: Any) -> Tensor:
        """Score all pairs of the stored texts with these row numbers."""
        return self._model.similarity(self._look_up(first), self._look_up(second))

    def similarity_pairwise(self, first: Any, second: Any) -> Tensor:
        """Score aligned pairs of the stored texts with these row numbers."""
        return self._model.similarity_pairwise(self._look_up(first), self._look_up(second))

    def _store(
        self, encode: Callable[..., Any], texts: list[str], options: dict[str, Any]
    ) -> np.ndarray:
        """Encode the texts, keep their token vectors, and return their row numbers."""
        start = len(self._tokens)
        self._tokens += unmarked(encode(texts, **options, output_value="token_embeddings"))
        return np.arange(start, len(self._tokens))

    def _look_up(self, rows: Any) -> list[Tensor]:
        return [self._tokens[row] for row in rows.tolist()]


def __getattr__(name: str) -> Any:
    """Raise an AttributeError, with advice if the name exists in sentence-transformers' `util`."""
    advice = ""
    if name in stock.__all__:
        advice = (
            " To compare encodings, call model.similarity or model.similarity_pairwise, and do not "
            "normalise them. Import other tools from sentence_transformers.util."
        )
    raise AttributeError(f"st_subspace.util has no {name!r}.{advice}")


def _score_function(
    requested: ScoreFunction | None, *encodings: ArrayLike, default: BoundSimilarity | None = None
) -> ScoreFunction:
    """Return a user's custom score function, or else the similarity of the encodings' model.

    A stock cosine or dot product also stands for the model's similarity. Encodings that were made
    with different options are refused.
    """
    if requested is not None and requested not in STOCK_SCORES:
        return requested
    origins = list(filter(None, map(origin_of, encodings))) or [Origin(Options())]
    first, last = origins[0], origins[-1]
    if first.options is not last.options and first.fingerprint != last.fingerprint:
        raise ValueError(
            "The queries and the corpus were encoded with different options. Encode both with the "
            "same model and options."
        )
    return default or BoundSimilarity(first, pairwise=False)


def _token_matrices(
    tokens: ArrayLike, similarity: ScoreFunction, is_corpus: bool = False
) -> list[Tensor]:
    """Split encodings into a (tokens, dim) tensor for each text, refusing pooled vectors."""
    if is_corpus and getattr(tokens, "ndim", 3) == 2 and len(tokens) and not origin_of(tokens):
        raise ValueError(
            "The corpus has one vector for each text. Pass what SubspaceJohnson.encode returns, or "
            "use sentence_transformers.util for pooled vectors."
        )
    if isinstance(similarity, BoundSimilarity):
        refuse_pooled(tokens, similarity.origin)
    return as_texts_tokens(unmarked(tokens))


def _pair_finder(
    parts: Iterable[list[Tensor]], similarity: ScoreFunction, device: torch.device, exhaustive: bool
) -> mining.Finder:
    """Return the search for similar pairs: over all pairs, or over shortlists by mean token."""
    if exhaustive or not isinstance(similarity, BoundSimilarity):
        return mining.Exhaustive([text for part in parts for text in part], similarity)
    return mining.Shortlists(parts, similarity.origin.options, with_float64(device))
