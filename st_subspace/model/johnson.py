"""The public model, which passes its texts to `encoding/`, `similarity/` and `passages/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import Any, Generic, Literal, Self, TypeVar, cast, overload

import torch
from sentence_transformers import SentenceTransformer, SentenceTransformerModelCardData
from sentence_transformers.sentence_transformer import evaluation
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from st_subspace.encoding.backends import is_openvino
from st_subspace.encoding.embeddings import Origin, origin_of
from st_subspace.encoding.encoded import Calibration
from st_subspace.encoding.encoder import TokenTransformer
from st_subspace.encoding.kinds import Features
from st_subspace.encoding.modules import (
    copy_card,
    placed,
    refuse_late_interaction,
    shared_arguments,
    shared_modules,
    wrapped_modules,
)
from st_subspace.encoding.options import Options
from st_subspace.model import storage
from st_subspace.model.storage import model_card
from st_subspace.model.symmetry import SymmetricEncoder
from st_subspace.notices import warn_once
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.explanation import SelectionExplanation, explain_selection
from st_subspace.passages.markup import Markups
from st_subspace.passages.rank import Hit, predict, rank
from st_subspace.passages.select import select
from st_subspace.passages.selection import Limits, Selection, TokenCounter
from st_subspace.passages.spans import Documents, Spans, StoredSpans, texts_or_spans
from st_subspace.saving.staging import PathLike
from st_subspace.similarity.calibration import Calibrator
from st_subspace.similarity.explanation import Explanation, explain
from st_subspace.similarity.precision_recall import (
    References,
    Scores,
    grouped,
    inverse_frequencies,
    score_groups,
)
from st_subspace.similarity.score import BoundSimilarity
from st_subspace.texts import as_texts

SCORE_NAME = "subspace_johnson"
_REMOTE_CODE = "transformers_modules."  # the package into which transformers imports a model's code
_BY_NAMED_SIMILARITIES = (
    evaluation.BinaryClassificationEvaluator,
    evaluation.EmbeddingSimilarityEvaluator,
    evaluation.TripletEvaluator,
)


Value = TypeVar("Value")


class _Option(Generic[Value]):
    """A field of the model's `Options`, as an attribute that is checked when it is set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "SubspaceJohnson | None", owner: type) -> Value:
        return cast("Value", self) if model is None else getattr(model.settings, self._name)

    def __set__(self, model: "SubspaceJohnson", value: Value) -> None:
        model.configure(**{self._name: value})


class _WatchfulCardData(SentenceTransformerModelCardData):
    """Model card data that raises if a stock evaluator has ignored our score.

    Every evaluator reports its metrics to the card, and three stock ones would otherwise return
    nothing, or cosines.
    """

    def set_evaluation_metrics(
        self, evaluator: Any, metrics: dict[str, Any], *arguments: Any, **options: Any
    ) -> None:
        """Record the metrics, refusing a stock evaluator that needs one vector for each text."""
        for kind in _BY_NAMED_SIMILARITIES:
            if isinstance(evaluator, kind) and not any(SCORE_NAME in key for key in metrics):
                raise TypeError(
                    f"The stock {kind.__name__} needs one vector for each text. For a "
                    f"SubspaceJohnson, use: from st_subspace.evaluators import {kind.__name__}"
                )
        super().set_evaluation_metrics(evaluator, metrics, *arguments, **options)


