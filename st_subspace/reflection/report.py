"""What a fitted reflector is likely to do with words that it has not seen."""

from dataclasses import dataclass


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
            "new pairs:"
            if self.new_pairs
            else "new pairs:  none. Give more pairs, or lower the stability.",
        ]
        lines += [f"  {first} - {second} ({sure:.2f})" for first, second, sure in self.new_pairs]
        return "\n".join(lines)
