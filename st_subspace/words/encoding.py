"""Join several sources into one vector for each word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from st_subspace.words.sources import Source

RECOMMENDED = (
    ("sentence-transformers/all-mpnet-base-v2", "pooled", 0.5),
    ("sentence-transformers/all-MiniLM-L6-v2", "pooled", 0.5),
    ("google-bert/bert-base-uncased", "input", 1.0),
    ("openai-community/gpt2", "input", 0.7),
)


def sources_for(model: Any, kind: str, device: str | None) -> list[Source]:
    """`model` is None for the recommended space, one model, or (model, kind[, weight]) tuples."""
    if isinstance(model, list | tuple) or model is None:
        parts = [p if isinstance(p, list | tuple) else (p, kind) for p in model or RECOMMENDED]
    else:
        parts = [(model, kind)]
    return [
        Source(name, one, weight[0] if weight else 1.0, device=device)
        for name, kinds, *weight in parts
        for one in (("pooled", "input") if kinds == "joined" else (kinds,))
    ]


@dataclass
class WordEncoder:
    """Each source's vectors are made unit, centred and made unit again, so that none dominates."""

    sources: list[Source]
    means: list[Tensor]

    @classmethod
    def fit(
        cls, sources: list[Source], words: Sequence[str], progress: bool
    ) -> tuple["WordEncoder", Tensor]:
        """The encoder that is centred on `words`, and their vectors."""
        total = len(words) * sum(source.kind == "pooled" for source in sources)
        with tqdm(total=total, desc="Encoding words", unit="word", disable=not progress) as bar:
            parts = [normalize(source.encode(words, bar.update)) for source in sources]
        encoder = cls(sources, [part.mean(0) for part in parts])
        return encoder, encoder._join(parts)

    def encode(self, words: Sequence[str]) -> Tensor:
        return self._join([normalize(source.encode(words, bool)) for source in self.sources])

    def _join(self, parts: list[Tensor]) -> Tensor:
        for part, mean, source in zip(parts, self.means, self.sources, strict=True):
            normalize(part.sub_(mean), out=part).mul_(source.weight)
        joined = torch.cat(parts, dim=1)
        return normalize(joined, out=joined)
