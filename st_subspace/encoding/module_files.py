"""The files that the stock code saves for a model's modules."""

import json
import re
from pathlib import Path

from st_subspace.files.folders import check_file

_STOCK_CLASS = re.compile(
    r'"sentence_transformers\.(?:base|sentence_transformer)\.modules\.\w+\.'
    r'(Transformer|Pooling|Normalize|Dense|Router|StaticEmbedding)"'
)
_NEEDED = {
    "Transformer": ("sentence_bert_config.json", "tokenizer_config.json"),
    "StaticEmbedding": ("tokenizer.json",),
    "Router": ("router_config.json",),
    "Pooling": ("config.json",),
    "Dense": ("config.json",),
}


def use_lasting_names(folder: Path) -> None:
    """Name stock modules as hub models do. Their real paths move from one release to the next."""
    for path in [folder / "modules.json", *folder.rglob("router_config.json")]:
        path.write_text(_STOCK_CLASS.sub(r'"sentence_transformers.models.\1"', path.read_text()))


def module_files(folder: Path) -> list[str]:
    """What the modules need, for a folder that has no list of its files."""
    check_file(folder / "modules.json")
    files = []
    for module in json.loads((folder / "modules.json").read_bytes()):
        home, kind = folder / module["path"], module["type"].rpartition(".")[2]
        present = [path.name for path in (*home.glob("*.json"), *home.glob("*.safetensors"))]
        names = [*_NEEDED.get(kind, ()), *present]
        if kind == "Transformer" and "adapter_config.json" not in present:
            names.append("config.json")
        if kind == "Transformer" and not any([*home.glob("vocab.*"), *home.glob("*.model")]):
            names.append("tokenizer.json")
        files += [str(Path(module["path"], name)) for name in names]
    return files
