"""Flip an attribute throughout texts, datasets and files."""

import copy
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from st_subspace.augment import english
from st_subspace.augment.rows.cells import Reach
from st_subspace.augment.text.attribute import Attribute
from st_subspace.augment.text.checking import DEFAULT_MODEL, MaskedCheck
from st_subspace.augment.text.edits import Rewrite
from st_subspace.augment.text.listed import table_of_file, table_of_groups, table_of_pairs
from st_subspace.augment.text.lookup import (
    BUILTINS,
    GROUP_BUILTINS,
    LEARNED_MANIFEST,
    ContextTable,
    PairTable,
    ReflectorTable,
    builtin_digest,
)
from st_subspace.augment.text.versions import TextRewriter
from st_subspace.files.word_pairs import GivenGroups, GivenPairs, as_pairs, read_pairs
from st_subspace.notices import FirstBatch
from st_subspace.texts import as_texts

if TYPE_CHECKING:
    from st_subspace.augment.learned.fitting import Report
    from st_subspace.augment.learned.table import LearnedTable
    from st_subspace.augment.rows.files import FileSummary
    from st_subspace.augment.rows.rewriter import RowRewriter, Tags
    from st_subspace.reflection.reflector import Reflector

# Raise this whenever the same options would give other rewrites, to invalidate cached datasets.
_ALGORITHM = 10
_READING_OPTIONS = ("encoding", "header", "header_line", "separator", "quoted", "sheet")


