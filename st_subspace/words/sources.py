"""Encoders as sources of word vectors: their identity, and their vectors for any word."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerBase
from transformers.utils import cached_file

from st_subspace.encoding.modules import input_embeddings, pooling_copy
from st_subspace.encoding.revisions import revision_of
from st_subspace.saving.staging import PathLike

Model = PathLike | nn.Module  # a hub name, a folder or a SentenceTransformer
_TOKENS_IN_A_BATCH = 1024


def read_embeddings(name: str, options: dict[str, str]) -> tuple[Tensor, PreTrainedTokenizerBase]:
    """Return a model's input embeddings (vocabulary, dim) and its tokenizer.

    The whole model is loaded only if the matrix cannot be read from `model.safetensors`. `options`
    go to `from_pretrained`.
    """
    table = _read_embedding_matrix(name, options.get("revision"))
    if table is None:
        return input_embeddings(name, options)
    return table, AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)


def _read_embedding_matrix(name: str, revision: str | None) -> Tensor | None:
    """Return the input embeddings from `model.safetensors` alone, or None if they are not there."""
    try:
        path = cached_file(name, "model.safetensors", revision=revision)
    except OSError:
        return None
    config = AutoConfig.from_pretrained(name, trust_remote_code=False, revision=revision)
    with torch.device("meta"):  # an empty model, built only to learn the weight's name
        model = AutoModel.from_config(config, trust_remote_code=False)
    embeddings = model.get_input_embeddings().weight
    weight_name = next(key for key, weight in model.named_parameters() if weight is embeddings)
    with safe_open(path, "pt") as file:
        keys = {weight_name, f"{model.base_model_prefix}.{weight_name}"}.intersection(file.keys())
        # The cast to the model's dtype rounds the values exactly as loading the model would.
        return file.get_tensor(keys.pop()).to(embeddings.dtype).float() if keys else None


class SourceRecord(TypedDict):
    """A `Source` as it is stored in a manifest."""

    model: str | None
    kind: str
    weight: float
    revision: str
    copy: NotRequired[str]  # the subfolder that holds a model without a name


@dataclass
class Source:
    """A model that gives part of each word's vector: its pooled output or its input embeddings."""

    model: Model
    kind: str  # "pooled" or "input"
    weight: float = 1.0
    revision: str = ""
    device: str | None = None

    def __post_init__(self) -> None:
        """Validate the kind, make a local path absolute, and find the revision if not given."""
        if self.kind not in ("pooled", "input"):
            raise ValueError(f"kind must be 'pooled', 'input' or 'joined', not {self.kind!r}.")
        if not isinstance(self.model, nn.Module):
            folder = Path(self.model).expanduser()
            self.model = str(folder.resolve()) if folder.is_dir() else str(self.model)
        if self.revision:
            return
        if isinstance(self.model, str):
            self.model, self.revision = revision_of(self.model)
        else:
            from st_subspace.encoding.identity import pooling_digest

            self.revision = pooling_digest(self._encoder)

    def record(self) -> SourceRecord:
        """Return this source for a manifest. `model` is None if it was passed in already loaded."""
        name = self.model if isinstance(self.model, str) else None
        return {"model": name, "kind": self.kind, "weight": self.weight, "revision": self.revision}

    @torch.no_grad()
    def encode(
        self, words: Sequence[str], advance: Callable[[int], object] = lambda count: None
    ) -> Tensor:
        """Return the words' vectors (words, dim): pooled outputs, or means of input embeddings.

        For a progress bar, a pooled source calls `advance` with the number of words in each batch.
        """
        if self.kind == "pooled":
            return self._pooled(words, advance)
        table, tokenizer = self._input_embeddings
        # Without a leading space, a byte-level tokenizer would treat the word as a suffix.
        ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        offsets = torch.tensor([0, *accumulate(map(len, ids[:-1]))])
        flat = torch.tensor(list(chain.from_iterable(ids)), dtype=torch.long)
        return nn.functional.embedding_bag(flat, table, offsets)

    def _pooled(self, words: Sequence[str], advance: Callable[[int], object]) -> Tensor:
        """Return the words' pooled vectors, batched by token count so that none is padded."""
        from st_subspace.encoding.reader import Reader

        lengths = Reader(self._encoder).count(words)
        order = sorted(range(len(words)), key=lengths.__getitem__)
        parts = []
        for length, group in groupby(order, key=lengths.__getitem__):
            texts = [words[row] for row in group]
            size = _TOKENS_IN_A_BATCH // (length + 1) + 1
            for start in range(0, len(texts), size):
                batch = texts[start : start + size]
                options = {"batch_size": size, "show_progress_bar": False}
                parts.append(self._encoder.encode(batch, convert_to_tensor=True, **options).cpu())
                advance(len(batch))
        return torch.cat(parts).float()[torch.tensor(order).argsort()]

    @cached_property
    def _encoder(self) -> Any:
        """The model as a SentenceTransformer that outputs pooled vectors, loaded on first use."""
        from sentence_transformers import SentenceTransformer

        if isinstance(self.model, nn.Module):
            return pooling_copy(self.model)
        return pooling_copy(
            SentenceTransformer(self.model, device=self.device, **self._loading_options())
        )

    @cached_property
    def _input_embeddings(self) -> tuple[Tensor, PreTrainedTokenizerBase]:
        if isinstance(self.model, str):
            return read_embeddings(self.model, self._loading_options())
        return input_embeddings(self.model, {})

    def _loading_options(self) -> dict[str, str]:
        """Return the keyword arguments that load this source's exact revision.

        Raises ValueError if the model is a local folder that has since moved or changed.
        """
        if not isinstance(self.model, str):
            return {}
        if not Path(self.model).is_absolute():
            return {"revision": self.revision}
        if not Path(self.model).is_dir() or revision_of(self.model)[1] != self.revision:
            raise ValueError(
                f"The model in {self.model} has moved or changed since these vectors were made. "
                "Restore it, or build them again."
            )
        return {}
