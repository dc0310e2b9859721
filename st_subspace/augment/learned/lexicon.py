"""Count what the examples did to each word, and offer replacements for words of new texts."""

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

_MIN_STEM = 3  # letters that two words must share to count as differing in their endings
_MIN_PRODUCTIVE_WORDS = 5  # a change of ending seen in this many words may produce an unknown word
_RARE_ZIPF = 3.5  # the Zipf frequency below which a word is rare
_MAX_ZIPF_DROP = 3.0  # a form this many Zipf units rarer than its word is probably a typing error
_LONGEST_ENDING = 12  # letters
EVIDENCE = 10  # the length of `Option.evidence`


def rule_of(replacement: Replacement) -> Replacement:
    """Generalise a replacement to a change of ending, such as "-o" to "-a".

    Phrases, and words that share fewer than 3 first letters, are returned as they are.
    """
    old, new, forward = replacement
    stem = len(commonprefix([old, new]))
    if stem < _MIN_STEM or " " in old + new:
        return replacement
    return Replacement(f"-{old[stem:]}", f"-{new[stem:]}", forward)


@dataclass
class Counts:
    """How often the examples made each replacement, and left each word unchanged."""

    replacements: Counter[Replacement] = field(default_factory=Counter)
    unchanged: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, sides: Iterable[Side]) -> Self:
        """Count each replacement, and each alphabetic word that stayed unchanged."""
        counts = cls()
        for text, replacements, unchanged in sides:
            counts.replacements.update(replacements.values())
            counts.unchanged.update(filter(str.isalpha, map(text.__getitem__, unchanged)))
        return counts


class Option(NamedTuple):
    """A possible replacement of the word at `position`, with numeric features as `evidence`."""

    position: int
    replacement: Replacement
    rule: int  # its number in `Lexicon.rules`
    evidence: tuple[float, ...]


class Lexicon:
    """Proposes replacements for words, from the whole words and endings that examples changed."""

    def __init__(self, counts: Counts, language: str | None) -> None:
        self.counts, self.language = counts, language
        self._words_by_rule = Counter(map(rule_of, counts.replacements))
        self.rules = {rule: number for number, rule in enumerate(sorted(self._words_by_rule))}
        self._rules_by_old: dict[str, list[Replacement]] = defaultdict(list)
        for rule in self.rules:
            self._rules_by_old[rule.old].append(rule)
        self._times_replaced = _times_replaced(counts)
        self._possible = lru_cache(200_000)(self._find_possible)

    def options(self, text: Tokens, left_out: Counts | None = None) -> list[Option]:
        """Return the possible replacements of every word in a text, in the order of the words.

        In training, `left_out` has the counts from the text's example. They are subtracted, so
        that the example's answer does not leak into its features.
        """
        left_out = left_out or Counts()
        left_out_replaced = _times_replaced(left_out)
        options = []
        for position, word in enumerate(text.lower):
            if not word[0].isalpha():
                continue
            is_capitalised = position > 0 and text.words[position][0].isupper()
            two_words = f"{word} {text[position + 1]}"
            for replacement, rule, frequencies in (
                *self._possible(word),
                *self._possible(two_words),
            ):
                old, new, _ = replacement
                made = self.counts.replacements[replacement] - left_out.replacements[replacement]
                rule_uses = self._words_by_rule[rule]
                if not made and replacement in left_out.replacements:
                    rule_uses -= 1
                if not rule_uses:
                    continue
                stayed = self.counts.unchanged[old] - left_out.unchanged[old]
                made_differently = self._times_replaced[old] - left_out_replaced[old] - made
                new_seen = self.counts.unchanged[new] + self._times_replaced[new]
                new_seen -= left_out.unchanged[new] + left_out_replaced[new]
                log_counts = map(math.log1p, (made, stayed, made_differently, new_seen, rule_uses))
                evidence = *log_counts, *frequencies, float(is_capitalised)
                options.append(Option(position, replacement, self.rules[rule], evidence))
        return options

    def _find_possible(
        self, old: str
    ) -> Sequence[tuple[Replacement, Replacement, tuple[float, ...]]]:
        """Return (replacement, rule, frequency features) for each plausible change to `old`."""
        possible = []
        for replacement, rule in self._applied_rules(old):
            new = replacement.new
            old_zipf, new_zipf = zipf(old, self.language), zipf(new, self.language)
            is_usual = new_zipf > max(0, old_zipf - _MAX_ZIPF_DROP)
            is_word = is_usual or new in self.counts.unchanged or new in self._times_replaced
            is_productive = (
                self._words_by_rule[rule] >= _MIN_PRODUCTIVE_WORDS and old_zipf < _RARE_ZIPF
            )
            if is_word or is_productive or replacement in self.counts.replacements:
                # Dividing by 3 scales Zipf frequencies to about the size of the other features.
                frequencies = (
                    old_zipf / 3,
                    new_zipf / 3,
                    float(new_zipf > 0),
                    abs(new_zipf - old_zipf) / 3,
                )
                possible.append((replacement, rule, frequencies))
        return possible

    def _applied_rules(self, old: str) -> Iterator[tuple[Replacement, Replacement]]:
        """Yield (replacement, rule) for each rule that matches `old` whole or by its ending."""
        yield from ((rule, rule) for rule in self._rules_by_old.get(old, ()))
        if " " not in old:
            for stem in range(max(_MIN_STEM, len(old) - _LONGEST_ENDING), len(old) + 1):
                for rule in self._rules_by_old.get(f"-{old[stem:]}", ()):
                    yield Replacement(old, old[:stem] + rule.new[1:], rule.forward), rule


def _times_replaced(counts: Counts) -> Counter[str]:
    """Return how often each word was replaced by anything."""
    changed = Counter[str]()
    for replacement, count in counts.replacements.items():
        changed[replacement.old] += count
    return changed
