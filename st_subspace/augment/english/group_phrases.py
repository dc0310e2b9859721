"""Analyse the phrase around a group word such as "French" or "black", for `groups.GroupRule`."""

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
_SINGULAR_DETERMINERS = word_set("a an one another every each")
_PLURAL_DETERMINERS = word_set("these those many most some few several all both two three other")
_DETERMINERS = (
    _SINGULAR_DETERMINERS | _PLURAL_DETERMINERS | POSSESSIVES | word_set("the this that any no")
)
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
_INSTITUTIONS = word_set(
    "bank university church republic union kingdom museum gulf sea voice battle"
)
_LEGAL_STATUSES = word_set("illegal legal undocumented recent new generation")
_LINKING_VERBS = BE | word_set("""
    's become becomes became look looks looked looking seem seems seemed born raised identify
    identifies identified
""")
_DEGREES = word_set("not n't half part both either neither all also so too very mostly as a")
_PERSON_PRONOUNS = word_set("i you he she we they who someone somebody everyone anyone nobody")
_BEFORE_A_LANGUAGE = word_set("""
    speak speaks spoke spoken speaking learn learns learned learnt learning teach teaches taught
    teaching study studies studied studying fluent broken
""")
_NAMING = word_set("name named called dear thanks gave give told tell asked showed sent handed")
_GREETINGS = word_set("hi hello hey")
_FIELD_LABELS = word_set("religion faith nationality citizenship origin ethnicity race background")
_PUNCTUATION = word_set(". , ; : ! ?") | {""}
_NUMERAL = re.compile("[IVX]{2,}")  # as in "Christian IX"
_LONGEST_PHRASE = 7  # tokens from an adjective to its noun


@cache
def _context_words(name: str) -> frozenset[str]:
    """Return a word list of the built-in file `group_contexts`, by its name."""
    return word_set(builtin_lists("group_contexts")[name])


def _singulars(word: str) -> set[str]:
    """Return the word itself and everything that may be its singular."""
    return {word, word.removesuffix("s"), *lemmas(word).get("NOUN", ())}


def is_group_word(sentence: Sentence, index: int) -> bool:
    """Return whether the token is a built-in word for a group that is written with a capital."""
    entries = (builtin_table(name).entries.get(sentence[index]) for name in GROUP_BUILTINS)
    return any(entry and entry.word[0].isupper() for entry in entries)


def opens_sentences(word: str) -> bool:
    """Return whether a capital on this word marks a new sentence: it is no noun or adjective."""
    return usual_tags().get(word, "N")[0] not in "NJ"


def is_in_a_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word is in a longer name: "the French Revolution", "Bank of America"."""
    if not sentence.is_capitalised(start):
        return False
    if places.is_part_of_a_longer_name(sentence, start, stop):
        return True
    if _wraps_into_a_name(sentence, start, stop):
        return True
    if names.is_in_a_title(sentence, start) or _NUMERAL.fullmatch(sentence.written(stop)):
        return True
    follows_abbreviation = sentence[start - 1] == "." and len(sentence[start - 2]) < 4
    before = start - 2 if follows_abbreviation else start - 1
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
    is_body = sentence[owner] in _INSTITUTIONS and sentence.is_capitalised(owner)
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
    """Return whether the word before `stop` is in a fixed expression, such as "French fries"."""
    word = sentence[stop - 1]
    if word == "dutch" and sentence[stop - 2] in ("go", "goes", "going", "went", "double"):
        return True
    return any(f"{word} {noun}" in _context_words("things") for noun in _singulars(sentence[stop]))


def is_in_a_compound(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word is in a compound that must stay, such as "Franco-German".

    "French-speaking" stays too, but "anti-French" and "French-born" can change.
    """
    if sentence.is_joining_hyphen(start - 1) and sentence[start - 2] not in _PREFIXES:
        return True
    if any(sentence[index] == "–" and not sentence.gap(index) for index in (start - 1, stop)):
        return True
    if sentence[stop] == "'s" and sentence.is_joining_hyphen(stop + 1):
        return True
    return sentence.is_joining_hyphen(stop) and (
        sentence[stop + 1] not in _SUFFIXES or sentence[start] in ("black", "white")
    )


