"""Change a noun's number with the help of a masked language model.

To learn whether a verb or pronoun agrees with the noun, it is masked twice: with the noun in the
old number, and in the new. Its "swing" is how much the log-odds of its new number rise.
"""

from collections.abc import Sequence
from functools import cache

from st_subspace.augment.english.number_forms import (
    CLAUSE_OPENERS,
    FINITE,
    Phrase,
    rest_of_sentence,
    verb_edit,
)
from st_subspace.augment.english.sentence import AUXILIARIES, BE, SUBJECTS, Sentence
from st_subspace.augment.text.edits import Edit
from st_subspace.augment.text.grammar import Answer, Blank, Choice, Doubt, Option, blank
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import is_uncountable, lemmas

# These thresholds are in nats, and were chosen on validation sentences.
_AGREEMENT_SWING = 3.0  # a distant verb with a larger swing agrees with the noun
_MIN_SWING = 1.5  # a word with a smaller swing is unrelated to the noun
_PRONOUN_SWING = 0.5  # the noun stays if a pronoun that cannot be rewritten swings more than this
_UNLIKELY_VERB = -3.0  # a word tagged as a noun is no verb if its log-probability as a verb is less
_MIN_NUMBER_ODDS = -3.5  # for the log-odds of any noun in the new number against any in the old
_MIN_ARTICLE_FIT = -4.0  # for the log-probability of an inserted "a"
_UNKNOWN = -50.0  # a lower log-probability means that the word is not a single token of the model
# A noun is in a set phrase if its log-probability is above the first of these, and the log-odds
# of its other number are below the second.
_PREDICTABLE = -1.0
_SET_PHRASE_ODDS = -3.5

_MAX_PROBES = 6  # verbs and pronouns that are checked for each noun

# Each of these is (singular, plural).
_VERBS = word_set("is was has does"), word_set("are were have do")
_PRONOUNS = (
    word_set("he she it him his her its himself herself itself"),
    word_set("they them their themselves"),
)
_BEFORE_NO_VERB = ("DT", "PRP$", "POS", "TO", "MD", "IN", "JJ")
_NEED_A_PLURAL = word_set("many few several various numerous multiple both among amongst between")
_MUTUAL = word_set("together apart each")
_LINKING = BE | word_set("become becomes became remain remains remained considered")


def doubt(phrase: Phrase) -> Choice:
    """Return the model queries that decide the noun's change, or None if rules forbid it."""
    sentence, edits = phrase.sentence, phrase.edits()
    if edits is None or _is_counted(phrase) or _has_apposition(phrase):
        return None
    if sentence[phrase.stop] in ("'s", "'"):
        if (
            sentence.tag(phrase.stop + 1)[0] not in "NJ"
        ):  # the apostrophe is "is", or closes a quotation
            return None
        if phrase.determiner in ("a", "an"):  # the thing owned would lose its article too
            return None
        edits += sentence.possessive(phrase.stop, phrase.entry.partner)
    before = _skip_adverbs(sentence, phrase.opening - 1, -1)
    is_inverted = sentence[before - 1] == "there" or sentence.starts_sentence(max(before, 0))
    is_inverted |= sentence.tag(before - 1) == "WRB" or sentence[before + 1] == "there"
    if sentence[before] == "there":
        before -= 1
    if sentence[before] in _LINKING | {"'s"} and phrase.determiner != "'s" and not is_inverted:
        return None  # "is a doctor" goes with its subject, which may be changing too
    is_auxiliary = sentence[before] in BE | _VERBS[0] | _VERBS[1]
    indices = _agreement_candidates(phrase)
    if is_inverted and is_auxiliary:
        indices.insert(0, before)
    return _check_agreement(phrase, edits, indices[:_MAX_PROBES])


def _is_counted(phrase: Phrase) -> bool:
    """Return whether a numeral or a word such as "among" fixes the noun's number.

    The model cannot be trusted here: it accepts "among a friend" and "a group of a man".
    """
    sentence, before = phrase.sentence, phrase.opening - 1
    if "CD" in (sentence.tag(before), sentence.tag(phrase.start - 1)):
        return True
    is_part = sentence[before] == "of" and (
        not phrase.determiner or sentence.tag(before - 1) in ("JJS", "CD", "DT")
    )
    return not phrase.to_plural and (
        is_part
        or not _NEED_A_PLURAL.isdisjoint(sentence.lower[max(before, 0) : phrase.start])
        or any(sentence[index] in _MUTUAL for index in rest_of_sentence(sentence, phrase.stop))
    )


def _has_apposition(phrase: Phrase) -> bool:
    """Return whether a second phrase names the same thing, and would keep the old number.

    Examples are "a tanker, the Sandra" and "he works as a cook".
    """
    sentence, before, stop = phrase.sentence, phrase.opening - 1, phrase.stop
    if sentence.tag(stop) in FINITE:
        return False
    is_first = sentence[stop] == "," and sentence.tag(stop + 1) in ("DT", "NNP")
    is_second = sentence[before] == "," and sentence.tag(before - 1)[0] == "N"
    is_role = sentence[before] == "as" and sentence[before - 1] not in ("such", "well")
    return is_first or is_role or (is_second and bool(phrase.determiner))


