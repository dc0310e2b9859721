"""The English `Grammar`: rules that decide whether a listed word changes, and repair its sentence.

A rule takes a `Sentence`, the token indices `start` and `stop` of a listed word, and the word's
table entry. It returns a `Change`, None to leave the word, or a `Doubt` for the masked language
model to settle. Without such a model, a doubtful word stays.

Word classes are Penn Treebank tags, often tested by their first letter: N noun, V verb, M modal,
J adjective, R adverb, D determiner, P pronoun, I preposition, T "to", W wh-word, "." punctuation.
The word lists in this folder are model-labelled.
"""

from st_subspace.augment.english.annotations import revised
from st_subspace.augment.english.grammars import (
    GRAMMARS,
    NAME_MODES,
    English,
    flips_opposites,
    rules_for,
)
from st_subspace.augment.english.language import is_foreign

__all__ = [
    "GRAMMARS",
    "NAME_MODES",
    "English",
    "flips_opposites",
    "is_foreign",
    "revised",
    "rules_for",
]
