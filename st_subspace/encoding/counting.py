"""Count a text's tokens for a budget, without holding on to a model."""

from typing import Any

from tokenizers import Tokenizer

_LONGEST_TOKEN = 16  # the most characters that a text's tokens count for on average


class TokenCount:
    """Counts with a tokenizer, and leaves out its special tokens."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
        if isinstance(self._tokenizer, Tokenizer):
            # Copy the tokenizer, since turning off its truncation would affect the model too.
            self._tokenizer = Tokenizer.from_str(self._tokenizer.to_str())
            self._tokenizer.no_truncation()
            self._tokenizer.no_padding()

    def __call__(self, text: str) -> int:
        """Count the tokens, with at least one per `_LONGEST_TOKEN` non-space characters."""
        if isinstance(self._tokenizer, Tokenizer):
            count = len(self._tokenizer.encode(text, add_special_tokens=False))
        else:
            count = len(self._tokenizer.tokenize(text))
        # A word that the tokenizer does not know is one token, however long it is.
        return max(count, len("".join(text.split())) // _LONGEST_TOKEN)
