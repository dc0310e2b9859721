"""How people's names move with the words of the built-in "ethnicity"."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from st_subspace.augment.english import people
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.grammar import Named, RowChanges

_COMMON = people.GROUPS.index("white")  # whose names all groups bear


@dataclass(frozen=True)
class EthnicNames:
    mode: str  # one of NAME_MODES

    def named(self, row: Sequence[Sentence]) -> list[Named]:
        return [
            Named(
                None if person.group is None else people.GROUPS.index(person.group),
                frozenset((m.text, n) for m in person.mentions for n in range(m.start, m.stop)),
            )
            for person in people.persons(row)
        ]

    def telling(self, named: Sequence[Named], groups: Collection[int]) -> list[Named]:
        """In "John is black", the name does not make him white."""
        if self.mode == "keep":
            return []
        unsaid = _COMMON if groups and _COMMON not in groups else None
        return [one for one in named if one.group not in (None, unsaid)]

    def renamed(
        self, row: Sequence[Sentence], named: Sequence[Named], targets: Mapping[int, int]
    ) -> RowChanges | None:
        changes: RowChanges = [[] for _ in row]
        for group, target in targets.items():
            places = {place for one in named if one.group == group for place in one.places}
            if not places or group == target:
                continue
            if self.mode == "skip":
                return None
            for n, found in enumerate(people.renamed(row, people.GROUPS[target])):
                own = (one for one in found if (n, row[n].place_of(one.edits[0])) in places)
                changes[n] += [one._replace(forward=group < target) for one in own]
        return changes
