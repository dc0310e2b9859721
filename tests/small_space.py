"""The vocabulary on which the tests build the recommended space.

The whole one takes ten minutes to encode. Its figures come from the scripts in eval/words.
"""

from bisect import bisect_left
from functools import cache
from zlib import crc32

import pytest

from eval.words.labelled_pairs import NATIONALITY, NEITHER, TENSE
from st_subspace import Reflector
from st_subspace.reflection import fitting
from st_subspace.reflection.examples import choose_invariants
from st_subspace.words.storage import default_words
from tests.samples import COLOURS, FRUITS, GENDER

_COMMON, _ONE_IN, _LOOKALIKES, _STEM = 1000, 150, 3, 5
# What tests and the docs' examples ask for or expect as an answer, and rivals of those answers.
_NAMED = """
    actor actress policeman policewoman grandson granddaughter businessman businesswoman god goddess
    orange violet amber lime olive fruit colour violin cello flute viola Microsoft computer
""".split()
_ASKED = [*_NAMED, *NEITHER, *(word for pair in GENDER + TENSE + NATIONALITY for word in pair)]


@cache
def small_vocabulary():
    """The commonest words, an even spread of the others, and the words that the tests need."""
    words = default_words("en", None)
    chosen = {*words[:_COMMON], *with_lookalikes([*_ASKED, *COLOURS, *FRUITS])}
    # A checksum picks the same words when others join the vocabulary or leave it.
    return [word for word in words if word in chosen or crc32(word.encode()) % _ONE_IN == 0]


def fit_on_small_space(pairs, vectors):
    """A fit samples one word in twenty of the whole space to stay, but nearly all of the small one.

    That would teach it to leave the very words that the tests ask it to flip, so this
    fit keeps them out of its sample.
    """

    def without_the_asked(given, pairs, vectors, seed):
        return choose_invariants(given, [*pairs, *zip(_ASKED, _ASKED, strict=True)], vectors, seed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "choose_invariants", without_the_asked)
        return Reflector.fit(pairs, vectors)


def with_lookalikes(needed):
    """Those that the whole vocabulary has, and for each the commonest words that begin like it.

    These are the likeliest wrong answers: "actors" for "actress", or "walking" for "walked".
    """
    rank = {word: row for row, word in enumerate(default_words("en", None))}
    ordered = sorted(rank)
    found = set()
    for word in rank.keys() & needed:
        stem = word[:_STEM]
        alike = ordered[bisect_left(ordered, stem) : bisect_left(ordered, stem + "~")]
        alike.remove(word)
        found.update([word], sorted(alike, key=rank.get)[:_LOOKALIKES])
    return sorted(found)
