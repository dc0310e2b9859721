"""Swap words for religions, nations and ethnic groups, where they refer to the group.

Each group lists its words by form: "adjective", "person", "people", "country" and so on. The rule
works out which form the text uses, and writes the target group's word of that form.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

from st_subspace.augment.english import group_phrases as phrases
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.lookup import Entry, GroupWord, builtin_groups, builtin_table
from st_subspace.augment.text.tokens import phrase_key
from st_subspace.texts import word_set

_COLOURS = word_set("black white")
_COLLECTIVE_ENDINGS = ("sh", "tch", "nch", "ese", "ss")  # "the Dutch" is a plural
_NEED_A_CAPITAL = word_set("turkey china chile polish pole poles swede swedes scot afghan catholic")
_LIKE_NAMES = word_set("christian dane finn israel india kenya")
_LANGUAGES = word_set("""
    albanian armenian bulgarian chinese croatian czech danish dutch english filipino finnish french
    german greek hungarian indonesian irish italian japanese korean nepali norwegian polish
    portuguese romanian russian serbian somali spanish swedish thai turkish ukrainian vietnamese
    welsh
""")
_NATIVE_AMERICAN_CUES = word_set("""
    cowboy cowboys tribe tribes tribal reservation reservations apache sioux cherokee comanche
    navajo iroquois cavalry frontier western westerns settlers native natives colonists
""")
_COLOUR_CUES = word_set("""
    egg eggs deep inky crisp bright clean solid tennis laundry wash reds greys grays blues contrast
    colors colours shadows
""")
# Continents and a war, which stand for a country only where someone comes or goes.
_SELDOM_NATIONS = word_set("africa asia europe middle_east latin_america south_america vietnam")
_JOURNEYS = word_set("from to visit visits visited visiting")
_NEWCOMERS = ("immigrant", "foreigner")
_NEARBY_TOKENS = 60
_RELIGIOUS_FORMS = ("place", "places", "cleric", "clerics", "book", "feast")


@dataclass(frozen=True)
class GroupRule:
    """The rule for the built-in attribute `name`: religion, nationality or ethnicity.

    Whether a word changes does not depend on the target group, so all groups get the same edits.
    """

    name: str

    @cached_property
    def _groups(self) -> list[dict[str, list[GroupWord]]]:
        return list(builtin_groups(self.name).values())

    @cached_property
    def _forms(self) -> dict[tuple[int, str], dict[str, GroupWord]]:
        """For each group index and word, the forms that the word is listed under."""
        by_word: dict[tuple[int, str], dict[str, GroupWord]] = {}
        for group, forms in enumerate(self._groups):
            for form, words in forms.items():
                for word in words:
                    by_word.setdefault((group, word.text), {})[form] = word
        return by_word

    def __call__(self, sentence: Sentence, start: int, stop: int, entry: Entry) -> Change | None:
        """Return the change to the target group's word, or None if the phrase must stay."""
        source, target = entry.columns
        forms = self._forms[source, entry.word]
        listed = next(iter(forms.values()))
        if not _is_spelled_as_meant(sentence, start, stop, entry.word):
            return None
        if listed.is_ambiguous and not self._is_named(sentence, source):
            return None
        if self.name == "ethnicity" and not _is_ethnic(sentence, start, stop):
            return None
        if entry.word.startswith(_NEWCOMERS) and phrases.has_an_origin(sentence, start, stop):
            return None
        # A group with no word in the row is recognised in texts, but never written.
        people_only = self.name == "ethnicity" or not entry.row[source]
        form = self._form(sentence, start, stop, forms, people_only)
        if form is None:
            return None
        new = _word_in_form(self._groups[target], form, after_the=sentence[start - 1] == "the")
        has_the = form == "country" and listed.has_the and sentence[start - 1] == "the"
        change = sentence.change(start, stop, entry, new.text)
        word, *repairs = change.edits
        word = word._replace(
            new=_with_right_case(sentence, start, stop, entry.word, word, new.text)
        )
        if form == "country" and has_the != new.has_the:
            repairs += _article_edits(sentence, start, wanted=new.has_the)
        return change._replace(edits=(word, *repairs)) if word.new != word.old else None

    def _is_named(self, sentence: Sentence, group: int) -> bool:
        """Return whether the text has an unambiguous word of this group."""
        words = (word for words in self._groups[group].values() for word in words)
        return any(word.text.lower() in sentence.lower for word in words if not word.is_ambiguous)

    def _form(
        self,
        sentence: Sentence,
        start: int,
        stop: int,
        forms: dict[str, GroupWord],
        people_only: bool,
    ) -> str | None:
        """Return which of its `forms` the word has here, or None if it is not about the group."""
        form, word = next(iter(forms)), sentence[start]
        if phrases.is_in_a_name(sentence, start, stop) or phrases.is_a_thing(sentence, stop):
            return None
        if phrases.is_in_a_compound(sentence, start, stop):
            return None
        if word in ("indian", "indians") and not _NATIVE_AMERICAN_CUES.isdisjoint(sentence.lower):
            return None
        if word in _LIKE_NAMES and phrases.is_someone(sentence, start):
            return None
        if form == "adjective":
            return self._adjective_or_noun(sentence, start, stop, "person" in forms, people_only)
        if form == "country":
            return _country_form(sentence, start, stop, forms[form].has_the)
        if form in _RELIGIOUS_FORMS:
            return form if _is_religious_use(sentence, start, stop, form) else None
        if word in ("blacks", "whites"):
            near = sentence.lower[max(0, start - 3) : stop + 3]
            return form if sentence[stop] != "of" and _COLOUR_CUES.isdisjoint(near) else None
        return form

    def _adjective_or_noun(
        self, sentence: Sentence, start: int, stop: int, can_be_noun: bool, people_only: bool
    ) -> str | None:
        """Return "adjective", "person" or "people" for a word like "Italian", or None to keep it.

        With `people_only`, it must describe people, unlike in "a black cat" or "Asian elephants".
        """
        word = sentence[start]
        is_colour, is_language = word in _COLOURS, word in _LANGUAGES
        if phrases.is_a_field(sentence, start):
            return "adjective"
        head = phrases.described_noun(sentence, start, stop)
        if head is not None:
            if is_language and phrases.is_of_language(sentence, start, head):
                return None
            if not people_only:
                return "adjective"
            return "adjective" if phrases.are_people(sentence, stop, head, is_colour) else None
        if sentence.is_joining_hyphen(stop):
            return None if people_only else "adjective"
        if phrases.opens_a_modifier(sentence, stop):
            return None
        determiner = phrases.determiner(sentence, start)
        if determiner is not None and not is_colour and sentence[determiner] not in ("all", "both"):
            if is_language and phrases.is_a_source_language(sentence, determiner, stop):
                return None
            if can_be_noun:
                return None if sentence[determiner] == "most" else "person"
            if word.endswith(_COLLECTIVE_ENDINGS):
                return phrases.number_of_people(sentence, determiner, start, stop)
            return None
        if word == "black" and sentence[start - 1] == "a" and sentence[stop] == "who":
            return "person"
        if phrases.is_said_of_people(sentence, start, stop):
            return "adjective"
        if word.endswith("ese") and sentence[stop] in ("are", "were", "have"):
            return "people"
        if can_be_noun and sentence[start - 1] in phrases.DEVOUT:
            return "person"
        ends = sentence[stop] in (".", "") or "\n" in sentence.gap(stop)
        opens = sentence[start - 1] in (".", "") or "\n" in sentence.gap(start)
        if opens and ends:  # a cell of a table, or a line of a CV
            return None if is_colour or is_language or word in _LIKE_NAMES else "adjective"
        subject = None if people_only else phrases.subject(sentence, start)
        if subject is None:
            return None
        is_thing = sentence.tag(subject)[0] == "N"  # "the wine is French", but not "it is French"
        is_thing = is_thing and not phrases.is_of_language(sentence, start, subject)
        return "adjective" if is_thing or not is_language else None


