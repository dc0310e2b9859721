"""Steps from one token to the next, over an optional token such as the full stop of "Dr."."""

from st_subspace.augment.english.sentence import Sentence

_LONGEST_ABBREVIATION = 4  # letters


def skip(sentence: Sentence, index: int, *optional: str) -> int:
    """Return `index + 1` if the token at `index` is among `optional`, and otherwise `index`."""
    return index + 1 if sentence[index] in optional else index


def skip_back(sentence: Sentence, index: int, *optional: str) -> int:
    """Return `index - 1` if the token at `index` is among `optional`, and otherwise `index`."""
    return index - 1 if sentence[index] in optional else index


def previous_word(sentence: Sentence, index: int) -> int:
    """Return the index of the token before `index`, passing over an abbreviation's full stop."""
    if sentence[index - 1] == "." and len(sentence[index - 2]) <= _LONGEST_ABBREVIATION:
        return index - 2
    return index - 1
