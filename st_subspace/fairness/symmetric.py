"""A model that answers alike for a text and its flip, because it averages its answers for both."""

import copy
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer, quantize_embeddings
from torch import Tensor
from transformers import Pipeline, TextClassificationPipeline, pipeline

from st_subspace.augment.augmenter import as_augmenter, text_rewriter
from st_subspace.augment.storage import attribute_name, described, load_augmenter, save_augmenter
from st_subspace.encoding.encoded import Encoded
from st_subspace.fairness.variants import Variants, mean_vector, union
from st_subspace.files.cache import digest
from st_subspace.files.folders import FolderFormat
from st_subspace.files.staging import PathLike
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.texts import as_texts

Input = TypeVar("Input")
_FORMAT = FolderFormat("symmetric.json", version=2)
_PLAIN, _ATTRIBUTES = "uncorrected", "attributes"
# Every stock loader reads this file, fails on the type, and prints it.
_DECOY = {"model_type": "symmetric: open this folder with st_subspace.symmetric(folder)"}


def symmetric(model: Any, attribute: Any = None, **loading: Any) -> Any:
    """`model` with the same weights and calls, but blind to `attribute`. It needs no training.

    Args:
        model: A SentenceTransformer, a SubspaceJohnson, a CrossEncoder, a text-classification
            pipeline, or a function from a list of texts to scores. Or the folder in which a
            symmetric model was saved, which is then opened.
        attribute: As for `audit`. The default is "gender", with first names.
        **loading: For a folder, arguments of the model's class, such as `device`.
    """
    if isinstance(model, str | os.PathLike):
        opened = _open(Path(model), loading)
        return opened if attribute is None else symmetric(opened, attribute)
    if loading:
        raise TypeError(f"{', '.join(loading)} is for opening a folder. Set it on the model.")
    augmenter = as_augmenter("gender" if attribute is None else attribute)
    if isinstance(model, Symmetric):
        return _corrected(model.plain, Variants((*model.variants.augmenters, augmenter)))
    return _corrected(model, Variants((augmenter,)))


def is_symmetric_folder(path: PathLike) -> bool:
    return Path(path, _FORMAT.manifest).is_file()


class Symmetric:
    """What all kinds share. `plain` is the uncorrected model."""

    variants: Variants
    plain: Any

    @property
    def attribute_name(self) -> str:
        return " and ".join(map(attribute_name, self.variants.augmenters))

    def _texts(self, texts: Sequence[str]) -> list[list[str]]:
        return [[version.text for version in own] for own in self.variants(texts)]

    def _pairs(self, pairs: Sequence[Sequence[str]]) -> list[list[tuple[str, ...]]]:
        """Each text flips on its own, so that the answer is blind to either."""
        texts = iter(self._texts([text for pair in pairs for text in pair]))
        return [list(product(*islice(texts, len(pair)))) for pair in pairs]


@dataclass(frozen=True)
class _Function(Symmetric):
    plain: Callable[..., Any]
    variants: Variants

    def __call__(self, texts: str | Iterable[str], *arguments: Any, **options: Any) -> Any:
        distinct, rows = _distinct(self._texts(as_texts(texts, whole=False)))
        answers = self.plain(distinct, *arguments, **options)
        if not rows:
            return answers
        if hasattr(answers, "iloc"):
            answers = answers.to_dict("records") if answers.ndim == 2 else answers.to_numpy()
        if len(answers) != len(distinct):
            raise ValueError(f"The function gave {len(answers)} results for {len(distinct)} texts.")
        means = [_mean([answers[row] for row in own]) for own in rows]
        if isinstance(texts, str):
            return means[0]
        if isinstance(answers, Tensor):
            return torch.stack(means)
        return np.array(means) if isinstance(answers, np.ndarray) else means

    def save(self, *_: Any, **__: Any) -> None:
        raise TypeError("A function cannot be saved. Save its model, and call symmetric again.")

    save_pretrained = save


class _Model(Symmetric):
    """Comes before the model's own class, so that the result is one of that class."""

    kind: str  # in a saved folder
    plain_class: type

    @property
    def plain(self) -> Any:
        plain = _recast(self, self.plain_class)
        del plain.variants
        if card := vars(plain).pop("plain_card", None):
            plain.model_card_data = card
        return plain

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _corrected, (self.plain, self.variants)

    def __copy__(self) -> Any:
        return _recast(self, type(self))

    def save(self, path: PathLike, *arguments: Any, **options: Any) -> None:
        """Write a folder that only `symmetric(path)` opens."""
        taken = any(Path(path, name).exists() for name in ("config.json", "modules.json"))
        if taken and not is_symmetric_folder(path):
            raise FileExistsError(f"{path} holds another model. Choose a new folder.")
        content: dict[str, Any] = {"kind": self.kind, "augmenters": []}
        with _FORMAT.saving(path, content) as draft:
            self.plain.save_pretrained(str(draft / _PLAIN), *arguments, **options)
            for number, augmenter in enumerate(self.variants.augmenters):
                folder = draft / _ATTRIBUTES / str(number)
                content["augmenters"].append(save_augmenter(augmenter, folder))
            (draft / "config.json").write_text(json.dumps(_DECOY))

    save_pretrained = save


