"""Training and nearest-neighbour decoding as published (Ishibashi 2023, section 3.5)."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypedDict, TypeVar

import torch
from torch import Tensor, nn
from tqdm.auto import trange

from st_subspace.files.word_pairs import Pair
from st_subspace.geometry.mirror import Mirror
from st_subspace.geometry.seeding import seeded
from st_subspace.geometry.top import top
from st_subspace.reflection.networks import MirrorNetwork, Training
from st_subspace.words.vectors import WordVectors

_GLOVE_COORDINATE = 0.4  # root mean square
_CHECKS = 20  # validations in one training
_VALIDATION_INVARIANTS = 200

Network = TypeVar("Network", bound=nn.Module)


class Examples(NamedTuple):
    """One attribute's data. The validation pairs choose the step at which training stops."""

    pairs: list[Pair]
    validation: list[Pair]
    invariant: list[str]


def scale_of(vectors: WordVectors) -> float:
    """The factor that makes coordinates as large as GloVe's, for which the noise was chosen."""
    return _GLOVE_COORDINATE * vectors.matrix.shape[1] ** 0.5 / float(vectors.norms.mean())


def train(
    build: Callable[[], Network],
    vectors: WordVectors,
    attributes: Sequence[Examples],
    training: Training,
    seed: int,
    progress: bool,
) -> tuple[Network, list[tuple[float, float]]]:
    """The network with the best validation accuracy plus stability, and those for each attribute.

    A network maps vectors and the numbers of their attributes to vectors.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    scale = scale_of(vectors)
    rows, checks = [], []
    for number, (pairs, validation, invariant) in enumerate(attributes):
        spared = min(_VALIDATION_INVARIANTS, len(invariant) // 2)
        count = round(2 * len(pairs) * training.invariant_share / (1 - training.invariant_share))
        stay = [(word, word) for word in invariant[spared:][:count]]
        rows += [(word, target, number) for word, target in _both_ways(pairs) + stay]
        checks.append(_Check(vectors, validation, invariant[:spared], number))
    words, targets, numbers = zip(*rows, strict=True)
    inputs, wanted = (scale * vectors[side].to(device) for side in (words, targets))
    attribute_numbers = torch.tensor(numbers, device=device)
    with seeded(seed, device):
        network = build().to(device)
        optimiser = torch.optim.Adam(network.parameters(), training.learning_rate, fused=True)
        best, kept = [(-1.0, -1.0)], network
        for step in trange(1, training.steps + 1, desc="Training", disable=not progress):
            batch = torch.randperm(len(inputs), device=device)[: training.batch_size]
            noisy = inputs[batch] + training.noise * torch.randn_like(inputs[batch])
            optimiser.zero_grad()
            moved = network(noisy, attribute_numbers[batch])
            nn.functional.mse_loss(moved, wanted[batch]).backward()
            optimiser.step()
            if (training.steps - step) % max(1, training.steps // _CHECKS) == 0:
                found = [check(network, scale, device) for check in checks]
                if _total(found) >= _total(best):
                    best, kept = found, copy.deepcopy(network)
    return kept.cpu().requires_grad_(False), best


def _total(scores: list[tuple[float, float]]) -> float:
    return sum(accuracy + stability for accuracy, stability in scores)


def _both_ways(pairs: list[Pair]) -> list[Pair]:
    return pairs + [(second, first) for first, second in pairs]


class _Check:
    """Validation accuracy and stability (Eq. 3.24 and 3.25)."""

    def __init__(
        self, vectors: WordVectors, pairs: list[Pair], stay: list[str], number: int
    ) -> None:
        wanted: dict[str, list[int]] = {}
        for word, partner in _both_ways(pairs):
            wanted.setdefault(word, []).extend(vectors.spellings(partner))
        self._vectors, self._count = vectors, len(wanted)
        self._wanted = [*wanted.values(), *map(vectors.spellings, stay)]
        self._rows = vectors[[*wanted, *stay]]
        self._numbers = torch.full((len(self._rows),), number)

    @torch.no_grad()
    def __call__(self, network: nn.Module, scale: float, device: str) -> tuple[float, float]:
        moved = network(scale * self._rows.to(device), self._numbers.to(device)).cpu()
        nearest = torch.cat([self._vectors.cosines(part).argmax(1) for part in moved.split(512)])
        hits = [row in rows for row, rows in zip(nearest.tolist(), self._wanted, strict=True)]
        moving, staying = hits[: self._count], hits[self._count :]
        return sum(moving) / max(1, len(moving)), sum(staying) / max(1, len(staying))


class PublishedState(TypedDict):
    """What is saved beside the network's weights."""

    attribute: int
    scale: float
    validation: tuple[float, float]
    training: dict[str, Any]  # the fields of `Training`, as JSON holds them


@dataclass(frozen=True)
class PublishedDecoder:
    """The word nearest to the reflected vector, which may be the input. Confidence is a cosine."""

    network: MirrorNetwork
    attribute: int
    training: Training
    scale: float
    validation: tuple[float, float]

    def mirror(self, rows: Tensor) -> Mirror:
        numbers = torch.full(rows.shape[:-1], self.attribute)
        normal, point = self.network.mirror(self.scale * rows, numbers)
        return Mirror(normal, point / self.scale)

    def prepare(self, rows: Tensor) -> Tensor:
        return rows

    def decode(self, vectors: WordVectors, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        rows = vectors[words]
        cosines, nearest = top(vectors.cosines(self.mirror(rows).reflect(rows)), 10)
        return nearest, cosines

    def threshold(self, stability: float) -> float:
        return -1.0

    def quality(self, stability: float) -> tuple[float, float]:
        return self.validation

    def promise(self, vectors: WordVectors) -> Tensor:
        return torch.cat(
            [self.mirror(part).distance(part).abs() for part in vectors.matrix.split(2048)]
        )

    def state(self) -> tuple[PublishedState, dict[str, Tensor]]:
        saved = PublishedState(
            attribute=self.attribute,
            scale=self.scale,
            validation=self.validation,
            training=asdict(self.training),
        )
        return saved, self.network.state_dict()

    @classmethod
    def from_state(
        cls, method: str, saved: PublishedState, tensors: dict[str, Tensor]
    ) -> "PublishedDecoder":
        training = Training(**saved["training"])
        attributes, dim = tensors["attributes.weight"].shape
        with torch.device("meta"):
            network = MirrorNetwork(method, dim, attributes, training)
        network.load_state_dict(tensors, assign=True)
        network.requires_grad_(False)
        accuracy, stability = saved["validation"]
        return cls(network, saved["attribute"], training, saved["scale"], (accuracy, stability))
