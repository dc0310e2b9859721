"""Switch nouns between singular and plural, together with their determiners and verbs."""

import re

from st_subspace.augment.english import number_checked
from st_subspace.augment.english.number_forms import (
    CLAUSE_OPENERS,
    FINITE,
    PLURAL,
    SINGULAR,
    Phrase,
    rest_of_sentence,
    verb_edit,
)
from st_subspace.augment.english.sentence import BE, HAVE, Sentence
from st_subspace.augment.english.verbs import is_form_of
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.grammar import Choice
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import is_uncountable, lemmas

_MAX_MODIFIERS = 14  # the most tokens between "of" and its noun
_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)|\w*(?:teen|tie|four|fif|six|seven|eigh|nin|ten|twelf)th")
_RELATIVES = word_set("who which that whose whom where")
_REFER_BACK = word_set("""
    he she it they him them his her its their himself herself itself themselves each both one
    together other
""")
_PRONOUNS = word_set("he she it they him them his her its their")
_COUNTING = word_set("""
    many few several various numerous multiple other more most single only first second third
    last next same whole entire such different good fewer less
""")
_NEED_A_PLURAL = word_set("of between among amongst than as per")
_EXPRESSIONS = word_set("""
    the_ground the_air the_sun the_moon the_world the_sky the_background the_distance the_middle
    the_front the_back the_side the_top the_bottom the_end the_way the_moment the_time the_rest
    the_future the_past the_left the_right the_public the_day the_night the_camera the_floor
    the_country the_government the_market the_nation the_year the_week the_case the_hand the_other
    a_while a_lot a_bit a_little a_few a_couple a_result a_matter a_look a_half a_hundred a_thousand
    a_million a_billion a_dozen a_day a_week a_month a_year an_hour a_share a_barrel
    the_dollar the_euro the_pound the_mark the_stairs the_phone
""")
_PARTITIVES = word_set("""
    one some any each every either neither none all both many most few several another which
    number lot lots couple pair series group bunch handful host variety range set collection list
    dozens hundreds thousands millions plenty majority rest first last favorite favourite
""")
_NAMING = word_set("become remain")
_LINKING = _NAMING | word_set("go seem stay turn look sound appear")
# Their singular means something else, or is not used.
_ONLY_PLURAL = word_set("""
    trappings belongings surroundings outskirts premises remains ruins riches goods odds means
    clothes jeans trousers tights spectacles goggles scissors stairs manners morals ethics
    looks guts wits nerves blues woods troops contents credits graphics lyrics proceedings
    savings earnings regards congratulations condolences amends thanks cheers kudos customs
    headquarters quarters whereabouts oats greens groceries antics theatrics heroics creeps
    folks
""")
_CRAZY = word_set("nuts bananas crackers")  # "it drives the crowd nuts"
_MADDENING = word_set("go drive send")
# Idioms of a verb or preposition and a plural. Other words may come between: "shake their hands".
_PLURAL_IDIOMS = word_set("""
    shake_hands hold_hands change_hands join_hands join_forces make_friends make_waves make_ends
    make_headlines take_turns take_sides take_pains take_steps switch_sides switch_gears
    shift_gears change_places trade_places go_places speak_volumes say_volumes call_names
    call_shots pull_strings pull_punches split_hairs cut_corners break_ranks close_ranks mince_words
    raise_eyebrows turn_heads turn_tables know_ropes learn_ropes spill_beans work_wonders
    do_wonders do_dishes keep_tabs compare_notes cross_paths cross_fingers part_ways roll_eyes
    cry_eyes rain_cats rain_dogs give_chills have_thoughts pay_respects pay_dues push_buttons
    in_tears to_tears into_tears in_stitches in_spades in_droves in_terms to_terms in_flames
    to_pieces into_pieces to_bits at_times with_times for_kicks for_laughs for_ages for_starters
    behind_bars behind_scenes on_toes on_heels on_rocks off_rails off_charts by_numbers in_cards
    in_works in_wings in_words to_grips of_sorts under_wraps
""")


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    """Switch the noun to the other number, unless its sentence fixes the number."""
    phrase = Phrase.around(sentence, start, stop, entry)
    if phrase is None or _has_a_predicate(phrase):
        return None
    if is_form_of(sentence[phrase.opening - 1], _NAMING):
        return None
    if not phrase.to_plural and _must_be_plural(phrase):
        return None
    if not sentence.has_masked_model:
        return _change_without_model(phrase)
    # Idioms are checked by list, because the masked language model accepts "by the ways".
    is_idiom = phrase.determiner == "the" and sentence.tag(phrase.opening - 1) in ("IN", "TO")
    return None if is_idiom and _is_expression(phrase) else number_checked.doubt(phrase)


