"""Show which words of a query each selected passage covers, and which words match them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from torch.nn.functional import normalize

from st_subspace.display import explanation_page
from st_subspace.encoding.encoded import Encoded, words_of
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.score import Query
from st_subspace.passages.selection import Selected, Selection
from st_subspace.passages.words import query_words

Offsets = tuple[int, int]  # the start and end offsets of a word
_COVERED = "color:#111;background:rgb(165,205,245)"
_UNCOVERED = "color:#111;background:rgb(250,190,130);text-decoration:underline dotted"


class ExplainedPassage(NamedTuple):
    hit: Selected
    text: str  # of the passage alone
    marks: list[Offsets]  # the words of `text` that match words of the query


@dataclass(frozen=True)
class SelectionExplanation:
    """A query and its selected passages with the matching words marked, as text or HTML.

    Attributes:
        query: The text of the query.
        words: The offsets of the query's content words.
        passages: Each hit, with its text and the offsets of the matching words.
        uncovered: The query's words that no passage covers.
    """

    query: str
    words: list[Offsets]
    passages: list[ExplainedPassage]
    uncovered: list[str]

    def __str__(self) -> str:
        """Return the query and the numbered passages, with the covering words in brackets."""
        lines = [self.query]
        for number, passage in enumerate(self.passages, 1):
            parts = pieces(passage.text, passage.marks)
            text = "".join(f"[{part}]" if is_marked else part for part, is_marked in parts)
            lines += [heading(number, passage.hit), f"   {text}"]
        return "\n".join([*lines, self.ending()])

    def ending(self) -> str:
        """Return the closing line, which lists the query words that are not covered."""
        if not self.words:
            return "The query has no words."
        return f"Not covered: {', '.join(self.uncovered)}" if self.uncovered else "All is covered."

    def to_html(self) -> str:
        """Return the explanation as a standalone HTML page without scripts."""
        note = "Blue words cover the query or are covered. Nothing covers the orange ones."
        return explanation_page("Selected passages", "Selected passages", self._repr_html_(), note)

    def _repr_html_(self) -> str:
        def paragraph(text: str, marks: list[Offsets], uncovered: Sequence[str] = ()) -> str:
            parts = []
            for part, is_marked in pieces(text, marks):
                style = _UNCOVERED if part in uncovered else _COVERED
                parts.append(
                    f'<mark style="{style}">{escape(part)}</mark>' if is_marked else escape(part)
                )
            return f'<p dir="auto" style="line-height:1.6">{"".join(parts)}</p>'

        parts = [paragraph(self.query, self.words, self.uncovered)]
        for number, (hit, text, marks) in enumerate(self.passages, 1):
            parts += f"<h2>{escape(heading(number, hit))}</h2>", paragraph(text, marks)
        return "".join([*parts, f"<h2>{escape(self.ending())}</h2>"])


def explain_selection(
    encoder: SpanEncoder,
    query: str,
    hits: Selection,
    texts: Sequence[str],
    **encoding: Any,
) -> SelectionExplanation:
    """Find the matching words in each hit. `texts` has the document of each hit, in order."""
    (encoded,) = encoder.queries([query], words=True, **encoding)
    parts = [text[hit["start"] : hit["end"]] for hit, text in zip(hits, texts, strict=True)]
    passages = encoder.model.encode_tokens(parts, "document", offsets=True, **encoding)
    explained = [
        ExplainedPassage(hit, passage.text, covering_words(encoded, hit["covers"], passage))
        for hit, passage in zip(hits, passages, strict=True)
    ]
    words = [(word.start, word.end) for word in query_words(encoded)]
    return SelectionExplanation(query, words, explained, hits.uncovered)


def heading(number: int, hit: Selected) -> str:
    """Return the line above a hit, which gives its document, gain and covered words."""
    covers = ", ".join(hit["covers"]) or "no word"
    return f"{number}. Document {hit['corpus_id']} adds {hit['gain']:.2f}, and covers: {covers}"


def pieces(text: str, marks: Sequence[Offsets]) -> Iterator[tuple[str, bool]]:
    """Split `text` at the marked ranges, and yield each part with whether it is marked."""
    offset = 0
    for start, end in marks:
        yield from ((text[offset:start], False), (text[start:end], True))
        offset = end
    yield text[offset:], False


def covering_words(query: Query, covers: Sequence[str], passage: Encoded) -> list[Offsets]:
    """Return the offsets of the passage's best match for each query word in `covers`.

    A word with the same spelling is preferred. Otherwise it is the word with the highest cosine.
    """
    passage = passage.cpu()
    text = passage.text
    words = [
        word for word in words_of(passage) if any(map(str.isalnum, text[word.start : word.end]))
    ]
    covered_words = [word for word in query_words(query) if word.word in covers]
    if not words or not covered_words:
        return []
    query_tokens = query.encoded.tokens[~query.encoded.special]
    cosines = normalize(query_tokens) @ normalize(passage.tokens).T
    marks = set()
    for covered in covered_words:
        similarity = cosines[covered.tokens].mean(0).numpy()
        same = [
            word for word in words if text[word.start : word.end].lower() == covered.word.lower()
        ]
        _, start, end = max(
            (similarity[word.tokens].max(), word.start, word.end) for word in same or words
        )
        marks.add((start, end))
    return sorted(marks)
