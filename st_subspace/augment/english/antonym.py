"""Replace words by their opposites, keeping the word class, inflection and sense."""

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

_SEPARATOR = "|"  # between a word's several opposites
_VERB_TAGS = ("VB", "VBP", "VBZ", "VBD", "VBN", "VBG")
_BEFORE_A_NOUN = ("DT", "JJ", "PRP$")
_PARTICLES = word_set("up down out off away back over apart about")
# Their opposites take another preposition: one sells to someone, and buys from them.
_DIRECTED = word_set("buy sell win lose agree disagree import export arrive depart")
_BEFORE_OTHER_SENSES = word_set("from into on onto for asleep that above below behind as")
_PERSON_ENDINGS = ("er", "or", "ist", "ian", "man", "men", "ent", "ant", "ess")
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

# Limits on log-probabilities, in nats. `_best_fitting` explains the misfit.
_MAX_MISFIT = 6.0
_MAX_SINGLE_SENSE_MISFIT = 7.5
_MAX_WORD_DROP = 7.0  # how much less likely the new word may be than the old
_MAX_NEIGHBOUR_DROP = 3.5  # how much less likely it may make the word beside it


def table(pairs: PairTable, has_masked_model: bool) -> PairTable:
    """Return the antonym table with inflected forms added.

    If a masked language model can choose (`has_masked_model`), the built-in table also gets words
    with several senses, and each entry lists all of its word's opposites, joined by "|".
    """
    entries = list(pairs.entries.values())
    if not has_masked_model or pairs is not builtin_table("antonym"):
        return PairTable(_with_inflections(entries))
    for word, _, partners in listed_pairs(builtin_lists("antonym")["checked"]):
        entries += [
            Entry(word, partner, word < partner, "listed") for partner in partners.split(",")
        ]
    by_word: dict[str, dict[str, Entry]] = {}
    for entry in _with_inflections(entries):
        by_word.setdefault(entry.word, {}).setdefault(entry.partner, entry)
    return PairTable(
        next(iter(opposites.values()))._replace(partner=_SEPARATOR.join(opposites))
        for opposites in by_word.values()
    )


