"""What encoding takes and gives."""

from typing import NamedTuple, Protocol

from torch import Tensor

from st_subspace.encoding.calibration import Calibration


class Extraction(Protocol):
    """The options that decide which vectors stand for a text."""

    @property
    def layers(self) -> tuple[int, ...]: ...
    @property
    def windows(self) -> bool: ...
    @property
    def calibration(self) -> Calibration | None: ...


class Encoded(NamedTuple):
    """One text's scored tokens: neither padding nor the prompt."""

    text: str
    tokens: Tensor  # (tokens, dim)
    ids: Tensor  # (tokens,)
    special: Tensor  # (tokens,): true for [CLS] and its like, but not for an unknown word
    pooled: Tensor  # (dim,): the encoder's own sentence vector
    offsets: Tensor | None = None  # (tokens, 2) in `text`, on request; -1 for an added token

    def cpu(self) -> "Encoded":
        tensors = self.tokens.cpu(), self.ids.cpu(), self.special.cpu(), self.pooled.cpu()
        return Encoded(self.text, *tensors, None if self.offsets is None else self.offsets.cpu())
