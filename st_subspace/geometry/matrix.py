"""The coverages of every text of one side against every text of the other."""

from collections.abc import Callable, Iterator
from itertools import groupby

import torch
from torch import Tensor
from torch.linalg import vector_norm

from st_subspace.geometry.blocks import Scratch, plan_blocks
from st_subspace.geometry.coverage import (
    Factored,
    Measure,
    attached,
    factor_carefully,
    prepare,
    summed_lengths,
    token_shares,
)
from st_subspace.geometry.spans import whiten
from st_subspace.geometry.tokens import TokenSets

_CPU_TILE, _GPU_TILE = (512, 1024), (8192, 8192)
_PANEL_VALUES = 2**25  # how much of one side's bases is held at once


def coverage_matrix(
    a: TokenSets, b: TokenSets, measure: Measure, mix: tuple[float, float] = (1.0, 1.0)
) -> Tensor:
    """(n, m): mix[0] · coverage(a[i] | b[j]) + mix[1] · coverage(b[j] | a[i]).

    With A = L_A Q_A, the one product Q_A Q_Bᵀ serves both directions.
    """
    scratch, dtype = prepare(a, b)
    result = torch.zeros(len(a), len(b), dtype=dtype, device=a.device)
    a_budget, b_budget = _tile(a.device)
    for rows in _panels(a, measure, scratch, dtype, a_budget, _as_rows):
        for b_panel in _panels(b, measure, scratch, dtype, b_budget, _as_columns):
            # A doubtful text's careful factors come in a strip of their own, after its first.
            for _, parts in groupby(b_panel, lambda part: part.kept is None):
                columns = list(parts)
                ids = torch.cat([part.ids for part in columns])
                for first in rows:
                    result[first.ids[:, None], ids] = _strip(first, columns, mix, scratch)
    return attached(result, a, b)


def _tile(device: torch.device) -> tuple[int, int]:
    """Each side's tokens in a tile. On a CPU, the steps after its product stay in the cache."""
    if device.type != "cpu":
        return _GPU_TILE
    return _CPU_TILE[0] * min(torch.get_num_threads(), 2), _CPU_TILE[1]


def _as_rows(part: Factored) -> Factored:
    """With a basis of (rank · batch, dim), so that a sum over the rank adds long rows."""
    return part._replace(basis=part.basis.transpose(0, 1).flatten(0, 1))


def _as_columns(part: Factored) -> Factored:
    """With a basis of (dim, batch · rank), and coordinates of (batch, rank, tokens)."""
    basis, coordinates = part.basis.flatten(0, 1).T, part.coordinates.mT
    return part._replace(basis=basis.contiguous(), coordinates=coordinates.contiguous())


def _strip(
    a: Factored, columns: list[Factored], mix: tuple[float, float], scratch: Scratch
) -> Tensor:
    """The scores of one block of `a` against all `columns`."""
    n, a_tokens, a_rank = a.coordinates.shape
    dtype, forward, backward = a.basis.dtype, [], []
    for b in columns:
        m, b_rank, b_tokens = b.coordinates.shape
        out = scratch.take("overlap", dtype, a_rank * n, m * b_rank)
        overlap = torch.mm(a.basis, b.basis, out=out)
        if mix[0]:
            out = scratch.take("projected", dtype, n, a_tokens, m * b_rank)
            found = torch.bmm(a.coordinates, overlap.view(a_rank, n, -1).transpose(0, 1), out=out)
            forward.append(summed_lengths(found.view(n, a_tokens, m, b_rank), b.kept))
        if mix[1]:
            out = scratch.take("projected", dtype, m, a_rank * n, b_tokens)
            found = torch.bmm(overlap.view(-1, m, b_rank).transpose(0, 1), b.coordinates, out=out)
            backward.append(_summed_by_rows(found.view(m, a_rank, n, b_tokens), a.kept))
    scores = a.basis.new_zeros(())
    if mix[0]:
        scores = mix[0] * torch.cat(forward, dim=1).clamp(max=1)
    if mix[1]:
        scores = scores + mix[1] * torch.cat(backward).T.clamp(max=1)
    return scores


def _summed_by_rows(projected: Tensor, kept: Tensor | None) -> Tensor:
    """`summed_lengths` for (batch, rank, covers, tokens)."""
    if kept is not None:
        projected = projected * kept.T[:, :, None]
    if projected.requires_grad:
        return vector_norm(projected, dim=1).sum(2)
    return projected.square_().sum(1).sqrt_() @ projected.new_ones(projected.shape[3])


def _panels(
    texts: TokenSets,
    measure: Measure,
    scratch: Scratch,
    dtype: torch.dtype,
    budget: int,
    arrange: Callable[[Factored], Factored],
) -> Iterator[list[Factored]]:
    """Factor the texts, a bounded amount at a time. A doubtful text appears again, later."""
    blocks = plan_blocks(texts.lengths, range(len(texts)), budget, texts.device)
    step = max(1, _PANEL_VALUES // (budget * max(texts.dim, 1)))
    for start in range(0, len(blocks), step):
        panel, flags, doubtful = [], [], []
        for block in blocks[start : start + step]:
            if block.width > texts.dim:
                doubtful += block.rows
                continue
            tokens, mask = texts.read(block, scratch, torch.float64)
            span = whiten(tokens @ tokens.mT, mask, measure.softness)
            shares = token_shares(texts, block, span.norms, measure)
            coordinates = shares[:, :, None] * (span.gram @ span.whitener.mT)
            out = scratch.take("basis", torch.float64, *tokens.shape)
            basis = torch.bmm(span.whitener, tokens, out=out).to(dtype, copy=True)
            panel.append(arrange(Factored(block.ids, coordinates.to(dtype), basis, None)))
            flags.append(span.doubtful)
        if panel:
            doubtful += torch.cat([part.ids for part in panel])[torch.cat(flags)].tolist()
        for block in plan_blocks(texts.lengths, doubtful, budget, texts.device):
            index, coordinates, basis, kept = factor_carefully(texts, block, measure, scratch)
            panel.append(arrange(Factored(index, coordinates.to(dtype), basis.to(dtype), kept)))
        yield panel
