"""What `encode` returns: arrays and tensors of token vectors that know their model.

`st_subspace.util` gets no model, and yet must score as the model would. And stock code that applies
cosine to them can be told what to import. Apart from that they are ordinary.

A pickle keeps the model's options. With the default options it holds a plain array or tensor, which
scores the same and opens without this package.
"""

import copy
import json
import os
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from st_subspace.encoding.options import FLAGS, Options
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.notices import warn_once

# After these, a tensor still holds the same texts' tokens.
_KEEPING = frozenset(
    """cat concatenate stack vstack unbind split chunk index_select reshape view squeeze unsqueeze
    pad pad_sequence to cpu cuda numpy float double half bfloat16 detach clone copy contiguous
    normalize transpose""".split()
)
_FOR_ONE_VECTOR = frozenset({"mm", "cosine_similarity", "cdist", "pairwise_distance", "mse_loss"})
_ADVICE = (
    "A SubspaceJohnson gives a vector for each token, and this code needs one for each text. "
    "Import its namesake from st_subspace.util, st_subspace.losses or st_subspace.evaluators, or "
    "call model.similarity. For cosine, encode with output_value='pooled_embedding'."
)
_JOINING = "To join batches, encode with convert_to_numpy=False, and add the lists."
_PICKLE_VERSION = 1


class Origin:
    """The options with which tokens were encoded, and a weak reference to their model."""

    is_for_loss = False  # whether the tokens come from `forward`, and not from `encode`

    def __init__(self, options: Options, model: Any = None) -> None:
        self.options = options
        self._model = None if model is None else weakref.ref(model)
        self._process = os.getpid()

    def __reduce__(self) -> tuple[type, tuple[Options]]:
        """Pickle only the options, without the model."""
        return Origin, (self.options,)

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """The options, with a hash in place of the calibration."""
        return self.options.fingerprint()

    def unrelated(self) -> list[Tensor] | None:
        """Encode some unrelated sentences, if the model is still in memory."""
        model = None if self._model is None else self._model()
        if model is None:
            return None
        with warn_once(silent=True):
            encoded = model.encode_tokens(UNRELATED, extraction=self.options)
        return [text.tokens for text in encoded if len(text.tokens)] or None

    @cached_property
    def unrelated_score(self) -> float | None:
        """The mean score of unrelated sentences, which sets the scale of thresholds."""
        model = None if self._model is None else self._model()
        # Pickling an encoding reads this property, which runs the model. Skip that in a forked
        # process, such as a multiprocessing worker, which cannot use its parent's GPU model.
        if model is None or os.getpid() != self._process:
            return None
        texts = self.unrelated() or []
        if len(texts) < 2:
            return None
        options = {name: self.fingerprint[name] for name, flag in FLAGS.items() if flag.compares}
        scores = model.similarity(texts, texts, **options).cpu()
        return float(scores[~torch.eye(len(texts), dtype=torch.bool)].mean())

    @cached_property
    def as_json(self) -> str:
        """The JSON that `st_subspace.util` needs in order to score pickled encodings."""
        saved = {"fingerprint": self.fingerprint, "unrelated_score": self.unrelated_score}
        return json.dumps({"format_version": _PICKLE_VERSION, **saved})


class TokenArray(np.ndarray):
    """A NumPy array of token vectors that keeps its `origin` through slices and copies."""

    origin: Origin | None = None

    def __getitem__(self, key: Any) -> Any:
        """Index the array, keeping `origin` only if the result holds whole token vectors."""
        part = super().__getitem__(key)
        return marked(part, self.origin if _has_whole_tokens(part, self, key) else None)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Run a NumPy function, passing `origin` on if the function is in `_KEEPING`."""
        result = super().__array_function__(func, types, args, kwargs)
        return marked(result, origin_of(*args[:1])) if func.__name__ in _KEEPING else result

    def copy(self, *arguments: Any, **options: Any) -> Any:
        return marked(super().copy(*arguments, **options), self.origin)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any] | None) -> Any:
        return self.copy()

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return marked(super().astype(*arguments, **options), self.origin)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return a ufunc's result as a plain array or scalar, without `origin`."""
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _reduced(self.view(np.ndarray), self.origin, protocol)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


