"""Load a trained text classifier by its name or from its folder."""

from pathlib import Path
from typing import Any


def load_pipeline(name: str, device: str | None = None) -> Any:
    folder = Path(name)
    is_path = folder.exists() or folder.is_absolute() or name.startswith(".") or name.count("/") > 1
    if is_path and not any((folder / f).is_file() for f in ("config.json", "adapter_config.json")):
        raise FileNotFoundError(
            f"{name} is not a model's folder. Give one that save_pretrained wrote, or a hub name."
        )
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

    model, loaded = AutoModelForSequenceClassification.from_pretrained(
        name, output_loading_info=True, trust_remote_code=False
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(
            f"{name} is not a trained text classifier: it lacks {missing[0]}, so its answers would "
            "be random. Give a model that was fine-tuned for classification."
        )
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what a folder without one gives
        raise ValueError(f"{name} has no tokenizer. Save it there with tokenizer.save_pretrained.")
    return pipeline("text-classification", model=model, tokenizer=tokenizer, device=device)
