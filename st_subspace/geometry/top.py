"""The largest few of very many scores."""

import torch
from torch import Tensor

_CHUNK = 64


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` largest scores along the last dimension and their indices, as `topk` does.

    This is faster on long rows, as it searches only the chunks of 64 with the largest maxima.
    """
    size = scores.shape[-1]
    count = min(count, size)
    chunked_size = size // _CHUNK * _CHUNK
    if 4 * count * _CHUNK > size:  # the chunks would hold over a quarter of the scores anyway
        return scores.topk(count)
    chunks = scores[..., :chunked_size].unflatten(-1, (-1, _CHUNK)).amax(-1).topk(count).indices
    inside = chunks[..., None] * _CHUNK + torch.arange(_CHUNK, device=scores.device)
    rest = torch.arange(chunked_size, size, device=scores.device).expand(*scores.shape[:-1], -1)
    positions = torch.cat([inside.flatten(-2), rest], dim=-1)
    values, order = scores.gather(-1, positions).topk(count)
    return values, positions.gather(-1, order)