class TokenTensor(Tensor):
    """A tensor of token vectors that keeps its `origin`, and refuses cosine between batches."""

    origin: Origin | None = None

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Run a torch function, keeping `origin` only if the result still holds the tokens.

        Comparing tokens as if they were pooled vectors raises an error. For embeddings that go to a
        loss, `normalize` does nothing.
        """
        name = getattr(func, "__name__", "")
        if _compares_as_vectors(name, args):
            raise RuntimeError(_ADVICE)
        origin = origin_of(*args[:1])
        is_for_loss = origin is not None and origin.is_for_loss
        if is_for_loss and name == "normalize":
            # MatryoshkaLoss truncates embeddings and normalises them, which cosine ignores. Here
            # the tokens' norms are their weights, so that would train another score.
            return args[0]
        try:
            result = super().__torch_function__(func, types, args, kwargs)
        except RuntimeError as error:
            if name in ("cat", "stack", "matmul"):  # with shapes that only vectors would have
                raise RuntimeError(f"{error}. {_ADVICE} {_JOINING}") from None
            raise
        if not args or result is args[0]:
            return result
        if name == "__getitem__":
            is_truncated = is_for_loss and result.ndim == args[0].ndim
            origin = origin if is_truncated or _has_whole_tokens(result, *args) else None
        elif name not in _KEEPING:
            origin = None
        if type(result) in (list, tuple):
            return type(result)(marked(unmarked(part), origin) for part in result)
        if isinstance(result, tuple):  # such as the values and indices of `max`
            return result if isinstance(result, torch.Size) else type(result)(unmarked([*result]))
        return marked(unmarked(result), origin)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _reduced(unmarked(self), self.origin, protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return marked(copy.deepcopy(unmarked(self)), self.origin)

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(unmarked(self))


def marked(tokens: Any, origin: Origin | None) -> Any:
    """Return a view of `tokens` that remembers `origin`. A single vector is returned as it is."""
    if origin is None or getattr(tokens, "ndim", 0) < 2:
        return tokens
    view = (
        tokens.as_subclass(TokenTensor) if isinstance(tokens, Tensor) else tokens.view(TokenArray)
    )
    view.origin = origin
    return view


def unmarked(tokens: Any) -> Any:
    """Return the tokens as ordinary tensors, which torch handles more quickly."""
    if isinstance(tokens, list | tuple):
        return [part.as_subclass(Tensor) if type(part) is TokenTensor else part for part in tokens]
    return tokens.as_subclass(Tensor) if type(tokens) is TokenTensor else tokens


def origin_of(*encodings: Any) -> Origin | None:
    """Return the origin of the first of these encodings that has one, or None."""
    for tokens in encodings:
        first = tokens[0] if isinstance(tokens, list | tuple) and tokens else tokens
        if isinstance(first, TokenArray | TokenTensor) and first.origin:
            return first.origin
    return None


def restored(tokens: Any, origin_json: str) -> Any:
    """Rebuild a pickled encoding. Pickles name this function, so it must not move."""
    return marked(tokens, _read_origin(origin_json))


# `torch.load` calls only the functions that it is told are safe. This one just parses JSON.
torch.serialization.add_safe_globals([restored])


def _reduced(tokens: Any, origin: Origin | None, protocol: Any) -> Any:
    """Return what pickle stores: a plain array for default options, or else the origin too."""
    if origin is None or origin.fingerprint == Options().fingerprint():
        return tokens.__reduce_ex__(protocol)
    return restored, (tokens, origin.as_json)


@lru_cache(maxsize=16)  # the rows of a list share one origin
def _read_origin(origin_json: str) -> Origin:
    """Rebuild an `Origin` from the JSON in a pickle."""
    saved = json.loads(origin_json)
    if saved["format_version"] > _PICKLE_VERSION:
        raise ValueError("A newer st-subspace saved these encodings. Upgrade it to read them.")
    # The calibration is already in the tokens, so its hash in the fingerprint is enough.
    origin = Origin(Options(**{name: saved["fingerprint"][name] for name in FLAGS}))
    origin.fingerprint, origin.unrelated_score = saved["fingerprint"], saved["unrelated_score"]
    return origin


def _has_whole_tokens(part: Any, whole: Any, key: Any) -> bool:
    """Tell whether `part`, which is `whole[key]`, still holds texts' token vectors.

    That is false for `[:, 0]`, which has one vector for each text, and for a slice of the
    dimensions.
    """
    if not isinstance(key, tuple):
        return True
    part, whole = unmarked(part), unmarked(whole)
    return part.ndim == whole.ndim and part.shape[-1] == whole.shape[-1]


def _compares_as_vectors(name: str, args: Any) -> bool:
    """Tell whether the torch function `name` would treat these tokens as pooled vectors."""
    texts = [argument for argument in args[:2] if type(argument) is TokenTensor]
    batches = [argument for argument in texts if unmarked(argument).ndim == 3]
    if name in _FOR_ONE_VECTOR:
        return bool(batches) or (name == "mm" and len(texts) == 2)
    if len(batches) < 2 or batches[0] is batches[1]:
        return False
    # Stock dot products multiply two batches, and the distances of stock losses subtract them.
    return name == "mul" or (name == "sub" and unmarked(batches[0]).requires_grad)
