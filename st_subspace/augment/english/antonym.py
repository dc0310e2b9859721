"""Opposites, in the word class, the form and the sense that the text has."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile

from st_subspace.augment.english.sentence import BE, Sentence
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Answer, Blank, Choice, Doubt, blank
from st_subspace.augment.text.lookup import (
    Entry,
    PairTable,
    builtin_lists,
    builtin_table,
    listed_pairs,
)
from st_subspace.augment.text.tokens import Tokens
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

_OR = "|"  # between a word's several opposites
_VERB_TAGS = ("VB", "VBP", "VBZ", "VBD", "VBN", "VBG")
_BEFORE_A_NOUN = ("DT", "JJ", "PRP$")
_PARTICLES = word_set("up down out off away back over apart about")
# Their opposites take another preposition: one sells to someone, and buys from them.
_DIRECTED = word_set("buy sell win lose agree disagree import export arrive depart")
_BEFORE_OTHER_SENSES = word_set("from into on onto for asleep that above below behind as")
_OF_PEOPLE = ("er", "or", "ist", "ian", "man", "men", "ent", "ant", "ess")
_LIVING = word_set("""
    man woman men women people person boy girl child children lady gentleman guy couple adult
    folk male female brother sister son daughter dog cat horse animal bird tree age generation
""")
_EXPRESSIONS = word_set("""
    high_school high_court hot_dog hot_dogs hot_tub hot_air white_house as_long so_long no_longer
    how_long how_old years_old year_old months_old long_as long_been long_ago before_long short_of
    fast_food cold_war middle_east far_as so_far by_far how_far at_best good_luck good_morning
    good_night good_at had_better public_relations prime_minister real_estate big_deal small_talk
    right_now wide_open early_on high_five open_fire opened_fire opens_fire open_source close_to
    closer_to hard_drive hard_disk soft_drink best_friend black_hole black_box black_friday
    black_market white_wine top_of bottom_of dry_cleaning at_large last_resort full_time full_of
    private_sector foreign_minister foreign_ministry interior_minister interior_ministry
    heavy_metal old_fashioned older_than late_night natural_gas new_year low_key super_bowl
    wet_suit wet_suits plead_guilty pleads_guilty pleaded_guilty as_late as_early how_fast
    deep_in active_duty the_public be_true come_true old_friend old_friends my_late his_late
    her_late the_late not_impossible
""")

# All in nats.
_SAFE_LIMIT, _LIMIT = 7.5, 6.0  # on the whole misfit: for a word with one main sense, and others
_SLOT_LIMIT = 7.0  # on how much less likely the new word is than the old
_NEIGHBOUR_LIMIT = 3.5  # on how much less likely it makes the word beside it


def table(pairs: PairTable, can_ask: bool) -> PairTable:
    """With a model to choose, a word has all its opposites, and words of several senses join."""
    entries = list(pairs.entries.values())
    if not can_ask or pairs is not builtin_table("antonym"):
        return PairTable(_inflected(entries))
    for word, _, partners in listed_pairs(builtin_lists("antonym")["checked"]):
        entries += [Entry(word, one, word < one, "listed") for one in partners.split(",")]
    by_word: dict[str, dict[str, Entry]] = {}
    for entry in _inflected(entries):
        by_word.setdefault(entry.word, {}).setdefault(entry.partner, entry)
    return PairTable(
        next(iter(own.values()))._replace(partner=_OR.join(own)) for own in by_word.values()
    )


def _inflected(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, and their comparatives and verb forms where both words have them."""
    derived = []
    for entry in entries:
        is_verb = entry.word.startswith("to ")
        word, partner = (one.removeprefix("to ") for one in entry[:2])
        if not is_verb:
            yield entry
        is_noun = usual_tags().get(word) == "NN" and usual_tags().get(partner) != "JJ"
        for tag in _VERB_TAGS if is_verb else ("JJR", "JJS", "NNS" * is_noun):
            if tag in forms(word) and tag in forms(partner):
                new = entry.partner if is_verb else forms(partner)[tag][0]
                derived.append(entry._replace(word=forms(word)[tag][0], partner=new))
    yield from derived


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    if _is_name(sentence, start, stop) or sentence.is_hyphenated(start, stop):
        return None
    if sentence.can_ask:
        found = [_form(sentence, start, partner) for partner in entry.partner.split(_OR)]
    else:
        found = [_by_rules(sentence, start, stop, entry.partner)]
    words = list(dict.fromkeys(filter(None, found)))
    # "black and white" would only change its order.
    if not words or sentence[start - 2] in words or sentence[stop + 1] in words:
        return None
    changes = [sentence.change(start, stop, entry, new) for new in words]
    if not sentence.can_ask:
        return changes[0]
    return fittest(sentence, start, stop, changes, is_safe=entry.word in _safe_words())


