"""Download public data from its authors' pinned commits, verify it and cache it."""

import csv
import hashlib
import io
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.request import urlopen

from st_subspace.saving.cache import cached

HOST = "https://raw.githubusercontent.com"
_MAX_BYTES = 2**28
_CHROMA = (
    "brandonstarxel/chunking_evaluation/d451fc4cf56e417b755994b4ca5212fd5057c0d2/"
    "chunking_evaluation/evaluation_framework/general_evaluation_data"
)
_CHROMA_QUESTIONS = "3ab3901889b8900f43775537bf12d36bd6614255fc59124faca31bede1dda7a3"
_CHROMA_TEXTS = {
    "chatlogs": "543a98f82b2a6a492349fd7f8c9d6c3e78d1a4af81d13c79a7fd513c3f65bda6",
    "pubmed": "0fd9242ffb253695e5d0f0215cb79a66a2a8f1236591e764c60d370747684ced",
    "state_of_the_union": "6fc21d560d31eb2421e337596feea0f83f1fa9ca02c6c4e47bc26959d7531b37",
    "wikitexts": "74cafcdb771185ecb9f22cc41b73e2e44477e0636ecf9cf1f96fd6ee0f4b86c0",
}
_GENEVAL = (
    "amazon-science/machine-translation-gender-eval/c77132ccd248d0b09ac185aebebc94f1051dbc9e/"
    "data/sentences/dev"
)
_GENEVAL_SIDES = {
    "masculine": "3e031dd23b31a12482a2c2c2eb2b8a0b2f5c913ac9e2106dc97e0029b4be1736",
    "feminine": "477bbe983705a2f9292f82a01da8a1ba6cf905d825ce50a3cbbbff7e25d6ee6b",
}
_GENEVAL_TRANSLATIONS = {
    "es": {
        "masculine": "8191f79b271370a11c170898b90e2262d87e35e30fd1d6b6b468e97801823c66",
        "feminine": "66de1ca4d9c4f2544a45c2a9e8ecadfad627f3e91c9faa9c327656ea61af08e2",
    },
    "de": {
        "masculine": "02ac2984fd5634b9a514d61043dd33eebef8552fed594b418193bc1c31f68b66",
        "feminine": "da3c3ad1948e017e083af36436321eded19a3903b2d16a5188bf43ffe37a07db",
    },
    "fr": {
        "masculine": "56792aa06d29f4f0dbb9262888cfc5c3bf0f6f86816506cd61a227c62307a981",
        "feminine": "e7282177637c720dbac01503b7bac1f182a24c79135fe505358e0147ce6ff54f",
    },
}
_TRANSLATION_SPLITS = {
    "train": slice(800),
    "validation": slice(800, 1000),
    "test": slice(1000, None),
}
_GENEVAL_VALIDATION = 600  # this many lines at the start are the validation split


def download(url: str) -> bytes:
    """Return the content at the URL, truncated to `_MAX_BYTES`."""
    try:
        with urlopen(url, timeout=60) as response:
            return response.read(_MAX_BYTES)
    except OSError as error:
        raise OSError(f"Could not download {url} ({error}). Retry, or use `folder=`.") from None


def checksum_error(url: str) -> ValueError:
    return ValueError(f"{url} does not match its checksum. Retry, or use `folder=`.")


def cached_folder(key: object, write: Callable[[Path], None], file: str = "test.jsonl") -> Path:
    """Return the cache folder for `key`, calling `write` to fill it unless it has `file`."""
    return cached(None, key, write, lambda folder: (folder / file).resolve(strict=True).parent)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def chroma(host: str = HOST) -> Path:
    """Download Chroma's chunking benchmark, and return a folder in the layout of excerpts.

    The finance text is left out. Questions alternate between the validation and test splits.
    """

    def write(folder: Path) -> None:
        texts = (
            {"_id": name, "text": _download_text(f"{host}/{_CHROMA}/corpora/{name}.md", checksum)}
            for name, checksum in _CHROMA_TEXTS.items()
        )
        write_lines(folder / "documents.jsonl", map(json.dumps, texts))
        table = _download_text(f"{host}/{_CHROMA}/questions_df.csv", _CHROMA_QUESTIONS)
        rows = [
            {
                "query": row["question"],
                "document": row["corpus_id"],
                "spans": [
                    [reference["start_index"], reference["end_index"]]
                    for reference in json.loads(row["references"])
                ],
            }
            for row in csv.DictReader(io.StringIO(table))
            if row["corpus_id"] in _CHROMA_TEXTS
        ]
        for offset, split in enumerate(("validation", "test")):
            write_lines(folder / f"{split}.jsonl", map(json.dumps, rows[offset::2]))

    return cached_folder([_CHROMA_QUESTIONS, _CHROMA_TEXTS], write)


def geneval(host: str = HOST) -> Path:
    """Download MT-GenEval's English dev set, and return a folder with `geneval_SPLIT.jsonl`."""

    def write(folder: Path) -> None:
        sides = (
            _download_text(
                f"{host}/{_GENEVAL}/geneval-sentences-{side}-dev.en_es.en", checksum
            ).splitlines()
            for side, checksum in _GENEVAL_SIDES.items()
        )
        pairs = (map(str.strip, pair) for pair in zip(*sides, strict=True))
        rows = [json.dumps(dict(zip(_GENEVAL_SIDES, pair, strict=True))) for pair in pairs]
        write_lines(folder / "geneval_validation.jsonl", rows[:_GENEVAL_VALIDATION])
        write_lines(folder / "geneval_test.jsonl", rows[_GENEVAL_VALIDATION:])

    return cached_folder(_GENEVAL_SIDES, write, "geneval_test.jsonl")


def geneval_translations(language: str, host: str = HOST) -> Path:
    """Return a folder with `geneval_LANGUAGE_SPLIT.jsonl`, drawn from MT-GenEval's dev set."""
    checksums = _GENEVAL_TRANSLATIONS[language]

    def write(folder: Path) -> None:
        urls = (
            f"{host}/{_GENEVAL}/geneval-sentences-{side}-dev.en_{language}.{language}"
            for side in checksums
        )
        sides = (text.strip().split("\n") for text in map(_download_text, urls, checksums.values()))
        pairs = (map(str.strip, pair) for pair in zip(*sides, strict=True))
        rows = [json.dumps(dict(zip(checksums, pair, strict=True))) for pair in pairs]
        # Sorting by hash shuffles the rows in the same way on every platform.
        rows.sort(key=lambda row: hashlib.sha256(row.encode()).digest())
        for split, part in _TRANSLATION_SPLITS.items():
            write_lines(folder / f"geneval_{language}_{split}.jsonl", rows[part])

    return cached_folder(checksums, write, f"geneval_{language}_test.jsonl")


def _download_text(url: str, checksum: str) -> str:
    """Download a text, and raise ValueError unless its SHA-256 is `checksum`."""
    content = download(url)
    if hashlib.sha256(content).hexdigest() != checksum:
        raise checksum_error(url)
    return content.decode()
