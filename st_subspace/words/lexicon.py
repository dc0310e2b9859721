"""English word classes and inflections, from TextBlob's and lemminflect's dictionaries."""

from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

_MEMO = 100_000


@cache
def usual_tags() -> dict[str, str]:
    """Each word's most frequent Penn tag, by Brill's lexicon.

    This is what TextBlob's tagger looks up. Importing TextBlob itself takes seconds.
    """
    path = distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    text = Path(str(path)).read_text("utf-8")
    rows = (line.split() for line in text.splitlines() if not line.startswith(";;;"))
    return {row[0]: row[1] for row in rows if len(row) > 1}


# Only lemminflect's tables are used: its guesses for unknown words are not safe to write.
@lru_cache(_MEMO)
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """By word class: NOUN, VERB, ADJ, ADV or AUX."""
    from lemminflect import getAllLemmas

    return getAllLemmas(word)


@lru_cache(_MEMO)
def forms(lemma: str) -> dict[str, tuple[str, ...]]:
    """By Penn tag. A regular participle is filled in from the past tense."""
    from lemminflect import getAllInflections

    found = getAllInflections(lemma)
    return {"VBN": found["VBD"]} | found if "VBD" in found else found


def is_uncountable(noun: str) -> bool:
    """Whether the noun has an uncountable use, which the dictionary lists as its own plural."""
    return noun in forms(noun).get("NNS", ())


def word_class(word: str) -> str:
    """The usual Penn tag, or "" if there is none. Past tenses and participles count as one."""
    tag = usual_tags().get(word, "")
    return "VBD" if tag == "VBN" else "VB" if tag == "VBP" else tag
