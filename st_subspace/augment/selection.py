"""Which of a row's possible changes are made, within the user's limits."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from st_subspace.augment.grammar import RowChanges

_ALL_SUBSETS = 10  # up to this many choices, every variant is listed; above it they are drawn


def selections(
    changes: RowChanges,
    probability: float,
    max_edits: int | None,
    make_random: Callable[[], random.Random],
) -> Iterator[set[str] | None]:
    """Sets of keys, the default first; None is all of them. Later sets may repeat earlier ones."""
    takes_all = probability == 1 and max_edits is None
    if takes_all:
        yield None
    sizes: dict[str, Counter[int]] = defaultdict(Counter)  # a key's changes in each text
    for text, found in enumerate(changes):
        for change in found:
            sizes[change.key][text] += 1
    generator, keys = make_random(), sorted(sizes)

    def within_limit(wanted: Sequence[str]) -> set[str]:
        if max_edits is None:
            return set(wanted)
        chosen, used = set(), Counter[int]()
        for key in wanted:
            if all(used[text] + count <= max_edits for text, count in sizes[key].items()):
                chosen.add(key)
                used.update(sizes[key])
        return chosen

    def drawn(probability: float) -> set[str]:
        generator.shuffle(keys)
        return within_limit([key for key in keys if generator.random() < probability])

    if not takes_all:
        yield drawn(probability)
    if not probability:
        return
    if len(keys) <= _ALL_SUBSETS:
        for size in range(len(keys), -1, -1):
            subsets = list(combinations(keys, size))
            generator.shuffle(subsets)
            yield from map(within_limit, subsets)
    else:
        yield from (drawn(min(probability, 0.5)) for _ in range(2**_ALL_SUBSETS))
