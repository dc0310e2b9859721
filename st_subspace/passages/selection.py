"""What `select` is given and what it gives: its limits, the texts at hand, and the hits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, NotRequired, Self, TypeAlias, TypedDict

import numpy as np
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from st_subspace.encoding.counting import TokenCount
from st_subspace.passages import rare
from st_subspace.passages.blob import Passage, wording
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.layout import Source
from st_subspace.passages.prompt import Budget, Excerpt, PromptWriter
from st_subspace.passages.spans import Documents, Spans, texts_or_spans

TokenCounter: TypeAlias = Callable[[str], int | Sized] | PreTrainedTokenizerBase
ROUNDING = 0.005  # of a membership: a copy that was encoded elsewhere differs by less


class Selected(TypedDict):
    """`score` is the hit's own, from 0 to 1, and `gain` what it adds to those before it."""

    corpus_id: int
    score: float
    gain: float
    covers: list[str]
    start: int
    end: int
    text: NotRequired[str]
    passage: NotRequired[str]
    headings: NotRequired[list[str]]
    lines: NotRequired[list[int]]


class Selection(list[Selected]):
    """The hits in the order in which they were chosen.

    Attributes:
        uncovered: The query's words that no hit covers.
        tokens: How many the hits have in all.
    """

    def __init__(
        self,
        hits: Iterable[Selected] = (),
        uncovered: Iterable[str] = (),
        tokens: int = 0,
        sources: Mapping[int, Source] | None = None,
        sentences: Sequence[Excerpt] = (),
        budget: Budget | None = None,
    ) -> None:
        super().__init__(hits)
        self.uncovered, self.tokens = list(uncovered), tokens
        self._sources, self._sentences, self._budget = sources, sentences, budget

    def to_prompt(self, sources: Iterable[object] | Mapping[int, object] | None = None) -> str:
        """Write the hits in reading order, each under a citation of its lines and headings.

        With `max_tokens`, the weakest sentences are left out until the whole prompt fits.

        Args:
            sources: A name for each document. The default is its id, or else its position.
        """
        if self and self._sources is None:
            raise ValueError("Spans do not hold their texts. Call select(query, texts, spans=...).")
        if isinstance(sources, Iterable) and not isinstance(sources, Mapping):
            sources = dict(enumerate([sources] if isinstance(sources, str) else sources))
        if sources is not None and (nameless := {h["corpus_id"] for h in self} - sources.keys()):
            raise ValueError(f"`sources` has no name for document {min(nameless)}. Name each one.")
        names = {}
        for hit in self:
            number = hit["corpus_id"]
            name = hit.get("id", f"document {number}") if sources is None else sources[number]
            names[number] = " ".join(str(name).split())
        writer = PromptWriter({n: (self._sources or {})[n].layout() for n in names}, names)
        hits = [Excerpt(hit["corpus_id"], hit["start"], hit["end"]) for hit in self]
        if self._budget is None:
            return writer.write(hits)
        # The caller may have removed or shortened hits.
        kept = [part for sentence in self._sentences for part in _overlaps(sentence, hits)]
        return writer.fitted(kept, self._budget)


def _overlaps(sentence: Excerpt, hits: list[Excerpt]) -> Iterator[Excerpt]:
    for document, start, end in hits:
        if document == sentence.document and start < sentence.end and sentence.start < end:
            yield Excerpt(document, max(start, sentence.start), min(end, sentence.end))


@dataclass(frozen=True)
class Limits:
    """When to stop. With none of the three given, that is after three passages."""

    top_k: int | None = None
    max_tokens: int | None = None
    min_gain: float | None = None
    count_tokens: TokenCounter | None = None

    def __post_init__(self) -> None:
        for name in ("top_k", "max_tokens", "min_gain"):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, Real) and float(value) >= 0
            ):
                raise ValueError(f"{name} must be 0 or more, not {value!r}.")
        if self.count_tokens is None:
            return
        if self.max_tokens is None:
            raise ValueError("count_tokens counts for max_tokens. Give that too.")
        if isinstance(self.count_tokens, str) or not (
            callable(self.count_tokens) or hasattr(self.count_tokens, "encode")
        ):
            raise TypeError(
                "count_tokens must be a loaded tokenizer, or a function from a text to its number "
                f"of tokens, not {self.count_tokens!r:.60}."
            )

    def most_hits(self) -> float:
        if self.top_k is not None:
            return self.top_k
        return 3 if self == Limits() else np.inf

    def counter(self, encoder: SpanEncoder) -> Callable[[str], int]:
        """Return the function that counts for `max_tokens`."""
        given = self.count_tokens
        if isinstance(given, Tokenizer) and (given.truncation or given.padding):
            return TokenCount(given)  # which turns both off in a copy
        return encoder.count_tokens if given is None else self._counted

    def _counted(self, text: str) -> int:
        counter: Any = self.count_tokens
        if isinstance(counter, PreTrainedTokenizerBase):
            return len(counter.encode(text, add_special_tokens=False, verbose=False))
        found = getattr(counter, "encode", counter)(text)
        return len(found) if isinstance(found, Sized) else found


@dataclass(frozen=True)
class Given:
    """What counts as chosen already: its spans, and each text's tokens if texts were given."""

    spans: Spans = field(default_factory=Spans)
    ids: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, encoder: SpanEncoder, documents: Documents, **encoding: Any) -> Self:
        given = texts_or_spans(documents, "given")
        if not given:
            return cls()
        ids = encoder.token_ids(given, **encoding) if isinstance(given, list) else ()
        return cls(encoder.spans(given, **encoding), ids)

    def holds(self, passage: Passage) -> bool:
        """Whether it has an equal passage, or a run of a text's tokens has the passage's hash."""
        if any(passage.wording == own.wording for own in self.spans.packed.passages):
            return True
        own, size = rare.unpacked(passage.rare) % 2**16, passage.tokens
        for ids in (ids for ids in self.ids if np.isin(own, ids % 2**16).all()):
            runs = (ids[start : start + size] for start in range(len(ids) - size + 1))
            if passage.wording in map(wording, runs):
                return True
        return False


class Pool(NamedTuple):
    """What to select from. An index has each passage as a document, so `numbers` may repeat."""

    spans: Spans
    numbers: Sequence[int]  # the `corpus_id` of each document
    sources: Callable[[set[int]], Mapping[int, Source]] | None = None  # by those numbers


class Choice(NamedTuple):
    """A hit, before the query's words are looked at."""

    number: int
    start: int
    end: int
    tokens: int
    score: float
    gain: float
    memberships: Tensor  # of the query's tokens


def gains(found: Tensor, have: Tensor, shares: Tensor) -> np.ndarray:
    """What each row of memberships adds to those that the chosen ones `have`."""
    added = found - have
    return (added.where((added > ROUNDING) | (have == 0), 0) * shares).sum(1).numpy()
