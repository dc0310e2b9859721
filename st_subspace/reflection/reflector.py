"""Learn an attribute from word pairs, and flip the words that have it."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, Self, overload

from torch import Tensor

from st_subspace.files.tables import Table
from st_subspace.files.word_pairs import (
    GivenPairs,
    Pair,
    Proposal,
    as_pairs,
    read_verdicts,
    write_proposals,
)
from st_subspace.geometry.mirror import Mirror
from st_subspace.geometry.tokens import ArrayLike, as_tensor
from st_subspace.reflection import decoding, storage
from st_subspace.reflection.decoding import Corrections, Counterpart
from st_subspace.reflection.fitting import Fitted, fit_gated, fit_published
from st_subspace.reflection.networks import METHODS, Training
from st_subspace.reflection.review import Report, propose, report_on
from st_subspace.saving.staging import PathLike
from st_subspace.texts import as_texts
from st_subspace.words.vectors import WordVectors

Direction = Literal["both", "forward", "backward"]


def check_direction(direction: str) -> None:
    if direction not in ("both", "forward", "backward"):
        raise ValueError(
            "direction must be 'both', 'forward' (from the pairs' first words to their second) or "
            f"'backward', not {direction!r}."
        )


class Reflector:
    """Flips a learned attribute of words, such as "king" to "queen", and leaves other words alone.

    Create it with `fit` or `from_pretrained`.

    Attributes:
        stability: The share of words without the attribute that should stay. A lower value flips
            more words, rightly and wrongly, and 0 flips every word.
        text_confidence: The confidence that a guess needs to be used in running text. Above 0, the
            guess must also flip back, and have the word classes of a fitted pair.
    """

    def __init__(
        self, fitted: Fitted, stability: float = 0.995, text_confidence: float = 0.0
    ) -> None:
        self.stability = stability
        self.text_confidence = text_confidence
        self._fitted = fitted
        self._corrections = Corrections(fitted.listed_pairs)

    @classmethod
    def fit(
        cls,
        pairs: GivenPairs,
        vectors: WordVectors | None = None,
        invariant: Iterable[str] | None = None,
        *,
        method: str = "gated",
        stability: float = 0.995,
        seed: int = 0,
        training: Training | None = None,
        validation: GivenPairs | None = None,
        show_progress_bar: bool = True,
    ) -> Self:
        """Learn an attribute from word pairs, and return a reflector that flips it.

        Args:
            pairs: From 5 to 20,000 pairs, such as ("king", "queen").
            vectors: The default is a small space that is quick to build, and for a published model
                the recommended one, `WordVectors.from_model()`.
            invariant: Words without the attribute. The default is a sample of the vocabulary.
            method: "gated", or a published model: "single", "parameterized" or "shared".
            stability: The share of words without the attribute that the gated method should keep.
            seed: Makes the sampling and the training repeatable.
            training: A published model's settings.
            validation: Pairs that choose when a published model stops. The default is a fifth
                of `pairs`.
        """
        if method != "gated":
            name = "only attribute"
            reflectors = cls.fit_joint(
                {name: pairs},
                vectors,
                {name: invariant},
                method=method,
                seed=seed,
                training=training,
                validation={name: validation},
                show_progress_bar=show_progress_bar,
            )
            return reflectors[name]
        if training is not None or validation is not None:
            raise ValueError(
                f"`training=` and `validation=` are for the methods {', '.join(METHODS)}."
            )
        _check_stability(stability)
        fitted, invariant_words = fit_gated(pairs, vectors, invariant, seed, show_progress_bar)
        reflector = cls(fitted, stability, decoding.TEXT_CONFIDENCE)
        for word in invariant_words:
            reflector.block(word)
        return reflector

    @classmethod
    def fit_joint(
        cls,
        pairs: Mapping[str, GivenPairs],
        vectors: WordVectors | None = None,
        invariant: Mapping[str, Iterable[str] | None] | None = None,
        *,
        method: str = "parameterized",
        seed: int = 0,
        training: Training | None = None,
        validation: Mapping[str, GivenPairs | None] | None = None,
        show_progress_bar: bool = True,
    ) -> dict[str, Self]:
        """Train a published network on several attributes, and return a reflector for each.

        `pairs`, `invariant` and `validation` map each attribute's name to the value that `fit`
        takes. The other arguments are those of `fit`.
        """
        results = fit_published(
            pairs,
            vectors,
            invariant or {},
            validation or {},
            method,
            training or Training(),
            seed,
            show_progress_bar,
        )
        return {name: cls(fitted) for name, fitted in results.items()}

    @property
    def vectors(self) -> WordVectors:
        """The word vectors that it was fitted on."""
        return self._fitted.vectors

    @property
    def pairs(self) -> list[Pair]:
        """The pairs that it was fitted on."""
        return self._fitted.pairs

    @property
    def method(self) -> str:
        """The name of the method that fitted it."""
        return self._fitted.method

    @property
    def listed_words(self) -> list[str]:
        """The words of the fitted and the pinned pairs."""
        pairs = self._corrections.pinned + self.pairs
        return list(dict.fromkeys(word for pair in pairs for word in pair))

    @property
    def stability(self) -> float:
        """The share of words without the attribute that should stay. It can be set."""
        return self._stability

    @stability.setter
    def stability(self, value: float) -> None:
        self._stability = _check_stability(value)

    @property
    def text_confidence(self) -> float:
        """The least confidence with which an augmenter uses a guess. It can be set."""
        return self._text_confidence

    @text_confidence.setter
    def text_confidence(self, value: float) -> None:
        if not 0 <= value <= 1:
            raise ValueError(f"text_confidence runs from 0 to 1, and {value} is outside that.")
        self._text_confidence = value

    @overload
    def transfer(self, words: str, direction: Direction = "both") -> str: ...  # type: ignore[overload-overlap]
    @overload
    def transfer(self, words: Iterable[str], direction: Direction = "both") -> list[str]: ...
    def transfer(
        self, words: str | Iterable[str], direction: Direction = "both"
    ) -> str | list[str]:
        """Return each word's counterpart, or the word itself if it has none.

        Args:
            words: A word, which gives a string, or several words, which give a list.
            direction: "forward" flips only words like the pairs' first words, and "backward" only
                words like their second words.
        """
        check_direction(direction)
        texts = as_texts(words, "words")
        flipped = []
        for word, counterpart in zip(texts, self.counterparts(texts), strict=True):
            if counterpart and direction in (
                "both",
                "forward" if counterpart.forward else "backward",
            ):
                flipped.append(counterpart.word)
            else:
                flipped.append(word)
        return flipped[0] if isinstance(words, str) else flipped

    def counterparts(
        self, words: Iterable[str], *, listed: bool = True, in_text: bool = False
    ) -> list[Counterpart | None]:
        """Return each word's `Counterpart` with its confidence, or None if the word stays.

        Args:
            words: The words to flip.
            listed: If false, the fitted and pinned pairs are not looked up, and the mirror answers.
            in_text: If true, a guess that fails the checks for running text gets a confidence of 0.
        """
        texts = as_texts(words, "words")
        if listed and self._corrections.reviewed:
            return decoding.listed_counterparts(self._fitted, self._corrections, texts)
        if in_text and self.text_confidence:
            ask = partial(self.counterparts, listed=listed)
            return decoding.checked_for_text(self._fitted, texts, ask)
        return decoding.counterparts(self._fitted, self._corrections, texts, self.stability, listed)

    def alternatives(self, word: str, top_k: int = 5) -> list[Counterpart]:
        """Return up to `top_k` candidates for a word, best first, however unsure they are."""
        by_word = decoding.candidates(self._fitted, self._corrections, [word], top_k, listed=True)
        return by_word[word]

    @overload
    def side(self, words: str) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def side(self, words: Iterable[str]) -> list[int]: ...
    def side(self, words: str | Iterable[str]) -> int | list[int]:
        """Return -1 for a word like the pairs' first words, 1 for the second, or 0 if it stays."""
        sides = []
        for counterpart in self.counterparts(words):
            if counterpart is None:
                sides.append(0)
            else:
                sides.append(-1 if counterpart.forward else 1)
        return sides[0] if isinstance(words, str) else sides

    def reflect(self, rows: ArrayLike) -> Tensor:
        """Return the mirror images of vectors. The gated method expects unit vectors."""
        vectors = as_tensor(rows).float()
        return self._fitted.decoder.mirror(vectors).reflect(vectors)

    def mirrors(self, words: Iterable[str]) -> Mirror:
        """Return the mirror's `normal` and `point`, for each word if the method has several."""
        return self._fitted.decoder.mirror(self._fitted.rows(words))

    def distance(self, words: Iterable[str]) -> Tensor:
        """Return the signed distance from each word's vector to its mirror."""
        rows = self._fitted.rows(words)
        return self._fitted.decoder.mirror(rows).distance(rows)

    def pin(self, first: str, second: str) -> None:
        """Make these two words always flip into each other."""
        self._corrections.pin(first, second)

    def block(self, word: str, partner: str | None = None) -> None:
        """Stop two words from flipping into each other, or a single word from any flip."""
        self._corrections.block([word, partner or word])

    def proposals(
        self, path: PathLike | None = None, top_k: int = 200, *, overwrite: bool = False
    ) -> list[Proposal]:
        """Return the listed pairs and the mirror's `top_k` most confident pairs, for review.

        With `path`, they are also written as a table that `review` reads. An existing file may hold
        a review, so it is replaced only with `overwrite`.
        """
        if path is not None and not overwrite and Path(path).exists():
            raise FileExistsError(
                f"{path} exists, and may hold your review. Choose another name, or replace it "
                "with `overwrite=True`."
            )
        rows = propose(self._fitted, self._corrections, self.stability, self.text_confidence, top_k)
        if path is not None:
            write_proposals(rows, path)
        return rows

    def review(self, kept: PathLike | GivenPairs) -> None:
        """Restrict flips to `kept`: a list of pairs, or the path of edited `proposals`."""
        if isinstance(kept, str | os.PathLike):
            self._corrections.review(*read_verdicts(Table(kept, Proposal._fields)))
        else:
            self._corrections.review(as_pairs(kept), [])

    def report(self, top_k: int = 20) -> Report:
        """Return the held-out accuracy and stability, and the `top_k` best new pairs."""
        return report_on(self._fitted, self._corrections, self.stability, top_k)

    def save_pretrained(self, folder: PathLike) -> None:
        """Save the reflector and its corrections to a folder.

        Vectors from hub models are rebuilt on loading, so only their recipe is saved.
        """
        saved = storage.Saved(self._fitted, self._corrections, self.stability, self.text_confidence)
        storage.write(folder, saved)

    @classmethod
    def from_pretrained(cls, folder: PathLike) -> Self:
        """Open a folder that `save_pretrained` or `st-subspace fit` wrote."""
        saved = storage.read(folder)
        reflector = cls(saved.fitted, saved.stability, saved.text_confidence)
        reflector._corrections = saved.corrections
        return reflector


def _check_stability(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"`stability=` is a share from 0 to 1, such as 0.995, not {value}.")
    return value
