"""Rank documents by how much of a query their soft spans cover."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.johnson import query_coverage
from st_subspace.sentences.notices import warn_once
from st_subspace.texts import as_texts

if TYPE_CHECKING:
    from st_subspace.sentences.model import SubspaceJohnson

_DOCUMENTS_AT_ONCE = 512


def rank(
    model: "SubspaceJohnson",
    query: str,
    documents: Iterable[str],
    top_k: int | None,
    return_documents: bool,
    **options: Any,
) -> list[dict[str, Any]]:
    if not isinstance(query, str) or (top_k or 0) < 0:
        raise ValueError("rank takes one query, as a string, and a top_k of 0 or more.")
    texts, options = as_texts(documents, "documents"), options | {"convert_to_numpy": False}
    measure = {"weights": model.weights, "softness": model.rank_softness}
    scores: list[float] = []
    with warn_once():
        tokens = query_tokens(model, [query], **options)
        for start in range(0, len(texts), _DOCUMENTS_AT_ONCE):
            batch = model.encode_document(texts[start : start + _DOCUMENTS_AT_ONCE], **options)
            scores += query_coverage(tokens, as_documents(batch), **measure)[0].tolist()
    return [
        {"corpus_id": n, "score": scores[n]} | ({"text": texts[n]} if return_documents else {})
        for n in sorted(range(len(texts)), key=lambda n: -scores[n])[:top_k]
    ]


def query_tokens(model: "SubspaceJohnson", queries: list[str], **options: Any) -> list[Tensor]:
    """Without special tokens, which every document covers."""
    special = special_ids(model).to(model.device)
    return [
        text.tokens[~torch.isin(text.ids, special)]
        for text in model.read(queries, "query", **options)
    ]


def as_documents(texts: Iterable[Tensor]) -> list[Tensor]:
    """Unit tokens, so that a soft span does not fade a document's short ones."""
    return [normalize(tokens) for tokens in texts]


def special_ids(model: "SubspaceJohnson") -> Tensor:
    """The unknown token stands for a word, so it is not among them."""
    tokenizer = model.tokenizer
    ids = set(getattr(tokenizer, "all_special_ids", ())) - {getattr(tokenizer, "unk_token_id", 0)}
    return torch.tensor(sorted(ids), dtype=torch.long)
