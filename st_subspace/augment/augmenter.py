"""Flip an attribute throughout texts and datasets."""

import copy
import os
import random
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from st_subspace.augment.attribute import Attribute
from st_subspace.augment.checking import MaskedCheck
from st_subspace.augment.edits import Rewrite
from st_subspace.augment.english.grammars import GRAMMARS, grammar_for
from st_subspace.augment.pairs import BUILTINS, ReflectorTable, builtin_digest
from st_subspace.texts import as_texts

if TYPE_CHECKING:
    from st_subspace.augment.rows import RowRewriter, Tags
    from st_subspace.reflection.reflector import Reflector

_ALGORITHM = 2  # raise it when the same options would give other rows, since datasets caches them
_MOST_TRIES = 20_000


class ReflectionAugmenter:
    """Rewrites texts with the smallest edits that flip an attribute.

    Args:
        attribute: "gender", "number", "antonym", "capital", a Reflector or its folder; or a list
            of these, to apply in turn.
        direction: "both", "forward" (male to female, singular to plural, capital to country, or
            from a reflector's first words to its second) or "backward".
        probability: The chance that each different word changes.
        max_edits: The most words that change in a text. Pronouns count; articles and verbs do not.
        min_confidence: Skip the mirror's pairs below this. Listed pairs have 1.
        protected_words: Words and phrases that stay, in any letter case.
        protected_patterns: Regular expressions whose matches stay.
        swap_names: For gender, swap US first names too.
        grammar: The English rules to use: a built-in's name, or "plain". The default is inferred.
        check: A masked language model's name, to veto implausible words. It is much slower.
        columns: What to rewrite when the augmenter is passed to `map` or `set_transform`.
        tags: The columns with an item for each token, if `columns` hold token lists; or a dict
            from each to its tags' names. The default is inferred.
        seed: With a row's text, this decides every random choice.
    """

    tags: "Tags | None" = None

    def __init__(
        self,
        attribute: "str | os.PathLike[str] | Reflector | Sequence[Any]" = "gender",
        *,
        direction: str = "both",
        probability: float = 1.0,
        max_edits: int | None = None,
        min_confidence: float = 0.0,
        protected_words: Iterable[str] = (),
        protected_patterns: Iterable[str | re.Pattern[str]] = (),
        swap_names: bool = False,
        grammar: str | None = None,
        check: str | MaskedCheck | None = None,
        columns: str | Sequence[str] = "text",
        tags: "str | Tags | None" = None,
        seed: int = 0,
    ) -> None:
        if direction not in ("both", "forward", "backward"):
            raise ValueError(
                f"direction must be 'both', 'forward' or 'backward', not {direction!r}."
            )
        if not (0 <= probability <= 1 and 0 <= min_confidence <= 1 and (max_edits or 0) >= 0):
            raise ValueError(
                "probability and min_confidence run from 0 to 1, and max_edits from 0."
            )
        if check is True:
            raise ValueError("check takes a model, such as 'distilbert/distilbert-base-uncased'.")
        if isinstance(attribute, list | tuple) and not attribute:
            raise ValueError(f"Give at least one attribute, such as {BUILTINS[0]!r}.")
        if grammar not in (None, *GRAMMARS):
            raise ValueError(f"grammar must be one of {', '.join(GRAMMARS)}, not {grammar!r}.")
        sources = list(
            map(_source, attribute if isinstance(attribute, list | tuple) else [attribute])
        )
        options = direction, probability, max_edits, min_confidence
        protected = _patterns(protected_words, protected_patterns)
        checker = MaskedCheck(check) if isinstance(check, str) else check
        self._attributes = [
            Attribute(
                source,
                grammar or (source if isinstance(source, str) else grammar_for(source)),
                *options,
                protected,
                swap_names,
                checker,
            )
            for source in sources
        ]
        self.columns, self.seed = as_texts(columns, "columns"), seed
        self.tags = _tags(tags)
        self._version = _ALGORITHM, builtin_digest()

    def then(self, other: "ReflectionAugmenter") -> Self:
        """An augmenter that applies this one and then `other`, each with its own options."""
        chained = copy.copy(self)
        chained._attributes = self._attributes + other._attributes
        return chained

    def augment(self, texts: str | Iterable[str]) -> Any:
        """The rewritten text, or a list for a list."""
        if isinstance(texts, str):
            return self.rewrite(texts).text
        rows = [[text] for text in as_texts(texts, whole=False)]
        return [version[0].text for (version,) in self.rewrite_rows(rows)]

    def rewrite(self, text: str) -> Rewrite:
        """The new `text` and its `edits`."""
        if not isinstance(text, str):
            raise TypeError(f"rewrite takes one string, not {type(text).__name__}.")
        return self.rewrite_rows([[text]])[0][0][0]

    def variants(self, text: str, count: int) -> list[str]:
        """Up to `count` different rewrites, each with some of the possible edits."""
        versions = self.rewrite_rows([as_texts(text, whole=False)], count)[0]
        return [version[0].text for version in versions if version[0].edits]

    def rewrite_rows(
        self, rows: Sequence[Sequence[str]], variants: int = 1
    ) -> list[list[list[Rewrite]]]:
        """For each row of texts, 1 to `variants` versions. One without edits only comes alone."""
        if variants < 1:
            raise ValueError(f"The number of variants must be 1 or more, not {variants}.")
        for attribute in self._attributes:
            attribute.table.prepare(text for row in rows for text in row)
        if variants == 1:
            return [[next(self._versions(row, len(self._attributes)))] for row in rows]
        return [self._distinct(row, variants) for row in rows]

    def _distinct(self, texts: Sequence[str], count: int) -> list[list[Rewrite]]:
        found: dict[tuple[str, ...], list[Rewrite]] = {}
        for version in islice(self._versions(texts, len(self._attributes)), _MOST_TRIES):
            if any(rewrite.edits for rewrite in version):
                found.setdefault(tuple(rewrite.text for rewrite in version), version)
            if len(found) == count:
                break
        return list(found.values()) or [[Rewrite(text, []) for text in texts]]

    def _versions(self, texts: Sequence[str], steps: int) -> Iterator[list[Rewrite]]:
        """The row's versions after the first `steps` attributes."""
        attribute = self._attributes[steps - 1]
        make_random = partial(_random, self.seed, steps, texts)
        if steps == 1:
            yield from attribute.rewrites(texts, make_random)
            return
        for earlier in self._versions(texts, steps - 1):
            middle = [rewrite.text for rewrite in earlier]
            attribute.table.prepare(middle)
            for later in attribute.rewrites(middle, make_random):
                yield list(map(Rewrite.then, earlier, texts, later))

    def __call__(self, batch: Any) -> Any:
        """Rewrite a batch or a row from `map` or `set_transform`; or texts, as `augment` does."""
        import pyarrow as pa

        if isinstance(batch, Mapping):
            from st_subspace.augment.dict_rows import rewrite_in_place

            return rewrite_in_place(row_rewriter(self), batch)
        if isinstance(batch, pa.Table):
            from st_subspace.augment.arrow_rows import rewrite_table

            return rewrite_table(row_rewriter(self), batch)
        if hasattr(batch, "columns"):
            raise TypeError(
                "A DataFrame does not keep a dataset's types. Use augment_dataset, which takes a "
                "dataset in any format, or pass one column of texts."
            )
        return self.augment(batch)

    def augment_dataset(
        self,
        dataset: Any,
        columns: str | Sequence[str] | None = None,
        keep_original: bool = False,
        num_proc: int | None = None,
        *,
        variants: int = 1,
        drop_unchanged: bool = False,
        edits_column: str | None = None,
        spans: Mapping[str, str] | None = None,
        label_map: Mapping[str, Mapping[Any, Any]] | None = None,
        tags: "str | Tags | None" = None,
        source_column: str | None = None,
        id_column: str | None = None,
        batch_size: int = 1000,
    ) -> Any:
        """Rewrite a Dataset, an IterableDataset or a dict of them.

        Args:
            columns: Texts or token lists, rewritten consistently within a row. SQuAD's `answers`
                follow `context`, and `tags` follow the tokens.
            keep_original: Put the changed rows after their original, and not in its place.
            variants: The most rewrites of each row.
            drop_unchanged: Leave out the rows in which nothing changed.
            edits_column: The name of a new column that lists each row's edits.
            spans: For each column of character spans, the text column that they point into.
            label_map: For each column of labels, what its values become in a changed row.
            tags: The columns with an item for each token. The default is the augmenter's, or
                else the lists that are as long as the tokens in every row.
            source_column: The name of a new column with the id, or else the number, of the row
                that each row came from.
            id_column: A column of ids, in which each added row gets a new one.
        """
        from st_subspace.augment.dataset_rows import rewrite_dataset

        rewriter = row_rewriter(
            self,
            columns,
            tags,
            keep_original=keep_original,
            drop_unchanged=drop_unchanged,
            variants=variants,
            edits_column=edits_column,
            source_column=source_column,
            id_column=id_column,
            spans=spans,
            label_map=label_map,
        )
        return rewrite_dataset(rewriter, dataset, num_proc, batch_size)