@cache
def _safe_words() -> frozenset[str]:
    return frozenset(table(builtin_table("antonym"), can_ask=False).entries)


def _is_name(sentence: Sentence, start: int, stop: int) -> bool:
    """A capitalised adjective that is the subject of a verb is a name too: "Young scored"."""
    if sentence.is_name(start) or sentence.in_a_name(start, stop):
        return True
    if not sentence.is_capitalised(start) or usual_tags().get(sentence[start]) != "JJ":
        return False
    later = stop + (sentence.usual(stop) == "RB")
    tag = sentence.usual(later)
    # A participle may belong to the noun after it: "Hot baked potatoes".
    is_past = tag in ("VBD", "VBN") and sentence.usual(later + 1) not in ("NN", "NNS")
    is_subject = is_past or tag in ("VBZ", "MD", "POS") or sentence[later] in ("said", "had", "was")
    is_described = sentence[later] == "," and sentence.usual(later + 1) in ("WP", "CD", "DT")
    return sentence.starts_sentence(start) and (is_subject or is_described)


def _form(sentence: Sentence, place: int, partner: str) -> str | None:
    """A verb in the form of the word that it replaces, if that can be a verb here."""
    if not partner.startswith("to "):
        return partner
    word, tag = sentence[place], sentence.tag(place)
    tags = [
        one
        for lemma in lemmas(word).get("VERB", ())
        for one in _VERB_TAGS
        if word in forms(lemma).get(one, ())
    ]
    may_be_verb = word.endswith(("ed", "ing")) and sentence.tag(place - 1) not in _BEFORE_A_NOUN
    if not tags or not (tag in _VERB_TAGS or may_be_verb) or _is_directed(sentence, place):
        return None
    tag = tag if tag in tags else tags[0]  # "rose" can only be a past tense
    return next(iter(forms(partner.removeprefix("to ")).get(tag, ())), None)


def _by_rules(sentence: Sentence, start: int, stop: int, partner: str) -> str | None:
    """With no model to ask, any sign of another sense leaves the word alone."""
    word, tag = sentence[start], sentence.tag(start)
    if not _EXPRESSIONS.isdisjoint((f"{sentence[start - 1]} {word}", f"{word} {sentence[stop]}")):
        return None
    if partner.startswith("to "):
        return _form(sentence, start, partner) if _is_plain_verb(sentence, start) else None
    usual = usual_tags().get(word, "JJ")
    is_noun_here = (
        usual[0] == "J" and sentence.tag(start - 1) == "DT" and sentence.tag(stop)[0] not in "NJV"
    )
    is_noun_here &= sentence[stop] not in (",", "and", "or")
    if tag[0] != usual[0] or is_noun_here or sentence[stop] in _PARTICLES - {"about"}:
        return None
    if partner in ("young", "younger", "youngest"):
        return _for_things(sentence, stop, partner)
    return partner


def _for_things(sentence: Sentence, place: int, young: str) -> str | None:
    """Only the living are young. With no noun to follow, it is unknown which is meant."""
    phrase = list(takewhile(lambda n: sentence.tag(n)[0] in "JN", range(place, place + 4)))
    if any(sentence[n].removesuffix("s") in _LIVING for n in phrase) or sentence[place - 3] in (
        "he",
        "she",
        "i",
    ):
        return young
    is_person = any(sentence[n].removesuffix("s").endswith(_OF_PEOPLE) for n in phrase)
    is_thing = phrase and sentence.tag(phrase[-1]) in ("NN", "NNS") and not is_person
    return young.replace("young", "new") if is_thing else None


