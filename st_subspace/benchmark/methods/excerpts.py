"""Ways to fill a budget of tokens from one document. All get the same passages and sentences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from st_subspace.benchmark.data.excerpts import Excerpts, Place
from st_subspace.benchmark.methods.corpus import pooled_units
from st_subspace.benchmark.methods.peers import Bm25, PairReader, z_scores
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.names import cross_encoder_of
from st_subspace.encoding.encoder import Role
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.passages.excerpts import PASSAGES
from st_subspace.passages.layout import Layout
from st_subspace.passages.spans import Spans
from st_subspace.passages.splitter import passages, sentences
from st_subspace.texts import in_batches


def kept_shares(
    store: TokenStore, task: Excerpts, method: str, reader: Callable[[str], PairReader]
) -> list[float]:
    """For each query, how much of its answer the method keeps."""
    shares, owners = [0.0] * len(task.queries), np.array(task.owners)
    for number in dict.fromkeys(task.owners):
        source = Source(store, task.documents[number], task.max_tokens)
        for n in np.flatnonzero(owners == number).tolist():
            shares[n] = task.kept(n, source.excerpts(task.queries[n], method, reader))
    return shares


@dataclass
class Source:
    """One document, of which each method prepares only what it needs."""

    store: TokenStore
    text: str
    budget: int

    def excerpts(self, query: str, method: str, reader: Callable[[str], PairReader]) -> list[Place]:
        if method == "select":
            hits = self._model.select(query, [self.text], max_tokens=self.budget, spans=self._spans)
            return [(hit["start"], hit["end"]) for hit in hits]
        if name := cross_encoder_of(method):
            places = self.best_sentences(query)
            scores = reader(name).scores([query] * len(places), self._texts(places))
            return self._filled(places, scores)
        (unit,), (owners, places) = self._units([query], "query"), self._sentences
        if method == "passages":
            return self._filled(self._passages, self._passage_units @ unit)
        scores = self._sentence_units @ unit
        if method == "blend":
            context = (self._passage_units @ unit)[owners]
            scores = z_scores(scores) + z_scores(context) + z_scores(self._words.scores(query))
        return self._filled(places, scores)

    def best_sentences(self, query: str) -> list[Place]:
        """Return the sentences of the ten best passages."""
        best = {hit["corpus_id"] for hit in self._model.rank(query, self._each_passage, PASSAGES)}
        return [place for owner, place in zip(*self._sentences, strict=True) if owner in best]

    @property
    def _model(self) -> SubspaceJohnson:
        if not isinstance(self.store.model, SubspaceJohnson):
            raise ValueError("Excerpts need an encoder. Leave out `vectors=`.")
        return self.store.model

    @cached_property
    def _spans(self) -> Spans:
        return self._model.encode_spans([self.text], batch_size=self.store.batch_size)

    @cached_property
    def _each_passage(self) -> Spans:
        return self._model.encode_spans(self._texts(self._passages))

    @cached_property
    def _passages(self) -> list[Place]:
        return passages(self._model.reader("document"), [self.text], self._model.passage_tokens)[0]

    @cached_property
    def _sentences(self) -> tuple[list[int], list[Place]]:
        """Each one's passage, and its place."""
        reader, layout = self._model.reader("document"), Layout(self.text)
        owners, places = list[int](), list[Place]()
        for n, (start, end) in enumerate(self._passages):
            starts = [start + at for at in reader.token_starts(self.text[start:end])]
            own = sentences(layout, (start, end), starts, self.budget)
            owners += [n] * len(own)
            places += own
        return owners, places

    @cached_property
    def _passage_units(self) -> np.ndarray:
        return self._units(self._texts(self._passages), "document")

    @cached_property
    def _sentence_units(self) -> np.ndarray:
        return self._units(self._texts(self._sentences[1]), "document")

    @cached_property
    def _words(self) -> Bm25:
        return Bm25(self._texts(self._sentences[1]))

    @cached_property
    def _sizes(self) -> dict[Place, int]:
        reader, places = self._model.reader("document"), self._passages + self._sentences[1]
        counts = (count - len(reader.frame) for count in reader.count(self._texts(places)))
        return dict(zip(places, counts, strict=True))

    def _texts(self, places: list[Place]) -> list[str]:
        return [self.text[start:end] for start, end in places]

    def _units(self, texts: list[str], role: Role) -> np.ndarray:
        batches = (self.store.encode(own, role) for own in in_batches(texts, 4096, 400_000, len))
        return np.concatenate(list(map(pooled_units, batches)))

    def _filled(self, places: list[Place], scores: np.ndarray) -> list[Place]:
        """The best that fit. Neighbours are joined, as `select` joins them."""
        room, taken = self.budget, []
        for n in np.argsort(-scores, kind="stable").tolist():
            if self._sizes[places[n]] <= room:
                room -= self._sizes[places[n]]
                taken.append(places[n])
        return list(self._joined(sorted(taken)))

    def _joined(self, places: list[Place]) -> Iterator[Place]:
        for (start, end), (following, _) in zip(places, places[1:] + places[-1:], strict=True):
            yield start, end if self.text[end:following].strip() else max(end, following)
