"""Opposites, in the word class and the form that the text has."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from st_subspace.augment.edits import Change
from st_subspace.augment.english.sentence import BE, Sentence
from st_subspace.augment.pairs import Entry
from st_subspace.texts import word_set
from st_subspace.words.lexicon import forms, lemmas, usual_tags

_VERB_TAGS = ("VB", "VBP", "VBZ", "VBD", "VBN", "VBG")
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


def inflected(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, and their comparatives and verb forms where both words have them."""
    derived = []
    for entry in entries:
        is_verb = entry.word.startswith("to ")
        word, partner = (one.removeprefix("to ") for one in entry[:2])
        if not is_verb:
            yield entry
        for tag in (
            _VERB_TAGS if is_verb else ("JJR", "JJS", "NNS" * (usual_tags().get(word) == "NN"))
        ):
            if tag in forms(word) and tag in forms(partner):
                new = entry.partner if is_verb else forms(partner)[tag][0]
                derived.append(entry._replace(word=forms(word)[tag][0], partner=new))
    yield from derived


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Change | None:
    word, tag = sentence[start], sentence.tag(start)
    if (
        sentence.is_name(start)
        or sentence.in_a_name(start, stop)
        or sentence.is_hyphenated(start, stop)
    ):
        return None
    if not _EXPRESSIONS.isdisjoint((f"{sentence[start - 1]} {word}", f"{word} {sentence[stop]}")):
        return None
    new = _verb(sentence, start, entry) if entry.partner.startswith("to ") else entry.partner
    if not new:
        return None
    if not entry.partner.startswith("to "):
        usual = usual_tags().get(word, "JJ")
        is_noun_here = (
            usual[0] == "J"
            and sentence.tag(start - 1) == "DT"
            and sentence.tag(stop)[0] not in "NJV"
        )
        is_noun_here &= sentence[stop] not in (",", "and", "or")
        if tag[0] != usual[0] or is_noun_here or sentence[stop] in _PARTICLES - {"about"}:
            return None
    if new in ("young", "younger", "youngest") and not (new := _for_things(sentence, stop, new)):
        return None
    # "black and white" would only change its order.
    if new in (sentence[start - 2], sentence[stop + 1]):
        return None
    return sentence.change(start, stop, entry, new)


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


def _verb(sentence: Sentence, place: int, entry: Entry) -> str | None:
    tag, after = sentence.tag(place), sentence[place + 1]
    is_adjective = tag in ("VBN", "VBG") and sentence.tag(place - 1) in ("DT", "JJ", "PRP$")
    takes_a_verb = after == "to" and sentence.tag(place + 2) == "VB"
    has_particle = after in _PARTICLES or sentence[place + 2] in _PARTICLES - {"over", "about"}
    if tag not in _VERB_TAGS or is_adjective or takes_a_verb or has_particle:
        return None
    before, lemma = sentence[place - 1], lemmas(sentence[place]).get("VERB", ("",))[0]
    if after in _BEFORE_OTHER_SENSES or (tag == "VB" and before in BE):
        return None
    if (
        sentence[place] == "open"
        and sentence.tag(place + 1) == "."
        and sentence.tag(place - 1)[0] == "N"
    ):
        return None  # "keep the shops open"
    clause = takewhile(
        lambda n: sentence.tag(n) not in (".", "CC") or sentence[n] == "$",
        range(place + 1, place + 8),
    )
    if lemma in _DIRECTED and any(sentence[n] in ("to", "from") for n in clause):
        return None
    if tag in ("VBD", "VBN") and sentence[place] not in forms(lemma).get(tag, ()):
        tag = "VBD" if tag == "VBN" else "VBN"  # "rose" can only be one of them
    return next(iter(forms(entry.partner.removeprefix("to ")).get(tag, ())), None)
