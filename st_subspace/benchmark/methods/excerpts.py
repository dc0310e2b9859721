"""Ways to fill a budget of tokens from one document. All get the same passages and sentences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from st_subspace.benchmark.data.excerpts import Excerpts, Range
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
    """Return, for each query, the share of its answer that the method keeps within the budget."""
    shares, owners = [0.0] * len(task.queries), np.array(task.owners)
    for number in dict.fromkeys(task.owners):
        source = Source(store, task.documents[number], task.max_tokens)
        for query in np.flatnonzero(owners == number).tolist():
            shares[query] = task.kept(query, source.excerpts(task.queries[query], method, reader))
    return shares


@dataclass
class Source:
    """A document to take excerpts from. Passages, sentences and vectors are computed on demand."""

    store: TokenStore
    text: str
    budget: int

    def excerpts(self, query: str, method: str, reader: Callable[[str], PairReader]) -> list[Range]:
        """Return the character ranges that the method keeps for the query, within the budget."""
        if method == "select":
            hits = self._model.select(query, [self.text], max_tokens=self.budget, spans=self._spans)
            return [(hit["start"], hit["end"]) for hit in hits]
        if name := cross_encoder_of(method):
            ranges = self.best_sentences(query)
            scores = reader(name).scores([query] * len(ranges), self._texts(ranges))
            return self._fill_budget(ranges, scores)
        (unit,) = self._units([query], "query")
        owners, ranges = self._sentences
        if method == "passages":
            return self._fill_budget(self._passages, self._passage_units @ unit)
        scores = self._sentence_units @ unit
        if method == "blend":
            context = (self._passage_units @ unit)[owners]
            scores = z_scores(scores) + z_scores(context) + z_scores(self._bm25.scores(query))
        return self._fill_budget(ranges, scores)

    def best_sentences(self, query: str) -> list[Range]:
        """Return the character ranges of the sentences in the ten best passages."""
        best = {hit["corpus_id"] for hit in self._model.rank(query, self._passage_spans, PASSAGES)}
        return [span for owner, span in zip(*self._sentences, strict=True) if owner in best]

    @property
    def _model(self) -> SubspaceJohnson:
        if not isinstance(self.store.model, SubspaceJohnson):
            raise ValueError("Excerpts need an encoder. Leave out `vectors=`.")
        return self.store.model

    @cached_property
    def _spans(self) -> Spans:
        return self._model.encode_spans([self.text], batch_size=self.store.batch_size)

    @cached_property
    def _passage_spans(self) -> Spans:
        """Return spans in which each passage is a separate document, so that it can be ranked."""
        return self._model.encode_spans(self._texts(self._passages))

    @cached_property
    def _passages(self) -> list[Range]:
        return passages(self._model.reader("document"), [self.text], self._model.passage_tokens)[0]

    @cached_property
    def _sentences(self) -> tuple[list[int], list[Range]]:
        """Return two parallel lists: each sentence's passage index, and its character range."""
        reader, layout = self._model.reader("document"), Layout(self.text)
        owners, ranges = list[int](), list[Range]()
        for index, (start, end) in enumerate(self._passages):
            starts = [start + offset for offset in reader.token_starts(self.text[start:end])]
            passage_sentences = sentences(layout, (start, end), starts, self.budget)
            owners += [index] * len(passage_sentences)
            ranges += passage_sentences
        return owners, ranges

    @cached_property
    def _passage_units(self) -> np.ndarray:
        return self._units(self._texts(self._passages), "document")

    @cached_property
    def _sentence_units(self) -> np.ndarray:
        return self._units(self._texts(self._sentences[1]), "document")

    @cached_property
    def _bm25(self) -> Bm25:
        return Bm25(self._texts(self._sentences[1]))

    @cached_property
    def _token_counts(self) -> dict[Range, int]:
        """Return the number of tokens in each passage and sentence, without special tokens."""
        reader, ranges = self._model.reader("document"), self._passages + self._sentences[1]
        counts = (count - len(reader.frame) for count in reader.count(self._texts(ranges)))
        return dict(zip(ranges, counts, strict=True))

    def _texts(self, ranges: list[Range]) -> list[str]:
        return [self.text[start:end] for start, end in ranges]

    def _units(self, texts: list[str], role: Role) -> np.ndarray:
        """Encode the texts, and return their pooled vectors at unit length."""
        batches = (self.store.encode(batch, role) for batch in in_batches(texts))
        return np.concatenate(list(map(pooled_units, batches)))

    def _fill_budget(self, ranges: list[Range], scores: np.ndarray) -> list[Range]:
        """Take the best-scoring ranges that fit the budget, and return them in reading order."""
        room, taken = self.budget, []
        for index in np.argsort(-scores, kind="stable").tolist():
            if self._token_counts[ranges[index]] <= room:
                room -= self._token_counts[ranges[index]]
                taken.append(ranges[index])
        return list(self._joined(sorted(taken)))

    def _joined(self, ranges: list[Range]) -> Iterator[Range]:
        """Extend each range over any whitespace up to the next range, as `select` does."""
        for (start, end), (next_start, _) in zip(ranges, ranges[1:] + ranges[-1:], strict=True):
            yield start, end if self.text[end:next_start].strip() else max(end, next_start)
