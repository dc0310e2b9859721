"""Symmetric text-classification pipelines and functions, which average their scores."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import TextClassificationPipeline
from transformers.pipelines.base import ChunkPipeline
from transformers.pipelines.text_classification import ClassificationFunction

from st_subspace.fairness.symmetric.base import Symmetric
from st_subspace.fairness.symmetric.variants import Variants
from st_subspace.texts import as_texts


class SymmetricPipeline(Symmetric, TextClassificationPipeline, ChunkPipeline):
    """A pipeline that runs each version of an input as a chunk, and averages the probabilities."""

    kind = "pipeline"

    @classmethod
    def from_plain(cls, plain: Any, variants: Variants) -> Self:
        """Wrap a pipeline, and keep the options that it was made with."""
        is_dispatched = getattr(plain.model, "hf_device_map", None) is not None
        device = None if is_dispatched else plain.device
        fair = cls(model=plain.model, tokenizer=plain.tokenizer, task=plain.task, device=device)
        fair.plain, fair.variants = plain, variants
        # A pipeline has no public way to tell its options, such as `truncation` or `top_k`.
        for name in ("_preprocess_params", "_postprocess_params", "_batch_size", "_num_workers"):
            setattr(fair, name, getattr(plain, name))
        return fair

    def preprocess(self, inputs: Any, **options: Any) -> Iterator[dict[str, Any]]:
        """Yield the tokenized input for each counterfactual version, marking the last one."""
        (versions,) = self.variants.of_pairs([_pipeline_texts(inputs)])
        for number, texts in enumerate(versions, 1):
            version = dict(zip(("text", "text_pair"), texts, strict=False))
            yield {"is_last": number == len(versions), **super().preprocess(version, **options)}

    def _forward(self, model_inputs: dict[str, Any]) -> dict[str, Any]:
        """Return one version's logits, passing on the `is_last` marker."""
        is_last = model_inputs.pop("is_last")
        return {"is_last": is_last, "logits": super()._forward(model_inputs)["logits"]}

    def postprocess(self, outputs: list[Any], function_to_apply: Any = None, **options: Any) -> Any:
        """Average the versions' scores after the activation, and format them as one result."""
        scores = []
        for output in outputs:
            labels = super().postprocess(output, function_to_apply, top_k=None)
            scores.append([label["score"] for label in labels])
        mean = torch.tensor(scores).mean(0, keepdim=True)
        return super().postprocess({"logits": mean}, ClassificationFunction.NONE, **options)


@dataclass(frozen=True)
class SymmetricFunction(Symmetric):
    """A function from a list of texts to scores, which is called once with all their versions."""

    plain: Callable[..., Any]
    variants: Variants

    def __call__(self, texts: str | Iterable[str], *arguments: Any, **options: Any) -> Any:
        """Return the function's mean output over each text's counterfactual versions."""
        versions_of_texts = self.variants.of_texts(as_texts(texts, whole=False))
        for argument in (*arguments, *options.values()):
            is_column = isinstance(argument, Sized) and not isinstance(argument, str | Mapping)
            if is_column and len(argument) == len(versions_of_texts) > 1:
                raise ValueError(
                    "An argument has one item for each text, and would not line up with the added "
                    "counterfactuals. Call the function with one text at a time. If the argument "
                    "is the same for all texts, bind it first with functools.partial."
                )
        distinct = list(dict.fromkeys(text for versions in versions_of_texts for text in versions))
        answers = self.plain(distinct, *arguments, **options)
        if not distinct:
            return answers
        if hasattr(answers, "iloc"):
            answers = answers.to_dict("records") if answers.ndim == 2 else answers.to_numpy()
        if len(answers) != len(distinct):
            raise ValueError(f"The function gave {len(answers)} results for {len(distinct)} texts.")
        if isinstance(answers, list) and any(isinstance(answer, float) for answer in answers):
            answers = list(map(float, answers))  # among decimals, a 0 is a score and not a label
        answer_of = dict(zip(distinct, answers, strict=True))
        means = [_mean([answer_of[text] for text in versions]) for versions in versions_of_texts]
        if isinstance(texts, str):
            return means[0]
        if isinstance(answers, Tensor):
            return torch.stack(means)
        return np.array(means) if isinstance(answers, np.ndarray) else means

    def save(self, *_: Any, **__: Any) -> None:
        """Raise TypeError, since a function cannot be saved."""
        raise TypeError("A function cannot be saved. Save its model, and call symmetric again.")

    save_pretrained = save


def _pipeline_texts(item: Any) -> list[str]:
    """Return the text or the pair of texts in one input of a pipeline."""
    if isinstance(item, Mapping):
        item = [item["text"], *filter(None, [item.get("text_pair")])]
    elif isinstance(item, list) and len(item) == 1:
        (item,) = item
    texts = as_texts(item, "inputs")
    if len(texts) not in (1, 2):
        raise ValueError(f"An input must be a text or a pair of texts, not {len(texts)} texts.")
    return texts


def _mean(answers: Sequence[Any]) -> Any:
    """Average a function's answers: numbers, rows, scores by label, or a pipeline's lists."""
    first = answers[0]
    if isinstance(first, Mapping) and "label" not in first:
        return {name: _mean([answer[name] for answer in answers]) for name in first}
    if isinstance(first, list | tuple):
        if len(first) > 1 and isinstance(first[0], Mapping) and "label" in first[0]:
            scores = _mean([{item["label"]: item["score"] for item in row} for row in answers])
            labels = sorted(scores, key=scores.get, reverse=True)
            return [{"label": label, "score": scores[label]} for label in labels]
        if not any(isinstance(part, Mapping | str) for part in first):
            return np.mean(answers, axis=0).tolist()
    elif isinstance(first, Tensor) and first.is_floating_point():
        return torch.stack(list(answers)).mean(0)
    elif not isinstance(first, Tensor | Mapping) and np.asarray(first).dtype.kind == "f":
        return sum(answers) / len(answers)
    raise TypeError(
        f"The function gave {first!r:.60}, and labels cannot be averaged. Return decimal scores, "
        "as predict_proba does, or a pipeline with top_k=None."
    )
