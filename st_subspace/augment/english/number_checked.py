"""Ask a masked language model what agrees with a noun, and whether the other number fits."""

from collections.abc import Sequence
from functools import cache

from st_subspace.augment.english.number_forms import (
    CLAUSE_OPENERS,
    FINITE,
    Phrase,
    rest_of_sentence,
    verb_edit,
)
from st_subspace.augment.english.sentence import BE, HELPERS, SUBJECTS, Sentence
from st_subspace.augment.text.edits import Edit
from st_subspace.augment.text.grammar import Answer, Blank, Choice, Doubt, Option, blank
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import is_uncountable, lemmas

# All are in nats, and were chosen on validation sentences.
_AGREES, _UNRELATED = 3.0, 1.5  # how far the noun's number swings another word's
_MAY_REFER = 0.5  # the swing of a pronoun that cannot follow, at which the noun stays
_UNLIKELY_VERB = -3.0  # the log-probability of a verb, where the tagger sees a noun
_NUMBER_ODDS = -3.5  # of any noun in the new number, against any in the old
_ARTICLE = -4.0  # the log-probability of an inserted "a"
_UNKNOWN = -50.0  # below this, the model has no single piece for the word
_FORESEEN, _FIXED_ODDS = -1.0, -3.5  # a word this likely, whose other form is not, is a set phrase
_MOST_PROBES = 6

_VERBS = word_set("is was has does"), word_set("are were have do")
_PRONOUNS = (
    word_set("he she it him his her its himself herself itself"),
    word_set("they them their themselves"),
)
_BEFORE_NO_VERB = ("DT", "PRP$", "POS", "TO", "MD", "IN", "JJ")
_MANY = word_set("many few several various numerous multiple both among amongst between")
_MUTUAL = word_set("together apart each")
_LINKING = BE | word_set("become becomes became remain remains remained considered")


def doubt(phrase: Phrase) -> Choice:
    sentence, edits = phrase.sentence, phrase.edits()
    if edits is None or _is_counted(phrase) or _is_named_twice(phrase):
        return None
    if sentence[phrase.stop] in ("'s", "'"):
        if sentence.tag(phrase.stop + 1)[0] not in "NJ":  # "is", or the end of a quotation
            return None
        if phrase.determiner in ("a", "an"):  # the thing owned would lose its article too
            return None
        edits += sentence.possessive(phrase.stop, phrase.entry.partner)
    before = _past_adverbs(sentence, phrase.opening - 1, -1)
    is_inverted = sentence[before - 1] == "there" or sentence.starts_sentence(max(before, 0))
    is_inverted |= sentence.tag(before - 1) == "WRB" or sentence[before + 1] == "there"
    before -= sentence[before] == "there"
    if sentence[before] in _LINKING | {"'s"} and phrase.determiner != "'s" and not is_inverted:
        return None  # "is a doctor" goes with its subject, which may be changing too
    is_auxiliary = sentence[before] in BE | _VERBS[0] | _VERBS[1]
    places = [before] * (is_inverted and is_auxiliary) + _may_agree(phrase)
    return _probe(phrase, edits, places[:_MOST_PROBES])


def _is_counted(phrase: Phrase) -> bool:
    """The model is too lenient with these: it accepts "among a friend" and "a group of a man"."""
    sentence, before = phrase.sentence, phrase.opening - 1
    if "CD" in (sentence.tag(before), sentence.tag(phrase.start - 1)):
        return True
    is_part = sentence[before] == "of" and (
        not phrase.determiner or sentence.tag(before - 1) in ("JJS", "CD", "DT")
    )
    return not phrase.to_plural and (
        is_part
        or not _MANY.isdisjoint(sentence.lower[max(before, 0) : phrase.start])
        or any(sentence[place] in _MUTUAL for place in rest_of_sentence(sentence, phrase.stop))
    )


def _is_named_twice(phrase: Phrase) -> bool:
    """As in "a tanker, the Sandra" and "he works as a cook". The other name keeps its number."""
    sentence, before, stop = phrase.sentence, phrase.opening - 1, phrase.stop
    if sentence.tag(stop) in FINITE:
        return False
    is_first = sentence[stop] == "," and sentence.tag(stop + 1) in ("DT", "NNP")
    is_second = sentence[before] == "," and sentence.tag(before - 1)[0] == "N"
    is_role = sentence[before] == "as" and sentence[before - 1] not in ("such", "well")
    return is_first or is_role or (is_second and bool(phrase.determiner))


