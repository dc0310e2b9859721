"""Load a classifier, run it once on each text, and read its answers as labels and scores."""

import copy
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any, cast

from tqdm.auto import tqdm

from st_subspace.augment.text.edits import Rewrite
from st_subspace.texts import without_broken_characters

Label = str | int
Row = list[tuple[Label, float]]  # each class and its score; a name may repeat

_FORMS = "a label, a number, a row of probabilities, or a pipeline's labels and scores"
_NEEDS_QUERY = (
    "scores a text against a query, and an audit has none. Pass a text classifier, or in Python "
    "a function that adds the query: `lambda texts: model.predict([(query, t) for t in texts])` "
    "with a CrossEncoder."
)
_ALWAYS_READ = 200  # characters at the start of a text, which no model is likely to cut off
_ROUNDING = 0.03  # how far from 1 rounded or half-precision probabilities may add up
_MOST_UNNAMED_LABELS, _MOST_UNNAMED_NUMBERS = 100, 7  # a wider row is taken for an embedding
_LONGEST_LABEL = 200  # characters


class Kind(Enum):
    """What a model's scores mean."""

    CLASSES = auto()  # they compete, and the highest wins
    LABELS = auto()  # each is the probability of its own label
    NUMBERS = auto()  # each is a quantity on the model's own scale


@dataclass(frozen=True)
class Winner:
    """The likeliest class alone. Its score says nothing sure about another class."""

    label: Label
    score: float


Output = Label | float | Winner | Row


@dataclass(frozen=True)
class Prediction:
    """Either may be missing: a regression has no label, and a bare label has no score.

    `scores` has every output of a model whose outputs do not compete.
    """

    label: Label | None
    score: float | None
    scores: dict[Label, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Reading:
    predictions: dict[str, Prediction]
    followed: Label | None = None  # the class whose probability is the score


# Running a model


class Classifier:
    """A function of a list of texts, of which nothing is known but what it returns."""

    classes: Sequence[Label] = ()  # in the model's own order
    kind: Kind | None = None

    def __init__(self, predict: Any, batch_size: int, progress: bool) -> None:
        self.predict, self.batch_size, self.progress = predict, batch_size, progress
        self.outputs: dict[str, Output] = {}

    def run(self, texts: Iterable[str]) -> dict[str, Output]:
        """The output for each text. The model gets no text twice."""
        distinct = list(dict.fromkeys(texts))
        # Texts of a similar length need little padding, and a lack of memory shows at once.
        new = sorted((t for t in distinct if t not in self.outputs), key=len, reverse=True)
        with tqdm(total=len(new), unit="text", delay=0.5, disable=not self.progress) as bar:
            for group in self._groups(new):
                for start in range(0, len(group), self.batch_size):
                    batch = group[start : start + self.batch_size]
                    outputs = _outputs(self._call(batch.copy()), len(batch))
                    self.outputs.update(zip(batch, outputs, strict=True))
                    bar.update(len(batch))
        return {text: self.outputs[text] for text in distinct}

    def unseen(self, rewrites: Mapping[str, Rewrite]) -> set[str]:
        """The texts, already run, whose edits all lie in a part that the model cuts off.

        A function does not tell its limit. It has one if late edits move no score, and yet do
        so once the text before them is dropped.
        """
        tails = {}
        for text, rewrite in rewrites.items():
            start = rewrite.edits[0].start
            if start > _ALWAYS_READ and self._scores_match(text, rewrite.text):
                tails[text] = text[start:], rewrite.text[start:]
        self.run(tail for pair in tails.values() for tail in pair)
        return {text for text, pair in tails.items() if not self._scores_match(*pair)}

    def _scores_match(self, one: str, other: str) -> bool:
        first, second = _scores(self.outputs[one]), _scores(self.outputs[other])
        return 0 < len(first) == len(second) and all(
            a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-5)
            for a, b in zip(first, second, strict=True)
        )

    def _groups(self, texts: list[str]) -> list[list[str]]:
        """Those that may share a batch."""
        return [texts]

    def _call(self, texts: list[str]) -> Any:
        return self.predict(texts)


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
        self.tokenizing = copy.copy(pipeline)
        self.tokenizing.forward = self.tokenizing.postprocess = lambda inputs, **_: inputs
        limit = _position_limit(pipeline.model)
        if limit and len(self._tokens("a " * (limit + 1))) > limit:
            self.options["max_length"] = limit

    def unseen(self, rewrites: Mapping[str, Rewrite]) -> set[str]:
        def uncut(text: str) -> Any:
            return self.predict.tokenizer.encode(without_broken_characters(text), verbose=False)

        return {
            text
            for text, rewrite in rewrites.items()
            if self._tokens(text) == self._tokens(rewrite.text)
            and uncut(text) != uncut(rewrite.text)  # two unknown words are seen, and are alike
        }

    def _tokens(self, text: str) -> list[int]:
        inputs = self.tokenizing(without_broken_characters(text), **self.options)
        return list(inputs["input_ids"][0].tolist())

    def _groups(self, texts: list[str]) -> list[list[str]]:
        """Of one number of tokens each: padding changes the answers of GPT-2 and of others."""
        length = {text: len(self._tokens(text)) for text in texts}.__getitem__
        return [
            list(group) for _, group in groupby(sorted(texts, key=length, reverse=True), length)
        ]

    def _call(self, texts: list[str]) -> Any:
        whole = list(map(without_broken_characters, texts))
        with _without_dropout(self.predict.model):
            rows = self.predict(whole, batch_size=len(texts), **self.options)
        return rows if self.classes else [row[0]["score"] for row in rows]


