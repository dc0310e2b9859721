"""The public model: a SentenceTransformer that passes its texts to `encoding` and `scoring`."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Self, TypedDict, cast

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from st_subspace.encoding.model import Role, TokenTransformer
from st_subspace.encoding.modules import shared_modules, wrapped_modules
from st_subspace.encoding.notices import warn_once
from st_subspace.files.staging import PathLike
from st_subspace.scoring.calibrating import Calibrator
from st_subspace.scoring.explanation import Explanation, explain
from st_subspace.scoring.options import FLAGS, Options
from st_subspace.scoring.precision_recall import Scores, inverse_frequencies
from st_subspace.scoring.ranking import rank_scores
from st_subspace.scoring.similarity import BoundSimilarity
from st_subspace.sentences import saving
from st_subspace.sentences.cards import model_card
from st_subspace.sentences.references import References, grouped, score_groups
from st_subspace.texts import as_texts

SCORE_NAME = "subspace_johnson"
_DOCUMENTS_AT_ONCE = 512


class Reading(NamedTuple):
    tokens: Tensor
    ids: Tensor
    pooled: Tensor


class Hit(TypedDict):
    corpus_id: int
    score: float
    text: NotRequired[str]


class SubspaceJohnson(TokenTransformer):
    """Compare texts by the spans of their token vectors, from 0 to 2.

    Args:
        model_name_or_path: A hub name or a folder. For a loaded model, use `attach`.
        **kwargs: The score's options, such as `layers`, `softness` or `windows`, and the arguments
            of `SentenceTransformer`. An option that is left out keeps the value that the model was
            saved with. Each option is also an attribute that can be set.
    """

    settings: Options

    def __init__(self, model_name_or_path: PathLike | None = None, **kwargs: Any) -> None:
        if isinstance(model_name_or_path, torch.nn.Module):
            raise TypeError("For a model that is loaded, use SubspaceJohnson.attach(model).")
        if not model_name_or_path and not kwargs.get("modules"):
            raise ValueError("Give a hub name or a folder, such as 'all-MiniLM-L6-v2'.")
        given = {name: value for name in FLAGS if (value := kwargs.pop(name, None)) is not None}
        Options(**given)  # wrong values fail before a download
        name = str(model_name_or_path) if model_name_or_path else None
        if name and Path(name).is_dir():
            saving.check_folder(Path(name))
        super().__init__(name, **kwargs)
        self.settings = saving.read_options(name, kwargs) if name else Options()
        self.configure(**given)

    @classmethod
    def attach(
        cls,
        model: SentenceTransformer | PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **options: Any,
    ) -> Self:
        """Share the weights of a loaded model, and leave it and its tokenizer as they were.

        A Hugging Face model needs its `tokenizer`. The `options` are the constructor's.
        """
        if isinstance(model, PreTrainedModel) and tokenizer is not None:
            options = {"device": str(model.device)} | options
            return cls(modules=wrapped_modules(model, tokenizer), **options)
        if not isinstance(model, SentenceTransformer):
            raise TypeError(
                "attach takes a SentenceTransformer, or a Hugging Face model and its tokenizer. "
                "For a name or a folder, use SubspaceJohnson(name)."
            )
        theirs = model.settings if isinstance(model, SubspaceJohnson) else Options()
        inherited = {"device": str(model.device), "backend": model.backend, **theirs.values()}
        inherited |= {"prompts": model.prompts, "default_prompt_name": model.default_prompt_name}
        attached = cls(modules=shared_modules(model), **inherited | options)
        if attached.layers == theirs.layers:
            attached.calibration = theirs.calibration
        attached.module_kwargs = model.module_kwargs
        attached.model_card_data.base_model = model.model_card_data.base_model
        attached.model_card_data.base_model_revision = model.model_card_data.base_model_revision
        return attached

    def configure(self, **changes: Any) -> None:
        """Set several options at once."""
        settings, depth = self.settings.changed(changes), self.depth
        if any(layer not in range(-depth - 1, depth + 1) for layer in settings.layers):
            raise ValueError(
                f"layers={list(settings.layers)} does not fit this model. Give whole numbers from "
                f"0 (the embeddings) to {depth}, or count back from -1 (the last layer)."
            )
        self.settings = settings

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments that decide the score."""
        return self.settings.values()

    @property
    def fingerprint(self) -> dict[str, Any]:
        """Beside the weights and the prompts, all that decides a score."""
        return self.settings.fingerprint()

    @property
    def similarity(self) -> BoundSimilarity:
        """A function of two encodings that gives (n, m) scores."""
        return BoundSimilarity(self.settings, pairwise=False)

    @property
    def similarity_pairwise(self) -> BoundSimilarity:
        """A function of two encodings that gives (n,) scores."""
        return BoundSimilarity(self.settings, pairwise=True)

    @property
    def similarity_fn_name(self) -> str:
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

    def read(self, texts: Iterable[str], role: Role = "", **options: Any) -> list[Reading]:
        """Tokens with their ids, and the pooled vector. `role` may be "query" or "document"."""
        encoded = self.encode_tokens(texts, role, **options)
        return [Reading(text.tokens, text.ids, text.pooled) for text in encoded]

    def idf(self, texts: Iterable[str]) -> Tensor:
        """Each token's rarity among `texts`, to pass to several calls of `score`."""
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
        """Each candidate's `similarity`, `precision`, `recall` and `f1`. `options` are `encode`'s.

        Args:
            references: A text, or a list of them, for each candidate. The best by F1 counts.
            idf: Also weigh tokens by their rarity among the references, or among these texts.
            rescale: Move the score of unrelated sentences, or this coverage, to 0.
        """
        texts, groups = grouped(candidates, references)
        if idf is True:
            idf = [text for group in groups for text in group]
        weights = None if idf is False else idf if isinstance(idf, Tensor) else self.idf(idf)
        encode = partial(self.encode_tokens, **options)
        return score_groups(encode, texts, groups, self.settings, weights, rescale)

    def rank(
        self,
        query: str,
        documents: Iterable[str],
        top_k: int | None = None,
        return_documents: bool = False,
        **options: Any,
    ) -> list[Hit]:
        """Documents by how much of the query their soft span covers, from 0 to 1, best first."""
        if not isinstance(query, str) or (top_k or 0) < 0:
            raise ValueError("rank takes one query, as a string, and a top_k of 0 or more.")
        texts, scores = as_texts(documents, "documents"), list[float]()
        with warn_once():
            queries = self.encode_tokens([query], "query", **options)
            for start in range(0, len(texts), _DOCUMENTS_AT_ONCE):
                batch = texts[start : start + _DOCUMENTS_AT_ONCE]
                encoded = self.encode_tokens(batch, "document", **options)
                scores += rank_scores(queries, encoded, self.settings)[0].tolist()
        order = sorted(range(len(texts)), key=lambda n: -scores[n])[:top_k]
        hits = [Hit(corpus_id=n, score=scores[n]) for n in order]
        for hit in hits if return_documents else ():
            hit["text"] = texts[hit["corpus_id"]]
        return hits

    def explain(self, text_a: str, text_b: str, prompt: str | None = None) -> Explanation:
        """Each word's coverage by the other text, with its character offsets."""
        if not isinstance(text_a, str) or not isinstance(text_b, str):
            raise TypeError("explain takes two strings.")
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
            self.depth,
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
        with saving.saving(path, self.settings) as folder:
            super().save(str(folder), None, False, train_datasets, safe_serialization)
            if create_model_card:
                self.model_card_data.save_dir = str(folder)
                card = model_card(self, model_name or str(path))
                (folder / "README.md").write_text(card, "utf-8")


def _attribute(name: str) -> property:
    return property(
        lambda model: getattr(model.settings, name),
        lambda model, value: model.configure(**{name: value}),
    )


for _field in fields(Options):
    setattr(SubspaceJohnson, _field.name, _attribute(_field.name))
