"""The word-level data: read from a folder, or fetched from its authors into that layout."""

import json
import random
from pathlib import Path
from typing import Any, NamedTuple

from st_subspace.benchmark.data.downloads import (
    HOST,
    cached_folder,
    checksum_error,
    download,
    write_lines,
)
from st_subspace.files.lines import read_lines
from st_subspace.files.tables import Table
from st_subspace.saving.cache import digest
from st_subspace.words.storage import default_words
from st_subspace.words.vocabulary import lemmas

ATTRIBUTES = ("male-female", "singular-plural", "capital-country", "antonym")
SPLITS = {"train": "train", "validation": "val", "test": "test"}
_REFLECTION = "ahclab/reflection/d09fd500e9ff74211e1eb15711d479bb204c7a83/acl_version"
_DEEP_SETS = "manzilzaheer/DeepSets/8b90fe08af08a5e3bb03b18e0ca162faa48ec4fd/SetExpansion"
# The path, the keys that are used, and the SHA-256 of their content.
UPSTREAM = {
    "male-female": (
        f"{_REFLECTION}/data/datasets/male-female_53_word2vec.json",
        ["dataset"],
        "75ecb4a9841323f8ab7cd9591088c71153bddc9ba8f2ac79777081598bcc9c87",
    ),
    "singular-plural": (
        f"{_REFLECTION}/data/datasets/singular-plural_140_word2vec.json",
        ["dataset"],
        "6dc69dbd0834df8ace18589c7ce79defc3c736d07d7e756acf69912ff8d07339",
    ),
    "capital-country": (
        f"{_REFLECTION}/data/datasets/capital-country_109_word2vec.json",
        ["dataset"],
        "4993419fe6236df6e119813c4a2cd6c490c4e3ff24d24ca650e22e1a6bac6382",
    ),
    "antonym": (
        f"{_REFLECTION}/demos/models_word2vec/Ref_antonym_noun/evaluation_results.json",
        ["accuracy"],
        "1f4a6d8f7aaf99afc09b4658ba73c9c599ea1f85ab543f35416a195d34a29bf9",
    ),
    "concept_sets": (
        f"{_DEEP_SETS}/data/lda/lda_top_words_split_allwords_1k.json",
        ["params", "data"],
        "38fc1b428426b410a64e235784201d0f1ef472ce4a4ca5015e4bcf537c32b444",
    ),
}

Examples = list[tuple[str, list[str]]]


class AttributeData(NamedTuple):
    """An attribute's words with their right answers, and its invariant words, by split."""

    examples: dict[str, Examples]
    invariant: dict[str, list[str]]


class ConceptSets(NamedTuple):
    vocabulary: list[str]
    sets: list[tuple[list[str], list[str]]]  # seeds and targets


def attribute_data(name: str, data: Path | None, host: str = HOST) -> AttributeData:
    """Read an attribute's splits from the `data` folder, or download them.

    The extra splits "validation_unseen" and "test_unseen" have only words that no earlier split
    has.
    """
    folder = data / "attributes" / name if data else fetch(name, host)
    examples = {split: _rows(folder / f"{split}.jsonl", "word", "targets") for split in SPLITS}
    seen = {word for word, _ in examples["train"]}
    for split in ("validation", "test"):
        path = folder / f"{split}_unseen.jsonl"
        unseen = [example for example in examples[split] if example[0] not in seen]
        examples[f"{split}_unseen"] = _rows(path, "word", "targets") if path.exists() else unseen
        seen |= {word for word, _ in examples[split]}
    return AttributeData(
        examples, {split: _lines(folder / f"invariant_{split}.txt") for split in SPLITS}
    )


def concept_sets(split: str, data: Path | None, host: str = HOST) -> ConceptSets:
    """Read a split of the concept sets from the `data` folder, or download it."""
    folder = data / "concept_sets" if data else fetch("concept_sets", host)
    return ConceptSets(
        _lines(folder / "vocabulary.txt"), _rows(folder / f"{split}.jsonl", "seeds", "targets")
    )


def fetch(name: str, host: str = HOST) -> Path:
    """Return the cached folder with the dataset of this name, downloading it if needed."""
    path, keys, checksum = UPSTREAM[name]

    def write(folder: Path) -> None:
        url = f"{host}/{path}"
        try:
            whole = json.loads(download(url))
            content = [whole[key] for key in keys]
        except (ValueError, KeyError, TypeError):
            raise checksum_error(url) from None
        if digest(content) != checksum:
            raise checksum_error(url)
        if name == "concept_sets":
            _write_sets(folder, *content)
        else:
            _write_attribute(folder, name, *content)

    return cached_folder(checksum, write)


def _write_sets(
    folder: Path, params: dict[str, dict[str, str]], sets: dict[str, list[list[int]]]
) -> None:
    """Write DeepSets' topics in our layout. A topic's first five words are its seeds."""
    words = [params["ind2word"][str(number)] for number in range(len(params["ind2word"]))]
    write_lines(folder / "vocabulary.txt", words)
    for split, upstream_split in SPLITS.items():
        named = ([words[number] for number in numbers] for numbers in sets[upstream_split])
        write_lines(
            folder / f"{split}.jsonl",
            (json.dumps({"seeds": members[:5], "targets": members[5:]}) for members in named),
        )


def _write_attribute(folder: Path, name: str, content: dict[str, Any]) -> None:
    """Write the authors' word pairs in our layout, with 1,000 invariant words for each split."""
    pairs: dict[str, list[tuple[str, str]]] = {}
    partners: dict[str, dict[str, None]] = {}  # dicts serve as ordered sets
    for split, upstream_split in SPLITS.items():
        if name == "antonym":
            words, targets = content[upstream_split]["0"]["x"], content[upstream_split]["0"]["t"]
        else:
            words, targets = content[f"xs_{upstream_split}"], content[f"ts_{upstream_split}"]
        pairs[split] = list(zip(words, targets, strict=True))
        for word, target in pairs[split]:
            partners.setdefault(word, {})[target] = None
    # The authors publish no invariant words, so common words of another word class stand in.
    invariant = [
        word
        for word in default_words("en", None)[:20_000]
        if word.islower() and word not in partners and _lacks_attribute(word, name)
    ]
    random.Random(0).shuffle(invariant)
    for offset, split in enumerate(SPLITS):
        rows = ({"word": word, "targets": list(partners[word])} for word, _ in pairs[split])
        write_lines(folder / f"{split}.jsonl", map(json.dumps, rows))
        write_lines(folder / f"invariant_{split}.txt", invariant[offset::3][:1000])


def _lacks_attribute(word: str, name: str) -> bool:
    """Return whether the word is only a noun, for antonyms, or never a noun, for the others."""
    word_classes = set(lemmas(word))
    if name == "antonym":
        return word_classes == {"NOUN"}
    return bool(word_classes) and "NOUN" not in word_classes


def _lines(path: Path) -> list[str]:
    """Return the file's non-blank lines, stripped."""
    return [line.strip() for line in read_lines(path) if line.strip()]


def _rows(path: Path, *names: str) -> list[Any]:
    """Read the named columns of a file, as a tuple for each row."""
    table = Table(path)
    columns = list(map(table.require, names))
    return [tuple(row.cells[column] for column in columns) for row in table]
