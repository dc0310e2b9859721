"""A model's table of input embeddings, read without the rest of its weights."""

import torch
from safetensors import safe_open
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerBase
from transformers.utils import cached_file

from st_subspace.encoding.modules import input_embeddings


def read_embeddings(name: str, options: dict[str, str]) -> tuple[Tensor, PreTrainedTokenizerBase]:
    """The table and the tokenizer. Unusual checkpoints are left to transformers to load whole."""
    table = _table(name, options.get("revision"))
    if table is None:
        return input_embeddings(name, options)
    return table, AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)


def _table(name: str, revision: str | None) -> Tensor | None:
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
