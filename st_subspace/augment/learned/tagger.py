"""Fit a lexicon and a head to aligned examples, and choose the replacements in new texts."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from st_subspace.augment.learned.alignment import Replacement, Side
from st_subspace.augment.learned.encoder import Features
from st_subspace.augment.learned.head import STAYS, UNKNOWN, Head, Window, trained
from st_subspace.augment.learned.lexicon import Counts, Lexicon, Option
from st_subspace.augment.text.tokens import Tokens

CONFIDENCE = 0.5  # the default of `min_confidence`
_LOWEST_OFFERED_CONFIDENCE = 0.02  # a less likely edit is never offered


class Example(NamedTuple):
    """An aligned sentence pair, with the word vectors of both sentences."""

    sides: tuple[Side, Side]
    features: tuple[Features, Features]


class Choice(NamedTuple):
    """A predicted replacement of the words at the positions `start:stop`."""

    start: int
    stop: int
    replacement: Replacement
    confidence: float


@dataclass(frozen=True)
class Tagger:
    """Predicts replacements: the lexicon offers options for each word, and the head scores them."""

    lexicon: Lexicon
    head: Head

    @classmethod
    def fit(cls, examples: Sequence[Example], language: str | None, seed: int) -> Self:
        """Count the examples' replacements, and train a head to choose among them."""
        lexicon = Lexicon(
            Counts.of(side for example in examples for side in example.sides), language
        )
        windows, labels = [], []
        for example in examples:
            left_out = Counts.of(example.sides)
            for side, features in zip(*example, strict=True):
                side_options = lexicon.options(side.text, left_out)
                for words, options, window in _windows(side_options, features):
                    windows.append(window)
                    labels.append(_labels(side, words, options))
        return cls(lexicon, trained(windows, labels, len(lexicon.rules), seed))

    def choose(self, texts: Sequence[Tokens], features: Sequence[Features]) -> list[list[Choice]]:
        """Return each text's likeliest replacements, from left to right and never overlapping."""
        windows = []
        all_options: list[tuple[int, Option]] = []  # each with the number of its text
        for number, (text, parts) in enumerate(zip(texts, features, strict=True)):
            for _, options, window in _windows(self.lexicon.options(text), parts):
                windows.append(window)
                all_options += [(number, option) for option in options]
        choices: list[list[Choice]] = [[] for _ in texts]
        if not all_options:
            return choices
        confidences, order = self.head(windows)[0].exp().sort(descending=True, stable=True)
        taken: set[tuple[int, int]] = set()
        for confidence, row in zip(confidences.tolist(), order.tolist(), strict=True):
            if confidence < _LOWEST_OFFERED_CONFIDENCE:
                break
            number, (start, replacement, _, _) = all_options[row]
            stop = start + len(replacement.old.split())
            words = [(number, word) for word in range(start, stop)]
            if taken.isdisjoint(words):
                taken.update(words)
                choices[number].append(Choice(start, stop, replacement, min(confidence, 1)))
        return list(map(sorted, choices))


def _windows(
    options: list[Option], features: Features
) -> Iterator[tuple[range, list[Option], Window]]:
    """Yield each window of a text as its word positions, its options, and the head's input."""
    for words, vectors in features:
        first = bisect_left(options, words.start, key=lambda option: option.position)
        stop = bisect_left(options, words.stop, key=lambda option: option.position)
        yield words, options[first:stop], Window.of(vectors, options[first:stop], words.start)


def _labels(side: Side, words: range, options: list[Option]) -> Tensor:
    """Return the training label of each word in a window.

    A changed word whose true replacement is not among its options is `UNKNOWN`, and is left out of
    the loss.
    """
    unchanged = set(side.unchanged)
    labels = [STAYS if word in unchanged else UNKNOWN for word in words]
    for number, option in enumerate(options):
        if side.replacements.get(option.position) == option.replacement:
            labels[option.position - words.start] = number
    return torch.tensor(labels)
