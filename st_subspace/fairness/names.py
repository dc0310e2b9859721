"""Choose the names that fill a template, and the replacement names of the control."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from st_subspace.augment.english import origins, people
from st_subspace.augment.english.names import partners
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.augment.text.lookup import Entry

_CHOICE = 20  # a template's name is among this many of an origin's most distinctive ones


def full_name(group: str | None, is_male: bool, turn: int) -> str:
    """Return a name typical of an ethnic group, or a common name. Each `turn` gives another."""
    group_origins = _origins(group) if group and group != "white" else [origins.COMMON]
    turn, origin_index = divmod(turn, len(group_origins))
    origin = group_origins[origin_index]
    side = "male" if is_male or not group else "female"
    firsts = origins.in_listed_order(origin, side) or origins.in_listed_order(origins.COMMON, side)
    parts = firsts[:_CHOICE], origins.in_listed_order(origin, "surnames")[:_CHOICE]
    first, surname = (names[turn % len(names)] for names in parts)
    if not (group or is_male):  # as the augmenter pairs them, or a symmetric model would differ
        first = partners()[first.lower()].partner
    return f"{first} {surname}"


@cache
def _origins(group: str) -> list[str]:
    """Return the surname origins that belong to the group."""
    listed = dict.fromkeys(name.origin for name in origins.surnames().values())
    return [origin for origin in listed if origins.group_of(origin) == group]


def find_controls(texts: Iterable[str], most: int, *, surnames: bool) -> dict[str, Rewrite]:
    """Rewrite up to `most` texts, evenly spread, with names of the same origin and gender."""
    renamed = ((text, _renamed(text, surnames)) for text in texts)
    changed = [(text, rewrite) for text, rewrite in renamed if rewrite.edits]
    count = min(most, len(changed))
    return dict(changed[n * len(changed) // count] for n in range(count))


def _renamed(text: str, surnames: bool) -> Rewrite:
    """Replace people's first names, and optionally their surnames, with other listed names."""
    sentence, edits = Sentence(text, ()), list[Edit]()
    for person in people.persons([sentence]):
        for _, start, stop, is_surname in person.mentions:
            old = person.surname if is_surname else person.first
            others = _next_names(is_surname)
            new = others.get(old) or others.get(origins.unaccented(old))
            if new and (surnames or not is_surname):
                edits += sentence.change(start, stop, Entry(old, new, True, "listed"), new).edits
    return Rewrite.of(text, edits)


@cache
def _next_names(are_surnames: bool) -> dict[str, str]:
    """Map each listed name to the next unambiguous name of the same origin and gender."""
    kinds = defaultdict[tuple[str, bool | None], list[origins.Name]](list)
    for name in (origins.surnames() if are_surnames else origins.first_names()).values():
        kinds[name.origin, name.is_male].append(name)
    following = {}
    for names in kinds.values():
        later = next((name for name in names if name.is_clear), names[0])
        for name in reversed(names):
            if later != name:
                following[name.spelling.lower()] = later.spelling
            later = name if name.is_clear else later
    return following
