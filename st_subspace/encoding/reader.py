"""Tokenize as the stock model does, and find which tokens belong to the texts."""

import threading
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor

from st_subspace.encoding.kinds import WITH_OFFSETS, Features, Tokenized, kind_of, merged, route
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.texts import in_batches

# A fast tokenizer keeps its padding and truncation as state, and calls here differ in both.
_TOKENIZING = threading.RLock()
_TEXTS_AT_ONCE = 256
_CHARACTERS_AT_ONCE = 500_000


class Reader:
    """Tokenizes as `model` does, given a `prompt`, a `task` or `processing_kwargs`."""

    def __init__(self, model: SentenceTransformer, **settings: Any) -> None:
        self._model, self._settings = model, settings
        processing = merged(settings.get("processing_kwargs")).values()
        if any(section.get("padding_side") == "left" for section in processing):
            raise ValueError("Left padding would let the batch change a score. Leave it out.")
        self.kind = kind_of(route(model, settings.get("task"))[0])
        self.prompt: str = settings.get("prompt") or ""
        self.limit = self.kind.limit(settings)
        unknown_id = self.kind.unknown_id()
        self._unknown_id = -1 if unknown_id is None else unknown_id

    def features(self, texts: Sequence[str]) -> Features:
        """Return the stock features, and the (batch, tokens) tensors that `vectors.py` needs.

        `token_mask` marks those that are scored. Padding, the prompt and a template's words are
        not. Special tokens are, as published, unless the text is blank or has no known word: two
        such texts have nothing in common. `token_hashes` tell unknown words apart, and are 0 for
        all other tokens. `token_offsets` come with the `processing_kwargs` of `WITH_OFFSETS`.
        """
        blank = torch.tensor([not text.strip() for text in texts])
        # Some models cannot run on no tokens at all, so a blank text gets one, which is masked.
        fed = [text if text.strip() or self.frame else "." for text in texts]
        features = dict(self._preprocess(fed, **self._settings))
        ids, real = self.kind.padded_ids(features)
        of_text = real & ~_frame_positions(ids, real, self.frame) & ~blank[:, None]
        special = real & torch.isin(ids, torch.tensor(self.kind.special_ids(), dtype=torch.long))
        unknown = ids == self._unknown_id
        if self._wants_offsets():
            offsets = self.kind.padded_offsets(features, fed, self._settings)
            starts = torch.tensor([self._start_of(text) for text in fed])
            moved = (offsets - starts[:, None, None]).clamp(min=0)
            features["token_offsets"] = moved.where(of_text[:, :, None], -1)
        hashes, is_readable = torch.zeros_like(ids), of_text.any(1)
        for row in unknown.any(1).nonzero()[:, 0].tolist():
            # Stored spans are centred on the UNRELATED sentences, whose tokens must not change.
            if fed[row] in UNRELATED or not (words := self._unknown_words(fed[row])):
                continue
            known_ids = ids[row][of_text[row] & ~unknown[row]].tolist()
            is_readable[row] &= any(map(str.isalnum, self.kind.module.tokenizer.decode(known_ids)))
            columns = (of_text[row] & unknown[row]).nonzero()[:, 0].tolist()
            if self.kind.keeps_the_end():
                columns, words = columns[::-1], words[::-1]
            for column, word in zip(columns, words, strict=False):  # the model may cut the text
                hashes[row, column] = 1 + zlib.crc32(word.encode())
        features["token_ids"], features["token_hashes"] = ids, hashes
        features["token_mask"] = (of_text | special) & is_readable[:, None]
        features["token_special"] = special & ~unknown
        return features

    def uncut(self, texts: Sequence[str], *, offsets: bool = False) -> Iterator[Tokenized]:
        """Yield each text's token ids without truncation, and their offsets if asked."""
        for batch in in_batches(texts, _TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE, len):
            yield from self.kind.uncut(self._preprocess, batch, self._settings, offsets)

    def count(self, texts: Sequence[str]) -> list[int]:
        """Count each text's tokens without truncation, including the prompt and special tokens."""
        return [len(tokenized.ids) for tokenized in self.uncut(texts)]

    def token_starts(self, text: str) -> list[int]:
        """Return the offset in `text` at which each of its tokens starts, without truncation."""
        ((_, offsets),) = self.uncut([text], offsets=True)
        shift = self._start_of(text)
        end_of_text = shift + len(text.rstrip())
        return [
            max(0, start - shift)
            for start, end in offsets
            if end > max(shift, 0) and start < end_of_text
        ]

    @cached_property
    def frame(self) -> list[int]:
        """The tokens of an empty text: special ones, the prompt's and a template's."""
        return list(next(self.uncut([""])).ids)

    def _unknown_words(self, text: str) -> list[str]:
        """Return what each unknown token stands for, or the whole text if offsets cannot tell."""
        ((ids, offsets),) = self.uncut([text], offsets=self.kind.has_offsets())
        if not offsets:
            return [text] * list(ids).count(self._unknown_id)
        shift = self._start_of(text)
        return [
            text[max(0, start - shift) : end - shift].strip()
            for token, (start, end) in zip(ids, offsets, strict=True)
            if token == self._unknown_id and end > shift
        ]

    def _start_of(self, text: str) -> int:
        """Return where `text` starts in the string that the tokenizer gets, after any prompt."""
        start, is_trimmed = self._placement
        return start - (len(text) - len(text.lstrip()) if is_trimmed else 0)

    @cached_property
    def _placement(self) -> tuple[int, bool]:
        """The offset at which a prompt or template puts a text, and whether it trims spaces.

        A template does not declare either, so two short texts are tokenized to find out.
        """
        ends = []
        for ids, offsets in self.uncut(["a", "  a"], offsets=True):
            row = torch.tensor([ids], dtype=torch.long)
            is_of_text = ~_frame_positions(row, torch.ones_like(row).bool(), self.frame)[0]
            text_ends = (end for (_, end), kept in zip(offsets, is_of_text, strict=True) if kept)
            ends.append(max(text_ends, default=None))
        if ends[0] is None:  # the tokenizer drops what it does not know
            return len(self.prompt), False
        return ends[0] - 1, ends[0] == ends[1]

    def _wants_offsets(self) -> bool:
        processing = merged(self._settings.get("processing_kwargs"))
        return processing == merged(processing, WITH_OFFSETS)

    def _preprocess(self, texts: list[str], **settings: Any) -> Features:
        with _TOKENIZING:
            return SentenceTransformer.preprocess(self._model, texts, **settings)


def _frame_positions(ids: Tensor, real: Tensor, frame_ids: list[int]) -> Tensor:
    """Mark the tokens at each row's start and end that are the prompt's or special ones.

    `frame_ids` are the tokens of an empty text, and `real` is false for padding.

    The tokens are compared and not counted, as a prompt's last space may merge with a word.
    """
    frame, positions = torch.tensor(frame_ids, dtype=torch.long), torch.arange(ids.shape[1])
    size = min(len(frame), ids.shape[1])
    prefix = (ids[:, :size] == frame[:size]).cumprod(1).sum(1, keepdim=True)
    lengths = (real * (positions + 1)).amax(1, keepdim=True)
    ends = ids.gather(1, (lengths - 1 - positions[:size]).clamp(min=0))
    suffix = (ends == frame.flip(0)[:size]).cumprod(1).sum(1, keepdim=True)
    return (positions < prefix) | (positions >= lengths - suffix.minimum(len(frame) - prefix))
