"""First names and titles: whether a capitalised word stands for a person.

Here and in the related modules, `index` is a token's position in the text, and `start` and `stop`
bound a run of tokens, as in a slice. Tags such as "NN" are those of the Penn Treebank.
"""

from collections import defaultdict
from functools import cache

from st_subspace.augment.english import evidence, namesakes, origins
from st_subspace.augment.english.sentence import BE, POSSESSIVES, Sentence
from st_subspace.augment.english.steps import previous_word, skip, skip_back
from st_subspace.augment.text.lookup import Entry
from st_subspace.augment.text.tokens import MARKUP
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

HONORIFICS = word_set("mr mrs ms miss dr prof professor senator president judge coach")
# Titles, by the part of a name that usually follows them: "Lord Byron", but "King Henry".
_SURNAME_TITLES = word_set("""
    sir dame lord lady baron baroness viscount viscountess count countess earl marquess marquis
    marchioness baronet madam madame monsieur father mother brother sister uncle aunt auntie grandpa
    grandma granny abbot abbess lords ladies
""")
_ROYAL_TITLES = word_set("""
    king queen prince princess duke duchess emperor empress archduke archduchess tsar tsarina czar
    czarina sultan sultana maharaja maharani patriarch matriarch kings queens princes princesses
    dukes duchesses emperors empresses barons baronesses
""")
TITLES = _SURNAME_TITLES | _ROYAL_TITLES
GROUPS = word_set("men women boys girls ladies gentlemen")
# Gendered nouns that, with a capital and no other name, are often a surname, a band or a team.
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
# Nouns that mark the name of a place, a firm or a work, as in "King Street".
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
# Well-known names whose gendered word must not change.
_FAMOUS = word_set("""
    lady_gaga king_kong king_lear king_crimson queen_latifah duke_ellington count_basie earl_grey
    duke_nukem mother_jones mother_nature mother_earth father_christmas uncle_sam prince_charming
    lady_luck lord_of_the_rings lord_of_the_flies prince_of_persia king_of_the_hill mad_men
    little_women beach_boys backstreet_boys spice_girls gilmore_girls mean_girls iron_man
    wonder_woman pretty_woman gossip_girl game_boy men_in_black isle_of_man burger_king
    dairy_queen lion_king
""")
_WORDS_OF_FAMOUS = frozenset(word for name in _FAMOUS for word in name.split())
_BEFORE_A_RANK = word_set(
    "as become became becomes becoming crowned elected made created appointed"
)
_WORDS_AND_NAMES = word_set("john jack frank mark victor harry peter bob rose grace william henry")
# These end as the adjectives "Russian" and "Korean" do.
_NAMES_LIKE_ADJECTIVES = word_set(
    "ian brian adrian julian sebastian damian lillian vivian dean sean jean"
)
_EVENTS = word_set("""
    singles doubles team championship championships cup tournament final open league division
    national world basketball football soccer hockey volleyball tennis marathon relay
""")
_LONGEST_NAME = 12  # tokens
_MENTION_REACH = 200  # tokens on each side that are searched for another mention of a name

# First names that are also ordinary words.
ALSO_WORDS = word_set("""
    mark frank victor derrick jack lance hunter chase dean drew mason bill ray don glen warren max
    gene rob nick norman roman heather amber crystal dawn robin jasmine sherry brandy misty destiny
    autumn joy grace penny rose sandy sue jade daisy faith summer raven melody ebony diamond
    cliff clay chuck chip
""")
# First names that mostly mean a place, a month or a thing, and so need stronger evidence.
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
_SMALL_TITLE_WORDS = word_set("a an the and & of in on at to for with 's")
_TAGS_CAPITALISED_IN_TITLES = ("DT", "IN", "TO", "CC", "WRB", "PRP", "PRP$", "VBZ", "VBD")
_ADAPTATIONS = word_set("adaptation adaptations version versions remake episode episodes season")
# Before these nouns a name still means the person, as in "a Tom Hanks film".
OF_A_PERSON = word_set("fan fans film films movie movies novel novels song songs character")
_ALSO_ADJECTIVES = word_set("norman roman frank")
BEFORE_A_PLACE = word_set("""
    st saint ste san santa santo sao são los las el fort ft port lake mount mt cape hurricane storm
    typhoon cyclone
""")


