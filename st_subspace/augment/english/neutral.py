"""Make a text gender-neutral: singular "they" with agreeing verbs, and neutral job titles."""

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
_BEFORE_AN_INVERSION = word_set(
    "what why how where when who which whom so nor neither only never , or and but as than"
)
_BETWEEN_SUBJECT_AND_VERB = word_set(
    "himself herself too alone who then even first still just also kinda"
)
_REPORTING = word_set("says asks replies cries adds")
_JOINERS = word_set("and but or then yet nor , &")
_NEW_CLAUSE = SUBJECTS | word_set("which whose there")
_MOSTLY_PERFECT = word_set("been got gotten had become come seen ever spoken written decided tried")
_CLOSERS = {'"': '"', "“": "”", "'": "'", "‘": "’", "(": ")", "[": "]"}
_CLOSERS |= {dash: dash for dash in ("—", "–", "--")}
_ASIDES = word_set("which who whom whose where when while if as because though although")
_REACH = 60  # tokens that are searched for more verbs


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    """Replace a gendered noun by its neutral partner, or a pronoun by a form of "they"."""
    if entry.source != "grammar":
        is_gendered = gender.is_gendered(sentence, start, stop)
        return sentence.change(start, stop, entry, entry.partner) if is_gendered else None
    if sentence.is_hyphenated(start, stop):
        return None

    def change_to(new: str) -> Change:
        return Change("they", True, 1.0, (sentence.edit(start, stop, new),))

    if entry.partner == "they":
        return _with_verbs(sentence, start, stop, change_to("they"))
    if stop == start + 1 and sentence[start] in ("his", "her"):
        standalone = "them" if sentence[start] == "her" else "theirs"
        return pronouns.by_role(sentence, start, change_to("their"), change_to(standalone))
    return change_to(entry.partner)


def _with_verbs(sentence: Sentence, start: int, stop: int, change: Change) -> Choice:
    """Extend a change from "he" or "she" to "they" with the verbs that must agree with it.

    Words that could be nouns or verbs go to the masked language model, if there is one.
    """
    verb = _skip_adverbs(sentence, stop)
    if _is_inverted(sentence, start, verb):
        first_edit = _plural_verb_edit(sentence, start - 1, verb)
        verb -= 1
    else:
        first_edit = _plural_verb_edit(sentence, verb, _skip_adverbs(sentence, verb + 1))
    certain = [*change.edits, first_edit] if first_edit else list(change.edits)
    likely = list(certain)
    doubtful = []
    later_verbs = dict(_joined_verbs(sentence, verb, is_present=first_edit is not None))
    for edit, is_certain in later_verbs.items():
        if is_certain:
            certain.append(edit)
        else:
            doubtful.append(edit)
        if is_certain or _looks_like_a_verb(sentence, edit):
            likely.append(edit)
    if not sentence.has_masked_model or not doubtful:
        return change._replace(edits=tuple(likely))

    def settle(answers: list[Answer]) -> Change:
        verbs = [edit for edit, (old, new) in zip(doubtful, answers, strict=True) if new > old]
        return change._replace(edits=(*certain, *verbs))

    blanks = [
        blank(sentence.text, edit.start, edit.end, [edit.old, edit.new], likely)
        for edit in doubtful
    ]
    return Doubt(blanks, settle)


def _skip_adverbs(sentence: Sentence, index: int) -> int:
    """Return the first index from `index` on that is past any adverbs and bracketed asides."""
    for _ in range(6):
        word = sentence[index]
        if word in (",", "(") and sentence[index + 1] not in SUBJECTS - {"who"}:
            ends = [
                other
                for other in range(index + 1, index + 14)
                if sentence[other] in (",", ")", ".", "")
            ]
            if not ends or sentence[ends[0]] in (".", ""):
                break
            index = ends[0] + 1
        elif (word, sentence[index + 1]) in (("no", "longer"), ("of", "course"), ("at", "least")):
            index += 2
        elif word in _BETWEEN_SUBJECT_AND_VERB or (
            sentence.usual_tag(index)[:2] == "RB" and not _plural_verb(word)
        ):
            index += 1
        elif (
            word.endswith("ing")
            and _plural_verb(sentence[index + 1])
            and sentence[index - 1] in SUBJECTS
        ):
            index += 1  # an intensifier, as in "he freaking knows"
        else:
            break
    return index


