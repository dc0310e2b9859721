"""Turn documents into `Spans` and questions into queries, with one model as it is now."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from st_subspace.encoding import identity
from st_subspace.encoding.counting import TokenCount
from st_subspace.encoding.encoder import Role, TokenTransformer
from st_subspace.encoding.options import Options
from st_subspace.encoding.readings import Reading
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.geometry.directions import row_type
from st_subspace.notices import warn_once
from st_subspace.passages.blob import (
    BITS,
    ENCODER_BYTES,
    Document,
    Passage,
    Pooling,
    text_hash,
    wording,
)
from st_subspace.passages.markup import Markup, Markups, with_markups
from st_subspace.passages.rare import Rarity
from st_subspace.passages.score import Centre, Query, Ranker
from st_subspace.passages.spans import Spans, StoredSpans, texts_or_spans
from st_subspace.passages.splitter import passages, title_ids
from st_subspace.saving.cache import digest
from st_subspace.texts import each_text, in_batches

MAX_QUERY_CHARACTERS = 100_000
_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 4096, 400_000
# Takes the `text_hash`es of some passages, and yields texts that may have them, with their spans.
Earlier = Callable[[set[int]], Iterable[tuple[str, Document]]]


class SpanEncoder:
    """It holds for one state of the model: ask `is_current` before using it again."""

    def __init__(self, model: TokenTransformer, options: Options) -> None:
        self.model, self.options = model, options
        self._state = self._settings_now()
        self._sample = identity.sample(model)
        self._centres: dict[tuple[Role, str], Centre] = {}

    def is_current(self, options: Options) -> bool:
        """False once the model has been trained, or has other options or prompts."""
        is_same = options is self.options and self._state == self._settings_now()
        return is_same and identity.sample(self.model).equal(self._sample)

    @cached_property
    def model_identities(self) -> list[identity.Identity]:
        """The identities whose spans this model accepts. New spans carry the first."""
        return identity.identities(self.model)

    @property
    def identity(self) -> bytes:
        """The mark of new spans, unless a call has a prompt or a task of its own."""
        return self._usual_marks[0]

    def marks(self, **encoding: Any) -> list[bytes]:
        """Return a hash of all that a query must share with stored spans, for each identity.

        Blobs hold such a mark, so keep it stable.
        """
        usual = self.model.reader("document").prompt, "document"
        given = self.model.reader("document", **encoding).prompt, encoding.get("task", "document")
        if given == usual:
            return self._usual_marks
        return [_short_hash([mark.hex(), *given]) for mark in self._usual_marks]

    @cached_property
    def _usual_marks(self) -> list[bytes]:
        layers = sorted(layer % (self.model.depth + 1) for layer in self.options.layers)
        calibration, marks = self.options.fingerprint()["calibration"], []
        for model in self.model_identities:
            parts = [model.parameters, model.vocabulary, model.later_parameters, layers]
            marks.append(_short_hash([*parts, sorted(model.prompts.items()), calibration]))
        return marks

    def ranker(self, **encoding: Any) -> Ranker:
        """`encoding` is `encode`'s options, here and below."""
        centres = self._centre("query", encoding), self._centre("document", encoding)
        unknown = self.model.reader("query").kind.unknown_id()
        return Ranker(self.options, *centres, self._rarity, unknown)

    def pooling(self, **encoding: Any) -> Pooling:
        """Describe the pooled vectors, which the `identity` of older blobs did not cover."""
        mode = int(digest(identity.pooling_modes(self.model))[:4], 16)
        return Pooling(mode, len(self._centre("document", encoding).pooled))

    @cached_property
    def count_tokens(self) -> Callable[[str], int]:
        """Count a text's tokens, without special ones and without the prompt."""
        return TokenCount(self.model.reader("document").kind.module.tokenizer)

    @cached_property
    def _rarity(self) -> Rarity:
        return Rarity.of(self.model.reader("document").kind.token_texts())

    def queries(self, texts: Sequence[str], *, words: bool = False, **encoding: Any) -> list[Query]:
        """With `words`, a query knows where its tokens lie, if the tokenizer can tell."""
        if (longest := max(map(len, texts), default=0)) > MAX_QUERY_CHARACTERS:
            raise ValueError(
                f"A query has {longest:,} characters, and the limit is {MAX_QUERY_CHARACTERS:,}. "
                "Shorten it, or split it into several."
            )
        words = words and self.model.reader("query", **encoding).kind.has_offsets()
        encoded = self.model.encode_tokens(
            texts, "query", extraction=self.options, offsets=words, **encoding
        )
        return list(map(self.ranker(**encoding).query, encoded))

    def spans(
        self, documents: Iterable[str] | Spans, markup: Markups = None, **encoding: Any
    ) -> Spans:
        """Encode texts, or check that `Spans` are this encoder's."""
        if not isinstance(documents, Spans):
            return Spans(self.stream(documents, markup=markup, **encoding))
        is_ours = documents.encoders <= {*self._usual_marks, *self.marks(**encoding)}
        if not is_ours or documents.poolings - {self.pooling(**encoding)}:
            raise ValueError(
                "These spans were made by a different encoder: another model or adapter, or "
                "other layers, pooling, prompts or calibration. Use that one, or encode the "
                "documents again. To give queries and documents different prompts, set the model's "
                "`prompts`."
            )
        return documents

    def spans_of(self, texts: list[str], stored: StoredSpans, **encoding: Any) -> Spans:
        """Return the `stored` spans, after checking that they are those of these texts."""
        spans = texts_or_spans(stored, "spans") or Spans()
        if not isinstance(spans, Spans) or len(spans) != len(texts):
            raise ValueError(f"`spans` must hold the Spans or blobs of all {len(texts)} documents.")
        self.spans(spans, **encoding)
        for row, (text, document) in enumerate(zip(texts, spans.documents, strict=True)):
            self._check_text(document, text, row, encoding)
        return spans

    def check(self, document: Document, text: str, row: int, **encoding: Any) -> None:
        """Raise unless these are this encoder's spans of this text. `row` is for the message."""
        self.spans(Spans([document]), **encoding)
        self._check_text(document, text, row, encoding)

    def _check_text(
        self, document: Document, text: str, row: int, encoding: dict[str, Any]
    ) -> None:
        unhashed = [passage for passage in document.passages if passage.is_of_format_1]
        if not document.is_of(text) or not all(self._spells(p, text, encoding) for p in unhashed):
            raise ValueError(
                f"The spans of document {row} are those of another text. Give both in the same "
                "order, and encode a text again after you change or split it."
            )

    def _spells(self, passage: Passage, text: str, encoding: dict[str, Any]) -> bool:
        """Whether the text there has the passage's tokens."""
        reader = self.model.reader("document", **encoding)
        features = reader.features([text[passage.start : passage.end]])
        ids = features["token_ids"][features["token_mask"] & ~features["token_special"]]
        # A text without a known word now has no tokens, so there is nothing to compare.
        return not len(ids) or wording(ids.numpy()) == passage.wording

    def token_ids(self, texts: Sequence[str], **encoding: Any) -> list[np.ndarray]:
        """Of whole documents, which are not encoded."""
        found = self.model.reader("document", **encoding).uncut(texts)
        return [np.array(one.ids, np.int64) for one in found]

    def stream(
        self,
        texts: Iterable[str],
        *,
        markup: Markups = None,
        directions: int | None = None,
        earlier: Earlier | None = None,
        show_progress_bar: bool | None = None,
        **encoding: Any,
    ) -> Iterator[Document]:
        """Yield each text's spans. Only a bounded number of token vectors is held at a time.

        A passage is not encoded if `earlier` has one that the model read in exactly the same way.
        """
        total = len(texts) if isinstance(texts, Sized) and not isinstance(texts, str) else None
        sources = with_markups(each_text(texts, "documents"), markup)
        batches = in_batches(sources, _TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda s: len(s[0]))
        progress = tqdm(total=total, unit="document", disable=not show_progress_bar)
        options = self.options.changed({} if directions is None else {"directions": directions})
        with progress, self.model.workers(encoding) as encoding:
            ranker = replace(self.ranker(**encoding), options=options)
            for batch in batches:
                yield from self._documents(batch, ranker, earlier, encoding)
                progress.update(len(batch))

    def _documents(
        self,
        sources: list[tuple[str, Markup | None]],
        ranker: Ranker,
        earlier: Earlier | None,
        encoding: dict[str, Any],
    ) -> Iterator[Document]:
        reader = self.model.reader("document", **encoding)
        texts, markups = zip(*dict.fromkeys(sources), strict=True)
        readings = self.model.readings(texts)
        canonical = [reading.canonical for reading in readings]
        canonical_cuts = passages(reader, canonical, self.options.passage_tokens, markups)
        cuts = [
            [reading.original_span(*part) for part in parts]
            for reading, parts in zip(readings, canonical_cuts, strict=True)
        ]
        pieces = (
            (start, reading.part(start, end))
            for reading, parts in zip(readings, cuts, strict=True)
            for start, end in parts
        )
        encoded = self._passages(pieces, ranker, earlier, encoding)
        mark = self.marks(**encoding)[0]
        dim, pooling = len(ranker.document_centre.token), self.pooling(**encoding)
        titles = map(ranker.rarity.stored, title_ids(reader, canonical))
        documents = {}
        for text, markup, parts, title in zip(texts, markups, cuts, titles, strict=True):
            stored = list(islice(encoded, len(parts)))
            if not stored[-1].end:  # the text has nothing to search, such as only front matter
                stored[-1] = stored[-1]._replace(text_hash=text_hash(text))
            documents[text, markup] = Document(mark, dim, title, stored, markup, pooling)
        return map(documents.__getitem__, sources)

    def _passages(
        self,
        pieces: Iterable[tuple[int, Reading]],
        ranker: Ranker,
        earlier: Earlier | None,
        encoding: dict[str, Any],
    ) -> Iterator[Passage]:
        for batch in in_batches(
            pieces, _TEXTS_AT_ONCE, 2 * _CHARACTERS_AT_ONCE, lambda piece: len(piece[1].text)
        ):
            starts, readings = zip(*batch, strict=True)
            stored = self._reusable(readings, ranker, earlier, encoding) if earlier else {}
            if new_rows := [row for row in range(len(batch)) if row not in stored]:
                encoded = self.model.encode_readings(
                    [readings[row] for row in new_rows],
                    "document",
                    extraction=self.options,
                    **encoding,
                )
                stored.update(zip(new_rows, map(ranker.passage, encoded), strict=True))
            for row, start in enumerate(starts):
                passage = stored[row]
                yield passage._replace(start=start, end=start + passage.end - passage.start)

    def _reusable(
        self,
        readings: Sequence[Reading],
        ranker: Ranker,
        earlier: Earlier,
        encoding: dict[str, Any],
    ) -> dict[int, Passage]:
        """Return, by row, the earlier passages that are what encoding these readings would give."""
        rows_by_hash: dict[int, list[int]] = {}
        for row, reading in enumerate(readings):
            rows_by_hash.setdefault(text_hash(reading.text), []).append(row)
        marks, pooling = self.marks(**encoding), self.pooling(**encoding)
        reusable: dict[int, Passage] = {}
        for text, document in earlier(set(rows_by_hash)):
            if document.encoder not in marks or document.pooling != pooling:
                continue
            matches = [
                passage
                for passage in document.passages
                if passage.text_hash in rows_by_hash
                and _has_same_directions(passage, document.dim, ranker)
            ]
            if matches:
                (whole,) = self.model.readings([text])
            for passage in matches:
                # Hashes can collide, and a symmetric model's rewrites depend on the whole text.
                part = whole.part(passage.start, passage.end)
                rows = rows_by_hash[passage.text_hash]
                reusable.update((row, passage) for row in rows if readings[row] == part)
            if len(reusable) == len(readings):
                break
        return reusable

    def _centre(self, role: Role, encoding: dict[str, Any]) -> Centre:
        key = role, self.model.reader(role, **encoding).prompt
        if key not in self._centres:
            place = {name: encoding[name] for name in ("device", "pool") if name in encoding}
            with warn_once(silent=True):
                encoded = self.model.encode_tokens(
                    UNRELATED, role, extraction=self.options, prompt=key[1], **place
                )
            tokens = torch.cat([text.tokens[~text.special] for text in encoded]).cpu()
            # A small static vocabulary may know few of these words, whose mean is their meaning.
            is_usable = len(tokens) >= 4 * len(UNRELATED)
            pooled = normalize(torch.stack([text.pooled for text in encoded]).cpu())
            means = (rows.mean(0) if is_usable else rows.sum(0) * 0 for rows in (tokens, pooled))
            self._centres[key] = Centre(*means)
        return self._centres[key]

    def _settings_now(self) -> tuple[object, ...]:
        return dict(self.model.prompts), self.model.default_prompt_name


def _has_same_directions(passage: Passage, dim: int, ranker: Ranker) -> bool:
    """Tell whether the ranker would keep the same rows. A passage does not record `directions`."""
    _, fine, coarse = (
        len(rows) // row_type(bits, dim).itemsize
        for rows, bits in zip(passage.rows, BITS, strict=True)
    )
    most_fine, most_coarse = ranker.row_counts()
    if (fine, coarse) == (most_fine, most_coarse):
        return True
    if fine != min(most_fine, fine + coarse) or coarse > most_coarse:
        return False
    # It has fewer rows, either because its tokens span no more or because of a lower limit.
    lower_limits = (
        replace(ranker, options=ranker.options.changed({"directions": count})).row_counts()
        for count in range(1, ranker.options.directions)
    )
    return fine + coarse == passage.tokens or (fine, coarse) not in lower_limits


def _short_hash(parts: list[Any]) -> bytes:
    return bytes.fromhex(digest(parts))[:ENCODER_BYTES]