def _with_inflections(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield the entries, then the comparatives, plurals and verb forms that both words have."""
    derived = []
    for entry in entries:
        is_verb = entry.word.startswith("to ")
        word, partner = (text.removeprefix("to ") for text in entry[:2])
        if not is_verb:
            yield entry
        is_noun = usual_tags().get(word) == "NN" and usual_tags().get(partner) != "JJ"
        other_tags = ("JJR", "JJS", "NNS") if is_noun else ("JJR", "JJS")
        for tag in _VERB_TAGS if is_verb else other_tags:
            if tag in forms(word) and tag in forms(partner):
                new = entry.partner if is_verb else forms(partner)[tag][0]
                derived.append(entry._replace(word=forms(word)[tag][0], partner=new))
    yield from derived


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    """Replace the word by its opposite, unless it is in a name or seems to have another sense."""
    if _is_name(sentence, start, stop) or sentence.is_hyphenated(start, stop):
        return None
    if sentence.has_masked_model:
        opposites = [
            _matching_form(sentence, start, partner) for partner in entry.partner.split(_SEPARATOR)
        ]
    else:
        opposites = [_opposite_by_rules(sentence, start, stop, entry.partner)]
    words = list(dict.fromkeys(filter(None, opposites)))
    # "black and white" would only change its order.
    if not words or sentence[start - 2] in words or sentence[stop + 1] in words:
        return None
    changes = [sentence.change(start, stop, entry, new) for new in words]
    if not sentence.has_masked_model:
        return changes[0]
    return _best_fitting(
        sentence, start, stop, changes, has_single_sense=entry.word in _single_sense_words()
    )


@cache
def _single_sense_words() -> frozenset[str]:
    """Return the built-in words that have one main sense, and so can change without a model."""
    return frozenset(table(builtin_table("antonym"), has_masked_model=False).entries)


def _is_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word is in a name, or is an adjective used as a name: "Young scored"."""
    if sentence.is_name(start) or sentence.in_a_name(start, stop):
        return True
    if not sentence.is_capitalised(start) or usual_tags().get(sentence[start]) != "JJ":
        return False
    later = stop + (sentence.usual_tag(stop) == "RB")
    tag = sentence.usual_tag(later)
    # A participle may belong to the noun after it: "Hot baked potatoes".
    is_past = tag in ("VBD", "VBN") and sentence.usual_tag(later + 1) not in ("NN", "NNS")
    is_subject = is_past or tag in ("VBZ", "MD", "POS") or sentence[later] in ("said", "had", "was")
    is_described = sentence[later] == "," and sentence.usual_tag(later + 1) in ("WP", "CD", "DT")
    return sentence.starts_sentence(start) and (is_subject or is_described)


def _matching_form(sentence: Sentence, index: int, partner: str) -> str | None:
    """Return `partner`, inflected like the word at `index` if it is a verb (listed as "to win").

    Return None if that word is no verb here, or its opposite would need another preposition.
    """
    if not partner.startswith("to "):
        return partner
    word, tag = sentence[index], sentence.tag(index)
    tags = [
        verb_tag
        for lemma in lemmas(word).get("VERB", ())
        for verb_tag in _VERB_TAGS
        if word in forms(lemma).get(verb_tag, ())
    ]
    may_be_verb = word.endswith(("ed", "ing")) and sentence.tag(index - 1) not in _BEFORE_A_NOUN
    if not tags or not (tag in _VERB_TAGS or may_be_verb) or _is_directed(sentence, index):
        return None
    tag = tag if tag in tags else tags[0]  # "rose" can only be a past tense
    return next(iter(forms(partner.removeprefix("to ")).get(tag, ())), None)


def _opposite_by_rules(sentence: Sentence, start: int, stop: int, partner: str) -> str | None:
    """Return the opposite without asking a model, or None at any sign of another sense."""
    word, tag = sentence[start], sentence.tag(start)
    if not _EXPRESSIONS.isdisjoint((f"{sentence[start - 1]} {word}", f"{word} {sentence[stop]}")):
        return None
    if partner.startswith("to "):
        return _matching_form(sentence, start, partner) if _is_plain_verb(sentence, start) else None
    usual = usual_tags().get(word, "JJ")
    is_noun_here = (
        usual[0] == "J" and sentence.tag(start - 1) == "DT" and sentence.tag(stop)[0] not in "NJV"
    )
    is_noun_here &= sentence[stop] not in (",", "and", "or")
    if tag[0] != usual[0] or is_noun_here or sentence[stop] in _PARTICLES - {"about"}:
        return None
    if partner in ("young", "younger", "youngest"):
        return _young_or_new(sentence, stop, partner)
    return partner


def _young_or_new(sentence: Sentence, index: int, young: str) -> str | None:
    """Choose the opposite of "old" by the noun phrase at `index`: "young man", but "new car".

    `young` is "young", "younger" or "youngest". Return None if the phrase does not settle it.
    """
    phrase = list(takewhile(lambda other: sentence.tag(other)[0] in "JN", range(index, index + 4)))
    singulars = [sentence[other].removesuffix("s") for other in phrase]
    if not _LIVING.isdisjoint(singulars) or sentence[index - 3] in ("he", "she", "i"):
        return young
    is_person = any(word.endswith(_PERSON_ENDINGS) for word in singulars)
    is_thing = phrase and sentence.tag(phrase[-1]) in ("NN", "NNS") and not is_person
    return young.replace("young", "new") if is_thing else None


def _is_plain_verb(sentence: Sentence, index: int) -> bool:
    """Return whether the word is a verb here, with no sign of a phrasal verb or an idiom."""
    tag, after = sentence.tag(index), sentence[index + 1]
    is_adjective = tag in ("VBN", "VBG") and sentence.tag(index - 1) in _BEFORE_A_NOUN
    # "to" leads to a verb or an idiom ("rose to fame"), unless an amount follows.
    takes_to = after == "to" and not any(sentence.tag(index + offset) == "CD" for offset in (2, 3))
    has_particle = after in _PARTICLES or sentence[index + 2] in _PARTICLES - {"over", "about"}
    if tag not in _VERB_TAGS or is_adjective or takes_to or has_particle:
        return False
    if after == "in" and sentence.tag(index + 2) == "NN" and sentence.tag(index + 3)[0] != "N":
        return False  # a noun with no article: "fell in love"
    if after in _BEFORE_OTHER_SENSES or (tag == "VB" and sentence[index - 1] in BE):
        return False
    ends_clause = sentence.tag(index + 1) == "." and sentence.tag(index - 1)[0] == "N"
    return not (sentence[index] == "open" and ends_clause)  # "keep the shops open"


def _is_directed(sentence: Sentence, index: int) -> bool:
    """Return whether a verb such as "sell" has a "to" or "from" that its opposite cannot take."""
    clause = takewhile(
        lambda other: sentence.tag(other) not in (".", "CC") or sentence[other] == "$",
        range(index + 1, index + 8),
    )
    lemma = lemmas(sentence[index]).get("VERB", ("",))[0]
    return lemma in _DIRECTED and any(sentence[other] in ("to", "from") for other in clause)


def _best_fitting(
    tokens: Tokens, start: int, stop: int, changes: Sequence[Change], has_single_sense: bool
) -> Doubt:
    """Ask the masked language model which opposite fits best, and drop it if it fits badly.

    An opposite's misfit adds up how unlikely it is in "<old word> or ___", which shows another
    sense, and how much less likely it is than the old word. It is also dropped if it makes a
    neighbouring word unlikely, which shows an idiom.
    """
    text, limit = tokens.text, _MAX_SINGLE_SENSE_MISFIT if has_single_sense else _MAX_MISFIT
    first, last, old, _, _ = changes[0].edits[0]
    words = tuple(change.edits[0].new for change in changes)
    old_blank = blank(text, first, last, [old])
    contrast = Blank(f"{old_blank.before}{old} or ", old_blank.after, tuple(map(str.lower, words)))
    new_blanks = [
        blank(text, first, last, [change.edits[0].new], change.edits) for change in changes
    ]

    def choose(answers: list[Answer]) -> Choice:
        contrast_fits, (old_fit,), *new_answers = answers
        new_fits = [answer[0] for answer in new_answers]
        misfits = {}
        for choice, new_fit in enumerate(new_fits):
            drop = old_fit - new_fit
            if drop <= _MAX_WORD_DROP and -contrast_fits[choice] <= limit:
                # The drop counts half, because even a correct opposite is less likely than
                # the word that the sentence was written for.
                misfits[choice] = max(drop, 0) / 2 - contrast_fits[choice]
        if not misfits:
            return None
        best = min(misfits, key=lambda choice: misfits[choice] - new_fits[choice])
        max_drop = min(limit - misfits[best], _MAX_NEIGHBOUR_DROP)
        if max_drop > 0:
            return _unless_idiom(tokens, (start - 1, stop), changes[best], max_drop)
        return None

    return Doubt([contrast, old_blank, *new_blanks], choose)


def _unless_idiom(
    tokens: Tokens, neighbours: Sequence[int], change: Change, max_drop: float
) -> Choice:
    """Keep `change` unless it lowers a neighbour's log-probability by more than `max_drop`."""
    edited = {edit.start for edit in change.edits}
    indices = [
        index
        for index in neighbours
        if tokens[index].isalpha() and tokens.start(index) not in edited
    ]
    blanks = [
        blank(tokens.text, tokens.start(index), tokens.end(index), [tokens.written(index)], edits)
        for index in indices
        for edits in ((), change.edits)
    ]

    def settle(answers: list[Answer]) -> Change | None:
        pairs = zip(answers[::2], answers[1::2], strict=True)
        return change if all(old[0] - new[0] <= max_drop for old, new in pairs) else None

    return Doubt(blanks, settle) if blanks else change
