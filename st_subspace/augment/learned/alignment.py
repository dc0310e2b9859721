"""Align the words of a sentence and its rewrite, to see which word became which."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple

from st_subspace.augment.text.tokens import Tokens

_MIN_SHARED = 0.4  # the share of words that must match for a pair to count as a rewrite
_LONGEST_BLOCK = 8  # more changed words in a row than this are a paraphrase, and are ignored
_SHAPES = (1, 1), (1, 2), (2, 1)  # how many words a replacement takes, and how many it gives
_UNEVEN_COST = 0.3  # the penalty for replacing one word by two, or two by one


class Replacement(NamedTuple):
    """The lower-case `old` words, and the `new` words that replace them.

    It is `forward` if it goes from an example's first sentence to its second.
    """

    old: str
    new: str
    forward: bool


class Side(NamedTuple):
    """A sentence of an example pair, labelled with what the other sentence does to its words."""

    text: Tokens
    replacements: dict[int, Replacement]  # by the position of the first old word
    unchanged: list[int]  # the positions of words that stay. All others could not be lined up


def aligned(first: Tokens, second: Tokens) -> tuple[Side, Side] | None:
    """Return both directions of a pair, or None if its sides have too little in common."""
    matcher = SequenceMatcher(None, first.lower, second.lower, autojunk=False)
    sides = Side(first, {}, []), Side(second, {}, [])
    lined_up = 0  # words that are equal in both sentences, or whose spellings are over 50% alike
    for kind, start, stop, other_start, other_stop in matcher.get_opcodes():
        if kind == "equal":
            sides[0].unchanged.extend(range(start, stop))
            sides[1].unchanged.extend(range(other_start, other_stop))
            lined_up += sum(map(str.isalpha, first.lower[start:stop]))
        elif kind == "replace" and max(stop - start, other_stop - other_start) <= _LONGEST_BLOCK:
            for olds, news in _split_block(
                first.lower[start:stop], second.lower[other_start:other_stop]
            ):
                old, new = " ".join(olds), " ".join(news)
                if old[0].isalpha() and new[0].isalpha():
                    sides[0].replacements[start] = Replacement(old, new, True)
                    sides[1].replacements[other_start] = Replacement(new, old, False)
                    lined_up += _similarity(old, new) > 0.5
                start, other_start = start + len(olds), other_start + len(news)
    words = max(sum(map(str.isalpha, text.lower)) for text in (first, second))
    return sides if words and lined_up >= _MIN_SHARED * words else None


def _split_block(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Split a run of changed words into (old, new) pieces whose spellings are most alike."""
    # Dynamic programming: for each (old words used, new words used), the best score and its shapes.
    best: dict[tuple[int, int], tuple[float, list[tuple[int, int]]]] = {(0, 0): (0, [])}
    for old_used, new_used in product(range(len(old) + 1), range(len(new) + 1)):
        if (old_used, new_used) not in best:
            continue
        for takes, gives in _SHAPES:
            end = old_used + takes, new_used + gives
            if end[0] <= len(old) and end[1] <= len(new):
                score, shapes = best[old_used, new_used]
                score += _similarity(
                    "".join(old[old_used : end[0]]), "".join(new[new_used : end[1]])
                )
                if takes != gives:
                    score -= _UNEVEN_COST
                if end not in best or score > best[end][0]:
                    best[end] = score, [*shapes, (takes, gives)]
    for takes, gives in best.get((len(old), len(new)), (0, []))[1]:
        yield old[:takes], new[:gives]
        old, new = old[takes:], new[gives:]


def _similarity(old: str, new: str) -> float:
    """Return the share of characters that match, from 0 to 1."""
    return SequenceMatcher(None, old, new).ratio()
