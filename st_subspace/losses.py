"""The stock losses under their own names and arguments, for the model's similarity.

Where a loss compares a cosine or a dot product with labels, it gets half the score, which runs from
0 to 1. A stock function or metric that is passed as an argument stands for its counterpart here.
"""

from collections.abc import Callable
from typing import Any

import torch
from sentence_transformers import util
from sentence_transformers.sentence_transformer import losses as stock
from sentence_transformers.sentence_transformer.losses import (
    SiameseDistanceMetric,
    TripletDistanceMetric,
)
from torch import Tensor, distributed
from torch.nn.functional import pad

from st_subspace.encoding.embeddings import unmarked
from st_subspace.model.johnson import SubspaceJohnson, require_johnson

__all__ = [
    "CachedMultipleNegativesRankingLoss",
    "CoSENTLoss",
    "ContrastiveLoss",
    "CosineSimilarityLoss",
    "DistillKLDivLoss",
    "MarginMSELoss",
    "MultipleNegativesRankingLoss",
    "OnlineContrastiveLoss",
    "SiameseDistanceMetric",
    "TripletDistanceMetric",
    "TripletLoss",
]

Comparison = Callable[[Tensor, Tensor], Tensor]
_STOCK_SCORES = util.cos_sim, util.dot_score, util.pairwise_cos_sim, util.pairwise_dot_score
_COSINE = SiameseDistanceMetric.COSINE_DISTANCE, TripletDistanceMetric.COSINE
_EUCLIDEAN = SiameseDistanceMetric.EUCLIDEAN, TripletDistanceMetric.EUCLIDEAN
_MANHATTAN = SiameseDistanceMetric.MANHATTAN, TripletDistanceMetric.MANHATTAN
_LEAST_SQUARE = 1e-6  # a root has no finite gradient at 0


class CoSENTLoss(stock.CoSENTLoss):
    """For two texts and a score. The `scale` was chosen on STSBenchmark's validation split."""

    def __init__(
        self, model: SubspaceJohnson, scale: float = 4.0, similarity_fct: Comparison | None = None
    ) -> None:
        own = require_johnson(model).similarity_pairwise
        super().__init__(model, scale, _chosen(similarity_fct, own))


class CosineSimilarityLoss(stock.CosineSimilarityLoss):
    """For two texts and a score from 0 to 1."""

    def __init__(self, model: SubspaceJohnson, *arguments: Any, **options: Any) -> None:
        super().__init__(model, *arguments, **options)
        self.similarity_fct = _Half(model)

    def compute_loss_from_embeddings(self, embeddings: list[Tensor], labels: Tensor) -> Tensor:
        # The parent class takes no function, so it gets unit vectors whose cosine is our score.
        cosine = self.similarity_fct(*embeddings)
        sine = (1 - cosine.square()).clamp(min=_LEAST_SQUARE).sqrt()
        turned = torch.stack([cosine, sine], dim=1)
        axis = turned.new_tensor([1, 0]).expand_as(turned)
        return super().compute_loss_from_embeddings([axis, turned], labels)


