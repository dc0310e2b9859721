"""Make the vectors of a vocabulary once, and find them in the cache afterwards."""

import json
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from st_subspace.files.cache import cached
from st_subspace.files.folders import read_tensors
from st_subspace.files.staging import PathLike
from st_subspace.words import vocabulary
from st_subspace.words.encoding import WordEncoder
from st_subspace.words.sources import Source

_ALGORITHM = 1  # raise it when the same models and words would give other vectors
_WORDS_FOR_A_MEAN = 200


def default_words(language: str, cache: PathLike | None) -> list[str]:
    def write(folder: Path) -> None:
        (folder / "words.json").write_text(json.dumps(vocabulary.common_words(language)))

    def read(folder: Path) -> list[str]:
        return json.loads((folder / "words.json").read_text())

    return cached(cache, vocabulary.recipe(language), write, read)


def build(
    sources: list[Source], words: list[str], language: str, cache: PathLike | None, progress: bool
) -> tuple[WordEncoder, dict[str, Tensor]]:
    """The encoder, and the memory-mapped `matrix` and `norms` of `words`."""

    def write(folder: Path) -> None:
        # Centring a few words on themselves would remove what they have in common.
        few = len(words) < _WORDS_FOR_A_MEAN
        filler = vocabulary.frequent_words(language, 10_000)[::10] if few else []
        encoder, matrix = WordEncoder.fit(sources, words + filler, progress)
        matrix = matrix[: len(words)]
        tensors = {"matrix": matrix, "norms": matrix.norm(dim=1)} | mean_tensors(encoder)
        save_file(tensors, folder / "vectors.safetensors")

    def read(folder: Path) -> dict[str, Tensor]:
        return read_tensors(folder / "vectors.safetensors", mapped=True)

    parts = [source.record() | {"model": None} for source in sources]  # the revision says it all
    key = [_ALGORITHM, parts, words, language]
    tensors = cached(cache, key, write, read)
    return WordEncoder(sources, read_means(tensors, len(sources))), tensors


def mean_tensors(encoder: WordEncoder) -> dict[str, Tensor]:
    return {f"mean_{number}": mean for number, mean in enumerate(encoder.means)}


def read_means(tensors: dict[str, Tensor], count: int) -> list[Tensor]:
    return [tensors[f"mean_{number}"] for number in range(count)]
