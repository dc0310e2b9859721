"""Check users' sentence pairs, fit a tagger to them, and measure it on held-out pairs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from tqdm.auto import tqdm

from st_subspace.augment.learned.alignment import Side, aligned
from st_subspace.augment.learned.encoder import Features, WordEncoder
from st_subspace.augment.learned.languages import language_of
from st_subspace.augment.learned.tagger import CONFIDENCE, Example, Tagger
from st_subspace.augment.text.tokens import Tokens

_MIN_PAIRS = 20
_MAX_PAIRS = 10_000
_MAX_WORDS = 1000  # in a sentence
_HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class Report:
    """How well an attribute was learned, by a fit that did not see the held-out pairs.

    Attributes:
        pairs: How many distinct pairs were used.
        skipped: How many were not, because their two sides do not line up.
        held_out: How many of the pairs were held out. The final fit uses them too.
        precision: The share of the edits that the held-out pairs also make.
        recall: The share of the held-out pairs' edits that were made.
        language: wordfreq's code for the pairs' language, if it has one.
    """

    pairs: int
    skipped: int
    held_out: int
    precision: float
    recall: float
    language: str | None

    def __str__(self) -> str:
        return (
            f"pairs: {self.pairs:,}, and {self.skipped:,} skipped that do not line up\n"
            f"language: {self.language or 'unknown, so texts in other languages may change too'}\n"
            f"precision: {self.precision:.1%} of the edits are right, on {self.held_out:,} "
            "held-out pairs\n"
            f"recall: {self.recall:.1%} of their edits are made"
        )


def lined_up(pairs: Sequence[tuple[str, str]]) -> list[tuple[Side, Side]]:
    """Align the words of each sentence pair, and drop the pairs that cannot be aligned.

    Raises a ValueError if there are too many pairs, or too few usable ones.
    """
    if len(pairs) > _MAX_PAIRS:
        raise ValueError(f"There are {len(pairs):,} pairs. Give at most {_MAX_PAIRS:,}.")
    sides = []
    for pair in pairs:
        first, second = map(Tokens, pair)
        if max(len(first), len(second)) > _MAX_WORDS:
            raise ValueError(
                f"The pair that starts with {pair[0][:40]!r} has over {_MAX_WORDS:,} words. Split "
                "it into sentences."
            )
        if alignment := aligned(first, second):
            sides.append(alignment)
    if len(pairs) >= _MIN_PAIRS and 2 * len(sides) < len(pairs):
        raise ValueError(
            f"Only {len(sides):,} of {len(pairs):,} pairs line up word for word. Each pair must be "
            "a sentence and its rewrite, in one language that has spaces, with a few words "
            "changed. For pairs of single words, use from_pairs."
        )
    if (useful := sum(bool(first.replacements) for first, _ in sides)) < _MIN_PAIRS:
        raise ValueError(
            f"That is too few pairs: {useful} different ones change a word, and at least "
            f"{_MIN_PAIRS} must. A few hundred work best."
        )
    return sides


def fit(
    sides: list[tuple[Side, Side]], skipped: int, encoder: WordEncoder, seed: int, progress: bool
) -> tuple[Tagger, Report]:
    """Train a tagger on aligned pairs, and return it with a report of its quality.

    A first fit holds out 15% of the pairs for the report, and the final fit uses all. `skipped` is
    the number of pairs that could not be aligned.
    """
    texts = [side.text for pair in sides for side in pair]
    with tqdm(
        desc="Encoding", total=sum(map(len, texts)), unit="word", disable=not progress
    ) as bar:
        features = encoder.features(texts, bar.update)
    examples = list(map(Example, sides, zip(features[::2], features[1::2], strict=True)))
    language = language_of(texts)
    shuffled = random.Random(seed).sample(examples, len(examples))
    held_out = round(_HELD_OUT_SHARE * len(examples))
    with tqdm(desc="Training", total=2, unit="fit", disable=not progress) as bar:
        precision, recall = _measure(
            Tagger.fit(shuffled[held_out:], language, seed), shuffled[:held_out]
        )
        bar.update()
        tagger = Tagger.fit(examples, language, seed)
        bar.update()
    return tagger, Report(len(examples), skipped, held_out, precision, recall, language)


def _measure(tagger: Tagger, examples: list[Example]) -> tuple[float, float]:
    """Return the precision and the recall of the edits, with each side flipped toward the other."""
    sides = [side for example in examples for side in example.sides]
    features: list[Features] = [parts for example in examples for parts in example.features]
    correct = made = 0
    for number, choices in enumerate(tagger.choose([side.text for side in sides], features)):
        for start, _, replacement, confidence in choices:
            is_first_side = number % 2 == 0  # whose correct edits all go forward
            if confidence >= CONFIDENCE and replacement.forward == is_first_side:
                made += 1
                correct += sides[number].replacements.get(start) == replacement
    expected = sum(len(side.replacements) for side in sides)
    return correct / max(1, made), correct / max(1, expected)
