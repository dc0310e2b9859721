"""From words to counterparts: the listed pairs and the user's corrections, then the mirror's."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from st_subspace.files.word_pairs import Pair
from st_subspace.reflection.examples import as_in_vocabulary
from st_subspace.reflection.fitting import Fitted
from st_subspace.texts import copy_case
from st_subspace.words.vocabulary import word_class, word_key

_WORDS_AT_ONCE = 512

TEXT_CONFIDENCE = 0.5  # chosen by `eval.augment.labelled_fits --choose`


class Counterpart(NamedTuple):
    """`forward` is true if the input is on the side of the pairs' first words."""

    word: str
    confidence: float
    forward: bool
    source: Literal["listed", "mirror"]


Candidates = dict[str, list[Counterpart]]  # by word, best first
Answers = list[Counterpart | None]  # for each word asked; None if it stays


class Corrections:
    """What overrules the mirror: the `listed` pairs, and a user's pins, blocks and review.

    Of a word's partners, the latest pin comes first, and then the listed pairs in order.
    """

    def __init__(self, listed: list[Pair]) -> None:
        self.pinned: list[Pair] = []
        self.blocked: set[frozenset[str]] = set()  # of the key of a word, or of a pair's two
        self.reviewed = False  # if so, the mirror's own guesses are not used
        self._listed = listed
        self._partners: dict[str, list[Counterpart]] = {}
        for first, second in reversed(listed):
            self._put_first(first, second)

    def pin(self, first: str, second: str) -> None:
        _check_pair(first, second)
        self.blocked -= _blocks_of(first, second)
        self.pinned.append((first, second))
        self._put_first(first, second)

    def block(self, words: Iterable[str]) -> None:
        """One word, or the two of a pair."""
        self.blocked.add(_keys(words))

    def review(self, kept: list[Pair], rejected: list[Pair]) -> None:
        """From now on only the `kept` pairs flip. One that is also `rejected` does not."""
        known, wanted = set(self._listed + self.pinned), set(map(_keys, kept))
        for pair in kept:
            _check_pair(*pair)
        for pair in reversed(kept):
            if pair not in known or not self.allows(*pair):
                self.pin(*pair)
        self.blocked |= (set(map(_keys, known)) - wanted) | set(map(_keys, rejected))
        self.reviewed = True

    def allows(self, word: str, partner: str) -> bool:
        return self.blocked.isdisjoint(_blocks_of(word, partner))

    def partners(self, word: str) -> list[Counterpart]:
        listed = self._partners.get(word_key(word), [])
        return [partner for partner in listed if self.allows(word, partner.word)]

    def _put_first(self, first: str, second: str) -> None:
        for word, partner, forward in ((first, second, True), (second, first, False)):
            partners = self._partners.setdefault(word_key(word), [])
            partners.insert(0, Counterpart(partner, 1.0, forward, "listed"))


def _check_pair(first: str, second: str) -> None:
    if len(_keys((first, second)) - {""}) < 2:
        raise ValueError(f"A pair needs two different words, not {first!r} and {second!r}.")


def _keys(words: Iterable[str]) -> frozenset[str]:
    return frozenset(map(word_key, words))


def _blocks_of(first: str, second: str) -> set[frozenset[str]]:
    """Every block that keeps these two words apart."""
    return {_keys([first]), _keys([second]), _keys([first, second])}


def counterparts(
    fitted: Fitted, corrections: Corrections, words: list[str], stability: float, listed: bool
) -> Answers:
    """Each word's best candidate, if that is another word and sure enough."""
    threshold = fitted.decoder.threshold(stability)
    chosen = {}
    for word, found in candidates(fitted, corrections, words, 1, listed).items():
        if not found or word_key(found[0].word) == word_key(word):
            continue
        if found[0].source == "listed" or found[0].confidence > threshold:
            chosen[word] = found[0]
    return [chosen.get(word) for word in words]


def listed_counterparts(fitted: Fitted, corrections: Corrections, words: list[str]) -> Answers:
    """Without asking the mirror."""
    listed = [word for word in words if corrections.partners(word)]
    found = candidates(fitted, corrections, listed, 1, listed=True)
    return [found[word][0] if word in found else None for word in words]


def candidates(
    fitted: Fitted, corrections: Corrections, words: list[str], count: int, listed: bool
) -> Candidates:
    """Up to `count` for each word. `listed=False` asks the mirror alone."""
    found = {word: corrections.partners(word) if listed else [] for word in words}
    asked = [word for word in found if len(found[word]) < count and fitted.vectors.covers(word)]
    for start in range(0, len(asked), _WORDS_AT_ONCE):
        batch = {word: found[word] for word in asked[start : start + _WORDS_AT_ONCE]}
        _add_reflections(fitted, corrections, batch, count)
        _set_sides(fitted, batch)
    return {
        word: [one._replace(word=_styled(fitted, word, one.word)) for one in own[:count]]
        for word, own in found.items()
    }


def _add_reflections(
    fitted: Fitted, corrections: Corrections, batch: Candidates, count: int
) -> None:
    """Fill each word's list up to `count` with the mirror's guesses."""
    decoded = fitted.decoder.decode(fitted.vectors, list(batch))
    rows, confidences = (part.tolist() for part in decoded)
    for number, (word, own) in enumerate(batch.items()):
        for row, confidence in zip(rows[number], confidences[number], strict=True):
            partner = fitted.vectors.words[row]
            is_new = all(word_key(one.word) != word_key(partner) for one in own)
            if row >= 0 and is_new and corrections.allows(word, partner):
                own.append(Counterpart(partner, confidence, forward=True, source="mirror"))
            if len(own) == count:
                break


def _set_sides(fitted: Fitted, batch: Candidates) -> None:
    """Set `forward` of each guess by the step between the two words, which is surer than either."""
    lists = list(batch.values())
    guesses = [
        (number, rank)
        for number, own in enumerate(lists)
        for rank, one in enumerate(own)
        if one.source == "mirror"
    ]
    if not guesses:
        return
    starts = fitted.rows(list(batch))[[number for number, _ in guesses]]
    ends = fitted.rows([lists[number][rank].word for number, rank in guesses])
    is_forward = (ends - starts) @ fitted.axis > 0
    for (number, rank), forward in zip(guesses, is_forward.tolist(), strict=True):
        lists[number][rank] = lists[number][rank]._replace(forward=forward)


def _styled(fitted: Fitted, word: str, partner: str) -> str:
    """The partner, written in the input's manner."""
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
    """What `ask` answers, but with a confidence of 0 for each guess that fails a check.

    A guess must mirror back, and its words must be of the same classes as some given pair's.
    """
    answers = ask(words)
    given_classes = {_word_classes(fitted, pair) for pair in fitted.pairs}
    guesses = {}
    for word, answer in zip(words, answers, strict=True):
        if answer and answer.source == "mirror":
            pair = (word, answer.word) if answer.forward else (answer.word, word)
            if _word_classes(fitted, pair) in given_classes:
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
    """As the vocabulary spells the words, since a pair may be listed in lower case."""
    if fitted.vectors.language != "en":
        return ()
    return tuple(word_class(as_in_vocabulary(word, fitted.vectors)) for word in pair)