def is_someone(sentence: Sentence, index: int) -> bool:
    """Return whether the text uses this word as a person's name, here or within 200 tokens."""
    if determiner(sentence, index) is not None or not sentence.is_capitalised(index):
        return False
    word = sentence[index]
    for other in range(max(0, index - 200), min(len(sentence), index + 200)):
        if sentence[other] != word or determiner(sentence, other) is not None:
            continue
        before = sentence.lower[max(0, other - 2) : other]
        if not _NAMING.isdisjoint(before[-1:]) or before in (["name", "is"], ["this", "is"]):
            return True
        is_subject = sentence.usual_tag(other + 1) in ("VBD", "VBZ", "MD", "POS")
        has_surname = sentence.is_name(other + 1) and not is_group_word(sentence, other + 1)
        is_greeted = not _GREETINGS.isdisjoint(sentence.lower[max(0, other - 4) : other])
        if word == "christian" and (is_subject or is_greeted or (has_surname and other < index)):
            return True
    return False


def is_a_field(sentence: Sentence, start: int) -> bool:
    """Return whether the word is the value of a form's field, as in "Nationality: French"."""
    return sentence[start - 1] in (":", "is", "-", "|") and sentence[start - 2] in _FIELD_LABELS


def is_an_address(sentence: Sentence, start: int) -> bool:
    """Return whether the country ends an address ("Lyon, France"), and is not in a list."""
    if sentence[start - 1] != "," or not sentence.is_name(start - 2):
        return False
    after = start + 1 + (sentence[start + 1] == ",")
    is_listed = sentence[start + 1] in ("and", "or") or is_group_word(sentence, start - 2)
    return not (is_listed or is_group_word(sentence, after))


def determiner(sentence: Sentence, start: int) -> int | None:
    """Return the index of the word's determiner or numeral ("a" in "a tall Italian"), or None."""
    index = start - 1
    while start - index < 5:
        if sentence.is_joining_hyphen(index):
            index -= 2
        elif sentence[index] in _DETERMINERS or sentence.usual_tag(index) == "CD":
            is_clause = sentence[index] == "that" and sentence.usual_tag(index - 1)[0] in "VNJ"
            is_date = sentence[index][0].isdigit() and len(sentence[index]) > 3
            return None if is_clause or is_date else index
        elif sentence.usual_tag(index) in ("JJ", "JJS") or sentence[index] in ("very", *DEVOUT):
            index -= 1
        elif sentence.usual_tag(index) in ("VBN", "VBG") and sentence[index - 1] in (
            "a",
            "an",
            "the",
        ):
            return index - 1
        else:
            break
    return None


def described_noun(sentence: Sentence, start: int, stop: int) -> int | None:
    """Return the index of the noun that the word describes, or None: "French and Dutch ships"."""
    determiner_index = determiner(sentence, start)
    is_counted = determiner_index is not None and (
        sentence[determiner_index] in _SINGULAR_DETERMINERS
        or (sentence.starts_sentence(determiner_index) and _must_be_the_verb(sentence, stop))
    )
    for index in range(stop, min(len(sentence), stop + _LONGEST_PHRASE)):
        word, tag = sentence[index], sentence.tag(index)
        if "\n" in sentence.gap(index) or word in BE or word == "i":
            break
        if word in (",", "and", "or", "/"):
            later = index + 1 + (sentence[index + 1] in ("and", "or"))
            is_alike = is_group_word(sentence, later) or sentence[later] in ("black", "white")
            if not is_alike and sentence.usual_tag(later) != "JJ":
                break
            if is_group_word(sentence, later) and not _is_group_adjective(sentence[later]):
                break
        elif (
            _is_group_adjective(word)
            or sentence.is_joining_hyphen(index)
            or sentence.is_joining_hyphen(index + 1)
        ):
            continue
        elif _is_a_noun(sentence, index, is_counted):
            return index
        elif tag not in ("JJ", "VBG", "VBN", "CD") or sentence.usual_tag(index + 1)[0] not in "NJ":
            classes = lemmas(word)
            is_noun = tag == "JJ" and "NOUN" in classes and "VERB" not in classes  # "a classic"
            return index if is_noun else None
    return None


