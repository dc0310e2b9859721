"""Run a transformers pipeline or a function on texts, in batches and once for each text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from st_subspace.auditing.outputs import Label, Output, outputs_of
from st_subspace.texts import without_broken_characters

_UNLIMITED = 10**9  # a tokenizer that was saved without a limit reports a larger one


@dataclass(frozen=True)
class Classifier:
    """`classes` are in the model's own order, where that is known."""

    call: Callable[[list[str]], Any]
    classes: Sequence[Label] = ()
    is_regression: bool = False

    def outputs(self, texts: Iterable[str], batch_size: int, progress: bool) -> dict[str, Output]:
        # Texts of a similar length need little padding, and a lack of memory shows at once.
        ordered = sorted(dict.fromkeys(texts), key=len, reverse=True)
        outputs: dict[str, Output] = {}
        with tqdm(total=len(ordered), unit="text", delay=0.5, disable=not progress) as bar:
            for start in range(0, len(ordered), batch_size):
                batch = ordered[start : start + batch_size]
                returned = self.call(batch.copy())
                outputs.update(zip(batch, outputs_of(returned, len(batch)), strict=True))
                bar.update(len(batch))
        return outputs


def as_classifier(predict: Any) -> Classifier:
    if not callable(predict):
        raise TypeError(
            "`predict` must be a transformers pipeline or a function of a list of texts, such as "
            f"a model's predict_proba, not {predict!r:.60}."
        )
    if not hasattr(predict, "task"):
        return Classifier(predict)
    from transformers import Pipeline, TextClassificationPipeline

    if isinstance(predict, TextClassificationPipeline):
        return _from_pipeline(predict)
    if isinstance(predict, Pipeline):
        raise TypeError(
            f"The pipeline's task is {predict.task!r}, not 'text-classification'. Wrap it in a "
            "function that returns a label or scores for each text. For zero-shot classification, "
            "that is `lambda texts: pipe(texts, candidate_labels=[...])`."
        )
    return Classifier(predict)


def _from_pipeline(pipeline: Any) -> Classifier:
    config, tokenizer = pipeline.model.config, pipeline.tokenizer
    options: dict[str, Any] = {"top_k": None, "truncation": True}
    positions = getattr(config, "max_position_embeddings", 0)
    if tokenizer.model_max_length > _UNLIMITED and positions > 2:
        options["max_length"] = positions - 2  # RoBERTa and its kin reserve two positions
    # A decoder finds the end of a padded text by the id in its configuration.
    can_pad = None not in (tokenizer.pad_token_id, getattr(config, "pad_token_id", None))

    def call(texts: list[str]) -> Any:
        whole = list(map(without_broken_characters, texts))
        rows = pipeline(whole, batch_size=len(texts) if can_pad else 1, **options)
        return rows if config.num_labels > 1 else [row[0]["score"] for row in rows]

    classes = [config.id2label[number] for number in sorted(config.id2label)]
    return Classifier(
        call, classes if len(classes) > 1 else (), config.problem_type == "regression"
    )
