"""The fitters: from a user's word pairs to a frozen result."""

import random
from collections.abc import Iterable, Mapping
from functools import partial

import torch

from st_subspace.reflection.cross_validation import fit_decoder
from st_subspace.reflection.fitted import Fitted
from st_subspace.reflection.invariants import choose_invariants
from st_subspace.reflection.networks import METHODS, MirrorNetwork, Training
from st_subspace.reflection.pairs import GivenPairs, oriented, usable_pairs
from st_subspace.reflection.published import Examples, PublishedDecoder, scale_of, train
from st_subspace.words.encoding import QUICK, Models
from st_subspace.words.vectors import WordVectors


def fit_gated(
    pairs: GivenPairs,
    vectors: WordVectors | None,
    invariant: Iterable[str] | None,
    seed: int,
    progress: bool,
) -> tuple[Fitted, list[str]]:
    """The result, and those of the `invariant` words that could be used."""
    vectors = _vectors_or_default(vectors, "gated", progress)
    usable = oriented(usable_pairs(pairs, vectors), vectors)
    given, sample = choose_invariants(invariant, usable, vectors, seed)
    is_sampled = torch.arange(len(given) + len(sample)) >= len(given)
    decoder = fit_decoder(vectors, usable, given + sample, is_sampled, seed)
    return Fitted(vectors, decoder, usable), given


def fit_published(
    pairs: Mapping[str, GivenPairs],
    vectors: WordVectors | None,
    invariant: Mapping[str, Iterable[str] | None],
    validation: Mapping[str, GivenPairs | None],
    method: str,
    training: Training,
    seed: int,
    progress: bool,
) -> dict[str, Fitted]:
    """A result for each attribute. They share one network."""
    if method not in METHODS:
        raise ValueError(f"method must be 'gated' or one of {METHODS}, not {method!r}.")
    vectors = _vectors_or_default(vectors, method, progress)
    examples = []
    for name, values in pairs.items():
        usable = oriented(usable_pairs(values, vectors), vectors)
        if (own := validation.get(name)) is not None:
            held = usable_pairs(own, vectors)
        else:
            held = random.Random(seed).sample(usable, len(usable) // 5)
            usable = [pair for pair in usable if pair not in held]
        given, sample = choose_invariants(invariant.get(name), usable + held, vectors, seed)
        examples.append(Examples(usable, held, given + sample))

    build = partial(MirrorNetwork, method, vectors.matrix.shape[1], len(pairs), training)
    network, scores = train(build, vectors, examples, training, seed, progress)
    results = {}
    for number, name in enumerate(pairs):
        decoder = PublishedDecoder(network, number, training, scale_of(vectors), scores[number])
        results[name] = Fitted(vectors, decoder, examples[number].pairs)
    return results


def default_models(method: str) -> Models:
    """The published models have no judge to make up for a smaller space."""
    return QUICK if method == "gated" else None


def _vectors_or_default(vectors: WordVectors | None, method: str, progress: bool) -> WordVectors:
    if vectors is not None and not isinstance(vectors, WordVectors):
        raise TypeError("`vectors` must be WordVectors. Make them with WordVectors.from_model.")
    return vectors or WordVectors.from_model(default_models(method), show_progress_bar=progress)