def _agreement_candidates(phrase: Phrase) -> list[int]:
    """Return the indices of later verbs and pronouns that are in the noun's old number.

    Verbs are sought to the end of the sentence, and pronouns to the end of the next.
    """
    sentence = phrase.sentence
    pronouns, _ = _old_and_new(_PRONOUNS, phrase)
    rest = rest_of_sentence(sentence, phrase.stop)
    next_sentence = rest_of_sentence(sentence, rest.stop + 1)
    indices = [
        index for index in rest if sentence[index] in pronouns or _may_be_its_verb(phrase, index)
    ]
    return indices + [index for index in next_sentence if sentence[index] in pronouns]


def _old_and_new(
    words: tuple[frozenset[str], frozenset[str]], phrase: Phrase
) -> tuple[frozenset[str], frozenset[str]]:
    """Reorder (singular, plural) word sets as (the phrase's old number, its new number)."""
    singular, plural = words
    return (singular, plural) if phrase.to_plural else (plural, singular)


def _may_be_its_verb(phrase: Phrase, index: int) -> bool:
    """Return whether the token could be a verb that agrees with the noun in its old number."""
    sentence = phrase.sentence
    if sentence[index] in ("this", "that", "these", "those"):
        return False
    before = _skip_adverbs(sentence, index - 1, -1)
    if sentence[before] in AUXILIARIES | SUBJECTS - {"who"} or sentence.is_hyphenated(
        index, index + 1
    ):
        return False
    if sentence.tag(index) not in ("VBZ", "VBP", "VBD"):
        is_unlikely = sentence.tag(before) in _BEFORE_NO_VERB or sentence.tag(before)[0] == "V"
        if sentence.tag(index) == "NNP" or (is_unlikely and sentence[before] != "that"):
            return False
    return verb_edit(sentence, index, phrase.to_plural) is not None


def _check_agreement(phrase: Phrase, edits: list[Edit], indices: Sequence[int]) -> Choice:
    """Ask the model whether each word at `indices` agrees with the noun, and extend `edits` if so.

    Words are checked in turn, so that each is judged with the earlier repairs in the text. The noun
    stays if a word agrees with it but cannot be repaired.
    """
    if not indices:
        return _check_noun(phrase, edits)
    sentence, index, later = phrase.sentence, indices[0], indices[1:]
    is_pronoun = any(sentence[index] in words for words in _PRONOUNS)
    if is_pronoun:
        edit = _pronoun_edit(sentence, index, phrase.to_plural)
    else:
        edit = verb_edit(sentence, index, phrase.to_plural)
    old, new = _old_and_new(_PRONOUNS if is_pronoun else _VERBS, phrase)
    if edit and not is_pronoun:
        old, new = old | {sentence[index]}, new | {edit.new.lower()}
    # Hide the next word that may agree: it is still in the old number, and would sway the model.
    text = sentence.text
    if is_pronoun and sentence.tag(index + 1) in FINITE and sentence[index] in SUBJECTS:
        text = text[: sentence.end(index)] + " would ..."
    elif later and later[0] > index + 2:
        text = text[: sentence.start(later[0])] + "..."
    is_object = _is_object(phrase)
    link = phrase.stop + (sentence[phrase.stop] == ",")
    is_relative = index == link + 1 and sentence[link] in ("who", "which", "that")
    is_adjacent_verb = is_relative or (index == phrase.stop and not is_object)
    is_adjacent_verb &= sentence.tag(index) in FINITE

    # A verb in a later clause, or after "the rest of the ...", may well have another subject.
    may_have_other_subject = sentence[phrase.opening - 1] == "of" or any(
        word in CLAUSE_OPENERS for word in sentence.lower[phrase.stop : index - 1]
    )

    def settle(answers: list[Answer]) -> Choice:
        odds_before, odds_after = (answer[1] - answer[0] for answer in answers)
        swing = odds_after - odds_before
        if is_pronoun and not edit:
            return (
                None
                if swing > _PRONOUN_SWING and odds_after > -4
                else _check_agreement(phrase, edits, later)
            )
        is_noun = sentence.tag(index)[0] == "N" and max(answers[0]) < _UNLIKELY_VERB
        still_fits = odds_after < (-1 if is_object else -2)
        if not is_adjacent_verb and (swing < _MIN_SWING or is_noun or still_fits):
            return _check_agreement(phrase, edits, later)
        agrees = swing > (_MIN_SWING if is_pronoun or is_adjacent_verb else _AGREEMENT_SWING)
        agrees &= is_adjacent_verb or odds_after > (0 if is_object or is_pronoun else -1.5)
        agrees &= is_adjacent_verb or is_pronoun or not may_have_other_subject
        if not agrees or not edit or _links_nouns(phrase, index):
            return None
        return _check_agreement(phrase, [*edits, edit], later)

    span = sentence.start(index), sentence.end(index)
    return Doubt(
        [_closed_blank(text, *span, [old, new], applied) for applied in ([], edits)], settle
    )


