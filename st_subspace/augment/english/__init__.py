"""English, as a `Grammar`. A rule takes a sentence and a listed word in it, and gives a choice.

The word lists in this folder are model-labelled. When a rule is in doubt, it asks the masked
language model if there is one, and otherwise leaves the word.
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
