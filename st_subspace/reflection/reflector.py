"""Learn an attribute from word pairs, and flip the words that have it."""

import random
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, overload

import torch
from safetensors.torch import save_file
from torch import Tensor

from st_subspace.files.folders import FolderFormat, read_tensors
from st_subspace.files.staging import PathLike
from st_subspace.geometry.mirror import Mirror
from st_subspace.geometry.tokens import ArrayLike, as_tensor
from st_subspace.reflection.gated import GatedDecoder, fit_gated
from st_subspace.reflection.invariants import choose_invariants
from st_subspace.reflection.networks import METHODS, MirrorNetwork, Training
from st_subspace.reflection.pairs import Pair, oriented, usable_pairs
from st_subspace.reflection.published import Examples, PublishedDecoder, scale_of, train
from st_subspace.reflection.report import Report
from st_subspace.texts import as_texts, copy_case
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

Direction = Literal["both", "forward", "backward"]
_FORMAT = FolderFormat("reflector.json", version=1)
_TENSORS = "reflector.safetensors"
_WORDS_AT_ONCE = 512


class Counterpart(NamedTuple):
    """`forward` is true if the input is on the side of the pairs' first words."""

    word: str
    confidence: float
    forward: bool
    source: Literal["listed", "mirror"]


def check_direction(direction: str) -> None:
    if direction not in ("both", "forward", "backward"):
        raise ValueError(
            "direction must be 'both', 'forward' (from the pairs' first words to their second) or "
            f"'backward', not {direction!r}."
        )


