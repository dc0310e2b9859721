"""Gendered nouns, titles, pronouns and first names."""

from st_subspace.augment.edits import Change
from st_subspace.augment.english.pronouns import owns_what_follows
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.pairs import Entry, builtin_lists
from st_subspace.texts import word_set
from st_subspace.words.lexicon import lemmas, usual_tags

PRONOUNS = [
    Entry(word, partner, forward, "grammar")
    for forward, pairs in (
        (True, {"he": "she", "him": "her", "his": "her", "himself": "herself"}),
        (False, {"she": "he", "her": "his", "hers": "his", "herself": "himself"}),
    )
    for word, partner in pairs.items()
]
_PRONOUN_WORDS = frozenset(entry.word for entry in PRONOUNS)
_TITLES = word_set("mr mrs ms miss")
_ADDRESSED = word_set(
    "mom mum dad mommy mummy daddy mama papa grandma grandpa granny mother father sir madam"
)
_ALSO_NAMES = word_set(
    "king kings queen queens prince duke lord lady lion lions brothers sons cowboys"
)
_PREFIXES = word_set("ex step great half grand co then all non")
_SUFFIXES = (("in", "-", "law"), ("to", "-", "be"))
_EXPRESSIONS = word_set("""
    oh_boy oh_man mother_tongue mother_nature mother_earth sister_company sister_city sister_ship
    queen_bee drag_queen king_size queen_size best_man sea_lion sea_lions mountain_lion lady_bug
    father_christmas cowboy_hat cowboy_boots cowboy_hats boy_scout boy_scouts girl_scout girl_scouts
    guitar_hero prince_charming man_page man_pages con_man
""")


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Change | None:
    word = sentence[start]
    if word in _PRONOUN_WORDS:
        return _pronoun(sentence, start, entry)
    if entry.word.istitle() and not sentence.is_capitalised(start):
        return None
    if word in _TITLES or (entry.word.istitle() and not word.endswith(("man", "men"))):
        return _title_or_name(sentence, start, stop, entry)
    if _in_compound(sentence, start, stop) or _is_name(sentence, start, stop, entry):
        return None
    if not _EXPRESSIONS.isdisjoint((f"{sentence[start - 1]} {word}", f"{word} {sentence[stop]}")):
        return None
    takes_object = sentence[stop] in ("the", "a", "an", "your", "up")
    if (
        takes_object
        and "VERB" in lemmas(word)
        and (sentence.tag(start)[0] == "V" or sentence.starts_sentence(start))
    ):
        return None  # "man the pumps"
    return sentence.change(start, stop, entry, entry.partner)


def _pronoun(sentence: Sentence, place: int, entry: Entry) -> Change | None:
    word, new = sentence[place], entry.partner
    is_either = sentence[place - 2] == "s" and sentence[place - 1] in ("/", ")")  # "s/he"
    if is_either or sentence.is_hyphenated(place, place + 1):
        return None
    if word in ("her", "his") and not owns_what_follows(sentence, place):
        new = "him" if word == "her" else "hers"
    # A text's masculine pronouns change together or not at all, and so do its feminine ones.
    edit = sentence.edit(place, place + 1, new, entry.source)
    return Change("he" if entry.forward else "she", entry.forward, 1.0, (edit,))


def _title_or_name(sentence: Sentence, start: int, stop: int, entry: Entry) -> Change | None:
    if sentence[start] in _TITLES:
        name = stop + (sentence[stop] == ".")
        is_used = sentence.is_capitalised(name) and sentence.usual(start - 1) != "CD"
        is_used &= not sentence.written(start).isupper() or sentence.written(name).isupper()
        if sentence[start] == "miss":
            is_used &= name == stop and sentence.is_capitalised(start) and sentence.is_name(name)
    else:
        is_used = not sentence.is_name(start - 1) and not sentence.is_hyphenated(start, stop)
        if sentence[start] in usual_tags() and not sentence.is_name(start):  # "Mark the page"
            is_used &= sentence.tag(stop) in ("VBZ", "VBD", "MD", "POS", "CC", "NNP")
    if not is_used:
        return None
    return sentence.change(start, stop, entry, entry.partner)._replace(
        key="he" if entry.forward else "she"
    )


def _in_compound(sentence: Sentence, start: int, stop: int) -> bool:
    if sentence.joined(start - 1) and sentence[start - 2] not in _PREFIXES:
        return True
    return sentence.joined(stop) and tuple(sentence.lower[stop + 1 : stop + 4]) not in _SUFFIXES


def _is_name(sentence: Sentence, start: int, stop: int, entry: Entry) -> bool:
    if not sentence.is_capitalised(start):
        return False
    if sentence.in_a_name(start, stop):
        return True
    if sentence.is_headline:
        return sentence[start] in _ALSO_NAMES and sentence[start - 1] not in (
            "the",
            "a",
            "my",
            "your",
        )
    return (
        sentence.is_name(start)
        and sentence[start] not in _ADDRESSED
        and not entry.word[0].isupper()
    )


def first_names() -> list[Entry]:
    """US first names, paired by popularity, less those of both genders, places and months."""
    lists = builtin_lists("first_names")
    male, female = lists["male"].split(), lists["female"].split()
    unclear = _NOT_ONLY_NAMES | (set(male) & set(female))
    male = [name for name in male if name not in unclear]
    female = [name for name in female if name not in unclear]
    return [
        Entry(word, partner, word == pair[0], "listed")
        for pair in zip(male, female, strict=False)
        for word, partner in (pair, pair[::-1])
    ]


_NOT_ONLY_NAMES = word_set("""
    April May June Austin Dakota Virginia Georgia Sydney Madison Victoria Christian Chad Israel
    Dallas Jesus Jackson Charlotte Alexandria Savannah Sierra Cheyenne Carolina
""")