def as_classifier(predict: Any, batch_size: int, progress: bool) -> Classifier:
    # By name, so that auditing a plain function imports none of these libraries.
    bases = {base.__name__ for base in type(getattr(predict, "__self__", predict)).__mro__}
    if "CrossEncoder" in bases:
        raise TypeError(f"A CrossEncoder, such as a reranker, {_NEEDS_QUERY}")
    if bases & {"SentenceTransformer", "SparseEncoder", "MultiVectorEncoder"}:
        raise TypeError(
            "The model gives embeddings, not labels. Pass a text-classification pipeline, or a "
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


def load_pipeline(name: str, device: str | None = None) -> Any:
    folder = Path(name)
    is_path = folder.exists() or folder.is_absolute() or name.startswith(".") or name.count("/") > 1
    if is_path and not any((folder / f).is_file() for f in ("config.json", "adapter_config.json")):
        raise FileNotFoundError(
            f"{name} is not a model's folder. Give one that save_pretrained wrote, or a hub name."
        )
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

    model, loaded = AutoModelForSequenceClassification.from_pretrained(
        name, output_loading_info=True, trust_remote_code=False
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(
            f"{name} is not a trained text classifier: it lacks {missing[0]}, so its answers would "
            "be random. Give a model that was fine-tuned for classification."
        )
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what a folder without one gives
        raise ValueError(f"{name} has no tokenizer. Save it there with tokenizer.save_pretrained.")
    return pipeline("text-classification", model=model, tokenizer=tokenizer, device=device)


def _is_reranker(config: Any) -> bool:
    """By what CrossEncoder saves with a model, or else by its name."""
    name = config.name_or_path
    settings = Path(name, "config_sentence_transformers.json")
    if name and settings.is_file() and "CrossEncoder" in settings.read_text("utf-8"):
        return True
    if config.num_labels > 1:  # a classifier that was tuned from a reranker inherits its marks
        return False
    marks = "sentence_transformers", "sbert_ce_default_activation_function"
    is_named = re.search(r"^cross-encoder/|rerank[^/]*$", name, re.IGNORECASE)
    return bool(is_named) or any(hasattr(config, mark) for mark in marks)


def _position_limit(model: Any) -> int | None:
    """The most tokens that the model takes, whatever its tokenizer says."""
    positions: int = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    for name, module in model.named_modules():
        padding = getattr(module, "padding_idx", None)
        if name.endswith("position_embeddings") and padding is not None:
            return positions - int(padding) - 1  # RoBERTa's positions start after it
    return positions if positions > 0 else None


@contextmanager
def _without_dropout(model: Any) -> Iterator[None]:
    """A model that comes straight from training would answer at random."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


# What a model returns, as plain values


def _outputs(returned: Any, count: int) -> list[Output]:
    if count == 1 and isinstance(returned, Mapping):  # a pipeline may unwrap a list of one
        returned = [returned]
    items = _plain(returned)
    if isinstance(items, str | bytes | Mapping) or not hasattr(items, "__iter__"):
        if count > 1 or not isinstance(items, Real) or not hasattr(returned, "ndim"):
            raise TypeError(
                f"`predict` gets a list of texts, and must return a list with {_FORMS} for each. "
                f"It returned {returned!r:.80}."
            )
        items = [items]  # squeezing a batch of one leaves an array without axes
    outputs = list(map(_output, items))
    if len(outputs) != count:
        raise ValueError(
            f"`predict` returned {len(outputs)} results for {count} texts. Return one for each."
        )
    return outputs


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):  # a DataFrame, with a column for each class
        return value.to_dict("records")
    return value.tolist() if hasattr(value, "tolist") else value


def _output(item: Any) -> Output:
    item = _plain(item)
    if isinstance(item, str | int):
        return item
    if isinstance(item, Mapping):
        if "labels" in item and "scores" in item:  # from a zero-shot pipeline
            return _row(item["labels"], item["scores"])
        if "label" not in item:
            return _row(list(item), list(item.values()))
        label, score = _output(item["label"]), _plain(item.get("score"))
        is_scored = isinstance(label, str | int) and isinstance(score, float)
        return Winner(cast("Label", label), _number(score)) if is_scored else label
    if not isinstance(item, list | tuple) or not item:
        return _number(item)
    if len(item) == 1:
        return _output(item[0])
    if all(isinstance(part, Mapping) and {"label", "score"} <= part.keys() for part in item):
        return _row([part["label"] for part in item], [part["score"] for part in item])
    return _row(range(len(item)), item)


def _row(labels: Sequence[Any], scores: Sequence[Any]) -> Output:
    row = list(zip(map(_plain, labels), map(_number, scores), strict=True))
    return row if len(row) > 1 else _number(row[0][1] if row else None)


def _number(value: Any) -> float:
    value = _plain(value)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"`predict` returned {value!r:.80}. For each text, return {_FORMS}.")
    return float(value)


def _scores(output: Output) -> Row:
    """Empty for a bare label."""
    if isinstance(output, list):
        return sorted(output)
    if isinstance(output, Winner):
        return [(output.label, output.score)]
    return [(0, output)] if isinstance(output, float) else []


# Reading the outputs


def read(
    outputs: Mapping[str, Output],
    label: Label | None,
    threshold: float | None,
    classifier: Classifier,
) -> Reading:
    """All outputs are read at once, since only together do they show what kind they are."""
    if all(isinstance(output, list) for output in outputs.values()):
        return _read_rows(cast("Mapping[str, Row]", outputs), label, threshold, classifier)
    _check_winners([output for output in outputs.values() if isinstance(output, Winner)])
    values: list[Any] = [o.label if isinstance(o, Winner) else o for o in outputs.values()]
    are_numbers = all(isinstance(value, int | float) for value in values)
    if not are_numbers:
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"`predict` returned results of several kinds. Keep to one: {_FORMS}.")
        _check_labels(values)
    if label is not None or (threshold is not None and not are_numbers):
        raise ValueError(
            f"A {'threshold' if label is None else 'label to follow'} needs a score for each "
            "class, and the model gives none. Return them, as a pipeline does with top_k=None."
        )
    if not are_numbers or (threshold is None and all(isinstance(v, int) for v in values)):
        predictions = [Prediction(value, None) for value in values]
    else:
        predictions = _read_numbers(list(map(float, values)), threshold, classifier.kind)
    return Reading(dict(zip(outputs, predictions, strict=True)))


def followed_class(classes: Sequence[Label], label: Label | None) -> Label:
    """The last class is the positive one by custom. It does not depend on the audited texts."""
    if label is None:
        return classes[-1]
    alike = {name for name in classes if str(name).lower() == str(label).lower()}
    if label not in classes and len(alike) != 1:
        raise ValueError(f"The model has no label {label!r}. Choose among {list(classes)!r:.300}.")
    return label if label in classes else alike.pop()


def _read_numbers(
    numbers: list[float], threshold: float | None, kind: Kind | None
) -> list[Prediction]:
    if kind is not Kind.NUMBERS:
        if _are_probabilities(numbers):
            threshold = _probability_threshold(threshold)
        elif threshold is None and all(number.is_integer() for number in numbers):
            return [Prediction(int(number), number) for number in numbers]
    return [Prediction(None if threshold is None else int(n >= threshold), n) for n in numbers]


def _read_rows(
    rows: Mapping[str, Row], label: Label | None, threshold: float | None, classifier: Classifier
) -> Reading:
    names, *others = {frozenset(name for name, _ in row) for row in rows.values()}
    if others:
        raise ValueError(
            "`predict` scored different classes for different texts. Return every class's score, "
            "as a pipeline does with top_k=None."
        )
    classes = list(classifier.classes or sorted(names))
    followed = followed_class(classes, label)
    table = [[score for _, score in row] for row in rows.values()]
    are_probabilities = all(map(_are_probabilities, table))
    add_up = are_probabilities and all(abs(sum(row) - 1) <= _ROUNDING for row in table)
    if classifier.kind is None:
        kind = Kind.CLASSES if add_up else _kind_of(table, classes, are_probabilities)
    elif classifier.kind is Kind.CLASSES and are_probabilities and not add_up:
        kind = Kind.LABELS  # the pipeline was made with a sigmoid
    else:
        kind = classifier.kind
    cut = threshold
    if are_probabilities and kind is not Kind.NUMBERS:
        cut = _probability_threshold(threshold)

    def prediction(row: Row) -> Prediction:
        scores: dict[Label, float] = {}
        for name, score in row:  # outputs with one name are one class
            if name in scores:
                score = scores[name] + score if add_up else max(scores[name], score)
            scores[name] = score
        each = {} if kind is Kind.CLASSES else {name: scores[name] for name in classes}
        found: Label | None = None
        if threshold is not None and (label is not None or kind is Kind.CLASSES):
            found = followed if scores[followed] >= threshold else f"not {followed}"
        elif kind is Kind.CLASSES:
            found = max(row, key=lambda pair: pair[1])[0]
        elif cut is not None:
            suffix = f" ≥ {cut:g}" if kind is Kind.NUMBERS else ""
            found = " + ".join(f"{n}{suffix}" for n in each if each[n] >= cut) or "(none)"
        return Prediction(found, scores[followed], each)

    return Reading({text: prediction(row) for text, row in rows.items()}, followed)


def _kind_of(table: list[list[float]], classes: list[Label], are_probabilities: bool) -> Kind:
    """For a function's rows that do not add up to 1."""
    if all(max(row) <= 0 and abs(sum(map(math.exp, row)) - 1) <= _ROUNDING for row in table):
        return Kind.CLASSES  # log-probabilities
    widest = _MOST_UNNAMED_LABELS if are_probabilities else _MOST_UNNAMED_NUMBERS
    are_normalised = all(abs(math.hypot(*row) - 1) < 1e-4 for row in table)
    if classes == list(range(len(classes))) and (len(classes) > widest or are_normalised):
        raise ValueError(
            f"`predict` returned {len(classes)} numbers for each text, which look like embeddings "
            "or logits. Return probabilities: pass embeddings through a classifier, and logits "
            "through a softmax. For separate scores, return a dict that names each."
        )
    return Kind.LABELS if are_probabilities else Kind.NUMBERS


def _are_probabilities(scores: Iterable[float]) -> bool:
    return all(0 <= score <= 1 for score in scores)


def _probability_threshold(threshold: float | None) -> float:
    if threshold is not None and not 0 <= threshold <= 1:
        raise ValueError(
            f"The model's scores are from 0 to 1, so none can cross a threshold of {threshold:g}. "
            "Give a threshold in that range, such as 0.5."
        )
    return 0.5 if threshold is None else threshold


def _check_winners(winners: list[Winner]) -> None:
    """A regression's pipeline names an output too, but that is no label that could change."""
    scores = [winner.score for winner in winners]
    has_one_output = len({winner.label for winner in winners}) == 1 and min(scores) < 0.5
    if has_one_output or not _are_probabilities(scores):
        raise ValueError(
            "`predict` returned one name and score for each text, and they do not look like a "
            "winning class and its probability. Pass the pipeline itself, or return the labels "
            "alone or the scores alone."
        )


def _check_labels(answers: list[str]) -> None:
    """Labels are short, and come back again. Free text differs after almost any edit."""
    distinct = set(answers)
    sentences = sum(len(a.split()) > (1 if a.endswith(tuple(".!?")) else 3) for a in distinct)
    are_prose = 2 * len(distinct) > len(answers) and 2 * sentences > len(distinct)
    never_repeat = len(distinct) >= 20 and len(distinct) > 0.75 * len(answers)
    longest = max(answers, key=len)
    if are_prose or never_repeat or len(longest) > _LONGEST_LABEL:
        raise ValueError(
            f"`predict` returned free text, such as {longest[:60]!r}, so any change of wording "
            "would count as a changed label. Return one of a few labels, a class's number, or a "
            "score for each text."
        )
