"""A query beside its selected passages: which words each covers, and with which of its own."""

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

Place = tuple[int, int]
_COVERED = "color:#111;background:rgb(165,205,245)"
_UNCOVERED = "color:#111;background:rgb(250,190,130);text-decoration:underline dotted"


class ExplainedPassage(NamedTuple):
    hit: Selected
    text: str  # of the passage alone
    marks: list[Place]  # of its words that cover the query's


@dataclass(frozen=True)
class SelectionExplanation:
    """`words` are the places of the query's words, and no passage covers the `uncovered` ones."""

    query: str
    words: list[Place]
    passages: list[ExplainedPassage]
    uncovered: list[str]

    def __str__(self) -> str:
        lines = [self.query]
        for number, passage in enumerate(self.passages, 1):
            parts = pieces(passage.text, passage.marks)
            text = "".join(f"[{part}]" if is_marked else part for part, is_marked in parts)
            lines += [heading(number, passage.hit), f"   {text}"]
        return "\n".join([*lines, self.ending()])

    def ending(self) -> str:
        """A last line that says which words of the query are not covered."""
        if not self.words:
            return "The query has no words."
        return f"Not covered: {', '.join(self.uncovered)}" if self.uncovered else "All is covered."

    def to_html(self) -> str:
        """A page that loads nothing and runs no script."""
        note = "Blue words cover the query or are covered. Nothing covers the orange ones."
        return explanation_page("Selected passages", "Selected passages", self._repr_html_(), note)

    def _repr_html_(self) -> str:
        def paragraph(text: str, marks: list[Place], uncovered: Sequence[str] = ()) -> str:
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
    """`texts` are the documents of the `hits`, in their order."""
    (encoded,) = encoder.queries([query], words=True, **encoding)
    parts = [text[hit["start"] : hit["end"]] for hit, text in zip(hits, texts, strict=True)]
    read = encoder.model.encode_tokens(parts, "document", offsets=True, **encoding)
    explained = [
        ExplainedPassage(hit, passage.text, covering_words(encoded, hit["covers"], passage))
        for hit, passage in zip(hits, read, strict=True)
    ]
    words = [(word.start, word.end) for word in query_words(encoded)]
    return SelectionExplanation(query, words, explained, hits.uncovered)


def heading(number: int, hit: Selected) -> str:
    covers = ", ".join(hit["covers"]) or "no word"
    return f"{number}. Document {hit['corpus_id']} adds {hit['gain']:.2f}, and covers: {covers}"


def pieces(text: str, marks: Sequence[Place]) -> Iterator[tuple[str, bool]]:
    """The whole text, and for each piece whether it is marked."""
    done = 0
    for start, end in marks:
        yield from ((text[done:start], False), (text[start:end], True))
        done = end
    yield text[done:], False


def covering_words(query: Query, covers: Sequence[str], passage: Encoded) -> list[Place]:
    """The passage's word that is nearest to each of the query's words that it `covers`."""
    passage = passage.cpu()
    words = [w for w in words_of(passage) if any(map(str.isalnum, passage.text[w.start : w.end]))]
    wanted = [word for word in query_words(query) if word.word in covers]
    if not words or not wanted:
        return []
    own = query.encoded.tokens[~query.encoded.special]
    cosines = normalize(own) @ normalize(passage.tokens).T
    marks = set()
    for word in wanted:
        near = cosines[word.tokens].mean(0).numpy()
        same = [w for w in words if passage.text[w.start : w.end].lower() == word.word.lower()]
        marks.add(max((near[w.tokens].max(), w.start, w.end) for w in same or words)[1:])
    return sorted(marks)
