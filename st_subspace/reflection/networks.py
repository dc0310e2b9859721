"""The thesis's networks, which turn an attribute and a word into a mirror (section 3.4.3)."""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from st_subspace.geometry.mirror import Mirror

METHODS = ("single", "parameterized", "shared")


@dataclass(frozen=True)
class Training:
    """Settings of a published model. The defaults are the thesis's for male-female on word2vec.

    `noise` is for vectors with coordinates as large as GloVe's; others are scaled to match.
    `invariant_share` is the share of invariant words among the training rows.
    """

    steps: int = 21_000
    layers: int = 3
    hidden: int = 300
    invariant_share: float = 0.05
    batch_size: int = 512
    noise: float = 0.1
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        counts = self.steps, self.layers, self.hidden, self.batch_size
        if min(counts) < 1 or not 0 <= self.invariant_share < 1:
            raise ValueError(f"Counts must be 1 or more, and the share below 1: {self}.")


_PLURAL = Training(layers=5, hidden=1500)
_ANTONYM = Training(layers=5, hidden=3000, batch_size=4096)
# The thesis's best method and settings for each kind of vectors and attribute.
TABLE_3_2 = {
    ("word2vec", "male-female"): ("parameterized", Training()),
    ("word2vec", "singular-plural"): (
        "shared",
        replace(_PLURAL, steps=14_000, invariant_share=0.25),
    ),
    ("word2vec", "capital-country"): ("parameterized", Training(steps=20_000)),
    ("word2vec", "antonym"): (
        "parameterized",
        replace(_ANTONYM, steps=20_000, invariant_share=0.5),
    ),
    ("glove", "male-female"): ("shared", Training(steps=48_000, invariant_share=0.25)),
    ("glove", "singular-plural"): ("shared", replace(_PLURAL, steps=20_000, invariant_share=0.1)),
    ("glove", "capital-country"): ("parameterized", Training(steps=24_000)),
    ("glove", "antonym"): ("parameterized", replace(_ANTONYM, steps=30_000, invariant_share=0.1)),
}


def perceptron(inputs: int, outputs: int, training: Training) -> nn.Sequential:
    """Build an MLP with ReLUs between its layers, with the depth and width in `training`."""
    sizes = [inputs, *[training.hidden] * (training.layers - 1), outputs]
    modules = [module for pair in pairwise(sizes) for module in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*modules[:-1])


class MirrorNetwork(nn.Module):
    """Predicts a mirror from an attribute's embedding, and reflects word vectors in it.

    "single" learns a mirror per attribute. "parameterized" also takes the word's vector as input.
    "shared" does too, and predicts the mirror's normal and point from shared layers.
    """

    def __init__(self, method: str, dim: int, attributes: int, training: Training) -> None:
        super().__init__()
        self.method = method
        self.attributes = nn.Embedding(attributes, dim)
        inputs = dim if method == "single" else 2 * dim
        self.trunk: nn.Module
        self.normal: nn.Module
        self.point: nn.Module
        if method == "shared":  # Eq. 3.18 to 3.20
            self.trunk = perceptron(inputs, training.hidden, training)
            self.normal = nn.Linear(training.hidden, dim, bias=False)
            self.point = nn.Linear(training.hidden, dim, bias=False)
        else:
            self.trunk = nn.Identity()
            self.normal = perceptron(inputs, dim, training)
            self.point = perceptron(inputs, dim, training)

    def mirror(self, rows: Tensor, attributes: Tensor) -> Mirror:
        """Return the mirror for each word vector in `rows`, given its attribute's index."""
        if self.method == "single":
            hidden = self.attributes.weight
            return Mirror(self.normal(hidden)[attributes], self.point(hidden)[attributes])
        hidden = self.trunk(torch.cat([self.attributes(attributes), rows], dim=-1))
        return Mirror(self.normal(hidden), self.point(hidden))

    def forward(self, rows: Tensor, attributes: Tensor) -> Tensor:
        """Reflect each word vector in the mirror predicted for it and its attribute."""
        return self.mirror(rows, attributes).reflect(rows)
