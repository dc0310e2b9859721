"""Sentence pairs from which an attribute is learned, and others on which it is measured."""

from dataclasses import dataclass
from pathlib import Path

from st_subspace.files.tables import Table
from st_subspace.saving.cache import digest

Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Examples:
    train: Pairs
    test: Pairs
    encoder: str | None = None  # None is the default of `from_examples`

    def key(self) -> str:
        return digest([self.train, self.test])


def read_examples(folder: Path, language: str, split: str) -> Examples:
    """Read MT-GenEval in one language, from `geneval_LANGUAGE_SPLIT.jsonl`."""
    tables = (Table(folder / f"geneval_{language}_{name}.jsonl") for name in ("train", split))
    train, test = ([(row.text("masculine"), row.text("feminine")) for row in t] for t in tables)
    return Examples(train, test)
