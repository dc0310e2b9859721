"""Spans that are factored once and kept, so that covering a query takes one product."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from st_subspace.geometry.blocks import Scratch
from st_subspace.geometry.coverage import Measure, Weighting, panels
from st_subspace.geometry.sides import with_float64
from st_subspace.geometry.tokens import device_of, token_sets


@torch.no_grad()
def soft_bases(texts: list[Tensor], softness: float) -> list[Tensor]:
    """For each text, rows Q such that ‖Q a‖ is the length of a's projection onto its soft span.

    There are no more rows than tokens, and none is longer than 1, so float16 holds them well.
    """
    tokens = token_sets(texts, name="documents", device=with_float64(device_of(texts)))
    scratch = Scratch(tokens.device, needs_gradient=False)
    bases = [text[:0] for text in texts]
    for panel in panels(tokens, Measure(softness=softness), scratch, torch.float32):
        for ids, _, basis, kept in panel:
            rows = basis if kept is None else basis * kept[:, :, None]
            for number, own in zip(ids.tolist(), rows, strict=True):
                bases[number] = own[: tokens.lengths[number]]
    return bases


def weighted(tokens: Tensor, weights: Weighting) -> Tensor:
    """Scale a query's tokens so that the lengths of their projections add up to its coverage."""
    tokens = normalize(tokens) if weights == "uniform" else tokens
    return tokens / tokens.norm(dim=1).sum().clamp(min=1e-30)


def projected_lengths(tokens: Tensor, rows: Tensor, starts: Tensor) -> Tensor:
    """(texts, tokens): ‖Q a‖, where each text's Q is the `rows` from its start to the next one."""
    squares = (rows @ tokens.T).square_()
    places = torch.arange(len(rows), device=rows.device)
    return embedding_bag(places, squares, starts, mode="sum").sqrt_()
