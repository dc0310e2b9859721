"""Score a whole vocabulary by how well each word fits some seed words.

A "kind" is a category, such as fruit, that is given by a list of seed words.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.subspace import Subspace
from st_subspace.texts import as_texts
from st_subspace.words.vocabulary import forms, lemmas, word_key

_SAMPLE_WORDS = 4096  # enough to estimate the mean and standard deviation of a kind's cosines

Kinds = Iterable[str] | Iterable[Iterable[str]]


class Settings(NamedTuple):
    """The two tuned constants of the "typical" method."""

    centring: float  # the share of the vocabulary's mean that is subtracted from the seeds' mean
    commonness: float  # the bonus for a tenfold frequency, in standard deviations of the cosines


# The settings for each set operation, where "" is none,
# were chosen on the train and validation sets.
SETTINGS = {"": Settings(0.5, 0.3), "union": Settings(0.5, 0.6), "intersection": Settings(0, 1.2)}


class Vocabulary(Protocol):
    """The parts of `WordVectors` that scoring needs."""

    matrix: Tensor
    norms: Tensor

    @property
    def centre(self) -> Tensor: ...
    @property
    def commonness(self) -> Tensor: ...
    def cosines(self, vectors: Tensor) -> Tensor:
        """Return the cosine of each vector with every word of the vocabulary."""
        ...


_METHODS_WITHOUT_OPERATIONS: dict[str, Callable[[Vocabulary, Tensor], Tensor]] = {
    "mean": lambda vectors, seeds: vectors.cosines(seeds.mean(0, keepdim=True))[0],
    "fuzzy-set": lambda vectors, seeds: vectors.cosines(seeds.amax(0, keepdim=True))[0],
    "nearest-word": lambda vectors, seeds: vectors.cosines(seeds).amax(0),
}
METHODS = ("typical", "mean", "soft-membership", "fuzzy-set", "nearest-word")


def score(
    vectors: Vocabulary,
    seeds: Tensor,
    method: str,
    union: Sequence[Tensor] = (),
    intersection: Sequence[Tensor] = (),
    without: Sequence[Tensor] = (),
) -> Tensor:
    """Return a score (words,) for how well each word of the vocabulary fits the `seeds`.

    `seeds`, and each kind in the other arguments, are vectors (seeds, dim). The `union` is applied
    first, then the `intersection`, and then `without`.
    """
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if method == "typical":
        return _typical_scores(vectors, [seeds, *union], intersection, without)
    if method == "soft-membership":
        space = _combined_span([seeds, *union], intersection, without)
        if not space.rank and (intersection or without):
            raise _empty_set_error()
        return space.membership(vectors.matrix, vectors.norms)
    if union or intersection or without:
        raise ValueError(f"The method {method!r} cannot express set operations. Leave it out.")
    return _METHODS_WITHOUT_OPERATIONS[method](vectors, seeds)


def _combined_span(
    union: Sequence[Tensor], intersection: Sequence[Tensor], without: Sequence[Tensor]
) -> Subspace:
    """Return the span of `union`, intersected with each `intersection` kind, minus `without`."""
    space = Subspace.span(torch.cat(list(union)))
    for seeds in intersection:
        space &= Subspace.span(seeds)
    for seeds in without:
        space -= Subspace.span(seeds)
    return space


def _empty_set_error() -> ValueError:
    return ValueError("Nothing is left of the set. Give more words, or fewer operations.")


def _typical_scores(
    vectors: Vocabulary,
    union: Sequence[Tensor],
    intersection: Sequence[Tensor],
    without: Sequence[Tensor],
) -> Tensor:
    """Return each word's cosine to the kinds' centred means, plus a bonus for common words."""
    operation = "union" if len(union) > 1 else ""
    settings = SETTINGS["intersection" if intersection else operation]
    if without:
        # A kind whose span lies entirely within that of `without` has nothing left.
        union = [seeds for seeds in union if _combined_span([seeds], (), without).rank]
        if not union or not all(
            _combined_span([seeds], (), without).rank for seeds in intersection
        ):
            raise _empty_set_error()
    queries = directions(vectors, [*union, *intersection], settings.centring)
    if without:
        complement = ~Subspace.span(torch.cat(list(without)))
        queries = complement.project(queries).to(queries)
    scores, spread = blend(vectors.cosines(queries), len(union))
    return scores.add_(vectors.commonness, alpha=settings.commonness * spread)


def directions(vectors: Vocabulary, kinds: Sequence[Tensor], centring: float) -> Tensor:
    """Return (kinds, dim): each kind's mean unit seed, less `centring` of the vocabulary's mean."""
    return torch.stack([normalize(seeds).mean(0) for seeds in kinds]) - centring * vectors.centre


def blend(cosines: Tensor, union_count: int) -> tuple[Tensor, float]:
    """Combine `cosines` (kinds, words) into a score for each word.

    A word's best cosine among the first `union_count` kinds is averaged with its cosines in the
    other kinds. The kinds are first scaled to a common mean and standard deviation, or the broadest
    would crowd out the rest. Returns the scores and that standard deviation.
    """
    sample = cosines[:, :: cosines.shape[1] // _SAMPLE_WORDS + 1]
    spreads, means = torch.std_mean(sample, dim=1, correction=0, keepdim=True)
    spread = float(spreads.mean())
    if len(cosines) == 1:
        return cosines[0], spread
    scaled = (cosines - means) * (spread / spreads.clamp_min(1e-6)) + means.mean()
    in_union = scaled[:union_count].amax(0, keepdim=True)
    return torch.cat([in_union, scaled[union_count:]]).mean(0), spread


def as_kinds(given: Kinds, name: str) -> list[list[str]]:
    """Return a list of words, or a list of such lists, as a list of lists. `name` is for errors."""
    items = [given] if isinstance(given, str) else list(given)
    words = [item for item in items if isinstance(item, str)]
    if words and len(words) == len(items):
        return [words]
    kinds = [as_texts(item, name) for item in items]
    if not all(kinds):
        raise ValueError(f"A list in `{name}=` is empty. Give at least one word for each kind.")
    return kinds


def inflections(word: str) -> set[str]:
    """Return the plurals, verb forms and degrees of an English word, or of a phrase's last word."""
    start, space, last = word_key(word).rpartition(" ")
    roots = {root for class_lemmas in lemmas(last).values() for root in class_lemmas}
    related = set(roots)
    for root in roots:
        related.update(*forms(root).values())
    if not roots:  # names and new words take the regular plural
        ending = "es" if last.endswith(("s", "x", "z", "ch", "sh")) else "s"
        related = {last + ending, last.removesuffix("s")}
    return {start + space + form for form in related}
