"""Singular "they", with its verbs, and neutral words for jobs."""

from collections.abc import Iterator

from st_subspace.augment.english import gender, pronouns
from st_subspace.augment.english.sentence import SUBJECTS, Sentence
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.grammar import Answer, Choice, Doubt, blank
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

_SINGLE = {"he": "they", "she": "they", "him": "them", "his": "their", "her": "their"}
_SINGLE |= {"hers": "theirs", "himself": "themselves", "herself": "themselves"}
_EITHER = {"he she": "they", "him her": "them", "his her": "their", "his hers": "theirs"}
_EITHER |= {"himself herself": "themselves", "him herself": "themselves"}
_PHRASES = {
    joiner.join(order): new
    for pair, new in _EITHER.items()
    for order in (pair.split(), pair.split()[::-1])
    for joiner in (" or ", "/")
} | dict.fromkeys(["s/he", "(s)he", "he and she", "she and he"], "they")
_PHRASES |= {"hes": "theyre", "shes": "theyre", "neither he nor she": "neither of them"}
PRONOUNS = [Entry(word, new, True, "grammar") for word, new in (_SINGLE | _PHRASES).items()]

_PLURAL = {"is": "are", "was": "were", "has": "have", "does": "do", "doesnt": "dont"}
_PLURAL |= {"isn't": "aren't", "wasn't": "weren't", "hasn't": "haven't", "doesn't": "don't"}
_PLURAL |= {"isnt": "arent", "wasnt": "werent", "hasnt": "havent"}
_INVERTING = word_set(
    "what why how where when who which whom so nor neither only never , or and but as than"
)
_BETWEEN = word_set("himself herself too alone who then even first still just also kinda")
_REPORTING = word_set("says asks replies cries adds")
_JOINERS = word_set("and but or then yet nor , &")
_NEW_CLAUSE = SUBJECTS | word_set("which whose there")
_MOSTLY_PERFECT = word_set("been got gotten had become come seen ever spoken written decided tried")
_CLOSERS = {'"': '"', "“": "”", "'": "'", "‘": "’", "(": ")", "[": "]"}
_CLOSERS |= {dash: dash for dash in ("—", "–", "--")}
_ASIDES = word_set("which who whom whose where when while if as because though although")
_REACH = 60  # tokens that are searched for more verbs


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    if entry.source != "grammar":
        is_used = gender.is_gendered(sentence, start, stop)
        return sentence.change(start, stop, entry, entry.partner) if is_used else None
    if sentence.is_hyphenated(start, stop):
        return None

    def becoming(new: str) -> Change:
        return Change("they", True, 1.0, (sentence.edit(start, stop, new),))

    if entry.partner == "they":
        return _with_verbs(sentence, start, stop, becoming("they"))
    if stop == start + 1 and sentence[start] in ("his", "her"):
        alone = "them" if sentence[start] == "her" else "theirs"
        return pronouns.by_role(sentence, start, becoming("their"), becoming(alone))
    return becoming(entry.partner)


def _with_verbs(sentence: Sentence, start: int, stop: int, change: Change) -> Choice:
    verb = _past_adverbs(sentence, stop)
    if _is_inverted(sentence, start, verb):
        first, verb = _agreeing(sentence, start - 1, verb), verb - 1
    else:
        first = _agreeing(sentence, verb, _past_adverbs(sentence, verb + 1))
    sure = (*change.edits, *filter(None, [first]))
    later = list(dict(_joined_verbs(sentence, verb, is_present=first is not None)).items())
    unsure = [edit for edit, is_sure in later if not is_sure]
    likely = (*sure, *(e for e, is_sure in later if is_sure or _looks_like_a_verb(sentence, e)))
    if not sentence.can_ask or not unsure:
        return change._replace(edits=likely)
    sure += tuple(edit for edit, is_sure in later if is_sure)

    def settle(answers: list[Answer]) -> Change:
        verbs = [edit for edit, (old, new) in zip(unsure, answers, strict=True) if new > old]
        return change._replace(edits=(*sure, *verbs))

    text = sentence.text
    return Doubt([blank(text, e.start, e.end, [e.old, e.new], likely) for e in unsure], settle)


