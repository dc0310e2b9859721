"""The texts that an augmenter changes, each with the direction of its edits."""

import warnings
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from st_subspace.augment.augmenter import ReflectionAugmenter
from st_subspace.augment.edits import Rewrite
from st_subspace.encoding.notices import OtherLanguageWarning

DIRECTIONS = FORWARD, BACKWARD, MIXED = "forward", "backward", "mixed"
_VARIANTS = 32


class Flip(NamedTuple):
    rewrite: Rewrite
    direction: str


def find_flips(augmenter: ReflectionAugmenter, texts: Iterable[str]) -> dict[str, Flip]:
    distinct = list(dict.fromkeys(texts))
    rows = augmenter.rewrite_rows([[text] for text in distinct])
    rewrites = zip(distinct, (versions[0][0] for versions in rows), strict=True)
    changed = {text: rewrite for text, rewrite in rewrites if rewrite.text != text}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)  # the first pass has said so
        directions = _directions(augmenter, changed)
    return {text: Flip(rewrite, directions.get(text, MIXED)) for text, rewrite in changed.items()}


def _directions(augmenter: ReflectionAugmenter, changed: dict[str, Rewrite]) -> dict[str, str]:
    """A flip has a direction if flipping in that direction alone can make all of its edits."""
    ways = {direction: augmenter.one_way(direction) for direction in (FORWARD, BACKWARD)}
    directions: dict[str, str] = {}
    # An augmenter that draws some of its edits at random shows the others in its variants.
    for variants, direction in product((1, _VARIANTS), ways):
        rest = [text for text in changed if text not in directions]
        rows = ways[direction].rewrite_rows([[text] for text in rest], variants)
        for text, versions in zip(rest, rows, strict=True):
            possible = {edit for (rewrite,) in versions for edit in rewrite.edits}
            if possible.issuperset(changed[text].edits):
                directions[text] = direction
    return directions
