"""A batch in which each text has several versions.

Its tensors have the shape (batch, versions, ...). The batch stays the first axis because losses
slice features along it, and count its rows as texts.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from st_subspace.encoding.kinds import Features
from st_subspace.similarity.score import UNIT_ROUNDING

VERSION_MASK = "version_mask"  # (batch, versions): false where a text has no further version
# Stock code that finds an "attention_mask" takes it to have two axes, so ours has another name.
_STACKED_ATTENTION = "version_attention_mask"


def stack_versions(
    preprocess: Callable[[list[Any]], Features], versions_of_inputs: Sequence[Sequence[Any]]
) -> Features:
    """Tokenize all versions of all inputs. An input with few versions repeats its first one."""
    if not versions_of_inputs:
        return {}
    versions = [version for versions in versions_of_inputs for version in versions]
    counts = torch.tensor(list(map(len, versions_of_inputs)))
    columns = torch.arange(int(counts.max()))
    mask = columns < counts[:, None]
    rows = (counts.cumsum(0) - counts)[:, None] + columns * mask
    features = {
        name: value[rows] if isinstance(value, Tensor) and len(value) == len(versions) else value
        for name, value in preprocess(versions).items()
    }
    if "attention_mask" in features:
        features[_STACKED_ATTENTION] = features.pop("attention_mask")
    return features | {VERSION_MASK: mask}


def run_versions(forward: Callable[[Features], Features], features: Features) -> Features:
    """Run every version through `forward`. The outputs have one row for each version."""
    if VERSION_MASK not in features:
        raise ValueError(
            "These features hold no counterfactuals, so the result would be uncorrected. Make them "
            "with the symmetric model's own `preprocess`, and pass on all that it returns."
        )
    mask = features[VERSION_MASK].bool()
    flat = {name: value for name, value in features.items() if name != VERSION_MASK}
    for name, value in flat.items():
        if isinstance(value, Tensor) and value.ndim > 1 and value.shape[:2] == mask.shape:
            flat[name] = value.flatten(0, 1) if _is_exporting() else value[mask]
    if _STACKED_ATTENTION in flat:
        flat["attention_mask"] = flat.pop(_STACKED_ATTENTION)
    return forward(flat)


def mean_over_versions(outputs: Tensor, features: Features, keep_unit: bool = False) -> Tensor:
    """Average the `outputs` of `run_versions` for each text.

    With `keep_unit`, the mean of unit vectors is scaled to length 1 again.
    """
    mask = features[VERSION_MASK].bool()
    stacked = unstack_rows(outputs.float(), features)
    weights = mask.view(*mask.shape, *[1] * (outputs.ndim - 1))
    mean = (stacked * weights).sum(1) / weights.sum(1)
    if keep_unit:
        is_unit = (stacked.norm(dim=2) - 1).abs() < UNIT_ROUNDING
        all_are_unit = (is_unit | ~mask).all(1) & (mask.sum(1) > 1)
        mean = mean.where(~all_are_unit[:, None], torch.nn.functional.normalize(mean, dim=1))
    return mean.to(outputs.dtype)


def unstack_rows(outputs: Tensor, features: Features) -> Tensor:
    """Give the `outputs` of `run_versions` the shape (batch, versions, ...), padded with zeros."""
    mask = features[VERSION_MASK].bool()
    if _is_exporting():
        return outputs.unflatten(0, mask.shape)
    return outputs.new_zeros(*mask.shape, *outputs.shape[1:]).index_put((mask,), outputs)


def _is_exporting() -> bool:
    """In an exported graph the number of rows cannot depend on the mask, so padding runs too."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()
