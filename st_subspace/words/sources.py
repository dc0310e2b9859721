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
    """The table and the tokenizer. Unusual checkpoints are left to transformers to load whole."""
    table = _table(name, options.get("revision"))
    if table is None:
        return input_embeddings(name, options)
    return table, AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)


def _table(name: str, revision: str | None) -> Tensor | None:
    """The input embeddings, read from the checkpoint without the rest of the weights."""
    try:
        path = cached_file(name, "model.safetensors", revision=revision)
    except OSError:
        return None
    config = AutoConfig.from_pretrained(name, trust_remote_code=False, revision=revision)
    with torch.device("meta"):  # only to learn what the table is called
        model = AutoModel.from_config(config, trust_remote_code=False)
    wanted = model.get_input_embeddings().weight
    own = next(key for key, weight in model.named_parameters() if weight is wanted)
    with safe_open(path, "pt") as file:
        keys = {own, f"{model.base_model_prefix}.{own}"}.intersection(file.keys())
        # Through the model's own precision, as loading it would.
        return file.get_tensor(keys.pop()).to(wanted.dtype).float() if keys else None


class SourceRecord(TypedDict):
    model: str | None
    kind: str
    weight: float
    revision: str
    copy: NotRequired[str]  # the subfolder that holds a model without a name


@dataclass
class Source:
    """One part of a word's vector: a model's pooled output, or its input embeddings."""

    model: Model
    kind: str  # "pooled" or "input"
    weight: float = 1.0
    revision: str = ""
    device: str | None = None

    def __post_init__(self) -> None:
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
        """What is saved. A model that was passed in loaded has no name to be found by."""
        name = self.model if isinstance(self.model, str) else None
        return {"model": name, "kind": self.kind, "weight": self.weight, "revision": self.revision}

    @torch.no_grad()
    def encode(
        self, words: Sequence[str], advance: Callable[[int], object] = lambda count: None
    ) -> Tensor:
        """(words, dim). `advance` is told how many words each batch of a pooling model had."""
        if self.kind == "pooled":
            return self._pooled(words, advance)
        table, tokenizer = self._input_embeddings
        # The space makes a byte-level tokenizer read a whole word, not the end of one.
        ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        offsets = torch.tensor([0, *accumulate(map(len, ids[:-1]))])
        flat = torch.tensor(list(chain.from_iterable(ids)), dtype=torch.long)
        return nn.functional.embedding_bag(flat, table, offsets)

    def _pooled(self, words: Sequence[str], advance: Callable[[int], object]) -> Tensor:
        """Batches hold words of one length, since padding would double the work on short ones."""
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
        from sentence_transformers import SentenceTransformer

        if isinstance(self.model, nn.Module):
            return pooling_copy(self.model)
        return pooling_copy(SentenceTransformer(self.model, device=self.device, **self._pinned()))

    @cached_property
    def _input_embeddings(self) -> tuple[Tensor, PreTrainedTokenizerBase]:
        if isinstance(self.model, str):
            return read_embeddings(self.model, self._pinned())
        return input_embeddings(self.model, {})

    def _pinned(self) -> dict[str, str]:
        """The arguments that load the very weights that the vectors were made from."""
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