def _is_plain_verb(sentence: Sentence, place: int) -> bool:
    tag, after = sentence.tag(place), sentence[place + 1]
    is_adjective = tag in ("VBN", "VBG") and sentence.tag(place - 1) in _BEFORE_A_NOUN
    # "to" leads to a verb or an idiom ("rose to fame"), unless an amount follows.
    takes_to = after == "to" and not any(sentence.tag(place + n) == "CD" for n in (2, 3))
    has_particle = after in _PARTICLES or sentence[place + 2] in _PARTICLES - {"over", "about"}
    if tag not in _VERB_TAGS or is_adjective or takes_to or has_particle:
        return False
    if after == "in" and sentence.tag(place + 2) == "NN" and sentence.tag(place + 3)[0] != "N":
        return False  # a noun with no article: "fell in love"
    if after in _BEFORE_OTHER_SENSES or (tag == "VB" and sentence[place - 1] in BE):
        return False
    ends_clause = sentence.tag(place + 1) == "." and sentence.tag(place - 1)[0] == "N"
    return not (sentence[place] == "open" and ends_clause)  # "keep the shops open"


def _is_directed(sentence: Sentence, place: int) -> bool:
    clause = takewhile(
        lambda n: sentence.tag(n) not in (".", "CC") or sentence[n] == "$",
        range(place + 1, place + 8),
    )
    lemma = lemmas(sentence[place]).get("VERB", ("",))[0]
    return lemma in _DIRECTED and any(sentence[n] in ("to", "from") for n in clause)


def fittest(
    tokens: Tokens, start: int, stop: int, changes: Sequence[Change], is_safe: bool
) -> Doubt:
    """Three things count against an opposite.

    It is less likely than the old word in its place. It is unlikely in "hard or ___", said in
    that place, which shows another sense. Or it makes a neighbour unlikely, which shows an idiom.
    """
    text, limit = tokens.text, _SAFE_LIMIT if is_safe else _LIMIT
    first, last, old, _, _ = changes[0].edits[0]
    words = tuple(change.edits[0].new for change in changes)
    slot = blank(text, first, last, [old])
    contrast = Blank(f"{slot.before}{old} or ", slot.after, tuple(map(str.lower, words)))
    slots = [blank(text, first, last, [c.edits[0].new], c.edits) for c in changes]

    def choose(answers: list[Answer]) -> Choice:
        contrasts, (before,), *after = answers
        # Half weight, since the facts of a sentence count against a right opposite too.
        misfits = {
            n: max(before - new, 0) / 2 - contrasts[n]
            for n, (new,) in enumerate(after)
            if before - new <= _SLOT_LIMIT and -contrasts[n] <= limit
        }
        if not misfits:
            return None
        best = min(misfits, key=lambda n: misfits[n] - after[n][0])
        room = min(limit - misfits[best], _NEIGHBOUR_LIMIT)
        return _unless_idiom(tokens, (start - 1, stop), changes[best], room) if room > 0 else None

    return Doubt([contrast, slot, *slots], choose)


def _unless_idiom(tokens: Tokens, neighbours: Sequence[int], change: Change, room: float) -> Choice:
    edited = {edit.start for edit in change.edits}
    places = [n for n in neighbours if tokens[n].isalpha() and tokens.start(n) not in edited]
    blanks = [
        blank(tokens.text, tokens.start(n), tokens.end(n), [tokens.written(n)], edits)
        for n in places
        for edits in ((), change.edits)
    ]

    def settle(answers: list[Answer]) -> Change | None:
        pairs = zip(answers[::2], answers[1::2], strict=True)
        return change if all(old[0] - new[0] <= room for old, new in pairs) else None

    return Doubt(blanks, settle) if blanks else change
