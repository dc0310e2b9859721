"""Which tokens of a batch belong to its texts."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from sentence_transformers.sentence_transformer.modules import StaticEmbedding, Transformer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from st_subspace.encoders import TOKENIZING, readable_span

Features = dict[str, Any]


class Reading(NamedTuple):
    """One text's scored tokens (tokens, dim), their ids, and the encoder's own sentence vector."""

    tokens: Tensor
    ids: Tensor
    pooled: Tensor


def tokenize(
    module: nn.Module, preprocess: Callable[[list[str]], Features], texts: Sequence[str]
) -> Features:
    """The stock features, and a `token_mask` (batch, tokens) of those that are scored.

    Padding, the prompt and a static model's unknown words are masked. Special tokens count, as
    published, unless the text has no others: two blank texts have nothing in common.
    """
    blank = torch.tensor([not text.strip() for text in texts])
    # Some models cannot run on no tokens at all, so a blank text gets one, which is masked.
    features = dict(preprocess([text if text.strip() else "." for text in texts]))
    ids, real = padded_ids(module, features)
    frame_ids, frame_real = padded_ids(module, preprocess([""]))
    own = real & ~_frame_positions(ids, real, frame_ids[frame_real]) & ~blank[:, None]
    if isinstance(module, StaticEmbedding):
        own &= ids != _unknown_id(module)
    special_ids = getattr(getattr(module, "tokenizer", None), "all_special_ids", [])
    special = real & torch.isin(ids, torch.tensor(special_ids, dtype=torch.long))
    features["token_mask"] = (own | special) & own.any(1, keepdim=True)
    return features


def padded_ids(module: nn.Module, features: Features) -> tuple[Tensor, Tensor]:
    """Token ids (batch, tokens) and their mask. A static model's come as one flat list."""
    if isinstance(module, StaticEmbedding):
        rows = features["input_ids"].tensor_split(features["offsets"][1:].tolist())
        ids = pad_sequence(list(rows), batch_first=True, padding_value=-1)
        return ids.clamp(min=0), ids >= 0
    if "attention_mask" not in features:
        raise ValueError(
            f"A {type(module).__name__} module gives no token vectors. Use a transformer or a "
            "static-embedding model."
        )
    return features["input_ids"].long(), features["attention_mask"].bool()


def merge_ends(tokens: Tensor, mask: Tensor) -> Tensor:
    """Make each text's last token a copy of its first, where they differ by rounding alone.

    e5 gives [CLS] and [SEP] one vector. The noise between them lies right at the rank tolerance,
    so the span would gain or lose a random direction from one batch to the next.
    """
    rows, ends = torch.arange(len(tokens), device=tokens.device), mask.cumsum(1).argmax(1)
    first, last = tokens[:, 0], tokens[rows, ends]
    same = (first - last).norm(dim=1) < 1e-4 * first.norm(dim=1)
    return tokens.index_put((rows, ends), first.where(same[:, None], last))


def token_limit(module: Transformer, task: str | None) -> int:
    return getattr(module, f"{task}_length", None) or module.max_seq_length


def read_spans(
    module: nn.Module, text: str, prompt: str, task: str | None, whole: bool
) -> list[tuple[int, int]]:
    """The parts of a text to encode: all of it in windows if `whole`, or else what will be read."""
    if not isinstance(module, Transformer):
        return [(0, len(text))]
    if whole:
        return _windows(module, text, prompt, task)
    return [readable_span(module, text, token_limit(module, task))]


def _windows(module: nn.Module, text: str, prompt: str, task: str | None) -> list[tuple[int, int]]:
    """Cut a text into even parts that the model reads whole, between words where it can."""
    options = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
    with TOKENIZING:
        starts = [start for start, _ in module.tokenizer(text, **options)["offset_mapping"]]
        room = token_limit(module, task) - len(module.tokenizer(prompt)["input_ids"])
    if len(starts) <= room:
        return [(0, len(text))]
    slack = room // 8  # to step back to a word's start, and for edges that tokenize differently
    parts = -(-len(starts) // max(1, room - 2 * slack))
    cuts = [0]
    for even in (part * len(starts) // parts for part in range(1, parts)):
        near = (starts[n] for n in range(even, max(0, even - slack), -1))
        cuts.append(next((at for at in near if " " in text[at - 1 : at + 1]), starts[even]))
    return list(pairwise([*sorted(set(cuts)), len(text)]))


def token_starts(module: Any, text: str, prompt: str) -> list[int | None]:
    """Where each input token starts in `text`; None for a special or prompt token."""
    if isinstance(module, Transformer):
        options = {"truncation": True, "max_length": module.max_seq_length}
        with TOKENIZING:
            encoded = module.tokenizer(prompt + text, return_offsets_mapping=True, **options)
        spans = encoded["offset_mapping"]
    else:
        spans = module.tokenizer.encode(prompt + text, add_special_tokens=False).offsets
    return [max(0, start - len(prompt)) if end > len(prompt) else None for start, end in spans]


def _frame_positions(ids: Tensor, real: Tensor, frame: Tensor) -> Tensor:
    """Where each row starts and ends like `frame`, the tokens of an empty text.

    Counting the prompt's tokens would not do: its last space may merge with the first word.
    """
    positions = torch.arange(ids.shape[1])
    size = min(len(frame), ids.shape[1])
    prefix = (ids[:, :size] == frame[:size]).cumprod(1).sum(1, keepdim=True)
    lengths = real.sum(1, keepdim=True)
    ends = ids.gather(1, (lengths - 1 - positions[:size]).clamp(min=0))
    suffix = (ends == frame.flip(0)[:size]).cumprod(1).sum(1, keepdim=True)
    return (positions < prefix) | (positions >= lengths - suffix.minimum(len(frame) - prefix))


def _unknown_id(module: StaticEmbedding) -> int:
    declared = getattr(module.tokenizer.model, "unk_token", None)  # Unigram models do not say
    ids = map(module.tokenizer.token_to_id, [declared] if declared else ["[UNK]", "<unk>"])
    return next((found for found in ids if found is not None), -1)
