"""What a user reviews after a fit: its likely accuracy, and the pairs that it proposes."""

from dataclasses import dataclass
from functools import partial

from st_subspace.files.word_pairs import Proposal
from st_subspace.reflection.decoding import Corrections, checked_for_text, counterparts
from st_subspace.reflection.fitting import Fitted
from st_subspace.words.vocabulary import word_key


@dataclass(frozen=True)
class Report:
    """Shares are from 0 to 1, and come from words that were held out.

    `accuracy` is the share of the pairs' words that became a partner, and `stability` the share of
    invariant words that stayed. `new_pairs` are (first, second, confidence), best first.
    """

    pairs: int
    accuracy: float
    stability: float
    accuracy_without_gate: float
    new_pairs: list[tuple[str, str, float]]

    def __str__(self) -> str:
        lines = [
            f"pairs:      {self.pairs}",
            f"accuracy:   {self.accuracy:.1%} of held-out words "
            f"({self.accuracy_without_gate:.1%} with no gate)",
            f"stability:  {self.stability:.1%} of held-out invariant words",
        ]
        if self.new_pairs:
            lines.append("new pairs:")
        else:
            lines.append("new pairs:  none. Give more pairs, or lower the stability.")
        lines += [
            f"  {first} - {second} ({confidence:.2f})"
            for first, second, confidence in self.new_pairs
        ]
        return "\n".join(lines)


def report_on(fitted: Fitted, corrections: Corrections, stability: float, top_k: int) -> Report:
    """Build the `Report` for a `stability` setting, with up to `top_k` new pairs."""
    accuracy, measured_stability = fitted.decoder.quality(stability)
    accuracy_without_gate, _ = fitted.decoder.quality(0)
    pairs = new_pairs(fitted, corrections, stability, top_k)
    return Report(len(fitted.pairs), accuracy, measured_stability, accuracy_without_gate, pairs)


def new_pairs(
    fitted: Fitted, corrections: Corrections, stability: float, top_k: int
) -> list[tuple[str, str, float]]:
    """Return the mirror's `top_k` most confident unlisted pairs, as (first, second, confidence).

    For speed, only the words most likely to have the attribute are decoded. No word is in two
    pairs.
    """
    promising = fitted.decoder.promise(fitted.vectors).argsort(descending=True)
    words = [fitted.vectors.words[row] for row in promising[: 2 * len(fitted.pairs) + 20 * top_k]]
    answers = counterparts(fitted, corrections, words, stability, listed=True)
    flips = [
        (word, counterpart) for word, counterpart in zip(words, answers, strict=True) if counterpart
    ]
    flips.sort(key=lambda flip: -flip[1].confidence)

    taken = {word_key(word) for pair in corrections.pinned + fitted.pairs for word in pair}
    pairs = []
    for word, counterpart in flips:
        first, second = (
            (word, counterpart.word) if counterpart.forward else (counterpart.word, word)
        )
        keys = {word_key(first), word_key(second)}
        if taken.isdisjoint(keys):
            pairs.append((first, second, counterpart.confidence))
            taken |= keys
    return pairs[:top_k]


def propose(
    fitted: Fitted, corrections: Corrections, stability: float, text_confidence: float, top_k: int
) -> list[Proposal]:
    """Return the rows of a review table: the listed pairs, and then up to `top_k` new pairs.

    A row's `keep` says whether the pair currently flips in running text, in either direction.
    """
    if top_k < 0:
        raise ValueError(f"`top_k=` must be 0 or more, not {top_k}.")
    listed = dict.fromkeys(corrections.pinned[::-1] + fitted.pairs)
    rows = [Proposal(*pair, 1.0, "user", corrections.allows(*pair)) for pair in listed]
    guesses = new_pairs(fitted, corrections, stability, top_k)
    words = [word for first, second, _ in guesses for word in (first, second)]
    ask = partial(counterparts, fitted, corrections, stability=stability, listed=True)
    answers = checked_for_text(fitted, words, ask) if text_confidence else ask(words)
    flips = {
        (word, answer.word)
        for word, answer in zip(words, answers, strict=True)
        if answer and answer.confidence >= text_confidence and not corrections.reviewed
    }
    for first, second, confidence in guesses:
        keep = (first, second) in flips or (second, first) in flips
        rows.append(Proposal(first, second, confidence, "mirror", keep))
    return rows
