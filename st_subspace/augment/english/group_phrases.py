"""The phrase around a word such as "French" or "black": what it describes, or is a part of."""

import re
from functools import cache

from st_subspace.augment.english import names, origins, places
from st_subspace.augment.english.sentence import BE, POSSESSIVES, Sentence
from st_subspace.augment.text.lookup import (
    GROUP_BUILTINS,
    builtin_groups,
    builtin_lists,
    builtin_table,
)
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

REGIONS = word_set("""
    northern southern eastern western central rural urban modern ancient medieval colonial mainland
    contemporary postwar
""")
DEVOUT = word_set("practising practicing devout observant committed lapsed")
_ONE = word_set("a an one another every each")
_MANY = word_set("these those many most some few several all both two three other")
_DETERMINERS = _ONE | _MANY | POSSESSIVES | word_set("the this that any no")
_PREFIXES = word_set("anti pro non half part ex")
_SUFFIXES = word_set("born owned made led run based majority dominated backed controlled looking")
_MODIFIERS = word_set("born owned based dominated backed controlled speaking")
_NAME_PARTS = word_set("""
    new north south east west latin central native great little british french captain miss saint
    st n s e w air real nazi soviet northern team
""")
_OFFICES = word_set("""
    president prime king queen emperor ambassador chancellor minister foreign senator government
    professor general
""")
_BODIES = word_set("bank university church republic union kingdom museum gulf sea voice battle")
_STANDINGS = word_set("illegal legal undocumented recent new generation")
_LINKS = BE | word_set("""
    's become becomes became look looks looked looking seem seems seemed born raised identify
    identifies identified
""")
_DEGREES = word_set("not n't half part both either neither all also so too very mostly as a")
_PEOPLE = word_set("i you he she we they who someone somebody everyone anyone nobody")
_BEFORE_A_LANGUAGE = word_set("""
    speak speaks spoke spoken speaking learn learns learned learnt learning teach teaches taught
    teaching study studies studied studying fluent broken
""")
_NAMING = word_set("name named called dear thanks gave give told tell asked showed sent handed")
_GREETINGS = word_set("hi hello hey")
_LABELS = word_set("religion faith nationality citizenship origin ethnicity race background")
_MARKS = word_set(". , ; : ! ?") | {""}
_NUMERAL = re.compile("[IVX]{2,}")  # as in "Christian IX"
_LONGEST_PHRASE = 7  # tokens from an adjective to its noun


@cache
def _listed(name: str) -> frozenset[str]:
    return word_set(builtin_lists("group_contexts")[name])


def _singulars(word: str) -> set[str]:
    return {word, word.removesuffix("s"), *lemmas(word).get("NOUN", ())}


def is_group_word(sentence: Sentence, place: int) -> bool:
    entries = (builtin_table(name).entries.get(sentence[place]) for name in GROUP_BUILTINS)
    return any(entry and entry.word[0].isupper() for entry in entries)


def opens_sentences(word: str) -> bool:
    """Whether a capital on this word shows the start of a sentence, and not a name."""
    return usual_tags().get(word, "N")[0] not in "NJ"