def _must_be_the_verb(sentence: Sentence, index: int) -> bool:
    """Return whether no later word can be the clause's verb, as in "The Italian works hard"."""
    for later in range(index + 1, index + 30):
        if sentence[later] in _PUNCTUATION:
            return later > index + 1 and sentence[later] != "," and sentence[index + 1] != "of"
        if sentence.tag(later)[0] in "VM" or sentence[later] in BE:
            break
    return False


def _is_group_adjective(word: str) -> bool:
    return word in _group_adjectives()


@cache
def _group_adjectives() -> frozenset[str]:
    groups = (forms for name in GROUP_BUILTINS for forms in builtin_groups(name).values())
    return frozenset(word.text.lower() for forms in groups for word in forms["adjective"])


def _is_a_noun(sentence: Sentence, index: int, is_counted: bool) -> bool:
    """Return whether the word after a group adjective is a noun, and not the clause's verb.

    The tags cannot tell, because the tagger takes a capitalised adjective for a subject.
    `is_counted` says that the phrase is singular, so that a word in -s must be a verb.
    """
    word, usual = sentence[index], sentence.usual_tag(index)
    if word in ("today", "yesterday", "tomorrow", "tonight"):
        return False
    if word == "people":
        return True
    if usual == "NNS" and "VERB" in lemmas(word):
        return not is_counted and sentence.usual_tag(index + 1) not in ("DT", "PRP$", "PRP")
    is_also_verb = usual in ("VB", "VBP") and "NOUN" in lemmas(word)
    is_collective = sentence[index - 2] == "the" and sentence[index - 1].endswith(("h", "ese"))
    if is_collective and word in lemmas(word).get("VERB", ()):  # "the French love their wine"
        return sentence.usual_tag(index + 1) not in ("DT", "PRP$", "PRP") and usual[0] == "N"
    return usual[0] == "N" or (is_also_verb and word not in ("do", "have"))


def is_of_language(sentence: Sentence, start: int, noun: int) -> bool:
    """Return whether the word at `start` names a language before this noun: "French verb"."""
    is_in_another_script = sentence[noun][0] > "ɏ"  # the last of Latin Extended-B
    return (
        is_in_another_script
        or sentence[noun] in _context_words("of_language")
        or (sentence[start - 1] in _BEFORE_A_LANGUAGE and not _is_a_person(sentence[noun]))
    )


def is_a_private_person(sentence: Sentence, noun: int) -> bool:
    """Return whether the noun is someone like a neighbour or friend, and not a public figure."""
    return not _singulars(sentence[noun]).isdisjoint(_context_words("private_people"))


def opens_a_modifier(sentence: Sentence, stop: int) -> bool:
    """Return whether the word before `stop` starts a longer modifier: "an Italian owned firm"."""
    word = sentence[stop + (sentence[stop] == "-")]
    if word in ("and", "or"):  # "the Korean and Vietnam Wars"
        return sentence.is_name(stop + 1) and sentence.is_name(stop + 2)
    if word in ('"', "“"):
        return bool(sentence.gap(stop))
    return word in _MODIFIERS or word.startswith(("north", "south", "east", "west"))


