"""The texts that an augmenter changes, each with the direction of its edits."""

import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from st_subspace.augment.augmenter import ReflectionAugmenter
from st_subspace.augment.edits import Rewrite
from st_subspace.encoding.notices import OtherLanguageWarning

DIRECTIONS = FORWARD, BACKWARD, MIXED = "forward", "backward", "mixed"


class Flip(NamedTuple):
    rewrite: Rewrite
    direction: str


def find_flips(augmenter: ReflectionAugmenter, texts: Iterable[str]) -> dict[str, Flip]:
    """A flip has a direction if flipping in that direction alone gives the same text."""
    rewrites = _rewrites(augmenter, list(dict.fromkeys(texts)))
    changed = {text: rewrite for text, rewrite in rewrites.items() if rewrite.text != text}
    directions: dict[str, str] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)  # the first pass has said so
        for direction in (FORWARD, BACKWARD):
            if rest := [text for text in changed if text not in directions]:
                for text, rewrite in _rewrites(augmenter.one_way(direction), rest).items():
                    if rewrite.text == changed[text].text:
                        directions[text] = direction
    return {text: Flip(rewrite, directions.get(text, MIXED)) for text, rewrite in changed.items()}


def _rewrites(augmenter: ReflectionAugmenter, texts: Sequence[str]) -> dict[str, Rewrite]:
    rows = augmenter.rewrite_rows([[text] for text in texts])
    return {text: versions[0][0] for text, versions in zip(texts, rows, strict=True)}