def _may_agree(phrase: Phrase) -> list[int]:
    """Verbs to the end of the sentence, and pronouns to the end of the next, in the old number."""
    sentence, pronouns = phrase.sentence, _PRONOUNS[not phrase.to_plural]
    rest = rest_of_sentence(sentence, phrase.stop)
    places = [n for n in rest if sentence[n] in pronouns or _may_be_its_verb(phrase, n)]
    return places + [
        n for n in rest_of_sentence(sentence, rest.stop + 1) if sentence[n] in pronouns
    ]


def _may_be_its_verb(phrase: Phrase, place: int) -> bool:
    sentence = phrase.sentence
    if sentence[place] in ("this", "that", "these", "those"):
        return False
    before = _past_adverbs(sentence, place - 1, -1)
    if sentence[before] in HELPERS | SUBJECTS - {"who"} or sentence.is_hyphenated(place, place + 1):
        return False
    if sentence.tag(place) not in ("VBZ", "VBP", "VBD"):
        is_unlikely = sentence.tag(before) in _BEFORE_NO_VERB or sentence.tag(before)[0] == "V"
        if sentence.tag(place) == "NNP" or (is_unlikely and sentence[before] != "that"):
            return False
    return verb_edit(sentence, place, phrase.to_plural) is not None


def _probe(phrase: Phrase, edits: list[Edit], places: Sequence[int]) -> Choice:
    """One word at a time, so that each is judged after those before it have been mended."""
    if not places:
        return _fit(phrase, edits)
    sentence, place, later = phrase.sentence, places[0], places[1:]
    is_pronoun = any(sentence[place] in words for words in _PRONOUNS)
    edit = (_pronoun_edit if is_pronoun else verb_edit)(sentence, place, phrase.to_plural)
    old, new = (_PRONOUNS if is_pronoun else _VERBS)[:: 1 if phrase.to_plural else -1]
    if edit and not is_pronoun:
        old, new = old | {sentence[place]}, new | {edit.new.lower()}
    # The next word that may agree is cut off, since it would vote for the old number.
    text = sentence.text
    if is_pronoun and sentence.tag(place + 1) in FINITE and sentence[place] in SUBJECTS:
        text = text[: sentence.end(place)] + " would ..."
    elif later and later[0] > place + 2:
        text = text[: sentence.start(later[0])] + "..."
    is_object = _is_object(phrase)
    link = phrase.stop + (sentence[phrase.stop] == ",")
    is_relative = place == link + 1 and sentence[link] in ("who", "which", "that")
    is_own_verb = is_relative or (place == phrase.stop and not is_object)
    is_own_verb &= sentence.tag(place) in FINITE

    # A verb in a later clause, or after "the rest of the ...", may well have another subject.
    has_rival = sentence[phrase.opening - 1] == "of" or any(
        word in CLAUSE_OPENERS for word in sentence.lower[phrase.stop : place - 1]
    )

    def settle(answers: list[Answer]) -> Choice:
        before, after = (answer[1] - answer[0] for answer in answers)
        swing = after - before
        if is_pronoun and not edit:
            return None if swing > _MAY_REFER and after > -4 else _probe(phrase, edits, later)
        is_noun = sentence.tag(place)[0] == "N" and max(answers[0]) < _UNLIKELY_VERB
        still_fits = after < (-1 if is_object else -2)
        if not is_own_verb and (swing < _UNRELATED or is_noun or still_fits):
            return _probe(phrase, edits, later)
        agrees = swing > (_UNRELATED if is_pronoun or is_own_verb else _AGREES)
        agrees &= is_own_verb or after > (0 if is_object or is_pronoun else -1.5)
        agrees &= is_own_verb or is_pronoun or not has_rival
        if not agrees or not edit or _links_nouns(phrase, place):
            return None
        return _probe(phrase, [*edits, edit], later)

    span = sentence.start(place), sentence.end(place)
    return Doubt([_blank(text, *span, [old, new], made) for made in ([], edits)], settle)


