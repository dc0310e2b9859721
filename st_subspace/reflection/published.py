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

_GLOVE_COORDINATE = 0.4  # the root mean square of GloVe's coordinates
_VALIDATIONS = 20  # per training run
_VALIDATION_INVARIANTS = 200

Network = TypeVar("Network", bound=nn.Module)


class Examples(NamedTuple):
    """One attribute's data. The validation pairs choose the step at which training stops."""

    pairs: list[Pair]
    validation: list[Pair]
    invariant: list[str]


def scale_of(vectors: WordVectors) -> float:
    """Return the factor that scales vectors to GloVe's size, for which the noise was chosen."""
    return _GLOVE_COORDINATE * vectors.matrix.shape[1] ** 0.5 / float(vectors.norms.mean())


def train(
    build: Callable[[], Network],
    vectors: WordVectors,
    attributes: Sequence[Examples],
    training: Training,
    seed: int,
    progress: bool,
) -> tuple[Network, list[tuple[float, float]]]:
    """Train the network that `build` makes, and return its best checkpoint with its scores.

    The network maps word vectors and attribute indices to vectors. The scores are the validation
    (accuracy, stability) of each attribute, and the best checkpoint has their highest sum.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    scale = scale_of(vectors)
    rows, validators = [], []
    for number, (pairs, validation, invariant) in enumerate(attributes):
        validation_count = min(_VALIDATION_INVARIANTS, len(invariant) // 2)
        training_count = round(
            2 * len(pairs) * training.invariant_share / (1 - training.invariant_share)
        )
        stay = [(word, word) for word in invariant[validation_count:][:training_count]]
        rows += [(word, target, number) for word, target in _both_ways(pairs) + stay]
        validators.append(_Validator(vectors, validation, invariant[:validation_count], number))
    words, targets, numbers = zip(*rows, strict=True)
    inputs, wanted = (scale * vectors[side].to(device) for side in (words, targets))
    attribute_numbers = torch.tensor(numbers, device=device)
    with seeded(seed, device):
        network = build().to(device)
        optimiser = torch.optim.Adam(network.parameters(), training.learning_rate, fused=True)
        best_scores, best_network = [(-1.0, -1.0)], network
        for step in trange(1, training.steps + 1, desc="Training", disable=not progress):
            batch = torch.randperm(len(inputs), device=device)[: training.batch_size]
            noisy = inputs[batch] + training.noise * torch.randn_like(inputs[batch])
            optimiser.zero_grad()
            moved = network(noisy, attribute_numbers[batch])
            nn.functional.mse_loss(moved, wanted[batch]).backward()
            optimiser.step()
            if (training.steps - step) % max(1, training.steps // _VALIDATIONS) == 0:
                scores = [validate(network, scale, device) for validate in validators]
                if _total(scores) >= _total(best_scores):
                    best_scores, best_network = scores, copy.deepcopy(network)
    return best_network.cpu().requires_grad_(False), best_scores


def _total(scores: list[tuple[float, float]]) -> float:
    """Return the sum of all attributes' accuracies and stabilities."""
    return sum(accuracy + stability for accuracy, stability in scores)


def _both_ways(pairs: list[Pair]) -> list[Pair]:
    """Return the pairs, followed by the same pairs reversed."""
    return pairs + [(second, first) for first, second in pairs]


class _Validator:
    """Measures a network's accuracy and stability on an attribute (Eq. 3.24 and 3.25).

    Accuracy is the share of the words in `pairs` that become their partners. Stability is the share
    of the `stay` words that remain themselves.
    """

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
        """Return the accuracy on validation pairs and the share of invariant words that stay."""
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
    """Decodes to the word nearest to the reflected vector, which may be the input itself.

    Its confidences are cosines. It has the same methods as `GatedDecoder`.
    """

    network: MirrorNetwork
    attribute: int
    training: Training
    scale: float
    validation: tuple[float, float]

    def mirror(self, rows: Tensor) -> Mirror:
        """Return the mirror for each word vector, in the vectors' original scale."""
        numbers = torch.full(rows.shape[:-1], self.attribute)
        normal, point = self.network.mirror(self.scale * rows, numbers)
        return Mirror(normal, point / self.scale)

    def prepare(self, rows: Tensor) -> Tensor:
        """Return the vectors unchanged, since the published models do not normalise them."""
        return rows

    def decode(self, vectors: WordVectors, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return the rows of the 10 words nearest to each reflection, and their cosines."""
        rows = vectors[words]
        cosines, nearest = top(vectors.cosines(self.mirror(rows).reflect(rows)), 10)
        return nearest, cosines

    def threshold(self, stability: float) -> float:
        """Return the lowest possible cosine, since the published models have no gate."""
        return -1.0

    def quality(self, stability: float) -> tuple[float, float]:
        """Return the validation accuracy and stability. The argument has no effect here."""
        return self.validation

    def promise(self, vectors: WordVectors) -> Tensor:
        """Return each vocabulary word's distance to its mirror. Distant words tend to flip."""
        return torch.cat(
            [self.mirror(part).distance(part).abs() for part in vectors.matrix.split(2048)]
        )

    def state(self) -> tuple[PublishedState, dict[str, Tensor]]:
        """Return what must be saved: the JSON content, and the network's weights."""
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
        """Rebuild a decoder from what `state` returned."""
        training = Training(**saved["training"])
        attributes, dim = tensors["attributes.weight"].shape
        with torch.device("meta"):
            network = MirrorNetwork(method, dim, attributes, training)
        network.load_state_dict(tensors, assign=True)
        network.requires_grad_(False)
        accuracy, stability = saved["validation"]
        return cls(network, saved["attribute"], training, saved["scale"], (accuracy, stability))
