"""The names of an attribute's groups, such as "male" and "female"."""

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
    """Map each group's name, in order, to a word that fits in "the ... applicant".

    An attribute that is made of pairs names its two groups after its first pair.
    """
    if isinstance(source, str) and source in _SIDES:
        return {side: side for side in _SIDES[source]}
    if isinstance(source, str):
        groups = builtin_groups(source).items()
        return {name: forms["adjective"][0].text for name, forms in groups}
    if isinstance(source, ListedTable):
        first_words = (next(filter(None, words), "") for words in zip(*source.rows, strict=True))
        names = source.groups or source.rows[0]
        return {name: word or name for name, word in zip(names, first_words, strict=True)}
    if isinstance(source, ContextTable):
        return {side: side for side in source.sides}
    pairs = source.reflector.pairs if isinstance(source, ReflectorTable) else ()
    sides = next((pair for pair in pairs if pair[0] != pair[1]), ("first", "second"))
    return {side: side.replace("_", " ") for side in sides}
