"""From words to their counterparts: the listed partners first, and then the mirror's."""

from st_subspace.reflection.corrections import Corrections, Counterpart
from st_subspace.reflection.fitted import Fitted
from st_subspace.texts import copy_case
from st_subspace.words.vocabulary import word_key

_WORDS_AT_ONCE = 512

Candidates = dict[str, list[Counterpart]]  # by word, best first


def counterparts(
    fitted: Fitted, corrections: Corrections, words: list[str], stability: float, listed: bool
) -> list[Counterpart | None]:
    """Each word's best candidate, if that is another word and sure enough."""
    threshold = fitted.decoder.threshold(stability)
    chosen = {}
    for word, found in candidates(fitted, corrections, words, 1, listed).items():
        if not found or word_key(found[0].word) == word_key(word):
            continue
        if found[0].source == "listed" or found[0].confidence > threshold:
            chosen[word] = found[0]
    return [chosen.get(word) for word in words]


def listed_counterparts(
    fitted: Fitted, corrections: Corrections, words: list[str]
) -> list[Counterpart | None]:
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
    rows, confidences = fitted.decoder.decode(fitted.vectors, list(batch))
    for number, (word, own) in enumerate(batch.items()):
        for row, confidence in zip(
            rows[number].tolist(), confidences[number].tolist(), strict=True
        ):
            partner = fitted.vectors.words[row]
            is_new = all(word_key(one.word) != word_key(partner) for one in own)
            if row >= 0 and is_new and corrections.allows(word, partner):
                own.append(Counterpart(partner, confidence, True, "mirror"))
            if len(own) == count:
                break


def _set_sides(fitted: Fitted, batch: Candidates) -> None:
    """A pair's sides are surer than one word's: what matters is the step between the two."""
    lists = list(batch.values())
    places = [
        (number, rank)
        for number, own in enumerate(lists)
        for rank, one in enumerate(own)
        if one.source == "mirror"
    ]
    if not places:
        return
    starts = fitted.rows(list(batch))[[number for number, _ in places]]
    ends = fitted.rows([lists[number][rank].word for number, rank in places])
    is_forward = (ends - starts) @ fitted.axis > 0
    for (number, rank), forward in zip(places, is_forward.tolist(), strict=True):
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
