"""Split a text into words and punctuation, and hide what must never be edited."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

import regex

from st_subspace.augment.text.edits import Edit
from st_subspace.texts import copy_case

HIDDEN = "\ue000"  # masks protected text, such as a URL, which then counts as an unknown token
MARKUP = "\x1f"  # masks an HTML tag or Markdown emphasis, which then counts as white space
_CLITIC = r"['’](?i:s|ll|d|re|ve|m)\b"
_ELISION = r"\b(?i:[cdjlmnst]|qu)['’](?=[^\W\d_]{2})"  # as in French and Italian
# This needs `regex`, whose \w includes combining marks such as Hindi vowel signs. `re`'s does not.
_WORD = r"[^\W\p{M}\p{Cf}]\w*+(?:\p{Cf}++\w++)*+"
_MARK = rf"[^\s{MARKUP}\p{{M}}\p{{Cf}}]"
_TOKEN = regex.compile(
    rf"({_ELISION}|{_WORD}(?:(?!{_CLITIC})['’]{_WORD})*|{_CLITIC}|--+|{HIDDEN}+|{_MARK})"
)
_PLAIN_TOKEN = re.compile(rf"(\w++|--+|[^\s{MARKUP}])")  # faster, for ASCII with no apostrophe
_LOWER_OR_SPACE = bytes(
    ord(chr(byte).lower() if byte < 128 and chr(byte).isalnum() else " ") for byte in range(256)
)
_INVISIBLE = regex.compile(r"\p{Cf}")

# To keep matching linear in the text's length, each pattern below has a length limit, is anchored,
# or ends where its next match would start.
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
    """Return the dictionary key of a word or phrase: its normalised tokens, joined by spaces."""
    return " ".join(map(plain_word, _TOKEN.findall(phrase)))


def plain_word(word: str) -> str:
    """Normalise a word to lower case and NFC, with straight apostrophes and no invisible marks."""
    if word.isascii():
        return word.lower()
    word = _INVISIBLE.sub("", word).replace("’", "'").replace("İ", "i")
    return unicodedata.normalize("NFC", word.lower())


def ascii_words(text: str) -> list[str]:
    """Return the lower-cased runs of ASCII letters and digits, far faster than `Tokens` would."""
    return text.encode().translate(_LOWER_OR_SPACE).decode().split()


def visible(text: str, protected: Sequence[re.Pattern[str]] = ()) -> str:
    """Mask the `protected` matches, code, URLs and markup in a text, keeping all offsets."""
    shown = text
    for pattern in protected:
        shown = pattern.sub(lambda match: HIDDEN * len(match[0]), shown)
    if _MAYBE_CODE.search(text):
        shown = _EMPHASIS.sub(_hide_emphasis, _CODE.sub(_hide, shown))
    return shown


class Tokens:
    """A tokenised text, with its `words` as written and in `lower` case.

    `tokens[position]` is the lower-case token, or "" beyond either end. Punctuation marks count as
    tokens, and protected text is masked.
    """

    def __init__(self, text: str, protected: Sequence[re.Pattern[str]] = ()) -> None:
        self.text = text
        shown = visible(text, protected)
        is_ascii = shown.isascii()
        pattern = _PLAIN_TOKEN if is_ascii and "'" not in shown else _TOKEN
        parts = pattern.split(shown)  # gaps and tokens alternate, starting with a gap
        self.words: list[str] = parts[1::2]
        self.lower = list(map(str.lower if is_ascii else plain_word, self.words))
        self._gaps: list[str] = parts[::2]
        self._offsets = list(accumulate(map(len, parts)))

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, position: int) -> str:
        """Return the lower-case token, or "" if the position is negative or past the end."""
        return self.lower[position] if 0 <= position < len(self.lower) else ""

    def written(self, position: int) -> str:
        """Return a token in its original letter case, or "" beyond either end of the text."""
        return self.words[position] if 0 <= position < len(self.words) else ""

    def start(self, position: int) -> int:
        """Return the character offset at which a token starts."""
        return self._offsets[2 * position]

    def end(self, position: int) -> int:
        """Return the character offset just after a token."""
        return self._offsets[2 * position + 1]

    def gap(self, position: int) -> str:
        """Return the white space and masked markup between a token and the previous token."""
        return self._gaps[position]

    def is_phrase(self, start: int, stop: int) -> bool:
        """Tell whether only spaces, and no line break or markup, lie between these tokens."""
        return not any(gap.strip(" \xa0") for gap in self._gaps[start + 1 : stop])

    def index_of(self, edit: Edit) -> int:
        """Return the position of the token at which an edit starts."""
        # `_offsets` has two items for each token, its start and its end, hence the halving.
        return min((bisect_left(self._offsets, edit.start) + 1) // 2, len(self))

    def edit(self, start: int, stop: int, new: str, source: str = "grammar") -> Edit:
        """Return an edit that replaces the tokens `start:stop` by `new`, copying their case."""
        start_offset, end_offset = self.start(start), self.end(stop - 1)
        old = self.text[start_offset:end_offset]
        bare = old.rstrip("'’")  # the "L'" of "L'homme" is not a word in capitals
        new = new.upper() if len(bare) == 1 and self.text.isupper() else copy_case(bare, new)
        return Edit(start_offset, end_offset, old, new, source)


def _hide(match: re.Match[str]) -> str:
    """Return the mask for a match of code, a URL or an HTML tag.

    A tag is masked as white space, so that "an <b>actor</b>" still has two neighbouring words.
    """
    return (MARKUP if re.fullmatch(_TAG, match[0]) else HIDDEN) * len(match[0])


def _hide_emphasis(match: re.Match[str]) -> str:
    """Mask the markers of Markdown emphasis, such as "**", and keep the words between them."""
    return MARKUP * len(match[1]) + match[2] + MARKUP * len(match[1])
