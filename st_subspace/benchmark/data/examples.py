"""Sentence pairs from which an attribute is learned, and others on which it is measured."""

from dataclasses import dataclass
from pathlib import Path

from st_subspace.files.tables import Table
from st_subspace.saving.cache import digest

Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Examples:
    """A rewriting task, with pairs of a sentence and its counterfactual to learn and test on."""

    train: Pairs
    test: Pairs
    encoder: str | None = None  # None is the default of `from_examples`

    def key(self) -> str:
        """Return a hash of the pairs, for caching results."""
        return digest([self.train, self.test])


def read_examples(folder: Path, language: str, split: str) -> Examples:
    """Read MT-GenEval's training pairs and `split`, from `geneval_LANGUAGE_SPLIT.jsonl`."""

    def read(name: str) -> Pairs:
        table = Table(folder / f"geneval_{language}_{name}.jsonl")
        return [(row.text("masculine"), row.text("feminine")) for row in table]

    return Examples(read("train"), read(split))