def _is_object(phrase: Phrase) -> bool:
    """Of a verb or a preposition."""
    sentence, before = phrase.sentence, phrase.opening - 1
    return sentence.tag(before)[0] in "VIT" and sentence[before] not in CLAUSE_OPENERS


def _pronoun_edit(sentence: Sentence, place: int, to_plural: bool) -> Edit | None:
    """None for a subject, which has verbs of its own, and where a gender would be needed."""
    word = sentence[place]
    if to_plural and word.endswith("self"):
        return sentence.edit(place, place + 1, "themselves")
    if word in ("his", "her", "its") and sentence.tag(place + 1)[0] in "NJ":
        return sentence.edit(place, place + 1, "their")
    return None


def _links_nouns(phrase: Phrase, verb: int) -> bool:
    """As in "the boy is a student"."""
    sentence = phrase.sentence
    if verb < phrase.start or sentence[verb] not in _LINKING:
        return False
    place = _past_adverbs(sentence, verb + 1, 1)
    if sentence[place].endswith("ing") and "VERB" in lemmas(sentence[place]):
        return False
    if sentence[place] in ("to", "that", "what"):
        return True
    place += sentence.tag(place) == "JJ"
    return sentence.tag(place) in ("DT", "NN", "NNS", "NNP", "PRP$", "CD")


def _fit(phrase: Phrase, edits: list[Edit]) -> Doubt:
    """Whether the mended text has room for this noun, and for any, in the new number."""
    sentence, noun = phrase.sentence, edits[0]
    old, new = _nouns()[:: 1 if phrase.to_plural else -1]
    words = [frozenset({word.lower()}) for word in (noun.old, noun.new)]
    options, span = [old, new, *words], (noun.start, noun.end)
    blanks = [_blank(sentence.text, *span, options, made) for made in ([], edits)]
    for article in (edit for edit in edits if not edit.old):
        around = _blank(
            sentence.text,
            article.start,
            article.end,
            [word_set("a an")],
            [e for e in edits if e.old],
        )
        blanks.append(around._replace(after=" " + around.after))

    def settle(answers: list[Answer]) -> Choice:
        before, after, *article = answers
        if min(before[2], after[3]) > _UNKNOWN:
            odds = after[3] - before[2]
            is_fixed = before[2] > _FORESEEN and odds < _FIXED_ODDS and _is_object(phrase)
            fits = odds > _least_word_odds(phrase) and not is_fixed
        else:
            fits = bool(phrase.determiner) or not phrase.to_plural
        fits &= after[1] - after[0] > _NUMBER_ODDS and all(one[0] > _ARTICLE for one in article)
        return phrase.change(edits) if fits else None

    return Doubt(blanks, settle)


def _least_word_odds(phrase: Phrase) -> float:
    """Of the new word against the old. What may be a mass noun needs the best."""
    if phrase.determiner in ("a", "an"):
        return -7.0  # the article gave the old word a start
    may_be_mass = phrase.to_plural and is_uncountable(phrase.sentence[phrase.start])
    if phrase.to_plural and not phrase.determiner:
        return -1.5 if may_be_mass else -2.5
    if not phrase.determiner and is_uncountable(phrase.entry.partner):
        return -2.5  # "glasses" are not several of "a glass"
    return -3.5 if may_be_mass else -5.0


def _blank(text: str, start: int, end: int, options: Sequence[Option], edits: list[Edit]) -> Blank:
    """With a full stop, or the model would fill a last blank with one."""
    found = blank(text, start, end, options, edits)
    is_closed = found.after.rstrip().endswith((".", "!", "?"))
    return found if is_closed else found._replace(after=found.after + ".")


def _past_adverbs(sentence: Sentence, place: int, step: int) -> int:
    return next((n for n in range(place, place + 3 * step, step) if sentence.tag(n) != "RB"), place)


@cache
def _nouns() -> tuple[frozenset[str], frozenset[str]]:
    """The singular ones and the plural ones."""
    pairs = [entry for entry in builtin_table("number").entries.values() if entry.forward]
    return frozenset(one.word for one in pairs), frozenset(one.partner for one in pairs)
