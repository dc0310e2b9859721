"""sentence-transformers' ("stock") losses, with the same names and arguments, for our score.

Where a loss compares a cosine or a dot product with labels, it gets half the score, which runs from
0 to 1. A stock function or metric that is passed as an argument stands for its counterpart here.
`CounterfactualLoss` and `CounterfactualTrainer` reduce bias, in other kinds of model too.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.losses import uses_gradient_cache
from sentence_transformers.sentence_transformer import losses as stock
from sentence_transformers.sentence_transformer.losses import (
    MatryoshkaLoss,
    SiameseDistanceMetric,
    TripletDistanceMetric,
)
from sentence_transformers.sentence_transformer.losses.adaptive_layer import TransformerDecorator
from torch import Tensor, distributed, nn
from torch.nn.functional import pad
from transformers import PreTrainedTokenizerBase, Trainer

from st_subspace.augment.augmenter import as_augmenter
from st_subspace.encoding.embeddings import unmarked
from st_subspace.fairness import pairing
from st_subspace.fairness.symmetric import Symmetric
from st_subspace.model.johnson import SubspaceJohnson, require_johnson
from st_subspace.similarity.score import BoundSimilarity
from st_subspace.util import STOCK_SCORES

__all__ = [
    "CachedMultipleNegativesRankingLoss",
    "CoSENTLoss",
    "ContrastiveLoss",
    "CosineSimilarityLoss",
    "CounterfactualLoss",
    "CounterfactualTrainer",
    "DistillKLDivLoss",
    "MarginMSELoss",
    "MatryoshkaLoss",
    "MultipleNegativesRankingLoss",
    "OnlineContrastiveLoss",
    "SiameseDistanceMetric",
    "TripletDistanceMetric",
    "TripletLoss",
]

Comparison = Callable[[Tensor, Tensor], Tensor]
_COSINE = SiameseDistanceMetric.COSINE_DISTANCE, TripletDistanceMetric.COSINE
_EUCLIDEAN = SiameseDistanceMetric.EUCLIDEAN, TripletDistanceMetric.EUCLIDEAN
_MANHATTAN = SiameseDistanceMetric.MANHATTAN, TripletDistanceMetric.MANHATTAN
_MIN_SQUARE = 1e-6  # values are clamped to this, since a square root has no gradient at 0


class CoSENTLoss(stock.CoSENTLoss):
    """Trains pairs of texts to rank in the order of their labelled scores.

    The default `scale` was chosen on STSBenchmark's validation split.
    """

    def __init__(
        self, model: SubspaceJohnson, scale: float = 4.0, similarity_fct: Comparison | None = None
    ) -> None:
        similarity = _custom_or_default(similarity_fct, require_johnson(model).similarity_pairwise)
        super().__init__(model, scale, similarity)


class CosineSimilarityLoss(stock.CosineSimilarityLoss):
    """Trains half the score of two texts to match a label from 0 to 1."""

    def __init__(self, model: SubspaceJohnson, *arguments: Any, **options: Any) -> None:
        super().__init__(model, *arguments, **options)
        self.similarity_fct = _HalfScore(model)

    def compute_loss_from_embeddings(self, embeddings: list[Tensor], labels: Tensor) -> Tensor:
        """Compute the stock loss on 2-D vectors whose cosine equals each pair's similarity."""
        # The parent class always takes a cosine, so give it 2D unit vectors with the right one.
        cosine = self.similarity_fct(*embeddings)
        sine = (1 - cosine.square()).clamp(min=_MIN_SQUARE).sqrt()
        rotated = torch.stack([cosine, sine], dim=1)
        axis = rotated.new_tensor([1, 0]).expand_as(rotated)
        return super().compute_loss_from_embeddings([axis, rotated], labels)


