"""One class for each kind of input module, and the modules that a text passes through."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from sentence_transformers.sentence_transformer.modules import Router, StaticEmbedding, Transformer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

Features = dict[str, Any]  # as sentence-transformers passes them from module to module
Preprocess = Callable[..., Features]
Settings = Mapping[str, Any]  # a call's `prompt`, `task` and `processing_kwargs`
WITH_OFFSETS = {"text": {"return_offsets_mapping": True}}


class Tokenized(NamedTuple):
    """The untruncated tokens of a text with its prompt. Offsets count the prompt too."""

    ids: Sequence[int]
    offsets: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Kind:
    """An input module that pads texts and gives token vectors, such as `WordEmbeddings`."""

    module: Any

    def depth(self) -> int:
        """Return the number of layers after the embeddings."""
        return 0

    def limit(self, settings: Settings) -> int | None:
        """Return the most tokens that the module reads, or None if it has no limit."""
        return None

    def keeps_the_end(self) -> bool:
        """Tell whether truncation drops the start of a long text, and not its end."""
        return False

    def has_offsets(self) -> bool:
        """Return whether the tokenizer can give each token's character offsets."""
        return False

    def special_ids(self) -> list[int]:
        return []

    def unknown_id(self) -> int | None:
        return None

    def vocabulary(self) -> list[tuple[str, int]]:
        """Return the (token, id) pairs, sorted by token."""
        words = self.module.tokenizer.get_vocab()
        return sorted(words.items() if isinstance(words, dict) else zip(words, range(len(words))))  # noqa: B905

    def token_texts(self) -> dict[int, str]:
        """Return each token as it reads in a text, by its id."""
        return {number: token for token, number in self.vocabulary()}

    def padded_ids(self, features: Features) -> tuple[Tensor, Tensor]:
        """Return the token ids (batch, tokens), and a mask that is false for padding."""
        if "attention_mask" not in features:
            raise ValueError(
                f"A {type(self.module).__name__} module gives no token vectors. Use a transformer "
                "or a static-embedding model."
            )
        return features["input_ids"].long(), features["attention_mask"].bool()

    def padded_offsets(self, features: Features, texts: list[str], settings: Settings) -> Tensor:
        """Return the tokens' offsets (batch, tokens, 2), for features made `WITH_OFFSETS`."""
        raise self._no_offsets()

    def uncut(
        self, preprocess: Preprocess, texts: list[str], settings: Settings, offsets: bool
    ) -> list[Tokenized]:
        """Tokenize texts without truncation or padding, using the model's `preprocess`."""
        if offsets:
            raise self._no_offsets()
        ids, real = self.padded_ids(preprocess(texts, **settings))
        return [Tokenized(row[kept].tolist()) for row, kept in zip(ids, real, strict=True)]

    def tokens(self, output: Features, ids: Tensor) -> Tensor:
        """Return the token vectors (batch, tokens, dim) from the model's output."""
        return output["token_embeddings"]

    def _no_offsets(self) -> ValueError:
        return ValueError(
            f"The tokenizer {type(self.module.tokenizer).__name__} cannot say where its tokens lie "
            "in a text, which this needs. Use a model with a fast tokenizer."
        )


class TransformerKind(Kind):
    """A `Transformer` module."""

    def depth(self) -> int:
        """Return the number of hidden layers."""
        return self.module.model.config.get_text_config().num_hidden_layers

    def limit(self, settings: Settings) -> int | None:
        """Return the token count at which texts are truncated, or None if truncation is off."""
        processing = merged(self.module.processing_kwargs, settings.get("processing_kwargs"))
        sections = ("chat_template", "common", "text")
        cuts = (processing.get(section, {}).get("truncation") for section in sections)
        if next((cut for cut in cuts if cut is not None), True) in (False, "do_not_truncate"):
            return None
        lengths = (processing.get(section, {}).get("max_length") for section in sections)
        for_task = getattr(self.module, f"{settings.get('task')}_length", None)
        return next(filter(None, lengths), None) or for_task or self.module.max_seq_length

    def keeps_the_end(self) -> bool:
        """Return whether truncation drops the start of a text rather than its end."""
        return self.module.tokenizer.truncation_side == "left"

    def has_offsets(self) -> bool:
        return self.module.tokenizer.is_fast

    def special_ids(self) -> list[int]:
        return self.module.tokenizer.all_special_ids

    def unknown_id(self) -> int | None:
        return self.module.tokenizer.unk_token_id

    def token_texts(self) -> dict[int, str]:
        """Return the decoded text of each token id."""
        decode = self.module.tokenizer.convert_tokens_to_string
        return {number: decode([token]) for token, number in self.vocabulary()}

    def padded_offsets(self, features: Features, texts: list[str], settings: Settings) -> Tensor:
        """Remove the tokens' character offsets from `features`, and return them."""
        if "offset_mapping" not in features:
            raise self._no_offsets()
        return features.pop("offset_mapping")

    def uncut(
        self, preprocess: Preprocess, texts: list[str], settings: Settings, offsets: bool
    ) -> list[Tokenized]:
        """Tokenize the texts without truncation or padding."""
        if offsets and not self.has_offsets():
            raise self._no_offsets()
        processing = merged(self.module.processing_kwargs, settings.get("processing_kwargs"))
        for section in processing.values():
            section |= {name: False for name in ("truncation", "padding") if name in section}
        text = {"truncation": False, "padding": False, "verbose": False}
        text |= {"return_offsets_mapping": offsets, "return_token_type_ids": False}
        processing = merged(processing, {"text": text, "common": {"return_tensors": None}})
        features = preprocess(texts, **{**settings, "processing_kwargs": processing})
        columns = [features["input_ids"], *([features["offset_mapping"]] if offsets else [])]
        return list(map(Tokenized, *columns))


