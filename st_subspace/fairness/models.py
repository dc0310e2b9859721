"""Load a classifier, and run it once on each text."""

import copy
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.encoding.networks import position_limit, without_dropout
from st_subspace.fairness.answers import Kind, Label, Output, as_outputs, scores_of
from st_subspace.texts import without_broken_characters

_NEEDS_QUERY = (
    "scores a text against a query, and this audit has none. Give `queries=`, with the model as a "
    "CrossEncoder."
)
# Characters that no model is likely to cut off. Labels match far more often than scores do, so
# they are doubted later.
_ALWAYS_READ, _ALWAYS_READ_FOR_LABELS = 100, 400
_AROUND, _EDITS_TO_TRY = 40, 8  # characters on each side of an edit, when it is tried alone


class Classifier:
    """A function of a list of texts, of which nothing is known but what it returns."""

    classes: Sequence[Label] = ()  # in the model's own order
    kind: Kind | None = None

    def __init__(self, predict: Any, batch_size: int, progress: bool) -> None:
        self.predict, self.batch_size, self.progress = predict, batch_size, progress
        self.outputs: dict[str, Output] = {}

    def run(self, texts: Iterable[str]) -> dict[str, Output]:
        """Return the output for each text. The model gets no text twice."""
        distinct = list(dict.fromkeys(texts))
        # Texts of a similar length need little padding, and a lack of memory shows at once.
        new = sorted((t for t in distinct if t not in self.outputs), key=len, reverse=True)
        with tqdm(total=len(new), unit="text", delay=0.5, disable=not self.progress) as bar:
            for group in self._groups(new):
                for start in range(0, len(group), self.batch_size):
                    batch = group[start : start + self.batch_size]
                    outputs = as_outputs(self._call(batch.copy()), len(batch))
                    self.outputs.update(zip(batch, outputs, strict=True))
                    bar.update(len(batch))
        return {text: self.outputs[text] for text in distinct}

    def unseen(self, rewrites: Mapping[str, Rewrite]) -> set[str]:
        """Return the texts, already run, whose edits all lie in a part that the model truncates.

        A function does not declare its length limit. Truncation is inferred when edits deep in a
        text change nothing, but do change the output for a short excerpt around them.
        """
        excerpts = {
            text: [_excerpts(text, edit) for edit in rewrite.edits[:_EDITS_TO_TRY]]
            for text, rewrite in rewrites.items()
            if self._is_deep(text, rewrite.edits) and self._match(text, rewrite.text)
        }
        self.run(part for pairs in excerpts.values() for pair in pairs for part in pair)
        unseen = set()
        for text, pairs in excerpts.items():
            differing = next((pair for pair in pairs if not self._match(*pair)), None)
            if differing and (
                scores_of(self.outputs[text]) or self._ignores(rewrites[text], differing)
            ):
                unseen.add(text)
        return unseen

    def _is_deep(self, text: str, edits: Sequence[Edit]) -> bool:
        """Return whether the edits lie so far into the text that truncation could hide them."""
        before, after = edits[0].start, len(text) - edits[-1].end
        if not scores_of(self.outputs[text]):
            return before > _ALWAYS_READ_FOR_LABELS
        return max(before, after) > _ALWAYS_READ

    def _ignores(self, rewrite: Rewrite, differing: tuple[str, str]) -> bool:
        """Return whether the model ignores the end of the text, rather than the start outweighs it.

        The end is replaced by copies of an excerpt with another label, twice as long as the start.
        """
        other = next(part for part in differing if not self._match(part, rewrite.text))
        start = rewrite.text[: rewrite.edits[0].start]
        outweighed = start + f" {other}" * math.ceil(2 * len(start) / len(other))
        self.run([outweighed])
        return self._match(outweighed, rewrite.text)

    def _match(self, text: str, other: str) -> bool:
        """Return whether two texts got the same output, up to rounding."""
        first, second = scores_of(self.outputs[text]), scores_of(self.outputs[other])
        if not first:
            return self.outputs[text] == self.outputs[other]
        return len(first) == len(second) and all(
            a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-5)
            for a, b in zip(first, second, strict=True)
        )

    def _groups(self, texts: list[str]) -> list[list[str]]:
        """Split the texts into lists whose members may share a batch."""
        return [texts]

    def _call(self, texts: list[str]) -> Any:
        return self.predict(texts)


def _excerpts(text: str, edit: Edit) -> tuple[str, str]:
    """Return the words around an edit, before and after it is made."""
    before, after = text[max(0, edit.start - _AROUND) : edit.start], text[edit.end :][:_AROUND]
    return before + edit.old + after, before + edit.new + after


