"""`symmetric`: choose the symmetric class for a model, or open a saved one."""

import os
from typing import Any

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import Pipeline, TextClassificationPipeline, pipeline

from st_subspace.augment.augmenter import as_augmenter
from st_subspace.encoding.backends import check_backend, openvino_classifier
from st_subspace.fairness.symmetric.base import Symmetric, read_saved
from st_subspace.fairness.symmetric.classifiers import SymmetricFunction, SymmetricPipeline
from st_subspace.fairness.symmetric.encoders import (
    SymmetricCrossEncoder,
    SymmetricSentenceTransformer,
    SymmetricSubspaceJohnson,
)
from st_subspace.fairness.symmetric.variants import Variants
from st_subspace.model.johnson import SubspaceJohnson

_SYMMETRIC_CLASSES: dict[type, Any] = {
    SubspaceJohnson: SymmetricSubspaceJohnson,
    SentenceTransformer: SymmetricSentenceTransformer,
    CrossEncoder: SymmetricCrossEncoder,
    TextClassificationPipeline: SymmetricPipeline,
}


def _open_pipeline(folder: str, backend: str = "torch", **options: Any) -> Any:
    model: Any = folder
    if backend == "openvino":
        model = openvino_classifier(folder)
    return pipeline("text-classification", model, tokenizer=folder, **options)


_LOADERS: dict[str, Any] = {
    SymmetricSubspaceJohnson.kind: SubspaceJohnson,
    SymmetricSentenceTransformer.kind: SentenceTransformer,
    SymmetricCrossEncoder.kind: CrossEncoder,
    SymmetricPipeline.kind: _open_pipeline,
}


def symmetric(model: Any, attribute: Any = None, **loading: Any) -> Any:
    """Return a model that gives a text and its counterfactual the same answer, without training.

    The result shares the weights of `model`, and is used in the same way. Its `plain` attribute is
    the uncorrected model.

    Args:
        model: A SentenceTransformer, a SubspaceJohnson, a CrossEncoder, a text-classification
            pipeline, or a function from a list of texts to scores. It may also be the folder or
            the hub name of a saved symmetric model, which is then opened.
        attribute: As for `audit`. The default is "gender", with first names.
        **loading: For a saved model, arguments of its class, such as `device` or `revision`.
    """
    if isinstance(model, str | os.PathLike):
        check_backend(loading.get("backend", "torch"))
        saved = read_saved(model, loading)
        opened = _wrap(_LOADERS[saved.kind](saved.plain_folder, **loading), saved.variants)
        return opened if attribute is None else symmetric(opened, attribute)
    if loading:
        raise TypeError(f"{', '.join(loading)} is for opening a folder. Set it on the model.")
    augmenter = as_augmenter("gender" if attribute is None else attribute)
    if isinstance(model, Symmetric):
        return _wrap(model.plain, Variants((*model.variants.augmenters, augmenter)))
    return _wrap(model, Variants((augmenter,)))


def _wrap(model: Any, variants: Variants) -> Symmetric:
    """Return the symmetric counterpart of a model, a pipeline or a function."""
    for plain_class, symmetric_class in _SYMMETRIC_CLASSES.items():
        if isinstance(model, plain_class):
            _refuse_overridden_methods(type(model), plain_class)
            return symmetric_class.from_plain(model, variants)
    if not callable(model) or isinstance(model, torch.nn.Module | Pipeline):
        raise TypeError(
            "symmetric takes a SentenceTransformer, a CrossEncoder, a text-classification "
            f"pipeline, or a function from a list of texts to scores, not {model!r:.60}."
        )
    return SymmetricFunction(model, variants)


def _refuse_overridden_methods(model_class: type, plain_class: type) -> None:
    """Refuse a user's subclass whose behaviour the symmetric class would silently lose."""
    subclasses = model_class.__mro__[: model_class.__mro__.index(plain_class)]
    for name, value in (item for subclass in subclasses for item in vars(subclass).items()):
        is_public = not name.startswith("_") or name in ("__call__", "_forward")
        if is_public and hasattr(plain_class, name) and hasattr(value, "__get__"):
            raise TypeError(
                f"{model_class.__name__} overrides `{name}`, which a symmetric model cannot keep. "
                "Pass a function that calls it, as in symmetric(lambda texts: model.encode(texts))."
            )
