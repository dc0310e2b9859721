"""Settle the choices that the grammar rules are unsure of with a masked language model."""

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
_TEXTS_AT_ONCE = 64
_TOKENS_AT_ONCE = 1024
_TOKENS_ON_A_SIDE = 48  # of context around a blank
_IMPOSSIBLE = -100.0  # the log-probability of an option that the tokenizer has no pieces for

_Ids = tuple[int, ...]


@dataclass(frozen=True)
class _Input:
    """A text for the model, with a run of masks in it."""

    ids: _Ids
    first_mask: int
    masks: int


@dataclass(frozen=True)
class MaskedCheck:
    """A masked language model that answers the grammar's fill-in-the-blank questions."""

    model: Any  # a name or a folder; or a loaded model, with its tokenizer
    tokenizer: Any = None

    def settle(self, choices: Sequence[Choice]) -> list[Change | None]:
        """Return the choices with every `Doubt` resolved into a change or None."""
        settled = list(choices)
        while True:  # settling a doubt may raise another
            doubts = {
                index: choice for index, choice in enumerate(settled) if isinstance(choice, Doubt)
            }
            if not doubts:
                return cast("list[Change | None]", settled)
            blanks = [blank for doubt in doubts.values() for blank in doubt.blanks]
            answers = iter(self.answers(blanks))
            for index, doubt in doubts.items():
                settled[index] = doubt.settle(list(islice(answers, len(doubt.blanks))))

    def answers(self, blanks: Sequence[Blank]) -> list[Answer]:
        """Return the log-probability of each option of each blank.

        Options with the same context and the same number of word pieces share a forward pass.
        """
        guard_threads()
        model, tokenizer = (self.model, self.tokenizer) if self.tokenizer else _load(self.model)
        answers = [[_IMPOSSIBLE] * len(blank.options) for blank in blanks]
        # For each input: the blank's index, the option's index, and the option's token ids.
        questions: dict[_Input, list[tuple[int, int, _Ids]]] = {}
        for row, blank in enumerate(blanks):
            before, after = _surroundings(tokenizer, blank)
            # Byte-level tokenizers such as RoBERTa's make the preceding space part of a word.
            space = " " if blank.before[-1:].isspace() else ""
            for column, option in enumerate(blank.options):
                if pieces := _pieces(tokenizer, space, option):
                    masks = len(pieces) if isinstance(option, str) else 1
                    ids = (*before, *[tokenizer.mask_token_id] * masks, *after)
                    questions.setdefault(_Input(ids, len(before), masks), []).append(
                        (row, column, pieces)
                    )
        for model_input, log_probabilities in _predictions(model, tokenizer, list(questions)):
            for row, column, pieces in questions[model_input]:
                if isinstance(blanks[row].options[column], str):
                    answers[row][column] = float(
                        log_probabilities[range(len(pieces)), pieces].mean()
                    )
                else:
                    answers[row][column] = float(log_probabilities[0, list(pieces)].logsumexp(0))
        return answers


def _surroundings(tokenizer: Any, blank: Blank) -> tuple[list[int], list[int]]:
    """Return the token ids before and after a blank, truncated and with special tokens added."""
    frame = tokenizer(tokenizer.mask_token)["input_ids"]
    middle = frame.index(tokenizer.mask_token_id)
    before, after = _ids(tokenizer, [blank.before.rstrip(), blank.after])
    side = min(_TOKENS_ON_A_SIDE, tokenizer.model_max_length // 3)
    return frame[:middle] + before[-side:], after[:side] + frame[middle + 1 :]


@lru_cache(20_000)
def _pieces(tokenizer: Any, space: str, option: Option) -> _Ids:
    """Return a string's token ids, or the ids of those words in a set that are single tokens."""
    if isinstance(option, str):
        return tuple(_ids(tokenizer, [space + option])[0][:_TOKENS_ON_A_SIDE])
    ids_by_word = _ids(tokenizer, [space + word for word in option]) if option else []
    return tuple(
        sorted({ids[0] for ids in ids_by_word if len(ids) == 1} - {tokenizer.unk_token_id})
    )


def _ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """Return each text's token ids, without special tokens."""
    texts = list(map(without_broken_characters, texts))
    return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def _predictions(
    model: Any, tokenizer: Any, inputs: list[_Input]
) -> Iterator[tuple[_Input, "Tensor"]]:
    """Run the model, and yield each input with its (masks, vocabulary) log-probabilities."""
    import torch

    inputs = sorted(inputs, key=lambda item: len(item.ids))
    for batch in in_batches(inputs, _TEXTS_AT_ONCE, _TOKENS_AT_ONCE, lambda item: len(item.ids)):
        ids = torch.full((len(batch), len(batch[-1].ids)), tokenizer.pad_token_id or 0)
        attended, masked = torch.zeros_like(ids), torch.zeros_like(ids, dtype=torch.bool)
        for row, item in enumerate(batch):
            ids[row, : len(item.ids)] = torch.tensor(item.ids)
            attended[row, : len(item.ids)] = 1
            masked[row, item.first_mask : item.first_mask + item.masks] = True
        logits = _logits(model, *(tensor.to(model.device) for tensor in (ids, attended, masked)))
        log_probabilities = (
            logits.float().log_softmax(1).cpu().split([item.masks for item in batch])
        )
        yield from zip(batch, log_probabilities, strict=True)


def _logits(model: Any, ids: "Tensor", attended: "Tensor", masked: "Tensor") -> "Tensor":
    """Return the (masks, vocabulary) logits at the `masked` positions of a batch.

    A hook passes only those positions to the output layer, which saves a third of the work.
    """
    import torch

    head = model.get_output_embeddings()
    hook = head.register_forward_pre_hook(lambda _, inputs: (inputs[0][masked], *inputs[1:]))
    with hook, torch.no_grad():
        logits = model(input_ids=ids, attention_mask=attended).logits
    # Some models use the output layer's weights without calling it, so the hook never runs.
    return logits if logits.ndim == 2 else logits[masked]


@cache
def _load(name: str) -> tuple[Any, Any]:
    """Load a masked language model and its tokenizer, once per process."""
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    model = AutoModelForMaskedLM.from_pretrained(name, trust_remote_code=False)
    return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
