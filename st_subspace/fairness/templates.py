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


def fill_template(
    template: str, words: Mapping[str, str], alternatives: Sequence[Mapping[str, str]]
) -> tuple[str, list[list[Edit]]]:
    """Return the text with `words` in its slots, and the edits that put in each alternative."""
    filled = Rewrite.of(template, _slot_edits(template, words))
    spans = [filled.span(edit.start, edit.end) for edit in filled.edits]
    return filled.text, [
        [
            Edit(*span, old.new, new.new, new.source)
            for span, old, new in zip(
                spans, filled.edits, _slot_edits(template, alternative), strict=True
            )
            if old.new != new.new
        ]
        for alternative in alternatives
    ]


def _slot_edits(template: str, words: Mapping[str, str]) -> list[Edit]:
    """Return the edits that fill the slots, fixing "a" or "an" and sentence-initial capitals."""
    edits = []
    for match in _SLOT.finditer(template):
        word = words[match["slot"].lower()]
        if article := match["article"]:
            fitting = article_for(word)
            fitting = fitting.capitalize() if article[0].isupper() else fitting
            edits.append(Edit(*match.span("article"), article, fitting, "grammar"))
        elif _BEFORE_A_SENTENCE.search(template, 0, match.start()):
            word = word[0].upper() + word[1:]
        edits.append(Edit(*match.span("slot"), match["slot"], word, "listed"))
    return edits