class ReflectionAugmenter:
    """Rewrites texts with the smallest edits that flip an attribute.

    Args:
        attribute: "gender", "number", "antonym", "capital", "neutral", "religion",
            "nationality", "ethnicity", a Reflector, the folder of a fitted or learned attribute, or
            a file of pairs or groups; or a list of these, to apply in turn.
        direction: "both", "forward" (male to female, singular to plural, capital to country, or
            from a reflector's first words to its second, or to a later group) or "backward".
        probability: The chance that each different word changes.
        max_edits: The most words that change in a text. Pronouns count; articles and verbs do not.
        min_confidence: Skip guessed edits below this. Listed pairs have 1. The default is a
            fitted attribute's threshold, and 0 for a built-in.
        protected_words: Words and phrases that stay, in any letter case.
        protected_patterns: Regular expressions whose matches stay.
        names: For gender. By default first names "follow" the flipped words that may refer to
            their bearers. Or "swap" them all, "keep" them, or "skip" a row where one would clash.
            For ethnicity, names change unless this is "keep" or "skip".
        grammar: The English rules to use: a built-in's name, or "plain". The default is inferred.
        check: A masked language model's name, or True for DistilBERT. It settles what the rules
            are unsure of, and is much slower.
        ner: A named-entity model's name, or True for dslim/bert-base-NER. It helps to tell people
            from firms and products. By default it runs with `check`, in `audit` and in `symmetric`.
        language_guard: Whether built-in and learned attributes leave other languages alone.
        columns: What to rewrite when the augmenter is passed to `map` or `set_transform`.
        tags: The columns with an item for each token, if `columns` hold token lists; or a dict
            from each to its tags' names. The default is inferred.
        roles: In conversations, whose messages to rewrite. The default is all but tools'.
        lists: Whether a list of strings holds the "tokens" of one text, or several "texts".
        seed: With a row's text, this decides every random choice.
    """

    def __init__(
        self,
        attribute: "str | os.PathLike[str] | Reflector | Sequence[Any]" = "gender",
        *,
        direction: str = "both",
        probability: float = 1.0,
        max_edits: int | None = None,
        min_confidence: float | None = None,
        protected_words: Iterable[str] = (),
        protected_patterns: Iterable[str | re.Pattern[str]] = (),
        names: str | None = None,
        grammar: str | None = None,
        check: bool | str | MaskedCheck | None = None,
        ner: bool | str | os.PathLike[str] | None = None,
        language_guard: bool = True,
        columns: str | Sequence[str] = "text",
        tags: "str | Tags | None" = None,
        roles: str | Sequence[str] | None = None,
        lists: str = "tokens",
        seed: int = 0,
    ) -> None:
        if direction not in ("both", "forward", "backward"):
            raise ValueError(
                f"direction must be 'both', 'forward' or 'backward', not {direction!r}."
            )
        are_shares_valid = 0 <= probability <= 1 and 0 <= (min_confidence or 0) <= 1
        if not are_shares_valid or (max_edits or 0) < 0:
            raise ValueError(
                "`probability=` and `min_confidence=` run from 0 to 1, and `max_edits=` from 0."
            )
        if names not in (None, *english.NAME_MODES):
            raise ValueError(f"names must be 'follow', 'keep', 'skip' or 'swap', not {names!r}.")
        if isinstance(attribute, list | tuple) and not attribute:
            raise ValueError(f"Give at least one attribute, such as {BUILTINS[0]!r}.")
        if grammar not in (None, *english.GRAMMARS):
            raise ValueError(
                f"grammar must be one of {', '.join(english.GRAMMARS)}, not {grammar!r}."
            )
        attributes = attribute if isinstance(attribute, list | tuple) else [attribute]
        sources = list(map(as_source, attributes))
        if grammar in GROUP_BUILTINS and any(source != grammar for source in sources):
            raise ValueError(f"The rules of {grammar!r} work only for that built-in. Use 'plain'.")
        if "neutral" in sources and direction == "backward":
            raise ValueError("'neutral' works in one direction: nothing says who 'they' are.")
        check = DEFAULT_MODEL if check is True else (check or None)
        checker = MaskedCheck(os.fspath(check)) if isinstance(check, str | os.PathLike) else check
        protected = protections(protected_words, protected_patterns)
        names = names or "follow"
        has_masked_model = checker is not None
        ner = os.fspath(ner) if isinstance(ner, os.PathLike) else ner
        self._attributes = [
            Attribute(
                source,
                english.English(grammar or english.rules_for(source), names, has_masked_model, ner),
                direction,
                probability,
                max_edits,
                _min_confidence(source, min_confidence),
                protected,
                checker,
                language_guard,
            )
            for source in sources
        ]
        self._first_batch = FirstBatch()
        self.columns = as_texts(columns, "columns")
        self.seed = seed
        self.tags = _as_tags(tags)
        self._reach = _override_reach(Reach(), roles, lists)
        self._revision = f"{_ALGORITHM} {builtin_digest()}"

    @classmethod
    def from_pairs(cls, pairs: GivenPairs | os.PathLike[str], **options: Any) -> Self:
        """Return an augmenter that flips only these pairs, with their case, plurals and articles.

        `pairs` is a list such as [("tea", "coffee")], a dict, or the path of a table with two
        columns. No mirror is fitted and nothing is downloaded. `options` are the constructor's,
        and those with which `augment_file` reads a table, such as `encoding`.
        """
        reading = _pop_reading_options(options)
        return cls([table_of_pairs(pairs, **reading)], **options)

    @classmethod
    def from_groups(cls, groups: GivenGroups | str | os.PathLike[str], **options: Any) -> Self:
        """Return an augmenter that flips words among two or more groups.

        `groups` is a dict of equally long lists, such as {"tea": ["tea", "teapot"], "wine":
        ["wine", "decanter"]}, or the path of a table whose header names the groups. A word
        becomes the word at the same index of another list, and stays if that is None or empty.
        `options` are those of `from_pairs`.
        """
        reading = _pop_reading_options(options)
        return cls([table_of_groups(groups, **reading)], **options)

    @classmethod
    def from_examples(
        cls,
        pairs: GivenPairs | str | os.PathLike[str],
        encoder: str | os.PathLike[str] | None = None,
        *,
        show_progress_bar: bool = False,
        **options: Any,
    ) -> Self:
        """Return an augmenter that has learned both directions from sentences and their rewrites.

        Args:
            pairs: A few hundred pairs in one language, as a list, a DataFrame or a table's path.
                Each must have its two sides in the same order.
            encoder: The name or folder of a Hugging Face encoder, which stays frozen. The default
                is multilingual BERT.
            show_progress_bar: Whether to show the progress of encoding and training.
            **options: The constructor's, and those with which `augment_file` reads a table.
        """
        reading = _pop_reading_options(options)
        if isinstance(pairs, str | os.PathLike):
            pairs = read_pairs(Path(pairs), **reading).pairs
        if isinstance(pairs, Iterable) and not hasattr(pairs, "items"):  # rows may be dicts
            pairs = [list(row.values()) if isinstance(row, Mapping) else row for row in pairs]
        try:
            rows = as_pairs(pairs)
        except ValueError as error:
            raise ValueError("Each pair must be two texts: a sentence and its rewrite.") from error
        cls([PairTable()], **options)  # checks the options before the long fit
        from st_subspace.augment.learned.table import DEFAULT_ENCODER, LearnedTable

        name, seed = os.fspath(encoder or DEFAULT_ENCODER), options.get("seed", 0)
        return cls([LearnedTable.fit(rows, name, seed, show_progress_bar)], **options)

    def report(self) -> "Report":
        """Return a learned attribute's `precision` and `recall` on held-out examples."""
        return self._learned_table().report

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Save a learned attribute. `ReflectionAugmenter(folder)` opens it, and takes options."""
        self._learned_table().save(folder)

    def _learned_table(self) -> "LearnedTable":
        """Return the augmenter's only attribute, or raise if it was not learned from examples."""
        first, *others = (attribute.source for attribute in self._attributes)
        if others or not isinstance(first, ContextTable):
            raise ValueError("This needs an augmenter with one attribute, from `from_examples`.")
        return cast("LearnedTable", first)

    @property
    def groups(self) -> list[str]:
        """The names of the groups, in order, for one attribute after another."""
        return [name for attribute in self._attributes for name in attribute.groups]

    def one_way(self, direction: str) -> Self:
        """Return a copy that keeps only the edits in `direction`, "forward" or "backward"."""
        if direction not in ("forward", "backward"):
            raise ValueError(f"direction must be 'forward' or 'backward', not {direction!r}.")
        limited = copy.copy(self)
        limited._attributes = []
        for attribute in self._attributes:
            if attribute.direction in ("both", direction):
                limited._attributes.append(replace(attribute, direction=direction))
            else:  # it already goes only the other way, so none of its edits remain
                limited._attributes.append(replace(attribute, probability=0))
        return limited

    def then(self, other: "ReflectionAugmenter") -> Self:
        """Return an augmenter that applies this and then `other`, each with its options."""
        chained = copy.copy(self)
        chained._attributes = self._attributes + other._attributes
        return chained

    def augment(self, texts: str | Iterable[str]) -> Any:
        """Return the counterfactual of a text, or a list of them for several texts.

        If the attribute has more than two groups, the seed chooses the target group.
        """
        if isinstance(texts, str):
            return self.rewrite(texts).text
        rewrites = text_rewriter(self).rewrites(as_texts(texts, whole=False))
        return [rewrite.text for rewrite in rewrites]

    def rewrite(self, text: str) -> Rewrite:
        """Rewrite a single text, and return the new `text` together with its `edits`."""
        if not isinstance(text, str):
            raise TypeError(f"rewrite takes one string, not {type(text).__name__}.")
        (rewrite,) = text_rewriter(self).rewrites([text])
        return rewrite

    def counterparts(self, text: str) -> dict[str, str]:
        """Return a dict from the name of each other group to the text rewritten into that group.

        A text belongs to the group of its first word that can change. Words of that group and of
        the target group are swapped, and other groups' words stay. Several attributes give each
        combination of their groups, under a name such as "female, jewish".
        """
        if not isinstance(text, str):
            raise TypeError(f"counterparts takes one string, not {type(text).__name__}.")
        (counterparts,) = text_rewriter(self).counterparts([[text]])
        return {group: version.texts[0] for group, version in counterparts.versions.items()}

    def variants(self, text: str, count: int) -> list[str]:
        """Return up to `count` different rewrites of a text, or [] if nothing in it can change.

        They differ in their target group, in the partners of their words, or by making only some of
        the edits.
        """
        (versions,) = text_rewriter(self).versions([as_texts(text, whole=False)], count)
        return [version.texts[0] for version in versions if version.edits]

    def __call__(self, batch: Any) -> Any:
        """Rewrite a batch or a row from `map` or `set_transform`; or texts, as `augment` does."""
        import pyarrow as pa

        if isinstance(batch, Mapping):
            from st_subspace.augment.rows.dicts import rewrite_in_place

            return rewrite_in_place(row_rewriter(self, notice=self._first_batch), batch)
        if isinstance(batch, pa.Table):
            return row_rewriter(self, notice=self._first_batch).rewrite_table(batch)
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
        roles: str | Sequence[str] | None = None,
        lists: str | None = None,
        batch_size: int = 1000,
    ) -> Any:
        """Rewrite a Dataset, an IterableDataset or a dict of them, and return the same type.

        Args:
            dataset: The rows to rewrite. Their features and format are kept.
            columns: Texts or token lists, rewritten consistently within a row. SQuAD's `answers`
                follow `context`, and `tags` follow the tokens. "messages.content" reaches into
                lists and structs.
            keep_original: Put the changed rows after their original, instead of replacing it.
            num_proc: The number of processes for `map`. Streams ignore it.
            variants: The most rewrites of each row.
            drop_unchanged: Leave out the rows in which nothing changed.
            edits_column: The name of a new column that lists each row's edits.
            spans: For each column of character spans, the text column that they point into.
            label_map: For each column of labels, what its values become in a changed row.
                Antonyms can cancel, so a row in which several would flip is then left alone.
            tags: The columns with an item for each token. The default is the augmenter's, or
                else the lists that are as long as the tokens in every row.
            source_column: The name of a new column with the id, or else the number, of the row
                that each row came from. A stream of several shards needs `id_column`.
            id_column: A column of ids, in which each added row gets a new one.
            roles: As in the constructor, whose value is the default. So is `lists`.
            batch_size: The number of rows in each batch of `map`.
        """
        from st_subspace.augment.rows.datasets import rewrite_dataset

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
            roles=roles,
            lists=lists,
        )
        return rewrite_dataset(rewriter, dataset, num_proc, batch_size)

    def augment_file(
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str] | None,
        columns: str | Sequence[str] | None = None,
        *,
        keep_original: bool = False,
        variants: int = 1,
        drop_unchanged: bool = False,
        edits_column: str | None = None,
        spans: Mapping[str, str] | None = None,
        label_map: Mapping[str, Mapping[Any, Any]] | None = None,
        tags: "str | Tags | None" = None,
        source_column: str | None = None,
        id_column: str | None = None,
        roles: str | Sequence[str] | None = None,
        lists: str | None = None,
        encoding: str | None = None,
        header: bool = True,
        header_line: int | None = None,
        separator: str | None = None,
        quoted: bool | None = None,
        sheet: str | None = None,
        preview: int = 5,
    ) -> "FileSummary":
        """Rewrite a file a batch at a time, and return a `FileSummary` of what changed.

        The options from `keep_original` to `lists` are those of `augment_dataset`.

        Args:
            source: A CSV, TSV, JSONL, Parquet or Excel file, or a .txt with a text on each line.
            target: The file to write, in the format of its name, or None for standard output.
                It appears only once it is whole, and may be the source.
            columns: The default is the augmenter's if it has others than "text", and else the
                file's text column. With `columns`, a .txt file is read as a table.
            label_map: Its labels are read as the column's own type, so 1 matches "1" in CSV.
            encoding: The source's encoding, if it is not UTF-8.
            header: False if the first row is data. The columns are then "1", "2" and so on.
            header_line: The line where the table starts. The default is inferred.
            separator: The character between cells. The default is inferred.
            quoted: Whether quotation marks enclose cells. The default is inferred.
            sheet: The sheet to read in an Excel file. The default is the first.
            preview: The most changed texts to keep as the summary's `examples`.
        """
        from st_subspace.augment.rows.files import rewrite_file

        if columns is None and self.columns == ["text"]:
            columns = []  # `rewrite_file` then looks for the file's text column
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
            roles=roles,
            lists=lists,
        )
        reading = {
            "encoding": encoding,
            "header": header,
            "header_line": header_line,
            "separator": separator,
            "quoted": quoted,
            "sheet": sheet,
        }
        output = None if target is None else Path(target)
        return rewrite_file(rewriter, Path(source), output, preview, reading)


