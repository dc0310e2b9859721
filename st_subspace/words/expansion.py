"""Ways to score a whole vocabulary by how well each word fits some seeds."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.subspace import Subspace
from st_subspace.texts import as_texts
from st_subspace.words.vocabulary import forms, lemmas, word_key

_WORDS_FOR_A_SPREAD = 4096

Kinds = Iterable[str] | Iterable[Iterable[str]]


class Settings(NamedTuple):
    centring: float  # the share of the vocabulary's mean that is taken from the seeds' mean
    commonness: float  # standard deviations of cosine for a tenfold frequency


# By operation. `python -m eval.words.sets --choose` finds them on the train and validation sets.
SETTINGS = {"": Settings(0.5, 0.3), "union": Settings(0.5, 0.6), "intersection": Settings(0, 1.2)}


class Vocabulary(Protocol):
    """What the methods need of `WordVectors`."""

    matrix: Tensor
    norms: Tensor

    @property
    def centre(self) -> Tensor: ...
    @property
    def commonness(self) -> Tensor: ...
    def cosines(self, vectors: Tensor) -> Tensor: ...


_ONE_KIND: dict[str, Callable[[Vocabulary, Tensor], Tensor]] = {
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
    """(words,) from the vectors (n, dim) of each kind. Operations apply in the order above."""
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if method == "typical":
        return _typical(vectors, [seeds, *union], intersection, without)
    if method == "soft-membership":
        space = _space([seeds, *union], intersection, without)
        if not space.rank and (intersection or without):
            raise _nothing_left()
        return space.membership(vectors.matrix, vectors.norms)
    if union or intersection or without:
        raise ValueError(f"The method {method!r} cannot express set operations. Leave it out.")
    return _ONE_KIND[method](vectors, seeds)


def _space(
    joined: Sequence[Tensor], shared: Sequence[Tensor], without: Sequence[Tensor]
) -> Subspace:
    space = Subspace.span(torch.cat(list(joined)))
    for seeds in shared:
        space &= Subspace.span(seeds)
    for seeds in without:
        space -= Subspace.span(seeds)
    return space


def _nothing_left() -> ValueError:
    return ValueError("Nothing is left of the set. Give more words, or fewer operations.")


def _typical(
    vectors: Vocabulary,
    joined: Sequence[Tensor],
    shared: Sequence[Tensor],
    without: Sequence[Tensor],
) -> Tensor:
    """Cosine to what sets each kind apart from all words, with a nudge towards common words."""
    operation = "union" if len(joined) > 1 else ""
    settings = SETTINGS["intersection" if shared else operation]
    if without:
        joined = [seeds for seeds in joined if _space([seeds], (), without).rank]
        if not joined or not all(_space([seeds], (), without).rank for seeds in shared):
            raise _nothing_left()
    queries = directions(vectors, [*joined, *shared], settings.centring)
    if without:
        rest = ~Subspace.span(torch.cat(list(without)))
        queries = rest.project(queries).to(queries)
    scores, spread = blend(vectors.cosines(queries), len(joined))
    return scores.add_(vectors.commonness, alpha=settings.commonness * spread)


def directions(vectors: Vocabulary, kinds: Sequence[Tensor], centring: float) -> Tensor:
    """(kinds, dim): what the seeds of each kind have in common."""
    return torch.stack([normalize(seeds).mean(0) for seeds in kinds]) - centring * vectors.centre


def blend(cosines: Tensor, joined: int) -> tuple[Tensor, float]:
    """One score a word from `cosines` (kinds, words), and the spread of a kind's cosines.

    A word takes its best cosine in the first `joined` kinds, averaged with those in the others.
    Each kind is first brought to one scale, or the broadest would crowd out the rest.
    """
    sample = cosines[:, :: cosines.shape[1] // _WORDS_FOR_A_SPREAD + 1]
    spreads, means = torch.std_mean(sample, dim=1, correction=0, keepdim=True)
    spread = float(spreads.mean())
    if len(cosines) == 1:
        return cosines[0], spread
    scaled = (cosines - means) * (spread / spreads.clamp_min(1e-6)) + means.mean()
    in_union = scaled[:joined].amax(0, keepdim=True)
    return torch.cat([in_union, scaled[joined:]]).mean(0), spread


def as_kinds(given: Kinds, name: str) -> list[list[str]]:
    """The words of one kind, or a list of such lists, as a list of lists."""
    items = [given] if isinstance(given, str) else list(given)
    words = [item for item in items if isinstance(item, str)]
    if words and len(words) == len(items):
        return [words]
    kinds = [as_texts(item, name) for item in items]
    if not all(kinds):
        raise ValueError(f"A list in `{name}=` is empty. Give at least one word for each kind.")
    return kinds


def inflections(word: str) -> set[str]:
    """The plurals, verb forms and degrees of an English word, or of a phrase's last word."""
    start, space, last = word_key(word).rpartition(" ")
    roots = {root for found in lemmas(last).values() for root in found}
    related = roots | {form for root in roots for found in forms(root).values() for form in found}
    if not roots:  # names and new words take the regular plural
        ending = "es" if last.endswith(("s", "x", "z", "ch", "sh")) else "s"
        related = {last + ending, last.removesuffix("s")}
    return {start + space + form for form in related}
