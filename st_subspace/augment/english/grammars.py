"""The sets of rules by name, and the words that each adds to a table."""

from st_subspace.augment.english import antonym, capital, gender, number, sentence
from st_subspace.augment.pairs import PairTable, ReflectorTable

GRAMMARS = {
    "gender": gender.rule,
    "number": number.rule,
    "antonym": antonym.rule,
    "capital": capital.rule,
    "plain": sentence.plain,
}
_TELLING_PAIRS = {
    "gender": {"he": "she", "man": "woman", "boy": "girl"},
    "number": {"dog": "dogs", "car": "cars", "idea": "ideas"},
    "capital": {"paris": "france", "tokyo": "japan", "cairo": "egypt"},
}


def grammar_for(table: ReflectorTable) -> str:
    """The rules for a user's own reflector, judged by what it does to a few words."""
    table.prepare(word for pairs in _TELLING_PAIRS.values() for word in pairs)
    for name, pairs in _TELLING_PAIRS.items():
        found = [
            table.entries[word].partner.lower() == pairs[word]
            for word in pairs
            if word in table.entries
        ]
        if sum(found) >= 2:
            return name
    return "plain"


def with_grammar(table: PairTable, grammar: str, swap_names: bool) -> PairTable:
    if grammar == "antonym" and not isinstance(table, ReflectorTable):
        return PairTable(antonym.inflected(table.entries.values()))
    if grammar != "gender":
        return table
    table.prepare(["he man boy"])
    male = [table.entries[word].forward for word in ("he", "man", "boy") if word in table.entries]
    added = gender.PRONOUNS + (gender.first_names() if swap_names else [])
    if male and not male[0]:  # the user's pairs have the female word first
        added = [entry._replace(forward=not entry.forward) for entry in added]
    return table.overlaid(added)
