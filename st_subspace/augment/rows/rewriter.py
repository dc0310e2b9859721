"""The one path from rows to their rewrites: which rows come out, and which cells change."""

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
    """The batch's row `source`, with these `cells` changed or added."""

    source: int
    cells: Cells


class _Text(NamedTuple):
    column: str
    location: Location  # in its cell
    value: Any  # a text or a list of tokens
    text: str


@dataclass(frozen=True)
class _Annotations:
    """The columns of a batch that follow the edits to its texts."""

    answers: Mapping[str, str]  # SQuAD's column, with its column of text
    tags: Mapping[str, str]  # each with its column of tokens
    labels: Mapping[str, Mapping[Any, Any]]  # each with what its stored values become
    undeclared_spans: Sequence[str]  # columns with starts and ends that `spans` does not name
    positions: Callable[[str], list[str]]  # the columns that point at a column's tokens


@dataclass(frozen=True)
class RowRewriter:
    """The options are those of `ReflectionAugmenter.augment_dataset`."""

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
    trusts_one_row: bool = False  # the batches are large, so a lone row is all that there is
    survey: Survey = field(default_factory=Survey)
    reach: Reach = field(default_factory=Reach)
    paths: Mapping[str, list[Path]] = field(default_factory=dict)  # into columns; see `within`
    notice: FirstBatch = field(default_factory=FirstBatch)
    on_row: Callable[[list[Version]], None] | None = None  # is shown each row's versions

    def within(self, present: Collection[str]) -> "RowRewriter":
        """With each name such as "messages.content" split into a column and a path into it."""
        if all(name in present for name in self.columns):
            return self
        paths = split_columns(self.columns, present)
        return replace(self, columns=list(paths), paths=paths)

    def check(self, present: list[str]) -> None:
        ids = [self.id_column] if self.id_column else []
        following = [*self.spans, *(self.tags or ()), *self.label_map, *ids]
        for added in (self.edits_column, self.source_column):
            check_columns(present, [*self.columns, *self.spans.values(), *following], added)
        if not set(self.columns).isdisjoint(self.spans):
            raise ValueError(
                "`spans=` maps each column of spans to its text column, not the reverse."
            )
        if both := [name for name in following if name in self.columns]:
            raise ValueError(f"{both[0]!r} is rewritten, so it cannot hold tags, labels or ids.")
        if self.edits_column and self.edits_column == self.source_column:
            raise ValueError("The columns of edits and of sources need different names.")

    def surveyed(self, batches: Iterable[Batch]) -> "RowRewriter":
        """A rewriter that has seen all the rows first, so that no batch size changes its result."""
        survey = replace(self.survey, complete=True, alignments={})  # other splits' ids stay taken
        rewriter = replace(self, survey=survey, trusts_one_row=True)
        for batch in batches:
            rewriter.within(batch.columns)._observe(batch)
        return rewriter

    def __call__(self, batch: Batch) -> list[OutputRow]:
        return self.within(batch.columns)._rewrite(batch)

    def added_types(self, schema: pa.Schema) -> dict[str, pa.DataType]:
        added = {self.edits_column: EDITS_TYPE} if self.edits_column else {}
        if self.source_column:
            ids = schema.field(self.id_column).type if self.id_column else pa.int64()
            added[self.source_column] = arrow.item_type(ids)
        return added

    def rewrite_table(self, table: pa.Table, batch: Batch | None = None) -> pa.Table:
        """Columns that do not change are never decoded or rebuilt.

        `batch` is the table's, where the caller knows more about it than its schema says.
        """
        output = self(batch or Batch.of_table(table))
        sources = [row.source for row in output]
        if sources != list(range(len(table))):
            taken = [arrow.take(column, sources) for column in table.columns]
            table = pa.Table.from_arrays(taken, schema=table.schema)
        changes: dict[str, dict[int, Any]] = {}
        for n, row in enumerate(output):
            for name, value in row.cells.items():
                changes.setdefault(name, {})[n] = value
        for place, stored in enumerate(table.schema):
            grows = stored.name in (*self.columns, self.id_column)
            # Every batch of a growing category gets the same type, whether it has changes or not.
            if stored.name in changes or (grows and pa.types.is_dictionary(stored.type)):
                growth = self.keep_original + self.variants if grows else 1
                column = _rebuilt(
                    table.column(place), stored.name, changes.get(stored.name, {}), growth
                )
                table = table.set_column(place, stored.with_type(column.type), column)
        for name, kind in self.added_types(table.schema).items():
            table = table.append_column(name, pa.array([row.cells[name] for row in output], kind))
        return table

    def _rewrite(self, batch: Batch) -> list[OutputRow]:
        self.check(list(batch.columns))
        if not self.survey.complete:
            self._observe(batch)
        if self.source_column and not self.id_column and batch.first is None:
            raise ValueError("These rows have no numbers, so `source_column=` needs `id_column=`.")
        tags, answers = self.survey.tags(self.tags), self.answers(batch.columns)
        following = [*self.spans, *(self.tags or tags), *self.label_map, *answers]
        others = (name for name in batch.columns if name not in (*self.columns, *following))
        undeclared_spans = [name for name in others if batch.may_hold_spans(name)]
        rows = self._open(batch, [*following, *undeclared_spans])
        row_texts = [self._texts(row, batch.place(n)) for n, row in enumerate(rows)]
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
        for n, versions in enumerate(row_versions):
            if self.on_row:
                self.on_row(versions)
            try:
                changed = [
                    self._changed(rows[n], row_texts[n], version, annotations, batch)
                    for version in versions
                    if version.edits
                ]
                output += [OutputRow(n, cells) for cells in self._rows(rows[n], changed, batch, n)]
            except ValueError as error:
                raise ValueError(f"{batch.place(n)}: {error}") from None
        return output

    def _open(self, batch: Batch, annotations: list[str]) -> list[Cells]:
        """The rows, with only their texts, their ids and these columns."""
        ids = [self.id_column] if self.id_column else []
        opened = {name: batch.values(name) for name in [*self.columns, *annotations, *ids]}
        self._check_nesting(opened)
        return [dict(zip(opened, row, strict=True)) for row in zip(*opened.values(), strict=True)]

    def texts(self, batch: Batch) -> list[list[str]]:
        """Each row's texts, as they would be rewritten."""
        own = self.within(batch.columns)
        cells = zip(*map(batch.values, own.columns), strict=True)
        rows = (dict(zip(own.columns, row, strict=True)) for row in cells)
        return [[one.text for name in row for one in own._found(name, row[name])] for row in rows]

    def _found(self, column: str, cell: Any) -> list[_Text]:
        inside = (self.reach.find(cell, path) for path in self.paths.get(column, [()]))
        values = dict(chain.from_iterable(inside))
        return [_Text(column, at, value, text_of(value)) for at, value in values.items()]

    def _check_nesting(self, columns: Mapping[str, list[Any]]) -> None:
        for name, paths in self.paths.items():
            for path in paths:
                require_path(columns[name], name, path)
        self.reach.warn_of_absent_roles([columns[name] for name in self.columns])

    def _observe(self, batch: Batch) -> None:
        apart = {*self.columns, *self.spans, self.id_column}
        others = [name for name in batch.columns if name not in apart]
        is_tokens = self.reach.lists == "tokens"
        tokens = [name for name in self.columns if is_tokens and () in self.paths.get(name, [()])]
        self.survey.add_lists(batch, tokens, others if self.tags is None else self.tags)
        if self.id_column:
            self.survey.add_ids(batch.values(self.id_column))

    def answers(self, present: Iterable[str]) -> dict[str, str]:
        """SQuAD's column of answers with its column of text, in any letter case."""
        contexts = [name for name in self.columns if name.lower() == "context"]
        answers = [name for name in present if name.lower() == "answers"]
        return {name: contexts[0] for name in answers if contexts and name not in self.columns}

    def _texts(self, row: Cells, place: str) -> list[_Text]:
        texts = []
        for name in self.columns:
            try:
                texts += self._found(name, row[name])
            except ValueError as error:
                raise ValueError(f"{place}, column {name!r}: {error}") from None
        if self.tags and all(isinstance(row[name], str) for name in self.columns):
            raise ValueError(f"{place} has no list of tokens for the tags to follow.")
        for name in self.tags or ():
            if not isinstance(row[name], list | None):
                raise ValueError(f"{place} has {row[name]!r:.60} in {name!r}, not a list of tags.")
        return texts

    def _rows(self, row: Cells, changed: list[Cells], batch: Batch, n: int) -> list[Cells]:
        """All that take the place of `row`. The first keeps its id."""
        shared: Cells = {name: None for name in self.columns if is_nan(row[name])}
        number = (batch.first or 0) + n
        if self.edits_column:
            shared[self.edits_column] = []
        if self.source_column:
            shared[self.source_column] = row[self.id_column] if self.id_column else number
        keeps = self.keep_original if changed else not self.drop_unchanged
        rows = [shared | cells for cells in ([{}, *changed] if keeps else changed)]
        if self.id_column:
            for version, cells in enumerate(rows[1:], 1):
                slot = number * self.variants + version - 1
                cells[self.id_column] = self.survey.new_id(row[self.id_column], version, slot)
        return rows

    def _changed(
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
        for name, changes in annotations.labels.items():  # first, so tags move under new names
            if (label := follow_label(row[name], changes, name)) != row[name]:
                new[name] = label
        row, edits = row | new, []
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
                    f"an edit adds or removes tokens, so the places in {stale[0]!r} would be "
                    "wrong. Remove that column, and parse the new rows again."
                )
            if location and (column in spans.values() or (origins and column in tags.values())):
                raise ValueError(f"spans and tags cannot follow {where!r}. Flatten that column.")
            for name in spans:
                if spans[name] == column and row[name] is not None:
                    new[name] = follow_spans(row[name], text, rewrite)
            for name in tags:
                if tags[name] == column and row[name] and not location:
                    followed = self._tags(row, name, column, NewCell(value, origins), batch)
                    new |= {name: followed} if followed != row[name] else {}
        strings = [(old.text, rewrite) for old, rewrite in rewrites if isinstance(old.value, str)]
        for name in annotations.undeclared_spans:
            if (moved := follow_undeclared_spans(row[name], name, strings)) != row[name]:
                new[name] = moved
        new |= {column: replaced(row[column], news) for column, news in texts.items()}
        return new | ({self.edits_column: edits} if self.edits_column else {})

    def _tags(self, row: Cells, name: str, tokens: str, new: NewCell, batch: Batch) -> Any:
        """Column `name` for the `new` tokens."""
        tags, old = row[name], row[tokens]
        names = self.tags.get(name) if isinstance(self.tags, Mapping) else None
        names = names or batch.class_names.get(name)
        if new.origins:
            self._check_tags(row, name, tokens, batch)
            tags = follow_tags(tags, new.origins, names)
            old = [old[place] for place, _ in new.origins]
        if not (isinstance(old, list) and isinstance(tags, list)) or len(tags) != len(old):
            return tags
        return revise_tags(tags, name, zip(old, new.value, strict=True), names)

    def _check_tags(self, row: Cells, name: str, tokens: str, batch: Batch) -> None:
        """Refuse unless it is sure that column `name` can follow tokens that come or go."""
        if not isinstance(row[name], list) or len(row[name]) != len(row[tokens]):
            raise ValueError(f"{name!r} does not have one tag for each of {tokens!r}. Correct it.")
        is_guess = self.tags is None and not self.trusts_one_row
        if is_guess and self.survey.rests_on_one_row(name, tokens):
            raise ValueError(
                f"one row cannot show whether {name!r} holds tags. Give the augmenter "
                f"`tags=[{name!r}]` or `tags=[]`, or use augment_dataset."
            )
        is_told = isinstance(self.tags, Mapping) and name in self.tags
        if batch.hides_features and isinstance(row[name][0], int) and not is_told:
            raise ValueError(
                f"the names of the tags in {name!r} cannot be seen from here. Use augment_dataset, "
                f"or give the augmenter `tags={{{name!r}: names}}`, with None if they have none."
            )


def _rebuilt(column: pa.ChunkedArray, name: str, cells: dict[int, Any], growth: int) -> pa.Array:
    try:
        return arrow.with_cells(column, cells, growth)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(
            f"The new values of {name!r} do not fit its type, {column.type} ({error}). "
            "Cast the column to a type that holds them."
        ) from None
