"""Concatenate several models' vectors for each word, and warn of the downloads that it needs."""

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

# The files that may hold a model's weights. transformers downloads the first that exists.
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
# The default of `Reflector.fit`. `eval.words.first_fit` chose it among downloads of up to 600 MB.
QUICK = (
    ("sentence-transformers/all-MiniLM-L6-v2", "pooled", 0.7),
    ("distilbert/distilgpt2", "input", 1.0),
)


def sources_for(models: Models, kind: str, device: str | None) -> list[Source]:
    """Return a `Source` for each of the `models`, or the recommended sources for None.

    `kind` applies to models that are given without a kind. A "joined" model gives two sources.
    """
    if models is None or isinstance(models, list | tuple):
        parts: Sequence[object] = models or RECOMMENDED
    else:
        parts = [models]
    sources = []
    for part in parts:
        model, part_kind, *rest = part if isinstance(part, list | tuple) else (part, kind)
        weight = rest[0] if rest else 1.0
        source_kinds = ["pooled", "input"] if part_kind == "joined" else [part_kind]
        sources += [Source(model, name, weight, device=device) for name in source_kinds]
    return sources


@dataclass
class WordEncoder:
    """Encodes words by concatenating the weighted vectors of several sources.

    Each source's vectors are normalised, centred on its entry in `means` and normalised again, so
    that no source dominates.
    """

    sources: list[Source]
    means: list[Tensor]

    @classmethod
    def fit(
        cls, sources: list[Source], words: Sequence[str], progress: bool
    ) -> tuple["WordEncoder", Tensor]:
        """Return an encoder whose means are those of `words`, and their vectors (words, dim)."""
        _announce_downloads(sources)
        total = len(words) * sum(source.kind == "pooled" for source in sources)
        with tqdm(total=total, desc="Encoding words", unit="word", disable=not progress) as bar:
            parts = [normalize(source.encode(words, bar.update)) for source in sources]
        encoder = cls(sources, [part.mean(0) for part in parts])
        return encoder, encoder._join(parts)

    def encode(self, words: Sequence[str]) -> Tensor:
        """Return the unit vectors (words, dim) of any words."""
        _announce_downloads(self.sources)
        return self._join([normalize(source.encode(words)) for source in self.sources])

    def _join(self, parts: list[Tensor]) -> Tensor:
        """Centre and weight each source's unit vectors in place, and return them concatenated."""
        for part, mean, source in zip(parts, self.means, self.sources, strict=True):
            normalize(part.sub_(mean), out=part).mul_(source.weight)
        joined = torch.cat(parts, dim=1)
        return normalize(joined, out=joined)


def _announce_downloads(sources: list[Source]) -> None:
    """Log a warning about the sources that must be downloaded from the hub."""
    named = [(source.model, source.revision) for source in sources if isinstance(source.model, str)]
    announce((name, revision) for name, revision in named if not Path(name).is_absolute())


def announce(models: Iterable[tuple[str, str]]) -> None:
    """Log a warning with the download size of each (name, revision) that is not cached."""
    sizes = {
        name: size
        for name, revision in dict.fromkeys(models)
        if not _is_cached(name, revision) and (size := _download_size(name, revision))
    }
    if sizes:
        listed = ", ".join(f"{name} ({size / 1e6:,.0f} MB)" for name, size in sizes.items())
        logging.getLogger(__name__).warning(
            f"Downloading {sum(sizes.values()) / 1e6:,.0f} MB for the word vectors, once: {listed}."
        )


def _is_cached(name: str, revision: str) -> bool:
    """Return whether the model's weights are in the local Hugging Face cache."""
    paths = (try_to_load_from_cache(name, file, revision=revision) for file in _WEIGHT_FILES)
    return any(isinstance(path, str) for path in paths)


def _download_size(name: str, revision: str) -> int | None:
    """Return the size of a hub model's weights in bytes, or None if the hub does not say."""
    for file in _WEIGHT_FILES:
        try:
            if file.endswith(".json"):
                index = Path(hf_hub_download(name, file, revision=revision)).read_bytes()
                return json.loads(index)["metadata"]["total_size"]
            return get_hf_file_metadata(hf_hub_url(name, file, revision=revision)).size
        except Exception:  # the size is only for a notice, and loading reports real errors
            continue
    return None
