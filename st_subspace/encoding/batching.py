"""Encode each distinct text once, in batches of one length, whole or in windows."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.kinds import Features
from st_subspace.encoding.options import Options
from st_subspace.encoding.reader import Reader
from st_subspace.notices import BlankTextWarning, CutTextWarning, notify

Part = tuple[int, int]  # the start and the end, in characters
_CHARACTERS_PER_TOKEN = 32  # far more than usual, so that ordinary texts are tokenized once
_GROWTH = (1, 4, 16)

_TEXTS_IN_FLIGHT = 512  # each tensor from a worker process holds a file descriptor open


def readable_part(reader: Reader, text: str) -> Part:
    """Enough of a long text to fill the model, since a tokenizer reads all before it cuts."""
    if reader.limit is None:
        return 0, len(text)
    for growth in _GROWTH:
        size = growth * _CHARACTERS_PER_TOKEN * reader.limit
        if size >= len(text):
            return 0, len(text)
        start = len(text) - size if reader.kind.keeps_the_end() else 0
        # With tokens to spare, because those at the edge may differ from the whole text's.
        if reader.count([text[start : start + size]])[0] > 2 * reader.limit:
            break
    return start, start + size


def windows(reader: Reader, text: str) -> list[Part]:
    """Even parts that the model reads whole, cut between words where that is possible."""
    if reader.limit is None:
        return [(0, len(text))]
    starts, room = reader.token_starts(text), reader.limit - len(reader.frame)
    if len(starts) <= room:
        return [(0, len(text))]
    slack = room // 8  # to step back to a word's start, and for edges that tokenize differently
    count = -(-len(starts) // max(1, room - 2 * slack))
    cuts = [0]
    for even in (part * len(starts) // count for part in range(1, count)):
        near = (starts[n] for n in range(even, max(0, even - slack), -1))
        cuts.append(next((at for at in near if " " in text[at - 1 : at + 1]), starts[even]))
    return list(pairwise([*sorted(set(cuts)), len(text)]))


def encode_in_batches(
    model: SentenceTransformer,
    texts: list[str],
    extraction: Options,
    *,
    batch_size: int = 32,
    show_progress_bar: bool | None = None,
    device: str | None = None,
    pool: Any = None,
    chunk_size: int | None = None,
    to_cpu: bool = False,
    **settings: Any,
) -> list[Encoded]:
    """The arguments are the stock `encode`'s, and `settings` go to the model's modules.

    With `to_cpu`, each batch leaves the GPU before the next is encoded.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
    reader = Reader(model, **settings)
    parts = {
        text: windows(reader, text) if extraction.windows else [readable_part(reader, text)]
        for text in dict.fromkeys(texts)
    }
    pieces = list(dict.fromkeys(text[a:b] for text in parts for a, b in parts[text]))
    # Sorting by tokens, where the stock code sorts by characters, saves most of the padding.
    counts = dict(zip(pieces, reader.count(pieces), strict=True))
    pieces.sort(key=counts.__getitem__, reverse=True)
    # The options go with each call, since the workers of a pool hold an older copy of the model.
    settings |= {"extraction": extraction, "batch_size": batch_size, "chunk_size": chunk_size}
    settings |= {"pool": pool} if pool else {"device": device or None}
    found: dict[str, Encoded] = {}
    progress = tqdm(total=len(pieces), unit="text", disable=not show_progress_bar)
    with progress, _keeping_modes(model):
        step = _TEXTS_IN_FLIGHT if pool else batch_size
        for start in range(0, len(pieces), step):
            batch = pieces[start : start + step]
            rows = SentenceTransformer.encode(
                model, batch, output_value=None, show_progress_bar=False, **settings
            )
            for encoded in map(_unpadded, batch, rows):
                found[encoded.text] = encoded.cpu() if to_cpu else encoded
            progress.update(len(batch))
    joined = {text: _joined(text, parts[text], found) for text in parts}
    if blank := sum(not len(joined[text].tokens) for text in texts):
        notify(BlankTextWarning(blank))
    if reader.limit and (cut := sum(_is_cut(t, parts[t], counts, reader.limit) for t in texts)):
        notify(CutTextWarning(cut, reader.limit))
    return [joined[text] for text in texts]


@contextmanager
def _keeping_modes(model: SentenceTransformer) -> Iterator[None]:
    """The stock code ends training mode, also for a model that shares these modules."""
    training = [module for module in model.modules() if module.training]
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _unpadded(text: str, row: Features) -> Encoded:
    """With copies, which free the batch."""
    kept = row["attention_mask"].nonzero()[:, 0]
    names = "token_embeddings", "input_ids", "token_special"
    tokens, ids, special = (row[name].index_select(0, kept) for name in names)
    pooled, offsets = row["pooled_embedding"], row["token_offsets"]
    if pooled is None:  # a model with no pooling module
        pooled = tokens.sum(0) / max(1, len(tokens))
    pooled = pooled.to(torch.float32, copy=True)
    return Encoded(text, tokens, ids, special, pooled, None if offsets is None else offsets[kept])


def _joined(text: str, parts: list[Part], found: dict[str, Encoded]) -> Encoded:
    """One text's windows as one. Pooled vectors are averaged, and keep their length."""
    if parts == [(0, len(text))]:
        return found[text]
    rows = [found[text[start:end]] for start, end in parts]
    offsets = [
        row.offsets.where(row.offsets < 0, row.offsets + start)
        for row, (start, _) in zip(rows, parts, strict=True)
        if row.offsets is not None
    ]
    pooled = torch.stack([row.pooled for row in rows])
    return Encoded(
        text,
        torch.cat([row.tokens for row in rows]),
        torch.cat([row.ids for row in rows]),
        torch.cat([row.special for row in rows]),
        normalize(pooled.mean(0), dim=0) * pooled.norm(dim=1).mean(),
        torch.cat(offsets) if offsets else None,
    )


def _is_cut(text: str, parts: list[Part], counts: dict[str, int], limit: int) -> bool:
    is_whole = (parts[0][0], parts[-1][1]) == (0, len(text))
    return not is_whole or any(counts[text[start:end]] > limit for start, end in parts)