def is_person(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a capitalised gendered noun, such as "King", refers to a person.

    It does in "King Henry" and "the Duke of York", but not in "Stephen King" or "King Street".
    """
    word = sentence[start]
    if _is_famous(sentence, start, stop):
        return False
    if _is_a_category(sentence, start, stop):
        return True
    if sentence.is_headline:
        has_article = sentence[start - 1] in ("the", "a", "my", "your")
        is_thing = sentence[skip(sentence, stop, "'s")] in _THINGS
        is_title = word in TITLES and sentence.is_name(stop)
        if is_thing or _follows_a_name(sentence, start):
            return False
        return is_title or (not sentence.is_name(stop) and (has_article or word not in _ALSO_NAMES))
    if _is_a_first_name_before(sentence, start) and word in _ALSO_NAMES and sentence[stop] != "of":
        return False
    if word not in _ALSO_NAMES and sentence.in_headline(start):
        is_thing = sentence[skip(sentence, stop, "'s")] in _THINGS
        return not is_thing and not (word in TITLES and _is_rare(sentence, start - 1))
    is_office = len(word) > 5 and word.endswith(("man", "men"))
    if names_a_thing(sentence, start, stop) or (not is_office and _follows_a_name(sentence, start)):
        return False
    if _has_name_at(sentence, stop):
        if word in _ROYAL_TITLES and _is_common_noun(sentence, stop):
            return sentence[stop] in _OFFICES  # "Prince Regent", but not "King Pharmaceuticals"
        return word in TITLES or is_office
    if sentence[start - 1] == "of" and sentence.is_name(start - 2) and sentence[stop] != "of":
        return False  # "the Isle of Man"
    return word not in _ALSO_NAMES or _is_a_rank(sentence, start, stop)


def names_a_thing(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether these tokens begin the name of a place, a firm or a work ("King Street")."""
    end = _name_end(sentence, stop)
    things = [
        nearby
        for nearby in range(stop, end)
        if sentence[nearby] in _THINGS and sentence.is_capitalised(nearby)
    ]
    # "The Chairman of the Arts Club" is a person, but "the Prince of Wales Hotel" is not.
    is_namesake = sentence[start] in _ROYAL_TITLES and sentence[stop + 1] != "the"
    if things and (sentence[stop] != "of" or is_namesake):
        return True
    if _is_famous(sentence, start, stop) or _is_a_work(sentence, start, stop, end):
        return True
    return _is_a_location(sentence, start, end)


def _is_famous(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the tokens are part of a listed famous name, such as "Lady Gaga"."""
    if sentence[start] not in _WORDS_OF_FAMOUS:
        return False
    spans = [(start - 2, stop), (start - 1, stop), *((start, stop + more) for more in (1, 2, 3))]
    return any(" ".join(sentence.lower[first:end]) in _FAMOUS for first, end in spans)


def _is_a_work(sentence: Sentence, start: int, stop: int, end: int) -> bool:
    """Return whether a name of several words is quoted, in italics or after a word like "film".

    The name runs from `start` to `end`, and the word being judged ends at `stop`.
    """
    first = start - 1 if sentence.written(start - 1) in ("The", "A") else start
    if end > stop or first < start:
        closing = skip(sentence, end, ".", ",") if end > stop + 1 else end
        is_quoted = sentence[first - 1] in ('"', "“") and sentence[closing] in ('"', "”")
        is_italic = MARKUP in sentence.gap(first) and MARKUP in sentence.gap(end)
        is_introduced = sentence[first - 1] in _BEFORE_A_THING and sentence[end] != "'s"
        if (is_quoted and sentence[first - 2]) or is_italic or is_introduced:
            return True
    return False


def _is_a_location(sentence: Sentence, start: int, end: int) -> bool:
    """Return whether the name follows "in" or "near" as a place does: "born in Prince George"."""
    is_belief = sentence[start - 2].startswith("belie")  # "believes in", "belief in"
    is_located = sentence[start - 1] in ("in", "near") and not is_belief
    return is_located and sentence[end] not in ("'s", "'") and sentence.usual_tag(end)[0] != "N"


def _name_end(sentence: Sentence, index: int) -> int:
    """Return where the capitalised words from `index` end, counting "'s" and "of the" in."""
    end, limit = index, min(len(sentence), index + _LONGEST_NAME)
    while index < min(limit, end + 3) and "\n" not in sentence.gap(index):
        is_of_the = sentence[index] == "the" and sentence[index - 1] == "of"
        if sentence.is_capitalised(index) and sentence[index] != "i":
            end = index + 1
        elif sentence[index] not in ("'s", "'", "of") and not is_of_the:
            break
        index += 1
    return end


def _has_name_at(sentence: Sentence, index: int) -> bool:
    """Return whether the token looks like a proper name, on the same line as the token before."""
    return sentence.is_name(index) and "\n" not in sentence.gap(index)


def _is_common_noun(sentence: Sentence, index: int) -> bool:
    """Return whether the word is usually a common noun or an office, whatever its case here."""
    tags = usual_tags()
    is_noun = tags.get(sentence[index]) in ("NN", "NNS") or sentence[index] in _OFFICES
    return is_noun and sentence[index] not in _WORDS_AND_NAMES


def _follows_a_name(sentence: Sentence, index: int) -> bool:
    """Return whether the word continues someone's name, as "King" does in "Stephen King".

    A rank or a nationality before a title, as in "Holy Roman Emperor", is not a name.
    """
    before = index - 1
    if sentence[before] == "." and sentence.is_capitalised(before - 1):
        return sentence[before - 1] in HONORIFICS or len(sentence[before - 1]) == 1
    if "\n" in sentence.gap(index) or not sentence.is_capitalised(before):
        return False
    if sentence[before] in HONORIFICS:
        return True
    if sentence.starts_sentence(before) and sentence[index] in _ALSO_NAMES:
        is_name = usual_tags().get(sentence[before], "NN")[:2] == "NN"  # "Burger King sells"
    else:
        is_name = sentence.is_name(before)
    if is_name and sentence[index] in ("men", "women"):
        return not _is_rank_or_adjective(sentence, before)
    if not is_name or sentence[index] not in TITLES:
        return is_name
    is_modifier = _is_rank_or_adjective(sentence, before) or sentence[before] in _ROYAL_TITLES
    has_name = _has_name_at(sentence, index + 1) and sentence[index + 1] not in ("jr", "sr")
    is_ruler = sentence[index + 1] == "of" and sentence[index] not in _ALSO_NAMES
    return not (is_modifier or has_name or is_ruler)


def _is_rank_or_adjective(sentence: Sentence, index: int) -> bool:
    """Return whether the word is a rank, a number or an adjective such as "Russian"."""
    word = sentence[index]
    if word in _RANKS or word[:1].isdigit() or usual_tags().get(word) == "CD":
        return True
    is_first_name = word in _NAMES_LIKE_ADJECTIVES
    is_people = word.endswith(("ian", "ish", "ese", "ican", "oman", "ean")) and not is_first_name
    return is_people or usual_tags().get(sentence.written(index)) == "JJ"


def _is_a_category(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a capitalised word still means a gender, as in "Best Male Vocalist"."""
    if sentence[start] in ("male", "female", "males", "females", "mens", "womens"):
        return True
    if sentence[start] in ("father", "mother", "fathers", "mothers"):
        return sentence[skip(sentence, stop, "'s", "'")] == "day"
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
    """Return whether a plural such as "Women" means people of that gender, not a band or work.

    It does in "Boots for Women" and "Acme Men's Jacket".
    """
    if sentence[stop] == "'s" and not _INSTITUTIONS.isdisjoint(sentence.words[stop + 1 : stop + 3]):
        return False  # "Brigham and Women's Hospital"
    if sentence[start - 1] in ("for", "teen", "teenage") or sentence[stop] in ("'s", "'"):
        return True
    if _is_a_work(sentence, start, stop, _name_end(sentence, stop)):
        return False
    if sentence.in_headline(start):
        return True
    is_modified = sentence.is_name(start - 1) and not _is_rank_or_adjective(sentence, start - 1)
    return sentence[start] in ("men", "women") and not is_modified and not _is_rare(sentence, stop)


def _is_a_rank(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a word such as "King" is used as a rank, and not as a surname.

    It is in "the King" and "became King", but not in "King said" or "the Lord".
    """
    word, before = sentence[start], sentence[start - 1]
    if sentence[stop] == "of" or (sentence[stop] == "and" and sentence[stop + 1] in TITLES):
        return True
    if word.endswith("s"):
        return sentence.starts_sentence(start) and word in ("brothers", "sons", "kings", "lions")
    if word == "lord" and before in ("the", "our", "good", "oh", "dear"):
        return False
    has_determiner = before in ("the", "a", "an", "'s", *POSSESSIVES)
    return (
        has_determiner
        or _is_rank_or_adjective(sentence, start - 1)
        or before in _BEFORE_A_RANK
        or before in BE
    )


def first_names() -> list[Entry]:
    """Return an entry for each first name, with its partner of the other gender."""
    return list(partners().values())


@cache
def partners() -> dict[str, Entry]:
    """Map each first name, in lower case, to an entry with its partner of the other gender.

    The nth male name of an origin is paired with its nth female name. Names that are also words
    pair up among themselves, so that both need the same evidence. So do names with accents, so
    that an ASCII text stays ASCII.
    """
    males: dict[tuple[str, bool], list[str]] = defaultdict(list)
    females: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for word, name in origins.first_names().items():
        if not name.is_clear and word not in _SELDOM_NAMES:
            continue
        if word in ALSO_WORDS:
            kind = "words", word.isascii()
        else:
            kind = name.origin if name.is_clear else "seldom", word.isascii()
        by_kind = males if name.is_male else females
        by_kind[kind].append(name.spelling)
    entries = {}
    for kind in males:
        for male, female in zip(males[kind], females[kind], strict=False):
            entries[male.lower()] = Entry(male, female, True, "listed")
            entries[female.lower()] = Entry(female, male, False, "listed")
    return entries


@cache
def is_male_by_name() -> dict[str, bool]:
    """Map lower-case first names to whether they are male, with the most popular first.

    Names that both genders bear, or that are mostly places or words, are left out.
    """
    listed = origins.first_names().items()
    return {word: bool(name.is_male) for word, name in listed if name.is_clear}


def is_in_another_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a personal name is part of a place's, firm's or work's name ("St. John")."""
    before = previous_word(sentence, start)
    if sentence[before] in BEFORE_A_PLACE or sentence[start - 1] in ("the", "a", "an"):
        return True
    return _opens_a_things_name(sentence, start, stop)


def _opens_a_things_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a first name begins the name of a place, a firm or a work.

    It does in "at Annie Hall", but not in "Greg Hall applied" or at the head of Greg Hall's CV.
    """
    after = stop + 1
    if sentence[stop] in _THINGS and sentence[stop] in origins.surnames():
        has_verb = sentence.tag(after) in ("VBD", "VBZ") and sentence[after] not in BE
        ends_line = after >= len(sentence) or "\n" in sentence.gap(after)
        is_label = sentence[start - 2] == "name" or (start == 0 and ends_line)
        if is_label or (has_verb and sentence.usual_tag(start - 1) not in ("IN", "TO")):
            return False
    return names_a_thing(sentence, start, stop)


def is_first_name(sentence: Sentence, index: int, stop: int | None = None) -> bool:
    """Return whether the listed first name at `index` refers to a person in this text.

    Nothing around it may rule that out, and some mention of it must have evidence of a person. Pass
    `stop` if the name has several tokens.
    """
    after = stop or index + 1
    return _may_be_first_name(sentence, index, after) and _has_evidence(sentence, index, after)


def _has_evidence(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether this mention, or another of the same name, has evidence of a person."""
    if _has_local_evidence(sentence, start, stop):
        return True
    length = stop - start
    end = stop + 1 if _has_name_at(sentence, stop) else stop  # include the surname
    name = tuple(sentence.lower[start:end])
    if name not in sentence.shown_names:
        starts = (index for index, word in enumerate(sentence.lower) if word == name[0])
        sentence.shown_names[name] = any(
            tuple(sentence.lower[index : index + len(name)]) == name
            and _may_be_first_name(sentence, index, index + length)
            and _has_local_evidence(sentence, index, index + length)
            for index in starts
        )
    return sentence.shown_names[name]


def _has_local_evidence(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a title, an initial or the context marks this mention as a person.

    An NER model can overrule the context, but not a title or an initial.
    """
    title = skip_back(sentence, start - 1, ".")
    if sentence[title] in HONORIFICS or sentence[title] in TITLES:
        return True
    if is_initial(sentence, stop) and _has_name_at(sentence, skip(sentence, stop + 1, ".")):
        return True
    end = stop
    while end < stop + 2 and _continues_a_name(sentence, end):
        end += 1
    if evidence.heads_the_text(sentence, start, end) and end > stop:
        return True
    is_acronym = sentence.written(start).isupper() and not sentence.written(stop).isupper()
    is_acronym &= sentence[start].isalpha()  # "D'Andre" starts in capitals, but is no acronym
    if is_acronym and not sentence.text.isupper() and sentence[start - 1] != ":":
        return sentence.starts_sentence(start) and evidence.is_a_subject(sentence, start, end)
    if end > stop:
        return evidence.is_a_persons_full_name(sentence, start, end)
    has_context = evidence.has_personal_context(sentence, start, stop)
    return has_context and not evidence.is_ruled_out(sentence, start)


def _continues_a_name(sentence: Sentence, index: int) -> bool:
    """Return whether the token could be a middle name or a surname, on the same line."""
    is_listed = sentence.is_capitalised(index) and sentence[index] in origins.surnames()
    return (is_listed or sentence.is_name(index)) and "\n" not in sentence.gap(index)


def _may_be_first_name(sentence: Sentence, index: int, after: int) -> bool:
    """Return whether the neighbouring words allow this token to be a person's first name.

    They do in "John left" and "King John", but not in "Elton John", "St. John" or "the John Day
    Dam". `after` is the index after the name's last token.
    """
    word = sentence[index]
    before = previous_word(sentence, index)
    if not sentence.is_capitalised(index) or sentence.is_hyphenated(index, after):
        return False
    if is_in_a_title(sentence, index) or is_surname_first(sentence, index):
        return False
    if sentence.is_capitalised(before) and sentence[before] in TITLES:
        return is_person(sentence, before, index)
    if sentence[before] in BEFORE_A_PLACE or namesakes.is_a_namesake(sentence, index, after):
        return False
    if sentence[before] in HONORIFICS and is_initial(sentence, after):
        return True
    if word in _SELDOM_NAMES and not _has_strong_evidence(sentence, index):
        return False
    if sentence.in_headline(index):
        return _is_first_name_in_headline(sentence, index)
    if _opens_a_things_name(sentence, index, after):
        return False
    if sentence[before] in ("von", "van", "de", "del", "di") and sentence.is_name(before - 1):
        return False
    if sentence[before] in HONORIFICS:
        return sentence.is_name(after)  # a single name after "Mr" or "Dr" is a surname
    follows_a_name = sentence.is_name(index - 1) and "\n" not in sentence.gap(index)
    if follows_a_name or _is_a_first_name_before(sentence, index):
        previous = sentence[index - 1]
        is_office = previous in usual_tags() and previous not in is_male_by_name()
        return is_office and sentence.is_name(after)  # "Prime Minister John Major"
    if sentence[index - 1] in ("the", "a", "an"):  # "a Tom Hanks film", but not "the Tom Collins"
        has_surname = _is_rare(sentence, after) or sentence[after] in origins.surnames()
        return has_surname and sentence.is_name(after) and sentence[after + 1] in OF_A_PERSON
    if _is_a_surname_too(sentence, index):
        return False
    if word in _ALSO_ADJECTIVES and sentence.tag(after) in ("NN", "NNS", "JJ"):
        return False
    if word in ALSO_WORDS and sentence.starts_sentence(index):  # "Mark the page"
        if sentence[after] == ",":  # "Frank, a nurse"
            return (
                sentence[after + 1] in ("a", "an", "who") or sentence.usual_tag(after + 1) == "CD"
            )
        # The tag in context depends on the name, so a swapped name could be judged differently.
        tag = sentence.usual_tag(after)
        is_past = tag == "VBN" and sentence.usual_tag(after + 1)[0] != "N"
        return is_past or tag in ("VBZ", "VBD", "MD", "POS", "CC", "NNP")
    return not (word in usual_tags() and sentence.written(index).isupper())


def is_initial(sentence: Sentence, index: int) -> bool:
    """Return whether the token is an initial, as "J" is in "Sarah J. Cohen"."""
    is_letter = len(sentence[index]) == 1 and sentence.is_capitalised(index)
    is_marked = sentence[index + 1] == "." or sentence[index] not in ("a", "i")
    return is_letter and is_marked and "\n" not in sentence.gap(index)


def is_surname_first(sentence: Sentence, index: int) -> bool:
    """Return whether a name starts here with an East Asian surname, and then the given name.

    That is so in "Kim Ha Neul" and "Kim Ji-won", but not in "Kim Novak" or "Kim Lloyd-Jones".
    """
    surname = origins.surnames().get(sentence[index])
    if not (surname and surname.origin in origins.SURNAME_FIRST and sentence.is_name(index + 1)):
        return False
    second = index + 3 if sentence.is_joining_hyphen(index + 2) else index + 2
    has_two = second > index + 2 or _has_name_at(sentence, second)
    return has_two and all(1 < len(sentence[nearby]) < 6 for nearby in (index + 1, second))


def is_in_a_title(sentence: Sentence, index: int) -> bool:
    """Return whether the token is in the title of a work, in quotes or after "a remake of"."""
    start, stop = index, index + 1
    while start > index - _LONGEST_NAME and _fits_a_title(sentence, start - 1):
        start -= 1
    while stop < index + _LONGEST_NAME and _fits_a_title(sentence, stop):
        stop += 1
    if sentence.is_headline:
        return False
    if sentence[start - 1] in ('"', "“") and not sentence.gap(start):
        closing = skip(sentence, stop, ".", ",") if stop > start + 1 else stop
        is_closed = sentence[closing] in ('"', "”") and not sentence.gap(closing)
        is_a_value = sentence[start - 2] in ("", ":", "=", "named", "called", "name", "is", "as")
        is_work = any(sentence[nearby] in _SMALL_TITLE_WORDS for nearby in range(start, stop))
        return is_closed and (is_work or not is_a_value) and sentence.is_capitalised(start)
    is_introduced = sentence[start] == "of" and sentence[start - 1] in _ADAPTATIONS
    # In "an adaptation of Jane Austen's Emma", the name with "'s" is the author's.
    return is_introduced and "'s" not in sentence.lower[index:stop]


def is_in_a_bare_title(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the name is in the title of a work that has no double quotes.

    Examples are "I saw The Trial of Emily Rose", "in Emily Rose (2005)" and "'Emily'".
    """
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
        sentence.is_name(index)
        and not sentence.starts_sentence(index)
        and usual_tags().get(sentence[index]) in _TAGS_CAPITALISED_IN_TITLES
        for index in (*range(first, start), stop)
    )


def _fits_a_title(sentence: Sentence, index: int) -> bool:
    """Return whether the token could continue a work's title: capitalised, or such as "of"."""
    is_same_line = 0 <= index < len(sentence) and "\n" not in sentence.gap(index)
    return is_same_line and (
        sentence.is_capitalised(index) or sentence[index] in _SMALL_TITLE_WORDS
    )


def _has_strong_evidence(sentence: Sentence, index: int) -> bool:
    """Return whether a word that is seldom a name, such as "Austin", is a person's name here.

    The NER model decides if there is one. Otherwise a mention within 200 tokens must be followed by
    a surname, or by a verb and then a pronoun.
    """
    if sentence.recognizer:
        return evidence.is_recognised(sentence, index)
    for other in range(max(0, index - _MENTION_REACH), min(len(sentence), index + _MENTION_REACH)):
        if sentence[other] != sentence[index] or not sentence.is_capitalised(other):
            continue
        after = other + 1
        if _has_name_at(sentence, after):
            is_surname = sentence[after] in origins.surnames() or _is_rare(sentence, after)
            if is_surname and sentence[after] not in _THINGS:
                return True
        has_verb = sentence.tag(after) in ("VBD", "VBZ") and sentence[after] not in BE
        is_subject = sentence.usual_tag(other - 1) not in ("IN", "TO", "DT")
        next_words = sentence.lower[after : after + 4]
        if has_verb and is_subject and not {"his", "her", "he", "she"}.isdisjoint(next_words):
            return True
    return False


def is_a_listed_name(sentence: Sentence, start: int, stop: int, entry: Entry) -> bool:
    """Return whether `entry` pairs two names, such as Greg and Jamal, and means a person here."""
    known_first_names = origins.first_names()
    words = [phrase.split()[0] for phrase in (entry.word, entry.partner)]
    is_sure = any(word.lower() in is_male_by_name() for word in words)
    are_names = all(
        word[0].isupper()
        and (
            word.lower() in known_first_names
            or word.lower() in origins.surnames()
            or _is_unknown(word)
        )
        for word in words
    )
    if not (is_sure or are_names) or is_in_another_name(sentence, start, stop):
        return False
    is_only_first = (
        sentence[start] in known_first_names and sentence[start] not in origins.surnames()
    )
    is_last = _is_a_first_name_before(sentence, start) and not sentence.is_name(start + 1)
    return not (is_only_first and is_last)  # "Elton John"


def _is_unknown(word: str) -> bool:
    """Return whether the word is in neither the tagger's lexicon nor the list of lemmas."""
    return not (word in usual_tags() or word.lower() in usual_tags() or lemmas(word.lower()))


def _is_a_first_name_before(sentence: Sentence, index: int) -> bool:
    """Return whether the previous token is a capitalised first name on the same line."""
    is_known = sentence.is_capitalised(index - 1) and sentence[index - 1] in is_male_by_name()
    return is_known and "\n" not in sentence.gap(index)


def _is_first_name_in_headline(sentence: Sentence, index: int) -> bool:
    """Return whether a listed name is a first name in a headline, where capitals tell nothing."""
    before, after = sentence[index - 1], index + 1
    if before in ("the", "a", "an") or _is_a_first_name_before(sentence, index):
        return False
    has_surname = _is_rare(sentence, after) or sentence[after] in origins.surnames()
    end = after + 1 if has_surname else after
    if sentence[end] in _THINGS or _is_a_surname_too(sentence, index):
        return False
    if before in HONORIFICS or sentence[index - 2] in HONORIFICS or sentence[index] in ALSO_WORDS:
        return has_surname
    return has_surname or "\n" in sentence.gap(index) or not _is_rare(sentence, index - 1)


def _is_rare(sentence: Sentence, index: int) -> bool:
    """Return whether the token is capitalised and in no dictionary, and so probably a name."""
    word = sentence[index]
    is_known = word in usual_tags() or lemmas(word)
    return sentence.is_capitalised(index) and word.isalpha() and not is_known


def _is_a_surname_too(sentence: Sentence, index: int) -> bool:
    """Return whether a lone name is used as a surname within 200 tokens.

    The second "James" is such a name in "Henry James wrote it. James was ill".
    """
    if sentence.is_name(index + 1):
        return False
    first, name = max(1, index - _MENTION_REACH), sentence[index]
    for other, word in enumerate(sentence.lower[first : index + _MENTION_REACH], first):
        if word != name:
            continue
        before = skip_back(sentence, other - 1, ".")
        if sentence.is_capitalised(before):
            is_first_name = before == other - 1 and sentence[before] in is_male_by_name()
            if is_first_name or sentence[before] in HONORIFICS:
                return True
    return False
