"""Join several sources into one vector for each word, and say what must be downloaded for it."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from torch import Tensor
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from st_subspace.words.sources import Model, Source

# In the order in which transformers looks for them. It takes only the first that is there.
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)

Part = tuple[Model, str] | tuple[Model, str, float]  # a model, its kind, and perhaps a weight
Models = Model | Sequence[Model | Part] | None

RECOMMENDED = (
    ("sentence-transformers/all-mpnet-base-v2", "pooled", 0.5),
    ("sentence-transformers/all-MiniLM-L6-v2", "pooled", 0.5),
    ("google-bert/bert-base-uncased", "input", 1.0),
    ("openai-community/gpt2", "input", 0.7),
)
# What `Reflector.fit` builds: chosen by `eval.words.first_fit`, among spaces of at most 600 MB.
QUICK = (
    ("sentence-transformers/all-MiniLM-L6-v2", "pooled", 0.7),
    ("distilbert/distilgpt2", "input", 1.0),
)


def sources_for(models: Models, kind: str, device: str | None) -> list[Source]:
    """None is the recommended space. `kind` is for the models that come without one."""
    if models is None or isinstance(models, list | tuple):
        parts: Sequence[object] = models or RECOMMENDED
    else:
        parts = [models]
    sources = []
    for part in parts:
        model, own_kind, *rest = part if isinstance(part, list | tuple) else (part, kind)
        weight = rest[0] if rest else 1.0
        for one in ("pooled", "input") if own_kind == "joined" else (own_kind,):
            sources.append(Source(model, one, weight, device=device))
    return sources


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
        _announce_downloads(sources)
        total = len(words) * sum(source.kind == "pooled" for source in sources)
        with tqdm(total=total, desc="Encoding words", unit="word", disable=not progress) as bar:
            parts = [normalize(source.encode(words, bar.update)) for source in sources]
        encoder = cls(sources, [part.mean(0) for part in parts])
        return encoder, encoder._join(parts)

    def encode(self, words: Sequence[str]) -> Tensor:
        _announce_downloads(self.sources)
        return self._join([normalize(source.encode(words)) for source in self.sources])

    def _join(self, parts: list[Tensor]) -> Tensor:
        for part, mean, source in zip(parts, self.means, self.sources, strict=True):
            normalize(part.sub_(mean), out=part).mul_(source.weight)
        joined = torch.cat(parts, dim=1)
        return normalize(joined, out=joined)


def _announce_downloads(sources: list[Source]) -> None:
    named = [(source.model, source.revision) for source in sources if isinstance(source.model, str)]
    announce((name, revision) for name, revision in named if not Path(name).is_absolute())


def announce(models: Iterable[tuple[str, str]]) -> None:
    """Log a warning about those of the hub's (name, revision) whose weights are not cached."""
    sizes = {
        name: size
        for name, revision in dict.fromkeys(models)
        if not _is_cached(name, revision) and (size := _size(name, revision))
    }
    if sizes:
        listed = ", ".join(f"{name} ({size / 1e6:,.0f} MB)" for name, size in sizes.items())
        logging.getLogger(__name__).warning(
            f"Downloading {sum(sizes.values()) / 1e6:,.0f} MB for the word vectors, once: {listed}."
        )


def _is_cached(name: str, revision: str) -> bool:
    found = (try_to_load_from_cache(name, file, revision=revision) for file in _WEIGHT_FILES)
    return any(isinstance(path, str) for path in found)


def _size(name: str, revision: str) -> int | None:
    for file in _WEIGHT_FILES:
        try:
            if file.endswith(".json"):
                index = Path(hf_hub_download(name, file, revision=revision)).read_bytes()
                return json.loads(index)["metadata"]["total_size"]
            return get_hf_file_metadata(hf_hub_url(name, file, revision=revision)).size
        except Exception:  # a notice must not stop a build, and loading will name a real fault
            continue
    return None
