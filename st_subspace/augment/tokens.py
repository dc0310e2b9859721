"""Cut a text into words and marks, and hide what must never be edited."""

import re
from collections.abc import Sequence
from itertools import accumulate

HIDDEN = "\ue000"
_CLITIC = r"['’](?i:s|ll|d|re|ve|m)\b"
_WORD = r"[\w\u0300-\u036f\u00ad]++"
_TOKEN = re.compile(rf"({_WORD}(?:(?!{_CLITIC})['’]{_WORD})*|{_CLITIC}|--+|{HIDDEN}+|\S)")

# Each search is bounded, anchored, or ends where the next one starts, so that time stays linear.
_TAG = r"</?[A-Za-z!][^<>]{0,2000}>"
_CODE = re.compile(
    "|".join(
        [
            r"```(?s:.*?)```|`[^`\n]{1,2000}`",
            r"<(code|pre|script|style)\b(?:[^<]++|<(?!/?\1\b))*+</\1>",
            _TAG,
            r"\b(?:[a-z]{2,10}://|www\.|mailto:)[^\s<>\"]+",
            r"(?<![\w.+-])[\w.+-]++@[\w.-]+\w",
            r"(?<![\w.-])[\w-]++(?:\.[a-z][\w-]*+)+(?:/[^\s<>\"]*)?",  # a domain or a file name
            r"(?<![\w/\\])(?:~|[A-Z]:)?[/\\][\w./\\-]+",
            r"(?<!\w)[@#$%&:]\w+",
            r"\{\{[^{}]{0,500}\}\}|\{[^{}]{0,500}\}|%\(\w+\)\w|\[[A-Z_]+\]",
        ]
    )
)
_MAYBE_CODE = re.compile(r"[`<@#$%&:{/\\\[]|\.[a-z]")


def phrase_key(phrase: str) -> str:
    """How a word or phrase is looked up: its tokens in lower case, with one space between."""
    return " ".join(_TOKEN.findall(phrase.lower().replace("’", "'")))


class Tokens:
    """`words` as written, and in `lower` case. An index past either end reads as ""."""

    def __init__(self, text: str, protected: Sequence[re.Pattern[str]] = ()) -> None:
        self.text = visible = text
        for pattern in protected:
            visible = pattern.sub(lambda found: HIDDEN * len(found[0]), visible)
        if _MAYBE_CODE.search(text):
            visible = _CODE.sub(_hide, visible)
        parts = _TOKEN.split(visible)
        self.words: list[str] = parts[1::2]
        self.lower = [word.lower() for word in self.words]
        if "’" in text:
            self.lower = [word.replace("’", "'") for word in self.lower]
        self._gaps: list[str] = parts[::2]
        self._offsets = list(accumulate(map(len, parts)))

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, place: int) -> str:
        return self.lower[place] if 0 <= place < len(self.lower) else ""

    def written(self, place: int) -> str:
        return self.words[place] if 0 <= place < len(self.words) else ""

    def start(self, place: int) -> int:
        return self._offsets[2 * place]

    def end(self, place: int) -> int:
        return self._offsets[2 * place + 1]

    def gap(self, place: int) -> str:
        """What lies between this token and the one before."""
        return self._gaps[place]


def _hide(found: re.Match[str]) -> str:
    """A tag becomes a gap, so that "an <b>actor</b>" still reads as two neighbouring words."""
    return ("\x1f" if re.fullmatch(_TAG, found[0]) else HIDDEN) * len(found[0])
