"""An optional second opinion on each change, from a masked language model."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from st_subspace.augment.edits import Change, Rewrite
from st_subspace.augment.workers import guard_threads
from st_subspace.texts import without_broken_characters

_TOLERANCE = 5.0  # in nats a token: how much less likely the new word may be than the old
_CONTEXT = 200  # characters on each side


@dataclass(frozen=True)
class MaskedCheck:
    model: Any  # a name or a folder; or a loaded model, with its tokenizer
    tokenizer: Any = None

    def __call__(self, text: str, changes: list[Change]) -> list[Change]:
        """The changes whose new word is plausible in the rewritten text. Pronouns are trusted."""
        rewritten = Rewrite.of(text, [edit for change in changes for edit in change.edits])

        def is_plausible(change: Change) -> bool:
            start, end, *_, source = change.edits[0]
            return (
                source == "grammar"
                or (
                    self._likelihood(text, start, end)
                    - self._likelihood(rewritten.text, *rewritten.span(start, end))
                )
                <= _TOLERANCE
            )

        return list(filter(is_plausible, changes))

    def _likelihood(self, text: str, start: int, end: int) -> float:
        import torch

        guard_threads()
        model, tokenizer = (self.model, self.tokenizer) if self.tokenizer else _load(self.model)
        offset = max(0, start - _CONTEXT)
        inputs = tokenizer(
            without_broken_characters(text[offset : end + _CONTEXT]),
            return_offsets_mapping=True,
            return_tensors="pt",
            truncation=True,
        ).to(model.device)
        begins, ends = (inputs.pop("offset_mapping")[0] + offset).T
        hidden = (begins < end) & (ends > start)
        wanted = inputs["input_ids"][0, hidden]
        inputs["input_ids"][0, hidden] = tokenizer.mask_token_id
        with torch.no_grad():
            return -float(
                torch.nn.functional.cross_entropy(model(**inputs).logits[0, hidden], wanted)
            )


@cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    model = AutoModelForMaskedLM.from_pretrained(name, trust_remote_code=False)
    return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
