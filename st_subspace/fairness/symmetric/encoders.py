"""Symmetric subclasses of the three kinds of sentence-transformers model.

Each overrides `preprocess`, which adds the counterfactuals, and `forward`, which averages over
them. So encoding, training, worker processes and exports all get the correction.
"""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self, cast

from sentence_transformers import CrossEncoder, SentenceTransformer

from st_subspace.augment.storage import described
from st_subspace.encoding.embeddings import Origin, marked
from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.encoder import Role
from st_subspace.encoding.kinds import Features
from st_subspace.encoding.modules import copy_card, rename_card, shared_arguments
from st_subspace.encoding.options import Options
from st_subspace.encoding.readings import Reading
from st_subspace.fairness.symmetric.base import Symmetric, read_saved
from st_subspace.fairness.symmetric.stacking import mean_over_versions, run_versions, stack_versions
from st_subspace.fairness.symmetric.union import SymmetricReading, batch_union, plan_union, union
from st_subspace.fairness.symmetric.variants import Variants
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.model.symmetry import SymmetricEncoder
from st_subspace.saving.cache import digest
from st_subspace.saving.staging import PathLike
from st_subspace.texts import as_texts

_Step = Callable[[Any], Features]


class _SymmetricModel(Symmetric):
    """Builds a symmetric model from a plain one's modules, and the reverse."""

    plain_class: type
    copied_settings: tuple[str, ...]  # attributes that are set after the model is built
    model_card_data: Any

    def __init__(
        self, folder: PathLike | None = None, *, variants: Variants | None = None, **options: Any
    ) -> None:
        """Take `modules` and their `variants`, or a saved folder, as the trainer does."""
        if variants is None:
            _, folder, variants = read_saved(folder or "", options)
        super().__init__(folder, **options)  # type: ignore[call-arg]
        self.variants = variants
        card = self.model_card_data
        self._plain_names = card.model_name, card.base_model
        rename_card(card, "-symmetric-" + digest([self.correction, self.rules_version])[:8])

    @classmethod
    def from_plain(cls, plain: Any, variants: Variants) -> Self:
        """Wrap the modules of a loaded model."""
        return cls._convert(plain, partial(cls, variants=variants))

    @property
    def plain(self) -> Any:
        """The uncorrected model, with the same weights and the current settings."""
        plain = self._convert(self, self.plain_class)
        plain.model_card_data.model_name, plain.model_card_data.base_model = self._plain_names
        return plain

    @property
    def correction(self) -> str:
        """A hash of the attributes. As part of the encoder's identity, it keeps plain spans out."""
        return digest(list(map(described, self.variants.augmenters)))

    @property
    def rules_version(self) -> str:
        """The version of the rewriting rules."""
        return self.variants.rules_version

    def correct(self, model: SubspaceJohnson) -> "SymmetricSubspaceJohnson":
        """Return `model` made symmetric in the same attributes."""
        return SymmetricSubspaceJohnson.from_plain(model, self.variants)

    @classmethod
    def _convert(cls, source: Any, build: Any) -> Any:
        """Return a model made by `build` that shares the modules and settings of `source`."""
        model = build(
            modules=OrderedDict(source.named_children()),
            model_card_data=copy_card(source.model_card_data),
            **shared_arguments(source),
        )
        for name in ("module_kwargs", "training", *cls.copied_settings):
            setattr(model, name, getattr(source, name))
        return model


class SymmetricSentenceTransformer(_SymmetricModel, SentenceTransformer, SymmetricEncoder):
    """Gives each text the mean embedding of its versions."""

    kind, plain_class = "embedder", SentenceTransformer
    copied_settings = "similarity_fn_name", "truncate_dim"

    def preprocess(self, inputs: Sequence[str], *arguments: Any, **options: Any) -> Features:
        """Tokenize all counterfactual versions of each text into one batch."""
        preprocess = super().preprocess
        versions = self.variants.of_texts(as_texts(inputs, "inputs"))
        return stack_versions(lambda texts: preprocess(texts, *arguments, **options), versions)

    def forward(self, input: Features, **options: Any) -> Features:
        """Return each text's mean embedding over its versions; unit vectors stay unit length."""
        outputs = run_versions(partial(super().forward, **options), input)
        mean = mean_over_versions(outputs["sentence_embedding"], input, keep_unit=True)
        return {"sentence_embedding": mean}

    def encode(self, *arguments: Any, **options: Any) -> Any:
        """Return one embedding per text, averaged over its counterfactual versions."""
        if options.get("output_value") not in (None, "sentence_embedding"):
            raise ValueError(
                "A symmetric embedder gives one vector for each text. Leave out `output_value=`."
            )
        return super().encode(*arguments, **options)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        """Embed documents for a LangChain vector store."""
        return self.encode_document(texts).tolist()

    def embed_query(self, text: str) -> list[float]:
        """Embed a query for a LangChain vector store."""
        return self.encode_query(text).tolist()