def _is_inverted(sentence: Sentence, start: int, verb: int) -> bool:
    """Return whether the pronoun follows its verb: "Is he here?", not "The trouble is he lies"."""
    before, word = sentence[start - 1], sentence[verb]
    if before in _REPORTING and sentence[start - 2] in ('"', "”", ","):
        return sentence.usual_tag(verb) in (".", "TO", "IN")
    if before not in _PLURAL and before != "'s":
        return False
    is_finite = word in _PLURAL or word == "'s" or sentence.usual_tag(verb) in ("VBZ", "MD")
    if is_finite or (word.endswith("s") and _plural_verb(word)):
        return False
    opening = sentence.lower[max(0, start - 5) : start - 1]
    asks = sentence.starts_sentence(start - 1) or sentence[start - 2] in _BEFORE_AN_INVERSION
    if before == "'s":
        return asks and sentence[start - 2] not in ("it", "that")
    is_asked = not {"how", "what", "which", "whose"}.isdisjoint(opening)
    return asks or before.startswith("does") or (is_asked and sentence.usual_tag(verb) != "VBD")


def _plural_verb_edit(sentence: Sentence, index: int, following: int) -> Edit | None:
    """Return the edit that makes the verb at `index` agree with "they", or None if it needs none.

    The token at `following` tells whether "'s" stands for "is" or "has".
    """
    word = sentence[index]
    if word == "'s":
        new = "'ve" if _is_perfect(sentence, following) else "'re"
        if sentence[index - 1] not in ("he", "she"):  # "where's he" has no short plural
            tag = sentence.usual_tag(following)
            is_done = new == "'ve" or sentence[following] in ("done", "said", "made", "taken")
            if is_done:
                new = " have"
            elif tag in ("VB", "VBP"):
                new = " do"
            else:
                new = " are"
    else:
        new = _plural_verb(word) or _guessed_plural(word) or ""
    if not new:
        return None
    apostrophe = "’" if "’" in sentence.written(index) else "'"
    return sentence.edit(index, index + 1, new.replace("'", apostrophe))


def _is_perfect(sentence: Sentence, index: int) -> bool:
    """Return whether an "'s" before this word means "has" ("he's been"), and not "is"."""
    word, after = sentence[index], sentence.usual_tag(index + 1)
    if word in _MOSTLY_PERFECT:
        return True
    if sentence.usual_tag(index) not in ("VBN", "VBD") or sentence[index + 1] == "by":
        return False
    if sentence[index + 1] in ("twice", "once", "again"):
        return True
    if word in ("called", "named", "considered", "supposed", "used", "gone"):
        return word == "gone" and after == "TO"
    has_object = after in ("DT", "PRP", "PRP$", "NN", "NNS", "NNP", "CD", "JJ", "JJR", "WP")
    has_time = sentence[index - 1] in ("never", "already", "just", "since", "always", "ever")
    has_time |= not {"since", "years", "before"}.isdisjoint(sentence.lower[index : index + 7])
    return has_object or has_time or sentence.usual_tag(index) == "VBD"


def _plural_verb(word: str) -> str | None:
    """Return the form of a third-person verb that goes with "they", or None for other words."""
    if word in _PLURAL or not word.endswith("s"):
        return _PLURAL.get(word)
    return next((lemma for lemma in lemmas(word).get("VERB", ()) if lemma != word), None)


def _guessed_plural(word: str) -> str | None:
    """Strip the third-person ending from a verb that the dictionary lacks, such as "vlogs"."""
    is_unknown = usual_tags().get(word, "NNS") in ("NNS", "VBZ")
    if not (is_unknown and word.isalpha() and word.endswith("s") and not word.endswith("ss")):
        return None
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes")) else word[:-1]


