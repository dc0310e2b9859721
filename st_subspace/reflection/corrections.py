"""What overrules the mirror: the listed pairs, and the user's pins and blocks."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from st_subspace.reflection.pairs import Pair
from st_subspace.words.vocabulary import word_key


class Counterpart(NamedTuple):
    """`forward` is true if the input is on the side of the pairs' first words."""

    word: str
    confidence: float
    forward: bool
    source: Literal["listed", "mirror"]


class Corrections:
    """Of a word's partners, the latest pin comes first, and then the `listed` pairs in order."""

    def __init__(self, listed: list[Pair]) -> None:
        self.pinned: list[Pair] = []
        self.blocked: set[frozenset[str]] = set()  # of the key of a word, or of a pair's two
        self.reviewed = False  # if so, the mirror's own guesses are not used
        self._listed = listed
        self._partners: dict[str, list[Counterpart]] = {}
        for first, second in reversed(listed):
            self._put_first(first, second)

    def pin(self, first: str, second: str) -> None:
        _check(first, second)
        self.blocked -= _blocks_of(word_key(first), word_key(second))
        self.pinned.append((first, second))
        self._put_first(first, second)

    def block(self, words: Iterable[str]) -> None:
        """One word, or the two of a pair."""
        self.blocked.add(_keys(words))

    def review(self, kept: list[Pair], rejected: list[Pair]) -> None:
        """From now on only the `kept` pairs flip. One that is also `rejected` does not."""
        known, wanted = set(self._listed + self.pinned), set(map(_keys, kept))
        for pair in kept:
            _check(*pair)
        for pair in reversed(kept):
            if pair not in known or not self.allows(*pair):
                self.pin(*pair)
        self.blocked |= (set(map(_keys, known)) - wanted) | set(map(_keys, rejected))
        self.reviewed = True

    def allows(self, word: str, partner: str) -> bool:
        return self.blocked.isdisjoint(_blocks_of(word_key(word), word_key(partner)))

    def partners(self, word: str) -> list[Counterpart]:
        listed = self._partners.get(word_key(word), [])
        return [partner for partner in listed if self.allows(word, partner.word)]

    def _put_first(self, first: str, second: str) -> None:
        for word, partner, forward in ((first, second, True), (second, first, False)):
            partners = self._partners.setdefault(word_key(word), [])
            partners.insert(0, Counterpart(partner, 1.0, forward, "listed"))


def _check(first: str, second: str) -> None:
    if len(_keys((first, second)) - {""}) < 2:
        raise ValueError(f"A pair needs two different words, not {first!r} and {second!r}.")


def _keys(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(word_key, words))


def _blocks_of(a: str, b: str) -> set[frozenset[str]]:
    """Every block that keeps these two keys apart."""
    return {frozenset([a]), frozenset([b]), frozenset([a, b])}
