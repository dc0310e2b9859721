"""The inputs and results of `select`: its limits, its candidates and its hits."""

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
from st_subspace.passages.blob import Passage, token_hash
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.layout import Source
from st_subspace.passages.prompt import Budget, Excerpt, PromptWriter
from st_subspace.passages.spans import Documents, Spans, texts_or_spans

TokenCounter: TypeAlias = Callable[[str], int | Sized] | PreTrainedTokenizerBase
# A membership must rise by more than this to count as a gain. Two encodings of the same text can
# differ by about this much through rounding.
ROUNDING = 0.005


class Selected(TypedDict):
    """A selected passage or excerpt, from offset `start` to `end` of document `corpus_id`.

    `score` is its match with the query, from 0 to 1. `gain` is the coverage that it adds to the
    earlier hits, and `covers` lists the query words that it covers.
    """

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
        tokens: The total number of tokens in the hits.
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
        names = {}
        for hit in sorted(self, key=lambda hit: hit["corpus_id"]):
            number = hit["corpus_id"]
            if sources is None:
                name = hit.get("id", f"document {number}")
            elif number in sources:
                name = sources[number]
            else:
                raise ValueError(f"`sources` has no name for document {number}. Name each one.")
            names[number] = " ".join(str(name).split())
        texts = self._sources or {}
        writer = PromptWriter({number: texts[number].layout() for number in names}, names)
        hits = [Excerpt(hit["corpus_id"], hit["start"], hit["end"]) for hit in self]
        if self._budget is None:
            return writer.write(hits)
        # The user may have removed or shortened hits, so keep only what is still inside a hit.
        kept = [part for sentence in self._sentences for part in _overlaps(sentence, hits)]
        return writer.fitted(kept, self._budget)


def _overlaps(sentence: Excerpt, hits: list[Excerpt]) -> Iterator[Excerpt]:
    """Yield the parts of a sentence that lie inside any of the hits."""
    for document, start, end in hits:
        if document == sentence.document and start < sentence.end and sentence.start < end:
            yield Excerpt(document, max(start, sentence.start), min(end, sentence.end))


@dataclass(frozen=True)
class Limits:
    """When a selection stops. If no limit is set, it stops after three passages."""

    top_k: int | None = None
    max_tokens: int | None = None
    min_gain: float | None = None
    count_tokens: TokenCounter | None = None

    def __post_init__(self) -> None:
        for name in ("top_k", "max_tokens", "min_gain"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and float(value) >= 0):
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
        """Return the maximum number of hits, which is infinite if only other limits are set."""
        if self.top_k is not None:
            return self.top_k
        return 3 if self == Limits() else np.inf

    def counter(self, encoder: SpanEncoder) -> Callable[[str], int]:
        """Return the function that counts for `max_tokens`."""
        tokenizer = self.count_tokens
        if isinstance(tokenizer, Tokenizer) and (tokenizer.truncation or tokenizer.padding):
            return TokenCount(tokenizer)  # counts with a copy that neither truncates nor pads
        return encoder.count_tokens if tokenizer is None else self._count_with_custom_counter

    def _count_with_custom_counter(self, text: str) -> int:
        """Count a text's tokens with `count_tokens`, which is a tokenizer or a function."""
        counter: Any = self.count_tokens
        if isinstance(counter, PreTrainedTokenizerBase):
            return len(counter.encode(text, add_special_tokens=False, verbose=False))
        result = getattr(counter, "encode", counter)(text)
        return len(result) if isinstance(result, Sized) else result


@dataclass(frozen=True)
class Given:
    """Documents that count as already chosen: their spans, and token ids if they were texts."""

    spans: Spans = field(default_factory=Spans)
    ids: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, encoder: SpanEncoder, documents: Documents, **encoding: Any) -> Self:
        """Build it from the `given=` argument of `select`, encoding any texts."""
        given = texts_or_spans(documents, "given")
        if not given:
            return cls()
        ids = encoder.token_ids(given, **encoding) if isinstance(given, list) else ()
        return cls(encoder.spans(given, **encoding), ids)

    def holds(self, passage: Passage) -> bool:
        """Tell whether the passage equals a given passage, or occurs inside a given text."""
        if any(passage.token_hash == other.token_hash for other in self.spans.packed.passages):
            return True
        rare_ids = rare.unpacked(passage.rare) % 2**16  # format 1 kept only 16 bits of each id
        for ids in self.ids:
            # Hashing every window is slow, so first check that the rare tokens are all there.
            if not np.isin(rare_ids, ids % 2**16).all():
                continue
            for start in range(len(ids) - passage.tokens + 1):
                if token_hash(ids[start : start + passage.tokens]) == passage.token_hash:
                    return True
        return False


class Pool(NamedTuple):
    """The documents to select from. An index passes single passages, so `numbers` may repeat."""

    spans: Spans
    numbers: Sequence[int]  # the `corpus_id` of each document
    sources: Callable[[set[int]], Mapping[int, Source]] | None = None  # loads texts by number


class Choice(NamedTuple):
    """A chosen passage or excerpt of document `number`, before it becomes a `Selected` hit."""

    number: int
    start: int
    end: int
    tokens: int
    score: float
    gain: float
    memberships: Tensor  # of the query's tokens


def gains(memberships: Tensor, covered: Tensor, shares: Tensor) -> np.ndarray:
    """Return the coverage that each row of `memberships` would add to `covered`.

    `covered` has each query token's best membership so far, and `shares` has the tokens' weights.
    """
    added = memberships - covered
    return (added.where((added > ROUNDING) | (covered == 0), 0) * shares).sum(1).numpy()
