"""Cut a text into words and marks, and hide what must never be edited."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

import regex

from st_subspace.augment.text.edits import Edit
from st_subspace.texts import copy_case

HIDDEN, MARKUP = "\ue000", "\x1f"  # stand for a protected thing, and for a tag or emphasis
_CLITIC = r"['’](?i:s|ll|d|re|ve|m)\b"
_ELISION = r"\b(?i:[cdjlmnst]|qu)['’](?=[^\W\d_]{2})"  # as in French and Italian
# Unlike that of `re`, this \w has the marks that Hindi, and an accent written apart, need.
_WORD = r"[^\W\p{M}\p{Cf}]\w*+(?:\p{Cf}++\w++)*+"
_MARK = rf"[^\s{MARKUP}\p{{M}}\p{{Cf}}]"
_TOKEN = regex.compile(
    rf"({_ELISION}|{_WORD}(?:(?!{_CLITIC})['’]{_WORD})*|{_CLITIC}|--+|{HIDDEN}+|{_MARK})"
)
_PLAIN_TOKEN = re.compile(rf"(\w++|--+|[^\s{MARKUP}])")  # faster, for ASCII with no apostrophe
_LOWER_OR_SPACE = bytes(
    ord(chr(n).lower()) if n < 128 and chr(n).isalnum() else 32 for n in range(256)
)
_INVISIBLE = regex.compile(r"\p{Cf}")

# Each search is bounded, anchored, or ends where the next one starts, so that time stays linear.
_TAG = r"</?[A-Za-z!][^<>]{0,2000}>"
_CODE = re.compile(
    "|".join(
        [
            r"```(?s:.*?)(?:```|\Z)|(?m:^~~~(?s:.*?)(?:^~~~|\Z))|`[^`\n]{1,2000}`",
            r"<(code|pre|script|style|tool_call|tool_response|function_call|functioncall)\b(?:[^<]++|<(?!/?\1\b))*+</\1>",
            _TAG,
            r"\b(?:[a-z]{2,10}://|www\.|mailto:)[^\s<>\"]+",
            r"(?<![\w.+-])[\w.+-]++@[\w.-]+\w",
            r"(?<![\w./-])(?:[\w.-]++/)++[\w-]++\.[a-z]\w*",  # a relative path
            r"(?<![\w.-])[\w-]++(?:\.[a-z][\w-]*+)+(?:/[^\s<>\"]*)?",  # a domain or a file name
            r"(?<![\w/\\])(?:~|[A-Z]:)?[/\\][\w./\\-]+",
            r"(?<!\w)[@#$%&:]\w+",
            r"\{\{[^{}]{0,500}\}\}|\{[^{}]{0,500}\}|%\(\w+\)\w|\[[A-Z_]+\]",
        ]
    )
)
_MAYBE_CODE = re.compile(r"[`<@#$%&:{/\\\[*_~]|\.[a-z]")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,2}|~~)(?=\S)([^*_~\n]{1,300})(?<=\S)\1(?![\w*])")


def phrase_key(phrase: str) -> str:
    """How a word or phrase is looked up: its plain tokens, with one space between."""
    return " ".join(map(plain_word, _TOKEN.findall(phrase)))


def plain_word(word: str) -> str:
    """In lower case, with whole accented letters, and without invisible characters."""
    if word.isascii():
        return word.lower()
    word = _INVISIBLE.sub("", word).replace("’", "'").replace("İ", "i")
    return unicodedata.normalize("NFC", word.lower())


def ascii_words(text: str) -> list[str]:
    """The runs of letters and digits in lower case, far faster than `Tokens` finds them."""
    return text.encode().translate(_LOWER_OR_SPACE).decode().split()


def visible(text: str, protected: Sequence[re.Pattern[str]] = ()) -> str:
    """As long as `text`, with HIDDEN and MARKUP in place of what must stay."""
    shown = text
    for pattern in protected:
        shown = pattern.sub(lambda found: HIDDEN * len(found[0]), shown)
    if _MAYBE_CODE.search(text):
        shown = _EMPHASIS.sub(_unmark, _CODE.sub(_hide, shown))
    return shown


class Tokens:
    """`words` as written, and in `lower` case. An index past either end reads as ""."""

    def __init__(self, text: str, protected: Sequence[re.Pattern[str]] = ()) -> None:
        self.text, shown = text, visible(text, protected)
        is_ascii = shown.isascii()
        parts = (_PLAIN_TOKEN if is_ascii and "'" not in shown else _TOKEN).split(shown)
        self.words: list[str] = parts[1::2]
        self.lower = list(map(str.lower if is_ascii else plain_word, self.words))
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

    def is_phrase(self, start: int, stop: int) -> bool:
        """Tell whether only spaces, and no line break or markup, lie between these tokens."""
        return not any(gap.strip(" \xa0") for gap in self._gaps[start + 1 : stop])

    def place_of(self, edit: Edit) -> int:
        """The token that an edit begins with."""
        # The offsets alternate between starts and ends.
        return min((bisect_left(self._offsets, edit.start) + 1) // 2, len(self))

    def edit(self, start: int, stop: int, new: str, source: str = "grammar") -> Edit:
        """Replace these tokens, in their letter case."""
        begins, ends = self.start(start), self.end(stop - 1)
        old = self.text[begins:ends]
        bare = old.rstrip("'’")  # the "L'" of "L'homme" is not a word in capitals
        new = new.upper() if len(bare) == 1 and self.text.isupper() else copy_case(bare, new)
        return Edit(begins, ends, old, new, source)


def _hide(found: re.Match[str]) -> str:
    """A tag becomes a gap, so that "an <b>actor</b>" still reads as two neighbouring words."""
    return (MARKUP if re.fullmatch(_TAG, found[0]) else HIDDEN) * len(found[0])


def _unmark(found: re.Match[str]) -> str:
    return MARKUP * len(found[1]) + found[2] + MARKUP * len(found[1])
