"""Documents on disk, searched by the score of `SubspaceJohnson.rank`."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import asdict
from itertools import repeat, zip_longest
from numbers import Integral
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor
from tqdm.auto import tqdm

from st_subspace.encoding import identity
from st_subspace.encoding.notices import warn_once
from st_subspace.files.staging import PathLike
from st_subspace.geometry.bases import soft_bases, weighted
from st_subspace.search import scanning
from st_subspace.search.store import Chunk, Id, Store, append, part, sole_writer
from st_subspace.sentences.model import SubspaceJohnson
from st_subspace.texts import as_texts, each_text, in_batches

Documents = str | Iterable[str] | Mapping[Id, str]
_DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 100_000
_QUERIES_AT_ONCE, _QUERY_CHARACTERS_AT_ONCE = 128, 8000
_SHORTLIST, _SHORTLIST_PER_HIT = 250, 25


class SubspaceIndex:
    """Make one with `build`, or open one with `load`. It sees the documents that it had then."""

    def __init__(self, folder: PathLike, model: SubspaceJohnson) -> None:
        self.folder, self._model = Path(folder).resolve(), model
        self._store = Store(self.folder)
        self._sample = identity.sample(model)

    @classmethod
    def build(
        cls,
        model: Any,
        documents: Documents,
        folder: PathLike,
        ids: Iterable[Id] | None = None,
        *,
        batch_size: int = 32,
        show_progress_bar: bool = False,
    ) -> Self:
        """Start an index in `folder`, which gets a copy of the model. See `add` for the rest."""
        encoder, path = _encoder(model), Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        with sole_writer(path), warn_once():
            if part(path, "json").exists():
                raise FileExistsError(
                    f"{path} holds an index already. Add to it, or choose another folder."
                )
            encoder.save(part(path, "encoder"), create_model_card=False)
            with warn_once(silent=True):
                dim = encoder.encode_tokens(["a"], "document")[0].tokens.shape[1]
            chunks = _chunks(encoder, documents, ids, batch_size, show_progress_bar)
            append(path, {"dim": dim, "encoder": _describe(encoder)}, chunks)
        return cls(path, encoder)

    @classmethod
    def load(cls, folder: PathLike, model: Any = None, *, device: str | None = None) -> Self:
        """Open an index with its own encoder, or with a loaded `model` that is the same."""
        store, own = Store(Path(folder)), part(Path(folder), "encoder")
        if model is None and not own.is_dir():
            raise FileNotFoundError(f"{own} is missing. Restore it, or pass the index's model.")
        encoder = _encoder(own if model is None else model, device)
        _require_same(_describe(encoder), store, folder)
        return cls(folder, encoder)

    def __len__(self) -> int:
        return len(self._store)

    def add(
        self,
        documents: Documents,
        ids: Iterable[Id] | None = None,
        *,
        batch_size: int = 32,
        show_progress_bar: bool = False,
    ) -> None:
        """Append all of the documents or, if anything goes wrong, none of them.

        Args:
            documents: Texts, which may be a stream, or a dict from ids to texts.
            ids: A string or a whole number for each. The default is its position in the index.
        """
        self._require_untrained()
        with sole_writer(self.folder), warn_once():
            latest = Store(self.folder)
            _require_same(self._store.manifest["encoder"], latest, self.folder)
            chunks = _chunks(self._model, documents, ids, batch_size, show_progress_bar)
            append(self.folder, latest.manifest, chunks)
            self._store = Store(self.folder)

    def search(
        self,
        queries: str | Iterable[str],
        top_k: int | None = 10,
        *,
        exhaustive: bool = False,
        shortlist: int | None = None,
    ) -> list[list[dict[str, Any]]]:
        """For each query, its best hits: `corpus_id` (the position), `score`, `id` and `text`.

        Args:
            exhaustive: Score every document, and not only a shortlist.
            shortlist: The documents to score. The default is 25 for each hit, and at least 250.
        """
        texts, top_k = as_texts(queries, "queries"), len(self) if top_k is None else top_k
        size = max(_SHORTLIST, _SHORTLIST_PER_HIT * top_k) if shortlist is None else shortlist
        if not 0 <= top_k <= size:
            raise ValueError(f"top_k must be from 0 to the shortlist's {size}, not {top_k}.")
        self._require_untrained()
        hits = []
        with warn_once():
            for batch in in_batches(texts, _QUERIES_AT_ONCE, _QUERY_CHARACTERS_AT_ONCE, len):
                tokens = [q.tokens[~q.special] for q in self._model.encode_tokens(batch, "query")]
                found = self._hits(list(filter(len, tokens)), top_k, None if exhaustive else size)
                hits += [next(found) if len(query) else [] for query in tokens]
        return hits

    def _hits(
        self, queries: list[Tensor], count: int, size: int | None
    ) -> Iterator[list[dict[str, Any]]]:
        store, tokens = self._store, [weighted(query, self._model.weights) for query in queries]
        with torch.autocast(self._model.device.type, enabled=False):
            if size and size < len(store):
                best = scanning.scan_shortlists(store, tokens, count, size)
            else:
                best = scanning.scan_all(store, tokens, count)
        for scores, positions in zip(*(column.tolist() for column in best), strict=True):
            ranked = sorted(zip(scores, positions, strict=True), key=lambda hit: (-hit[0], hit[1]))
            yield [{"corpus_id": n, "score": score, **store.record(n)} for score, n in ranked]

    def _require_untrained(self) -> None:
        if not torch.equal(identity.sample(self._model), self._sample):
            raise ValueError(
                "The encoder's weights have changed since this index was opened. Open it with "
                "SubspaceIndex.load(folder), which uses the index's own copy."
            )


def _encoder(model: Any, device: str | None = None) -> SubspaceJohnson:
    """With settings of its own, so that calibrating the caller's model does not reach it."""
    if isinstance(model, torch.nn.Module):
        return SubspaceJohnson.attach(model, **({"device": device} if device else {}))
    return SubspaceJohnson(model, device=device)


