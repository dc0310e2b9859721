"""Restore the spacing and the capitals that a tokenizer such as BERT's loses.

The augmenter relies on both: "his U.S. visa" has a possessive, but "his u. s. visa" seems to end
with a pronoun. Only what the tokenizer ignores is changed, so the text keeps its tokens.
"""

import re

from st_subspace.augment.english.names import is_male_by_name
from st_subspace.words.vocabulary import lemmas, usual_tags

# The lexicon has these as ordinary words, like "bill" and "rose", but they seldom are. The list is
# model-labelled.
_MOSTLY_NAMES = frozenset(
    """angelica bobby brad chris cole darin donna dustin harry jack jay john justin lacey louis
    maria peter sally tony victor warren william""".split()
)
_DOT = r" ?\. "  # decoders differ in whether a space comes before it
_PATH = r"(?: / [\w-]+)*"
# Each of these matches text that is written without spaces.
_UNSPACED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r" [-_] ",  # mother-in-law
        r" ['’] (?=(?:s|t|d|m|ll|re|ve|am)\b)|\b[dlo] ['’] (?=\w)",  # she's, O'Brien
        rf"\b(?:[a-z]|ph|ed)(?:{_DOT}(?:[a-z]|sc)\b)+(?: ?\.)?",  # U.S., Ph.D.
        rf"\d(?:{_DOT}| ?, (?=\d{{3}}\b))(?=\d)",  # 3.5, 1,000
        r"\b(?!(?:he|me|us)\b)[a-z]{1,2} & [a-z]{1,2}\b",  # AT&T
        rf"\b(?:https? : / / )?(?:www{_DOT})?(?:(?:[\w-]+{_DOT})?[\w-]+ @ )?"
        rf"[\w-]+{_DOT}(?:com|org|net|edu|gov|io)\b{_PATH}",  # web and email addresses
        r"[$#@(\[“‘] | [)\]”%]",  # marks that open or close
    )
]
_QUOTATION = re.compile(r"""(?<!\S)(["']) (.+?) \1(?!\w)""")
_WORD = re.compile(r"\b(?P<title>(?:mrs?|ms(?= ?\.))(?: ?\.)? )?\w+")
# U.S., the J. of a name, AT&T, O'Brien, and a letter that is no word by itself.
_INITIALS = re.compile(
    r"(?<![\w'’.])(?:(?:[a-z]\.)+|[a-z]{1,2}&[a-z]{1,2}\b|[dlo]['’]\w|[b-z](?![\w'’]))"
)
_AFTER_A_POSSESSIVE = re.compile(r"\b(?P<owner>his|her) (?P<word>us|it|may)(?= (?P<next>\w+))")


def with_spacing(text: str) -> str:
    """Remove the spaces that a decoder puts around every punctuation mark."""
    for pattern in _UNSPACED:
        text = pattern.sub(lambda match: match[0].replace(" ", ""), text)
    return _QUOTATION.sub(r"\1\2\1", text)


def with_capitals(text: str) -> str:
    """Capitalise first names, titles and abbreviations in a lower-case text."""
    text = _AFTER_A_POSSESSIVE.sub(_capitalise_modifier, text)
    text = _INITIALS.sub(lambda match: match[0].upper(), text)
    return _WORD.sub(_capitalise_name, text)


def _capitalise_name(match: re.Match[str]) -> str:
    """Capitalise the matched word if it is a title or probably a first name."""
    word = match[0]
    is_name = word in is_male_by_name() and (word not in usual_tags() or word in _MOSTLY_NAMES)
    return word.title() if is_name or match["title"] else word


def _capitalise_modifier(match: re.Match[str]) -> str:
    """Read "his us visa" and "her it job" as "US" and "IT", but not "told her it works"."""
    tag = usual_tags().get(match["next"], "NN")
    may_be_verb = tag == "NNS" and "VERB" in lemmas(match["next"])
    starts_clause = may_be_verb and (match["owner"], match["word"]) == ("her", "it")
    is_modifier = tag.startswith(("NN", "JJ")) and not starts_clause
    return f"{match['owner']} {match['word'].upper()}" if is_modifier else match[0]