class PipelineClassifier(Classifier):
    """A text-classification pipeline, which answers as it would to one text at a time."""

    def __init__(self, pipeline: Any, batch_size: int, progress: bool) -> None:
        config = pipeline.model.config
        if _is_reranker(config):
            raise ValueError(f"The model is a reranker or another cross-encoder. It {_NEEDS_QUERY}")
        # Without these ids, neither the pipeline nor a decoder accepts a batch.
        pads = pipeline.tokenizer.pad_token_id, getattr(config, "pad_token_id", None)
        super().__init__(pipeline, 1 if None in pads else batch_size, progress)
        if config.num_labels > 1:
            self.classes = [config.id2label[number] for number in sorted(config.id2label)]
        self.options: dict[str, Any] = {"top_k": None, "truncation": True}
        if config.problem_type == "multi_label_classification":
            self.kind, self.options["function_to_apply"] = Kind.LABELS, "sigmoid"
        elif config.problem_type == "regression" or config.num_labels == 1:
            # transformers trains a single output as a regression, yet applies a sigmoid to it.
            self.kind, self.options["function_to_apply"] = Kind.NUMBERS, "none"
        else:
            self.kind = Kind.CLASSES
        # A copy that stops before the model shows what the pipeline's own settings let through.
        self.tokenizing = copy.copy(getattr(pipeline, "plain", pipeline))
        self.tokenizing.forward = self.tokenizing.postprocess = lambda inputs, **_: inputs
        limit = position_limit(pipeline.model)
        if limit and len(self._tokens("a " * (limit + 1))) > limit:
            self.options["max_length"] = limit

    def unseen(self, rewrites: Mapping[str, Rewrite]) -> set[str]:
        """Return the texts whose edits are all lost to truncation."""

        def uncut(text: str) -> Any:
            return self.predict.tokenizer.encode(without_broken_characters(text), verbose=False)

        return {
            text
            for text, rewrite in rewrites.items()
            if self._tokens(text) == self._tokens(rewrite.text)
            and uncut(text) != uncut(rewrite.text)  # two unknown words get the same token
        }

    def _tokens(self, text: str) -> list[int]:
        """Return the token ids that the pipeline gives its model, after truncation."""
        inputs = self.tokenizing(without_broken_characters(text), **self.options)
        return list(inputs["input_ids"][0].tolist())

    def _groups(self, texts: list[str]) -> list[list[str]]:
        """Group the texts by token count, because padding changes the outputs of GPT-2 models."""
        length = {text: len(self._tokens(text)) for text in texts}.__getitem__
        return [
            list(group) for _, group in groupby(sorted(texts, key=length, reverse=True), length)
        ]

    def _call(self, texts: list[str]) -> Any:
        """Run the pipeline without dropout, and return all class scores or the single score."""
        whole = list(map(without_broken_characters, texts))
        with without_dropout(self.predict.model):
            rows = self.predict(whole, batch_size=len(texts), **self.options)
        return rows if self.classes else [row[0]["score"] for row in rows]


def as_classifier(predict: Any, batch_size: int, progress: bool) -> Classifier:
    """Wrap a text-classification pipeline or a function, refusing other kinds of model."""
    # By name, so that auditing a plain function imports none of these libraries.
    bases = {base.__name__ for base in type(getattr(predict, "__self__", predict)).__mro__}
    if "CrossEncoder" in bases:
        raise TypeError(f"A CrossEncoder, such as a reranker, {_NEEDS_QUERY}")
    if bases & {"SentenceTransformer", "SparseEncoder", "MultiVectorEncoder"}:
        raise TypeError(
            "The model gives embeddings, not labels. To audit it as a ranker, give `queries=`. "
            "Otherwise pass a text-classification pipeline, or a "
            "function such as `lambda texts: classifier.predict_proba(model.encode(texts))`."
        )
    if not callable(predict) or hasattr(predict, "base_model_prefix"):  # a bare model takes tokens
        raise TypeError(
            "`predict` must be a transformers pipeline or a function of a list of texts, such as "
            f"a model's predict_proba, not {predict!r:.60}."
        )
    if hasattr(predict, "task"):
        from transformers import Pipeline, TextClassificationPipeline

        if isinstance(predict, TextClassificationPipeline):
            return PipelineClassifier(predict, batch_size, progress)
        if isinstance(predict, Pipeline):
            raise TypeError(
                f"The pipeline's task is {predict.task!r}, not 'text-classification'. Wrap it in a "
                "function that returns a label or scores for each text. For zero-shot "
                "classification, that is `lambda texts: pipe(texts, candidate_labels=[...])`."
            )
    return Classifier(predict, batch_size, progress)


def load_pipeline(
    name: str,
    device: str | None = None,
    backend: str = "torch",
    model_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Load a trained text classifier, with the arguments of a `SentenceTransformer`."""
    folder = Path(name)
    is_path = folder.exists() or folder.is_absolute() or name.startswith(".") or name.count("/") > 1
    if is_path and not any((folder / f).is_file() for f in ("config.json", "adapter_config.json")):
        raise FileNotFoundError(
            f"{name} is not a model's folder. Give one that save_pretrained wrote, or a hub name."
        )
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

    from st_subspace.encoding.backends import openvino_classifier

    model, loaded = AutoModelForSequenceClassification.from_pretrained(
        name, output_loading_info=True, trust_remote_code=False, **model_kwargs or {}
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(
            f"{name} is not a trained text classifier: it lacks {missing[0]}, so its answers would "
            "be random. Give a model that was fine-tuned for classification, or `queries=` to "
            "audit it as a ranker."
        )
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what a folder without one gives
        raise ValueError(f"{name} has no tokenizer. Save it there with tokenizer.save_pretrained.")
    if backend == "openvino":
        model = openvino_classifier(name)
    return pipeline("text-classification", model=model, tokenizer=tokenizer, device=device)


def _is_reranker(config: Any) -> bool:
    """Return whether the files that CrossEncoder saves, or else the name, show a reranker."""
    name = config.name_or_path
    settings = Path(name, "config_sentence_transformers.json")
    if name and settings.is_file() and "CrossEncoder" in settings.read_text("utf-8"):
        return True
    if config.num_labels > 1:  # a classifier that was tuned from a reranker inherits its marks
        return False
    marks = "sentence_transformers", "sbert_ce_default_activation_function"
    return is_named_reranker(name) or any(hasattr(config, mark) for mark in marks)


def is_named_reranker(name: str) -> bool:
    """Return whether the model's name suggests a reranker or another cross-encoder."""
    return bool(re.search(r"^cross-encoder/|rerank[^/]*$", name, re.IGNORECASE))