class Reflector:
    """Make one with `fit` or `from_pretrained`.

    `stability` is the one setting: the share of words without the attribute that should stay. A
    lower value flips more words, rightly and wrongly, and 0 flips every word.
    """

    def __init__(
        self,
        vectors: WordVectors,
        decoder: GatedDecoder | PublishedDecoder,
        pairs: list[Pair],
        stability: float = 0.995,
    ) -> None:
        self.vectors, self.pairs, self.stability = vectors, pairs, stability
        self._decoder = decoder
        self._listed: dict[str, list[Counterpart]] = {}
        self._pinned: list[Pair] = []
        self._blocked: set[frozenset[str]] = set()
        self._joiner = "_" if any("_" in word for pair in pairs for word in pair) else None
        self._same_case = all(a[0].isupper() == b[0].isupper() for a, b in pairs)
        # The published models answer from the mirror alone, also for their training words.
        for pair in reversed(pairs) if self.method == "gated" else ():
            self._list(*pair)

    @classmethod
    def fit(
        cls,
        pairs: Iterable[Any],
        vectors: WordVectors | None = None,
        invariant: Iterable[str] | None = None,
        *,
        method: str = "gated",
        stability: float = 0.995,
        seed: int = 0,
        training: Training | None = None,
        validation: Iterable[Any] | None = None,
        show_progress_bar: bool = True,
    ) -> Self:
        """Learn from pairs such as ("king", "queen").

        Args:
            vectors: The default is the recommended space.
            invariant: Words without the attribute. The default is a sample of the vocabulary.
            method: "gated", or a published model: "single", "parameterized" or "shared".
            training: A published model's settings.
            validation: Pairs that choose when a published model stops. The default is a fifth
                of `pairs`.
        """
        if method != "gated":
            options: dict[str, Any] = {"method": method, "seed": seed, "training": training}
            options |= {"validation": {"": validation}, "show_progress_bar": show_progress_bar}
            return cls.fit_joint({"": pairs}, vectors, {"": invariant}, **options)[""]
        if training is not None or validation is not None:
            raise ValueError(f"training and validation are for the methods {', '.join(METHODS)}.")
        _check_stability(stability)
        vectors = _vectors_or_default(vectors, show_progress_bar)
        usable = oriented(usable_pairs(pairs, vectors), vectors)
        given, sample = choose_invariants(invariant, usable, vectors, seed)
        sampled = torch.arange(len(given) + len(sample)) >= len(given)
        decoder = fit_gated(vectors, usable, given + sample, sampled, seed)
        reflector = cls(vectors, decoder, usable, stability)
        for word in given:
            reflector.block(word)
        return reflector

    @classmethod
    def fit_joint(
        cls,
        pairs: Mapping[str, Iterable[Any]],
        vectors: WordVectors | None = None,
        invariant: Mapping[str, Iterable[str] | None] | None = None,
        *,
        method: str = "parameterized",
        seed: int = 0,
        training: Training | None = None,
        validation: Mapping[str, Iterable[Any] | None] | None = None,
        show_progress_bar: bool = True,
    ) -> dict[str, Self]:
        """Train one published model on several attributes: `fit`'s arguments, by attribute."""
        if method not in METHODS:
            raise ValueError(f"method must be 'gated' or one of {METHODS}, not {method!r}.")
        vectors, training = _vectors_or_default(vectors, show_progress_bar), training or Training()
        examples = []
        for name, values in pairs.items():
            usable = oriented(usable_pairs(values, vectors), vectors)
            if (own := (validation or {}).get(name)) is not None:
                held = usable_pairs(own, vectors)
            else:
                held = random.Random(seed).sample(usable, len(usable) // 5)
                usable = [pair for pair in usable if pair not in held]
            given, sample = choose_invariants(
                (invariant or {}).get(name), usable + held, vectors, seed
            )
            examples.append(Examples(usable, held, given + sample))
        build = partial(MirrorNetwork, method, vectors.matrix.shape[1], len(pairs), training)
        network, scores = train(build, vectors, examples, training, seed, show_progress_bar)
        scale = scale_of(vectors)
        return {
            name: cls(
                vectors, PublishedDecoder(network, n, training, scale, scores[n]), examples[n].pairs
            )
            for n, name in enumerate(pairs)
        }

    @property
    def method(self) -> str:
        return "gated" if isinstance(self._decoder, GatedDecoder) else self._decoder.network.method

    @property
    def listed_words(self) -> list[str]:
        """The words of the fitted and the pinned pairs."""
        return list(dict.fromkeys(word for pair in self._pinned + self.pairs for word in pair))

    @property
    def stability(self) -> float:
        return self._stability

    @stability.setter
    def stability(self, value: float) -> None:
        self._stability = _check_stability(value)

    @overload
    def transfer(self, words: str, direction: Direction = "both") -> str: ...  # type: ignore[overload-overlap]
    @overload
    def transfer(self, words: Iterable[str], direction: Direction = "both") -> list[str]: ...
    def transfer(self, words: str | Iterable[str], direction: Direction = "both") -> Any:
        """Each word's counterpart, or the word itself if it lacks the attribute or a vector."""
        check_direction(direction)
        texts = as_texts(words, "words")
        flipped = [
            found.word
            if found and direction != ("backward" if found.forward else "forward")
            else word
            for word, found in zip(texts, self.counterparts(texts), strict=True)
        ]
        return flipped[0] if isinstance(words, str) else flipped

    def counterparts(
        self, words: Iterable[str], *, listed: bool = True
    ) -> list[Counterpart | None]:
        """What `transfer` decides, with confidences. `listed=False` asks the mirror alone."""
        texts, threshold = as_texts(words, "words"), self._decoder.threshold(self.stability)
        ranked = self._ranked(list(dict.fromkeys(texts)), 1, listed)
        best = ((word, next(iter(ranked[word]), None)) for word in texts)
        return [
            found
            if found
            and (found.source == "listed" or found.confidence > threshold)
            and word_key(found.word) != word_key(word)
            else None
            for word, found in best
        ]

    def alternatives(self, word: str, top_k: int = 5) -> list[Counterpart]:
        """Candidates for one word, best first, also those that are too unsure to be used."""
        return self._ranked([word], top_k, listed=True)[word]

    def side(self, words: str | Iterable[str]) -> Any:
        """-1 for a word like the pairs' first, 1 for one like their second, and 0 if it stays."""
        sides = [
            0 if not found else -1 if found.forward else 1 for found in self.counterparts(words)
        ]
        return sides[0] if isinstance(words, str) else sides

    def reflect(self, rows: ArrayLike) -> Tensor:
        """The mirror images of vectors. The default's mirror lies among unit vectors."""
        vectors = as_tensor(rows).float()
        return self._decoder.mirror(vectors).reflect(vectors)

    def mirrors(self, words: Iterable[str]) -> Mirror:
        """The `normal` and a `point` of the mirror, or of each word's if it is parameterized."""
        return self._decoder.mirror(self._decoder.prepare(self.vectors[words]))

    def distance(self, words: Iterable[str]) -> Tensor:
        """The signed distance of each word to its mirror."""
        rows = self._decoder.prepare(self.vectors[words])
        return self._decoder.mirror(rows).distance(rows)

    def pin(self, first: str, second: str) -> None:
        """Always flip these two into each other."""
        keys = word_key(first), word_key(second)
        if "" in keys or keys[0] == keys[1]:
            raise ValueError(f"A pair needs two different words, not {first!r} and {second!r}.")
        self._blocked -= {frozenset(keys), frozenset(keys[:1]), frozenset(keys[1:])}
        self._pinned.append((first, second))
        self._list(first, second)

    def block(self, word: str, partner: str | None = None) -> None:
        """Never flip these two into each other. With no partner, never change or give `word`."""
        self._blocked.add(frozenset(map(word_key, [word, partner or word])))

    def report(self, top_k: int = 20) -> Report:
        """Held-out accuracy and stability at the present setting, and the surest new pairs."""
        promising = self._decoder.promise(self.vectors).argsort(descending=True)
        words = [self.vectors.words[row] for row in promising[: 2 * len(self.pairs) + 20 * top_k]]
        known = set(map(word_key, self.listed_words))
        found = [(c, word) for word, c in zip(words, self.counterparts(words), strict=True) if c]
        new = []
        for (partner, confidence, forward, _), word in sorted(
            found, key=lambda f: -f[0].confidence
        ):
            if known.isdisjoint(keys := {word_key(word), word_key(partner)}):
                new.append((word, partner, confidence) if forward else (partner, word, confidence))
                known |= keys
        accuracy, stability = self._decoder.quality(self.stability)
        return Report(
            len(self.pairs), accuracy, stability, self._decoder.quality(0)[0], new[:top_k]
        )

    def save_pretrained(self, folder: PathLike) -> None:
        """Vectors from hub models are saved as their recipe, and others whole."""
        decoder, tensors = self._decoder.state()
        content = {"method": self.method, "stability": self.stability, "pairs": self.pairs}
        content |= {"pinned": self._pinned, "blocked": sorted(map(sorted, self._blocked))}
        with _FORMAT.saving(folder, content | {"decoder": decoder}) as draft:
            self.vectors.save_pretrained(draft, matrix=False)
            save_file({name: t.contiguous() for name, t in tensors.items()}, draft / _TENSORS)

    @classmethod
    def from_pretrained(cls, folder: PathLike) -> Self:
        saved = _FORMAT.open(folder)
        method, state = saved["method"], (saved["decoder"], read_tensors(Path(folder, _TENSORS)))
        load: Any = (
            GatedDecoder.from_state
            if method == "gated"
            else partial(PublishedDecoder.from_state, method)
        )
        pairs = [(first, second) for first, second in saved["pairs"]]
        reflector = cls(WordVectors.load(folder), load(*state), pairs, saved["stability"])
        for pair in saved["pinned"]:
            reflector.pin(*pair)
        reflector._blocked = set(map(frozenset, saved["blocked"]))
        return reflector

    def _list(self, first: str, second: str) -> None:
        for word, partner, forward in ((first, second, True), (second, first, False)):
            listed = self._listed.setdefault(word_key(word), [])
            listed.insert(0, Counterpart(partner, 1.0, forward, "listed"))

    def _allows(self, word: str, partner: str) -> bool:
        a, b = word_key(word), word_key(partner)
        return self._blocked.isdisjoint(map(frozenset, ([a], [b], [a, b])))

    def _ranked(self, words: list[str], count: int, listed: bool) -> dict[str, list[Counterpart]]:
        ranked = {
            word: [
                c
                for c in self._listed.get(word_key(word), [])
                if listed and self._allows(word, c.word)
            ]
            for word in words
        }
        covered = self.vectors.encoder is not None
        asked = [
            w
            for w in words
            if len(ranked[w]) < count and word_key(w) and (covered or w in self.vectors)
        ]
        for start in range(0, len(asked), _WORDS_AT_ONCE):
            batch = asked[start : start + _WORDS_AT_ONCE]
            rows, confidences = self._decoder.decode(self.vectors, batch)
            for word, *found in zip(batch, rows.tolist(), confidences.tolist(), strict=True):
                for row, confidence in zip(*found, strict=True):
                    partner = self.vectors.words[row]
                    fresh = all(word_key(c.word) != word_key(partner) for c in ranked[word])
                    if row >= 0 and fresh and self._allows(word, partner):
                        ranked[word].append(Counterpart(partner, confidence, True, "mirror"))
                    if len(ranked[word]) == count:
                        break
            self._set_sides(batch, ranked)
        return {
            w: [c._replace(word=self._styled(w, c.word)) for c in ranked[w][:count]] for w in words
        }

    def _set_sides(self, words: list[str], ranked: dict[str, list[Counterpart]]) -> None:
        """A pair's sides are surer than one word's: what matters is the step between the two."""
        places = [
            (n, k)
            for n, w in enumerate(words)
            for k, c in enumerate(ranked[w])
            if c.source == "mirror"
        ]
        if not places:
            return
        x = self._decoder.prepare(self.vectors[words])[[n for n, _ in places]]
        y = self._decoder.prepare(self.vectors[[ranked[words[n]][k].word for n, k in places]])
        for (n, k), forward in zip(places, ((y - x) @ self._axis > 0).tolist(), strict=True):
            ranked[words[n]][k] = ranked[words[n]][k]._replace(forward=forward)

    @cached_property
    def _axis(self) -> Tensor:
        if isinstance(self._decoder, GatedDecoder):
            return self._decoder.evidence.mirror.normal
        first, second = (self.vectors[side] for side in zip(*self.pairs, strict=True))
        return (second - first).mean(0)

    def _styled(self, word: str, partner: str) -> str:
        """The partner, written in the input's manner."""
        if joiner := "_" if "_" in word else " " if " " in word else self._joiner:
            partner = partner.replace(" ", joiner).replace("_", joiner)
        row = self.vectors.row(word)
        as_spelled = row is not None and self.vectors.words[row] == word
        return partner if as_spelled and not self._same_case else copy_case(word, partner)


def _check_stability(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"stability is a share from 0 to 1, such as 0.995, not {value}.")
    return value


def _vectors_or_default(vectors: WordVectors | None, progress: bool) -> WordVectors:
    if vectors is not None and not isinstance(vectors, WordVectors):
        raise TypeError("`vectors` must be WordVectors. Make them with WordVectors.from_model.")
    return vectors or WordVectors.from_model(show_progress_bar=progress)
