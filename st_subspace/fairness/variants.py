"""The versions of a text that a symmetric model averages over, and the union of their tokens."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from typing import cast

import torch
from torch import Tensor

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter, with_ner
from st_subspace.augment.english import English, people
from st_subspace.augment.storage import described
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.augment.text.versions import TextRewriter
from st_subspace.encoding.encoded import Encoded
from st_subspace.files.cache import digest
from st_subspace.notices import OtherLanguageWarning

_FEW_GROUPS = 4  # bounds how often a text runs
_UNIT_ROUNDING = 0.01  # of a length in half precision


@dataclass(frozen=True)
class Variants:
    """For each attribute in turn, every version so far and its flips."""

    augmenters: tuple[ReflectionAugmenter, ...]

    def __post_init__(self) -> None:
        for one in (one for augmenter in self.augmenters for one in described(augmenter)):
            options = one["options"]
            if options["direction"] != "both" or options["grammar"] == "neutral":
                raise ValueError(
                    "This attribute has one direction, so a text and its flip would still get "
                    "different answers. Give one that flips both ways, such as 'gender'."
                )
            if options["probability"] < 1 or options["max_edits"] is not None:
                raise ValueError("A text must flip whole. Leave out probability and max_edits.")

    def __call__(self, texts: Sequence[str]) -> list[list[Rewrite]]:
        """A text and its flip get the same list. A text without a flip gets only itself."""
        found, steps = {text: [Rewrite(text, [])] for text in texts}, self._steps()
        either_gender = any(_grammar(step).rules == "gender" for step in steps)
        for step in steps:
            so_far = list(dict.fromkeys(one.text for own in found.values() for one in own))
            has_two = len(step.attributes[0].groups) == 2
            orbits = _flips(step, so_far) if has_two else _regrouped(step, so_far, either_gender)
            for text, own in found.items():
                later = [one.then(text, other) for one in own for other in orbits[one.text]]
                distinct = {version.text: version for version in later}
                found[text] = [distinct[version] for version in sorted(distinct)]
        return [found[text] for text in texts]

    @property
    def rules_version(self) -> str:
        """Return the version of the rules and word lists. Stored spans of another are outdated."""
        return digest([text_rewriter(augmenter).revision for augmenter in self.augmenters])

    def _steps(self) -> list[TextRewriter]:
        """One for each attribute. Stock names come last, or a later flip would tell them apart."""
        wholes = (text_rewriter(with_ner(augmenter)) for augmenter in self.augmenters)
        steps = [replace(whole, attributes=[one]) for whole in wholes for one in whole.attributes]
        # A name alone tells a model as much as a pronoun does.
        steps = [_naming(s, "swap") if _grammar(s).names == "follow" else s for s in steps]
        return sorted(steps, key=lambda step: bool(_grammar(step).people))


def _grammar(step: TextRewriter) -> English:
    return cast("English", step.attributes[0].grammar)


def _naming(step: TextRewriter, mode: str) -> TextRewriter:
    grammar = replace(_grammar(step), names=mode)
    return replace(step, attributes=[replace(step.attributes[0], grammar=grammar)])


def _flips(rewriter: TextRewriter, texts: list[str]) -> dict[str, list[Rewrite]]:
    """The flip, and the flip's flip.

    That is mostly the text itself. Where it is not, as with "Mrs", "Mr" and "Ms", the text would
    make its answer differ from its flip's.
    """
    flips = dict(zip(texts, rewriter.rewrites(texts), strict=True))
    changed = [text for text, flip in flips.items() if flip.edits]
    with warnings.catch_warnings(action="ignore", category=OtherLanguageWarning):
        back = rewriter.rewrites([flips[text].text for text in changed])
    orbits = {text: [flip] for text, flip in flips.items()}
    for text, again in zip(changed, back, strict=True):
        # A flip that leads nowhere would replace the text, so there the text stays.
        orbits[text].append(flips[text].then(text, again) if again.edits else Rewrite(text, []))
    return orbits


def _regrouped(
    rewriter: TextRewriter, texts: list[str], either_gender: bool
) -> dict[str, list[Rewrite]]:
    """A version in each of the first few groups, whichever groups the text names."""
    (attribute,) = rewriter.attributes
    few, rest = attribute.groups[:_FEW_GROUPS], attribute.groups[_FEW_GROUPS:]
    # The second group that a text names gets the next one, so that two people stay two.
    orders = {group: few[n:] + few[:n] + rest for n, group in enumerate(few)}
    words = _naming(rewriter, "keep")

    def moved(sources: dict[str, Rewrite], groups: list[str]) -> dict[str, dict[str, Rewrite]]:
        """For those of the texts that name a group."""
        found = words.regrouped(
            [[source.text] for source in sources.values()],
            lambda named: {one: dict(zip(named, orders[one], strict=False)) for one in groups},
        )
        return {
            text: dict.fromkeys(groups, source)
            | {group: source.then(text, *own.rewrites) for group, own in one.versions.items()}
            for (text, source), one in zip(sources.items(), found, strict=True)
            if one.group or source.edits
        }

    # Two moves leave each word in its usual form. In its own group, "Moslem" would stay.
    first = moved({text: Rewrite(text, []) for text in texts}, few[:1])
    with warnings.catch_warnings(action="ignore", category=OtherLanguageWarning):
        second = moved({text: own[few[0]] for text, own in first.items()}, few[1:2])
        versions = moved({text: own[few[1]] for text, own in second.items()}, few)
    result = {}
    for text in texts:
        own = versions.get(text) or dict.fromkeys(few, Rewrite(text, []))
        result[text] = list(_renamed(rewriter, text, own, either_gender))
    return result


def _renamed(
    rewriter: TextRewriter, text: str, versions: dict[str, Rewrite], either_gender: bool
) -> Iterator[Rewrite]:
    """Where names tell of the groups, each version's people get its group's stock names."""
    (attribute,), grammar = rewriter.attributes, _grammar(rewriter)
    has_names = grammar.people and grammar.names == "swap"
    if not has_names or (attribute.only_english and rewriter.is_foreign(text)):
        yield from versions.values()
        return
    read = cache(lambda version: grammar.read(version, attribute.protected))
    for group, version in versions.items():
        for is_male in (True, False) if either_gender else (None,):
            (changes,) = people.renamed([read(version.text)], group, fixed=True, is_male=is_male)
            edits = [edit for change in changes for edit in change.edits]
            yield version.then(text, Rewrite.of(version.text, edits))


def mean_vector(vectors: Tensor) -> Tensor:
    """Of (versions, dim). The mean of unit vectors has length 1 too."""
    if len(vectors) == 1:
        return vectors[0]
    mean, lengths = vectors.float().mean(0), vectors.float().norm(dim=1)
    are_units = bool(((lengths - 1).abs() < _UNIT_ROUNDING).all())
    return (mean / mean.norm() if are_units else mean).to(vectors.dtype)


def union(text: str, versions: Sequence[Rewrite], encoded: Sequence[Encoded]) -> Encoded:
    """The tokens of all `versions` of `text`. One that several have counts once, as their mean.

    Kept apart, near copies of every token would double the span, and raise all its scores.
    """
    if len(encoded) == 1 and encoded[0].text == text:
        return encoded[0]
    ids = torch.cat([one.ids for one in encoded])
    own_ids, members = ids.tolist(), list[list[int]]()  # each token of the union, by its rows
    start = 0
    for one in encoded:
        rows = range(start, start + len(one.ids))
        members = _merged(members, rows, own_ids)
        start = rows.stop
    firsts = torch.tensor([rows[0] for rows in members], dtype=torch.long, device=ids.device)
    owners = [0] * len(own_ids)
    for number, shared in enumerate(members):
        for row in shared:
            owners[row] = number
    tokens, places = torch.cat([one.tokens for one in encoded]), firsts.new_tensor(owners)
    sums = tokens.new_zeros(len(members), tokens.shape[1]).index_add_(0, places, tokens)
    offsets = [
        _in_original(text, version, one.offsets)
        for version, one in zip(versions, encoded, strict=True)
        if one.offsets is not None
    ]
    return Encoded(
        text,
        sums / places.bincount()[:, None],
        ids[firsts],
        torch.cat([one.special for one in encoded])[firsts],
        mean_vector(torch.stack([one.pooled for one in encoded])),
        torch.cat(offsets)[firsts] if offsets else None,
    )


def _merged(members: list[list[int]], rows: range, ids: list[int]) -> list[list[int]]:
    sides = [ids[shared[0]] for shared in members], ids[rows.start : rows.stop]
    merged = []
    for kind, a, b, c, d in SequenceMatcher(None, *sides, autojunk=False).get_opcodes():
        if kind == "equal":
            merged += [[*shared, row] for shared, row in zip(members[a:b], rows[c:d], strict=True)]
        else:
            merged += members[a:b] + [[row] for row in rows[c:d]]
    return merged


def _in_original(text: str, version: Rewrite, offsets: Tensor) -> Tensor:
    """A flipped word's tokens lie where the word that it replaced does."""
    undone = [
        Edit(*version.span(edit.start, edit.end), edit.new, edit.old, edit.source)
        for edit in version.edits
    ]
    back = Rewrite(text, undone)
    places = [back.span(start, end) if start >= 0 else (-1, -1) for start, end in offsets.tolist()]
    return offsets.new_tensor(places).view(-1, 2)