class SymmetricCrossEncoder(_SymmetricModel, CrossEncoder):
    """Gives each pair the mean logit of all combinations of its two texts' versions."""

    kind, plain_class = "cross-encoder", CrossEncoder
    copied_settings = "activation_fn", "keep_in_fp32_modules"

    def preprocess(self, inputs: Sequence[Any], *arguments: Any, **options: Any) -> Features:
        """Tokenize all counterfactual versions of each pair or text into one batch."""
        preprocess = super().preprocess
        if all(isinstance(item, str) for item in inputs):  # a model card counts a column's tokens
            versions: Sequence[Sequence[Any]] = self.variants.of_texts(inputs)
        else:
            versions = self.variants.of_pairs([as_texts(pair, "inputs") for pair in inputs])
        return stack_versions(lambda pairs: preprocess(pairs, *arguments, **options), versions)

    def forward(self, input: Features, **options: Any) -> Features:
        """Return each input's mean score over its counterfactual versions."""
        outputs = run_versions(partial(super().forward, **options), input)
        return {"scores": mean_over_versions(outputs["scores"], input)}

    @property
    def model(self) -> Any:
        """The transformers model under this model's name, by which mteb caches its results."""
        renamed = copy.copy(self.transformers_model)  # it shares the weights
        renamed.name_or_path = self.model_card_data.model_name
        return renamed


class SymmetricSubspaceJohnson(_SymmetricModel, SubspaceJohnson, SymmetricEncoder):
    """Gives each text the union of its versions' tokens.

    `encode_tokens` merges whole versions, which may span several windows. It runs them with an
    `extraction` argument, which tells `preprocess` and `forward` that they are versions already.
    """

    kind, plain_class = "subspace-johnson", SubspaceJohnson
    copied_settings = "settings", "pooled_dim"

    def readings(self, texts: Sequence[str]) -> list[Reading]:
        """Return each text together with its counterfactual versions."""
        return list(map(SymmetricReading, texts, self.variants(texts)))

    def encode_tokens(self, texts: Iterable[str], role: Role = "", **options: Any) -> list[Encoded]:
        """Encode each text as the union of the tokens of its counterfactual versions."""
        return self.encode_readings(self.readings(as_texts(texts)), role, **options)

    def encode_readings(
        self, readings: Sequence[Reading], role: Role = "", **options: Any
    ) -> list[Encoded]:
        """Encode the versions of each reading, and merge their tokens into one set."""
        symmetric_readings = cast("Sequence[SymmetricReading]", readings)
        texts = [version.text for reading in symmetric_readings for version in reading.versions]
        encoded = iter(super().encode_tokens(texts, role, **options))
        return [
            union(reading, list(islice(encoded, len(reading.versions))))
            for reading in symmetric_readings
        ]

    def preprocess(
        self, inputs: Sequence[str], prompt: str | None = None, **options: Any
    ) -> Features:
        """Tokenize all versions of each text, or only the text itself if given `extraction`."""
        preprocess: _Step = partial(super().preprocess, prompt=prompt, **options)
        if "extraction" in options or not len(inputs):
            return preprocess(inputs)
        features = stack_versions(preprocess, self.variants.of_texts(as_texts(inputs, "inputs")))
        return features | plan_union(features)

    def forward(
        self, input: Features, extraction: Options | None = None, **options: Any
    ) -> Features:
        """Return the union of the versions' tokens, or plain output if given `extraction`."""
        forward: _Step = partial(super().forward, extraction=extraction or self.settings, **options)
        if extraction:
            return forward(input)
        versions = {name: value for name, value in input.items() if not name.startswith("union_")}
        output = batch_union(run_versions(forward, versions), input)
        origin = Origin(self.settings, self)
        origin.is_for_loss = True
        return output | {"sentence_embedding": marked(output["sentence_embedding"], origin)}
