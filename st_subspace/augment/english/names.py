"""First names and titles: whether a capitalised word stands for a person."""

from collections import defaultdict
from functools import cache

from st_subspace.augment.english import evidence, namesakes, origins
from st_subspace.augment.english.sentence import BE, POSSESSIVES, Sentence
from st_subspace.augment.text.lookup import Entry
from st_subspace.augment.text.tokens import MARKUP
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

HONORIFICS = word_set("mr mrs ms miss dr prof professor senator president judge coach")
_WITH_A_SURNAME = word_set("""
    sir dame lord lady baron baroness viscount viscountess count countess earl marquess marquis
    marchioness baronet madam madame monsieur father mother brother sister uncle aunt auntie grandpa
    grandma granny abbot abbess lords ladies
""")
_WITH_A_FIRST_NAME = word_set("""
    king queen prince princess duke duchess emperor empress archduke archduchess tsar tsarina czar
    czarina sultan sultana maharaja maharani patriarch matriarch kings queens princes princesses
    dukes duchesses emperors empresses barons baronesses
""")
TITLES = _WITH_A_SURNAME | _WITH_A_FIRST_NAME
GROUPS = word_set("men women boys girls ladies gentlemen")
# Surnames, bands and teams, when they stand alone.
_ALSO_NAMES = word_set("""
    king kings queen queens prince duke lord lords earl baron abbot count lion lions brothers sons
    cowboys monk priest groom bride master sultan marquis dame
""")
_RANKS = word_set("""
    grand crown vice deputy chief first second third fourth fifth high holy great young old late
    dowager acting honorary former then dear reverend my
""")
_OFFICES = word_set("""
    consort regent mother father superior mayor chancellor justice chief chamberlain lieutenant
    protector president provost admiral treasurer steward bishop dowager royal elector general
    keeper privy high advocate speaker commissioner warden marshal deputy
""")
# What a place, a firm or a work is.
_THINGS = word_set("""
    street st road rd avenue ave boulevard drive square park gardens bridge station airport harbour
    harbor bay sound strait island islands isle land county river lake creek falls canyon valley
    mountain mountains range peak glacier beach town city village university college school academy
    institute hospital library museum gallery theatre theater hall centre center stadium arena hotel
    inn pub church cathedral abbey chapel temple cross dock docks regiment rifles guard guards corps
    club band orchestra company corporation inc ltd co group bank energy records brewery press times
    foundation trust fund society association league union award awards prize medal cup trophy
    stakes championship championships day bible version code act war show line class memorial tower
    building highway tunnel dam canal complex festival olympics games islanders township district
    productions pictures studio studios entertainment
""")
_INSTITUTIONS = word_set("Hospital College University Center Centre Clinic Institute Foundation")
_BEFORE_A_THING = word_set("""
    hms uss ss rms ship film movie novel book album song single opera play series musical painting
    poem titled entitled watched watching read reading reads band
""")
_FAMOUS = word_set("""
    lady_gaga king_kong king_lear king_crimson queen_latifah duke_ellington count_basie earl_grey
    duke_nukem mother_jones mother_nature mother_earth father_christmas uncle_sam prince_charming
    lady_luck lord_of_the_rings lord_of_the_flies prince_of_persia king_of_the_hill mad_men
    little_women beach_boys backstreet_boys spice_girls gilmore_girls mean_girls iron_man
    wonder_woman pretty_woman gossip_girl game_boy men_in_black isle_of_man burger_king
    dairy_queen lion_king
""")
_IN_FAMOUS = frozenset(word for name in _FAMOUS for word in name.split())
_ELEVATING = word_set("as become became becomes becoming crowned elected made created appointed")
_WORDS_AND_NAMES = word_set("john jack frank mark victor harry peter bob rose grace william henry")
_FIRST_NAMES_IN_IAN = word_set(
    "ian brian adrian julian sebastian damian lillian vivian dean sean jean"
)
_EVENTS = word_set("""
    singles doubles team championship championships cup tournament final open league division
    national world basketball football soccer hockey volleyball tennis marathon relay
""")
_LONGEST_NAME = 12  # tokens

