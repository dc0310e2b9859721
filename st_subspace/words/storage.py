"""Word vectors on disk: the cache that they are built into, and the folder that users save."""

import json
import warnings
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import save_file
from torch import Tensor, nn

from st_subspace.encoding.modules import pooling_copy
from st_subspace.saving.cache import cached
from st_subspace.saving.folders import FolderFormat, read_tensors
from st_subspace.saving.staging import PathLike
from st_subspace.words import vocabulary
from st_subspace.words.encoder import WordEncoder
from st_subspace.words.sources import Model, Source, SourceRecord

_CACHE_VERSION = 1  # raise it when the same models and words would give other vectors
_MIN_WORDS_FOR_MEAN = 200

_FORMAT = FolderFormat("word_vectors.json", version=2)  # version 2 added copies of encoders
_TENSORS = "word_vectors.safetensors"


class Space(NamedTuple):
    """The data of a `WordVectors`: the words, their vectors and norms, and any encoder."""

    words: list[str]
    matrix: Tensor
    norms: Tensor
    language: str
    encoder: WordEncoder | None


def default_words(language: str, cache: PathLike | None) -> list[str]:
    """Return the default vocabulary of a language, which is built once and kept in the `cache`."""

    def write(folder: Path) -> None:
        (folder / "words.json").write_text(json.dumps(vocabulary.common_words(language)))

    def read(folder: Path) -> list[str]:
        return json.loads((folder / "words.json").read_text())

    return cached(cache, vocabulary.recipe(language), write, read)


def build(
    sources: list[Source], words: list[str], language: str, cache: PathLike | None, progress: bool
) -> Space:
    """Return the words' vectors, memory-mapped from the `cache`. Encode them first if needed."""

    def write(folder: Path) -> None:
        # Centring a few words on their mean would remove what they have in common. So under 200
        # words are joined by 1,000 common words while the mean is computed.
        is_small = len(words) < _MIN_WORDS_FOR_MEAN
        filler = vocabulary.frequent_words(language, 10_000)[::10] if is_small else []
        encoder, matrix = WordEncoder.fit(sources, words + filler, progress)
        matrix = matrix[: len(words)]
        tensors = {"matrix": matrix, "norms": matrix.norm(dim=1)} | _mean_tensors(encoder)
        save_file(tensors, folder / "vectors.safetensors")

    def read(folder: Path) -> dict[str, Tensor]:
        return read_tensors(folder / "vectors.safetensors", mapped=True)

    # The revision identifies a model, so the key omits its name, and survives a move or a rename.
    records = [source.record() | {"model": None} for source in sources]
    key = [_CACHE_VERSION, records, words, language]
    tensors = cached(cache, key, write, read)
    return Space(
        words,
        tensors["matrix"],
        tensors["norms"],
        language,
        _encoder_from_tensors(sources, tensors),
    )


def _mean_tensors(encoder: WordEncoder) -> dict[str, Tensor]:
    """Return the mean vector of each of the encoder's sources, under its name in a saved file."""
    return {f"mean_{number}": mean for number, mean in enumerate(encoder.means)}


def _encoder_from_tensors(sources: list[Source], tensors: dict[str, Tensor]) -> WordEncoder:
    return WordEncoder(sources, [tensors[f"mean_{number}"] for number in range(len(sources))])


def write(folder: PathLike, space: Space, *, with_matrix: bool) -> None:
    """Save word vectors to `folder`, with a copy of any model that was passed in already loaded.

    Without `with_matrix`, the matrix is left out if it can be rebuilt from hub models.
    """
    if space.encoder and not all(map(_can_be_saved, space.encoder.sources)):
        warnings.warn(
            "The encoder has code of its own, so it is not saved. Once loaded, these vectors know "
            "only their vocabulary, and a reflector on them may answer differently.",
            stacklevel=3,
        )
        space = space._replace(encoder=None)
    sources = space.encoder.sources if space.encoder else []
    records = [source.record() for source in sources]
    copies: dict[Model, str] = {}  # each loaded model's subfolder; sources may share a model
    for source, record in zip(sources, records, strict=True):
        if record["model"] is None:
            record["copy"] = copies.setdefault(source.model, f"word_vectors.encoder_{len(copies)}")
    tensors = _mean_tensors(space.encoder) if space.encoder else {}
    on_hub = [record["model"] and not Path(record["model"]).is_absolute() for record in records]
    if with_matrix or not records or not all(on_hub):
        tensors |= {"matrix": space.matrix.contiguous(), "norms": space.norms}
    content = {"language": space.language, "sources": records, "words": space.words}
    with _FORMAT.saving(folder, content) as draft:
        save_file(tensors, draft / _TENSORS)
        for model, name in copies.items():
            pooling_copy(model).save(str(draft / name), create_model_card=False)


def read(folder: Path) -> Space:
    """Open a folder that `write` saved, and rebuild the matrix if it was left out."""
    saved = _FORMAT.open(folder)
    tensors = read_tensors(folder / _TENSORS, mapped=True)
    words, language = saved["words"], saved["language"]
    sources = _load_sources(folder, saved["sources"])
    encoder = _encoder_from_tensors(sources, tensors) if sources else None
    if "matrix" not in tensors:  # saved with `matrix=False`, so it is rebuilt from the models
        return build(sources, words, language, cache=None, progress=True)._replace(encoder=encoder)
    if len(tensors["matrix"]) != len(words):
        raise ValueError(f"The files in {folder} are from different saves. Save it again.")
    return Space(words, tensors["matrix"], tensors["norms"], language, encoder)


def _can_be_saved(source: Source) -> bool:
    """Return whether the source's model could be reloaded without running custom code."""
    if not isinstance(source.model, nn.Module):
        return True
    _, *modules = source.model.modules()
    packages = {type(module).__module__.partition(".")[0] for module in modules}
    return packages <= {"torch", "transformers", "sentence_transformers", "peft"}


def _load_sources(folder: Path, records: list[SourceRecord]) -> list[Source]:
    """Return the sources that a manifest lists, loading any copies of models from `folder`."""
    models = {}
    for name in {record["copy"] for record in records if "copy" in record}:
        from sentence_transformers import SentenceTransformer

        # Loaded now and not on first use, so that the folder may be deleted afterwards.
        models[name] = SentenceTransformer(str(folder / name), local_files_only=True)
    sources = []
    for record in records:
        model = record["model"] or models[record["copy"]]
        sources.append(Source(model, record["kind"], record["weight"], record["revision"]))
    return sources