def _has_a_predicate(phrase: Phrase) -> bool:
    """Return whether a predicate noun fixes the subject's number: "the men became friends"."""
    sentence, verb = phrase.sentence, phrase.stop
    if sentence[verb] in HAVE or sentence.tag(verb) in ("RB", "MD"):
        verb += 1
    if sentence.tag(verb)[0] != "V" or not is_form_of(sentence[verb], _LINKING):
        return False
    noun = next(
        (index for index in range(verb + 1, verb + 4) if sentence.tag(index)[0] not in "RJ"), verb
    )
    is_singular_predicate = sentence[noun] in ("a", "an") and is_form_of(sentence[verb], _NAMING)
    return is_singular_predicate or sentence.usual_tag(noun) == "NNS"


def _must_be_plural(phrase: Phrase) -> bool:
    """Return whether the noun has no singular here, as in "scissors" or "shake hands"."""
    sentence, noun = phrase.sentence, phrase.sentence[phrase.start]
    if noun in _ONLY_PLURAL or _is_partitive(sentence, phrase.start):
        return True
    earlier = range(phrase.opening - 1, phrase.opening - 4, -1)
    before = sentence[
        next((index for index in earlier if sentence.tag(index) not in ("RB", "PRP")), -1)
    ]
    verbs = lemmas(before).get("VERB", ())
    is_predicate = not phrase.determiner and not _LINKING.isdisjoint(verbs)
    if noun in _CRAZY:
        clause = sentence.lower[max(0, phrase.opening - 4) : phrase.start]
        is_predicate |= any(is_form_of(word, _MADDENING) for word in clause)
    return is_predicate or any(f"{word} {noun}" in _PLURAL_IDIOMS for word in (before, *verbs))


def _is_partitive(sentence: Sentence, noun: int) -> bool:
    """Return whether a part is taken from the noun: "one of the best films", "among friends"."""
    for index in range(noun - 1, max(noun - _MAX_MODIFIERS, -1), -1):
        word, tag = sentence[index], sentence.tag(index)
        if sentence.is_hyphenated(index, index + 1) or sentence.is_inside_a_word(index):
            continue
        if word in ("among", "amongst", "between"):
            return True
        if word == "of":
            if sentence[index - 1] in _PARTITIVES | {"out"}:
                return True
            return sentence.usual_tag(index - 1) in ("CD", "JJS", "JJR", "RBS")
        is_head = tag == "NNS" and sentence[index + 1] not in ("and", "or", ",", "'")
        is_past_article = sentence.tag(index + 1) in ("DT", "PRP$") and word not in ("and", "all")
        if is_head or is_past_article or word in BE or word in (".", "!", "?", ";", ":"):
            break
        if tag in ("IN", "TO", "PRP", "MD", "VBZ", "WP", "WDT"):
            break
    return False


def _is_expression(phrase: Phrase) -> bool:
    """Return whether the noun and its article are a fixed expression, such as "a lot"."""
    return f"{phrase.sentence[phrase.first - 1]} {phrase.sentence[phrase.start]}" in _EXPRESSIONS


def _change_without_model(phrase: Phrase) -> Change | None:
    """Switch the noun's number by rules alone, or return None unless the sentence is simple."""
    sentence, start, stop = phrase.sentence, phrase.start, phrase.stop
    if sentence[stop] in ("of", "'", "'s") or not _has_plain_opening(phrase):
        return None
    if _is_expression(phrase) or _is_counted(sentence, phrase.opening, start):
        return None
    edits, verb_edits = (
        phrase.edits(),
        _verb_edits(sentence, phrase.opening, stop, phrase.to_plural),
    )
    if edits is None or verb_edits is None or _is_referred_to_later(sentence, stop):
        return None
    return phrase.change([*edits, *verb_edits])


def _has_plain_opening(phrase: Phrase) -> bool:
    """Return whether the words before the noun allow the other number without a model's check."""
    sentence, first = phrase.sentence, phrase.first
    if phrase.determiner:
        is_mass = phrase.to_plural and is_uncountable(sentence[phrase.start])
        is_mass &= phrase.determiner not in ("a", "an") and phrase.entry.source != "listed"
        return not is_mass and phrase.determiner not in ("their", "our", "no", "any")
    # Headlines drop their articles, and a noun before the head may be a misread verb.
    is_prose = sentence[rest_of_sentence(sentence, phrase.start).stop] in (".", "!", "?")
    is_prose &= sentence[first - 1] != "." or sentence.is_capitalised(first)  # an abbreviation
    is_simple = all(sentence.tag(index) in ("JJ", "JJR") for index in range(first, phrase.start))
    return (
        is_prose
        and is_simple
        and not phrase.to_plural
        and sentence.tag(first - 1) not in ("IN", "TO")
    )