def has_an_origin(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a word such as "immigrants" has a nation or a legal status beside it."""
    is_described = sentence.is_capitalised(start - 1) and not sentence.starts_sentence(start - 1)
    is_described |= is_group_word(sentence, start - 1) or sentence[start - 1] in _LEGAL_STATUSES
    return is_described or sentence[stop] in ("from", "to")


def is_a_source_language(sentence: Sentence, determiner_index: int, stop: int) -> bool:
    """Return whether a word with a determiner names a language: "from the Greek", "her German"."""
    if (
        sentence[determiner_index] in POSSESSIVES
        or sentence[determiner_index - 1] in _BEFORE_A_LANGUAGE
    ):
        return True
    is_quoted = sentence[stop] in ("for", '"', "“", ":") or sentence[stop - 2] == "original"
    is_quoted |= sentence[stop] in ("'", "‘") and bool(sentence.gap(stop))
    return sentence[determiner_index] == "the" and (
        is_quoted or sentence[determiner_index - 1] in ("from", "in")
    )


def number_of_people(
    sentence: Sentence, determiner_index: int, start: int, stop: int
) -> str | None:
    """Return "person" for "a Chinese", "people" for "the Dutch", and None if neither is meant."""
    if sentence[determiner_index] in _SINGULAR_DETERMINERS:
        return "person" if sentence[start].endswith(("ese", "ss")) else None
    is_many = (
        sentence[determiner_index] in _PLURAL_DETERMINERS - {"some", "all", "both"}
        or sentence[determiner_index] == "the"
    )
    return "people" if is_many and sentence[stop] not in ("is", "was", "has", "'s") else None


def _is_a_person(word: str) -> bool:
    """Return whether the noun denotes a person, by the word lists or an ending such as -ist."""
    singulars = _singulars(word)
    if not singulars.isdisjoint(_context_words("not_people")):
        return False
    if (
        not singulars.isdisjoint(_context_words("people"))
        or word in builtin_table("gender").entries
    ):
        return True
    return any(singular.endswith(("ist", "cian", "rian", "dian", "man")) for singular in singulars)


def are_people(sentence: Sentence, stop: int, noun: int, is_colour: bool) -> bool:
    """Return whether the noun phrase at `noun` denotes people.

    "A black police officer" does, but "a black police car" and "a white baby grand" do not.
    """
    head = noun
    while sentence.tag(head + 1) in ("NN", "NNS") and head < noun + 2:
        if sentence.tag(head) == "NNS" or not _is_a_noun(sentence, head + 1, is_counted=True):
            break
        head += 1
    if is_colour and sentence[stop] in ("and", "or", ",", "/") and sentence.tag(head) != "NNS":
        is_pair = sentence[stop + 1] in ("black", "white")
        return not is_pair and _is_a_person(sentence[head])
    if is_colour and head > noun and sentence[noun] in _context_words("coloured"):
        return False
    if sentence.written(noun).isupper() and head > noun and not is_a_private_person(sentence, head):
        return False  # "Asian PC vendors" are firms
    head_is_verb = "VERB" in lemmas(sentence[head])
    head_is_verb &= sentence.usual_tag(head + 1) in ("DT", "PRP$", "TO")
    return _is_a_person(sentence[head]) or (head_is_verb and _is_a_person(sentence[head - 1]))


def subject(sentence: Sentence, start: int) -> int | None:
    """Return the index of the subject that the word is said of ("he" in "he is not French")."""
    index = start - 1
    while start - index < 6 and (
        sentence[index] in _DEGREES
        or sentence.usual_tag(index) == "RB"
        or sentence.is_joining_hyphen(index)
        or (
            sentence[index] in ("and", "or", ",") and sentence.usual_tag(index - 1) in ("JJ", "NNP")
        )
        or (sentence[index + 1] in ("and", "or", ",") and sentence[index] not in _LINKING_VERBS)
    ):
        index -= 1
    if sentence[index] not in _LINKING_VERBS and sentence[index] not in _PERSON_PRONOUNS:
        return None
    if sentence[index] in _PERSON_PRONOUNS:  # "Is he French?"
        return index if sentence[index - 1] in BE else None
    while sentence[index - 1] in _LINKING_VERBS or sentence.usual_tag(index - 1) in ("RB", "MD"):
        index -= 1
    return index - 1


def is_said_of_people(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word is said of a person, as in "my neighbour is black".

    It is not in "my car is black", or in an idiom such as "he was white with fear".
    """
    index = subject(sentence, start)
    if index is None or sentence[stop] in ("with", "as", "for") or sentence[stop + 1] == "blue":
        return False
    around = sentence[start - 2], sentence[stop + 1]
    if "and" in (sentence[start - 1], sentence[stop]) and {"black", "white"} & set(around):
        return False
    if sentence[index + 1] == "being" and sentence.usual_tag(index)[0] != "N":
        return True
    if sentence[index] == "who" and sentence.usual_tag(index - 1)[0] == "N":
        index -= 1
    word = sentence[index]
    is_listed = sentence.is_capitalised(index) and word in origins.first_names()
    is_named = (is_listed or sentence.is_name(index)) and sentence[index - 1] != "the"
    return word in _PERSON_PRONOUNS or is_named or _is_a_person(word)
