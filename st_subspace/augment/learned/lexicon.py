"""What the examples did to each word, and so which replacements a word of a new text may get."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from os.path import commonprefix
from typing import NamedTuple, Self

from st_subspace.augment.learned.alignment import Replacement, Side
from st_subspace.augment.learned.languages import zipf
from st_subspace.augment.text.tokens import Tokens

_LEAST_STEM = 3  # letters that two words share if they differ only in their endings
_PRODUCTIVE = 5  # a change of ending that this many words had may also give a word that is unknown
# In Zipf units: a word is rare below the first number, and a form that is rarer than its word by
# the second number is probably a typing error.
_RARE, _RAREST_FORM = 3.5, 3.0
EVIDENCE = 10  # the length of `Option.evidence`


def rule_of(replacement: Replacement) -> Replacement:
    """Generalise to a change of ending, as in "-o" to "-a", or else keep the whole words."""
    old, new, forward = replacement
    stem = len(commonprefix([old, new]))
    if stem < _LEAST_STEM or " " in old + new:
        return replacement
    return Replacement(f"-{old[stem:]}", f"-{new[stem:]}", forward)


@dataclass
class Counts:
    """How often the examples made each replacement, and left each word unchanged."""

    replacements: Counter[Replacement] = field(default_factory=Counter)
    unchanged: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, sides: Iterable[Side]) -> Self:
        counts = cls()
        for text, replacements, unchanged in sides:
            counts.replacements.update(replacements.values())
            counts.unchanged.update(filter(str.isalpha, map(text.__getitem__, unchanged)))
        return counts


class Option(NamedTuple):
    """A replacement that the word at `position` may get, and what speaks for it."""

    position: int
    replacement: Replacement
    rule: int  # its number in `Lexicon.rules`
    evidence: tuple[float, ...]


class Lexicon:
    def __init__(self, counts: Counts, language: str | None) -> None:
        self.counts, self.language = counts, language
        self._words_by_rule = Counter(map(rule_of, counts.replacements))
        self.rules = {rule: number for number, rule in enumerate(sorted(self._words_by_rule))}
        self._by_old: dict[str, list[Replacement]] = defaultdict(list)
        for rule in self.rules:
            self._by_old[rule.old].append(rule)
        self._changed = _changed(counts)
        self._possible = lru_cache(200_000)(self._find_possible)

    def options(self, text: Tokens, left_out: Counts | None = None) -> list[Option]:
        """Return every word's options.

        An example must not vouch for itself in training, so its own counts are `left_out`.
        """
        left_out = left_out or Counts()
        changed = _changed(left_out)
        options = []
        for position, word in enumerate(text.lower):
            phrases = [word, f"{word} {text[position + 1]}"] if word[0].isalpha() else []
            for replacement, rule, frequencies in (
                one for old in phrases for one in self._possible(old)
            ):
                old, new, _ = replacement
                made = self.counts.replacements[replacement] - left_out.replacements[replacement]
                is_left_out = not made and replacement in left_out.replacements
                if not (rule_uses := self._words_by_rule[rule] - is_left_out):
                    continue
                stayed = self.counts.unchanged[old] - left_out.unchanged[old]
                made_differently = self._changed[old] - changed[old] - made
                seen = self.counts.unchanged[new] + self._changed[new]
                seen -= left_out.unchanged[new] + changed[new]
                counted = map(math.log1p, (made, stayed, made_differently, seen, rule_uses))
                is_capitalised = bool(position) and text.words[position][0].isupper()
                evidence = *counted, *frequencies, float(is_capitalised)
                options.append(Option(position, replacement, self.rules[rule], evidence))
        return options

    def _find_possible(
        self, old: str
    ) -> Sequence[tuple[Replacement, Replacement, tuple[float, ...]]]:
        """Return each replacement of a word or of two, its rule, and what wordfreq knows of it."""
        possible = []
        for replacement, rule in self._applied_rules(old):
            new = replacement.new
            before, after = zipf(old, self.language), zipf(new, self.language)
            is_usual = after > max(0, before - _RAREST_FORM)
            is_word = is_usual or new in self.counts.unchanged or new in self._changed
            is_productive = self._words_by_rule[rule] >= _PRODUCTIVE and before < _RARE
            if is_word or is_productive or replacement in self.counts.replacements:
                # Dividing by 3 gives them about the size of the other evidence.
                frequencies = before / 3, after / 3, float(after > 0), abs(after - before) / 3
                possible.append((replacement, rule, frequencies))
        return possible

    def _applied_rules(self, old: str) -> Iterator[tuple[Replacement, Replacement]]:
        yield from ((rule, rule) for rule in self._by_old.get(old, ()))
        if " " not in old:
            for stem in range(max(_LEAST_STEM, len(old) - 12), len(old) + 1):
                for rule in self._by_old.get(f"-{old[stem:]}", ()):
                    yield Replacement(old, old[:stem] + rule.new[1:], rule.forward), rule


def _changed(counts: Counts) -> Counter[str]:
    """Return how often each word was replaced by anything."""
    changed = Counter[str]()
    for replacement, count in counts.replacements.items():
        changed[replacement.old] += count
    return changed
