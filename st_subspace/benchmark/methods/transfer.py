"""Attribute transfer: accuracy and stability (Ishibashi 2023, section 3.5.1)."""

import random
import warnings
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from st_subspace.benchmark.data.words import SPLITS, AttributeData
from st_subspace.geometry.seeding import seeded
from st_subspace.reflection import networks
from st_subspace.reflection.examples import Pair, oriented, usable_pairs
from st_subspace.reflection.networks import Training, perceptron
from st_subspace.reflection.published import Examples, scale_of, train
from st_subspace.reflection.reflector import Reflector
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

Transfer = Callable[[list[str]], list[str]]
_TRANSE_DIM, _TRANSE_MARGIN, _TRANSE_RATE = 200, 5.0, 1.0

_DIFFERENCES = ("diff", "diff+", "diff-", "mean-diff", "mean-diff+", "mean-diff-")
METHODS = ("gated", *networks.METHODS, "mlp", "transe", *_DIFFERENCES)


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
    with seeded(seed):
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


def _covered(vectors: WordVectors, word: str) -> bool:
    return vectors.encoder is not None or word in vectors


def _pairs(vectors: WordVectors, data: AttributeData, *splits: str) -> list[Pair]:
    with warnings.catch_warnings(action="ignore"):  # the results count the missing words
        return usable_pairs([row for split in splits for row in data.examples[split]], vectors)


def examples(vectors: WordVectors, data: AttributeData, seed: int = 0) -> Examples:
    stay = [word for word in data.invariant["train"] if _covered(vectors, word)]
    random.Random(seed).shuffle(stay)
    pairs = oriented(_pairs(vectors, data, "train"), vectors)
    return Examples(pairs, _pairs(vectors, data, "validation"), stay)


def fit(
    vectors: WordVectors,
    data: AttributeData,
    method: str,
    split: str,
    training: Training,
    seed: int = 0,
) -> Transfer:
    """Learn from the splits before `split`."""
    own = examples(vectors, data, seed)
    if method in _DIFFERENCES:
        known = oriented(own.pairs + _pairs(vectors, data, *SPLITS), vectors)
        sides = {word: sign for pair in known for word, sign in zip(pair, (-1, 1), strict=True)}
        sign = {"+": 1, "-": -1}.get(method[-1])
        return difference(vectors, own, sign or sides, mean=method.startswith("mean"))
    if method == "mlp":
        return mlp(vectors, [own], training, seed)[0]
    if method == "transe":
        return transe(vectors, own, training, seed)
    with warnings.catch_warnings(action="ignore"):
        if method != "gated":
            return Reflector.fit(
                own.pairs,
                vectors,
                own.invariant,
                method=method,
                seed=seed,
                training=training,
                validation=own.validation,
                show_progress_bar=False,
            ).transfer
        splits = ["train", "validation"] if split.startswith("test") else ["train"]
        stay = [word for name in splits for word in data.invariant[name]]
        return Reflector.fit(_pairs(vectors, data, *splits), vectors, stay, seed=seed).transfer


def evaluate(
    vectors: WordVectors, data: AttributeData, transfer: Transfer, split: str
) -> dict[str, float]:
    """A word with no vector counts as wrong."""
    if split not in data.examples:
        raise ValueError(f"There is no split {split!r}. Choose from {', '.join(data.examples)}.")
    moving = data.examples[split]
    staying = [(word, [word]) for word in data.invariant[split.removesuffix("_unseen")]]
    words = [word for word, _ in moving + staying if _covered(vectors, word)]
    answers = dict(zip(words, map(word_key, transfer(words)), strict=True))
    accuracy, stability = (
        sum(answers.get(word) in set(map(word_key, targets)) for word, targets in rows)
        / max(1, len(rows))
        for rows in (moving, staying)
    )
    missing = len(moving) + len(staying) - len(words)
    return {
        "accuracy": accuracy,
        "stability": stability,
        "words": len(moving),
        "missing_words": missing,
    }
