"""Line up the words of a sentence and its rewrite, to see which word became which."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple

from st_subspace.augment.text.tokens import Tokens

_LEAST_SHARED = 0.4  # of the words that two sides must share to be rewrites of each other
_LONGEST_BLOCK = 8  # changed words in a row. A longer stretch is a paraphrase
_SHAPES = (1, 1), (1, 2), (2, 1)  # how many words a replacement takes, and how many it gives
_UNEVEN_COST = 0.3


class Replacement(NamedTuple):
    """Lower-case words, with a space between two. `forward` is from a pair's first side."""

    old: str
    new: str
    forward: bool


class Side(NamedTuple):
    """One sentence of a pair, with what its rewrite does to it."""

    text: Tokens
    replacements: dict[int, Replacement]  # by the position of the first old word
    unchanged: list[int]  # the positions of words that stay. All others could not be lined up


def aligned(first: Tokens, second: Tokens) -> tuple[Side, Side] | None:
    """Return both directions of a pair, or None if its sides have too little in common."""
    matcher = SequenceMatcher(None, first.lower, second.lower, autojunk=False)
    sides, lined_up = (Side(first, {}, []), Side(second, {}, [])), 0
    for kind, start, stop, other_start, other_stop in matcher.get_opcodes():
        if kind == "equal":
            sides[0].unchanged.extend(range(start, stop))
            sides[1].unchanged.extend(range(other_start, other_stop))
            lined_up += sum(map(str.isalpha, first.lower[start:stop]))
        elif kind == "replace" and max(stop - start, other_stop - other_start) <= _LONGEST_BLOCK:
            for olds, news in _matched(
                first.lower[start:stop], second.lower[other_start:other_stop]
            ):
                old, new = " ".join(olds), " ".join(news)
                if old[0].isalpha() and new[0].isalpha():
                    sides[0].replacements[start] = Replacement(old, new, True)
                    sides[1].replacements[other_start] = Replacement(new, old, False)
                    lined_up += _likeness(old, new) > 0.5
                start, other_start = start + len(olds), other_start + len(news)
    words = max(sum(map(str.isalpha, text.lower)) for text in (first, second))
    return sides if words and lined_up >= _LEAST_SHARED * words else None


def _matched(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Split a changed stretch into the replacements whose two sides look most alike."""
    best: dict[tuple[int, int], tuple[float, list[tuple[int, int]]]] = {(0, 0): (0, [])}
    for taken, given in product(range(len(old) + 1), range(len(new) + 1)):
        for takes, gives in _SHAPES if (taken, given) in best else ():
            end = taken + takes, given + gives
            if end[0] <= len(old) and end[1] <= len(new):
                score, shapes = best[taken, given]
                score += _likeness("".join(old[taken : end[0]]), "".join(new[given : end[1]]))
                score -= _UNEVEN_COST * (takes != gives)
                if end not in best or score > best[end][0]:
                    best[end] = score, [*shapes, (takes, gives)]
    for takes, gives in best.get((len(old), len(new)), (0, []))[1]:
        yield old[:takes], new[:gives]
        old, new = old[takes:], new[gives:]


def _likeness(old: str, new: str) -> float:
    return SequenceMatcher(None, old, new).ratio()
