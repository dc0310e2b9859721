"""The files that a saved model's modules need, for a folder that has no list of them."""

import json
from pathlib import Path

from st_subspace.files.folders import check_file

_NEEDED = {
    "Transformer": ("sentence_bert_config.json", "tokenizer_config.json"),
    "StaticEmbedding": ("tokenizer.json",),
    "Router": ("router_config.json",),
    "Pooling": ("config.json",),
    "Dense": ("config.json",),
}


def module_files(folder: Path) -> list[str]:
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