def as_augmenter(attribute: Any) -> ReflectionAugmenter:
    """Return the augmenter with which to measure or remove bias in an attribute.

    `attribute` is an augmenter, which is returned as it is, or anything that the constructor,
    `from_pairs` or `from_groups` takes. A new augmenter swaps first names too.
    """
    if isinstance(attribute, ReflectionAugmenter):
        return attribute
    is_list = isinstance(attribute, list | tuple)
    if isinstance(attribute, Mapping) and _holds_groups(attribute):
        return ReflectionAugmenter.from_groups(attribute, names="swap")
    if isinstance(attribute, Mapping) or (
        is_list and any(isinstance(item, list | tuple) for item in attribute)
    ):
        return ReflectionAugmenter.from_pairs(attribute, names="swap")
    return ReflectionAugmenter(attribute, names="swap")


def with_ner(augmenter: ReflectionAugmenter) -> ReflectionAugmenter:
    """Return a copy that uses the default NER model, wherever `ner=` was not given."""
    result = copy.copy(augmenter)
    result._attributes = []
    for attribute in augmenter._attributes:
        if isinstance(attribute.grammar, english.English) and attribute.grammar.ner is None:
            attribute = replace(attribute, grammar=replace(attribute.grammar, ner=True))
        result._attributes.append(attribute)
    return result


