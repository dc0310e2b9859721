"""The word-level data: read from a folder, or fetched from its authors into that layout."""

import json
import random
from pathlib import Path
from typing import Any, NamedTuple

from st_subspace.benchmark.data.downloads import HOST, download, kept, mismatch, write_lines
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
    """By split: words with their right answers, and words that must stay."""

    examples: dict[str, Examples]
    invariant: dict[str, list[str]]


class ConceptSets(NamedTuple):
    vocabulary: list[str]
    sets: list[tuple[list[str], list[str]]]  # seeds and targets


def attribute_data(name: str, data: Path | None, host: str = HOST) -> AttributeData:
    """`*_unseen` splits keep the words that no earlier split has."""
    folder = data / "attributes" / name if data else fetch(name, host)
    examples = {split: _rows(folder / f"{split}.jsonl", "word", "targets") for split in SPLITS}
    seen = {word for word, _ in examples["train"]}
    for split in ("validation", "test"):
        path = folder / f"{split}_unseen.jsonl"
        unseen = [example for example in examples[split] if example[0] not in seen]
        examples[f"{split}_unseen"] = _rows(path, "word", "targets") if path.exists() else unseen
        seen |= {word for word, _ in examples[split]}
    return AttributeData(examples, {s: _lines(folder / f"invariant_{s}.txt") for s in SPLITS})


def concept_sets(split: str, data: Path | None, host: str = HOST) -> ConceptSets:
    folder = data / "concept_sets" if data else fetch("concept_sets", host)
    return ConceptSets(
        _lines(folder / "vocabulary.txt"), _rows(folder / f"{split}.jsonl", "seeds", "targets")
    )


def fetch(name: str, host: str = HOST) -> Path:
    """The cached folder with this data, downloaded if need be."""
    path, keys, checksum = UPSTREAM[name]

    def write(folder: Path) -> None:
        url = f"{host}/{path}"
        try:
            whole = json.loads(download(url))
            content = [whole[key] for key in keys]
        except (ValueError, KeyError, TypeError):
            raise mismatch(url) from None
        if digest(content) != checksum:
            raise mismatch(url)
        if name == "concept_sets":
            _write_sets(folder, *content)
        else:
            _write_attribute(folder, name, *content)

    return kept(checksum, write)


def _write_sets(
    folder: Path, params: dict[str, dict[str, str]], sets: dict[str, list[list[int]]]
) -> None:
    words = [params["ind2word"][str(number)] for number in range(len(params["ind2word"]))]
    write_lines(folder / "vocabulary.txt", words)
    for split, theirs in SPLITS.items():
        named = ([words[number] for number in numbers] for numbers in sets[theirs])
        write_lines(
            folder / f"{split}.jsonl",
            (json.dumps({"seeds": s[:5], "targets": s[5:]}) for s in named),
        )


def _write_attribute(folder: Path, name: str, content: dict[str, Any]) -> None:
    pairs = {
        split: list(
            zip(
                *(
                    (content[theirs]["0"][k] for k in "xt")
                    if name == "antonym"
                    else (content[f"{k}s_{theirs}"] for k in "xt")
                ),
                strict=True,
            )
        )
        for split, theirs in SPLITS.items()
    }
    partners: dict[str, dict[str, None]] = {}
    for word, target in (pair for found in pairs.values() for pair in found):
        partners.setdefault(word, {})[target] = None
    # The authors publish no invariant words. These are of a class that lacks the attribute.
    pool = [
        word
        for word in default_words("en", None)[:20_000]
        if word.islower() and word not in partners
    ]
    pool = [
        word
        for word in pool
        if lemmas(word)
        and (set(lemmas(word)) == {"NOUN"} if name == "antonym" else "NOUN" not in lemmas(word))
    ]
    random.Random(0).shuffle(pool)
    for number, (split, found) in enumerate(pairs.items()):
        write_lines(
            folder / f"{split}.jsonl",
            (json.dumps({"word": w, "targets": list(partners[w])}) for w, _ in found),
        )
        write_lines(folder / f"invariant_{split}.txt", pool[number::3][:1000])


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_lines(path) if line.strip()]


def _rows(path: Path, *names: str) -> list[Any]:
    table = Table(path)
    columns = list(map(table.require, names))
    return [tuple(row.cells[column] for column in columns) for row in table]
