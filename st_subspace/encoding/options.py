"""Every option of a score, declared once.

A field of `Options` is also a flag of the commands, an entry of saved folders, and part of the key
of cached results. `SubspaceJohnson` has a keyword and an attribute for each. The commands read this
file for their help, so it does not import torch.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

if TYPE_CHECKING:
    from st_subspace.encoding.encoded import Calibration


class Flag(NamedTuple):
    """How an option appears on the command line, and which results depend on it."""

    help: str
    parse: Callable[[str], object] | None  # None for a switch
    compares: bool  # whether `similarity` reads it, after the texts are encoded
    ranks: bool  # whether `rank` and an index depend on it


def _option(
    default: object,
    help: str,
    parse: Callable[[str], object] | None = None,
    *,
    compares: bool = True,
    ranks: bool = True,
) -> Any:
    """Declare a field of `Options` that is also a flag."""
    return field(default=default, metadata={"flag": Flag(help, parse, compares, ranks)})


def whole_numbers(text: str) -> list[int]:
    """Parse a list such as "-2,-1"."""
    return [int(number) for number in text.split(",")]


@dataclass(frozen=True)
class Options:
    """A model's options. The defaults give the published score, up to `span_tokens` tokens."""

    layers: tuple[int, ...] = _option(
        (-1,),
        "the layers to average, as in --layers=-2,-1 (-1: the last)",
        whole_numbers,
        compares=False,
    )
    weights: Literal["norm", "uniform"] = _option(
        "norm", "how to weigh tokens: norm or uniform (norm)", str
    )
    softness: float = _option(0.0, "how much a span's weak directions fade (0)", float, ranks=False)
    blend: float = _option(0.0, "the share of cosine in the score (0)", float, ranks=False)
    span_tokens: int | None = _option(
        48,
        "the most tokens in one span; 0 gives the published score at any length (48)",
        int,
        ranks=False,
    )
    windows: bool = _option(
        False, "read a text past the model's limit whole, in parts", compares=False
    )
    directions: int = _option(10, "the size of a passage's stored span (10)", int, compares=False)
    passage_tokens: int = _option(
        256, "the most tokens in a passage of a document (256)", int, compares=False
    )
    calibration: "Calibration | None" = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        """Validate the options, and convert them to plain Python values."""
        for name, flag in FLAGS.items():
            object.__setattr__(self, name, _plain(name, getattr(self, name), flag))
        layers = tuple(self.layers) if isinstance(self.layers, Iterable) else (self.layers,)
        if not layers or not all(isinstance(n, Real) and float(n).is_integer() for n in layers):
            raise ValueError(f"layers must be one or more whole numbers, not {self.layers!r}.")
        object.__setattr__(self, "layers", tuple(map(int, layers)))
        if not isinstance(self.weights, str) or self.weights not in ("norm", "uniform"):
            raise ValueError(f"weights must be 'norm' or 'uniform', not {self.weights!r}.")
        if not 0 <= self.softness < math.inf:
            raise ValueError(f"softness must be 0 or more, such as 0.003, not {self.softness!r}.")
        for name, least in (("directions", 1), ("passage_tokens", 8)):
            value = getattr(self, name)
            if not isinstance(value, int) or not least <= value < 2**16:
                raise ValueError(
                    f"{name} must be a whole number from {least} to 65535, not {value!r}."
                )
        if not isinstance(self.span_tokens, int | None) or (self.span_tokens or 0) < 0:
            raise ValueError(
                f"span_tokens must be a whole number or None, not {self.span_tokens!r}."
            )
        object.__setattr__(self, "span_tokens", self.span_tokens or None)
        if not 0 <= self.blend <= 1:
            raise ValueError(f"blend must be from 0 to 1, not {self.blend!r}.")

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes`. Refuse other layers than a calibration was fitted on."""
        new = replace(self, **changes)
        if new.layers != self.layers and self.calibration and "calibration" not in changes:
            raise ValueError(
                f"The model is calibrated for layers={list(self.layers)}, not for other layers. "
                "Leave layers out, or set calibration to None first."
            )
        return new

    def values(self) -> dict[str, Any]:
        """Return the options as JSON values, without the calibration."""
        return {name: getattr(self, name) for name in FLAGS} | {"layers": list(self.layers)}

    def fingerprint(self, *, ranking: bool = False) -> dict[str, Any]:
        """Return the options that decide a score, or with `ranking` those that decide `rank`.

        The calibration is given as a hash.
        """
        content = b"".join(part.numpy().tobytes() for part in self.calibration or ())
        values = {k: value for k, value in self.values().items() if FLAGS[k].ranks or not ranking}
        return values | {"calibration": hashlib.sha256(content).hexdigest()}


def without_old_defaults(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Drop `directions=32` from a saved model or index of format 1 or 2.

    That was the default then, and seldom a user's choice.
    """
    return {name: value for name, value in saved.items() if (name, value) != ("directions", 32)}


def _plain(name: str, value: Any, flag: Flag) -> object:
    """Convert a NumPy or torch value to a Python one, which can be saved as JSON."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if flag.parse is None and value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return value


FLAGS: dict[str, Flag] = {f.name: f.metadata["flag"] for f in fields(Options) if f.metadata}
