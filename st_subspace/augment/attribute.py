"""One attribute's work on a text: find the words that can change, and choose among them."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

from st_subspace.augment.checking import MaskedCheck
from st_subspace.augment.edits import Change, Rewrite
from st_subspace.augment.english.grammars import GRAMMARS, with_grammar
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.pairs import PairTable, ReflectorTable, builtin_table

_ALL_SUBSETS = 10  # up to this many choices, every variant is listed; above it they are drawn
_OFTEN_LEFT = ("number", "antonym")  # their rules leave words that do have the attribute


@dataclass(frozen=True)
class Attribute:
    source: str | ReflectorTable  # a built-in's name
    grammar: str
    direction: str
    probability: float
    max_edits: int | None
    min_confidence: float
    protected: tuple[re.Pattern[str], ...]
    swap_names: bool
    check: MaskedCheck | None = field(default=None)

    def __getstate__(self) -> dict[str, Any]:
        """Without the table, so that use does not change a dataset's fingerprint."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def table(self) -> PairTable:
        pairs = builtin_table(self.source) if isinstance(self.source, str) else self.source
        return with_grammar(pairs, self.grammar, self.swap_names)

    def rewrites(
        self, texts: Sequence[str], make_random: Callable[[], random.Random]
    ) -> Iterator[list[Rewrite]]:
        """Versions of one row's texts, the default first. A choice holds for all of them."""
        changes = [self._changes(text) for text in texts]
        if len(texts) > 1 and self.grammar in _OFTEN_LEFT:
            changes = _agreed(texts, changes)
        for keys in self._selections(changes, make_random):
            yield [
                Rewrite.of(
                    text, [edit for c in found if keys is None or c.key in keys for edit in c.edits]
                )
                for text, found in zip(texts, changes, strict=True)
            ]

    def _changes(self, text: str) -> list[Change]:
        sentence, table, rule = Sentence(text, self.protected), self.table, GRAMMARS[self.grammar]
        changes, done, edited = [], 0, set[int]()
        for start in [place for place, word in enumerate(sentence.lower) if word in table.longest]:
            longest = min(start + table.longest[sentence.lower[start]], len(sentence))
            for stop in range(longest, start, -1) if start >= done else ():
                entry = table.entries.get(" ".join(sentence.lower[start:stop]))
                if entry and not any(
                    sentence.gap(n).strip(" \xa0") for n in range(start + 1, stop)
                ):
                    change, done = rule(sentence, start, stop, entry), stop
                    if (
                        change
                        and self._wants(change)
                        and edited.isdisjoint(e.start for e in change.edits)
                    ):
                        changes.append(change)
                        edited.update(edit.start for edit in change.edits)
                    break
        return self.check(text, changes) if self.check and changes else changes

    def _wants(self, change: Change) -> bool:
        refused = "backward" if change.forward else "forward"
        return self.direction != refused and change.confidence >= self.min_confidence

    def _selections(
        self, changes: list[list[Change]], make_random: Callable[[], random.Random]
    ) -> Iterator[set[str] | None]:
        """Sets of keys; None is all of them. Later sets may repeat earlier ones."""
        takes_all = self.probability == 1 and self.max_edits is None
        if takes_all:
            yield None
        generator, sizes = make_random(), [Counter(c.key for c in found) for found in changes]
        keys = sorted(set().union(*sizes))

        def within_limit(wanted: Sequence[str]) -> set[str]:
            chosen, used = set(), [0] * len(sizes)
            for key in wanted:
                more = [count + size[key] for count, size in zip(used, sizes, strict=True)]
                if self.max_edits is None or max(more) <= self.max_edits:
                    chosen.add(key)
                    used = more
            return chosen

        def drawn(probability: float) -> set[str]:
            generator.shuffle(keys)
            return within_limit([key for key in keys if generator.random() < probability])

        if not takes_all:
            yield drawn(self.probability)
        if not self.probability:
            return
        if len(keys) <= _ALL_SUBSETS:
            for size in range(len(keys), -1, -1):
                subsets = list(combinations(keys, size))
                generator.shuffle(subsets)
                yield from map(within_limit, subsets)
        else:
            yield from (drawn(min(self.probability, 0.5)) for _ in range(2**_ALL_SUBSETS))


def _agreed(texts: Sequence[str], changes: list[list[Change]]) -> list[list[Change]]:
    """Without the words that one of the texts has and cannot change."""
    stuck: set[str] = set()
    for text, found in zip(texts, changes, strict=True):
        stuck |= set(re.findall(r"\w+", text.lower())) - {change.key for change in found}
    return [[change for change in found if change.key not in stuck] for found in changes]