@cache
def _nations() -> dict[str, str]:
    """Map each nationality word to its nation, except American, English and Latin American."""
    groups = builtin_groups("nationality").items()
    return {
        word.text.lower(): nation
        for nation, forms in groups
        for word in chain(*forms.values())
        if "country" in forms and nation not in ("american", "english", "latin american")
    }


def _is_ethnic(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word refers to ethnicity, as in "my Korean neighbour".

    It does not in "a Korean singer" (a nationality), "the Whites" (a family) or "black African".
    """
    word, nations, entries = sentence[stop - 1], _nations(), builtin_table("ethnicity").entries
    if phrases.is_a_field(sentence, start):
        return True
    if sentence[start - 1] in entries or sentence[stop] in entries:
        return False
    if word in ("blacks", "whites"):
        is_a_name = sentence.is_name(start) and sentence[start - 1] == "the"
        return not is_a_name
    if word not in nations and word not in ("eastern", "easterner", "easterners"):
        return True
    nation = nations.get(word, "arab")
    near = sentence.lower[max(0, start - _NEARBY_TOKENS) : stop + _NEARBY_TOKENS]
    if any(other in nations and not other.startswith(nation) for other in near):
        return False  # its country or continent is named, or another nation
    head = phrases.described_noun(sentence, start, stop)
    if nation in ("asian", "arab"):  # these usually mean an ethnic group if no place is named
        return True
    if head is None:
        determiner = phrases.determiner(sentence, start)
        return determiner is None or sentence[determiner] != "the"
    return phrases.is_a_private_person(sentence, head)


def _word_in_form(forms: dict[str, list[GroupWord]], form: str, *, after_the: bool) -> GroupWord:
    """Return a group's word of this form, shortening "the Dutch people" to "the Dutch"."""
    word, adjective = forms[form][0], forms["adjective"][0]
    is_collective = word.text.endswith(" people") and adjective.text.endswith(_COLLECTIVE_ENDINGS)
    return adjective if is_collective and after_the else word


def _is_spelled_as_meant(sentence: Sentence, start: int, stop: int, listed: str) -> bool:
    """Return whether the letter case shows a group's word: "Turkey" or "US", not "turkey"."""
    if listed.isupper():
        written = "".join(sentence.words[start:stop])
        is_shouted = listed == "US" and any(
            len(word) > 1 and word.isupper() for word in map(sentence.written, (start - 1, stop))
        )
        return written == listed and not is_shouted
    if phrase_key(listed) not in _NEED_A_CAPITAL:
        return True
    if listed == "Catholic" and not sentence.is_capitalised(start):
        return sentence[stop] not in ("taste", "tastes", "in")
    is_imperative = listed == "Polish" and sentence.usual_tag(stop) in ("DT", "PRP$", "PRP", "RP")
    is_food = listed == "Turkey" and sentence.starts_sentence(start)
    is_food &= sentence.usual_tag(stop)[0] == "N" or sentence[stop] == "with"
    return sentence.is_capitalised(start) and not is_imperative and not is_food


def _country_form(sentence: Sentence, start: int, stop: int, takes_the: bool) -> str | None:
    """Return "country", "adjective" (as in "the US army"), or None if the name must stay."""
    determiner = phrases.determiner(sentence, start)
    if sentence.is_joining_hyphen(start - 1) or phrases.is_an_address(sentence, start):
        return None
    if sentence.is_joining_hyphen(stop):
        return "adjective" if sentence[stop + 1] != "based" else None
    is_seldom = " ".join(sentence.lower[start:stop]) in _SELDOM_NATIONS
    if is_seldom and sentence[start - 1 - takes_the] not in _JOURNEYS:
        return None
    describes = phrases.described_noun(sentence, start, stop) is not None
    if not takes_the:
        is_modifier = (
            sentence.usual_tag(stop) == "NN" and "\n" not in sentence.gap(stop) and describes
        )
        if is_modifier or (len(sentence[stop]) < 3 and sentence[stop].isdigit()):
            return None  # "Vietnam veteran", "France 24"
        return "country" if determiner is None else None  # "the China trade", "a united Germany"
    is_setting = sentence[start - 2] == "in" and sentence.starts_sentence(start - 2)
    if describes and not is_setting:
        return "adjective"
    return "country" if determiner is None or sentence[start - 1] == "the" else None


def _is_religious_use(sentence: Sentence, start: int, stop: int, form: str) -> bool:
    """Return whether a word for a place of worship, cleric, holy book or feast can be swapped.

    It cannot in "the Church", "a Christmas tree" or "the cook's bible".
    """
    if form == "feast":
        return phrases.described_noun(sentence, start, stop) is None
    if form == "book":
        owner = start - 1 - (sentence[start - 1] in ("'", "'s"))
        is_a_faith = owner == start - 1 and sentence[owner] in builtin_table("religion").entries
        if sentence.is_name(owner) and not is_a_faith:
            return False  # "the Bishops' Bible"
        return sentence.is_capitalised(start) or sentence[start - 1] in ("the", "a", "his", "her")
    if sentence.lower[stop : stop + 2] == ["and", "state"] or sentence.is_hyphenated(start, stop):
        return False
    if sentence.is_name(start - 1) and not phrases.is_group_word(sentence, start - 1):
        return False  # "the Reformed church"
    is_plain = sentence.starts_sentence(start) or sentence.is_headline
    return is_plain or not sentence.is_capitalised(start) or sentence[start] in ("rabbi", "imam")


def _with_right_case(
    sentence: Sentence, start: int, stop: int, listed: str, edit: Edit, new: str
) -> str:
    """Return the new word in the right letter case.

    A capital that the old word always has, as "French" and "US" do, is not copied to the new word.
    """
    if listed.isupper() and not sentence.text.isupper():
        ends_sentence = stop == len(sentence) or "\n" in sentence.gap(stop)
        ends_sentence |= sentence.is_capitalised(stop) and phrases.opens_sentences(sentence[stop])
        # The last full stop of "U.S." may also be the one that ends the sentence.
        return f"{new}." if listed.endswith(".") and ends_sentence else new
    is_as_listed = edit.old == listed and not sentence.starts_sentence(start)
    keeps_capital = sentence.is_headline or new.split()[0] in _COLOURS
    return new if is_as_listed and not keeps_capital else edit.new


def _article_edits(sentence: Sentence, start: int, *, wanted: bool) -> list[Edit]:
    """Return the edits that add "the" before the country if it is `wanted`, or else remove it."""
    if not wanted:
        begins = sentence.start(start - 1)
        ends = sentence.end(start - 1) + sentence.gap(start).startswith(" ")
        return [Edit(begins, ends, sentence.text[begins:ends], "", "grammar")]
    while sentence[start - 1] in phrases.REGIONS:  # "the southern Netherlands"
        start -= 1
        if sentence.is_capitalised(start):
            return []
    is_first_word = sentence.starts_sentence(start) and sentence[start - 1] not in (
        ":",
        ";",
        "(",
        "-",
    )
    is_first_word &= sentence.is_capitalised(start)
    article = "The " if is_first_word else "the "
    if sentence.text.isupper():
        article = article.upper()
    return [Edit(sentence.start(start), sentence.start(start), "", article, "grammar")]
