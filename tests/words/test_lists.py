"""The shipped lists decide the recommended space, and so every user's cache and saved folders."""

import tomllib
from pathlib import Path

from st_subspace.augment.english.names import first_names
from st_subspace.words.vocabulary import common_words, usual_tags

ROOT = Path(__file__).parents[2]


def test_the_vocabulary_has_places_as_english_spells_them():
    words = set(common_words())
    assert {"Turkey", "turkey", "Bogota", "Netherlands", "New Hampshire"} <= words
    assert {"Antarctica", "Los Angeles", "Chicago"} <= words
    assert words.isdisjoint({"", "Bogotá", "The Netherlands", "Nice"})


def test_first_names_pair_off_by_popularity():
    partners = {entry.word: entry.partner for entry in first_names()}
    assert partners["Michael"] == "Jennifer"
    assert all(partners[partner] == name for name, partner in partners.items())
    assert partners.keys().isdisjoint({"Jordan", "Taylor", "April", "Georgia"})


def test_every_list_is_packaged_with_the_credits():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    package = ROOT / "st_subspace"
    patterns = settings["tool"]["setuptools"]["package-data"]["st_subspace"]
    packaged = {path for pattern in patterns for path in package.glob(pattern)}
    assert {*package.rglob("*.toml"), *package.rglob("*.tsv")} <= packaged
    assert "docs/credits.md" in settings["project"]["license-files"]


def test_the_lexicon_in_textblob_is_what_its_public_tagger_uses():
    """Fails when TextBlob moves the file that `usual_tags` reads, or changes its form or use."""
    from textblob.taggers import PatternTagger

    tags = usual_tags()
    assert len(tags) > 90_000
    sample = [word for word in tags if word.isalpha()][::20]
    tagged = PatternTagger().tag(" ".join(sample), tokenize=False)
    assert tagged == [(word, tags[word]) for word in sample]
