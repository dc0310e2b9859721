"""What a fitted reflector is likely to do with words that it has not seen."""

from dataclasses import dataclass

from st_subspace.reflection.corrections import Corrections
from st_subspace.reflection.decoding import counterparts
from st_subspace.reflection.fitted import Fitted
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
        lines += [f"  {first} - {second} ({sure:.2f})" for first, second, sure in self.new_pairs]
        return "\n".join(lines)


def report_on(fitted: Fitted, corrections: Corrections, stability: float, top_k: int) -> Report:
    accuracy, measured_stability = fitted.decoder.quality(stability)
    accuracy_without_gate, _ = fitted.decoder.quality(0)
    found = new_pairs(fitted, corrections, stability, top_k)
    return Report(len(fitted.pairs), accuracy, measured_stability, accuracy_without_gate, found)


def new_pairs(
    fitted: Fitted, corrections: Corrections, stability: float, top_k: int
) -> list[tuple[str, str, float]]:
    """Only the most promising words are decoded, and no word is in two pairs."""
    promising = fitted.decoder.promise(fitted.vectors).argsort(descending=True)
    words = [fitted.vectors.words[row] for row in promising[: 2 * len(fitted.pairs) + 20 * top_k]]
    answers = counterparts(fitted, corrections, words, stability, listed=True)
    flips = [(word, found) for word, found in zip(words, answers, strict=True) if found]
    flips.sort(key=lambda flip: -flip[1].confidence)

    taken = {word_key(word) for pair in corrections.pinned + fitted.pairs for word in pair}
    pairs = []
    for word, found in flips:
        first, second = (word, found.word) if found.forward else (found.word, word)
        keys = {word_key(first), word_key(second)}
        if taken.isdisjoint(keys):
            pairs.append((first, second, found.confidence))
            taken |= keys
    return pairs[:top_k]
