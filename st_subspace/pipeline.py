"""Importing this module registers the transformers pipeline "reflection-augmentation"."""

from typing import Any, TypedDict

from transformers import AutoModelForMaskedLM, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from st_subspace.augment.augmenter import ReflectionAugmenter
from st_subspace.augment.text.checking import MaskedCheck

TASK = "reflection-augmentation"


class Output(TypedDict):
    """What the pipeline returns for a text: its counterfactual, and the edits."""

    text: str
    edits: list[dict[str, int | str]]  # the fields of each Edit


class ReflectionPipeline(Pipeline):
    """Rewrite each text with a `ReflectionAugmenter`, and return its `text` and `edits`.

    The pipeline and each call take the augmenter's arguments. The pipeline's masked language model
    is used only with `check=True`, to decide the words that the rules are unsure of.
    """

    # transformers reads these from each subclass, to know what to load beside the model.
    # tests/augment/test_internals.py fails if it renames them.
    _load_tokenizer = True
    _load_processor = False
    _load_image_processor = False
    _load_feature_extractor = False

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        """Build the augmenter for `postprocess`. A call's options override the pipeline's.

        transformers calls this once with the pipeline's options, and then once for each call.
        """
        if not hasattr(self, "_pipeline_options"):
            self._pipeline_options = options
        elif not options:
            return {}, {}, {}  # the pipeline's augmenter is used again
        options = self._pipeline_options | options
        options["check"] = MaskedCheck(self.model, self.tokenizer) if options.get("check") else None
        return {}, {}, {"augmenter": ReflectionAugmenter(**options)}

    def preprocess(self, text: str) -> dict[str, str]:
        """Wrap the text unchanged, since the augmenter does all the work in `postprocess`."""
        return {"text": text}

    def _forward(self, inputs: dict[str, str]) -> dict[str, str]:
        """Pass the text through. The augmenter runs the model itself, if it needs to."""
        return inputs

    def postprocess(self, inputs: dict[str, str], augmenter: ReflectionAugmenter) -> Output:
        """Return the text's counterfactual and its edits."""
        rewrite = augmenter.rewrite(inputs["text"])
        return {"text": rewrite.text, "edits": [edit._asdict() for edit in rewrite.edits]}


PIPELINE_REGISTRY.register_pipeline(
    TASK,
    pipeline_class=ReflectionPipeline,
    pt_model=AutoModelForMaskedLM,
    default={"model": ("distilbert/distilbert-base-uncased", "main")},
    type="text",
)
