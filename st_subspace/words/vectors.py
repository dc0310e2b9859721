"""A vocabulary with its vectors: spans of words, nearest words and set expansion."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.subspace import Subspace
from st_subspace.geometry.tokens import ArrayLike, as_tensor
from st_subspace.geometry.top import top
from st_subspace.saving.staging import PathLike
from st_subspace.texts import as_texts
from st_subspace.words import expansion, storage, vocabulary
from st_subspace.words.encoder import Models, WordEncoder, sources_for
from st_subspace.words.formats import read_vectors
from st_subspace.words.vocabulary import word_key

Words = str | Iterable[str]


class WordVectors:
    """A vocabulary with a vector for each word, for lookups, nearest words and set expansion.

    `matrix` (words, dim) has a row for each of the `words`, and a repeated word keeps its first
    row. `language` decides which words count as common.

    A word is looked up exactly, and then in any letter case and with `_` for a space. If it is
    still missing and the vectors came from a model, it is encoded.
    """

    def __init__(self, words: Iterable[str], matrix: ArrayLike, *, language: str = "en") -> None:
        words = as_texts(words, "words")
        rows = as_tensor(matrix).detach().to("cpu", torch.float32)
        if rows.ndim != 2 or len(rows) != len(words) or not rows.numel():
            raise ValueError(
                f"{len(words)} words need a matrix with a row for each, not {tuple(rows.shape)}."
            )
        first_rows: dict[str, int] = {}
        for row, word in enumerate(words):
            first_rows.setdefault(word, row)
        if len(first_rows) < len(words):
            words, rows = list(first_rows), rows[list(first_rows.values())]
        norms = torch.linalg.vector_norm(rows, dim=1)
        broken = (~norms.isfinite()).nonzero()
        if len(broken):
            raise ValueError(f"The vector of {words[broken[0]]!r} has NaN or infinity. Drop it.")
        self._set_space(storage.Space(words, rows, norms, language, encoder=None))

    def _set_space(self, space: storage.Space) -> None:
        self.words: list[str] = space.words
        self.matrix: Tensor = space.matrix
        self.norms: Tensor = space.norms
        self.language: str = space.language
        self.encoder: WordEncoder | None = space.encoder
        self._rows = {word: row for row, word in enumerate(space.words)}

    @classmethod
    def _from_space(cls, space: storage.Space) -> Self:
        """Wrap `space` without the constructor's checks, which would read a whole mapped matrix."""
        vectors = cls.__new__(cls)
        vectors._set_space(space)
        return vectors

    @classmethod
    def from_model(
        cls,
        name_or_model: Models = None,
        words: Iterable[str] | None = None,
        *,
        kind: str = "pooled",
        language: str = "en",
        cache_folder: PathLike | None = None,
        device: str | None = None,
        show_progress_bar: bool = True,
    ) -> Self:
        """Encode a vocabulary, or open it from the cache. The vectors are centred and normalised.

        Args:
            name_or_model: A hub name, a folder or a SentenceTransformer; or a list of
                (model, kind) or (model, kind, weight) to join. The default is the recommended
                English space.
            words: The vocabulary. The default is the common words of `language`.
            kind: The model's "pooled" output, its "input" embeddings, or both "joined".
        """
        if name_or_model is None and language != "en":
            raise ValueError(
                f"The recommended space is English. For {language!r}, name a model, such as "
                "'sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2'."
            )
        sources = sources_for(name_or_model, kind, device)
        if words is None:
            words = storage.default_words(language, cache_folder)
        words = list(dict.fromkeys(filter(str.strip, as_texts(words, "words"))))
        if not words:
            raise ValueError("The vocabulary has no words. Leave it out for the default one.")
        space = storage.build(sources, words, language, cache_folder, show_progress_bar)
        return cls._from_space(space)

    @classmethod
    def load(
        cls,
        path: PathLike,
        limit: int | None = None,
        *,
        binary: bool | None = None,
        encoding: str | None = None,
        language: str = "en",
    ) -> Self:
        """Open a saved folder, or a word2vec, GloVe or fastText file, which may be gzipped.

        `limit` reads only the first rows. A file is `binary` by default if its name has `.bin`.
        """
        path = Path(path)
        if not path.is_dir():
            return cls(*read_vectors(path, limit, binary, encoding), language=language)
        words, matrix, norms, language, encoder = storage.read(path)
        space = storage.Space(words[:limit], matrix[:limit], norms[:limit], language, encoder)
        return cls._from_space(space)

    def save_pretrained(self, folder: PathLike, *, matrix: bool = True) -> None:
        """Save the vectors to `folder`, for `load`.

        With `matrix=False`, vectors from hub models are saved as their words and revisions, and are
        rebuilt on loading. A model that was passed in already loaded is copied into the folder.
        """
        space = storage.Space(self.words, self.matrix, self.norms, self.language, self.encoder)
        storage.write(folder, space, with_matrix=matrix)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        """Return whether `row` finds the word."""
        return self.row(word) is not None

    def __getitem__(self, words: Words) -> Tensor:
        """Return the vector (dim,) of a word, or the vectors (words, dim) of a list of words."""
        texts = as_texts(words, "words")
        rows = [self.row(word) for word in texts]
        # A missing word gets row 0 for now, which its encoded vector replaces below.
        vectors = self.matrix[[row or 0 for row in rows]]
        if missing := [index for index, row in enumerate(rows) if row is None]:
            unknown = [texts[index].replace("_", " ").strip() for index in missing]
            if self.encoder is None or not all(unknown):
                listed = ", ".join(repr(texts[index]) for index in missing[:10])
                raise ValueError(f"Not in the vocabulary: {listed}. Check or drop these words.")
            vectors[missing] = self.encoder.encode(unknown)
        return vectors[0] if isinstance(words, str) else vectors

    def __repr__(self) -> str:
        return f"WordVectors({len(self)} words, dim={self.matrix.shape[1]})"

    def covers(self, word: str) -> bool:
        """Return whether the word has a vector, in the vocabulary or from the encoder."""
        return bool(word_key(word)) and (self.encoder is not None or word in self)

    def row(self, word: str) -> int | None:
        """Return the word's index in `words` and `matrix`, or None. An exact spelling wins."""
        if word in self._rows:
            return self._rows[word]
        return next(iter(self.spellings(word)), None)

    def spellings(self, word: str) -> list[int]:
        """Return the rows that hold this word in any letter case."""
        return self._spellings.get(word_key(word), [])

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        """The rows of all spellings of a word, by their shared `word_key`."""
        rows: dict[str, list[int]] = {}
        for row, word in enumerate(self.words):
            rows.setdefault(word_key(word), []).append(row)
        return rows

    @cached_property
    def commonness(self) -> Tensor:
        """Each word's Zipf frequency minus 4, so a word used once in 100,000 words has 0."""
        return torch.tensor(vocabulary.zipf_frequencies(self.words, self.language)) - 4

    @cached_property
    def centre(self) -> Tensor:
        """The mean of the unit vectors."""
        return self.norms.reciprocal().nan_to_num(0, 0) @ self.matrix / len(self)

    def span(self, words: Words) -> Subspace:
        """Return the subspace that the vectors of these words span."""
        words = as_texts(words, "words")
        return Subspace.span(self[words], words)

    def cosines(self, vectors: Tensor) -> Tensor:
        """Return the cosines (queries, words) of `vectors` (queries, dim) to every word."""
        return (normalize(vectors) @ self.matrix.T).div_(self.norms).nan_to_num_(0)

    def nearest(
        self, query: Subspace | str | ArrayLike, top_k: int = 10, *, exclude: Words = ()
    ) -> list[tuple[str, float]]:
        """Return (word, score) for the `top_k` words nearest to `query`, best first.

        The score is the soft membership in a subspace, or the cosine to a word or a vector. The
        words that the query was made from are left out, and so are those in `exclude`.
        """
        if isinstance(query, list | tuple) and query and isinstance(query[0], str):
            raise TypeError("For several words, use expand(words) or nearest(span(words)).")
        query_words: Iterable[str] = [query] if isinstance(query, str) else ()
        if not isinstance(query, Subspace):
            query = self[query] if isinstance(query, str) else as_tensor(query).float().flatten()
        dim = query.dim if isinstance(query, Subspace) else len(query)
        if dim != self.matrix.shape[1]:
            raise ValueError(f"The query has {dim} dimensions, not {self.matrix.shape[1]}.")
        if isinstance(query, Subspace):
            query_words = query.words
            if not query.rank:  # no word is in the empty span
                top_k = min(top_k, 0)
            scores = query.membership(self.matrix, self.norms)
        else:
            scores = self.cosines(query[None])[0]
        return self._top_words(scores, top_k, [*query_words, *as_texts(exclude, "exclude")])

    def expand(
        self,
        seeds: Words,
        top_k: int = 10,
        *,
        method: str = "typical",
        exclude: Words = (),
        union: expansion.Kinds = (),
        intersection: expansion.Kinds = (),
        without: expansion.Kinds = (),
        keep_inflections: bool | None = None,
    ) -> list[tuple[str, float]]:
        """Return (word, score) for the `top_k` words that best fit the `seeds`, best first.

        The given words and those in `exclude` are left out, in any letter case.

        Args:
            method: "typical", "mean", "soft-membership", "fuzzy-set" or "nearest-word".
            union: The words of another kind to add, or a list of such lists.
            intersection: The same, for kinds that the words must also belong to.
            without: Words whose meaning is removed, after unions and intersections.
            keep_inflections: Whether English plurals and verb forms of the given words are
                listed. By default "typical" leaves them out, and the other methods keep them.
        """
        seeds = as_texts(seeds, "seeds")
        if not seeds:
            raise ValueError("Give at least one seed word.")
        operations = {"union": union, "intersection": intersection, "without": without}
        query_words, kinds = list(seeds), {}
        for operation, value in operations.items():
            lists = expansion.as_kinds(value, operation)
            kinds[operation] = [self[words] for words in lists]
            query_words += [word for words in lists for word in words]
        scores = expansion.score(self, self[seeds], method, **kinds)
        if keep_inflections is None:
            keep_inflections = method != "typical"
        if not keep_inflections and self.language == "en":
            query_words += [form for word in query_words for form in expansion.inflections(word)]
        return self._top_words(scores, top_k, query_words + as_texts(exclude, "exclude"))

    def _top_words(
        self, scores: Tensor, top_k: int, excluded: list[str]
    ) -> list[tuple[str, float]]:
        """Return the `top_k` best (word, score) that are not `excluded`. Modifies `scores`."""
        if top_k < 0:
            raise ValueError(f"`top_k=` must be 0 or more, not {top_k}.")
        scores[[row for word in excluded for row in self.spellings(word)]] = -torch.inf
        values, rows = (part.tolist() for part in top(scores, top_k))
        best = zip(rows, values, strict=True)
        return [(self.words[row], value) for row, value in best if value > -torch.inf]