def _pop_reading_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options for reading a table, such as `encoding`, and return them."""
    return {name: options.pop(name) for name in _READING_OPTIONS if name in options}


def _holds_groups(mapping: Mapping[Any, Any]) -> bool:
    """Tell whether a dict has groups of words (two or more equally long lists), not pairs."""
    lists = [words for words in mapping.values() if isinstance(words, list | tuple)]
    return len(lists) == len(mapping) > 1 and len(set(map(len, lists))) == 1


def text_rewriter(augmenter: ReflectionAugmenter, *, maps_labels: bool = False) -> TextRewriter:
    """Return the `TextRewriter` that applies an augmenter's attributes to texts.

    With `maps_labels`, a row in which several antonyms would flip is left alone, since they can
    cancel and its new label would be wrong.
    """
    attributes = augmenter._attributes
    if maps_labels:
        attributes = [
            replace(
                attribute,
                one_word_only=english.flips_opposites(attribute.grammar, attribute.source),
            )
            for attribute in attributes
        ]
    return TextRewriter(attributes, english.is_foreign, augmenter.seed, augmenter._revision)


def row_rewriter(
    augmenter: ReflectionAugmenter,
    columns: str | Sequence[str] | None = None,
    tags: "str | Tags | None" = None,
    roles: str | Sequence[str] | None = None,
    lists: str | None = None,
    **options: Any,
) -> "RowRewriter":
    """Return the `RowRewriter` that applies an augmenter to rows of a dataset or a file.

    The options are those of `augment_dataset`. None stands for the augmenter's value, or else the
    default.
    """
    from st_subspace.augment.rows.rewriter import RowRewriter

    return RowRewriter(
        text_rewriter(augmenter, maps_labels=bool(options.get("label_map"))),
        augmenter.columns if columns is None else as_texts(columns, "columns"),
        tags=augmenter.tags if tags is None else _as_tags(tags),
        reach=_override_reach(augmenter._reach, roles, lists),
        **{name: value for name, value in options.items() if value is not None},
    )


def _override_reach(default: Reach, roles: str | Sequence[str] | None, lists: str | None) -> Reach:
    """Return the `default` options for nested cells, with `roles` and `lists` where given."""
    chosen = default.roles if roles is None else sorted(as_texts(roles, "roles"))
    return Reach(chosen, lists or default.lists)


def _as_tags(tags: "str | Tags | None") -> "Tags | None":
    """Normalise the `tags` option to None, a mapping, or a sorted list of columns."""
    return tags if tags is None or isinstance(tags, Mapping) else sorted(as_texts(tags, "tags"))


def _min_confidence(source: str | PairTable, requested: float | None) -> float:
    """Return the `requested` confidence threshold, or else the attribute's default."""
    if requested is not None:
        return requested
    return 0 if isinstance(source, str) else source.least_confidence


