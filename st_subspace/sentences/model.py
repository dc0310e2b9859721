"""A SentenceTransformer whose embeddings are token vectors, and whose similarity compares spans."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, Self

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding, Transformer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from st_subspace.encoders import (
    TOKENIZING,
    drop_capturing_hooks,
    prepare_for_tokens,
    register_capturing,
    shared_modules,
    wrapped_modules,
)
from st_subspace.files.staging import PathLike
from st_subspace.geometry.coverage import Measure, Weighting
from st_subspace.geometry.johnson import subspace_johnson, subspace_johnson_pairwise
from st_subspace.sentences import calibrating, explanation, ranking, scoring
from st_subspace.sentences.batching import encode_in_batches
from st_subspace.sentences.notices import warn_once
from st_subspace.sentences.settings import DEFAULTS, check_folder, read_settings, saving
from st_subspace.sentences.tokenizing import (
    Features,
    Reading,
    merge_ends,
    padded_ids,
    tokenize,
)
from st_subspace.texts import as_texts

SCORE_NAME = "subspace_johnson"


class SubspaceJohnson(SentenceTransformer):
    """Compare texts by the spans of their token vectors, from 0 to 2.

    Args:
        model_name_or_path: A hub name or a folder. For a loaded model, use `attach`.
        layers: The layer to read, or several to average: 0 is the embedding layer, and -1, the
            default, is the last.
        weights: Weigh tokens by their "norm", the default, or "uniform"ly.
        softness: λ of a soft span for `similarity` and `score`. The default, 0, is as published.
        blend: The share of `similarity` that is the cosine of the mean tokens. The default is 0.
        windows: Read a text that is past the model's limit in parts, and do not cut it.
        rank_softness: λ for `rank`. The default is 0.002.
        **kwargs: As for `SentenceTransformer`.

    An option that is left out keeps the value that the model was saved with.
    """

    def __init__(
        self,
        model_name_or_path: PathLike | None = None,
        *,
        layers: int | Sequence[int] | None = None,
        weights: Weighting | None = None,
        softness: float | None = None,
        blend: float | None = None,
        windows: bool | None = None,
        rank_softness: float | None = None,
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
        if name and Path(name).is_dir():
            check_folder(Path(name))
        super().__init__(name, **kwargs)
        self.truncate_dim = None  # a saved one applies to pooled vectors
        for module in self.modules():
            if isinstance(module, Transformer) and module.tokenizer is not None:
                prepare_for_tokens(module)
        if name and not Path(name).is_dir():  # a short hub name has been completed by now
            name = getattr(self.transformers_model, "name_or_path", name)
        saved, self.calibration = read_settings(name, kwargs) if name else ({}, None)
        values = layers, weights, softness, blend, windows, rank_softness
        given = {k: value for k, value in zip(DEFAULTS, values, strict=True) if value is not None}
        chosen: dict[str, Any] = DEFAULTS | saved | given
        self.layers, self.weights = chosen["layers"], chosen["weights"]
        self.softness, self.blend = chosen["softness"], chosen["blend"]
        self.windows = chosen["windows"]
        self.rank_softness = Measure(self.weights, chosen["rank_softness"]).softness
        self.similarity([], [])  # checks the options
        if self.calibration and list(self.layers) != saved["layers"]:
            raise ValueError(
                f"{name} is calibrated for layers={saved['layers']}. Leave layers out."
            )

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
            if isinstance(model, SubspaceJohnson) and attached.layers == model.layers:
                attached.calibration = model.calibration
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
        return {name: getattr(self, name) for name in DEFAULTS} | {"layers": list(self.layers)}

    @property
    def fingerprint(self) -> dict[str, Any]:
        """Beside the weights and the prompts, all that decides a score."""
        content = b"".join(part.numpy().tobytes() for part in self.calibration or ())
        return self.options | {"calibration": hashlib.sha256(content).hexdigest()}

    @property
    def depth(self) -> int:
        """The number of layers after the embeddings."""
        return self[0].model.config.num_hidden_layers if isinstance(self[0], Transformer) else 0

    @property
    def layers(self) -> Any:
        """The layers whose mean is a token's vector, as a tuple."""
        return self._layers

    @layers.setter
    def layers(self, value: int | Sequence[int]) -> None:
        layers = tuple(value) if isinstance(value, Iterable) else (value,)
        depth = self.depth
        if not layers or any(layer not in range(-depth - 1, depth + 1) for layer in layers):
            raise ValueError(
                f"layers={value!r} does not fit this model. Give whole numbers from 0 (the "
                f"embeddings) to {depth}, or count back from -1 (the last layer)."
            )
        if getattr(self, "_layers", layers) != layers and self.calibration:
            raise ValueError("The calibration is for other layers. Set calibration to None first.")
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
        return update_wrapper(
            partial(kernel, weights=self.weights, softness=self.softness, blend=self.blend), kernel
        )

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
        with TOKENIZING:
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
        tokens, ids = merge_ends(tokens.float(), mask), padded_ids(first, input)[0]
        if self.calibration:
            tokens = self.calibration(tokens, ids)
        tokens = tokens.where(mask[:, :, None], 0)
        return {
            "sentence_embedding": tokens,
            "token_embeddings": tokens,
            "attention_mask": mask,
            "input_ids": ids,
            "pooled_embedding": features.get("sentence_embedding"),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.layers != (-1,):
            register_capturing(self)

    def start_multi_process_pool(self, *args: Any, **kwargs: Any) -> Any:
        drop_capturing_hooks(self)
        return super().start_multi_process_pool(*args, **kwargs)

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
        rows = encode_in_batches(
            self,
            super().encode,
            texts,
            pool=pool,
            device=device,
            show_progress_bar=show_progress_bar,
            prompt=self._prompt(prompt, prompt_name),
            batch_size=batch_size,
            output_value=output_value
            and output_value.replace("sentence_embedding", "token_embeddings"),
            chunk_size=chunk_size,
            **kwargs,
        )
        if not padded:
            return rows[0] if isinstance(inputs, str) else rows
        tokens = pad_sequence(rows, batch_first=True) if rows else torch.zeros(0, 0, 0)
        return tokens if convert_to_tensor else tokens.cpu().numpy()

    def read(self, texts: Iterable[str], role: str = "", **options: Any) -> list[Reading]:
        """Tokens with their ids, and the pooled vector. `role` may be "query" or "document"."""
        encode = getattr(self, f"encode_{role}" if role else "encode")
        rows = encode(as_texts(texts), output_value=None, **options)
        return [
            Reading(
                row["token_embeddings"][kept],
                row["input_ids"][kept],
                row["pooled_embedding"].float(),
            )
            for row in rows
            for kept in [row["attention_mask"]]
        ]

    def score(
        self,
        candidates: str | Iterable[str],
        references: str | Iterable[str | Iterable[str]],
        *,
        idf: bool | Iterable[str] | Tensor = False,
        rescale: bool | float = False,
        **options: Any,
    ) -> scoring.Scores:
        """Each candidate's `similarity`, `precision`, `recall` and `f1`. `options` are `encode`'s.

        Args:
            references: A text, or a list of them, for each candidate. The best by F1 counts.
            idf: Also weigh tokens by their rarity among the references, or among these texts.
            rescale: Move the score of unrelated sentences, or this coverage, to 0.
        """
        return scoring.score(self, candidates, references, idf, rescale, **options)

    def rank(
        self,
        query: str,
        documents: Iterable[str],
        top_k: int | None = None,
        return_documents: bool = False,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """Documents by how much of the query their soft span covers, from 0 to 1, best first."""
        return ranking.rank(self, query, documents, top_k, return_documents, **options)

    def explain(
        self, text_a: str, text_b: str, prompt: str | None = None
    ) -> explanation.Explanation:
        """Each word's coverage by the other text, with its character offsets."""
        return explanation.explain(self, text_a, text_b, self._prompt(prompt, None))

    def calibrate(
        self, texts: Iterable[Any], labels: Iterable[float] | None = None, **options: Any
    ) -> Self:
        """Fit the model's settings to `texts`, or to pairs of texts and their `labels`.

        From then on, encodings and all scores are calibrated, and earlier encodings do not mix with
        new ones. `options` are `encode`'s.
        """
        trial = type(self).attach(self)
        trial.calibration = None
        with warn_once(silent=True):
            if labels is None:
                settings = calibrating.settings_from_texts(trial, as_texts(texts), **options)
            else:
                settings = calibrating.settings_from_pairs(trial, texts, labels, **options)
        self.calibration = None
        for name in sorted(settings, key="calibration".__eq__):  # it goes last: it locks the layers
            setattr(self, name, settings[name])
        return self

    def _prompt(self, prompt: str | None, name: str | None) -> str:
        if prompt is None and name is not None and name not in self.prompts:
            raise ValueError(f"There is no prompt {name!r}. The model has {list(self.prompts)}.")
        return (
            self.prompts.get(name or self.default_prompt_name) or "" if prompt is None else prompt
        )

    def save(self, path: PathLike, *args: Any, **kwargs: Any) -> None:
        """Save a folder that also opens as a plain SentenceTransformer, which scores by cosine."""
        with saving(path, self.options, self.calibration) as folder:
            super().save(str(folder), *args, **kwargs)


_ONE_SIMILARITY = (
    f"A SubspaceJohnson model has one similarity, {SCORE_NAME!r}. For cosine, load the same model "
    "as a SentenceTransformer."
)


def _refuse_lossy(truncate_dim: int | None, precision: str | None) -> None:
    if truncate_dim is not None or precision not in (None, "float32"):
        raise ValueError(
            "truncate_dim and precision are made for pooled vectors, and would distort the spans "
            "of token vectors. Leave them out."
        )
