"""Warn of the `encode_kwargs` that `MtebModel` does not apply.

mteb's cache knows neither the prompt nor `truncate_dim`. If they changed a figure, that figure
would come back for later runs without them. So only the model's own settings decide a figure.
"""

import inspect
import warnings
from collections.abc import Mapping

_ON_THE_MODEL = (
    "mteb's cache cannot tell prompts apart there. Set it on the model, as in "
    "SubspaceJohnson(name, prompts={'query': 'query: '}), with default_prompt_name='query' if it "
    "is for all texts."
)
_FOR_POOLED = (
    "it is made for pooled vectors, and would distort the spans of token vectors. The figures "
    "are those of whole float32 vectors. Leave it out."
)
_REASONS = {
    "prompt": _ON_THE_MODEL,
    "prompt_name": _ON_THE_MODEL,
    "precision": _FOR_POOLED,
    "truncate_dim": _FOR_POOLED,
}


def warn_of_ignored(encode_kwargs: Mapping[str, object]) -> None:
    for name, reason in _REASONS.items():
        value = encode_kwargs.get(name)
        if value is not None and (name, value) != ("precision", "float32"):
            message = f"MtebModel ignores {name}={value!r} in encode_kwargs: {reason}"
            warnings.warn(message, stacklevel=1)  # from one place, so that it is shown once


def running_encode_kwargs() -> Mapping[str, object]:
    """Those of the mteb call that led here. For a cached result, mteb never passes them on."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if (
            frame.f_globals.get("__name__") == "mteb.evaluate"
            and frame.f_code.co_name == "evaluate"
        ):
            return frame.f_locals.get("encode_kwargs") or {}
    return {}
