"""A masked language model settles the grammar's doubts, many at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Answer, Blank, Choice, Doubt, Option
from st_subspace.augment.text.lookup import guard_threads
from st_subspace.texts import in_batches, without_broken_characters

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_MODEL = "distilbert/distilbert-base-uncased"
_TEXTS_AT_ONCE, _TOKENS_AT_ONCE = 64, 1024
_TOKENS_ON_A_SIDE = 48
_IMPOSSIBLE = -100.0

_Ids = tuple[int, ...]


@dataclass(frozen=True)
class _Input:
    """A text for the model, with a run of masks in it."""

    ids: _Ids
    first_mask: int
    masks: int


@dataclass(frozen=True)
class MaskedCheck:
    model: Any  # a name or a folder; or a loaded model, with its tokenizer
    tokenizer: Any = None

    def settle(self, choices: Sequence[Choice]) -> list[Change | None]:
        settled = list(choices)
        while doubts := {n: one for n, one in enumerate(settled) if isinstance(one, Doubt)}:
            answers = iter(self.answers([b for doubt in doubts.values() for b in doubt.blanks]))
            for n, doubt in doubts.items():
                settled[n] = doubt.settle(list(islice(answers, len(doubt.blanks))))
        return cast("list[Change | None]", settled)

    def answers(self, blanks: Sequence[Blank]) -> list[Answer]:
        """Options with as many word pieces, in the same surroundings, share one pass."""
        guard_threads()
        model, tokenizer = (self.model, self.tokenizer) if self.tokenizer else _load(self.model)
        answers = [[_IMPOSSIBLE] * len(one.options) for one in blanks]
        asked: dict[_Input, list[tuple[int, int, _Ids]]] = {}  # blank, option and its pieces
        for row, one in enumerate(blanks):
            before, after = _surroundings(tokenizer, one)
            space = " " * one.before[-1:].isspace()  # which byte-level pieces begin with
            for n, option in enumerate(one.options):
                if pieces := _pieces(tokenizer, space, option):
                    masks = len(pieces) if isinstance(option, str) else 1
                    ids = (*before, *[tokenizer.mask_token_id] * masks, *after)
                    asked.setdefault(_Input(ids, len(before), masks), []).append((row, n, pieces))
        for key, found in _predictions(model, tokenizer, list(asked)):
            for row, n, pieces in asked[key]:
                if isinstance(blanks[row].options[n], str):
                    answers[row][n] = float(found[range(len(pieces)), pieces].mean())
                else:
                    answers[row][n] = float(found[0, list(pieces)].logsumexp(0))
        return answers


def _surroundings(tokenizer: Any, blank: Blank) -> tuple[list[int], list[int]]:
    """With the model's special tokens around them."""
    frame = tokenizer(tokenizer.mask_token)["input_ids"]
    middle = frame.index(tokenizer.mask_token_id)
    before, after = _ids(tokenizer, [blank.before.rstrip(), blank.after])
    side = min(_TOKENS_ON_A_SIDE, tokenizer.model_max_length // 3)
    return frame[:middle] + before[-side:], after[:side] + frame[middle + 1 :]


@lru_cache(20_000)
def _pieces(tokenizer: Any, space: str, option: Option) -> _Ids:
    if isinstance(option, str):
        return tuple(_ids(tokenizer, [space + option])[0][:_TOKENS_ON_A_SIDE])
    found = _ids(tokenizer, [space + word for word in option]) if option else []
    return tuple(sorted({ids[0] for ids in found if len(ids) == 1} - {tokenizer.unk_token_id}))


def _ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    texts = list(map(without_broken_characters, texts))
    return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def _predictions(
    model: Any, tokenizer: Any, inputs: list[_Input]
) -> Iterator[tuple[_Input, "Tensor"]]:
    """Each input with its (masks, vocabulary) log-probabilities."""
    import torch

    inputs = sorted(inputs, key=lambda one: len(one.ids))
    for batch in in_batches(inputs, _TEXTS_AT_ONCE, _TOKENS_AT_ONCE, lambda one: len(one.ids)):
        ids = torch.full((len(batch), len(batch[-1].ids)), tokenizer.pad_token_id or 0)
        attended, masked = torch.zeros_like(ids), torch.zeros_like(ids, dtype=torch.bool)
        for row, one in enumerate(batch):
            ids[row, : len(one.ids)] = torch.tensor(one.ids)
            attended[row, : len(one.ids)] = 1
            masked[row, one.first_mask : one.first_mask + one.masks] = True
        logits = _logits(model, *(one.to(model.device) for one in (ids, attended, masked)))
        found = logits.float().log_softmax(1).cpu().split([one.masks for one in batch])
        yield from zip(batch, found, strict=True)


def _logits(model: Any, ids: "Tensor", attended: "Tensor", masked: "Tensor") -> "Tensor":
    """The last layer, a third of the work, is given only the masked places."""
    import torch

    head = model.get_output_embeddings()
    hook = head.register_forward_pre_hook(lambda _, given: (given[0][masked], *given[1:]))
    with hook, torch.no_grad():
        logits = model(input_ids=ids, attention_mask=attended).logits
    return logits if logits.ndim == 2 else logits[masked]  # some models use only its weights


@cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    model = AutoModelForMaskedLM.from_pretrained(name, trust_remote_code=False)
    return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