def _is_object(phrase: Phrase) -> bool:
    """Return whether the phrase is the object of a verb or a preposition."""
    sentence, before = phrase.sentence, phrase.opening - 1
    return sentence.tag(before)[0] in "VIT" and sentence[before] not in CLAUSE_OPENERS


def _pronoun_edit(sentence: Sentence, index: int, to_plural: bool) -> Edit | None:
    """Return the edit that makes a possessive or reflexive pronoun plural, or else None.

    A subject pronoun would need its verbs repaired too, and a singular would need a gender.
    """
    word = sentence[index]
    if to_plural and word.endswith("self"):
        return sentence.edit(index, index + 1, "themselves")
    if word in ("his", "her", "its") and sentence.tag(index + 1)[0] in "NJ":
        return sentence.edit(index, index + 1, "their")
    return None


def _links_nouns(phrase: Phrase, verb: int) -> bool:
    """Return whether the verb equates the noun with another, as in "the boy is a student"."""
    sentence = phrase.sentence
    if verb < phrase.start or sentence[verb] not in _LINKING:
        return False
    index = _skip_adverbs(sentence, verb + 1, 1)
    if sentence[index].endswith("ing") and "VERB" in lemmas(sentence[index]):
        return False
    if sentence[index] in ("to", "that", "what"):
        return True
    if sentence.tag(index) == "JJ":
        index += 1
    return sentence.tag(index) in ("DT", "NN", "NNS", "NNP", "PRP$", "CD")


def _check_noun(phrase: Phrase, edits: list[Edit]) -> Doubt:
    """Ask the model whether the new number fits the repaired text, and make the change if so."""
    sentence, noun = phrase.sentence, edits[0]
    old_nouns, new_nouns = _old_and_new(_singulars_and_plurals(), phrase)
    options = [old_nouns, new_nouns, frozenset({noun.old.lower()}), frozenset({noun.new.lower()})]
    blanks = [
        _closed_blank(sentence.text, noun.start, noun.end, options, []),
        _closed_blank(sentence.text, noun.start, noun.end, options, edits),
    ]
    replacements = [edit for edit in edits if edit.old]
    for edit in edits:
        if not edit.old:  # an inserted article
            around = _closed_blank(
                sentence.text, edit.start, edit.end, [word_set("a an")], replacements
            )
            blanks.append(around._replace(after=" " + around.after))

    def settle(answers: list[Answer]) -> Choice:
        original, repaired, *articles = answers
        _, _, old_word_fit, _ = original
        old_number_fit, new_number_fit, _, new_word_fit = repaired
        if min(old_word_fit, new_word_fit) > _UNKNOWN:
            odds = new_word_fit - old_word_fit
            is_set_phrase = (
                old_word_fit > _PREDICTABLE and odds < _SET_PHRASE_ODDS and _is_object(phrase)
            )
            fits = odds > _min_word_odds(phrase) and not is_set_phrase
        else:
            fits = bool(phrase.determiner) or not phrase.to_plural
        fits &= new_number_fit - old_number_fit > _MIN_NUMBER_ODDS
        fits &= all(article_fit > _MIN_ARTICLE_FIT for (article_fit,) in articles)
        return phrase.change(edits) if fits else None

    return Doubt(blanks, settle)


def _min_word_odds(phrase: Phrase) -> float:
    """Return the log-odds that the new word needs against the old. Mass nouns need the highest."""
    if phrase.determiner in ("a", "an"):
        return -7.0  # "a" made the old word much easier to predict
    may_be_mass = phrase.to_plural and is_uncountable(phrase.sentence[phrase.start])
    if phrase.to_plural and not phrase.determiner:
        return -1.5 if may_be_mass else -2.5
    if not phrase.determiner and is_uncountable(phrase.entry.partner):
        return -2.5  # "glasses" are not several of "a glass"
    return -3.5 if may_be_mass else -5.0


def _closed_blank(
    text: str, start: int, end: int, options: Sequence[Option], edits: list[Edit]
) -> Blank:
    """Return `blank(...)` with a final full stop, so that the model does not predict it."""
    query = blank(text, start, end, options, edits)
    is_closed = query.after.rstrip().endswith((".", "!", "?"))
    return query if is_closed else query._replace(after=query.after + ".")


def _skip_adverbs(sentence: Sentence, index: int, step: int) -> int:
    """Return the first index that is no adverb, looking at 3 tokens in the direction of `step`."""
    return next(
        (other for other in range(index, index + 3 * step, step) if sentence.tag(other) != "RB"),
        index,
    )


@cache
def _singulars_and_plurals() -> tuple[frozenset[str], frozenset[str]]:
    """Return the singular nouns and the plural nouns of the built-in table."""
    pairs = [entry for entry in builtin_table("number").entries.values() if entry.forward]
    return frozenset(pair.word for pair in pairs), frozenset(pair.partner for pair in pairs)
