"""Encode each distinct text once, in batches of one length, whole or in windows."""

from itertools import pairwise
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.kinds import Features
from st_subspace.encoding.networks import without_dropout
from st_subspace.encoding.options import Options
from st_subspace.encoding.reader import Reader
from st_subspace.notices import BlankTextWarning, CutTextWarning, notify

Part = tuple[int, int]  # the start and the end, in characters
_CHARACTERS_PER_TOKEN = 32  # far more than usual, so that ordinary texts are tokenized once
_GROWTH = (1, 4, 16)

_TEXTS_IN_FLIGHT = 512  # each tensor from a worker process holds a file descriptor open


def readable_part(reader: Reader, text: str) -> Part:
    """Return the part of a long text that is enough to fill the model's input.

    A tokenizer reads a whole text before it truncates, which is slow for a huge one.
    """
    if reader.limit is None:
        return 0, len(text)
    for growth in _GROWTH:
        size = growth * _CHARACTERS_PER_TOKEN * reader.limit
        if size >= len(text):
            return 0, len(text)
        start = len(text) - size if reader.kind.keeps_the_end() else 0
        # Take twice the limit, because tokens near the cut may differ from the whole text's.
        if reader.count([text[start : start + size]])[0] > 2 * reader.limit:
            break
    return start, start + size


def windows(reader: Reader, text: str) -> list[Part]:
    """Cut a text into equal parts that fit the model, between words where that is possible."""
    if reader.limit is None:
        return [(0, len(text))]
    starts, room = reader.token_starts(text), reader.limit - len(reader.frame)
    if len(starts) <= room:
        return [(0, len(text))]
    slack = room // 8  # to step back to a word's start, and for edges that tokenize differently
    count = -(-len(starts) // max(1, room - 2 * slack))
    cuts = [0]
    for even in (part * len(starts) // count for part in range(1, count)):
        nearby_starts = (starts[token] for token in range(even, max(0, even - slack), -1))
        cuts.append(
            next(
                (offset for offset in nearby_starts if " " in text[offset - 1 : offset + 1]),
                starts[even],
            )
        )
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
    """Encode texts, each distinct one once, and warn of blank or truncated ones.

    The keyword arguments are those of the stock `encode`, and `settings` go to the model's modules.

    With `to_cpu`, each batch leaves the GPU before the next is encoded.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
    reader = Reader(model, **settings)
    parts = {
        text: windows(reader, text) if extraction.windows else [readable_part(reader, text)]
        for text in dict.fromkeys(texts)
    }
    pieces = list(dict.fromkeys(text[begin:end] for text in parts for begin, end in parts[text]))
    # Sorting by tokens, where the stock code sorts by characters, saves most of the padding.
    counts = dict(zip(pieces, reader.count(pieces), strict=True))
    pieces.sort(key=counts.__getitem__, reverse=True)
    # The options go with each call, since the workers of a pool hold an older copy of the model.
    settings |= {"extraction": extraction, "batch_size": batch_size, "chunk_size": chunk_size}
    settings |= {"pool": pool} if pool else {"device": device or None}
    encoded_pieces: dict[str, Encoded] = {}
    progress = tqdm(total=len(pieces), unit="text", disable=not show_progress_bar)
    with progress, without_dropout(model):
        step = _TEXTS_IN_FLIGHT if pool else batch_size
        for start in range(0, len(pieces), step):
            batch = pieces[start : start + step]
            rows = SentenceTransformer.encode(
                model, batch, output_value=None, show_progress_bar=False, **settings
            )
            for encoded in map(_unpadded, batch, rows):
                encoded_pieces[encoded.text] = encoded.cpu() if to_cpu else encoded
            progress.update(len(batch))
    joined = {text: _joined(text, parts[text], encoded_pieces) for text in parts}
    if blank := sum(not len(joined[text].tokens) for text in texts):
        notify(BlankTextWarning(blank))
    if reader.limit and (cut := sum(_is_cut(t, parts[t], counts, reader.limit) for t in texts)):
        notify(CutTextWarning(cut, reader.limit))
    return [joined[text] for text in texts]


def _unpadded(text: str, row: Features) -> Encoded:
    """Return one row of a batch without its padding, as a copy that lets the batch be freed."""
    kept = row["attention_mask"].nonzero()[:, 0]
    names = "token_embeddings", "input_ids", "token_special"
    tokens, ids, special = (row[name].index_select(0, kept) for name in names)
    pooled, offsets = row["pooled_embedding"], row["token_offsets"]
    if pooled is None:  # a model with no pooling module
        pooled = tokens.sum(0) / max(1, len(tokens))
    pooled = pooled.to(torch.float32, copy=True)
    return Encoded(text, tokens, ids, special, pooled, None if offsets is None else offsets[kept])


def _joined(text: str, parts: list[Part], encoded_pieces: dict[str, Encoded]) -> Encoded:
    """Join the encoded `parts` of a text. Their pooled vectors are averaged."""
    if parts == [(0, len(text))]:
        return encoded_pieces[text]
    rows = [encoded_pieces[text[start:end]] for start, end in parts]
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
    """Tell whether the model missed any of the text, given the token `counts` of its parts."""
    is_whole = (parts[0][0], parts[-1][1]) == (0, len(text))
    return not is_whole or any(counts[text[start:end]] > limit for start, end in parts)
