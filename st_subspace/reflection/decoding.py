"""Find each word's counterpart: from the listed pairs and corrections, or else from the mirror."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from st_subspace.files.word_pairs import Pair
from st_subspace.reflection.examples import as_in_vocabulary
from st_subspace.reflection.features import WORDS_AT_ONCE
from st_subspace.reflection.fitting import Fitted
from st_subspace.texts import copy_case, in_batches
from st_subspace.words.vocabulary import word_class, word_key

TEXT_CONFIDENCE = 0.5  # the default `text_confidence`, chosen on labelled sentences


class Counterpart(NamedTuple):
    """The word that an input flips to, with a confidence and the source of the answer.

    `forward` is true if the input is on the side of the pairs' first words.
    """

    word: str
    confidence: float
    forward: bool
    source: Literal["listed", "mirror"]


Candidates = dict[str, list[Counterpart]]  # by word, best first
Answers = list[Counterpart | None]  # for each word asked; None if it stays


class Corrections:
    """The rules that override the mirror: listed pairs, and a user's pins, blocks and review.

    If a word has several partners, the latest pin comes first, and then the listed pairs in order.
    """

    def __init__(self, listed: list[Pair]) -> None:
        self.pinned: list[Pair] = []
        self.blocked: set[frozenset[str]] = set()  # each has the key of a word, or both of a pair
        self.reviewed = False  # after a review, the mirror's guesses are not used
        self._listed = listed
        self._partners: dict[str, list[Counterpart]] = {}
        for first, second in reversed(listed):
            self._put_first(first, second)

    def pin(self, first: str, second: str) -> None:
        """Make two words each other's first choice, and lift any block on them."""
        _check_pair(first, second)
        self.blocked -= _blocks_of(first, second)
        self.pinned.append((first, second))
        self._put_first(first, second)

    def block(self, words: Iterable[str]) -> None:
        """Block a single word from all flips, or two words from flipping into each other."""
        self.blocked.add(_keys(words))

    def review(self, kept: list[Pair], rejected: list[Pair]) -> None:
        """Allow only the `kept` pairs to flip from now on, except any that are `rejected`."""
        known, wanted = set(self._listed + self.pinned), set(map(_keys, kept))
        for pair in kept:
            _check_pair(*pair)
        for pair in reversed(kept):
            if pair not in known or not self.allows(*pair):
                self.pin(*pair)
        self.blocked |= (set(map(_keys, known)) - wanted) | set(map(_keys, rejected))
        self.reviewed = True

    def allows(self, word: str, partner: str) -> bool:
        """Tell whether neither word, nor their pair, is blocked."""
        return self.blocked.isdisjoint(_blocks_of(word, partner))

    def partners(self, word: str) -> list[Counterpart]:
        """Return a word's pinned and listed partners that are not blocked, best first."""
        listed = self._partners.get(word_key(word), [])
        return [partner for partner in listed if self.allows(word, partner.word)]

    def _put_first(self, first: str, second: str) -> None:
        """Insert each of the two words at the front of the other's list of partners."""
        for word, partner, forward in ((first, second, True), (second, first, False)):
            partners = self._partners.setdefault(word_key(word), [])
            partners.insert(0, Counterpart(partner, 1.0, forward, "listed"))


def _check_pair(first: str, second: str) -> None:
    """Raise unless the two words are different, and neither is empty."""
    if len(_keys((first, second)) - {""}) < 2:
        raise ValueError(f"A pair needs two different words, not {first!r} and {second!r}.")


def _keys(words: Iterable[str]) -> frozenset[str]:
    """Return the words' normalised lookup keys, as a set."""
    return frozenset(map(word_key, words))


def _blocks_of(first: str, second: str) -> set[frozenset[str]]:
    """Return the three blocks that would forbid this flip: of either word, and of the pair."""
    return {_keys([first]), _keys([second]), _keys([first, second])}


def counterparts(
    fitted: Fitted, corrections: Corrections, words: list[str], stability: float, listed: bool
) -> Answers:
    """Return each word's counterpart, or None if the word should stay.

    A guess of the mirror must exceed the confidence threshold for `stability`. `listed=False`
    ignores the listed and pinned pairs.
    """
    threshold = fitted.decoder.threshold(stability)
    chosen = {}
    for word, options in candidates(fitted, corrections, words, 1, listed).items():
        if not options or word_key(options[0].word) == word_key(word):
            continue
        if options[0].source == "listed" or options[0].confidence > threshold:
            chosen[word] = options[0]
    return [chosen.get(word) for word in words]


