"""Rewrite batches of rows: decide which rows come out, and which of their cells change."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from st_subspace.augment.rows.annotations import (
    are_answers,
    encoded_labels,
    follow_label,
    follow_spans,
    follow_tags,
    follow_undeclared_spans,
    revise_tags,
)
from st_subspace.augment.rows.batch import Batch
from st_subspace.augment.rows.cells import (
    Location,
    NewCell,
    Path,
    Reach,
    is_nan,
    replaced,
    require_path,
    rewritten,
    split_columns,
    text_of,
)
from st_subspace.augment.rows.survey import Survey, columns_of_positions
from st_subspace.augment.text.versions import TextRewriter, Version
from st_subspace.files import arrow
from st_subspace.notices import FirstBatch
from st_subspace.texts import check_columns

Cells = dict[str, Any]
Tags = Sequence[str] | Mapping[str, Sequence[str] | None]

EDIT_FIELDS = {
    "column": "string",
    "start": "int64",
    "end": "int64",
    "old": "string",
    "new": "string",
    "source": "string",
}
EDITS_TYPE = pa.list_(pa.struct(EDIT_FIELDS))


class OutputRow(NamedTuple):
    """An output row, as the index of its `source` row in the batch and its new `cells`."""

    source: int
    cells: Cells


class _Text(NamedTuple):
    """A text to rewrite, and where in its row it is stored."""

    column: str
    location: Location  # in its cell
    value: Any  # a text or a list of tokens
    text: str


@dataclass(frozen=True)
class _Annotations:
    """The columns of a batch that follow the edits to its texts."""

    answers: Mapping[str, str]  # SQuAD's column, with its column of text
    tags: Mapping[str, str]  # from a column of tags to its column of tokens
    labels: Mapping[str, Mapping[Any, Any]]  # from a column of labels to its label map
    undeclared_spans: Sequence[str]  # columns with starts and ends that `spans` does not name
    positions: Callable[[str], list[str]]  # the columns that point at a column's tokens


@dataclass(frozen=True)
class RowRewriter:
    """Rewrites the text columns of rows, and updates their labels, spans, tags and ids.

    The options are those of `ReflectionAugmenter.augment_dataset`.
    """

    text_rewriter: TextRewriter
    columns: Sequence[str]
    keep_original: bool = False
    drop_unchanged: bool = False
    variants: int = 1
    edits_column: str | None = None
    source_column: str | None = None
    id_column: str | None = None
    spans: Mapping[str, str] = field(default_factory=dict)
    tags: Tags | None = None
    label_map: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    trusts_one_row: bool = False  # infer tags even from a single row, since no more will come
    survey: Survey = field(default_factory=Survey)
    reach: Reach = field(default_factory=Reach)
    paths: Mapping[str, list[Path]] = field(default_factory=dict)  # into columns; see `within`
    notice: FirstBatch = field(default_factory=FirstBatch)
    on_row: Callable[[list[Version]], None] | None = None  # called with each row's versions

    def within(self, present: Collection[str]) -> "RowRewriter":
        """Return a rewriter for rows with the `present` columns.

        Names such as "messages.content" are split into a column and a path into it.
        """
        if all(name in present for name in self.columns):
            return self
        paths = split_columns(self.columns, present)
        return replace(self, columns=list(paths), paths=paths)

    def check(self, present: list[str]) -> None:
        """Raise a ValueError if the options do not fit rows with the `present` columns."""
        ids = [self.id_column] if self.id_column else []
        annotations = [*self.spans, *(self.tags or ()), *self.label_map, *ids]
        for added in (self.edits_column, self.source_column):
            check_columns(present, [*self.columns, *self.spans.values(), *annotations], added)
        if not set(self.columns).isdisjoint(self.spans):
            raise ValueError(
                "`spans=` maps each column of spans to its text column, not the reverse."
            )
        if conflicts := [name for name in annotations if name in self.columns]:
            raise ValueError(
                f"{conflicts[0]!r} is rewritten, so it cannot hold tags, labels or ids."
            )
        if self.edits_column and self.edits_column == self.source_column:
            raise ValueError("The columns of edits and of sources need different names.")

    def surveyed(self, batches: Iterable[Batch]) -> "RowRewriter":
        """Return a rewriter that has inferred tags and noted ids in a first pass over all rows.

        Its results then do not depend on the batch size.
        """
        # Tags are inferred anew for each split, but the ids of the other splits remain reserved.
        survey = replace(self.survey, complete=True, alignments={})
        rewriter = replace(self, survey=survey, trusts_one_row=True)
        for batch in batches:
            rewriter.within(batch.columns)._observe(batch)
        return rewriter

    def __call__(self, batch: Batch) -> list[OutputRow]:
        """Rewrite a batch, and return its output rows in order."""
        return self.within(batch.columns)._rewrite(batch)

    def added_types(self, schema: pa.Schema) -> dict[str, pa.DataType]:
        """Return the Arrow types of the added columns of edits and of sources, if any."""
        added = {self.edits_column: EDITS_TYPE} if self.edits_column else {}
        if self.source_column:
            ids = schema.field(self.id_column).type if self.id_column else pa.int64()
            added[self.source_column] = arrow.item_type(ids)
        return added

    def rewrite_table(self, table: pa.Table, batch: Batch | None = None) -> pa.Table:
        """Rewrite an Arrow table, without decoding or rebuilding the columns that stay.

        Pass the table's `batch` to supply row numbers or class names that its schema lacks.
        """
        output = self(batch or Batch.of_table(table))
        sources = [row.source for row in output]
        if sources != list(range(len(table))):
            taken = [arrow.take(column, sources) for column in table.columns]
            table = pa.Table.from_arrays(taken, schema=table.schema)
        changes: dict[str, dict[int, Any]] = {}
        for index, row in enumerate(output):
            for name, value in row.cells.items():
                changes.setdefault(name, {})[index] = value
        for position, column_field in enumerate(table.schema):
            grows = column_field.name in (*self.columns, self.id_column)
            # A categorical column that can gain values may need a wider index type. It is rebuilt
            # even in a batch without changes, so that all batches have the same type.
            if column_field.name in changes or (
                grows and pa.types.is_dictionary(column_field.type)
            ):
                growth = int(self.keep_original) + self.variants if grows else 1
                column = _with_cells(
                    table.column(position),
                    column_field.name,
                    changes.get(column_field.name, {}),
                    growth,
                )
                table = table.set_column(position, column_field.with_type(column.type), column)
        for name, kind in self.added_types(table.schema).items():
            table = table.append_column(name, pa.array([row.cells[name] for row in output], kind))
        return table

    def _rewrite(self, batch: Batch) -> list[OutputRow]:
        """Return a batch's output rows. `within` must have resolved the nested columns."""
        self.check(list(batch.columns))
        if not self.survey.complete:
            self._observe(batch)
        if self.source_column and not self.id_column and batch.first is None:
            raise ValueError("These rows have no numbers, so `source_column=` needs `id_column=`.")
        tags, answers = self.survey.tags(self.tags), self.answers(batch.columns)
        declared = [*self.spans, *(self.tags or tags), *self.label_map, *answers]
        others = (name for name in batch.columns if name not in (*self.columns, *declared))
        undeclared_spans = [name for name in others if batch.may_hold_spans(name)]
        rows = self._read_rows(batch, [*declared, *undeclared_spans])
        row_texts = [
            self._texts_in_row(row, batch.row_name(index)) for index, row in enumerate(rows)
        ]
        labels = {
            name: encoded_labels(changes, batch.class_names.get(name), name)
            for name, changes in self.label_map.items()
        }
        positions = cache(partial(columns_of_positions, batch, tags=tags))
        annotations = _Annotations(answers, tags, labels, undeclared_spans, positions)

        texts = [[item.text for item in row] for row in row_texts]
        with self.notice.warns():
            row_versions = self.text_rewriter.versions(texts, self.variants)

        output = []
        for index, versions in enumerate(row_versions):
            if self.on_row:
                self.on_row(versions)
            try:
                changed = [
                    self._changed_cells(rows[index], row_texts[index], version, annotations, batch)
                    for version in versions
                    if version.edits
                ]
                output += [
                    OutputRow(index, cells)
                    for cells in self._output_rows(rows[index], changed, batch, index)
                ]
            except ValueError as error:
                raise ValueError(f"{batch.row_name(index)}: {error}") from None
        return output

    def _read_rows(self, batch: Batch, annotations: list[str]) -> list[Cells]:
        """Return a batch's rows as dicts, with only the texts, the ids and the `annotations`."""
        ids = [self.id_column] if self.id_column else []
        columns = {name: batch.values(name) for name in [*self.columns, *annotations, *ids]}
        self._check_nesting(columns)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def texts(self, batch: Batch) -> list[list[str]]:
        """Return the texts of each row that would be rewritten."""
        rewriter = self.within(batch.columns)
        rows = []
        for cells in zip(*map(batch.values, rewriter.columns), strict=True):
            texts = []
            for name, cell in dict(zip(rewriter.columns, cells, strict=True)).items():
                texts += [item.text for item in rewriter._texts_in_cell(name, cell)]
            rows.append(texts)
        return rows

    def _texts_in_cell(self, column: str, cell: Any) -> list[_Text]:
        matches = (self.reach.find(cell, path) for path in self.paths.get(column, [()]))
        values = dict(chain.from_iterable(matches))
        return [
            _Text(column, location, value, text_of(value)) for location, value in values.items()
        ]

    def _check_nesting(self, columns: Mapping[str, list[Any]]) -> None:
        """Raise if a nested field does not exist, and warn if `roles` matches no message."""
        for name, paths in self.paths.items():
            for path in paths:
                require_path(columns[name], name, path)
        self.reach.warn_of_absent_roles([columns[name] for name in self.columns])

    def _observe(self, batch: Batch) -> None:
        """Add a batch's list lengths and ids to the survey."""
        not_tags = {*self.columns, *self.spans, self.id_column}
        others = [name for name in batch.columns if name not in not_tags]
        is_tokens = self.reach.lists == "tokens"
        tokens = [name for name in self.columns if is_tokens and () in self.paths.get(name, [()])]
        self.survey.add_lists(batch, tokens, others if self.tags is None else self.tags)
        if self.id_column:
            self.survey.add_ids(batch.values(self.id_column))

    def answers(self, present: Iterable[str]) -> dict[str, str]:
        """Map SQuAD's "answers" column to its "context" column, if that is rewritten."""
        contexts = [name for name in self.columns if name.lower() == "context"]
        answers = [name for name in present if name.lower() == "answers"]
        return {name: contexts[0] for name in answers if contexts and name not in self.columns}

    def _texts_in_row(self, row: Cells, row_name: str) -> list[_Text]:
        """Return the texts to rewrite in a row, and raise if its texts or tags have wrong types."""
        texts = []
        for name in self.columns:
            try:
                texts += self._texts_in_cell(name, row[name])
            except ValueError as error:
                raise ValueError(f"{row_name}, column {name!r}: {error}") from None
        if self.tags and all(isinstance(row[name], str) for name in self.columns):
            raise ValueError(f"{row_name} has no list of tokens for the tags to follow.")
        for name in self.tags or ():
            if not isinstance(row[name], list | None):
                raise ValueError(
                    f"{row_name} has {row[name]!r:.60} in {name!r}, not a list of tags."
                )
        return texts

    def _output_rows(
        self, row: Cells, changed: list[Cells], batch: Batch, index: int
    ) -> list[Cells]:
        """Return the new cells of each output row for an input row, given its `changed` versions.

        The original row is included if the options keep it. All but the first row get new ids.
        """
        shared: Cells = {name: None for name in self.columns if is_nan(row[name])}
        number = (batch.first or 0) + index
        if self.edits_column:
            shared[self.edits_column] = []
        if self.source_column:
            shared[self.source_column] = row[self.id_column] if self.id_column else number
        keeps_original = self.keep_original if changed else not self.drop_unchanged
        rows = [shared | cells for cells in ([{}, *changed] if keeps_original else changed)]
        if self.id_column:
            for version, cells in enumerate(rows[1:], 1):
                slot = number * self.variants + version - 1
                cells[self.id_column] = self.survey.new_id(row[self.id_column], version, slot)
        return rows

    def _changed_cells(
        self,
        row: Cells,
        originals: list[_Text],
        version: Version,
        annotations: _Annotations,
        batch: Batch,
    ) -> Cells:
        """Return the cells where this version differs from `row`, whose texts are `originals`."""
        tags = annotations.tags
        new: Cells = {}
        # Labels are mapped first, since a mapped column may also hold tags that move below.
        for name, changes in annotations.labels.items():
            if (label := follow_label(row[name], changes, name)) != row[name]:
                new[name] = label
        row = row | new
        edits = []
        spans = {name: text for name, text in annotations.answers.items() if are_answers(row[name])}
        spans |= self.spans
        texts: dict[str, dict[Location, Any]] = {}
        rewrites = list(zip(originals, version.rewrites, strict=True))
        for (column, location, value, text), rewrite in rewrites:
            if not rewrite.edits:
                continue
            where = ".".join([column, *map(str, location)])
            edits += [{"column": where, **edit._asdict()} for edit in rewrite.edits]
            value, origins = rewritten(value, rewrite)
            texts.setdefault(column, {})[location] = value
            if origins and not location and (stale := annotations.positions(column)):
                raise ValueError(  # only a parser could say what a new token depends on
                    f"an edit adds or removes tokens, so the positions in {stale[0]!r} would be "
                    "wrong. Remove that column, and parse the new rows again."
                )
            if location and (column in spans.values() or (origins and column in tags.values())):
                raise ValueError(f"spans and tags cannot follow {where!r}. Flatten that column.")
            for name in spans:
                if spans[name] == column and row[name] is not None:
                    new[name] = follow_spans(row[name], text, rewrite)
            for name in tags:
                if tags[name] == column and row[name] and not location:
                    followed = self._new_tags(row, name, column, NewCell(value, origins), batch)
                    if followed != row[name]:
                        new[name] = followed
        strings = [(old.text, rewrite) for old, rewrite in rewrites if isinstance(old.value, str)]
        for name in annotations.undeclared_spans:
            if (moved := follow_undeclared_spans(row[name], name, strings)) != row[name]:
                new[name] = moved
        new |= {
            column: replaced(row[column], replacements) for column, replacements in texts.items()
        }
        if self.edits_column:
            new[self.edits_column] = edits
        return new

    def _new_tags(self, row: Cells, name: str, tokens: str, new: NewCell, batch: Batch) -> Any:
        """Return the row's tags in column `name`, updated for the `new` value of `tokens`."""
        tags, old = row[name], row[tokens]
        names = self.tags.get(name) if isinstance(self.tags, Mapping) else None
        names = names or batch.class_names.get(name)
        if new.origins:
            self._check_tags(row, name, tokens, batch)
            tags = follow_tags(tags, new.origins, names)
            old = [old[position] for position, _ in new.origins]
        if not (isinstance(old, list) and isinstance(tags, list)) or len(tags) != len(old):
            return tags
        return revise_tags(tags, name, zip(old, new.value, strict=True), names)

    def _check_tags(self, row: Cells, name: str, tokens: str, batch: Batch) -> None:
        """Raise unless the tags in column `name` can safely follow added or removed tokens."""
        if not isinstance(row[name], list) or len(row[name]) != len(row[tokens]):
            raise ValueError(f"{name!r} does not have one tag for each of {tokens!r}. Correct it.")
        is_guess = self.tags is None and not self.trusts_one_row
        if is_guess and self.survey.rests_on_one_row(name, tokens):
            raise ValueError(
                f"one row cannot show whether {name!r} holds tags. Give the augmenter "
                f"`tags=[{name!r}]` or `tags=[]`, or use augment_dataset."
            )
        has_declared_names = isinstance(self.tags, Mapping) and name in self.tags
        if batch.hides_features and isinstance(row[name][0], int) and not has_declared_names:
            raise ValueError(
                f"the names of the tags in {name!r} cannot be seen from here. Use augment_dataset, "
                f"or give the augmenter `tags={{{name!r}: names}}`, with None if they have none."
            )


def _with_cells(column: pa.ChunkedArray, name: str, cells: dict[int, Any], growth: int) -> pa.Array:
    """Return a column with new `cells` by row, or raise if its type cannot hold them.

    `growth` is the factor by which the number of categories in a categorical column may grow.
    """
    try:
        return arrow.with_cells(column, cells, growth)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(
            f"The new values of {name!r} do not fit its type, {column.type} ({error}). "
            "Cast the column to a type that holds them."
        ) from None