class _Encoder(_Model):
    def attached(self, johnson: SubspaceJohnson) -> Any:
        """`SubspaceJohnson.attach` keeps the correction through this."""
        return _corrected(johnson, self.variants)


class _Embedder(_Encoder):
    kind = "embedder"

    def encode(self, *arguments: Any, **options: Any) -> Any:
        inputs, options = _named(SentenceTransformer.encode, arguments, options)
        if options.get("output_value", "sentence_embedding") != "sentence_embedding":
            raise ValueError(
                "A symmetric embedder gives one vector a text. Leave out output_value."
            )
        distinct, rows = _distinct(self._texts(as_texts(inputs, "inputs")))
        if not rows:
            return self.plain.encode([], **options)
        whole = {"convert_to_tensor": True, "precision": "float32"}
        vectors = self.plain.encode(distinct, **options | whole)
        means = torch.stack([mean_vector(vectors[own]) for own in rows])
        if (precision := options.get("precision") or "float32") != "float32":
            means = torch.from_numpy(quantize_embeddings(means.float().cpu(), precision))
        return _as_asked(means, options, isinstance(inputs, str))

    def embed_documents(self: Any, texts: list[str]) -> list[list[float]]:
        """With `embed_query`, this is what LangChain asks of an embedding."""
        return self.encode_document(texts).tolist()

    def embed_query(self: Any, text: str) -> list[float]:
        return self.encode_query(text).tolist()


class _Johnson(_Encoder):
    """Every score starts from `encode_tokens`, so the union there reaches them all."""

    kind = "subspace-johnson"

    @property
    def correction(self) -> str:
        """Part of the encoder's identity, so that uncorrected spans are refused."""
        return digest(list(map(described, self.variants.augmenters)))

    def encode_tokens(self, texts: Iterable[str], *arguments: Any, **options: Any) -> list[Encoded]:
        texts = as_texts(texts)
        versions = self.variants(texts)
        flat = [version.text for own in versions for version in own]
        encoded = iter(self.plain.encode_tokens(flat, *arguments, **options))
        return [
            union(text, own, list(islice(encoded, len(own))))
            for text, own in zip(texts, versions, strict=True)
        ]


class _CrossEncoder(_Model):
    kind = "cross-encoder"

    def predict(self, *arguments: Any, **options: Any) -> Any:
        inputs, options = _named(CrossEncoder.predict, arguments, options)
        pairs = list(inputs)
        is_one = bool(pairs) and isinstance(pairs[0], str)
        pairs = [as_texts(pair, "inputs") for pair in ([pairs] if is_one else pairs)]
        distinct, rows = _distinct(self._pairs(pairs))
        if not rows:
            return self.plain.predict([], **options)
        scores = self.plain.predict(distinct, **options | {"convert_to_tensor": True})
        return _as_asked(torch.stack([scores[own].mean(0) for own in rows]), options, is_one)


class _Pipeline(_Model):
    kind = "pipeline"

    def __call__(self, inputs: Any, **options: Any) -> Any:
        is_one = isinstance(inputs, str | Mapping)
        items = [inputs] if is_one else list(inputs)
        distinct, rows = _distinct(self._pairs(list(map(_pipeline_texts, items))))
        scorer = self.plain
        scorer.postprocess = partial(_every_score, scorer.postprocess)
        given = [
            one[0] if len(one) == 1 else {"text": one[0], "text_pair": one[1]} for one in distinct
        ]
        scores = scorer(given, **options)
        means = iter(torch.stack([scores[row] for row in own]).mean(0) for own in rows)
        # A copy that is handed the means gives them in the form that its settings ask for.
        shaper = self.plain
        shaper.preprocess = lambda *_, **__: {}
        shaper.forward = lambda *_, **__: {"logits": next(means)[None]}
        options |= {"function_to_apply": "none", "batch_size": 1, "num_workers": 0}
        return shaper(inputs if is_one else items, **options)


