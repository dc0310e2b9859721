"""Gendered nouns, titles, pronouns and first names."""

from st_subspace.augment.english import evidence, names, namesakes, origins, pronouns
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.english.steps import skip, skip_back
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Choice, if_plausible, likeliest
from st_subspace.augment.text.lookup import Entry, builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

_TO_FEMININE = {"he": "she", "hes": "shes", "him": "her", "his": "her", "himself": "herself"}
_TO_MASCULINE = {"she": "he", "shes": "hes", "her": "his", "hers": "his", "herself": "himself"}
PRONOUNS = [Entry(word, partner, True, "grammar") for word, partner in _TO_FEMININE.items()]
PRONOUNS += [Entry(word, partner, False, "grammar") for word, partner in _TO_MASCULINE.items()]
LETTERS = [Entry("m", "f", True, "listed"), Entry("f", "m", False, "listed")]  # as in "Sex: M"
_PRONOUN_WORDS = frozenset(entry.word for entry in PRONOUNS)
_MEN = ("man", "men")  # as in "Frenchman", which has a capital and is no name
_SHORT_TITLES = word_set("mr mrs ms miss")
# The second partner of a word that has two: "lady" may become "gentleman" or "lord".
_OTHER_PARTNERS = {"lady": "lord", "ladies": "lords", "sir": "dame", "countess": "earl"}
# These words mostly have a sense without gender ("word count"). They flip only as a title, within
# 30 tokens of their partner, or if the language model finds the result plausible.
_OTHER_SENSES = word_set("count counts master masters mistress mistresses wizard")
_SENSE_TOLERANCE = 2.5  # nats by which the flipped word may be less likely than the original
_LONGEST_ACRONYM = 4  # letters
# A gendered noun keeps its meaning after these ("ex-wife"), and before `_ROLES` ("king-elect").
_PREFIXES = word_set("""
    ex step great half grand co then all non foster one two three four five single working old anti
    pro super trans cis new first
""")
_ROLES = word_set("""
    elect elector bishop regent consort general designate only dominated led owned run founded
    headed friendly focused centric centered centred oriented specific child
""")
_ALWAYS_GENDERED = names.GROUPS | {"male", "female", "woman"}  # whatever follows their hyphen
_FEUDAL = word_set("feudal vassal vassals tenant tenants manor fief serfs rebel")
_SUFFIXES = (("in", "-", "law"), ("to", "-", "be"), ("in", "-", "waiting"))
# Fixed expressions, whose gendered word stays.
_EXPRESSIONS = word_set("""
    oh_boy oh_man mother_tongue mother_nature mother_earth sister_company sister_city sister_ship
    sister_ships sister_cities sister_companies
    queen_bee drag_queen king_size queen_size best_man sea_lion sea_lions mountain_lion lady_bug
    father_christmas cowboy_hat cowboy_boots cowboy_hats witch_hunt witch_hunts witch_hazel
    guitar_hero prince_charming man_page man_pages con_man you_guys hey_guys hi_guys
    thanks_guys you_gals hey_gals hi_gals thanks_gals drug_lord drug_lords crime_lord maid_service
    maid_services god_damn god_particle god_complex
""")


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    """Return the change that flips the gendered word from `start` to `stop`, or None to keep it.

    If the rules cannot decide, the result is a `Doubt` for the language model to settle.
    """
    word = sentence[start]
    if len(word) > 1 and _is_an_acronym_or_a_product(sentence, start, stop):
        return None
    if word in _PRONOUN_WORDS:
        return _flip_pronoun(sentence, start, entry)
    if word in ("m", "f"):
        label = skip_back(sentence, start - 1, ":", "=", "-", "–", "|")
        is_about_gender = sentence[label] in ("gender", "sex") and sentence[stop] not in ("/", "or")
        is_about_gender &= not sentence.is_hyphenated(start, stop)
    elif word in _SHORT_TITLES:
        is_about_gender = _is_short_title(sentence, start)
    elif entry.word[0].isupper() and (word in names.is_male_by_name() or word[-3:] not in _MEN):
        is_about_gender = names.is_first_name(sentence, start)
    else:
        return (
            _flip_noun(sentence, start, stop, entry) if is_gendered(sentence, start, stop) else None
        )
    return sentence.change(start, stop, entry, entry.partner) if is_about_gender else None


