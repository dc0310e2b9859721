"""sentence-transformers' search, mining and clustering, for what `SubspaceJohnson` encodes.

The arguments and the results are the stock ones, and scores run from 0 to 2. Encodings remember
their model's options. Those that were saved and loaded again do not, so if the model is calibrated
or has other options, pass `score_function=model.similarity`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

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
    """For each query, the `corpus_id` and `score` of its best texts. All texts are scored."""
    similarity = _similarity(score_function, query_embeddings, corpus_embeddings)
    queries = _texts(query_embeddings, similarity)
    corpus = _texts(corpus_embeddings, similarity, is_corpus=True)

    def scores(rows: Tensor, columns: Tensor) -> Tensor:
        return similarity(queries[rows[0] : rows[-1] + 1], corpus[columns[0] : columns[-1] + 1])

    # The stock code needs one row for each text, so it gets the texts' numbers.
    numbers = (torch.arange(len(texts))[:, None] for texts in (queries, corpus))
    return stock.semantic_search(*numbers, query_chunk_size, corpus_chunk_size, top_k, scores)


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
    """[score, i, j] for the best pairs among each sentence's `top_k` best, the best first.

    Args:
        query_chunk_size, corpus_chunk_size: Not needed: memory is bounded without them.
        exhaustive: Score all pairs, and not only those whose mean tokens are near.
    """
    texts = as_texts(sentences, "sentences")
    similarity = _similarity(score_function, default=require_johnson(model).similarity)
    if min(top_k, max_pairs) < 0:
        raise ValueError(f"top_k and max_pairs must be 0 or more, not {top_k} and {max_pairs}.")
    if len(texts) < 2:
        return []
    encoding: dict[str, Any] = {"batch_size": batch_size, "truncate_dim": truncate_dim}
    encoding |= {"prompt_name": prompt_name, "prompt": prompt}

    def parts() -> Iterator[list[Tensor]]:
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        for start in tqdm(starts, disable=not show_progress_bar or len(starts) == 1, unit="part"):
            part = texts[start : start + _TEXTS_AT_ONCE]
            encoded = model.encode_tokens(part, show_progress_bar=show_progress_bar, **encoding)
            yield [text.tokens for text in encoded]

    with warn_once():
        finder = _finder(parts(), similarity, model.device, exhaustive)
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
    """Groups of texts that are near one of them, which comes first. The largest group is first.

    Args:
        threshold: The least score with that text. The default corresponds to a cosine of 0.75,
            for this encoder. One that unrelated sentences would pass is refused.
        batch_size: Not needed: memory is bounded without it.
        exhaustive: Score all pairs, and not only those whose mean tokens are near.
    """
    similarity = _similarity(score_function, embeddings)
    texts = _texts(embeddings, similarity, is_corpus=True)
    if isinstance(similarity, BoundSimilarity):
        threshold = thresholds.chosen(threshold, similarity, texts)
    elif threshold is None:
        raise ValueError("The scale of your score_function is unknown. Pass a threshold.")
    if len(texts) < max(2, min_community_size):
        return [[0]] if len(texts) == 1 >= min_community_size else []
    parts = (
        texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE)
    )
    finder = _finder(parts, similarity, device_of(texts), exhaustive)
    return mining.communities(finder, threshold, min_community_size, show_progress_bar)


def mine_hard_negatives(
    dataset: Any, model: SubspaceJohnson, *arguments: Any, **options: Any
) -> Any:
    """The stock function, which refuses here a `max_score` that was meant for cosine."""
    if isinstance(model, SubspaceJohnson) and options.get("max_score") is not None:
        unrelated = thresholds.unrelated_score(model.similarity) or 0
        thresholds.checked(options["max_score"], unrelated, "max_score")
    return stock.mine_hard_negatives(dataset, model, *arguments, **options)


def __getattr__(name: str) -> Any:
    advice = ""
    if name in stock.__all__:
        advice = (
            " To compare encodings, call model.similarity or model.similarity_pairwise, and do not "
            "normalise them. Import other tools from sentence_transformers.util."
        )
    raise AttributeError(f"st_subspace.util has no {name!r}.{advice}")


def _similarity(
    given: ScoreFunction | None, *encodings: ArrayLike, default: BoundSimilarity | None = None
) -> ScoreFunction:
    """A script's cosine or dot product stands for the model's own score."""
    if given is not None and given not in STOCK_SCORES:
        return given
    origins = list(filter(None, map(origin_of, encodings))) or [Origin(Options())]
    first, last = origins[0].options, origins[-1].options
    if first is not last and first.fingerprint() != last.fingerprint():
        raise ValueError("The queries and the corpus were encoded with different options. Use one.")
    return default or BoundSimilarity(origins[0], pairwise=False)


def _texts(tokens: ArrayLike, similarity: ScoreFunction, is_corpus: bool = False) -> list[Tensor]:
    if is_corpus and getattr(tokens, "ndim", 3) == 2 and len(tokens) and not origin_of(tokens):
        raise ValueError(
            "The corpus has one vector for each text. Pass what SubspaceJohnson.encode returns, or "
            "use sentence_transformers.util for pooled vectors."
        )
    if isinstance(similarity, BoundSimilarity):
        refuse_pooled(tokens, similarity.origin)
    return as_texts_tokens(unmarked(tokens))


def _finder(
    parts: Iterable[list[Tensor]], similarity: ScoreFunction, device: torch.device, exhaustive: bool
) -> mining.Finder:
    if exhaustive or not isinstance(similarity, BoundSimilarity):
        return mining.Exhaustive([text for part in parts for text in part], similarity)
    return mining.Shortlists(parts, similarity.origin.options, with_float64(device))
