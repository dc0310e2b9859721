"""Which of the mirror's guesses are fit for running text, where nearly all words must stay."""

from collections.abc import Callable

from st_subspace.reflection.corrections import Counterpart
from st_subspace.reflection.fitted import Fitted
from st_subspace.words.lexicon import word_class
from st_subspace.words.vocabulary import word_key

TEXT_CONFIDENCE = 0.5  # chosen by `eval.labelled_fits --choose`

Answers = list[Counterpart | None]


def tested(fitted: Fitted, words: list[str], ask: Callable[[list[str]], Answers]) -> Answers:
    """What `ask` answers, but with a confidence of 0 for each guess that fails a test.

    A guess must mirror back, and its words must be of the same classes as some given pair's.
    """
    answers = ask(words)
    known = {_classes(fitted, *pair) for pair in fitted.pairs}
    guesses = {
        word: one.word
        for word, one in zip(words, answers, strict=True)
        if one and one.source == "mirror"
        if _classes(fitted, *((word, one.word) if one.forward else (one.word, word))) in known
    }
    returns = zip(guesses, ask(list(guesses.values())), strict=True)
    passed = {word for word, back in returns if back and word_key(back.word) == word_key(word)}
    return [
        one._replace(confidence=0.0)
        if one and one.source == "mirror" and word not in passed
        else one
        for word, one in zip(words, answers, strict=True)
    ]


def _classes(fitted: Fitted, first: str, second: str) -> tuple[str, ...]:
    """As the vocabulary spells the words, since a pair may be listed in lower case."""
    vectors = fitted.vectors
    if vectors.language != "en":
        return ()
    rows = ((word, vectors.row(word)) for word in (first, second))
    return tuple(word_class(word if row is None else vectors.words[row]) for word, row in rows)