def row_rewriter(
    augmenter: ReflectionAugmenter,
    columns: str | Sequence[str] | None = None,
    tags: "str | Tags | None" = None,
    **options: Any,
) -> "RowRewriter":
    """An option that is None takes the augmenter's value, or the default."""
    from st_subspace.augment.rows import RowRewriter

    return RowRewriter(
        augmenter.rewrite_rows,
        augmenter.columns if columns is None else as_texts(columns, "columns"),
        tags=augmenter.tags if tags is None else _tags(tags),
        **{name: value for name, value in options.items() if value is not None},
    )


def _tags(tags: "str | Tags | None") -> "Tags | None":
    return tags if tags is None or isinstance(tags, Mapping) else sorted(as_texts(tags, "tags"))


def _random(*parts: object) -> random.Random:
    return random.Random(ascii(parts))


def _source(attribute: Any) -> str | ReflectorTable:
    if isinstance(attribute, str) and attribute.lower() in BUILTINS:
        if Path(attribute, "reflector.json").exists():
            message = f"{attribute!r} is the built-in. For the folder, write './{attribute}'."
            warnings.warn(message, stacklevel=3)
        return attribute.lower()
    if isinstance(attribute, str | os.PathLike) and Path(attribute).is_dir():
        from st_subspace.reflection.reflector import Reflector

        attribute = Reflector.from_pretrained(attribute)
    if not hasattr(attribute, "counterparts"):
        raise ValueError(
            f"There is no attribute {attribute!r}. Give one of {', '.join(BUILTINS)}, a Reflector, "
            "or the folder that `st-subspace fit` saved."
        )
    return ReflectorTable(attribute)


def _patterns(words: Iterable[str], patterns: Any) -> tuple[re.Pattern[str], ...]:
    listed = sorted(
        filter(str.strip, as_texts(words, "protected_words")), key=lambda w: (-len(w), w)
    )
    whole = [rf"(?i)(?<!\w)(?:{'|'.join(map(re.escape, listed))})(?!\w)"] if listed else []
    given = [patterns] if isinstance(patterns, str | re.Pattern) else list(patterns)
    try:
        return tuple(re.compile(pattern) for pattern in given + whole)
    except re.error as error:
        raise ValueError(f"{error.pattern!r} is not a regular expression: {error}.") from None
