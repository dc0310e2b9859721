"""Rewrite a file: a table, in its own columns and labels, or a text on each line."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import simplejson
from tqdm import tqdm

from st_subspace.augment.rows.batch import Batch
from st_subspace.augment.rows.rewriter import EDITS_TYPE, Cells, RowRewriter, Tags
from st_subspace.augment.text.edits import Rewrite
from st_subspace.augment.text.versions import Version
from st_subspace.files import arrow
from st_subspace.files.lines import is_plain_text, read_lines
from st_subspace.files.tables import Row, Table
from st_subspace.files.writing import (
    inert,
    is_formula,
    output_format,
    text_output,
    write_arrow,
    write_table,
)
from st_subspace.notices import warn_once

_ROWS_AT_ONCE = 1024


@dataclass
class FileSummary:
    """What `augment_file` changed.

    Attributes:
        rows: The number of rows that it read.
        changed: The number of those with an edit.
        sources: The number of edits from each source: "listed", "mirror" or "grammar".
        pairs: How often each (old, new) pair of words was replaced, in lower case.
        examples: The first texts that changed.
        apostrophes: The number of CSV or TSV cells that were given a leading apostrophe, since a
            spreadsheet would have run them as formulas.
    """

    rows: int = 0
    changed: int = 0
    sources: Counter[str] = field(default_factory=Counter)
    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: list[Rewrite] = field(default_factory=list)
    apostrophes: int = 0


def rewrite_file(
    rewriter: RowRewriter,
    source: Path,
    target: Path | None,
    preview: int,
    reading: Mapping[str, Any],
) -> FileSummary:
    """`reading` holds the options of `Table`. A rewriter without columns gets the text column."""
    summary = FileSummary()

    def count(versions: list[Version]) -> None:
        changed = [one for version in versions for one in version.rewrites if one.edits]
        summary.rows += 1
        summary.changed += bool(changed)
        summary.examples += changed[: max(0, preview - len(summary.examples))]
        for edit in (edit for rewrite in changed for edit in rewrite.edits):
            summary.sources[edit.source] += 1
            if edit.old and edit.new:
                summary.pairs[edit.old.lower(), edit.new.lower()] += 1

    rewriter = replace(rewriter, on_row=count)
    if is_plain_text(source) and not rewriter.columns:
        if not (source.is_file() or source.is_fifo()):
            raise FileNotFoundError(f"{source} is not a file. Check the path.")
        rewrite_lines(rewriter, read_lines(source, reading["encoding"]), target)
        return summary

    table = Table(source, _expected(rewriter.columns), **reading)
    output_format(table, target)  # a wrong name is refused before the work
    rewriter = _fitted_to(table, rewriter)
    _check_pandas_index(rewriter, table, target)
    rewrite = _rewrite_parquet if table.format == "parquet" else _rewrite_rows
    with warn_once():
        rewrite(rewriter, table, target, summary)
    if _guards_every_cell(table, target) and table.header:
        added = [rewriter.edits_column, rewriter.source_column]
        summary.apostrophes += _count_formulas([*table.titles.values(), *added])
    return summary


def check_columns_of(source: Path, columns: Sequence[str], reading: Mapping[str, Any]) -> None:
    """Raise the error that `rewrite_file` would for a column that is not there."""
    with warnings.catch_warnings(action="ignore"):  # `rewrite_file` gives them
        _columns(Table(source, _expected(columns), **reading), columns)


def rewrite_lines(rewriter: RowRewriter, lines: Iterator[str], target: Path | None) -> None:
    """Each line is a text, and keeps its ending. Without a `target`, they are printed."""
    named = [rewriter.columns, rewriter.spans, rewriter.tags, rewriter.label_map]
    named += [rewriter.id_column, rewriter.source_column, rewriter.edits_column]
    if any(named) or (target and not is_plain_text(target)):
        raise ValueError("Plain texts have no columns, and are written to a .txt file.")
    rewriter = replace(rewriter, columns=["text"])
    with warn_once(), text_output(target) as file:
        first = 1
        while batch := list(islice(lines, _ROWS_AT_ONCE)):
            ended = True  # a file's last line may lack an ending, and have several versions
            for source, cells in rewriter(Batch({"text": batch}, first=first)):
                line = cells.get("text", batch[source])
                file.write(("" if ended else "\n") + line)
                ended = line.endswith(("\n", "\r"))
            first += len(batch)


def _rewrite_parquet(
    rewriter: RowRewriter, table: Table, target: Path | None, summary: FileSummary
) -> None:
    schema, guards = _schema(table), _guards_every_cell(table, target)

    def parts() -> Iterator[tuple[pa.Table, Batch]]:
        first = 0
        for records in table.record_batches(_ROWS_AT_ONCE):
            part = pa.Table.from_arrays(records.columns, schema=schema)
            places = [f"Row {first + n + 1} of {table.path}" for n in range(len(part))]
            yield part, Batch.of_table(part, first=first, places=places)
            first += len(part)

    has_tokens = any(arrow.is_list(schema.field(name).type) for name in rewriter.columns)
    if has_tokens or rewriter.id_column:
        rewriter = rewriter.surveyed(batch for _, batch in parts())

    def rewritten() -> Iterator[pa.Table]:
        with _progress(table) as progress:
            for part, batch in parts():
                new = rewriter.rewrite_table(part, batch)
                yield new
                if guards:
                    summary.apostrophes += _count_formulas(_text_cells(new))
                progress.update(len(part))

    write_arrow(rewritten(), table, rewriter.added_types(schema), target)


def _rewrite_rows(
    rewriter: RowRewriter, table: Table, target: Path | None, summary: FileSummary
) -> None:
    """For every format but Parquet."""

    def batch_of(rows: list[Row], first: int | None = None) -> Batch:
        columns = {name: [row.cells.get(name) for row in rows] for name in table.titles}
        return Batch(columns, first=first, places=[row.place for row in rows])

    if table.format == "jsonl" or rewriter.id_column:
        rewriter = rewriter.surveyed(map(batch_of, table.batches(_ROWS_AT_ONCE)))

    guards, is_delimited = _guards_every_cell(table, target), _is_delimited(table, target)

    def merged(old: Cells, changes: Cells) -> Cells:
        new = old | changes
        if guards:
            summary.apostrophes += _count_formulas(new.values())
        elif is_delimited:  # the file's own formulas stay, but an edit must not make one
            for name, cell in changes.items():
                is_text = name in old and isinstance(cell, str)
                if is_text and is_formula(cell) and not is_formula(old[name]):
                    new[name] = inert(cell)
                    summary.apostrophes += 1
        return new

    def rewritten() -> Iterator[list[Cells]]:
        first = 0
        with _progress(table) as progress:
            for rows in table.batches(_ROWS_AT_ONCE):
                output = rewriter(batch_of(rows, first))
                yield [merged(rows[row.source].cells, row.cells) for row in output]
                first += len(rows)
                progress.update(len(rows))

    added: dict[str, pa.DataType | str] = {}
    if rewriter.edits_column:
        added[rewriter.edits_column] = EDITS_TYPE
    if rewriter.source_column:
        added[rewriter.source_column] = rewriter.id_column or pa.int64()
    write_table(rewritten(), table, added, target, rewriter.columns)


def _progress(table: Table) -> tqdm:
    return tqdm(total=table.length, unit="row", delay=0.5)


def _is_delimited(table: Table, target: Path | None) -> bool:
    return output_format(table, target) in ("csv", "tsv")


def _guards_every_cell(table: Table, target: Path | None) -> bool:
    """The writer makes formulas inert in CSV and TSV, unless the source is such a file too."""
    return _is_delimited(table, target) and table.layout is None


def _count_formulas(cells: Iterable[Any]) -> int:
    texts = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells)
    return sum(isinstance(text, str) and is_formula(text) for text in texts)


def _text_cells(part: pa.Table) -> Iterator[Any]:
    for column in part.columns:
        kind = arrow.item_type(column.type)
        is_bytes = kind in (pa.binary(), pa.large_binary())
        if is_bytes or arrow.is_text(kind) or isinstance(kind, pa.JsonType):
            yield from arrow.values_of(column)


def _check_pandas_index(rewriter: RowRewriter, table: Table, target: Path | None) -> None:
    """pandas saves an evenly spaced index as a note, which fits only the same rows in Parquet."""
    keeps_rows = not (rewriter.keep_original or rewriter.drop_unchanged or rewriter.variants > 1)
    if keeps_rows and output_format(table, target) == "parquet":
        return
    notes = (table.schema and table.schema.pandas_metadata) or {}
    for index in (one for one in notes.get("index_columns", ()) if isinstance(one, dict)):
        # A note of another length is left over from other rows, and pandas ignores it too.
        labels = range(index["start"], index["stop"], index["step"])
        is_named = index["name"] is not None and str(index["name"]) not in table.titles
        if len(labels) == table.length and (is_named or labels != range(table.length)):
            raise ValueError(
                f"{table.path} has a pandas RangeIndex that is not stored as a column, and would "
                "be lost. Save the file with to_parquet(..., index=True)."
            )


def _fitted_to(table: Table, rewriter: RowRewriter) -> RowRewriter:
    """With its columns as the table spells them, and its labels as the table stores them."""
    for name in filter(None, [rewriter.edits_column, rewriter.source_column]):
        if table.find(name):
            raise ValueError(f"There is a column {name!r} already. Choose another name.")
    rewriter = replace(
        rewriter,
        columns=_columns(table, rewriter.columns),
        spans={table.require(name): table.require(text) for name, text in rewriter.spans.items()},
        tags=_tags(table, rewriter.tags),
        label_map=_label_map(table, rewriter.label_map),
        id_column=rewriter.id_column and table.require(rewriter.id_column),
    ).within(table.titles)
    rewriter.check(list(table.titles))
    return rewriter


def _expected(chosen: Sequence[str]) -> list[str]:
    """The titles by which the header is found."""
    outer = [name.partition(".")[0] for name in chosen if "." in name]
    return [*chosen, *outer] or ["text"]


def _columns(table: Table, chosen: Sequence[str]) -> list[str]:
    """As the table spells them, each with its path if it has one."""
    if not chosen:
        chat = None if table.find("text") else table.find_first(["messages", "conversations"])
        return [chat] if chat else table.text_columns(None, ["text"])
    names = []
    for name in chosen:
        column, dot, path = name.partition(".")
        is_nested = dot and not table.find(name) and table.find(column)
        names.append(f"{table.require(column)}.{path}" if is_nested else table.require(name))
    return names


def _schema(table: Table) -> pa.Schema:
    """A Parquet file's schema, in which repeated titles have the table's distinct names."""
    stored = table.schema or pa.schema([])
    return pa.schema(map(pa.Field.with_name, stored, table.titles), stored.metadata)


def _tags(table: Table, tags: Tags | None) -> Tags | None:
    if isinstance(tags, Mapping):
        return {table.require(column): names for column, names in tags.items()}
    return tags and [table.require(column) for column in tags]


def _label_map(table: Table, given: Mapping[str, Mapping[Any, Any]]) -> dict[str, dict[Any, Any]]:
    result: dict[str, dict[Any, Any]] = {}
    for name, pairs in given.items():
        column = table.require(name)
        changes = result.setdefault(column, {})
        for old, new in pairs.items():
            if table.format == "parquet":
                changes[_parquet_label(old, table, column)] = _parquet_label(new, table, column)
            elif table.format != "jsonl":
                changes[_cell_label(old)] = _cell_label(new)
            else:  # a line may hold either "1" or 1
                if isinstance(old, str):
                    changes[old] = new
                changes.setdefault(_json_label(old), _json_label(new))
    return result


def _cell_label(label: Any) -> str:
    return "" if label is None else str(label)


def _json_label(label: Any) -> Any:
    """As a number or a truth value, if it spells one."""
    try:
        value = simplejson.loads(str(label).lower(), parse_float=Decimal)
    except ValueError:
        return label
    return value if isinstance(value, int | Decimal) else label


def _parquet_label(label: Any, table: Table, column: str) -> Any:
    if column in arrow.class_names(_schema(table)):
        return label
    kind = arrow.item_type(_schema(table).field(column).type)
    try:
        return pa.scalar(label).cast(kind).as_py()
    except pa.ArrowException:
        raise ValueError(f"{column!r} holds {kind}, and {label!r} is not of that type.") from None
