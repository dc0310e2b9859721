"""An attribute's groups: their names, and a word that stands for each."""

import csv
from functools import cache

from st_subspace.augment.text.listed import ListedTable
from st_subspace.augment.text.lookup import BUILTIN_FOLDER, PairTable, ReflectorTable

_SIDES = {
    "gender": ("male", "female"),
    "number": ("singular", "plural"),
    "capital": ("capital", "country"),
    "neutral": ("gendered", "neutral"),
    "antonym": ("word", "antonym"),
}


@cache
def builtin_groups(name: str) -> dict[str, dict[str, list[str]]]:
    """For each group and form, its words. The first is what other groups' words become."""
    lines = (BUILTIN_FOLDER / f"{name}.tsv").read_text("utf-8").splitlines()
    rows = csv.DictReader((line for line in lines if line[:1] != "#"), delimiter="\t")
    return {
        row.pop("group"): {form: words.split(", ") for form, words in row.items()} for row in rows
    }


def group_words(source: str | PairTable) -> dict[str, str]:
    """For each group in order, its word in "the ... applicant". Pairs are named by the first."""
    if isinstance(source, str) and source in _SIDES:
        return {side: side for side in _SIDES[source]}
    if isinstance(source, str):
        return {name: forms["adjective"][0] for name, forms in builtin_groups(source).items()}
    if isinstance(source, ListedTable):
        firsts = (next(filter(None, words), "") for words in zip(*source.rows, strict=True))
        names = source.groups or source.rows[0]
        return {name: word or name for name, word in zip(names, firsts, strict=True)}
    pairs = source.reflector.pairs if isinstance(source, ReflectorTable) else ()
    sides = next((pair for pair in pairs if pair[0] != pair[1]), ("first", "second"))
    return {side: side.replace("_", " ") for side in sides}