ALSO_WORDS = word_set("""
    mark frank victor derrick jack lance hunter chase dean drew mason bill ray don glen warren max
    gene rob nick norman roman heather amber crystal dawn robin jasmine sherry brandy misty destiny
    autumn joy grace penny rose sandy sue jade daisy faith summer raven melody ebony diamond
    cliff clay chuck chip
""")
# Mostly places, months and things, so the text must show that one is a person.
_SELDOM_NAMES = word_set("""
    austin chad christian dallas grant kent miles heath wade homer chester basil
    victoria charlotte virginia madison savannah florence hazel ruby ivy violet pearl june
""")
OFTEN_SURNAMES = word_set("""
    trent blake preston clinton clayton franklin gordon douglas stanley spencer tyler bradley wayne
    leonard lawrence arnold harvey lloyd floyd gilbert vernon curtis dalton randolph graham mitchell
    russell allen martin ross cameron logan bryan barry perry sidney whitney lindsay shelley shelby
""")
OF_BOTH_GENDERS = word_set("""
    drew kay kim robin chris jackie dana jean christy andrea jody toni lynn ashley lindsay charlie
    alex blake cameron dale devon logan glenn sandy stacy carol joan michele simone billy bobby
    morgan shelley lee leslie kelly tracy terry jamie jesse casey shannon courtney lindsey hayden
""")
_IN_TITLES = word_set("a an the and & of in on at to for with 's")
_CAPITALS_IN_TITLES = ("DT", "IN", "TO", "CC", "WRB", "PRP", "PRP$", "VBZ", "VBD")
_VERSIONS = word_set("adaptation adaptations version versions remake episode episodes season")
OF_A_PERSON = word_set("fan fans film films movie movies novel novels song songs character")
_ALSO_ADJECTIVES = word_set("norman roman frank")
BEFORE_A_PLACE = word_set("""
    st saint ste san santa santo sao são los las el fort ft port lake mount mt cape hurricane storm
    typhoon cyclone
""")


