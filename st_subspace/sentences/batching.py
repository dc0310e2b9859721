"""Encode each distinct text once, in batches of one length, whole or in windows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from st_subspace.encoders import count_tokens
from st_subspace.sentences.notices import BlankTextWarning, CutTextWarning, notify
from st_subspace.sentences.tokenizing import read_spans, token_limit

if TYPE_CHECKING:
    from st_subspace.sentences.model import SubspaceJohnson

_TEXTS_IN_FLIGHT = 512  # each tensor from a worker process holds a file descriptor open


def encode_in_batches(
    model: "SubspaceJohnson",
    stock_encode: Callable[..., Any],
    texts: list[str],
    *,
    pool: Any,
    device: Any,
    show_progress_bar: bool | None,
    **options: Any,
) -> list[Any]:
    """One unpadded output for each text. `options` go to `stock_encode`, the parent class's."""
    prompt, task = options["prompt"], options.get("task")

    def split(text: str) -> list[str]:
        spans = read_spans(model[0], text, prompt, task, model.windows)
        return [text[start:end] for start, end in spans]

    parts = {text: split(text) for text in dict.fromkeys(texts)}
    pieces = list(dict.fromkeys(piece for found in parts.values() for piece in found))
    # Sorting by tokens, where the parent class sorts by characters, saves most of the padding.
    counts = dict(zip(pieces, count_tokens(model[0], pieces, prompt), strict=True))
    ordered = sorted(counts, key=counts.__getitem__, reverse=True)
    found: dict[str, Any] = {}
    progress = tqdm(total=len(ordered), unit="text", disable=not show_progress_bar)
    with progress, _place(model, pool, device) as where:
        step = _TEXTS_IN_FLIGHT if "pool" in where else options["batch_size"]
        for start in range(0, len(ordered), step):
            batch = ordered[start : start + step]
            rows = stock_encode(batch, show_progress_bar=False, **options, **where)
            found.update(zip(batch, map(_unshared, rows), strict=True))
            progress.update(len(batch))
    rows = [_joined([found[piece] for piece in parts[text]]) for text in texts]
    if options["output_value"] != "pooled_embedding":
        _warn(model, rows, [max(map(counts.__getitem__, parts[text])) for text in texts], task)
    return rows


@contextmanager
def _place(model: "SubspaceJohnson", pool: Any, device: Any) -> Iterator[dict[str, Any]]:
    """Where the parent class should encode. Workers are started once, for all batches."""
    training = [module for module in model.modules() if module.training]
    starts_pool = pool is None and isinstance(device, list) and device
    pool = model.start_multi_process_pool(device) if starts_pool else pool
    try:
        yield {"pool": pool} if pool else {"device": device or None}
    finally:
        if starts_pool:
            model.stop_multi_process_pool(pool)
        for module in training:  # they may be shared with a model that is being trained
            module.training = True


def _warn(model: "SubspaceJohnson", rows: list[Any], counts: list[int], task: str | None) -> None:
    filled = (row["attention_mask"].any() if isinstance(row, dict) else len(row) for row in rows)
    if blank := sum(not has_tokens for has_tokens in filled):
        notify(BlankTextWarning(blank))
    if any(counts):
        limit = token_limit(model[0], task)
        if cut := sum(count > limit for count in counts):
            notify(CutTextWarning(cut, limit))


def _joined(rows: list[Any]) -> Any:
    """One text's windows as one output. Pooled vectors are averaged."""
    if len(rows) == 1:
        return rows[0]
    if isinstance(rows[0], dict):
        return {key: _joined([row[key] for row in rows]) for key in rows[0]}
    is_pooled = rows[0].ndim == 1 and rows[0].is_floating_point()
    return torch.stack(rows).mean(0) if is_pooled else torch.cat(rows)


def _unshared(row: Any) -> Any:
    return row.clone() if isinstance(row, Tensor) and row.is_cpu and row.is_shared() else row
