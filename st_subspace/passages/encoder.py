"""Encode documents as `Spans`, and query texts as `Query` objects."""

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
    token_hash,
)
from st_subspace.passages.markup import Markup, Markups, with_markups
from st_subspace.passages.rare import Rarity
from st_subspace.passages.score import Centre, Query, Ranker
from st_subspace.passages.spans import Spans, StoredSpans, texts_or_spans
from st_subspace.passages.splitter import passages, title_ids
from st_subspace.saving.cache import digest
from st_subspace.texts import each_text, in_batches

MAX_QUERY_CHARACTERS = 100_000
# Texts are sorted by length within batches of this size, so larger batches need less padding.
_TEXTS_AT_ONCE = 4096
_CHARACTERS_AT_ONCE = 400_000
# Looks up documents that were encoded before. Given the text hashes of some passages, it yields
# the text and the spans of each document that may contain such a passage.
Earlier = Callable[[set[int]], Iterable[tuple[str, Document]]]


class SpanEncoder:
    """Encodes documents and queries for ranking, and checks stored spans against the model.

    It caches values that depend on the model's weights and prompts, so call `is_current` before
    reusing it. In all methods, `encoding` holds keyword arguments of the model's `encode`.
    """

    def __init__(self, model: TokenTransformer, options: Options) -> None:
        self.model, self.options = model, options
        self._prompts = self._prompt_settings()
        self._weight_sample = identity.sample(model)
        self._centres: dict[tuple[Role, str], Centre] = {}

    def is_current(self, options: Options) -> bool:
        """Tell whether the model's weights, prompts and options are still the same."""
        is_same = options is self.options and self._prompts == self._prompt_settings()
        return is_same and identity.sample(self.model).equal(self._weight_sample)

    @cached_property
    def model_identities(self) -> list[identity.Identity]:
        """The identities whose spans this model accepts. New spans carry the first."""
        return identity.identities(self.model)

    @property
    def identity(self) -> bytes:
        """The encoder hash that new spans get with the default prompt and task."""
        return self._default_marks[0]

    def marks(self, **encoding: Any) -> list[bytes]:
        """Return the encoder hashes that stored spans may have. New spans get the first.

        A hash covers the weights, vocabulary, layers, prompts and calibration. Users' blobs contain
        it, so the way it is computed must not change.
        """
        default = self.model.reader("document").prompt, "document"
        requested = (
            self.model.reader("document", **encoding).prompt,
            encoding.get("task", "document"),
        )
        if requested == default:
            return self._default_marks
        return [_short_hash([mark.hex(), *requested]) for mark in self._default_marks]

    @cached_property
    def _default_marks(self) -> list[bytes]:
        """The result of `marks` for the default prompt and task."""
        layers = sorted(layer % (self.model.depth + 1) for layer in self.options.layers)
        calibration = self.options.fingerprint()["calibration"]
        marks = []
        for model in self.model_identities:
            parts = [model.parameters, model.vocabulary, model.later_parameters, layers]
            marks.append(_short_hash([*parts, sorted(model.prompts.items()), calibration]))
        return marks

    def ranker(self, **encoding: Any) -> Ranker:
        """Return a `Ranker` with this model's mean vectors and token rarities."""
        centres = self._centre("query", encoding), self._centre("document", encoding)
        unknown = self.model.reader("query").kind.unknown_id()
        return Ranker(self.options, *centres, self._rarity, unknown)

    def pooling(self, **encoding: Any) -> Pooling:
        """Return a hash of the model's pooling mode, and the size of its pooled vectors."""
        mode = int(digest(identity.pooling_modes(self.model))[:4], 16)
        return Pooling(mode, len(self._centre("document", encoding).pooled))

    @cached_property
    def count_tokens(self) -> Callable[[str], int]:
        """A function that counts a text's tokens, without special tokens or the prompt."""
        return TokenCount(self.model.reader("document").kind.module.tokenizer)

    @cached_property
    def _rarity(self) -> Rarity:
        """The estimated idf of each token in the model's vocabulary."""
        return Rarity.of(self.model.reader("document").kind.token_texts())

    def queries(self, texts: Sequence[str], *, words: bool = False, **encoding: Any) -> list[Query]:
        """Encode queries. `words` also keeps token offsets, if the tokenizer has them."""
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
        """Encode texts as `Spans`. Existing `Spans` are checked against this encoder."""
        if not isinstance(documents, Spans):
            return Spans(self.stream(documents, markup=markup, **encoding))
        # Most spans have a default mark, and then this call's prompt need not be looked up.
        other_marks = documents.encoders.difference(self._default_marks)
        is_compatible = not other_marks or other_marks.issubset(self.marks(**encoding))
        if not is_compatible or documents.poolings - {self.pooling(**encoding)}:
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
        """Raise unless this encoder made `document` from `text`. Errors name `row`."""
        self.spans(Spans([document]), **encoding)
        self._check_text(document, text, row, encoding)

    def _check_text(
        self, document: Document, text: str, row: int, encoding: dict[str, Any]
    ) -> None:
        """Raise unless `document` was encoded from `text`. The error names `row`."""
        unhashed = [passage for passage in document.passages if passage.is_of_format_1]
        if not document.is_of(text) or not all(
            self._has_same_tokens(passage, text, encoding) for passage in unhashed
        ):
            raise ValueError(
                f"The spans of document {row} are those of another text. Give both in the same "
                "order, and encode a text again after you change or split it."
            )

    def _has_same_tokens(self, passage: Passage, text: str, encoding: dict[str, Any]) -> bool:
        """Tell whether tokenizing the passage's part of `text` gives its token hash."""
        reader = self.model.reader("document", **encoding)
        features = reader.features([text[passage.start : passage.end]])
        ids = features["token_ids"][features["token_mask"] & ~features["token_special"]]
        # A static model gives no tokens for unknown words, which leaves nothing to compare.
        return not len(ids) or token_hash(ids.numpy()) == passage.token_hash

    def token_ids(self, texts: Sequence[str], **encoding: Any) -> list[np.ndarray]:
        """Return each text's token ids, without truncating it or running the model."""
        tokenized = self.model.reader("document", **encoding).uncut(texts)
        return [np.array(text.ids, np.int64) for text in tokenized]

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
        """Yield each text's spans, encoding in batches so that memory stays bounded.

        `directions` overrides the option of that name. With `earlier`, passages that were encoded
        before are reused.
        """
        total = len(texts) if isinstance(texts, Sized) and not isinstance(texts, str) else None
        sources = with_markups(each_text(texts, "documents"), markup)
        batches = in_batches(
            sources, _TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda source: len(source[0])
        )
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
        """Split a batch of (text, markup) into passages, and encode each distinct text once."""
        reader = self.model.reader("document", **encoding)
        texts, markups = zip(*dict.fromkeys(sources), strict=True)
        readings = self.model.readings(texts)
        # A symmetric model cuts the canonical version of a text, so that a text and its
        # counterfactuals are split at the same points.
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
            if not stored[-1].end:  # with no passage to hash, `is_of` needs the whole text's hash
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
        """Yield a `Passage` for each (start offset, text), encoding those that are new."""
        for batch in in_batches(
            pieces, _TEXTS_AT_ONCE, 2 * _CHARACTERS_AT_ONCE, lambda piece: len(piece[1].text)
        ):
            starts, readings = zip(*batch, strict=True)
            by_row = self._reusable(readings, ranker, earlier, encoding) if earlier else {}
            if new_rows := [row for row in range(len(batch)) if row not in by_row]:
                encoded = self.model.encode_readings(
                    [readings[row] for row in new_rows],
                    "document",
                    extraction=self.options,
                    **encoding,
                )
                by_row.update(zip(new_rows, map(ranker.passage, encoded), strict=True))
            for row, start in enumerate(starts):
                passage = by_row[row]
                yield passage._replace(start=start, end=start + passage.end - passage.start)

    def _reusable(
        self,
        readings: Sequence[Reading],
        ranker: Ranker,
        earlier: Earlier,
        encoding: dict[str, Any],
    ) -> dict[int, Passage]:
        """Return the earlier passages that need no new encoding, by index in `readings`."""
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
                # Equal hashes are not enough: they can collide, and a symmetric model's
                # counterfactuals of a passage depend on the rest of its document.
                part = whole.part(passage.start, passage.end)
                rows = rows_by_hash[passage.text_hash]
                reusable.update((row, passage) for row in rows if readings[row] == part)
            if len(reusable) == len(readings):
                break
        return reusable

    def _centre(self, role: Role, encoding: dict[str, Any]) -> Centre:
        """Return the cached mean vectors of a fixed set of unrelated texts in this role."""
        key = role, self.model.reader(role, **encoding).prompt
        if key not in self._centres:
            hardware = {name: encoding[name] for name in ("device", "pool") if name in encoding}
            with warn_once(silent=True):
                encoded = self.model.encode_tokens(
                    UNRELATED, role, extraction=self.options, prompt=key[1], **hardware
                )
            tokens = torch.cat([text.tokens[~text.special] for text in encoded]).cpu()
            pooled = normalize(torch.stack([text.pooled for text in encoded]).cpu())
            if len(tokens) >= 4 * len(UNRELATED):
                centre = Centre(tokens.mean(0), pooled.mean(0))
            else:
                # With under 4 known tokens per text, as in a small static vocabulary, the mean
                # would carry the meaning of those few words. So nothing is subtracted.
                centre = Centre(tokens.new_zeros(tokens.shape[1]), torch.zeros_like(pooled[0]))
            self._centres[key] = centre
        return self._centres[key]

    def _prompt_settings(self) -> tuple[object, ...]:
        """Return a snapshot of the model's prompts, to detect later changes."""
        return dict(self.model.prompts), self.model.default_prompt_name


def _has_same_directions(passage: Passage, dim: int, ranker: Ranker) -> bool:
    """Tell whether `ranker` would store as many rows for this passage as it already has.

    A passage does not record its `directions` setting, so that is inferred from its row counts.
    """
    _, fine, coarse = (
        len(rows) // row_type(bits, dim).itemsize
        for rows, bits in zip(passage.rows, BITS, strict=True)
    )
    most_fine, most_coarse = ranker.row_counts()
    if (fine, coarse) == (most_fine, most_coarse):
        return True
    if fine != min(most_fine, fine + coarse) or coarse > most_coarse:
        return False
    # The passage has fewer rows than allowed. It can be reused if its tokens span no more
    # directions, but not if a lower `directions` setting may have cut it.
    lower_limits = (
        replace(ranker, options=ranker.options.changed({"directions": count})).row_counts()
        for count in range(1, ranker.options.directions)
    )
    return fine + coarse == passage.tokens or (fine, coarse) not in lower_limits


def _short_hash(parts: list[Any]) -> bytes:
    """Return a stable 12-byte hash of JSON-serialisable values."""
    return bytes.fromhex(digest(parts))[:ENCODER_BYTES]
