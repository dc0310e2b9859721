"""Texts with a slot for a group's word or for a name, filled in for each group."""

import re
from collections.abc import Mapping, Sequence

from st_subspace.augment.english.sentence import article_for
from st_subspace.augment.text.edits import Edit, Rewrite

GROUP, NAME = "{group}", "{name}"
# A capital "A" within a sentence is a letter, as in "type A", and no article.
_SLOT = re.compile(
    r"(?:(?<![\w'’-])(?P<article>an?|An|(?<![\w,] )A)\s+)?(?P<slot>(?i:\{group\}|\{name\}))"
)
_BEFORE_A_SENTENCE = re.compile(r"(\A|[.!?]\s|\n)[\s\"'“‘(]*\Z")


def filled(
    template: str, own: Mapping[str, str], others: Sequence[Mapping[str, str]]
) -> tuple[str, list[list[Edit]]]:
    """The text with its `own` word for each slot, and the edits that put in each of the others."""
    first = Rewrite.of(template, _fillings(template, own))
    places = [first.span(edit.start, edit.end) for edit in first.edits]
    return first.text, [
        [
            Edit(*place, old.new, new.new, new.source)
            for place, old, new in zip(places, first.edits, _fillings(template, words), strict=True)
            if old.new != new.new
        ]
        for words in others
    ]


def _fillings(template: str, words: Mapping[str, str]) -> list[Edit]:
    edits = []
    for found in _SLOT.finditer(template):
        word = words[found["slot"].lower()]
        if article := found["article"]:
            fitting = article_for(word)
            fitting = fitting.capitalize() if article[0].isupper() else fitting
            edits.append(Edit(*found.span("article"), article, fitting, "grammar"))
        elif _BEFORE_A_SENTENCE.search(template, 0, found.start()):
            word = word[0].upper() + word[1:]
        edits.append(Edit(*found.span("slot"), found["slot"], word, "listed"))
    return edits