def _joined_verbs(sentence: Sentence, verb: int, is_present: bool) -> Iterator[tuple[Edit, bool]]:
    """Yield edits for later verbs with the same subject, as "dances" in "she sings and dances".

    Each edit comes with whether the word is certainly such a verb.
    """
    has_other_verb = False
    for index in _rest_of_clause(sentence, verb):
        word = sentence[index]
        following = index + 1 + (word == "," and sentence[index + 1] in _CLOSERS.values())
        if word in _JOINERS and sentence[following] not in _JOINERS - {","}:
            candidate = _skip_adverbs(sentence, following)
            is_auxiliary = sentence[candidate] in _PLURAL
            if (
                (is_auxiliary or is_present or sentence.usual_tag(candidate) == "VBZ")
                and not sentence.is_name(candidate)
                and _plural_verb(sentence[candidate])
            ):
                edit = _plural_verb_edit(sentence, candidate, candidate + 1)
                is_verb = is_auxiliary or "NOUN" not in lemmas(sentence[candidate])
                is_asked = is_auxiliary and sentence[candidate + 1] in (
                    "he",
                    "she",
                )  # "..., does he?"
                if edit and not has_other_verb and not is_asked:
                    yield edit, is_verb and word != ","
        elif sentence[index - 1] not in _JOINERS and sentence.usual_tag(index - 1)[:2] != "RB":
            is_contraction = word == "'s" and sentence[index - 1] in ("it", "that")
            has_other_verb |= is_contraction or word in _PLURAL or sentence.tag(index) == "VBZ"


def _rest_of_clause(sentence: Sentence, verb: int) -> Iterator[int]:
    """Yield the indices after the verb, up to the next subject, skipping quotations and asides."""
    resumes = 0
    for index in range(verb + 1, min(verb + _REACH, len(sentence))):
        word = sentence[index]
        if index < resumes or (word != "&" and sentence.is_inside_a_word(index)):
            continue
        end = _end_of_aside(sentence, index)
        if end:
            if sentence[end - 1] in (".", "!", "?") and sentence.is_capitalised(end + 1):
                return
            if word == ",":
                resumes = end
            else:
                resumes = end + 1
                if (
                    sentence[end - 1] == ","
                ):  # a comma inside the quotation marks may join two verbs
                    yield end - 1
            continue
        is_adverb = word == "there" and sentence.usual_tag(index + 1)[0] not in "VMP"
        is_subject = word in _NEW_CLAUSE - {"it", "you"} and not is_adverb
        if is_subject or word in (".", "!", "?", ";", ":", '"', "“", "”", ")", "]"):
            return
        yield index


def _end_of_aside(sentence: Sentence, index: int) -> int | None:
    """Return the index that closes a quotation, bracket or aside opening at `index`, or None."""
    mark = sentence[index]
    later = range(index + 1, min(index + _REACH, len(sentence)))
    if mark == "," and sentence[index + 1] in _ASIDES:
        end = next((other for other in later if sentence[other] in (",", ".", "!", "?", ";")), None)
        return end if end and sentence[end] == "," and sentence[end + 1] in _JOINERS else None
    if sentence[index + 1] in ("and", "but", "or"):  # "he sings (and dances)" goes on
        return None
    if mark not in _CLOSERS or (mark in "\"'" and not sentence.gap(index)):
        return None
    return next((other for other in later if sentence.written(other) == _CLOSERS[mark]), None)


def _looks_like_a_verb(sentence: Sentence, edit: Edit) -> bool:
    """Guess whether the edited word is a verb ("smiles and walks") or a noun ("cats and dogs")."""
    index = sentence.index_of(edit)
    following = sentence.usual_tag(index + 1)
    if following in ("DT", "PRP", "PRP$", "RB", "TO"):
        return True
    before = index - 2 - (sentence[index - 2] == ",")
    is_first_verb = sentence[before - 1] in SUBJECTS or sentence.usual_tag(before - 1) == "RB"
    if (
        sentence.usual_tag(before) not in ("NN", "NNS")
        or is_first_verb
        or sentence[before] == "home"
    ):
        return sentence[index + 1] != "of"
    # After a noun with no article, another such noun is likelier than a verb with no object.
    is_bare = (
        sentence.usual_tag(before - 1) not in ("DT", "PRP$", "JJ")
        or sentence.usual_tag(before) == "NNS"
    )
    return (
        following[0] in "NJ" if is_bare else sentence.usual_tag(index) == "VBZ" or following != "."
    )
