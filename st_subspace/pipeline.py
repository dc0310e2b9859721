"""Importing this module registers the transformers pipeline "reflection-augmentation"."""

from typing import Any, TypedDict

from transformers import AutoModelForMaskedLM, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from st_subspace.augment.augmenter import ReflectionAugmenter
from st_subspace.augment.text.checking import MaskedCheck

TASK = "reflection-augmentation"


class Output(TypedDict):
    """What the pipeline returns for a text: its rewrite, and the edits."""

    text: str
    edits: list[dict[str, int | str]]  # the fields of each Edit


class ReflectionPipeline(Pipeline):
    """Takes `ReflectionAugmenter`'s arguments. Its model settles unsure words when `check=True`."""

    # What `pipeline` loads beside the model. tests/augment/test_internals.py pins these names.
    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if not hasattr(self, "_options"):
            self._options = options
        elif not options:
            return {}, {}, {}
        options = self._options | options
        options["check"] = MaskedCheck(self.model, self.tokenizer) if options.get("check") else None
        return {}, {}, {"augmenter": ReflectionAugmenter(**options)}

    def preprocess(self, text: str) -> dict[str, str]:
        return {"text": text}

    def _forward(self, inputs: dict[str, str]) -> dict[str, str]:
        return inputs

    def postprocess(self, inputs: dict[str, str], augmenter: ReflectionAugmenter) -> Output:
        rewrite = augmenter.rewrite(inputs["text"])
        return {"text": rewrite.text, "edits": [edit._asdict() for edit in rewrite.edits]}


PIPELINE_REGISTRY.register_pipeline(
    TASK,
    pipeline_class=ReflectionPipeline,
    pt_model=AutoModelForMaskedLM,
    default={"model": ("distilbert/distilbert-base-uncased", "main")},
    type="text",
)