def _describe(model: SubspaceJohnson) -> dict[str, Any]:
    return model.settings.fingerprint(ranking=True) | asdict(identity.identify(model))


def _require_same(ours: dict[str, Any], store: Store, folder: PathLike) -> None:
    saved = store.manifest["encoder"]
    if differences := [key for key in saved if ours.get(key, saved[key]) != saved[key]]:
        raise ValueError(
            f"The index in {folder} was built with a different encoder: they differ in "
            f"{', '.join(differences)}. Use the one that it was built with, or build it anew."
        )


def _chunks(
    model: SubspaceJohnson,
    documents: Documents,
    ids: Iterable[Id] | None,
    batch_size: int,
    show_progress_bar: bool,
) -> Iterator[Chunk]:
    if isinstance(documents, Mapping) and ids is None:
        ids, documents = documents.keys(), documents.values()
    total = (
        len(documents) if isinstance(documents, Sized) and not isinstance(documents, str) else None
    )
    records = _with_ids(each_text(cast("Iterable[str]", documents), "documents"), ids)
    batches = in_batches(records, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda r: len(r[1]))
    with tqdm(total=total, unit="text", disable=not show_progress_bar) as progress:
        for batch in batches:
            names, texts = map(list, zip(*batch, strict=True))
            encoded = model.encode_tokens(texts, "document", batch_size=batch_size)
            tokens = [text.tokens for text in encoded]
            units = list(map(torch.nn.functional.normalize, tokens))
            bases = soft_bases(units, 0.002 if model.rank_softness is None else model.rank_softness)
            rows = torch.cat(bases).half().cpu().numpy()
            yield Chunk(names, texts, rows, list(map(len, bases)), scanning.pool(tokens))
            progress.update(len(texts))


def _with_ids(texts: Iterator[str], ids: Iterable[Id] | None) -> Iterator[tuple[Id | None, str]]:
    if ids is None:
        yield from zip(repeat(None), texts)
        return
    for row, (name, text) in enumerate(zip_longest([ids] if isinstance(ids, str) else ids, texts)):
        if text is None:
            raise ValueError(f"There are more ids than the {row} documents. Give one for each.")
        if name is None:
            raise ValueError(f"Document {row} has no id. Give as many ids as documents.")
        if not isinstance(name, str | Integral):
            raise ValueError(
                f"Document {row} has the id {name!r:.60}. Give each a string or a whole number."
            )
        yield name if isinstance(name, str) else int(name), text