def _is_referred_to_later(sentence: Sentence, stop: int) -> bool:
    """Return whether the next sentence has a pronoun, which might refer to the noun."""
    next_sentence = rest_of_sentence(sentence, rest_of_sentence(sentence, stop).stop + 1)
    return any(sentence[index] in _PRONOUNS for index in next_sentence)


def _is_counted(sentence: Sentence, opening: int, noun: int) -> bool:
    """Return whether an earlier word fixes the noun's number, or the phrase is part of a list."""
    before = sentence[opening - 1]
    if before in BE or before in _NEED_A_PLURAL or before in _COUNTING:
        return True
    if before in ("'s", "what", "all", "both", "half"):
        return True
    if (
        sentence.tag(opening - 1) in ("CD", "JJS", "JJR", "CC", "NNS", "WDT", "WRB")
        and before not in CLAUSE_OPENERS
    ):
        return True
    if any(sentence.tag(index) == "JJS" for index in range(opening, noun)):
        return True
    return any(
        word in _COUNTING or _ORDINAL.fullmatch(word) for word in sentence.lower[opening:noun]
    )


def _verb_edits(sentence: Sentence, opening: int, stop: int, to_plural: bool) -> list[Edit] | None:
    """Return the edits that keep the noun's verb in agreement, which may be an empty list.

    Return None if the sentence is too complex to repair by rules.
    """
    rest = rest_of_sentence(sentence, stop)
    before = sentence.tag(opening - 1)
    has_relative = sentence[stop + (sentence[stop] == ",")] in _RELATIVES
    follows_auxiliary = sentence[opening - 1] in ("do", "does", "has", "have")
    if has_relative or (follows_auxiliary and sentence.starts_sentence(opening - 1)):
        return None
    opens_clause = sentence[opening - 1] in CLAUSE_OPENERS or before in (".", "RB")
    if not opens_clause and before[0] not in "VIT":
        return None
    follows_verb = before[0] == "V" and before != "VBG" and sentence.tag(stop) in FINITE
    if not opens_clause and not follows_verb:  # the noun is an object, so no verb agrees with it
        is_joined = sentence[stop] in ("and", "or", ",")
        may_be_subject = is_joined and any(sentence.tag(other) in FINITE for other in rest)
        is_referred_to = any(sentence[other] in ("it", "them", "they") for other in rest)
        return None if may_be_subject or is_referred_to else []
    if sentence[opening - 1] == "," or any(sentence[index] in _REFER_BACK for index in rest):
        return None
    verbs = [index for index in rest if sentence.tag(index) in FINITE]
    between = range(stop, verbs[0] if verbs else rest.stop)
    if len(verbs) > 1 or any(
        sentence.tag(other) in ("CC", "WP", "WDT", "PRP", "VB", "VBN")
        or sentence[other] in (",", "that")
        for other in between
    ):
        return None
    if not verbs:  # only a caption, such as "A man playing a guitar", has no finite verb
        is_caption = sentence.starts_sentence(opening) and sentence.tag(stop) in ("VBG", "IN", ".")
        return [] if is_caption and not _may_be_a_verb(sentence, rest) else None
    return _agreement_edits(sentence, verbs[0], rest, to_plural)


def _agreement_edits(
    sentence: Sentence, index: int, rest: range, to_plural: bool
) -> list[Edit] | None:
    """Return the edits that put this verb in the new number, or None if that is unsafe."""
    verb, tag = sentence[index], sentence.tag(index)
    complement = index + 1 + (sentence.tag(index + 1) == "RB")
    if sentence.tag(complement) == "JJ":
        complement += 1
    if verb in BE and sentence.tag(complement) in ("DT", "NN", "NNS", "PRP$", "CD"):
        return None  # "the man is a doctor"
    if any(
        sentence.tag(other - 1) == "CC" and _may_be_a_verb(sentence, range(other, other + 1))
        for other in rest
    ):
        return None
    old_forms, new_forms = (PLURAL, SINGULAR) if to_plural else (SINGULAR, PLURAL)
    if verb in new_forms or (verb not in old_forms and tag == ("VBP" if to_plural else "VBZ")):
        return None  # it did not agree before, so it is not this noun's verb
    if verb not in old_forms and tag not in ("VBZ", "VBP"):
        return []
    edit = verb_edit(sentence, index, to_plural)
    return [edit] if edit else None


def _may_be_a_verb(sentence: Sentence, indices: range) -> bool:
    """Return whether any of these tokens could be a finite verb, though not tagged as such."""
    return any(
        sentence.tag(index) in ("NNS", "VB")
        and "VERB" in lemmas(sentence[index])
        and sentence.tag(index - 1)[0] in "NC"
        for index in indices
    )
