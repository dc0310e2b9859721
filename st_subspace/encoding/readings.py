"""A text as a model reads it, which for a symmetric model is several versions of the text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """The text as it is. Symmetric models use a subclass that also holds its counterfactuals."""

    text: str

    @property
    def canonical(self) -> str:
        """The version that decides where passages are cut. Equivalent texts share it."""
        return self.text

    @property
    def keywords(self) -> str:
        """The words that a keyword search should match."""
        return self.text

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """Convert offsets in `canonical` to offsets in `text`."""
        return start, end

    def part(self, start: int, end: int) -> "Reading":
        """Return the reading of `text[start:end]` in the context of the whole text."""
        return Reading(self.text[start:end])