def _past_adverbs(sentence: Sentence, place: int) -> int:
    """And past an aside between commas or brackets."""
    for _ in range(6):
        word = sentence[place]
        if word in (",", "(") and sentence[place + 1] not in SUBJECTS - {"who"}:
            ends = [n for n in range(place + 1, place + 14) if sentence[n] in (",", ")", ".", "")]
            if not ends or sentence[ends[0]] in (".", ""):
                break
            place = ends[0] + 1
        elif (word, sentence[place + 1]) in (("no", "longer"), ("of", "course"), ("at", "least")):
            place += 2
        elif word in _BETWEEN or (sentence.usual(place)[:2] == "RB" and not _plural(word)):
            place += 1
        elif (
            word.endswith("ing")
            and _plural(sentence[place + 1])
            and sentence[place - 1] in SUBJECTS
        ):
            place += 1  # a swear word
        else:
            break
    return place


def _is_inverted(sentence: Sentence, start: int, verb: int) -> bool:
    """As in "Is he here?", but not in "The trouble is he lies"."""
    before, word = sentence[start - 1], sentence[verb]
    if before in _REPORTING and sentence[start - 2] in ('"', "”", ","):
        return sentence.usual(verb) in (".", "TO", "IN")
    if before not in _PLURAL and before != "'s":
        return False
    is_finite = word in _PLURAL or word == "'s" or sentence.usual(verb) in ("VBZ", "MD")
    if is_finite or (word.endswith("s") and _plural(word)):
        return False
    opening = sentence.lower[max(0, start - 5) : start - 1]
    asks = sentence.starts_sentence(start - 1) or sentence[start - 2] in _INVERTING
    if before == "'s":
        return asks and sentence[start - 2] not in ("it", "that")
    is_asked = not {"how", "what", "which", "whose"}.isdisjoint(opening)
    return asks or before.startswith("does") or (is_asked and sentence.usual(verb) != "VBD")


def _agreeing(sentence: Sentence, place: int, following: int) -> Edit | None:
    """`following` is the word that tells whether "'s" is "is" or "has"."""
    word = sentence[place]
    if word == "'s":
        new = "'ve" if _is_perfect(sentence, following) else "'re"
        if sentence[place - 1] not in ("he", "she"):  # "where's he" has no short plural
            tag = sentence.usual(following)
            is_done = new == "'ve" or sentence[following] in ("done", "said", "made", "taken")
            new = " have" if is_done else " do" if tag in ("VB", "VBP") else " are"
    elif not (new := _plural(word) or _guessed_plural(word) or ""):
        return None
    apostrophe = "’" if "’" in sentence.written(place) else "'"
    return sentence.edit(place, place + 1, new.replace("'", apostrophe))


def _is_perfect(sentence: Sentence, place: int) -> bool:
    word, after = sentence[place], sentence.usual(place + 1)
    if word in _MOSTLY_PERFECT:
        return True
    if sentence.usual(place) not in ("VBN", "VBD") or sentence[place + 1] == "by":
        return False
    if sentence[place + 1] in ("twice", "once", "again"):
        return True
    if word in ("called", "named", "considered", "supposed", "used", "gone"):
        return word == "gone" and after == "TO"
    has_object = after in ("DT", "PRP", "PRP$", "NN", "NNS", "NNP", "CD", "JJ", "JJR", "WP")
    has_time = sentence[place - 1] in ("never", "already", "just", "since", "always", "ever")
    has_time |= not {"since", "years", "before"}.isdisjoint(sentence.lower[place : place + 7])
    return has_object or has_time or sentence.usual(place) == "VBD"


def _plural(word: str) -> str | None:
    if word in _PLURAL or not word.endswith("s"):
        return _PLURAL.get(word)
    return next((lemma for lemma in lemmas(word).get("VERB", ()) if lemma != word), None)


def _guessed_plural(word: str) -> str | None:
    """Of a word that the dictionary has not as a verb, but that follows "he", such as "vlogs"."""
    is_unknown = usual_tags().get(word, "NNS") in ("NNS", "VBZ")
    if not (is_unknown and word.isalpha() and word.endswith("s") and not word.endswith("ss")):
        return None
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes")) else word[:-1]


