"""Attribute transfer: accuracy and stability (Ishibashi 2023, section 3.5.1)."""

import random
import warnings

from st_subspace.benchmark import transfer_baselines as baselines
from st_subspace.benchmark.transfer_baselines import Transfer
from st_subspace.benchmark.word_data import SPLITS, AttributeData
from st_subspace.reflection import networks
from st_subspace.reflection.networks import Training
from st_subspace.reflection.pairs import Pair, oriented, usable_pairs
from st_subspace.reflection.published import Examples
from st_subspace.reflection.reflector import Reflector
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

_DIFFERENCES = ("diff", "diff+", "diff-", "mean-diff", "mean-diff+", "mean-diff-")
METHODS = ("gated", *networks.METHODS, "mlp", "transe", *_DIFFERENCES)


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
        return baselines.difference(vectors, own, sign or sides, mean=method.startswith("mean"))
    if method == "mlp":
        return baselines.mlp(vectors, [own], training, seed)[0]
    if method == "transe":
        return baselines.transe(vectors, own, training, seed)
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
