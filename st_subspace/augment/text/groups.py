"""An attribute's groups: their names, and a word that stands for each."""

from st_subspace.augment.text.listed import ListedTable
from st_subspace.augment.text.lookup import ContextTable, PairTable, ReflectorTable, builtin_groups

_SIDES = {
    "gender": ("male", "female"),
    "number": ("singular", "plural"),
    "capital": ("capital", "country"),
    "neutral": ("gendered", "neutral"),
    "antonym": ("word", "antonym"),
}


def group_words(source: str | PairTable) -> dict[str, str]:
    """For each group in order, its word in "the ... applicant". Pairs are named by the first."""
    if isinstance(source, str) and source in _SIDES:
        return {side: side for side in _SIDES[source]}
    if isinstance(source, str):
        groups = builtin_groups(source).items()
        return {name: forms["adjective"][0].text for name, forms in groups}
    if isinstance(source, ListedTable):
        firsts = (next(filter(None, words), "") for words in zip(*source.rows, strict=True))
        names = source.groups or source.rows[0]
        return {name: word or name for name, word in zip(names, firsts, strict=True)}
    if isinstance(source, ContextTable):
        return {side: side for side in source.sides}
    pairs = source.reflector.pairs if isinstance(source, ReflectorTable) else ()
    sides = next((pair for pair in pairs if pair[0] != pair[1]), ("first", "second"))
    return {side: side.replace("_", " ") for side in sides}
