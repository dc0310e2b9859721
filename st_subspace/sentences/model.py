"""A SentenceTransformer whose embeddings are token vectors, and whose similarity compares spans."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, Self

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding, Transformer
from sentence_transformers.util import load_file_path
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from st_subspace.encoders import count_tokens, prepare_for_tokens, shared_modules, wrapped_modules
from st_subspace.files.manifest import read_manifest, write_manifest
from st_subspace.files.staging import PathLike, staged
from st_subspace.geometry.coverage import Measure, Weighting
from st_subspace.geometry.johnson import subspace_johnson, subspace_johnson_pairwise
from st_subspace.sentences.notices import BlankTextWarning, CutTextWarning
from st_subspace.sentences.tokenizing import (
    Features,
    merge_ends,
    padded_ids,
    token_limit,
    tokenize,
)
from st_subspace.texts import as_texts

SCORE_NAME = "subspace_johnson"
_MANIFEST = "subspace_johnson.json"
_FORMAT_VERSION = 1
_TEXTS_IN_FLIGHT = 512  # each tensor from a worker process holds a file descriptor open


class SubspaceJohnson(SentenceTransformer):
    """Compare texts by the spans of their token vectors, from 0 to 2.

    Args:
        model_name_or_path: A hub name or a folder. For a loaded model, use `attach`.
        layers: The layer to read, or several to average: 0 is the embedding layer, and -1, the
            default, is the last.
        weights: Weigh tokens by their "norm", the default, or "uniform"ly.
        **kwargs: As for `SentenceTransformer`.

    An option that is left out keeps the value that the model was saved with.
    """

    def __init__(
        self,
        model_name_or_path: PathLike | None = None,
        *,
        layers: int | Sequence[int] | None = None,
        weights: Weighting | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(model_name_or_path, torch.nn.Module):
            raise TypeError(
                "For a model that is loaded already, use SubspaceJohnson.attach(model)."
            )
        if not model_name_or_path and not kwargs.get("modules"):
            raise ValueError("Give a hub name or a folder, such as 'all-MiniLM-L6-v2'.")
        if kwargs.get("similarity_fn_name") not in (None, SCORE_NAME):
            raise ValueError(_ONE_SIMILARITY)
        _refuse_lossy(kwargs.get("truncate_dim"), None)
        name = str(model_name_or_path) if model_name_or_path else None
        super().__init__(name, **kwargs)
        self.truncate_dim = None  # a saved one applies to pooled vectors
        for module in self.modules():
            if isinstance(module, Transformer) and module.tokenizer is not None:
                prepare_for_tokens(module)
        saved = self._saved_options(name, kwargs) if name else {}
        self.layers = saved.get("layers", -1) if layers is None else layers
        self.weights = Measure(weights or saved.get("weights", "norm")).weights

    @classmethod
    def attach(
        cls, model: SentenceTransformer | PreTrainedModel, tokenizer: Any = None, **options: Any
    ) -> Self:
        """Share the weights of a loaded model, and leave it and its tokenizer as they were.

        A Hugging Face model needs its `tokenizer`. The `options` are the constructor's.
        """
        if isinstance(model, SentenceTransformer):
            inherited = {"prompts": model.prompts, "default_prompt_name": model.default_prompt_name}
            if isinstance(model, SubspaceJohnson):
                inherited |= model.options
            options = {"device": str(model.device), "backend": model.backend} | inherited | options
            attached = cls(modules=shared_modules(model), **options)
            attached.module_kwargs = model.module_kwargs
            attached.model_card_data.base_model = model.model_card_data.base_model
            attached.model_card_data.base_model_revision = model.model_card_data.base_model_revision
            return attached
        if not isinstance(model, PreTrainedModel) or tokenizer is None:
            raise TypeError(
                "attach takes a SentenceTransformer, or a Hugging Face model and its tokenizer. "
                "For a name or a folder, use SubspaceJohnson(name)."
            )
        options = {"device": str(model.device)} | options
        return cls(modules=wrapped_modules(model, tokenizer), **options)

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments that decide the score."""
        return {"layers": list(self.layers), "weights": self.weights}

    @property
    def fingerprint(self) -> dict[str, Any]:
        """Beside the weights and the prompts, all that decides a score."""
        return self.options

    @property
    def layers(self) -> Any:
        """The layers whose mean is a token's vector, as a tuple."""
        return self._layers

    @layers.setter
    def layers(self, value: int | Sequence[int]) -> None:
        layers = tuple(value) if isinstance(value, Iterable) else (value,)
        depth = self[0].model.config.num_hidden_layers if isinstance(self[0], Transformer) else 0
        if not layers or any(layer not in range(-depth - 1, depth + 1) for layer in layers):
            raise ValueError(
                f"layers={value!r} does not fit this model. Give whole numbers from 0 (the "
                f"embeddings) to {depth}, or count back from -1 (the last layer)."
            )
        self._layers = tuple(map(int, layers))

    # The trainer reads `__name__` from these, and cannot handle a bound method.
    @property
    def similarity(self) -> Callable[..., Tensor]:
        """A function of two encodings that gives (n, m) scores."""
        return self._bind(subspace_johnson)

    @property
    def similarity_pairwise(self) -> Callable[..., Tensor]:
        """A function of two encodings that gives (n,) scores."""
        return self._bind(subspace_johnson_pairwise)

    def _bind(self, kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return update_wrapper(partial(kernel, weights=self.weights), kernel)

    @property
    def similarity_fn_name(self) -> str:
        return SCORE_NAME

    @similarity_fn_name.setter
    def similarity_fn_name(self, value: str | None) -> None:
        if value not in (None, SCORE_NAME):
            raise ValueError(_ONE_SIMILARITY)

    # The parent class reads this before it adopts the name that a cosine model was saved with.
    _similarity_fn_name = SCORE_NAME

    def preprocess(
        self, inputs: Sequence[str], prompt: str | None = None, **kwargs: Any
    ) -> Features:
        if not len(inputs):
            return {}
        return tokenize(self[0], partial(super().preprocess, prompt=prompt, **kwargs), inputs)

    def forward(self, input: Features, **kwargs: Any) -> Features:
        """`sentence_embedding` is the zero-padded tokens, `pooled_embedding` the stock output."""
        features = dict(input)
        mask = features.pop("token_mask", features.get("attention_mask")).bool()
        first, *others = self.children()
        if isinstance(first, Transformer) and self.layers != (-1,):
            names = [name for name in first.tokenizer.model_input_names if name in features]
            output = first.model(
                **{name: features[name] for name in names}, output_hidden_states=True
            )
            tokens = torch.stack([output.hidden_states[n].float() for n in self.layers]).mean(0)
            features["token_embeddings"] = output.last_hidden_state
            for module in others:
                features = module(features)
        else:
            features = super().forward(features, **kwargs)
            if isinstance(first, StaticEmbedding):
                tokens = first.embedding.weight[padded_ids(first, features)[0]]
            else:
                tokens = features["token_embeddings"]
        tokens = merge_ends(tokens.float().where(mask[:, :, None], 0), mask)
        return {
            "sentence_embedding": tokens,
            "token_embeddings": tokens,
            "attention_mask": mask,
            "input_ids": padded_ids(first, input)[0],
            "pooled_embedding": features.get("sentence_embedding"),
        }

    def encode(
        self,
        inputs: str | Iterable[str] | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        output_value: str | None = "sentence_embedding",
        precision: str | None = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: Any = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
        pool: Any = None,
        chunk_size: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Token vectors, zero-padded to (n, tokens, dim); (1, tokens, dim) for one string.

        With `convert_to_numpy=False` the result is a list of (tokens, dim) tensors, which takes
        less memory and is scored the same. `normalize_embeddings` changes nothing: the score does
        not depend on scale, and the norms are its weights.
        """
        _refuse_lossy(truncate_dim or self.truncate_dim, precision)
        if batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
        inputs = kwargs.pop("sentences", inputs)
        texts = as_texts(inputs, "inputs")
        padded = output_value == "sentence_embedding" and (convert_to_numpy or convert_to_tensor)
        prompt = self._prompt(prompt, prompt_name)
        # Sorting by tokens, where the parent class sorts by characters, saves most of the padding.
        counts = dict.fromkeys(texts, 0)
        counts.update(zip(counts, count_tokens(self[0], list(counts), prompt), strict=True))
        ordered = sorted(counts, key=counts.__getitem__, reverse=True)
        encode = partial(
            super().encode,
            prompt=prompt,
            batch_size=batch_size,
            show_progress_bar=False,
            output_value="token_embeddings"
            if output_value == "sentence_embedding"
            else output_value,
            chunk_size=chunk_size,
            **kwargs,
        )
        found: dict[str, Any] = {}
        progress = tqdm(total=len(ordered), unit="text", disable=not show_progress_bar)
        with progress, self._encoding(pool, device) as where:
            step = _TEXTS_IN_FLIGHT if "pool" in where else batch_size
            for start in range(0, len(ordered), step):
                batch = ordered[start : start + step]
                rows = encode(batch, **where)
                found.update(zip(batch, map(_unshared, rows), strict=True))
                progress.update(len(batch))
        rows = [found[text] for text in texts]
        if output_value != "pooled_embedding":
            self._warn(rows, [counts[text] for text in texts], kwargs.get("task"))
        if not padded:
            return rows[0] if isinstance(inputs, str) else rows
        tokens = pad_sequence(rows, batch_first=True) if rows else torch.zeros(0, 0, 0)
        return tokens if convert_to_tensor else tokens.cpu().numpy()

    def _prompt(self, prompt: str | None, name: str | None) -> str:
        if prompt is None and name is not None and name not in self.prompts:
            raise ValueError(f"There is no prompt {name!r}. The model has {list(self.prompts)}.")
        return (
            self.prompts.get(name or self.default_prompt_name) or "" if prompt is None else prompt
        )

    @contextmanager
    def _encoding(self, pool: Any, device: Any) -> Iterator[dict[str, Any]]:
        """Where the parent class should encode. Workers are started once, for all batches."""
        training = [module for module in self.modules() if module.training]
        starts_pool = pool is None and isinstance(device, list) and device
        pool = self.start_multi_process_pool(device) if starts_pool else pool
        try:
            yield {"pool": pool} if pool else {"device": device or None}
        finally:
            if starts_pool:
                self.stop_multi_process_pool(pool)
            for module in training:  # they may be shared with a model that is being trained
                module.training = True

    def _warn(self, rows: list[Any], counts: list[int], task: str | None) -> None:
        blank = sum(
            not (row["attention_mask"].any() if isinstance(row, dict) else len(row)) for row in rows
        )
        if blank:
            warnings.warn(BlankTextWarning(blank), stacklevel=3)
        if any(counts):
            limit = token_limit(self[0], task)
            if cut := sum(count > limit for count in counts):
                warnings.warn(CutTextWarning(cut, limit), stacklevel=3)

    def save(self, path: PathLike, *args: Any, **kwargs: Any) -> None:
        """Save a folder that also opens as a plain SentenceTransformer, which scores by cosine."""
        with staged(path, folder=True) as folder:
            super().save(str(folder), *args, **kwargs)
            write_manifest(folder / _MANIFEST, _FORMAT_VERSION, self.options)

    def _saved_options(self, name: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        if not Path(name).is_dir():  # a short hub name has been completed by now
            name = getattr(self.transformers_model, "name_or_path", name)
        keys = ("token", "cache_folder", "revision", "local_files_only")
        path = load_file_path(
            name, _MANIFEST, **{key: kwargs[key] for key in keys if key in kwargs}
        )
        return read_manifest(Path(path), _FORMAT_VERSION) if path else {}


_ONE_SIMILARITY = (
    f"A SubspaceJohnson model has one similarity, {SCORE_NAME!r}. For cosine, load the same model "
    "as a SentenceTransformer."
)


def _unshared(row: Any) -> Any:
    return row.clone() if isinstance(row, Tensor) and row.is_cpu and row.is_shared() else row


def _refuse_lossy(truncate_dim: int | None, precision: str | None) -> None:
    if truncate_dim is not None or precision not in (None, "float32"):
        raise ValueError(
            "truncate_dim and precision are made for pooled vectors, and would distort the spans "
            "of token vectors. Leave them out."
        )