def listed_counterparts(fitted: Fitted, corrections: Corrections, words: list[str]) -> Answers:
    """Return each word's listed or pinned partner, or None, without using the mirror."""
    listed = [word for word in words if corrections.partners(word)]
    by_word = candidates(fitted, corrections, listed, 1, listed=True)
    return [by_word[word][0] if word in by_word else None for word in words]


def candidates(
    fitted: Fitted, corrections: Corrections, words: list[str], count: int, listed: bool
) -> Candidates:
    """Return up to `count` counterparts for each word: listed partners, then the mirror's guesses.

    `listed=False` leaves out the listed partners.
    """
    by_word = {word: corrections.partners(word) if listed else [] for word in words}
    unfilled = [
        word for word in by_word if len(by_word[word]) < count and fitted.vectors.covers(word)
    ]
    for batch_words in in_batches(unfilled, WORDS_AT_ONCE):
        batch = {word: by_word[word] for word in batch_words}
        _add_reflections(fitted, corrections, batch, count)
        _set_sides(fitted, batch)
    for word, options in by_word.items():
        by_word[word] = [
            option._replace(word=_styled(fitted, word, option.word)) for option in options[:count]
        ]
    return by_word


def _add_reflections(
    fitted: Fitted, corrections: Corrections, batch: Candidates, count: int
) -> None:
    """Fill each word's list up to `count` with the mirror's guesses."""
    decoded = fitted.decoder.decode(fitted.vectors, list(batch))
    rows, confidences = (part.tolist() for part in decoded)
    for number, (word, options) in enumerate(batch.items()):
        for row, confidence in zip(rows[number], confidences[number], strict=True):
            partner = fitted.vectors.words[row]
            is_new = all(word_key(option.word) != word_key(partner) for option in options)
            if row >= 0 and is_new and corrections.allows(word, partner):
                options.append(Counterpart(partner, confidence, forward=True, source="mirror"))
            if len(options) == count:
                break


def _set_sides(fitted: Fitted, batch: Candidates) -> None:
    """Set `forward` on each of the mirror's guesses, in place.

    It uses the direction from the word to its guess, which is more reliable than the side of the
    mirror on which either word lies.
    """
    lists = list(batch.values())
    guesses = [
        (number, rank)
        for number, options in enumerate(lists)
        for rank, option in enumerate(options)
        if option.source == "mirror"
    ]
    if not guesses:
        return
    starts = fitted.rows(list(batch))[[number for number, _ in guesses]]
    ends = fitted.rows([lists[number][rank].word for number, rank in guesses])
    is_forward = (ends - starts) @ fitted.axis > 0
    for (number, rank), forward in zip(guesses, is_forward.tolist(), strict=True):
        lists[number][rank] = lists[number][rank]._replace(forward=forward)


def _styled(fitted: Fitted, word: str, partner: str) -> str:
    """Return `partner` with the letter case of `word`, and its choice of `_` or spaces."""
    if "_" in word or (" " not in word and fitted.joins_with_underscores):
        partner = partner.replace(" ", "_")
    elif " " in word:
        partner = partner.replace("_", " ")
    row = fitted.vectors.row(word)
    as_spelled = row is not None and fitted.vectors.words[row] == word
    return partner if as_spelled and not fitted.keeps_case else copy_case(word, partner)


def checked_for_text(
    fitted: Fitted, words: list[str], ask: Callable[[list[str]], Answers]
) -> Answers:
    """Return `ask(words)`, with the confidence set to 0 for guesses unsafe in running text.

    A guess is safe if it flips back to the word, and if both have the word classes of a fitted
    pair.
    """
    answers = ask(words)
    fitted_classes = {_word_classes(fitted, pair) for pair in fitted.pairs}
    guesses = {}
    for word, answer in zip(words, answers, strict=True):
        if answer and answer.source == "mirror":
            pair = (word, answer.word) if answer.forward else (answer.word, word)
            if _word_classes(fitted, pair) in fitted_classes:
                guesses[word] = answer.word
    returns = zip(guesses, ask(list(guesses.values())), strict=True)
    passed = {word for word, back in returns if back and word_key(back.word) == word_key(word)}

    checked = []
    for word, answer in zip(words, answers, strict=True):
        if answer and answer.source == "mirror" and word not in passed:
            answer = answer._replace(confidence=0.0)
        checked.append(answer)
    return checked


def _word_classes(fitted: Fitted, pair: Pair) -> tuple[str, ...]:
    """Return the word classes of a pair's words, or nothing if the language is not English.

    The vocabulary's spelling is used, because a user may have listed a name in lower case.
    """
    if fitted.vectors.language != "en":
        return ()
    return tuple(word_class(as_in_vocabulary(word, fitted.vectors)) for word in pair)
