"""Rewrite a file: a table, in its own columns and labels, or a text on each line."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from st_subspace.augment.rows.batch import Batch
from st_subspace.augment.rows.rewriter import EDITS_TYPE, Cells, RowRewriter, Tags
from st_subspace.augment.text.edits import Rewrite
from st_subspace.augment.text.versions import Version
from st_subspace.files import arrow
from st_subspace.files.labels import label_map
from st_subspace.files.lines import is_plain_text, read_lines
from st_subspace.files.tables import Row, Table
from st_subspace.files.writing import edited, output_format, text_output, write_arrow, write_table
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
    kind = output_format(table, target)  # a wrong name is refused before the work
    rewriter = _fitted_to(table, rewriter)
    keeps_rows = not (rewriter.keep_original or rewriter.drop_unchanged or rewriter.variants > 1)
    if not (keeps_rows and kind == table.format):
        table.check_pandas_index()
    rewrite = _rewrite_parquet if table.format == "parquet" else _rewrite_rows
    with warn_once():
        summary.apostrophes = rewrite(rewriter, table, target)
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


def _rewrite_parquet(rewriter: RowRewriter, table: Table, target: Path | None) -> int:
    schema = table.column_schema()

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
                yield rewriter.rewrite_table(part, batch)
                progress.update(len(part))

    return write_arrow(rewritten(), table, rewriter.added_types(schema), target)


def _rewrite_rows(rewriter: RowRewriter, table: Table, target: Path | None) -> int:
    """For every format but Parquet."""

    def batch_of(rows: list[Row], first: int | None = None) -> Batch:
        columns = {name: [row.cells.get(name) for row in rows] for name in table.titles}
        return Batch(columns, first=first, places=[row.place for row in rows])

    if table.is_typed or rewriter.id_column:
        rewriter = rewriter.surveyed(map(batch_of, table.batches(_ROWS_AT_ONCE)))

    def rewritten() -> Iterator[list[Cells]]:
        first = 0
        with _progress(table) as progress:
            for rows in table.batches(_ROWS_AT_ONCE):
                output = rewriter(batch_of(rows, first))
                yield [edited(rows[row.source].cells, row.cells) for row in output]
                first += len(rows)
                progress.update(len(rows))

    added: dict[str, pa.DataType | str] = {}
    if rewriter.edits_column:
        added[rewriter.edits_column] = EDITS_TYPE
    if rewriter.source_column:
        added[rewriter.source_column] = rewriter.id_column or pa.int64()
    return write_table(rewritten(), table, added, target, rewriter.columns)


def _progress(table: Table) -> tqdm:
    return tqdm(total=table.length, unit="row", delay=0.5)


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
        label_map=label_map(table, rewriter.label_map),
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


def _tags(table: Table, tags: Tags | None) -> Tags | None:
    if isinstance(tags, Mapping):
        return {table.require(column): names for column, names in tags.items()}
    return tags and [table.require(column) for column in tags]
