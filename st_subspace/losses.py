"""Losses for the stock trainer that train the model's own similarity.

The stock scale of 20 suits a score of at most 1, and this one runs to 2. CoSENT's is lower still,
as chosen on STSBenchmark's validation split.
"""

from typing import Any

import torch
from sentence_transformers.sentence_transformer import losses as stock
from torch import Tensor, distributed
from torch.nn.functional import pad

from st_subspace.model.johnson import SubspaceJohnson

__all__ = ["CoSENTLoss", "MultipleNegativesRankingLoss"]


class CoSENTLoss(stock.CoSENTLoss):
    """For two columns of texts and a score."""

    def __init__(self, model: SubspaceJohnson, scale: float = 4.0) -> None:
        super().__init__(model, scale, _checked(model).similarity_pairwise)


class MultipleNegativesRankingLoss(stock.MultipleNegativesRankingLoss):
    """In-batch negatives, for anchors, positives and any columns of negatives."""

    def __init__(self, model: SubspaceJohnson, scale: float = 10.0, **options: Any) -> None:
        super().__init__(model, scale, _checked(model).similarity, **options)

    def compute_loss_from_embeddings(self, embeddings: list[Tensor], labels: Tensor) -> Tensor:
        # The parent class joins the columns, and may gather them from other devices.
        width = max(column.shape[1] for column in embeddings)
        if self.gather_across_devices and distributed.is_initialized():
            widest = torch.tensor(width, device=embeddings[0].device)
            distributed.all_reduce(widest, distributed.ReduceOp.MAX)
            width = int(widest)
        even = [pad(column, (0, 0, 0, width - column.shape[1])) for column in embeddings]
        return super().compute_loss_from_embeddings(even, labels)


def _checked(model: SubspaceJohnson) -> SubspaceJohnson:
    if not isinstance(model, SubspaceJohnson):
        raise TypeError("This loss needs a SubspaceJohnson. Use SubspaceJohnson.attach(model).")
    return model