def as_source(attribute: Any) -> str | PairTable:
    """Resolve an attribute into a built-in's lower-case name, or into a table of its words.

    `attribute` may be a name, a file of pairs or groups, a saved folder, or a `Reflector`.
    """
    if isinstance(attribute, PairTable):
        return attribute
    if isinstance(attribute, str) and attribute.lower() in BUILTINS:
        if any(Path(attribute, name).exists() for name in ("reflector.json", LEARNED_MANIFEST)):
            message = f"{attribute!r} is the built-in. For the folder, write './{attribute}'."
            warnings.warn(message, stacklevel=3)
        return attribute.lower()
    if isinstance(attribute, str | os.PathLike) and Path(attribute).is_file():
        return table_of_file(attribute)
    if isinstance(attribute, str | os.PathLike) and Path(attribute, LEARNED_MANIFEST).exists():
        if Path(attribute, "reflector.json").exists():
            raise ValueError(
                f"{attribute} holds two attributes, one from word pairs and one from sentences. "
                f"Delete reflector.json or {LEARNED_MANIFEST} there."
            )
        from st_subspace.augment.learned.table import LearnedTable

        return LearnedTable.load(attribute)
    if isinstance(attribute, str | os.PathLike) and Path(attribute).is_dir():
        from st_subspace.reflection.reflector import Reflector

        attribute = Reflector.from_pretrained(attribute)
    # This stands in for `isinstance(attribute, Reflector)`, since that import would load torch.
    if not hasattr(attribute, "listed_words"):
        raise ValueError(
            f"There is no attribute {attribute!r}. Give one of {', '.join(BUILTINS)}, a Reflector, "
            "the folder that `st-subspace fit` saved, or a file of pairs or groups. For lists of "
            "words, use ReflectionAugmenter.from_pairs or from_groups."
        )
    return ReflectorTable(attribute)


def _whole_word_pattern(word: str) -> str:
    """Return a regular expression for `word` as a whole word, in any Unicode normal form.

    An edge that is punctuation, as at the end of "C++", needs no word boundary.
    """
    before = r"(?<!\w)" if re.match(r"\w", word) else ""
    after = r"(?!\w)" if re.match(r"\w", word[-1]) else ""
    spellings = sorted({word, *(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))})
    return f"{before}(?:{'|'.join(map(re.escape, spellings))}){after}"


def protections(words: Iterable[str], patterns: Any) -> tuple[re.Pattern[str], ...]:
    """Compile protected words and regular expressions into patterns whose matches must stay."""
    listed = [word for word in as_texts(words, "protected_words") if word.strip()]
    listed.sort(key=lambda word: (-len(word), word))  # a phrase must match before its first word
    expressions = [patterns] if isinstance(patterns, str | re.Pattern) else list(patterns)
    if listed:
        expressions.append("(?i)" + "|".join(map(_whole_word_pattern, listed)))
    try:
        return tuple(re.compile(expression) for expression in expressions)
    except re.error as error:
        raise ValueError(f"{error.pattern!r} is not a regular expression: {error}.") from None
