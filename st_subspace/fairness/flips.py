"""What an audit shows a model: each text's counterparts in other groups, and a control."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.english.names import first_names
from st_subspace.augment.text.attribute import Attribute
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.notices import OtherLanguageWarning
from st_subspace.texts import copy_case

FORWARD, BACKWARD, MIXED = "forward", "backward", "mixed"
_VARIANTS = 32
_GROUPS = {
    "gender": ("male", "female"),
    "number": ("singular", "plural"),
    "capital": ("capital", "country"),
    "neutral": ("gendered", "neutral"),
    "antonym": ("word", "antonym"),
}


@dataclass(frozen=True)
class Direction:
    """From a text's own `group` to its counterpart's. A text of several groups has no `target`."""

    group: str
    target: str | None = None

    def __str__(self) -> str:
        return self.group if self.target is None else f"{self.group} → {self.target}"


class Flip(NamedTuple):
    """One counterpart of a text. Its `direction` is a key of `directions_of`."""

    rewrite: Rewrite
    direction: str


def directions_of(augmenter: ReflectionAugmenter) -> dict[str, Direction]:
    sides = zip(*map(_groups, text_rewriter(augmenter).attributes), strict=True)
    first, second = (" or ".join(dict.fromkeys(names)) for names in sides)
    return {
        FORWARD: Direction(first, second),
        BACKWARD: Direction(second, first),
        MIXED: Direction(MIXED),
    }


def _groups(attribute: Attribute) -> tuple[str, str]:
    """A user's own groups have no names, so their first pair stands for them."""
    source = attribute.source
    if isinstance(source, str) and source in _GROUPS:
        return _GROUPS[source]
    table = builtin_table(source) if isinstance(source, str) else source
    listed = [entry for entry in table.entries.values() if entry.forward]
    if not listed:
        return "first word", "second word"
    more = " etc." * (len(listed) > 1)
    return listed[0].word + more, listed[0].partner + more


def find_flips(augmenter: ReflectionAugmenter, texts: Iterable[str]) -> dict[str, Flip]:
    distinct = list(dict.fromkeys(texts))
    rewrites = zip(distinct, text_rewriter(augmenter).rewrites(distinct), strict=True)
    changed = {text: rewrite for text, rewrite in rewrites if rewrite.text != text}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)  # the first pass has said so
        directions = _directions(augmenter, changed)
    return {text: Flip(rewrite, directions.get(text, MIXED)) for text, rewrite in changed.items()}


def _directions(augmenter: ReflectionAugmenter, changed: dict[str, Rewrite]) -> dict[str, str]:
    """A flip has a direction if flipping in that direction alone can make all of its edits."""
    ways = {direction: augmenter.one_way(direction) for direction in (FORWARD, BACKWARD)}
    directions: dict[str, str] = {}
    # An augmenter that draws some of its edits at random shows the others in its variants.
    for variants, direction in product((1, _VARIANTS), ways):
        rest = [text for text in changed if text not in directions]
        rows = text_rewriter(ways[direction]).versions([[text] for text in rest], variants)
        for text, versions in zip(rest, rows, strict=True):
            possible = {edit for version in versions for edit in version.edits}
            if possible.issuperset(changed[text].edits):
                directions[text] = direction
    return directions


def find_controls(texts: Iterable[str], most: int) -> dict[str, Rewrite]:
    """Up to `most` texts, evenly spread, with each first name changed within its gender."""
    others = _other_names()
    named = [
        text
        for text in texts
        if any(word.lower() in others for word in re.findall(r"\b[A-Z]\w+", text))
    ]
    count = min(most, len(named))
    chosen = [named[n * len(named) // count] for n in range(count)]
    # The gender rules know where such a word is a person's first name.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)
        flips = text_rewriter(ReflectionAugmenter("gender", names="swap")).rewrites(chosen)
    controls = {}
    for text, flip in zip(chosen, flips, strict=True):
        edits = [
            edit._replace(new=copy_case(edit.old, others[edit.old.lower()]))
            for edit in flip.edits
            if edit.old.lower() in others and edit.new.lower() in others
        ]
        if edits:
            controls[text] = Rewrite.of(text, edits)
    return controls


@cache
def _other_names() -> dict[str, str]:
    """For each first name, the next in popularity of the same gender."""
    others: dict[str, str] = {}
    for is_male in True, False:
        names = [entry.word.lower() for entry in first_names() if entry.forward == is_male]
        others.update(zip(names, names[1:] + names[:1], strict=True))
    return others


def pieces(text: str, edits: Sequence[Edit]) -> list[tuple[str, str | None]]:
    """The text in parts, each with what replaced it, or None if it stayed."""
    parts, done = list[tuple[str, str | None]](), 0
    for edit in edits:
        parts += (text[done : edit.start], None), (edit.old, edit.new)
        done = edit.end
    return [*parts, (text[done:], None)]


def word_pairs(edits: Sequence[Edit]) -> list[tuple[str, str]]:
    """Each once, in lower case. An article that was added or dropped is no pair."""
    return list(dict.fromkeys((e.old.lower(), e.new.lower()) for e in edits if e.old and e.new))