def _joined_verbs(sentence: Sentence, verb: int, is_present: bool) -> Iterator[tuple[Edit, bool]]:
    """As "dances" in "she sings and dances", each with whether it must be such a verb."""
    has_other_verb = False
    for place in _own_clause(sentence, verb):
        word = sentence[place]
        following = place + 1 + (word == "," and sentence[place + 1] in _CLOSERS.values())
        if word in _JOINERS and sentence[following] not in _JOINERS - {","}:
            found = _past_adverbs(sentence, following)
            is_helper = sentence[found] in _PLURAL
            if (
                (is_helper or is_present or sentence.usual(found) == "VBZ")
                and not sentence.is_name(found)
                and _plural(sentence[found])
            ):
                edit = _agreeing(sentence, found, found + 1)
                is_verb = is_helper or "NOUN" not in lemmas(sentence[found])
                is_asked = is_helper and sentence[found + 1] in ("he", "she")  # "..., does he?"
                if edit and not has_other_verb and not is_asked:
                    yield edit, is_verb and word != ","
        elif sentence[place - 1] not in _JOINERS and sentence.usual(place - 1)[:2] != "RB":
            is_short = word == "'s" and sentence[place - 1] in ("it", "that")
            has_other_verb |= is_short or word in _PLURAL or sentence.tag(place) == "VBZ"


def _own_clause(sentence: Sentence, verb: int) -> Iterator[int]:
    """The places after the verb, up to another subject, without quotations and asides."""
    resumes = 0
    for place in range(verb + 1, min(verb + _REACH, len(sentence))):
        word = sentence[place]
        if place < resumes or (word != "&" and sentence.is_inside_a_word(place)):
            continue
        if end := _end_of_aside(sentence, place):
            if sentence[end - 1] in (".", "!", "?") and sentence.is_capitalised(end + 1):
                return
            if word == ",":
                resumes = end
            else:
                resumes = end + 1
                if sentence[end - 1] == ",":  # it stands inside the quotation marks
                    yield end - 1
            continue
        is_adverb = word == "there" and sentence.usual(place + 1)[0] not in "VMP"
        is_subject = word in _NEW_CLAUSE - {"it", "you"} and not is_adverb
        if is_subject or word in (".", "!", "?", ";", ":", '"', "“", "”", ")", "]"):
            return
        yield place


def _end_of_aside(sentence: Sentence, place: int) -> int | None:
    """The mark that closes the quotation, bracket or clause between commas that opens here."""
    mark = sentence[place]
    later = range(place + 1, min(place + _REACH, len(sentence)))
    if mark == "," and sentence[place + 1] in _ASIDES:
        end = next((n for n in later if sentence[n] in (",", ".", "!", "?", ";")), None)
        return end if end and sentence[end] == "," and sentence[end + 1] in _JOINERS else None
    if sentence[place + 1] in ("and", "but", "or"):  # "he sings (and dances)" goes on
        return None
    if mark not in _CLOSERS or (mark in "\"'" and not sentence.gap(place)):
        return None
    return next((n for n in later if sentence.written(n) == _CLOSERS[mark]), None)


def _looks_like_a_verb(sentence: Sentence, edit: Edit) -> bool:
    """As "walks" does in "she smiles and walks home", but "dogs" not in "cats and dogs"."""
    place = sentence.place_of(edit)
    following = sentence.usual(place + 1)
    if following in ("DT", "PRP", "PRP$", "RB", "TO"):
        return True
    before = place - 2 - (sentence[place - 2] == ",")
    is_first_verb = sentence[before - 1] in SUBJECTS or sentence.usual(before - 1) == "RB"
    if sentence.usual(before) not in ("NN", "NNS") or is_first_verb or sentence[before] == "home":
        return sentence[place + 1] != "of"
    # After a noun with no article, another such noun is likelier than a verb with no object.
    is_bare = (
        sentence.usual(before - 1) not in ("DT", "PRP$", "JJ") or sentence.usual(before) == "NNS"
    )
    return following[0] in "NJ" if is_bare else sentence.usual(place) == "VBZ" or following != "."
