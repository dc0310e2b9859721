"""The union of the tokens of a text's versions, which a symmetric SubspaceJohnson scores.

A token that several versions share counts once, as the mean of its vectors. Keeping the near copies
apart would double the span, and raise all its scores.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

import regex
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.kinds import Features
from st_subspace.encoding.readings import Reading
from st_subspace.fairness.symmetric.stacking import (
    VERSION_MASK,
    mean_over_versions,
    unstack_rows,
)

_WORD = regex.compile(r"\w+")


@dataclass(frozen=True)
class SymmetricReading(Reading):
    """A text with its `versions`, which its counterfactual has too, in the same order."""

    versions: Sequence[Rewrite]

    @property
    def canonical(self) -> str:
        """The text of the first version, which stands for all the versions."""
        return self.versions[0].text

    @property
    def keywords(self) -> str:
        """The first version, followed by the words that only the other versions have."""
        first, *others = (Counter(_WORD.findall(version.text)) for version in self.versions)
        added = Counter[str]()
        for words in others:
            added |= words - first
        return " ".join([self.canonical, *added.elements()])

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """Map character offsets in the canonical version to offsets in the original text."""
        return self._undoing_canonical.span(start, end)

    def part(self, start: int, end: int) -> "SymmetricReading":
        """Return the reading of `text[start:end]`, with the edits that lie wholly inside it."""
        text = self.text[start:end]
        if (start, end) == (0, len(self.text)):
            return self
        parts = {}
        for version in self.versions:
            edits = (
                edit._replace(start=edit.start - start, end=edit.end - start)
                for edit in version.edits
                if start <= edit.start and edit.end <= end
            )
            part = Rewrite.of(text, edits)
            parts[part.text] = part
        return SymmetricReading(text, [parts[version] for version in sorted(parts)])

    @cached_property
    def _undoing_canonical(self) -> Rewrite:
        """The rewrite that turns the canonical version back into the original text."""
        return _undoing(self.text, self.versions[0])


def union(reading: SymmetricReading, encoded: Sequence[Encoded]) -> Encoded:
    """Merge the `encoded` versions of a text into one set of tokens."""
    if len(encoded) == 1 and encoded[0].text == reading.text:
        return encoded[0]
    ids = torch.cat([version.ids for version in encoded])
    positions, first_rows = map(ids.new_tensor, _align([version.ids for version in encoded]))
    tokens = torch.cat([version.tokens for version in encoded])
    sums = tokens.new_zeros(len(first_rows), tokens.shape[1]).index_add_(0, positions, tokens)
    offsets = [
        _original_offsets(reading.text, rewrite, version.offsets)
        for rewrite, version in zip(reading.versions, encoded, strict=True)
        if version.offsets is not None
    ]
    pooled = torch.stack([version.pooled for version in encoded])
    one_text = {VERSION_MASK: torch.ones(1, len(encoded), device=pooled.device)}
    return Encoded(
        reading.text,
        sums / positions.bincount()[:, None],
        ids[first_rows],
        torch.cat([version.special for version in encoded])[first_rows],
        mean_over_versions(pooled, one_text, keep_unit=True)[0],
        torch.cat(offsets)[first_rows] if offsets else None,
    )


def plan_union(features: Features) -> Features:
    """Return the features with which `batch_union` merges a batch of stacked versions.

    `union_positions` (batch, versions, tokens) says where each token goes, and the others
    (batch, union tokens) describe the result.
    """
    is_scored = features["token_mask"] & features[VERSION_MASK][:, :, None]
    all_positions = torch.full_like(features["token_ids"], -1)
    union_ids, union_special = [], []
    for row, (ids, mask) in enumerate(zip(features["token_ids"], is_scored, strict=True)):
        positions, first_rows = _align(ids[mask].split(mask.sum(1).tolist()))
        all_positions[row][mask] = ids.new_tensor(positions)
        union_ids.append(ids[mask][first_rows])
        union_special.append(features["token_special"][row][mask][first_rows])
    # The extra column takes the tokens that are not scored.
    ids, special = (
        torch.nn.functional.pad(pad_sequence(rows, batch_first=True), (0, 1))
        for rows in (union_ids, union_special)
    )
    all_positions[~is_scored] = ids.shape[1] - 1
    return {"union_positions": all_positions, "union_ids": ids, "union_special": special}


def batch_union(outputs: Features, features: Features) -> Features:
    """Merge the `outputs` of all versions into one row for each text, keeping the gradients."""
    tokens = unstack_rows(outputs["token_embeddings"], features).flatten(1, 2)
    positions, ids = features["union_positions"].flatten(1, 2), features["union_ids"]
    sums = tokens.new_zeros(*ids.shape, tokens.shape[2])
    sums = sums.scatter_add(1, positions[:, :, None].expand_as(tokens), tokens)[:, :-1]
    counts = torch.zeros_like(ids).scatter_add(1, positions, torch.ones_like(positions))[:, :-1]
    means, pooled = sums / counts.clamp(min=1)[:, :, None], outputs["pooled_embedding"]
    return {
        "sentence_embedding": means,
        "token_embeddings": means,
        "attention_mask": counts > 0,
        "input_ids": ids[:, :-1],
        "pooled_embedding": None if pooled is None else mean_over_versions(pooled, features, True),
        "token_special": features["union_special"][:, :-1],
        "token_offsets": None,
    }


def _align(ids_of_versions: Sequence[Tensor]) -> tuple[list[int], list[int]]:
    """Align the token ids of several versions, whose tokens are numbered one after another.

    Returns each token's position in the union, and the first token at each position.
    """
    ids: list[int] = []
    members: list[list[int]] = []  # the tokens at each position of the union
    for version in map(Tensor.tolist, ids_of_versions):
        rows = range(len(ids), len(ids) + len(version))
        union_ids = [ids[shared[0]] for shared in members]
        matcher, merged = SequenceMatcher(None, union_ids, version, autojunk=False), []
        for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            old, new = members[old_start:old_end], rows[new_start:new_end]
            if operation == "equal":
                merged += [[*shared, row] for shared, row in zip(old, new, strict=True)]
            else:
                merged += old + [[row] for row in new]
        ids, members = ids + version, merged
    position_of = {row: position for position, shared in enumerate(members) for row in shared}
    return [position_of[row] for row in range(len(ids))], [shared[0] for shared in members]


def _undoing(text: str, version: Rewrite) -> Rewrite:
    """Return the rewrite that turns `version` back into `text`."""
    edits = [
        Edit(*version.span(edit.start, edit.end), edit.new, edit.old, edit.source)
        for edit in version.edits
    ]
    return Rewrite(text, edits)


def _original_offsets(text: str, version: Rewrite, offsets: Tensor) -> Tensor:
    """Move offsets from `version` to `text`. A new word lies where the word it replaced does."""
    undoing = _undoing(text, version)
    spans = [
        undoing.span(start, end) if start >= 0 else (-1, -1) for start, end in offsets.tolist()
    ]
    return offsets.new_tensor(spans).view(-1, 2)
