"""Centre token vectors, and even out their variances."""

from collections.abc import Sequence

import torch
from torch import Tensor

_RIDGE = 0.3  # of the mean variance, so that rare directions are not blown up
_TEXTS_AT_ONCE = 64


def whitening(texts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the mean (dim,) and the matrix (dim, dim) that whiten the texts' token vectors.

    Apply them as `(tokens - mean) @ matrix`. They are computed and returned on the CPU, since not
    every device has float64.
    """
    count = sum(map(len, texts))
    mean = torch.stack([tokens.sum(0) for tokens in texts]).cpu().double().sum(0) / count
    scatter = torch.zeros(len(mean), len(mean), dtype=torch.float64)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        centred = torch.cat(list(texts[start : start + _TEXTS_AT_ONCE])).cpu() - mean.float()
        scatter += centred.T @ centred
    variances, axes = torch.linalg.eigh(scatter / count)
    ridge = (_RIDGE + len(mean) / count) * variances.mean() + 1e-12
    # The mean of a small sample reflects its topic rather than the encoder, so shrink it: with
    # 100 tokens, only half of it is subtracted.
    mean *= count / (count + 100)
    return mean.float(), (axes * (variances + ridge).rsqrt()).float().contiguous()