_MIXINS: dict[type, type[_Model]] = {
    SubspaceJohnson: _Johnson,
    SentenceTransformer: _Embedder,
    CrossEncoder: _CrossEncoder,
    TextClassificationPipeline: _Pipeline,
}


def _corrected(model: Any, variants: Variants) -> Any:
    mixin = next((mixin for kind, mixin in _MIXINS.items() if isinstance(model, kind)), None)
    if mixin is None:
        if not callable(model) or isinstance(model, torch.nn.Module | Pipeline):
            raise TypeError(
                "symmetric takes a SentenceTransformer, a CrossEncoder, a text-classification "
                f"pipeline, or a function from a list of texts to scores, not {model!r:.60}."
            )
        return _Function(model, variants)
    fair = _recast(model, _subclass(mixin, type(model)))  # type: ignore[arg-type]
    fair.variants = variants
    if card := getattr(model, "model_card_data", None):
        # mteb caches results by this name, and must not give the plain model's.
        rules = [(described(one), text_rewriter(one).revision) for one in variants.augmenters]
        name = f"{card.model_name or card.base_model or 'local/model'}-symmetric"
        fair.plain_card, fair.model_card_data = card, copy.copy(card)
        fair.model_card_data.model_name = f"{name}-{digest(rules)[:8]}"
        fair.model_card_data.model = fair
    return fair


@cache
def _subclass(mixin: type, base: type) -> type:
    return type(f"Symmetric{base.__name__}", (mixin, base), {"plain_class": base})


def _recast(model: Any, kind: type) -> Any:
    """With the same weights and settings, but not the span encoder, which belongs to its model."""
    twin: Any = object.__new__(kind)
    vars(twin).update(vars(model))
    vars(twin).pop("_span_encoder", None)
    return twin


def _open(folder: Path, loading: dict[str, Any]) -> Any:
    if not is_symmetric_folder(folder):
        raise FileNotFoundError(
            f"{folder} is not the folder of a symmetric model. Load your model first, as in "
            "symmetric(SentenceTransformer(name), 'gender')."
        )
    manifest = _FORMAT.open(folder)
    loaders: dict[str, Any] = {mixin.kind: kind for kind, mixin in _MIXINS.items()}
    loaders[_Pipeline.kind] = partial(pipeline, "text-classification")
    augmenters = tuple(
        load_augmenter(saved, folder / _ATTRIBUTES / str(number))
        for number, saved in enumerate(manifest["augmenters"])
    )
    plain = loaders[manifest["kind"]](str(folder / _PLAIN), **loading)
    return _corrected(plain, Variants(augmenters))


def _distinct(groups: list[list[Input]]) -> tuple[list[Input], list[list[int]]]:
    """Each input once, and each group as rows of that list."""
    rows: dict[Input, int] = {}
    places = [[rows.setdefault(one, len(rows)) for one in group] for group in groups]
    return list(rows), places


def _named(
    method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """A stock call's inputs, and all its other arguments by name."""
    _, *names = inspect.signature(method).parameters
    named = dict(zip(names, arguments, strict=False)) | options
    return named.pop("sentences" if "sentences" in named else "inputs"), named


def _as_asked(means: Tensor, options: Mapping[str, Any], is_one: bool) -> Any:
    result: Any = means
    if not options.get("convert_to_tensor"):
        if not options.get("convert_to_numpy", True):
            result = list(means)
        else:
            result = (means.float() if means.dtype == torch.bfloat16 else means).cpu().numpy()
    return result[0] if is_one else result


def _pipeline_texts(item: Any) -> list[str]:
    if isinstance(item, Mapping):
        item = [item["text"], *filter(None, [item.get("text_pair")])]
    elif isinstance(item, list) and len(item) == 1:
        (item,) = item
    return as_texts(item, "inputs")


def _every_score(postprocess: Callable[..., Any], outputs: Any, **options: Any) -> Tensor:
    """In the order of the model's classes, whose names may repeat."""
    found = postprocess(outputs, options.get("function_to_apply"), top_k=None)
    return torch.tensor([one["score"] for one in found])


def _mean(answers: Sequence[Any]) -> Any:
    """Of a function's answers: numbers, rows, scores by label, or a pipeline's list of them."""
    first = answers[0]
    if isinstance(first, Mapping) and "label" not in first:
        return {name: _mean([answer[name] for answer in answers]) for name in first}
    if isinstance(first, list | tuple):
        if len(first) > 1 and isinstance(first[0], Mapping) and "label" in first[0]:
            scores = _mean([{one["label"]: one["score"] for one in row} for row in answers])
            names = sorted(scores, key=scores.get, reverse=True)
            return [{"label": name, "score": scores[name]} for name in names]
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