class MultipleNegativesRankingLoss(stock.MultipleNegativesRankingLoss):
    """Trains each anchor to score higher with its positive than with the batch's other texts.

    The default `scale` is half the stock default, because the score runs from 0 to 2.
    """

    def __init__(
        self,
        model: SubspaceJohnson,
        scale: float = 10.0,
        similarity_fct: Comparison | None = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        similarity = _custom_or_default(similarity_fct, require_johnson(model).similarity)
        super().__init__(model, scale, similarity, *arguments, **options)

    def compute_loss_from_embeddings(self, embeddings: list[Tensor], labels: Tensor) -> Tensor:
        """Compute the stock loss after padding all columns to the same number of tokens."""
        width = _max_tokens(embeddings, self.gather_across_devices)
        with _halved_hardness(self):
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
        similarity = _custom_or_default(similarity_fct, require_johnson(model).similarity)
        super().__init__(model, scale, similarity, *arguments, **options)

    def calculate_loss(self, reps: list[list[Tensor]], *arguments: Any, **options: Any) -> Tensor:
        """Compute the stock loss after padding all mini-batches to the same number of tokens."""
        width = _max_tokens(
            [part for column in reps for part in column], self.gather_across_devices
        )
        padded = [_padded(column, width) for column in reps]
        with _halved_hardness(self):
            return super().calculate_loss(padded, *arguments, **options)


class TripletLoss(stock.TripletLoss):
    """Trains an anchor to be nearer to its positive than to its negative by `triplet_margin`.

    The default distance runs from 0 to 1.
    """

    def __init__(
        self,
        model: SubspaceJohnson,
        distance_metric: Comparison = TripletDistanceMetric.COSINE,
        triplet_margin: float = 0.5,
    ) -> None:
        super().__init__(model, _matching_distance(model, distance_metric), triplet_margin)


class ContrastiveLoss(stock.ContrastiveLoss):
    """Pulls pairs with label 1 together, and pushes pairs with label 0 at least `margin` apart."""

    def __init__(
        self,
        model: SubspaceJohnson,
        distance_metric: Comparison = SiameseDistanceMetric.COSINE_DISTANCE,
        margin: float = 0.5,
        size_average: bool = True,
    ) -> None:
        super().__init__(model, _matching_distance(model, distance_metric), margin, size_average)


class OnlineContrastiveLoss(stock.OnlineContrastiveLoss):
    """`ContrastiveLoss`, computed only on the hard pairs of each batch."""

    def __init__(
        self,
        model: SubspaceJohnson,
        distance_metric: Comparison = SiameseDistanceMetric.COSINE_DISTANCE,
        margin: float = 0.5,
    ) -> None:
        super().__init__(model, _matching_distance(model, distance_metric), margin)


class MarginMSELoss(stock.MarginMSELoss):
    """Trains the score margin between a query's positive and negatives to match a teacher's.

    The model's margin cannot exceed 1, so scale the teacher's margins to that range.
    """

    def __init__(self, model: SubspaceJohnson, similarity_fct: Comparison | None = None) -> None:
        super().__init__(model, _custom_or_default(similarity_fct, _HalfScore(model)))


class DistillKLDivLoss(stock.DistillKLDivLoss):
    """Trains the distribution of scores over a query's candidates to match a teacher's."""

    def __init__(
        self,
        model: SubspaceJohnson,
        similarity_fct: Comparison | None = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        super().__init__(
            model, _custom_or_default(similarity_fct, _HalfScore(model)), *arguments, **options
        )


class CounterfactualLoss(nn.Module):
    """Adds to `loss` the mean gap between the model's outputs for a text and its counterfactual.

    The dataset stays as it is. Each text that has a counterfactual costs two more forward passes,
    without dropout.

    Args:
        model: A SentenceTransformer, a SubspaceJohnson or a CrossEncoder.
        loss: Any loss for that model.
        attribute: As for `audit`. First names are swapped too.
        weight: The gap's weight. The default is 0.1 for the distance between unit vectors or
            spans, and 2 for the change in a cross-encoder's log-odds.
    """

    def __init__(
        self,
        model: SentenceTransformer | CrossEncoder,
        loss: nn.Module,
        attribute: Any = "gender",
        weight: float | None = None,
    ) -> None:
        super().__init__()
        is_cross = isinstance(pairing.unwrapped(model), CrossEncoder)
        if not isinstance(loss, nn.Module):
            raise TypeError("`loss` must be made for the model, as in CoSENTLoss(model).")
        if isinstance(pairing.unwrapped(model), Symmetric):
            raise TypeError(
                "A symmetric model averages over counterfactuals already. Train it with the inner "
                "loss alone, or give CounterfactualLoss the uncorrected `model.plain`."
            )
        default = pairing.LOG_ODDS_WEIGHT if is_cross else pairing.EMBEDDING_WEIGHT
        self.model, self.loss, self.weight = model, loss, pairing.checked_weight(weight, default)
        self.augmenter = as_augmenter(attribute)
        self._attribute = attribute if isinstance(attribute, str) else "custom"

    @property
    def uses_gradient_cache(self) -> bool:
        """Whether the inner loss caches gradients. Wrappers such as MatryoshkaLoss read this."""
        return uses_gradient_cache(self.loss)

    def forward(
        self, inputs: Iterable[Any], labels: Any = None, **settings: Any
    ) -> Tensor | dict[str, Tensor]:
        """Return the inner loss plus the weighted gap, as a dict if the inner loss returns a dict.

        `settings` are the `prompt` and the `task` that a cross-encoder's trainer passes.
        """
        model, columns = pairing.unwrapped(self.model), list(inputs)
        if isinstance(model[0].forward, TransformerDecorator):
            raise TypeError(
                "AdaptiveLayerLoss and Matryoshka2dLoss reuse a batch's hidden states, and so "
                "cannot encode its counterfactuals. Make CounterfactualLoss the outermost loss."
            )
        passed = {name: value for name, value in settings.items() if value is not None}
        # Pass copies, because a model writes its outputs into the feature dicts that it gets.
        loss = self.loss(list(map(copy, columns)), labels, **passed)
        if not self.weight:
            return loss
        # Compute the gap last, so that its backward pass runs first, before a cached loss syncs
        # gradients across devices. Use that loss's mini-batch size to stay within its memory.
        sizes = (getattr(part, "mini_batch_size", None) for part in self.loss.modules())
        mini_batch_size = next(filter(None, sizes), None)
        if isinstance(model, CrossEncoder):
            gap = pairing.cross_encoder_gap(
                model, columns, self.augmenter, mini_batch_size, **passed
            )
        else:
            gap = pairing.embedder_gap(model, columns, self.augmenter, mini_batch_size)
        term = self.weight * gap
        return loss | {"counterfactual": term} if isinstance(loss, dict) else loss + term

    def get_config_dict(self) -> dict[str, Any]:
        """Return the settings that the trainer writes into the model card."""
        inner = type(self.loss).__name__
        return {"loss": inner, "attribute": self._attribute, "weight": self.weight}


class CounterfactualTrainer(Trainer):
    """transformers' `Trainer` for a classifier of texts or pairs, with `CounterfactualLoss`'s gap.

    It needs the tokenizer, as `processing_class`.

    Args:
        attribute: As for `audit`. First names are swapped too.
        weight: The weight of the mean change in log-odds between a text and its counterfactual.
            The default is 2.
        *arguments, **options: As for `Trainer`.
    """

    def __init__(
        self,
        *arguments: Any,
        attribute: Any = "gender",
        weight: float | None = None,
        **options: Any,
    ) -> None:
        self.weight = pairing.checked_weight(weight, pairing.LOG_ODDS_WEIGHT)
        self.augmenter = as_augmenter(attribute)
        super().__init__(*arguments, **options)
        tokenizer = self.processing_class or getattr(self.data_collator, "tokenizer", None)
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise ValueError(
                "CounterfactualTrainer needs a tokenizer to decode and flip texts. Pass "
                "processing_class=tokenizer."
            )
        self._flip_tokenizer = tokenizer
        # Make the model's loss a mean over each batch, like the gap, so that their ratio does
        # not depend on gradient accumulation.
        self.model_accepts_loss_kwargs = False

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """Return the classifier's loss plus the weighted counterfactual gap."""
        loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        logits = outputs.get("logits") if isinstance(outputs, dict) else outputs[1]
        if logits is None or logits.ndim != 2 or inputs["input_ids"].ndim != 2:
            raise TypeError(
                "CounterfactualTrainer needs one row of logits for each text, as from "
                "AutoModelForSequenceClassification. Train other models on flipped copies: "
                "ReflectionAugmenter.augment_dataset(..., keep_original=True)."
            )
        if self.weight:
            unwrapped = self.accelerator.unwrap_model(model)
            gap = pairing.classifier_gap(unwrapped, inputs, self._flip_tokenizer, self.augmenter)
            if self.compute_loss_func is not None and model.training:
                # The parent class does not divide a custom loss by the accumulation steps.
                gap = gap / self.current_gradient_accumulation_steps
            loss = loss + self.weight * gap
        return (loss, outputs) if return_outputs else loss


class _HalfScore:
    """Computes half the pairwise score. It has a `__name__` for the trainer's model card."""

    def __init__(self, model: SubspaceJohnson) -> None:
        self._similarity = require_johnson(model).similarity_pairwise
        self.__name__ = "half_subspace_johnson"

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        return self._similarity(first, second) / 2


class _Distance:
    """Computes the cosine or Euclidean distance of unit vectors whose cosine is half the score."""

    def __init__(self, model: SubspaceJohnson, is_euclidean: bool) -> None:
        self._half, self._is_euclidean = _HalfScore(model), is_euclidean
        self.__name__ = f"subspace_johnson_{'euclidean' if is_euclidean else 'distance'}"

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        """Return 1 minus half the similarity, or the Euclidean distance that this implies."""
        distance = 1 - self._half(first, second)
        return (2 * distance).clamp(min=_MIN_SQUARE).sqrt() if self._is_euclidean else distance


def _custom_or_default(requested: Comparison | None, default: Comparison) -> Comparison:
    """Return a user's custom similarity, or `default` for None or a stock cosine or dot product."""
    return default if requested is None or requested in STOCK_SCORES else requested


@contextmanager
def _halved_hardness(loss: Any) -> Iterator[None]:
    """Halve `hardness_strength` for one step, since it multiplies a score that runs to 2, not 1.

    At other times the loss keeps the user's value, which the model card reports.
    """
    strength = loss.hardness_strength
    if isinstance(loss.similarity_fct, BoundSimilarity):
        loss.hardness_strength = strength / 2
    try:
        yield
    finally:
        loss.hardness_strength = strength


def _matching_distance(model: SubspaceJohnson, metric: Comparison) -> Comparison:
    """Return our counterpart of a stock distance metric, or a custom `metric` unchanged."""
    if metric in _MANHATTAN:
        raise ValueError(
            "Spans have no Manhattan distance. Use the cosine or the Euclidean metric."
        )
    return _Distance(model, metric in _EUCLIDEAN) if metric in _COSINE + _EUCLIDEAN else metric


def _max_tokens(batches: list[Tensor], across_devices: bool) -> int:
    """Return the longest token count in the batches, optionally over all devices.

    The stock losses concatenate their columns, so all must be padded to this length.
    """
    width = torch.tensor(max(batch.shape[1] for batch in batches), device=batches[0].device)
    if across_devices and distributed.is_initialized():
        distributed.all_reduce(width, distributed.ReduceOp.MAX)
    return int(width)


def _padded(batches: list[Tensor], width: int) -> list[Tensor]:
    """Pad each (batch, tokens, dim) tensor with zero vectors to `width` tokens."""
    return [pad(batch, (0, 0, 0, width - batch.shape[1])) for batch in unmarked(batches)]
