"""Rewrite a file, which is either a table or plain text with a text on each line."""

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
    """Rewrite `source` into `target`, or to standard output, and return what changed.

    `preview` is the number of examples to keep, and `reading` holds options for `Table`. If the
    rewriter has no columns, the file's text column is used.
    """
    summary = FileSummary()

    def add_to_summary(versions: list[Version]) -> None:
        changed = [rewrite for version in versions for rewrite in version.rewrites if rewrite.edits]
        summary.rows += 1
        summary.changed += bool(changed)
        summary.examples += changed[: max(0, preview - len(summary.examples))]
        for edit in (edit for rewrite in changed for edit in rewrite.edits):
            summary.sources[edit.source] += 1
            if edit.old and edit.new:
                summary.pairs[edit.old.lower(), edit.new.lower()] += 1

    rewriter = replace(rewriter, on_row=add_to_summary)
    if is_plain_text(source) and not rewriter.columns:
        if not (source.is_file() or source.is_fifo()):
            raise FileNotFoundError(f"{source} is not a file. Check the path.")
        rewrite_lines(rewriter, read_lines(source, reading["encoding"]), target)
        return summary

    table = Table(source, _expected_titles(rewriter.columns), **reading)
    target_format = output_format(table, target)  # a wrong name is refused before the work
    rewriter = _fitted_to(table, rewriter)
    keeps_rows = not (rewriter.keep_original or rewriter.drop_unchanged or rewriter.variants > 1)
    if not (keeps_rows and target_format == table.format):
        table.check_pandas_index()
    rewrite_table = _rewrite_parquet if table.format == "parquet" else _rewrite_rows
    with warn_once():
        summary.apostrophes = rewrite_table(rewriter, table, target)
    return summary


def rewrite_lines(rewriter: RowRewriter, lines: Iterator[str], target: Path | None) -> None:
    """Rewrite each line as a text, keeping its line ending, into `target` or standard output."""
    column_options = [rewriter.columns, rewriter.spans, rewriter.tags, rewriter.label_map]
    column_options += [rewriter.id_column, rewriter.source_column, rewriter.edits_column]
    if any(column_options) or (target and not is_plain_text(target)):
        raise ValueError("Plain texts have no columns, and are written to a .txt file.")
    rewriter = replace(rewriter, columns=["text"])
    with warn_once(), text_output(target) as file:
        first = 1
        while batch := list(islice(lines, _ROWS_AT_ONCE)):
            ended = True  # the last line may have no ending, yet its versions need separating
            for source, cells in rewriter(Batch({"text": batch}, first=first)):
                line = cells.get("text", batch[source])
                file.write(("" if ended else "\n") + line)
                ended = line.endswith(("\n", "\r"))
            first += len(batch)


def _rewrite_parquet(rewriter: RowRewriter, table: Table, target: Path | None) -> int:
    """Rewrite a Parquet table, keeping its types, and return the number of escaped formulas."""
    schema = table.column_schema()

    def parts() -> Iterator[tuple[pa.Table, Batch]]:
        first = 0
        for records in table.record_batches(_ROWS_AT_ONCE):
            part = pa.Table.from_arrays(records.columns, schema=schema)
            names = [f"Row {first + row + 1} of {table.path}" for row in range(len(part))]
            yield part, Batch.of_table(part, first=first, row_names=names)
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
    """Rewrite a table in any format but Parquet, and return the number of escaped formulas."""

    def batch_of(rows: list[Row], first: int | None = None) -> Batch:
        columns = {name: [row.cells.get(name) for row in rows] for name in table.titles}
        return Batch(columns, first=first, row_names=[row.place for row in rows])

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
    """Return the rewriter with column names as the table spells them, and labels in its types."""
    for name in filter(None, [rewriter.edits_column, rewriter.source_column]):
        if table.find(name):
            raise ValueError(f"There is a column {name!r} already. Choose another name.")
    rewriter = replace(
        rewriter,
        columns=_resolve_columns(table, rewriter.columns),
        spans={table.require(name): table.require(text) for name, text in rewriter.spans.items()},
        tags=_resolve_tags(table, rewriter.tags),
        label_map=label_map(table, rewriter.label_map),
        id_column=rewriter.id_column and table.require(rewriter.id_column),
    ).within(table.titles)
    rewriter.check(list(table.titles))
    return rewriter


def _expected_titles(chosen: Sequence[str]) -> list[str]:
    """Return the column titles by which `Table` can recognise the header line."""
    outer = [name.partition(".")[0] for name in chosen if "." in name]
    return [*chosen, *outer] or ["text"]


def _resolve_columns(table: Table, chosen: Sequence[str]) -> list[str]:
    """Return the `chosen` columns as the table spells them, or else its default text column.

    A nested name such as "messages.content" keeps its path.
    """
    if not chosen:
        chat = None if table.find("text") else table.find_first(["messages", "conversations"])
        return [chat] if chat else table.text_columns(None, ["text"])
    names = []
    for name in chosen:
        column, dot, path = name.partition(".")
        is_nested = dot and not table.find(name) and table.find(column)
        names.append(f"{table.require(column)}.{path}" if is_nested else table.require(name))
    return names


def _resolve_tags(table: Table, tags: Tags | None) -> Tags | None:
    """Return the `tags` option with its columns named as the table spells them."""
    if isinstance(tags, Mapping):
        return {table.require(column): names for column, names in tags.items()}
    return tags and [table.require(column) for column in tags]
