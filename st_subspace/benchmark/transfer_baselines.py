"""The thesis's baselines for attribute transfer (section 3.5.2). Each maps words to words."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from st_subspace.reflection.networks import Training, perceptron
from st_subspace.reflection.pairs import Pair
from st_subspace.reflection.published import Examples, scale_of, train
from st_subspace.words.vectors import WordVectors

Transfer = Callable[[list[str]], list[str]]
_TRANSE_DIM, _TRANSE_MARGIN, _TRANSE_RATE = 200, 5.0, 1.0


def _nearest(vectors: WordVectors, rows: Tensor) -> list[str]:
    found = torch.cat([vectors.cosines(part).argmax(1) for part in rows.split(512)])
    return [vectors.words[row] for row in found.tolist()]


def difference(
    vectors: WordVectors, examples: Examples, sides: Mapping[str, int] | int, *, mean: bool
) -> Transfer:
    """Add a difference vector: the mean one, or the training pair's that does best in validation.

    `sides` is the sign for each word, which is explicit knowledge, or one sign for all words.
    """

    def shifted(step: Tensor, words: Sequence[str]) -> list[str]:
        signs = [sides if isinstance(sides, int) else sides.get(word, 0) for word in words]
        return _nearest(vectors, vectors[words] + torch.tensor(signs)[:, None] * step)

    def hits(step: Tensor) -> int:
        words, targets = zip(
            *examples.validation, *(p[::-1] for p in examples.validation), strict=True
        )
        return sum(
            vectors.row(a) == vectors.row(b)
            for a, b in zip(shifted(step, words), targets, strict=True)
        )

    first, second = (vectors[side] for side in zip(*examples.pairs, strict=True))
    step = (first - second).mean(0) if mean else max(first - second, key=hits)
    return lambda words: shifted(step, words)


class _Perceptron(nn.Module):
    def __init__(self, dim: int, attributes: int, training: Training) -> None:
        super().__init__()
        self.attributes, self.layers = (
            nn.Embedding(attributes, dim),
            perceptron(2 * dim, dim, training),
        )

    def forward(self, rows: Tensor, attributes: Tensor) -> Tensor:
        return self.layers(torch.cat([rows, self.attributes(attributes)], dim=1))


def mlp(
    vectors: WordVectors, attributes: Sequence[Examples], training: Training, seed: int
) -> list[Transfer]:
    """A network that outputs the target's vector, trained as the mirrors are."""
    dim, scale = vectors.matrix.shape[1], scale_of(vectors)
    network, _ = train(
        lambda: _Perceptron(dim, len(attributes), training),
        vectors,
        attributes,
        training,
        seed,
        False,
    )

    def transfer(number: int) -> Transfer:
        return lambda words: _nearest(
            vectors, network(scale * vectors[words], torch.full((len(words),), number))
        )

    return list(map(transfer, range(len(attributes))))


def transe(vectors: WordVectors, examples: Examples, training: Training, seed: int) -> Transfer:
    """TransE (Bordes et al. 2013) on projected word vectors: W_head x + l ≈ W_tail t."""
    count = round(
        2 * len(examples.pairs) * training.invariant_share / (1 - training.invariant_share)
    )
    rows: list[Pair] = [*examples.pairs, *(pair[::-1] for pair in examples.pairs)]
    rows += [(word, word) for word in examples.invariant[:count]]
    x, t = (vectors[side] for side in zip(*rows, strict=True))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        head, tail = (nn.Linear(x.shape[1], _TRANSE_DIM, bias=False) for _ in range(2))
        label = nn.Parameter(torch.randn(_TRANSE_DIM))

        def moved(rows: Tensor) -> Tensor:
            return normalize(head(rows)) + normalize(label, dim=0)

        optimiser = torch.optim.SGD([head.weight, tail.weight, label], _TRANSE_RATE)
        for _ in range(training.steps):
            batch = torch.randperm(len(x))[: training.batch_size]
            wrong = vectors.matrix[torch.randint(len(vectors), batch.shape)]
            near, far = (
                (moved(x[batch]) - normalize(tail(y))).abs().sum(1) for y in (t[batch], wrong)
            )
            optimiser.zero_grad()
            (_TRANSE_MARGIN + near - far).relu().mean().backward()
            optimiser.step()

    @torch.no_grad()
    def transfer(words: list[str]) -> list[str]:
        tails = normalize(tail(vectors.matrix))
        found = [
            torch.cdist(part, tails, p=1).argmin(1) for part in moved(vectors[words]).split(256)
        ]
        return [vectors.words[row] for row in torch.cat(found).tolist()]

    return transfer
