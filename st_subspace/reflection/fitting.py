"""The fitters: from a user's word pairs to a frozen result."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from torch import Tensor

from st_subspace.files.word_pairs import GivenPairs, Pair
from st_subspace.reflection.examples import choose_invariants, oriented, usable_pairs
from st_subspace.reflection.gated import GatedDecoder, fit_decoder
from st_subspace.reflection.networks import METHODS, MirrorNetwork, Training
from st_subspace.reflection.published import Examples, PublishedDecoder, scale_of, train
from st_subspace.words.encoder import QUICK, Models
from st_subspace.words.vectors import WordVectors

Decoder = GatedDecoder | PublishedDecoder


@dataclass(frozen=True, eq=False)
class Fitted:
    """The result of a fit. What a user changes afterwards is in `Corrections`."""

    vectors: WordVectors
    decoder: Decoder
    pairs: list[Pair]

    @property
    def method(self) -> str:
        return "gated" if isinstance(self.decoder, GatedDecoder) else self.decoder.network.method

    @property
    def listed_pairs(self) -> list[Pair]:
        """The pairs that flip by lookup. A published model has none, and always decodes."""
        return self.pairs if self.method == "gated" else []

    @cached_property
    def axis(self) -> Tensor:
        """The direction from the pairs' first words to their second words, as (dim,)."""
        if isinstance(self.decoder, GatedDecoder):
            return self.decoder.evidence.mirror.normal
        first, second = (self.vectors[side] for side in zip(*self.pairs, strict=True))
        return (second - first).mean(0)

    @cached_property
    def joins_with_underscores(self) -> bool:
        """Whether any training pair has an underscore, as in "police_officer"."""
        return any("_" in word for pair in self.pairs for word in pair)

    @cached_property
    def keeps_case(self) -> bool:
        """Whether the two words of every pair begin in the same letter case."""
        return all(first[0].isupper() == second[0].isupper() for first, second in self.pairs)

    def rows(self, words: Iterable[str]) -> Tensor:
        """Return the words' vectors (words, dim), scaled as the mirror expects them."""
        return self.decoder.prepare(self.vectors[words])


def fit_gated(
    pairs: GivenPairs,
    vectors: WordVectors | None,
    invariant: Iterable[str] | None,
    seed: int,
    progress: bool,
) -> tuple[Fitted, list[str]]:
    """Fit the default method, and return it with the usable words among `invariant`."""
    vectors = _vectors_or_default(vectors, "gated", progress)
    usable = oriented(usable_pairs(pairs, vectors), vectors)
    user_words, sample = choose_invariants(invariant, usable, vectors, seed)
    decoder = fit_decoder(vectors, usable, user_words, sample, seed)
    return Fitted(vectors, decoder, usable), user_words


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
    """Train one of the thesis's networks on all attributes, and return a result for each.

    An attribute without `validation` pairs has a fifth of its pairs held out instead.
    """
    if method not in METHODS:
        raise ValueError(f"`method=` must be 'gated' or one of {METHODS}, not {method!r}.")
    vectors = _vectors_or_default(vectors, method, progress)
    examples = []
    for name, values in pairs.items():
        usable = oriented(usable_pairs(values, vectors), vectors)
        validation_pairs = validation.get(name)
        if validation_pairs is not None:
            held_out = usable_pairs(validation_pairs, vectors)
        else:
            held_out = random.Random(seed).sample(usable, len(usable) // 5)
            usable = [pair for pair in usable if pair not in held_out]
        user_words, sample = choose_invariants(
            invariant.get(name), usable + held_out, vectors, seed
        )
        examples.append(Examples(usable, held_out, user_words + sample))

    build = partial(MirrorNetwork, method, vectors.matrix.shape[1], len(pairs), training)
    network, scores = train(build, vectors, examples, training, seed, progress)
    results = {}
    for number, name in enumerate(pairs):
        decoder = PublishedDecoder(network, number, training, scale_of(vectors), scores[number])
        results[name] = Fitted(vectors, decoder, examples[number].pairs)
    return results


def default_models(method: str) -> Models:
    """Return the `models` argument of `WordVectors.from_model` for a method's default vectors.

    The gated method uses a small, quick space, because its judge makes up for weaker vectors. The
    published methods have no judge, and get None, which means the recommended space.
    """
    return QUICK if method == "gated" else None


def _vectors_or_default(vectors: WordVectors | None, method: str, progress: bool) -> WordVectors:
    if vectors is not None and not isinstance(vectors, WordVectors):
        raise TypeError("`vectors` must be WordVectors. Make them with WordVectors.from_model.")
    return vectors or WordVectors.from_model(default_models(method), show_progress_bar=progress)
