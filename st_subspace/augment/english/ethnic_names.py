"""Changing people's names together with the words of the built-in attribute "ethnicity"."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from st_subspace.augment.english import people
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.grammar import Named, RowChanges

_COMMON = people.GROUPS.index("white")  # people of every group bear this group's names


@dataclass(frozen=True)
class EthnicNames:
    """Finds and replaces the names that suggest an ethnic group."""

    mode: str  # one of NAME_MODES

    def named(self, row: Sequence[Sentence]) -> list[Named]:
        """Return each person in the row, with their name's group and token positions."""
        named = []
        for person in people.persons(row):
            group = None if person.group is None else people.GROUPS.index(person.group)
            positions = frozenset(
                (mention.text, index)
                for mention in person.mentions
                for index in range(mention.start, mention.stop)
            )
            named.append(Named(group, positions))
        return named

    def revealing_group(self, named: Sequence[Named], groups: Collection[int]) -> list[Named]:
        """Return the people whose names count as evidence of their group.

        `groups` are those that the row's words state. If they exclude "white", common US names do
        not count: in "John is black", the name does not make him white.
        """
        if self.mode == "keep":
            return []
        ignored_group = _COMMON if groups and _COMMON not in groups else None
        return [person for person in named if person.group not in (None, ignored_group)]

    def renamed(
        self, row: Sequence[Sentence], named: Sequence[Named], targets: Mapping[int, int]
    ) -> RowChanges | None:
        """Return the changes that give each person a name from their group's target in `targets`.

        In the mode "skip", return None if any name would have to change.
        """
        changes: RowChanges = [[] for _ in row]
        for group, target in targets.items():
            positions = {
                position
                for person in named
                if person.group == group
                for position in person.positions
            }
            if not positions or group == target:
                continue
            if self.mode == "skip":
                return None
            for text, renamings in enumerate(people.renamed(row, people.GROUPS[target])):
                for change in renamings:
                    if (text, row[text].index_of(change.edits[0])) in positions:
                        changes[text].append(change._replace(forward=group < target))
        return changes