def is_person(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "King Henry" and "the Duke of York", but not "Stephen King" or "King Street"."""
    word = sentence[start]
    if _is_famous(sentence, start, stop):
        return False
    if _is_a_category(sentence, start, stop):
        return True
    if sentence.is_headline:
        has_article = sentence[start - 1] in ("the", "a", "my", "your")
        is_thing = sentence[stop + (sentence[stop] == "'s")] in _THINGS
        is_title = word in TITLES and sentence.is_name(stop)
        if is_thing or _follows_a_name(sentence, start):
            return False
        return is_title or (not sentence.is_name(stop) and (has_article or word not in _ALSO_NAMES))
    if _is_a_first_name_before(sentence, start) and word in _ALSO_NAMES and sentence[stop] != "of":
        return False
    if word not in _ALSO_NAMES and sentence.in_headline(start):
        is_thing = sentence[stop + (sentence[stop] == "'s")] in _THINGS
        return not is_thing and not (word in TITLES and _is_rare(sentence, start - 1))
    is_office = len(word) > 5 and word.endswith(("man", "men"))
    if names_a_thing(sentence, start, stop) or (not is_office and _follows_a_name(sentence, start)):
        return False
    if _has_name_at(sentence, stop):
        if word in _WITH_A_FIRST_NAME and _is_common_noun(sentence, stop):
            return sentence[stop] in _OFFICES  # "Prince Regent", but not "King Pharmaceuticals"
        return word in TITLES or is_office
    if sentence[start - 1] == "of" and sentence.is_name(start - 2) and sentence[stop] != "of":
        return False  # "the Isle of Man"
    return word not in _ALSO_NAMES or _is_a_rank(sentence, start, stop)


def names_a_thing(sentence: Sentence, start: int, stop: int) -> bool:
    """Whether the name that goes on from here is that of a place, a firm or a work."""
    end = _name_end(sentence, stop)
    things = [n for n in range(stop, end) if sentence[n] in _THINGS and sentence.is_capitalised(n)]
    # One can be the Chairman of the Arts Club, but a Prince of Wales Hotel is no person.
    is_namesake = sentence[start] in _WITH_A_FIRST_NAME and sentence[stop + 1] != "the"
    if things and (sentence[stop] != "of" or is_namesake):
        return True
    return (
        _is_famous(sentence, start, stop)
        or _is_a_work(sentence, start, stop, end)
        or (_is_located(sentence, start, end))
    )


def _is_famous(sentence: Sentence, start: int, stop: int) -> bool:
    if sentence[start] not in _IN_FAMOUS:
        return False
    spans = [(start - 2, stop), (start - 1, stop), *((start, stop + more) for more in (1, 2, 3))]
    return any(" ".join(sentence.lower[first:end]) in _FAMOUS for first, end in spans)


def _is_a_work(sentence: Sentence, start: int, stop: int, end: int) -> bool:
    first = start - (sentence.written(start - 1) in ("The", "A"))
    if end > stop or first < start:
        closing = end + (sentence[end] in (".", ",") and end > stop + 1)
        is_quoted = sentence[first - 1] in ('"', "“") and sentence[closing] in ('"', "”")
        is_italic = MARKUP in sentence.gap(first) and MARKUP in sentence.gap(end)
        is_introduced = sentence[first - 1] in _BEFORE_A_THING and sentence[end] != "'s"
        if (is_quoted and sentence[first - 2]) or is_italic or is_introduced:
            return True
    return False


def _is_located(sentence: Sentence, start: int, end: int) -> bool:
    is_located = sentence[start - 1] in ("in", "near") and sentence[start - 2][:5] != "belie"
    return is_located and sentence[end] not in ("'s", "'") and sentence.usual(end)[0] != "N"


def _name_end(sentence: Sentence, place: int) -> int:
    """Past the capitalised words from here, and the "'s" and "of the" among them."""
    end, limit = place, min(len(sentence), place + _LONGEST_NAME)
    while place < min(limit, end + 3) and "\n" not in sentence.gap(place):
        if sentence.is_capitalised(place) and sentence[place] != "i":
            end = place + 1
        elif sentence[place] not in ("'s", "'", "of", "the" * (sentence[place - 1] == "of")):
            break
        place += 1
    return end


def _has_name_at(sentence: Sentence, place: int) -> bool:
    return sentence.is_name(place) and "\n" not in sentence.gap(place)


def _is_common_noun(sentence: Sentence, place: int) -> bool:
    tags = usual_tags()
    is_noun = tags.get(sentence[place]) in ("NN", "NNS") or sentence[place] in _OFFICES
    return is_noun and sentence[place] not in _WORDS_AND_NAMES


def _follows_a_name(sentence: Sentence, place: int) -> bool:
    """A rank or a people before a title, as in "Holy Roman Emperor", is no name."""
    before = place - 1
    if sentence[before] == "." and sentence.is_capitalised(before - 1):
        return sentence[before - 1] in HONORIFICS or len(sentence[before - 1]) == 1
    if "\n" in sentence.gap(place) or not sentence.is_capitalised(before):
        return False
    if sentence[before] in HONORIFICS:
        return True
    if sentence.starts_sentence(before) and sentence[place] in _ALSO_NAMES:
        is_name = usual_tags().get(sentence[before], "NN")[:2] == "NN"  # "Burger King sells"
    else:
        is_name = sentence.is_name(before)
    if is_name and sentence[place] in ("men", "women"):
        return not _describes(sentence, before)
    if not is_name or sentence[place] not in TITLES:
        return is_name
    is_modifier = _describes(sentence, before) or sentence[before] in _WITH_A_FIRST_NAME
    has_name = _has_name_at(sentence, place + 1) and sentence[place + 1] not in ("jr", "sr")
    rules = sentence[place + 1] == "of" and sentence[place] not in _ALSO_NAMES
    return not (is_modifier or has_name or rules)


def _describes(sentence: Sentence, place: int) -> bool:
    """Whether the word is a rank, a number or a people's adjective, such as "Russian"."""
    word = sentence[place]
    if word in _RANKS or word[:1].isdigit() or usual_tags().get(word) == "CD":
        return True
    is_first_name = word in _FIRST_NAMES_IN_IAN
    is_people = word.endswith(("ian", "ish", "ese", "ican", "oman", "ean")) and not is_first_name
    return is_people or usual_tags().get(sentence.written(place)) == "JJ"


def _is_a_category(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "Best Male Vocalist" and "the Men's Singles", where the word means what it says."""
    if sentence[start] in ("male", "female", "males", "females", "mens", "womens"):
        return True
    if sentence[start] in ("father", "mother", "fathers", "mothers"):
        return sentence[stop + (sentence[stop] in ("'s", "'"))] == "day"
    if sentence[start] in ("boy", "girl"):
        return sentence[stop] in ("scout", "scouts")
    if sentence[start] in GROUPS and _is_a_group(sentence, start, stop):
        return True
    if sentence[start] in ("actor", "actress"):
        return sentence[start - 1] in ("best", "supporting", "lead", "leading", "outstanding")
    if sentence[start] not in ("man", "woman", "men", "women", "boys", "girls"):
        return False
    after = sentence.lower[stop : stop + 4]
    is_event = sentence[stop] in ("'s", "'") and not _EVENTS.isdisjoint(after)
    return is_event or after[:3] in (["of", "the", "year"], ["of", "the", "match"])


def _is_a_group(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "Boots for Women" and "Acme Men's Jacket", but not the name of a band or a work."""
    if sentence[stop] == "'s" and not _INSTITUTIONS.isdisjoint(sentence.words[stop + 1 : stop + 3]):
        return False  # "Brigham and Women's Hospital"
    if sentence[start - 1] in ("for", "teen", "teenage") or sentence[stop] in ("'s", "'"):
        return True
    if _is_a_work(sentence, start, stop, _name_end(sentence, stop)):
        return False
    if sentence.in_headline(start):
        return True
    is_modified = sentence.is_name(start - 1) and not _describes(sentence, start - 1)
    return sentence[start] in ("men", "women") and not is_modified and not _is_rare(sentence, stop)


def _is_a_rank(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "the King" and "became King", but not "King said" or "the Lord"."""
    word, before = sentence[start], sentence[start - 1]
    if sentence[stop] == "of" or (sentence[stop] == "and" and sentence[stop + 1] in TITLES):
        return True
    if word.endswith("s"):
        return sentence.starts_sentence(start) and word in ("brothers", "sons", "kings", "lions")
    if word == "lord" and before in ("the", "our", "good", "oh", "dear"):
        return False
    has_determiner = before in ("the", "a", "an", "'s", *POSSESSIVES)
    return has_determiner or _describes(sentence, start - 1) or before in _ELEVATING or before in BE


def first_names() -> list[Entry]:
    """Each first name, and its partner of the other gender."""
    return list(partners().values())


@cache
def partners() -> dict[str, Entry]:
    """By the name in lower case. Names pair up in order within their origin.

    Those that are also words pair up among themselves, so that both swap alike, and so do those
    with accents, so that a text in ASCII stays so.
    """
    kinds: dict[tuple[str, bool], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for word, name in origins.first_names().items():
        if name.is_clear or word in _SELDOM_NAMES:
            kind = "words" if word in ALSO_WORDS else name.origin if name.is_clear else "seldom"
            kinds[kind, word.isascii()][not name.is_male].append(name.spelling)
    return {
        word.lower(): Entry(word, partner, is_male, "listed")
        for male, female in kinds.values()
        for his, hers in zip(male, female, strict=False)
        for word, partner, is_male in ((his, hers, True), (hers, his, False))
    }


@cache
def is_male_by_name() -> dict[str, bool]:
    """By the name in lower case, most popular first, less those of both genders and places."""
    listed = origins.first_names().items()
    return {word: bool(name.is_male) for word, name in listed if name.is_clear}


def is_in_another_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Whether a person's name from here is part of that of a place, a firm or a work."""
    before = start - 1 - (sentence[start - 1] == "." and len(sentence[start - 2]) < 5)
    if sentence[before] in BEFORE_A_PLACE or sentence[start - 1] in ("the", "a", "an"):
        return True
    return _opens_a_things_name(sentence, start, stop)


def _opens_a_things_name(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "at Annie Hall", but not "Greg Hall applied" or "Greg Hall" at the head of a CV."""
    after = stop + 1
    if sentence[stop] in _THINGS and sentence[stop] in origins.surnames():
        acts = sentence.tag(after) in ("VBD", "VBZ") and sentence[after] not in BE
        ends_line = after >= len(sentence) or "\n" in sentence.gap(after)
        is_label = sentence[start - 2] == "name" or (start == 0 and ends_line)
        if is_label or (acts and sentence.usual(start - 1) not in ("IN", "TO")):
            return False
    return names_a_thing(sentence, start, stop)


def is_first_name(sentence: Sentence, place: int, stop: int | None = None) -> bool:
    """Return whether a listed first name stands for a person here. That needs evidence."""
    after = stop or place + 1
    return _may_be_first_name(sentence, place, after) and _has_evidence(sentence, place, after)


def _has_evidence(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether this mention, or another of the same name, is shown to be a person."""
    if _is_shown_here(sentence, start, stop):
        return True
    length = stop - start
    name = tuple(sentence.lower[start : stop + _has_name_at(sentence, stop)])
    if name not in sentence.shown_names:
        places = (place for place, word in enumerate(sentence.lower) if word == name[0])
        sentence.shown_names[name] = any(
            tuple(sentence.lower[place : place + len(name)]) == name
            and _may_be_first_name(sentence, place, place + length)
            and _is_shown_here(sentence, place, place + length)
            for place in places
        )
    return sentence.shown_names[name]


def _is_shown_here(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a title, an initial or the context shows a person. An NER model may object."""
    title = start - 1 - (sentence[start - 1] == ".")
    if sentence[title] in HONORIFICS or sentence[title] in TITLES:
        return True
    if is_initial(sentence, stop) and _has_name_at(
        sentence, stop + 1 + (sentence[stop + 1] == ".")
    ):
        return True
    end = stop
    while end < stop + 2 and _continues_a_name(sentence, end):
        end += 1
    if evidence.heads_the_text(sentence, start, end) and end > stop:
        return True
    is_acronym = sentence.written(start).isupper() and not sentence.written(stop).isupper()
    is_acronym &= sentence[start].isalpha()  # unlike the first token of "D'Andre"
    if is_acronym and not sentence.text.isupper() and sentence[start - 1] != ":":
        return sentence.starts_sentence(start) and evidence.is_a_subject(sentence, start, end)
    if end > stop:
        return evidence.shows_a_full_name(sentence, start, end)
    has_context = evidence.has_personal_context(sentence, start, stop)
    return has_context and not evidence.is_ruled_out(sentence, start)


def _continues_a_name(sentence: Sentence, place: int) -> bool:
    is_listed = sentence.is_capitalised(place) and sentence[place] in origins.surnames()
    return (is_listed or sentence.is_name(place)) and "\n" not in sentence.gap(place)


def _may_be_first_name(sentence: Sentence, place: int, after: int) -> bool:
    """As in "John left" and "King John", but not "Elton John", "St. John" or "the John Day Dam"."""
    word = sentence[place]
    before = place - 1 - (sentence[place - 1] == "." and len(sentence[place - 2]) < 5)
    if not sentence.is_capitalised(place) or sentence.is_hyphenated(place, after):
        return False
    if is_in_a_title(sentence, place) or is_surname_first(sentence, place):
        return False
    if sentence.is_capitalised(before) and sentence[before] in TITLES:
        return is_person(sentence, before, place)
    if sentence[before] in BEFORE_A_PLACE or namesakes.is_a_namesake(sentence, place, after):
        return False
    if sentence[before] in HONORIFICS and is_initial(sentence, after):
        return True
    if word in _SELDOM_NAMES and not _is_shown_as_a_person(sentence, place):
        return False
    if sentence.in_headline(place):
        return _is_first_name_in_headline(sentence, place)
    if _opens_a_things_name(sentence, place, after):
        return False
    if sentence[before] in ("von", "van", "de", "del", "di") and sentence.is_name(before - 1):
        return False
    if sentence[before] in HONORIFICS:
        return sentence.is_name(after)  # or else it is a surname
    follows_a_name = sentence.is_name(place - 1) and "\n" not in sentence.gap(place)
    if follows_a_name or _is_a_first_name_before(sentence, place):
        is_office = sentence[place - 1] in usual_tags() and sentence[place - 1] not in (
            is_male_by_name()
        )
        return is_office and sentence.is_name(after)  # "Prime Minister John Major"
    if sentence[place - 1] in ("the", "a", "an"):  # "a Tom Hanks film", but not "the Tom Collins"
        has_surname = _is_rare(sentence, after) or sentence[after] in origins.surnames()
        return has_surname and sentence.is_name(after) and sentence[after + 1] in OF_A_PERSON
    if _is_a_surname_too(sentence, place):
        return False
    if word in _ALSO_ADJECTIVES and sentence.tag(after) in ("NN", "NNS", "JJ"):
        return False
    if word in ALSO_WORDS and sentence.starts_sentence(place):  # "Mark the page"
        if sentence[after] == ",":  # "Frank, a nurse"
            return sentence[after + 1] in ("a", "an", "who") or sentence.usual(after + 1) == "CD"
        tag = sentence.usual(after)  # the tag in context would depend on which name this is
        is_past = tag == "VBN" and sentence.usual(after + 1)[0] != "N"
        return is_past or tag in ("VBZ", "VBD", "MD", "POS", "CC", "NNP")
    return not (word in usual_tags() and sentence.written(place).isupper())


def is_initial(sentence: Sentence, place: int) -> bool:
    """As "J" is in "Sarah J. Cohen"."""
    is_letter = len(sentence[place]) == 1 and sentence.is_capitalised(place)
    is_marked = sentence[place + 1] == "." or sentence[place] not in ("a", "i")
    return is_letter and is_marked and "\n" not in sentence.gap(place)


def is_surname_first(sentence: Sentence, place: int) -> bool:
    """As in "Kim Ha Neul" and "Kim Ji-won", but not "Kim Novak" or "Kim Lloyd-Jones"."""
    family = origins.surnames().get(sentence[place])
    if not (family and family.origin in origins.SURNAME_FIRST and sentence.is_name(place + 1)):
        return False
    second = place + 2 + sentence.joined(place + 2)
    has_two = second > place + 2 or _has_name_at(sentence, second)
    return has_two and all(1 < len(sentence[n]) < 6 for n in (place + 1, second))


def is_in_a_title(sentence: Sentence, place: int) -> bool:
    """Of a work: a few words with capitals, in quotes or after "a remake of"."""
    start, stop = place, place + 1
    while start > place - _LONGEST_NAME and _fits_a_title(sentence, start - 1):
        start -= 1
    while stop < place + _LONGEST_NAME and _fits_a_title(sentence, stop):
        stop += 1
    if sentence.is_headline:
        return False
    if sentence[start - 1] in ('"', "“") and not sentence.gap(start):
        closing = stop + (sentence[stop] in (".", ",") and stop > start + 1)
        is_closed = sentence[closing] in ('"', "”") and not sentence.gap(closing)
        is_a_value = sentence[start - 2] in ("", ":", "=", "named", "called", "name", "is", "as")
        is_work = any(sentence[n] in _IN_TITLES for n in range(start, stop))
        return is_closed and (is_work or not is_a_value) and sentence.is_capitalised(start)
    is_introduced = sentence[start] == "of" and sentence[start - 1] in _VERSIONS
    return is_introduced and "'s" not in sentence.lower[place:stop]  # or else it is the author


def is_in_a_bare_title(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "I saw The Trial of Emily Rose", "in Emily Rose (2005)" and "'Emily'"."""
    if not start or sentence.in_headline(start):
        return False
    if sentence[start - 1] in ("'", "‘") and sentence[stop] in ("'", "’"):
        return True
    has_year = sentence[stop] == "(" and sentence[stop + 1].isdigit() and sentence[stop + 2] == ")"
    if has_year and len(sentence[stop + 1]) == 4:
        return True
    first = start
    while first > start - _LONGEST_NAME and _fits_a_title(sentence, first - 1):
        first -= 1
    return any(
        sentence.is_name(place)
        and not sentence.starts_sentence(place)
        and usual_tags().get(sentence[place]) in _CAPITALS_IN_TITLES
        for place in (*range(first, start), stop)
    )


def _fits_a_title(sentence: Sentence, place: int) -> bool:
    is_next = 0 <= place < len(sentence) and "\n" not in sentence.gap(place)
    return is_next and (sentence.is_capitalised(place) or sentence[place] in _IN_TITLES)


def _is_shown_as_a_person(sentence: Sentence, place: int) -> bool:
    """Whether here or nearby the word has a surname, or a verb and then a pronoun."""
    if sentence.recognizer:
        return evidence.is_recognised(sentence, place)
    for other in range(max(0, place - 200), min(len(sentence), place + 200)):
        if sentence[other] != sentence[place] or not sentence.is_capitalised(other):
            continue
        after = other + 1
        if _has_name_at(sentence, after):
            is_surname = sentence[after] in origins.surnames() or _is_rare(sentence, after)
            if is_surname and sentence[after] not in _THINGS:
                return True
        acts = sentence.tag(after) in ("VBD", "VBZ") and sentence[after] not in BE
        is_subject = sentence.usual(other - 1) not in ("IN", "TO", "DT")
        if (
            acts
            and is_subject
            and {"his", "her", "he", "she"} & {*sentence.lower[after : after + 4]}
        ):
            return True
    return False


def is_a_listed_name(sentence: Sentence, start: int, stop: int, entry: Entry) -> bool:
    """Whether a user's pair is one of names, such as Greg and Jamal, and names a person here."""
    firsts, words = origins.first_names(), [w.split()[0] for w in (entry.word, entry.partner)]
    is_sure = any(word.lower() in is_male_by_name() for word in words)
    are_names = all(
        word[0].isupper()
        and (word.lower() in firsts or word.lower() in origins.surnames() or _is_unknown(word))
        for word in words
    )
    if not (is_sure or are_names) or is_in_another_name(sentence, start, stop):
        return False
    is_only_first = sentence[start] in firsts and sentence[start] not in origins.surnames()
    is_last = _is_a_first_name_before(sentence, start) and not sentence.is_name(start + 1)
    return not (is_only_first and is_last)  # "Elton John"


def _is_unknown(word: str) -> bool:
    return not (word in usual_tags() or word.lower() in usual_tags() or lemmas(word.lower()))


def _is_a_first_name_before(sentence: Sentence, place: int) -> bool:
    is_known = sentence.is_capitalised(place - 1) and sentence[place - 1] in is_male_by_name()
    return is_known and "\n" not in sentence.gap(place)


def _is_first_name_in_headline(sentence: Sentence, place: int) -> bool:
    before, after = sentence[place - 1], place + 1
    if before in ("the", "a", "an") or _is_a_first_name_before(sentence, place):
        return False
    has_surname = _is_rare(sentence, after) or sentence[after] in origins.surnames()
    if sentence[after + has_surname] in _THINGS or _is_a_surname_too(sentence, place):
        return False
    if before in HONORIFICS or sentence[place - 2] in HONORIFICS or sentence[place] in ALSO_WORDS:
        return has_surname
    return has_surname or "\n" in sentence.gap(place) or not _is_rare(sentence, place - 1)


def _is_rare(sentence: Sentence, place: int) -> bool:
    """In a headline, this is all that marks a name."""
    word = sentence[place]
    is_known = word in usual_tags() or lemmas(word)
    return sentence.is_capitalised(place) and word.isalpha() and not is_known


def _is_a_surname_too(sentence: Sentence, place: int) -> bool:
    """As the second "James" is in "Henry James wrote it. James was ill"."""
    if sentence.is_name(place + 1):
        return False
    first, name = max(1, place - 200), sentence[place]
    near = enumerate(sentence.lower[first : place + 200], first)
    for other in [index for index, word in near if word == name]:
        before = other - 1 - (sentence[other - 1] == ".")
        if sentence.is_capitalised(before):
            is_first_name = before == other - 1 and sentence[before] in is_male_by_name()
            if is_first_name or sentence[before] in HONORIFICS:
                return True
    return False