class MultipleNegativesRankingLoss(stock.MultipleNegativesRankingLoss):
    """In-batch negatives. The `scale` is half the stock one, as the score runs to 2."""

    def __init__(
        self,
        model: SubspaceJohnson,
        scale: float = 10.0,
        similarity_fct: Comparison | None = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        similarity = _chosen(similarity_fct, require_johnson(model).similarity)
        super().__init__(model, scale, similarity, *arguments, **options)

    def compute_loss_from_embeddings(self, embeddings: list[Tensor], labels: Tensor) -> Tensor:
        width = _widest(embeddings, self.gather_across_devices)
        return super().compute_loss_from_embeddings(_padded(embeddings, width), labels)


class CachedMultipleNegativesRankingLoss(stock.CachedMultipleNegativesRankingLoss):
    """`MultipleNegativesRankingLoss` for large batches, encoded `mini_batch_size` at a time."""

    def __init__(
        self,
        model: SubspaceJohnson,
        scale: float = 10.0,
        similarity_fct: Comparison | None = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        similarity = _chosen(similarity_fct, require_johnson(model).similarity)
        super().__init__(model, scale, similarity, *arguments, **options)

    def calculate_loss(self, reps: list[list[Tensor]], *arguments: Any, **options: Any) -> Tensor:
        width = _widest([part for column in reps for part in column], self.gather_across_devices)
        even = [_padded(column, width) for column in reps]
        return super().calculate_loss(even, *arguments, **options)


class TripletLoss(stock.TripletLoss):
    """For an anchor, a positive and a negative. The default distance runs from 0 to 1."""

    def __init__(
        self,
        model: SubspaceJohnson,
        distance_metric: Comparison = TripletDistanceMetric.COSINE,
        triplet_margin: float = 0.5,
    ) -> None:
        super().__init__(model, _distance(model, distance_metric), triplet_margin)


class ContrastiveLoss(stock.ContrastiveLoss):
    """For two texts and a label of 1 if they match, and otherwise 0."""

    def __init__(
        self,
        model: SubspaceJohnson,
        distance_metric: Comparison = SiameseDistanceMetric.COSINE_DISTANCE,
        margin: float = 0.5,
        size_average: bool = True,
    ) -> None:
        super().__init__(model, _distance(model, distance_metric), margin, size_average)


class OnlineContrastiveLoss(stock.OnlineContrastiveLoss):
    """`ContrastiveLoss` on a batch's hard pairs alone."""

    def __init__(
        self,
        model: SubspaceJohnson,
        distance_metric: Comparison = SiameseDistanceMetric.COSINE_DISTANCE,
        margin: float = 0.5,
    ) -> None:
        super().__init__(model, _distance(model, distance_metric), margin)


class MarginMSELoss(stock.MarginMSELoss):
    """For a query, a positive, negatives and a teacher's margins, which it can follow up to 1."""

    def __init__(self, model: SubspaceJohnson, similarity_fct: Comparison | None = None) -> None:
        super().__init__(model, _chosen(similarity_fct, _Half(model)))


class DistillKLDivLoss(stock.DistillKLDivLoss):
    """For a query, its candidates and a teacher's scores of them."""

    def __init__(
        self,
        model: SubspaceJohnson,
        similarity_fct: Comparison | None = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        super().__init__(model, _chosen(similarity_fct, _Half(model)), *arguments, **options)


class _Half:
    """Half the pairwise score. The trainer writes a function's `__name__` into the model card."""

    def __init__(self, model: SubspaceJohnson) -> None:
        self._similarity = require_johnson(model).similarity_pairwise
        self.__name__ = "half_subspace_johnson"

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self._similarity(a, b) / 2


class _Distance:
    """As between two unit vectors whose cosine is half the score."""

    def __init__(self, model: SubspaceJohnson, is_euclidean: bool) -> None:
        self._half, self._is_euclidean = _Half(model), is_euclidean
        self.__name__ = f"subspace_johnson_{'euclidean' if is_euclidean else 'distance'}"

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        distance = 1 - self._half(a, b)
        return (2 * distance).clamp(min=_LEAST_SQUARE).sqrt() if self._is_euclidean else distance


def _chosen(given: Comparison | None, own: Comparison) -> Comparison:
    return own if given is None or given in _STOCK_SCORES else given


def _distance(model: SubspaceJohnson, metric: Comparison) -> Comparison:
    if metric in _MANHATTAN:
        raise ValueError(
            "Spans have no Manhattan distance. Use the cosine or the Euclidean metric."
        )
    return _Distance(model, metric in _EUCLIDEAN) if metric in _COSINE + _EUCLIDEAN else metric


def _widest(batches: list[Tensor], across_devices: bool) -> int:
    """The parent classes join their columns, and may gather them from other devices."""
    width = torch.tensor(max(batch.shape[1] for batch in batches), device=batches[0].device)
    if across_devices and distributed.is_initialized():
        distributed.all_reduce(width, distributed.ReduceOp.MAX)
    return int(width)


def _padded(batches: list[Tensor], width: int) -> list[Tensor]:
    return [pad(batch, (0, 0, 0, width - batch.shape[1])) for batch in unmarked(batches)]