def _is_an_acronym_or_a_product(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a gendered word is really an acronym or a product's name here.

    It is in "(HIS)", "SIS integration" and "Tools: Hero", but not in "It is HIS car".
    """
    written, word = sentence.written(start), sentence[start]
    if written.islower() or word in _SHORT_TITLES:
        return False
    ends_item = not sentence[stop].isalnum() or "\n" in sentence.gap(stop)
    if ends_item and sentence[stop] != "'s" and namesakes.is_in_a_field_of_things(sentence, start):
        return True
    if len(word) > _LONGEST_ACRONYM or not written[:2].isupper() or sentence.text.isupper():
        return False
    before, after = sentence[start - 1], sentence[stop]
    if not written.isupper() or (before, after) == ("(", ")"):
        return True  # the plural of an acronym ("SIs"), or an acronym in brackets
    follows_acronym = before in (",", "/") and sentence.written(start - 2).isupper()
    precedes_acronym = after in (",", "/") and sentence.written(stop + 1).isupper()
    if (follows_acronym and ends_item) or (precedes_acronym and not before.isalpha()):
        other = sentence[start - 2] if before in (",", "/") else sentence[stop + 1]
        return other not in _PRONOUN_WORDS and other not in builtin_table("gender").entries
    if word in _PRONOUN_WORDS:
        return before in ("the", "a", "an")
    is_modifier = sentence.written(stop).islower() and sentence.usual_tag(stop) in ("NN", "NNS")
    has_owner = sentence.usual_tag(start - 1) == "PRP$"  # "my MOM works"
    return is_modifier and not has_owner and word not in _ALWAYS_GENDERED


def is_gendered(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether this noun states a person's gender, and is not a name, an idiom or a verb."""
    word = sentence[start]
    if _in_compound(sentence, start, stop) or _is_an_exclamation(sentence, start):
        return False
    if sentence.is_capitalised(start) and not names.is_person(sentence, start, stop):
        return False
    if not _EXPRESSIONS.isdisjoint((f"{sentence[start - 1]} {word}", f"{word} {sentence[stop]}")):
        return False
    if word == "god":  # "a sea god", but not "thank god" or "the God of Abraham"
        has_article = {"a", "an", "the"} & {sentence[start - 1], sentence[start - 2]}
        is_common = sentence.usual_tag(start - 1)[0] in "DJN" and not sentence.is_capitalised(start)
        return bool(has_article) and is_common
    if sentence[stop] in ("the", "a", "an", "your", "up", "his", "her", "their", "my", "on"):
        is_command = sentence.starts_sentence(start) and sentence[stop] != "on"  # "Man the pumps"
        return "VERB" not in lemmas(word) or not (is_command or sentence.tag(start)[0] == "V")
    return True


def _is_an_exclamation(sentence: Sentence, index: int) -> bool:
    """Return whether the word is an exclamation: "Man, that was slow", but not "Man, 34, wins"."""
    if sentence[index] not in ("man", "boy", "dude"):
        return False
    mark, after = sentence[index + 1], index + 2
    gendered_nouns = builtin_table("gender").entries
    if sentence[index - 1] == "," and mark in (".", "!", "?", ""):
        return sentence[index] != "boy" and sentence[index - 2] not in gendered_nouns
    if not sentence.starts_sentence(index) or mark not in (",", "!", "…"):
        return False
    is_listed = sentence[after] in gendered_nouns
    is_described = sentence.usual_tag(after) in ("CD", "NN", "NNS", "VBN")
    is_described &= "'" not in sentence[after]
    return mark != "," or not (is_listed or is_described or sentence[after] == "aged")


def _flip_noun(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    """Return the change for a gendered noun, choosing between its partners if it has two.

    The result is None if the noun has another sense here, and a `Doubt` if the model must decide.
    """
    word, new = sentence[start], entry.partner
    is_title = sentence.is_name(start) or sentence.is_name(stop)
    is_title &= sentence.is_capitalised(start) and word in names.TITLES
    nearby_words = sentence.lower[max(0, start - 30) : stop + 30]
    change = sentence.change(start, stop, entry, new)
    if word in _OTHER_SENSES and not is_title and new not in nearby_words:
        may_be_person = sentence.has_masked_model and not sentence.is_capitalised(start)
        return if_plausible(sentence.text, change, _SENSE_TOLERANCE) if may_be_person else None
    second_partner = _OTHER_PARTNERS.get(word)
    if not second_partner or new in nearby_words:
        return change
    alternative = sentence.change(start, stop, entry, second_partner)
    is_rank = is_title and word != "countess" and sentence[start - 1] != "first"
    is_ruler = word in ("lady", "ladies") and sentence[stop] == "of" and sentence[stop + 1] == "the"
    is_ruler |= word in ("lady", "ladies") and not _FEUDAL.isdisjoint(nearby_words)
    if (
        second_partner in nearby_words
        or is_ruler
        or (is_rank and (sentence.is_name(stop) or word != "sir"))
    ):
        return alternative
    return (
        likeliest(sentence.text, [change, alternative], [1])
        if sentence.has_masked_model
        else change
    )


def _flip_pronoun(sentence: Sentence, index: int, entry: Entry) -> Choice:
    """Return the change for a pronoun, or None in forms such as "s/he" and "he-man"."""
    word = sentence[index]
    is_either = sentence[index - 2] == "s" and sentence[index - 1] in ("/", ")")  # "s/he"
    if is_either or sentence.is_hyphenated(index, index + 1):
        return None

    def change_to(new: str) -> Change:
        # A row's masculine pronouns change together or not at all, and so do its feminine ones.
        edit = sentence.edit(index, index + 1, new, entry.source)
        return Change("he" if word in pronouns.MASCULINE else "she", entry.forward, 1.0, (edit,))

    if word not in ("her", "his"):
        return change_to(entry.partner)
    standalone_form = "him" if word == "her" else "hers"
    return pronouns.by_role(sentence, index, change_to(entry.partner), change_to(standalone_form))


def _is_short_title(sentence: Sentence, index: int) -> bool:
    """Return whether "Mr", "Mrs", "Ms" or "Miss" is a person's title here, unlike in "5 ms"."""
    name = skip(sentence, index + 1, ".")
    if sentence[name] in ("and", "&") and sentence[name + 1] in _SHORT_TITLES:
        return True
    # After a number, "ms" and "MS" are a unit or a degree, but "Ms" is still a title.
    is_unit = sentence.usual_tag(index - 1) == "CD" and not sentence.written(index).istitle()
    looks_like_title = sentence.is_capitalised(name) and not is_unit
    looks_like_title &= not sentence.written(index).isupper() or sentence.written(name).isupper()
    if sentence[index] == "miss":
        looks_like_title &= (
            name == index + 1 and sentence.is_capitalised(index) and sentence.is_name(name)
        )
    return looks_like_title and _is_followed_by_a_person(sentence, index, name)


def _is_followed_by_a_person(sentence: Sentence, title: int, name: int) -> bool:
    """Return whether a person's name follows the title, unlike in "MS SQL" and "Ms Office"."""
    word, is_in_capitals = sentence[name], sentence.written(title).isupper()
    if sentence[title] == "mrs" or (sentence[title] == "mr" and not is_in_capitals):
        return True
    if word in origins.surnames() or word in origins.first_names() or len(word) == 1:
        return True
    if namesakes.is_in_a_field_of_things(sentence, title):
        return False
    has_full_stop = name > title + 1
    if has_full_stop and not (is_in_capitals and lemmas(word)):
        return True
    is_subject = evidence.is_a_subject(sentence, name, name + 1)
    if is_in_capitals:
        return not lemmas(word) and (
            sentence[title] == "mr" or (is_subject and sentence.text.isupper())
        )
    is_name = not lemmas(word) and not sentence.written(name).isupper()
    has_context = is_subject or (
        is_name and evidence.has_personal_context(sentence, title, name + 1)
    )
    return has_context and not evidence.is_ruled_out(sentence, name)


def _in_compound(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word is in a hyphenated compound that must not flip.

    Examples are "man-made" and "Spider-Man". "Warrior-king" and "ex-wife" do flip.
    """
    if (
        sentence.is_joining_hyphen(stop)
        and tuple(sentence.lower[stop + 1 : stop + 4]) not in _SUFFIXES
    ):
        is_another_role = sentence[stop + 1].removesuffix("s") in _ROLES
        is_another_role |= sentence[start] in _ALWAYS_GENDERED and not sentence.is_joining_hyphen(
            start - 1
        )
        is_another_role |= sentence[stop + 1] == "of" and sentence.usual_tag(stop + 3) == "CD"
        return not is_another_role and sentence[stop + 1] not in builtin_table("gender").entries
    if not sentence.is_joining_hyphen(start - 1) or sentence[start - 2] in _PREFIXES:
        return False
    is_name = sentence.is_capitalised(start) and sentence[start] not in names.TITLES
    return (
        is_name or sentence[start - 2] in ("he", "she") or sentence.usual_tag(start - 2)[0] != "N"
    )
