"""The one path from rows to their rewrites: which rows come out, and which cells change."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from st_subspace.augment.rows.annotations import (
    are_answers,
    encoded_labels,
    follow_label,
    follow_spans,
    follow_tags,
    revise_tags,
)
from st_subspace.augment.rows.batch import Batch, columns_of_positions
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
from st_subspace.augment.rows.survey import Survey
from st_subspace.augment.text.edits import Rewrite
from st_subspace.notices import FirstBatch
from st_subspace.texts import check_columns

Cells = dict[str, Any]
Tags = Sequence[str] | Mapping[str, Sequence[str] | None]
Versions = list[list[Rewrite]]  # of one row: for each version, a rewrite of each text column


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
class RowRewriter:
    """`rewrite_texts` is an augmenter's `rewrite_rows`, and the options its `augment_dataset`'s."""

    rewrite_texts: Callable[[list[list[str]], int], list[Versions]]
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
            raise ValueError("spans maps each column of spans to its text column, not the reverse.")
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

    def _rewrite(self, batch: Batch) -> list[OutputRow]:
        self.check(list(batch.columns))
        if not self.survey.complete:
            self._observe(batch)
        if self.source_column and not self.id_column and batch.first is None:
            raise ValueError("These rows have no numbers, so source_column needs an id_column.")
        tags = self.survey.tags(self.tags)
        names = [*self.columns, *self.spans, *(self.tags or tags), *self.label_map]
        answers = self.answers(batch.columns)
        names += answers
        names += [self.id_column] if self.id_column else []
        opened = {name: batch.values(name) for name in names}
        rows = [dict(zip(opened, row, strict=True)) for row in zip(*opened.values(), strict=True)]
        self._check_nesting(opened)
        found = [self._texts(row, batch.place(n)) for n, row in enumerate(rows)]
        texts = [[one.text for one in row] for row in found]
        labels = {
            name: encoded_labels(changes, batch.class_names.get(name), name)
            for name, changes in self.label_map.items()
        }
        with self.notice.warns():
            rewrites = self.rewrite_texts(texts, self.variants)
        positions = cache(partial(columns_of_positions, batch, tags=tags))
        output = []
        for n, versions in enumerate(rewrites):
            edited = (version for version in versions if any(new.edits for new in version))
            try:
                placed = (zip(found[n], version, strict=True) for version in edited)
                changed = [
                    self._changed(rows[n], v, answers, tags, labels, positions, batch)
                    for v in placed
                ]
                output += [OutputRow(n, cells) for cells in self._rows(rows[n], changed, batch, n)]
            except ValueError as error:
                raise ValueError(f"{batch.place(n)}: {error}") from None
        return output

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
        version: Iterable[tuple[_Text, Rewrite]],
        answers: Mapping[str, str],
        tags: Mapping[str, str],
        labels: Mapping[str, Mapping[Any, Any]],
        positions: Callable[[str], list[str]],
        batch: Batch,
    ) -> Cells:
        new: Cells = {}
        for name, changes in labels.items():  # first, so that tags follow under their new names
            if (label := follow_label(row[name], changes, name)) != row[name]:
                new[name] = label
        row, edits = row | new, []
        spans = {name: text for name, text in answers.items() if are_answers(row[name])}
        spans |= self.spans
        texts: dict[str, dict[Location, Any]] = {}
        for (column, location, value, text), rewrite in version:
            if not rewrite.edits:
                continue
            where = ".".join([column, *map(str, location)])
            edits += [{"column": where, **edit._asdict()} for edit in rewrite.edits]
            value, origins = rewritten(value, rewrite)
            texts.setdefault(column, {})[location] = value
            if origins and not location and (stale := positions(column)):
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
                f"tags=[{name!r}] or tags=[], or use augment_dataset."
            )
        is_told = isinstance(self.tags, Mapping) and name in self.tags
        if batch.hides_features and isinstance(row[name][0], int) and not is_told:
            raise ValueError(
                f"the names of the tags in {name!r} cannot be seen from here. Use augment_dataset, "
                f"or give the augmenter tags={{{name!r}: names}}, with None if they have no names."
            )
