"""Singular and plural nouns, with their determiners and verbs."""

from st_subspace.augment.edits import Change, Edit
from st_subspace.augment.english.sentence import BE, POSSESSIVES, Sentence, article_for
from st_subspace.augment.pairs import Entry
from st_subspace.texts import word_set
from st_subspace.words.lexicon import forms, is_uncountable, lemmas

_REACH = 60  # tokens that are searched for a verb or a pronoun
_FINITE = ("VBZ", "VBP", "VBD", "MD")
_AGREEING = {
    "this": "these",
    "that": "those",
    "is": "are",
    "was": "were",
    "has": "have",
    "does": "do",
}
_AGREEING |= {"isn't": "aren't", "wasn't": "weren't", "hasn't": "haven't", "doesn't": "don't"}
_SINGULAR = {plural: singular for singular, plural in _AGREEING.items()}
_CLAUSE_OPENERS = word_set("""
    that because while when if although though whether since as after before until unless where
    but
""")
_RELATIVES = word_set("who which that whose whom where")
_REFER_BACK = word_set("""
    he she it they him them his her its their himself herself itself themselves each both one
    together other
""")
_STAND_INS = word_set("he she it they him them his her its their")
_COUNTING = word_set("""
    many few several various numerous multiple other more most single only first second third
    last next same whole entire such different good fewer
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


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Change | None:
    noun = sentence[start]
    to_plural = entry.partner in forms(noun).get("NNS", ()) or entry.partner == "people"
    if not _is_head(sentence, start, stop):
        return None
    first = _phrase_start(sentence, start)
    points = sentence[first - 1] == "that" and to_plural and sentence.starts_sentence(first - 1)
    has_determiner = points or sentence.tag(first - 1) in ("DT", "PRP$", "POS")
    opening = first - has_determiner
    if f"{sentence[first - 1]} {noun}" in _EXPRESSIONS or _is_counted(sentence, opening, start):
        return None
    new = entry.partner
    determiner = _determiner(sentence, first, start, has_determiner, to_plural, entry)
    verb = _verb(sentence, opening, stop, to_plural)
    if determiner is None or verb is None or _is_referred_to_later(sentence, stop):
        return None
    edits = [sentence.edit(start, stop, new, entry.source), *verb]
    for edit in determiner:  # a capital may move between the article and the noun
        edits = (
            [edit._replace(source=entry.source), *edits[1:]]
            if edit.start == edits[0].start and edit.old
            else [*edits, edit]
        )
    return Change(noun, entry.forward, entry.confidence, tuple(edits))


def _is_referred_to_later(sentence: Sentence, stop: int) -> bool:
    later = _rest_of_sentence(sentence, _rest_of_sentence(sentence, stop).stop + 1)
    return any(sentence[place] in _STAND_INS for place in later)


def _is_head(sentence: Sentence, start: int, stop: int) -> bool:
    if sentence.tag(start) not in ("NN", "NNS") or sentence.is_hyphenated(start, stop):
        return False
    after = sentence.tag(stop)
    could_be_noun = sentence[stop] in lemmas(sentence[stop]).get("NOUN", ())
    modifies = after[0] == "N" or (after == "JJ" and sentence.tag(stop + 1)[0] == "N")
    modifies |= could_be_noun and sentence.tag(start) == "NN" and after in ("JJ", "VBP")
    return (
        not modifies and after not in ("POS", "CD", "VB") and sentence[stop] not in ("of", "'", "/")
    )


def _phrase_start(sentence: Sentence, place: int) -> int:
    """The first of the modifiers before a noun."""
    for first in range(place, max(0, place - 12), -1):
        tag, before = sentence.tag(first - 1), sentence.tag(first - 2)
        is_participle = tag in ("VBG", "VBN") and before in ("DT", "JJ", "PRP$", "CD")
        is_list = sentence[first - 1] in ("and", ",") and before == sentence.tag(first) == "JJ"
        is_degree = tag == "RB" and sentence.tag(first) == "JJ" and before == "DT"
        is_joined = (
            sentence.joined(first - 1) or sentence.joined(first) or sentence.joined(first - 2)
        )
        if not (tag in ("JJ", "NN", "NNP") or is_participle or is_list or is_degree or is_joined):
            return first
    return max(0, place - 12)


def _is_counted(sentence: Sentence, opening: int, noun: int) -> bool:
    """Whether something before the noun fixes its number, or the phrase is one of several."""
    before = sentence[opening - 1]
    if (
        before in BE
        or before in _NEED_A_PLURAL
        or before in _COUNTING
        or before in ("'s", "what", "all", "both", "half")
    ):
        return True
    if (
        sentence.tag(opening - 1) in ("CD", "JJS", "JJR", "CC", "NNS", "WDT", "WRB")
        and before not in _CLAUSE_OPENERS
    ):
        return True
    return not _COUNTING.isdisjoint(sentence.lower[opening:noun])


def _determiner(
    sentence: Sentence, first: int, noun: int, present: bool, to_plural: bool, entry: Entry
) -> list[Edit] | None:
    """The edits that the start of the phrase needs, or None if the noun must stay."""
    word, leading = sentence[first - 1], entry.partner if first == noun else sentence.written(first)
    if not present:
        # Headlines drop their articles, and a noun before the head may be a misread verb.
        is_prose = sentence[_rest_of_sentence(sentence, noun).stop] in (".", "!", "?")
        is_simple = all(sentence.tag(place) == "JJ" for place in range(first, noun))
        is_prose &= word != "." or sentence.is_capitalised(first)  # not after an abbreviation
        if to_plural or not is_prose or not is_simple or sentence.tag(first - 1) in ("IN", "TO"):
            return None
        here, opens = sentence.start(first), sentence.is_capitalised(first)
        article = article_for(leading)
        inserted = Edit(here, here, "", f"{article.title() if opens else article} ", "grammar")
        lowered = Edit(
            here, sentence.end(first), sentence.written(first), leading.lower(), "grammar"
        )
        return [inserted, lowered] if opens else [inserted]
    if word in ("a", "an"):
        if not to_plural or not sentence.gap(first).isspace() or "\x1f" in sentence.gap(first):
            return None
        begins, ends = sentence.start(first - 1), sentence.start(first)
        removed = Edit(begins, ends, sentence.text[begins:ends], "", "grammar")
        if not sentence.is_capitalised(first - 1) or sentence.is_capitalised(first):
            return [removed]
        raised = leading[0].upper() + leading[1:]
        return [
            removed,
            Edit(ends, sentence.end(first), sentence.written(first), raised, "grammar"),
        ]
    if to_plural and is_uncountable(sentence[noun]) and entry.source != "listed":
        return None
    if agreeing := (_AGREEING if to_plural else _SINGULAR).get(word):
        return [sentence.edit(first - 1, first, agreeing)]
    return [] if word in POSSESSIVES - {"their", "our"} or word in ("the", "'s") else None


def _verb(sentence: Sentence, opening: int, stop: int, to_plural: bool) -> list[Edit] | None:
    """The edit that the noun's verb needs, or None if the sentence is too hard to keep right."""
    rest = _rest_of_sentence(sentence, stop)
    before = sentence.tag(opening - 1)
    if sentence[stop + (sentence[stop] == ",")] in _RELATIVES or (
        sentence[opening - 1] in ("do", "does", "has", "have")
        and sentence.starts_sentence(opening - 1)
    ):
        return None
    opens_clause = sentence[opening - 1] in _CLAUSE_OPENERS or before in (".", "RB")
    if not opens_clause and before[0] not in "VIT":
        return None
    follows_verb = before[0] == "V" and before != "VBG" and sentence.tag(stop) in _FINITE
    if not opens_clause and not follows_verb:  # an object
        in_subject = sentence[stop] in ("and", "or", ",") and any(
            sentence.tag(n) in _FINITE for n in rest
        )
        return (
            None
            if in_subject or not {"it", "them", "they"}.isdisjoint(sentence[n] for n in rest)
            else []
        )
    if sentence[opening - 1] == "," or any(sentence[place] in _REFER_BACK for place in rest):
        return None
    verbs = [place for place in rest if sentence.tag(place) in _FINITE]
    between = range(stop, verbs[0] if verbs else rest.stop)
    if len(verbs) > 1 or any(
        sentence.tag(n) in ("CC", "WP", "WDT", "PRP", "VB", "VBN") or sentence[n] in (",", "that")
        for n in between
    ):
        return None
    if not verbs:  # a caption, such as "A man playing a guitar"
        return (
            []
            if sentence.starts_sentence(opening)
            and sentence.tag(stop) in ("VBG", "IN", ".")
            and not _hides_a_verb(sentence, rest)
            else None
        )
    return _agreed(sentence, verbs[0], rest, to_plural)


def _agreed(sentence: Sentence, place: int, rest: range, to_plural: bool) -> list[Edit] | None:
    verb, tag = sentence[place], sentence.tag(place)
    complement = place + 1 + (sentence.tag(place + 1) == "RB")
    if verb in BE and sentence.tag(complement + (sentence.tag(complement) == "JJ")) in (
        "DT",
        "NN",
        "NNS",
        "PRP$",
        "CD",
    ):
        return None  # "the man is a doctor"
    if any(sentence.tag(n - 1) == "CC" and _hides_a_verb(sentence, range(n, n + 1)) for n in rest):
        return None
    ours, theirs = (_AGREEING, _SINGULAR) if to_plural else (_SINGULAR, _AGREEING)
    if verb in theirs or (verb not in ours and tag == ("VBP" if to_plural else "VBZ")):
        return None  # it did not agree before, so it is not this noun's verb
    new = ours.get(verb)
    if not new and tag in ("VBZ", "VBP"):
        found = forms(lemmas(verb).get("VERB", ("",))[0]).get("VBP" if to_plural else "VBZ")
        if not found:
            return None
        new = found[0]
    if new and "’" in sentence.written(place):
        new = new.replace("'", "’")
    return [sentence.edit(place, place + 1, new)] if new else []


def _hides_a_verb(sentence: Sentence, places: range) -> bool:
    """Whether a word that was not taken for a finite verb could be one."""
    return any(
        sentence.tag(n) in ("NNS", "VB")
        and "VERB" in lemmas(sentence[n])
        and sentence.tag(n - 1)[0] in "NC"
        for n in places
    )


def _rest_of_sentence(sentence: Sentence, start: int) -> range:
    ends = (n for n in range(start, start + _REACH) if sentence[n] in ("", ".", "!", "?", ";"))
    return range(start, next(ends, start + _REACH))
