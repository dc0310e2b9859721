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
_TRANSE_DIM = 200
_TRANSE_MARGIN = 5.0
_TRANSE_RATE = 1.0

_DIFFERENCES = ("diff", "diff+", "diff-", "mean-diff", "mean-diff+", "mean-diff-")
METHODS = ("gated", *networks.METHODS, "mlp", "transe", *_DIFFERENCES)


def _nearest(vectors: WordVectors, rows: Tensor) -> list[str]:
    """Return the word with the highest cosine to each row."""
    nearest = torch.cat([vectors.cosines(part).argmax(1) for part in rows.split(512)])
    return [vectors.words[row] for row in nearest.tolist()]


def difference(
    vectors: WordVectors, examples: Examples, sides: Mapping[str, int] | int, *, mean: bool
) -> Transfer:
    """Return a transfer that adds or subtracts the difference between paired words' vectors.

    With `mean` that is the mean difference, and otherwise that of the training pair which does best
    in validation. `sides` is each word's sign, or a single sign for all words.
    """

    def shifted(step: Tensor, words: Sequence[str]) -> list[str]:
        signs = [sides if isinstance(sides, int) else sides.get(word, 0) for word in words]
        return _nearest(vectors, vectors[words] + torch.tensor(signs)[:, None] * step)

    def correct_count(step: Tensor) -> int:
        words, targets = zip(
            *examples.validation, *(pair[::-1] for pair in examples.validation), strict=True
        )
        return sum(
            vectors.row(answer) == vectors.row(target)
            for answer, target in zip(shifted(step, words), targets, strict=True)
        )

    first, second = (vectors[side] for side in zip(*examples.pairs, strict=True))
    step = (first - second).mean(0) if mean else max(first - second, key=correct_count)
    return lambda words: shifted(step, words)


class _Perceptron(nn.Module):
    """Maps a word's vector and an attribute's index to the vector of the word's counterpart."""

    def __init__(self, dim: int, attributes: int, training: Training) -> None:
        super().__init__()
        self.attributes = nn.Embedding(attributes, dim)
        self.layers = perceptron(2 * dim, dim, training)

    def forward(self, rows: Tensor, attributes: Tensor) -> Tensor:
        return self.layers(torch.cat([rows, self.attributes(attributes)], dim=1))


def mlp(
    vectors: WordVectors, attributes: Sequence[Examples], training: Training, seed: int
) -> list[Transfer]:
    """Train an MLP to predict counterparts' vectors, and return a transfer for each attribute."""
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
    """Train TransE (Bordes et al. 2013) on projected word vectors, and return its transfer.

    It learns two projections and a label vector, so that head(word) + label ≈ tail(counterpart).
    """
    invariant_count = round(
        2 * len(examples.pairs) * training.invariant_share / (1 - training.invariant_share)
    )
    rows: list[Pair] = [*examples.pairs, *(pair[::-1] for pair in examples.pairs)]
    rows += [(word, word) for word in examples.invariant[:invariant_count]]
    sources, targets = (vectors[side] for side in zip(*rows, strict=True))
    with seeded(seed):
        head, tail = (nn.Linear(sources.shape[1], _TRANSE_DIM, bias=False) for _ in range(2))
        label = nn.Parameter(torch.randn(_TRANSE_DIM))

        def moved(rows: Tensor) -> Tensor:
            return normalize(head(rows)) + normalize(label, dim=0)

        optimiser = torch.optim.SGD([head.weight, tail.weight, label], _TRANSE_RATE)
        for _ in range(training.steps):
            batch = torch.randperm(len(sources))[: training.batch_size]
            wrong = vectors.matrix[torch.randint(len(vectors), batch.shape)]
            near, far = (
                (moved(sources[batch]) - normalize(tail(tails))).abs().sum(1)
                for tails in (targets[batch], wrong)
            )
            optimiser.zero_grad()
            (_TRANSE_MARGIN + near - far).relu().mean().backward()
            optimiser.step()

    @torch.no_grad()
    def transfer(words: list[str]) -> list[str]:
        tails = normalize(tail(vectors.matrix))
        nearest = [
            torch.cdist(part, tails, p=1).argmin(1) for part in moved(vectors[words]).split(256)
        ]
        return [vectors.words[row] for row in torch.cat(nearest).tolist()]

    return transfer


def _covered(vectors: WordVectors, word: str) -> bool:
    """Return whether the word has a vector, or an encoder can give it one."""
    return vectors.encoder is not None or word in vectors


def _pairs(vectors: WordVectors, data: AttributeData, *splits: str) -> list[Pair]:
    """Return the word pairs of these splits for which both words have vectors."""
    with warnings.catch_warnings(action="ignore"):  # the results count the missing words
        return usable_pairs([row for split in splits for row in data.examples[split]], vectors)


def examples(vectors: WordVectors, data: AttributeData, seed: int = 0) -> Examples:
    """Return the training pairs, validation pairs and invariant words that have vectors.

    Training pairs that point the opposite way from the rest are swapped, and the invariant words
    are shuffled with `seed`.
    """
    invariant = [word for word in data.invariant["train"] if _covered(vectors, word)]
    random.Random(seed).shuffle(invariant)
    pairs = oriented(_pairs(vectors, data, "train"), vectors)
    return Examples(pairs, _pairs(vectors, data, "validation"), invariant)


def fit(
    vectors: WordVectors,
    data: AttributeData,
    method: str,
    split: str,
    training: Training,
    seed: int = 0,
) -> Transfer:
    """Fit the method, and return a function that maps words to their counterparts.

    It learns from the training split. "gated" also learns from the validation split if `split` is a
    test split.
    """
    train_set = examples(vectors, data, seed)
    if method in _DIFFERENCES:
        known = oriented(train_set.pairs + _pairs(vectors, data, *SPLITS), vectors)
        sides = {word: sign for pair in known for word, sign in zip(pair, (-1, 1), strict=True)}
        sign = {"+": 1, "-": -1}.get(method[-1])
        return difference(vectors, train_set, sign or sides, mean=method.startswith("mean"))
    if method == "mlp":
        return mlp(vectors, [train_set], training, seed)[0]
    if method == "transe":
        return transe(vectors, train_set, training, seed)
    with warnings.catch_warnings(action="ignore"):
        if method != "gated":
            return Reflector.fit(
                train_set.pairs,
                vectors,
                train_set.invariant,
                method=method,
                seed=seed,
                training=training,
                validation=train_set.validation,
                show_progress_bar=False,
            ).transfer
        splits = ["train", "validation"] if split.startswith("test") else ["train"]
        invariant = [word for name in splits for word in data.invariant[name]]
        return Reflector.fit(_pairs(vectors, data, *splits), vectors, invariant, seed=seed).transfer


def evaluate(
    vectors: WordVectors, data: AttributeData, transfer: Transfer, split: str
) -> dict[str, float]:
    """Return the transfer's accuracy on the split, and the share of invariant words that it keeps.

    A word with no vector counts as wrong.
    """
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