class StaticKind(Kind):
    """A `StaticEmbedding`, whose output has neither token vectors nor offsets, so we add them."""

    def limit(self, settings: Settings) -> int | None:
        """Return the token count at which texts are truncated, or None if truncation is off."""
        return (self.module.tokenizer.truncation or {}).get("max_length")

    def has_offsets(self) -> bool:
        return True

    def unknown_id(self) -> int | None:
        """Return the id of the declared unknown token, or else of "[UNK]" or "<unk>", if any."""
        tokenizer = self.module.tokenizer
        declared = getattr(tokenizer.model, "unk_token", None)  # Unigram models do not say
        ids = map(tokenizer.token_to_id, [declared] if declared else ["[UNK]", "<unk>"])
        return next((token_id for token_id in ids if token_id is not None), None)

    def token_texts(self) -> dict[int, str]:
        """Return the decoded text of each token id."""
        decode = self.module.tokenizer.decode
        return {number: decode([number], False) for _, number in self.vocabulary()}

    def padded_ids(self, features: Features) -> tuple[Tensor, Tensor]:
        """Return the padded token ids, and a mask that excludes padding and unknown tokens."""
        rows = features["input_ids"].tensor_split(features["offsets"][1:].tolist())
        ids = pad_sequence(list(rows), batch_first=True, padding_value=-1)
        # An unknown word has no vector of its own, so it is as good as padding.
        unknown = self.unknown_id()
        return ids.clamp(min=0), (ids >= 0) & (ids != (-1 if unknown is None else unknown))

    def padded_offsets(self, features: Features, texts: list[str], settings: Settings) -> Tensor:
        """Tokenize the texts again, and return the tokens' padded character offsets."""
        rows = [torch.tensor(e.offsets).long().view(-1, 2) for e in self._encode(texts, settings)]
        return pad_sequence(rows, batch_first=True)

    def uncut(
        self, preprocess: Preprocess, texts: list[str], settings: Settings, offsets: bool
    ) -> list[Tokenized]:
        """Tokenize the texts whole, rejoining what truncation split off."""
        return [
            Tokenized(
                [token for part in parts for token in part.ids],
                [span for part in parts for span in part.offsets] if offsets else (),
            )
            for parts in (
                [encoding, *encoding.overflowing] for encoding in self._encode(texts, settings)
            )
        ]

    def tokens(self, output: Features, ids: Tensor) -> Tensor:
        """Look up the static embedding of each token id."""
        return self.module.embedding.weight[ids]

    def _encode(self, texts: list[str], settings: Settings) -> list[Any]:
        """Tokenize the texts with the prompt prepended, and without special tokens."""
        prompted = [(settings.get("prompt") or "") + text for text in texts]
        return self.module.tokenizer.encode_batch(prompted, add_special_tokens=False)


def kind_of(module: nn.Module) -> Kind:
    """Return the adapter for a model's input module: transformer, static or generic."""
    if isinstance(module, Transformer):
        return TransformerKind(module)
    return StaticKind(module) if isinstance(module, StaticEmbedding) else Kind(module)


def merged(*processing: Mapping[str, Mapping[str, Any]] | None) -> dict[str, dict[str, Any]]:
    """Merge several `processing_kwargs`, section by section. Later values win."""
    result: dict[str, dict[str, Any]] = {}
    for sections in filter(None, processing):
        for section, values in sections.items():
            result[section] = {**result.get(section, {}), **values}
    return result


def route(modules: Iterable[nn.Module], task: str | None) -> list[nn.Module]:
    """Return the modules that a text passes through for `task`, following any `Router`."""
    path = []
    for module in modules:
        if isinstance(module, Router):
            path += route(module.sub_modules[_branch(module, task)], task)
        else:
            path.append(module)
    return path


def input_modules(model: nn.Sequential) -> list[nn.Module]:
    """Return every module that may tokenize a text, which is one for each route."""
    first = model[0]
    if not isinstance(first, Router):
        return [first]
    return [module for branch in first.sub_modules.values() for module in input_modules(branch)]


def _branch(router: Router, task: str | None) -> str:
    """Return the name of the route that a `Router` takes for `task`, by its documented rules."""
    keys = (task, "text"), (task, None), (None, "text"), (None, None)
    choices = [*map(router.route_mappings.get, keys), task, "text"]
    if task is None:
        choices.append(router.default_route)
    for name in choices:
        if name is not None and name in router.sub_modules:
            return name
    raise ValueError(
        f"This model has no route for the task {task!r}. Pass one of {list(router.sub_modules)} "
        "as task=, or give its Router a default_route."
    )
