"""The largest few of very many scores."""

import torch
from torch import Tensor

_CHUNK = 64


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` along the last dimension. Only the chunks with the largest maxima are searched."""
    size = scores.shape[-1]
    count, whole = min(count, size), size // _CHUNK * _CHUNK
    if 4 * count * _CHUNK > size:
        return scores.topk(count)
    chunks = scores[..., :whole].unflatten(-1, (-1, _CHUNK)).amax(-1).topk(count).indices
    inside = chunks[..., None] * _CHUNK + torch.arange(_CHUNK, device=scores.device)
    rest = torch.arange(whole, size, device=scores.device).expand(*scores.shape[:-1], -1)
    places = torch.cat([inside.flatten(-2), rest], dim=-1)
    values, order = scores.gather(-1, places).topk(count)
    return values, places.gather(-1, order)