def is_in_a_name(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "the French Revolution", "New Mexico" and "Bank of America"."""
    if not sentence.is_capitalised(start):
        return False
    if places.is_part_of_a_longer_name(sentence, start, stop):
        return True
    if _wraps_into_a_name(sentence, start, stop):
        return True
    if names.is_in_a_title(sentence, start) or _NUMERAL.fullmatch(sentence.written(stop)):
        return True
    before = start - 1 - (sentence[start - 1] == "." and len(sentence[start - 2]) < 4)
    if sentence.is_capitalised(before) and "\n" not in sentence.gap(start):
        if sentence[before] in _NAME_PARTS and not is_group_word(sentence, before):
            return True
        if before < start - 1:
            return sentence[before] in ("mr", "mrs", "ms", "dr") or len(sentence[before]) == 1
        is_people = is_group_word(sentence, before) and not sentence[start].startswith("american")
        if sentence.is_name(before) and not is_people and sentence[before] not in DEVOUT:
            return True
    if sentence.is_headline:
        return sentence.is_name(stop) or sentence[stop] == "house"
    if sentence.is_capitalised(stop) and "\n" not in sentence.gap(stop):
        if sentence[stop - 1] == "." and opens_sentences(sentence[stop]):
            return False
        is_described = sentence[stop] in _OFFICES or is_group_word(sentence, stop)
        return not is_described and sentence[stop] != "i" and not sentence.written(stop).isupper()
    if sentence[stop] == "'s" and sentence.is_name(stop + 1) and sentence.is_name(stop + 2):
        return sentence[stop + 1] not in _OFFICES
    owner = start - 2 - (sentence[start - 1] == "the")
    is_body = sentence[owner] in _BODIES and sentence.is_capitalised(owner)
    if sentence[owner + 1] in ("of", "in") and (is_body or sentence.is_name(owner)):
        is_quoted = sentence[stop] in ('"', "”")
        return is_quoted or (sentence[owner + 1] == "of" and sentence[owner] not in _OFFICES)
    return sentence[stop] == "of" and sentence.is_name(stop + 1) and sentence[start][-1] != "s"


def _wraps_into_a_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a line of prose breaks inside a name such as "the French Revolution"."""
    if sentence.gap(start).count("\n") == 1 and sentence.is_capitalised(start - 1):
        is_in_prose = sentence.written(start - 2).islower()
        if is_in_prose and sentence[start - 1] in _NAME_PARTS:
            return True
    if not sentence.is_capitalised(stop) or sentence.gap(stop).count("\n") != 1:
        return False
    is_adjective = usual_tags().get(sentence.written(start)) == "JJ"
    return is_adjective and sentence[start - 1] == "the" and not opens_sentences(sentence[stop])


def is_a_thing(sentence: Sentence, stop: int) -> bool:
    """As "French fries" are."""
    word = sentence[stop - 1]
    if word == "dutch" and sentence[stop - 2] in ("go", "goes", "going", "went", "double"):
        return True
    return any(f"{word} {noun}" in _listed("things") for noun in _singulars(sentence[stop]))


def is_in_a_compound(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "Franco-German" and "French-speaking", but not "anti-French" or "French-born"."""
    if sentence.joined(start - 1) and sentence[start - 2] not in _PREFIXES:
        return True
    if any(sentence[n] == "–" and not sentence.gap(n) for n in (start - 1, stop)):
        return True
    if sentence[stop] == "'s" and sentence.joined(stop + 1):
        return True
    return sentence.joined(stop) and (
        sentence[stop + 1] not in _SUFFIXES or sentence[start] in ("black", "white")
    )


def is_someone(sentence: Sentence, place: int) -> bool:
    """Whether the text uses this word as a person's name, here or elsewhere."""
    if determiner(sentence, place) is not None or not sentence.is_capitalised(place):
        return False
    word = sentence[place]
    for other in range(max(0, place - 200), min(len(sentence), place + 200)):
        if sentence[other] != word or determiner(sentence, other) is not None:
            continue
        before = sentence.lower[max(0, other - 2) : other]
        if not _NAMING.isdisjoint(before[-1:]) or before in (["name", "is"], ["this", "is"]):
            return True
        is_subject = sentence.usual(other + 1) in ("VBD", "VBZ", "MD", "POS")
        has_surname = sentence.is_name(other + 1) and not is_group_word(sentence, other + 1)
        is_greeted = not _GREETINGS.isdisjoint(sentence.lower[max(0, other - 4) : other])
        if word == "christian" and (is_subject or is_greeted or (has_surname and other < place)):
            return True
    return False


def is_a_field(sentence: Sentence, start: int) -> bool:
    """As in "Nationality: French"."""
    return sentence[start - 1] in (":", "is", "-", "|") and sentence[start - 2] in _LABELS


def is_an_address(sentence: Sentence, start: int) -> bool:
    """As in "in Lyon, France", but not in a list of places."""
    if sentence[start - 1] != "," or not sentence.is_name(start - 2):
        return False
    after = start + 1 + (sentence[start + 1] == ",")
    is_listed = sentence[start + 1] in ("and", "or") or is_group_word(sentence, start - 2)
    return not (is_listed or is_group_word(sentence, after))


def determiner(sentence: Sentence, start: int) -> int | None:
    """The place of the word that opens this phrase, as "a" opens "a tall Italian"."""
    place = start - 1
    while start - place < 5:
        if sentence.joined(place):
            place -= 2
        elif sentence[place] in _DETERMINERS or sentence.usual(place) == "CD":
            is_clause = sentence[place] == "that" and sentence.usual(place - 1)[0] in "VNJ"
            is_date = sentence[place][0].isdigit() and len(sentence[place]) > 3
            return None if is_clause or is_date else place
        elif sentence.usual(place) in ("JJ", "JJS") or sentence[place] in ("very", *DEVOUT):
            place -= 1
        elif sentence.usual(place) in ("VBN", "VBG") and sentence[place - 1] in ("a", "an", "the"):
            return place - 1
        else:
            break
    return None


def described_noun(sentence: Sentence, start: int, stop: int) -> int | None:
    """The place of the first noun that the word describes, as in "French and Dutch ships"."""
    opener = determiner(sentence, start)
    is_counted = opener is not None and (
        sentence[opener] in _ONE or (sentence.starts_sentence(opener) and _is_verb(sentence, stop))
    )
    for place in range(stop, min(len(sentence), stop + _LONGEST_PHRASE)):
        word, tag = sentence[place], sentence.tag(place)
        if "\n" in sentence.gap(place) or word in BE or word == "i":
            break
        if word in (",", "and", "or", "/"):
            later = place + 1 + (sentence[place + 1] in ("and", "or"))
            is_alike = is_group_word(sentence, later) or sentence[later] in ("black", "white")
            if not is_alike and sentence.usual(later) != "JJ":
                break
            if is_group_word(sentence, later) and not _is_an_adjective(sentence[later]):
                break
        elif _is_an_adjective(word) or sentence.joined(place) or sentence.joined(place + 1):
            continue
        elif _is_a_noun(sentence, place, is_counted):
            return place
        elif tag not in ("JJ", "VBG", "VBN", "CD") or sentence.usual(place + 1)[0] not in "NJ":
            classes = lemmas(word)
            is_noun = tag == "JJ" and "NOUN" in classes and "VERB" not in classes  # "a classic"
            return place if is_noun else None
    return None


def _is_verb(sentence: Sentence, place: int) -> bool:
    """Whether nothing later can be the clause's verb, as in "The Italian works hard"."""
    for later in range(place + 1, place + 30):
        if sentence[later] in _MARKS:
            return later > place + 1 and sentence[later] != "," and sentence[place + 1] != "of"
        if sentence.tag(later)[0] in "VM" or sentence[later] in BE:
            break
    return False


def _is_an_adjective(word: str) -> bool:
    return word in _adjectives()


@cache
def _adjectives() -> frozenset[str]:
    groups = (forms for name in GROUP_BUILTINS for forms in builtin_groups(name).values())
    return frozenset(word.text.lower() for forms in groups for word in forms["adjective"])


def _is_a_noun(sentence: Sentence, place: int, is_counted: bool) -> bool:
    """The tagger takes a capitalised adjective for a subject, and so a noun after it for a verb."""
    word, usual = sentence[place], sentence.usual(place)
    if word in ("today", "yesterday", "tomorrow", "tonight"):
        return False
    if word == "people":
        return True
    if usual == "NNS" and "VERB" in lemmas(word):
        return not is_counted and sentence.usual(place + 1) not in ("DT", "PRP$", "PRP")
    is_also_verb = usual in ("VB", "VBP") and "NOUN" in lemmas(word)
    is_collective = sentence[place - 2] == "the" and sentence[place - 1].endswith(("h", "ese"))
    if is_collective and word in lemmas(word).get("VERB", ()):  # "the French love their wine"
        return sentence.usual(place + 1) not in ("DT", "PRP$", "PRP") and usual[0] == "N"
    return usual[0] == "N" or (is_also_verb and word not in ("do", "have"))


def is_of_language(sentence: Sentence, start: int, noun: int) -> bool:
    is_in_another_script = sentence[noun][0] > "ɏ"
    return (
        is_in_another_script
        or sentence[noun] in _listed("of_language")
        or (sentence[start - 1] in _BEFORE_A_LANGUAGE and not _is_a_person(sentence[noun]))
    )


def is_a_private_person(sentence: Sentence, noun: int) -> bool:
    return not _singulars(sentence[noun]).isdisjoint(_listed("private_people"))


def opens_a_modifier(sentence: Sentence, stop: int) -> bool:
    """As in "an Italian owned firm" and "the Italian northwest", where it is no noun."""
    word = sentence[stop + (sentence[stop] == "-")]
    if word in ("and", "or"):  # "the Korean and Vietnam Wars"
        return sentence.is_name(stop + 1) and sentence.is_name(stop + 2)
    if word in ('"', "“"):
        return bool(sentence.gap(stop))
    return word in _MODIFIERS or word.startswith(("north", "south", "east", "west"))


def has_an_origin(sentence: Sentence, start: int, stop: int) -> bool:
    """Whether a word such as "immigrants" has its nation, or a legal standing, beside it."""
    is_described = sentence.is_capitalised(start - 1) and not sentence.starts_sentence(start - 1)
    is_described |= is_group_word(sentence, start - 1) or sentence[start - 1] in _STANDINGS
    return is_described or sentence[stop] in ("from", "to")


def is_a_source_language(sentence: Sentence, opener: int, stop: int) -> bool:
    """As in "from the Greek" and "her German"."""
    if sentence[opener] in POSSESSIVES or sentence[opener - 1] in _BEFORE_A_LANGUAGE:
        return True
    is_quoted = sentence[stop] in ("for", '"', "“", ":") or sentence[stop - 2] == "original"
    is_quoted |= sentence[stop] in ("'", "‘") and bool(sentence.gap(stop))
    return sentence[opener] == "the" and (is_quoted or sentence[opener - 1] in ("from", "in"))


def number_of_people(sentence: Sentence, opener: int, start: int, stop: int) -> str | None:
    """The form of a word such as "Chinese" or "Dutch" that stands for people."""
    if sentence[opener] in _ONE:
        return "person" if sentence[start].endswith(("ese", "ss")) else None
    is_many = sentence[opener] in _MANY - {"some", "all", "both"} or sentence[opener] == "the"
    return "people" if is_many and sentence[stop] not in ("is", "was", "has", "'s") else None


def _is_a_person(word: str) -> bool:
    singulars = _singulars(word)
    if not singulars.isdisjoint(_listed("not_people")):
        return False
    if not singulars.isdisjoint(_listed("people")) or word in builtin_table("gender").entries:
        return True
    return any(one.endswith(("ist", "cian", "rian", "dian", "man")) for one in singulars)


def are_people(sentence: Sentence, stop: int, noun: int, is_colour: bool) -> bool:
    """As in "a black police officer", but not "a black police car" or "a white baby grand"."""
    last = noun
    while sentence.tag(last + 1) in ("NN", "NNS") and last < noun + 2:
        if sentence.tag(last) == "NNS" or not _is_a_noun(sentence, last + 1, is_counted=True):
            break
        last += 1
    if is_colour and sentence[stop] in ("and", "or", ",", "/") and sentence.tag(last) != "NNS":
        is_pair = sentence[stop + 1] in ("black", "white")
        return not is_pair and _is_a_person(sentence[last])
    if is_colour and last > noun and sentence[noun] in _listed("coloured"):
        return False
    if sentence.written(noun).isupper() and last > noun and not is_a_private_person(sentence, last):
        return False  # "Asian PC vendors" are firms
    is_acting = "VERB" in lemmas(sentence[last])
    is_acting &= sentence.usual(last + 1) in ("DT", "PRP$", "TO")
    return _is_a_person(sentence[last]) or (is_acting and _is_a_person(sentence[last - 1]))


def subject(sentence: Sentence, start: int) -> int | None:
    """The place of what the word is said of, as "he" in "he is not French"."""
    place = start - 1
    while start - place < 6 and (
        sentence[place] in _DEGREES
        or sentence.usual(place) == "RB"
        or sentence.joined(place)
        or (sentence[place] in ("and", "or", ",") and sentence.usual(place - 1) in ("JJ", "NNP"))
        or (sentence[place + 1] in ("and", "or", ",") and sentence[place] not in _LINKS)
    ):
        place -= 1
    if sentence[place] not in _LINKS and sentence[place] not in _PEOPLE:
        return None
    if sentence[place] in _PEOPLE:  # "Is he French?"
        return place if sentence[place - 1] in BE else None
    while sentence[place - 1] in _LINKS or sentence.usual(place - 1) in ("RB", "MD"):
        place -= 1
    return place - 1


def is_said_of_people(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "my neighbour is black", but not "my car is black" or "he was white with fear"."""
    place = subject(sentence, start)
    if place is None or sentence[stop] in ("with", "as", "for") or sentence[stop + 1] == "blue":
        return False
    around = sentence[start - 2], sentence[stop + 1]
    if "and" in (sentence[start - 1], sentence[stop]) and {"black", "white"} & set(around):
        return False
    if sentence[place + 1] == "being" and sentence.usual(place)[0] != "N":
        return True
    place -= sentence[place] == "who" and sentence.usual(place - 1)[0] == "N"
    word = sentence[place]
    is_listed = sentence.is_capitalised(place) and word in origins.first_names()
    is_named = (is_listed or sentence.is_name(place)) and sentence[place - 1] != "the"
    return word in _PEOPLE or is_named or _is_a_person(word)