class SubspaceJohnson(TokenTransformer):
    """Compare texts by the spans of their token vectors, from 0 to 2.

    An option that is left out keeps the value that the model was saved with, or else the default in
    brackets. Each option is also an attribute that can be set.

    Args:
        model_name_or_path: A hub name or a folder. For a loaded model, use `attach`.
        layers: The layers to average, where 0 is the embeddings (-1, the last).
        weights: Weigh a token by its "norm", or "uniform"ly ("norm").
        softness: How much a span's weak directions fade, such as 0.003 (0).
        blend: The share of the score that is twice the cosine of the mean tokens (0).
        span_tokens: The most tokens in one span. A longer text covers another by its best window
            of up to this many. None gives the published score at any length (48).
        windows: Encode a text past the model's limit whole, in parts (False).
        directions: The number of directions in a passage's stored span (10).
        passage_tokens: The most tokens in a passage of a document (256).
        device, prompts, **kwargs: As for `SentenceTransformer`, such as `backend="openvino"` or
            `model_kwargs={"dtype": "bfloat16"}`.
    """

    layers = _Option[Sequence[int]]()
    weights = _Option[Literal["norm", "uniform"]]()
    softness = _Option[float]()
    blend = _Option[float]()
    span_tokens = _Option[int | None]()
    windows = _Option[bool]()
    directions = _Option[int]()
    passage_tokens = _Option[int]()
    calibration = _Option[Calibration | None]()
    model_card_data_class = _WatchfulCardData
    _span_encoder: SpanEncoder | None = None

    def __init__(
        self,
        model_name_or_path: PathLike | None = None,
        *,
        layers: int | Sequence[int] | None = None,
        weights: Literal["norm", "uniform"] | None = None,
        softness: float | None = None,
        blend: float | None = None,
        span_tokens: int | EllipsisType | None = ...,
        windows: bool | None = None,
        directions: int | None = None,
        passage_tokens: int | None = None,
        device: str | None = None,
        prompts: dict[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(model_name_or_path, torch.nn.Module):
            raise TypeError("For a model that is loaded, use SubspaceJohnson.attach(model).")
        if not model_name_or_path and not kwargs.get("modules"):
            raise ValueError("Give a hub name or a folder, such as 'all-MiniLM-L6-v2'.")
        options: dict[str, Any] = {
            "layers": layers,
            "weights": weights,
            "softness": softness,
            "blend": blend,
            "span_tokens": None if span_tokens is ... else span_tokens or 0,
            "windows": windows,
            "directions": directions,
            "passage_tokens": passage_tokens,
        }
        chosen = {name: value for name, value in options.items() if value is not None}
        Options(**chosen)  # raises for a wrong value before anything is downloaded
        name = str(model_name_or_path) if model_name_or_path else None
        if name and Path(name).is_dir():
            storage.check_folder(Path(name))
        if card := kwargs.get("model_card_data"):
            kwargs["model_card_data"] = copy_card(card, self.model_card_data_class)
        super().__init__(name, device=device, prompts=prompts, **kwargs)
        self.settings = storage.read_options(name, kwargs) if name else Options()
        self.configure(**chosen)

    @classmethod
    def attach(
        cls,
        model: SentenceTransformer | PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **options: Any,
    ) -> Self:
        """Return a SubspaceJohnson that shares a loaded model's weights, and leave that unchanged.

        A Hugging Face model needs its `tokenizer`. The `options` are the constructor's. With
        another `device` than the model's, the weights are copied there.
        """
        if isinstance(model, SymmetricEncoder):
            return model.correct(SubspaceJohnson.attach(model.plain, **options))
        device = options.pop("device", None)
        if isinstance(model, PreTrainedModel) and tokenizer is not None:
            modules = wrapped_modules(placed(model, device), tokenizer)
            return cls(modules=modules, device=str(device or model.device), **options)
        if getattr(model, "model_type", None) == "MultiVectorEncoder":
            refuse_late_interaction("This")
        if not isinstance(model, SentenceTransformer):
            raise TypeError(
                "attach takes a SentenceTransformer, or a Hugging Face model and its tokenizer. "
                "For a name or a folder, use SubspaceJohnson(name)."
            )
        settings = model.settings if isinstance(model, SubspaceJohnson) else Options()
        inherited = shared_arguments(model) | settings.values()
        inherited["device"] = str(device or model.device)
        options["model_card_data"] = options.get("model_card_data") or model.model_card_data
        attached = cls(modules=shared_modules(placed(model, device)), **inherited | options)
        if attached.layers == settings.layers:
            attached.calibration = settings.calibration
        attached.pooled_dim = model.truncate_dim or getattr(model, "pooled_dim", None)
        for name in ("module_kwargs", "training", "use_kernels", "kernel_config"):
            if name not in options:
                setattr(attached, name, getattr(model, name))
        attached.model_card_data.base_model = model.model_card_data.base_model
        attached.model_card_data.base_model_revision = model.model_card_data.base_model_revision
        return attached

    def forward(
        self, input: Features, extraction: Options | None = None, **kwargs: Any
    ) -> Features:
        """Run a batch, and return its token vectors as `sentence_embedding`, for a loss."""
        if self.training:
            self._check_reloadable()
        output = super().forward(input, extraction, **kwargs)
        if origin := origin_of(output["sentence_embedding"]):
            origin.is_for_loss = True
        return output

    def _check_reloadable(self) -> None:
        """Fail now if the trainer cannot load the best checkpoint, which it would only log."""
        hyperparameters = self.model_card_data.all_hyperparameters
        if self.trust_remote_code or not hyperparameters.get("load_best_model_at_end"):
            return
        encoders = (module for module in self.modules() if isinstance(module, PreTrainedModel))
        if any(type(encoder).__module__.startswith(_REMOTE_CODE) for encoder in encoders):
            raise ValueError(
                "load_best_model_at_end reloads a checkpoint, which runs this encoder's own code. "
                "If you trust that code, pass trust_remote_code=True to SubspaceJohnson.attach."
            )

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any
    ) -> Any:
        """Load weights, except those of a pooler layer that this model lacks.

        The encoder of a masked language model has no pooler, but gains an unused one when the
        trainer reloads its checkpoint.
        """
        names = self.state_dict().keys()
        weights = {
            name: weight
            for name, weight in state_dict.items()
            if name in names or ".pooler." not in name
        }
        return super().load_state_dict(weights, *arguments, **options)

    def configure(self, **changes: Any) -> None:
        """Set several options at once."""
        settings, depth = self.settings.changed(changes), self.depth
        if any(layer not in range(-depth - 1, depth + 1) for layer in settings.layers):
            raise ValueError(
                f"layers={list(settings.layers)} does not fit this model. Give whole numbers from "
                f"0 (the embeddings) to {depth}, or count back from -1 (the last layer)."
            )
        if is_openvino(self) and settings.layers != (-1,):
            raise ValueError(
                "An OpenVINO model gives only its last layer, so it cannot use "
                f"layers={list(settings.layers)}. Pass `layers=-1`, or `backend='torch'`."
            )
        self.settings = settings

    @property
    def fingerprint(self) -> dict[str, Any]:
        """The options that decide a score, besides the weights and the prompts."""
        return self.settings.fingerprint()

    @property
    def similarity(self) -> BoundSimilarity:
        """A function of two encodings that gives (n, m) scores."""
        return BoundSimilarity(Origin(self.settings, self), pairwise=False)

    @property
    def similarity_pairwise(self) -> BoundSimilarity:
        """A function of two encodings that gives (n,) scores."""
        return BoundSimilarity(Origin(self.settings, self), pairwise=True)

    @property
    def similarity_fn_name(self) -> str:
        """The name of the model's only similarity, which cannot be changed."""
        return SCORE_NAME

    @similarity_fn_name.setter
    def similarity_fn_name(self, value: str | None) -> None:
        if value not in (None, SCORE_NAME):
            raise ValueError(
                f"A SubspaceJohnson model has one similarity, {SCORE_NAME!r}. For cosine, load the "
                "same model as a SentenceTransformer."
            )

    # The parent class reads this before it adopts the name that a cosine model was saved with.
    _similarity_fn_name = SCORE_NAME

    def idf(self, texts: Iterable[str]) -> Tensor:
        """Return each token's inverse document frequency in `texts`, to pass to `score`."""
        return inverse_frequencies(self.token_ids(as_texts(texts, "idf")))

    def score(
        self,
        candidates: str | Iterable[str],
        references: References,
        *,
        idf: bool | Iterable[str] | Tensor = False,
        rescale: bool | float = False,
        **options: Any,
    ) -> Scores:
        """Return each candidate's `similarity`, `precision`, `recall` and `f1` as tensors.

        Args:
            references: A text, or a list of them, for each candidate. The best by F1 counts.
            idf: Also weigh tokens by their rarity among the references, or among these texts.
            rescale: Move the score of unrelated sentences, or this coverage, to 0.
            **options: As for `encode`.
        """
        texts, groups = grouped(candidates, references)
        if idf is True:
            idf = [text for group in groups for text in group]
        weights = None if idf is False else idf if isinstance(idf, Tensor) else self.idf(idf)
        encode = partial(self.encode_tokens, **options)
        return score_groups(encode, texts, groups, self.settings, weights, rescale)

    def span_encoder(self) -> SpanEncoder:
        """Return the `SpanEncoder` for the model's present weights and options.

        It is cached, since making one reads all the weights.
        """
        if self._span_encoder is None or not self._span_encoder.is_current(self.settings):
            self._span_encoder = SpanEncoder(self, self.settings)
        return self._span_encoder

    def encode_spans(
        self,
        documents: Iterable[str],
        directions: int | None = None,
        *,
        markup: Markups = None,
        **options: Any,
    ) -> Spans:
        """Encode documents once, for `rank` and `select`. Long ones are split into passages.

        Args:
            documents: Texts, which may be a stream.
            directions: The size of each passage's span, if not the model's `directions`. One
                direction takes 2.4 bits for each dimension.
            markup: "markdown", "rst", "code", "text" or a file's name, for all documents or as a
                list with one for each. By default, each text decides. The spans remember it.
            **options: As for `encode`, such as `batch_size` and `show_progress_bar`.
        """
        with warn_once():
            encoder = self.span_encoder()
            return Spans(encoder.stream(documents, markup=markup, directions=directions, **options))

    def rank(
        self,
        query: str,
        documents: Documents,
        top_k: int | None = None,
        return_documents: bool = False,
        *,
        spans: StoredSpans | None = None,
        markup: Markups = None,
        **options: Any,
    ) -> list[Hit]:
        """Rank texts or `Spans` by how much of the query their best passage covers, from 0 to 1.

        A hit has the document's position as `corpus_id`, its `score`, and the `start` and `end` of
        that passage. The best comes first, and a blank document last.

        Args:
            return_documents: Add the `passage`, its `headings` and `lines`, and the whole `text`.
            spans: The texts' `Spans` or blobs, so that they need not be encoded again.
            markup: As for `encode_spans`.
        """
        with warn_once():
            encoder = self.span_encoder()
            return rank(
                encoder, query, documents, spans, top_k, return_documents, markup, **options
            )

    def select(
        self,
        query: str,
        documents: Documents,
        top_k: int | None = None,
        *,
        max_tokens: int | None = None,
        count_tokens: TokenCounter | None = None,
        min_gain: float | None = None,
        given: Documents | None = None,
        spans: StoredSpans | None = None,
        return_documents: bool = False,
        markup: Markups = None,
        **options: Any,
    ) -> Selection:
        """Choose the parts of texts or `Spans` that together cover the query best.

        A hit is like one of `rank`, with its `gain` and the query's words that it `covers`. Copies
        are left out.

        Args:
            top_k: The most hits. It is 3 if there is no other limit.
            max_tokens: The most tokens in all the hits, which are then sentences, and only related
                ones. If you pass only `Spans`, without texts, the hits are whole passages.
            count_tokens: A tokenizer, or a function of a text, if not this model's tokenizer.
            min_gain: Stop when nothing adds more than this. 0 stops when nothing is gained.
            given: Texts that you have already, such as those in the prompt.
            spans, return_documents, markup: As for `rank`.
        """
        limits = Limits(top_k, max_tokens, min_gain, count_tokens)
        encoder, given = self.span_encoder(), [] if given is None else given
        with warn_once():
            return select(
                encoder, query, documents, spans, given, limits, return_documents, markup, **options
            )

    def predict(
        self,
        inputs: Iterable[Sequence[str]] | Sequence[str],
        *,
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        **options: Any,
    ) -> Any:
        """Return `rank`'s score for each (query, document) pair, as a `CrossEncoder` would."""
        if isinstance(inputs, str | Mapping):
            raise TypeError("predict takes a list of (query, document), or one such pair.")
        table: Any = inputs  # a DataFrame would yield its columns' names
        rows = list(table.to_numpy() if hasattr(table, "iloc") else table)
        is_one = bool(rows) and isinstance(rows[0], str)
        with warn_once():
            scores = predict(self.span_encoder(), [rows] if is_one else rows, **options)
        result = scores if convert_to_numpy and not convert_to_tensor else torch.from_numpy(scores)
        return result[0] if is_one else result

    @overload
    def explain(self, text_a: str, text_b: str, prompt: str | None = None) -> Explanation: ...
    @overload
    def explain(
        self, text_a: str, text_b: list[str], prompt: str | None = None, **limits: Any
    ) -> SelectionExplanation: ...
    def explain(
        self, text_a: str, text_b: str | Iterable[str], prompt: str | None = None, **limits: Any
    ) -> Explanation | SelectionExplanation:
        """Show which words of two texts the other text covers, and how well.

        For a query and a list of documents, show the passages that `select` chooses, with the words
        that cover the query. `limits` go to `select`, and by default allow one hit a document.
        """
        if not isinstance(text_a, str) or not isinstance(text_b, Iterable):
            raise TypeError("explain takes two strings, or a query and a list of documents.")
        if not isinstance(text_b, str):
            texts = cast("list[str]", texts_or_spans(text_b, "documents", True))
            if not any(field.name in limits for field in fields(Limits)):
                limits["top_k"] = len(texts)
            hits = self.select(text_a, texts, prompt=prompt, **limits)
            chosen = [texts[hit["corpus_id"]] for hit in hits]
            with warn_once(silent=True):
                encoder = self.span_encoder()
                return explain_selection(encoder, text_a, hits, chosen, prompt=prompt)
        if limits:
            raise TypeError(f"{', '.join(limits)} is for a query and a list of documents.")
        with warn_once():
            a, b = self.encode_tokens([text_a, text_b], prompt=prompt, offsets=True)
            return explain(a, b, self.settings)

    def calibrate(
        self,
        texts: Iterable[str] | Iterable[Sequence[str]],
        labels: Iterable[float] | None = None,
        **options: Any,
    ) -> Self:
        """Fit the model's options to `texts`, or to pairs of texts and their `labels`.

        From then on, encodings and all scores are calibrated, and earlier encodings do not mix with
        new ones. `options` are `encode`'s.
        """
        calibrator = Calibrator(
            lambda batch, trial: self.encode_tokens(batch, extraction=trial, **options),
            self.token_ids,
            min(self.depth, 1) if is_openvino(self) else self.depth,  # it has no inner layers
        )
        with warn_once(silent=True):
            if labels is None:
                self.settings = calibrator.from_texts(cast("Iterable[str]", texts), self.settings)
            else:
                self.settings = calibrator.from_pairs(texts, labels, self.settings)
        return self

    def save(
        self,
        path: PathLike,
        model_name: str | None = None,
        create_model_card: bool = True,
        train_datasets: list[str] | None = None,
        safe_serialization: bool = True,
    ) -> None:
        """Save a folder that also opens as a plain SentenceTransformer, which scores by cosine."""
        with storage.saving(path, self) as folder:
            super().save(str(folder), None, False, train_datasets, safe_serialization)
            if create_model_card:
                self.model_card_data.save_dir = str(folder)
                card = model_card(self, model_name or str(path))
                (folder / "README.md").write_text(card, "utf-8")


def require_johnson(model: object) -> SubspaceJohnson:
    """Return `model` if it is a SubspaceJohnson, and otherwise raise a TypeError."""
    if not isinstance(model, SubspaceJohnson):
        raise TypeError("This needs a SubspaceJohnson. Use SubspaceJohnson.attach(model).")
    return model
