"""Rewrite the rows of a table or a Hugging Face dataset, with their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from st_subspace.augment.edits import Rewrite
from st_subspace.augment.following import follow_spans, follow_tags, follow_tokens
from st_subspace.texts import as_texts, check_columns

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter

Row = dict[str, Any]
EDIT_FIELDS = {
    "column": "string",
    "start": "int64",
    "end": "int64",
    "old": "string",
    "new": "string",
    "source": "string",
}


@dataclass(frozen=True)
class RowRewriter:
    """The options are `ReflectionAugmenter.augment_dataset`'s."""

    augmenter: "ReflectionAugmenter"
    columns: Sequence[str]
    keep_original: bool = False
    drop_unchanged: bool = False
    variants: int = 1
    edits_column: str | None = None
    spans: Mapping[str, str] = field(default_factory=dict)
    label_map: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, augmenter: "ReflectionAugmenter", columns: str | Sequence[str] | None, **options: Any
    ) -> "RowRewriter":
        names = augmenter.columns if columns is None else as_texts(columns, "columns")
        return cls(augmenter, names, **{k: v for k, v in options.items() if v is not None})

    def versions(self, rows: Sequence[Row]) -> list[list[list[Rewrite]]]:
        texts = [[_as_text(row.get(column), column) for column in self.columns] for row in rows]
        return self.augmenter.rewrite_rows(texts, self.variants)

    def output(self, row: Row, versions: list[list[Rewrite]]) -> list[Row]:
        """The rows that take the place of `row`."""
        changed = [self._changed(row, v) for v in versions if any(rewrite.edits for rewrite in v)]
        keeps = self.keep_original if changed else not self.drop_unchanged
        return [row | ({self.edits_column: []} if self.edits_column else {})] * keeps + changed

    def __call__(self, batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        self.check(list(batch))
        rows = [dict(zip(batch, cells, strict=True)) for cells in zip(*batch.values(), strict=True)]
        result = [
            new
            for pair in zip(rows, self.versions(rows), strict=True)
            for new in self.output(*pair)
        ]
        return {
            name: [row[name] for row in result]
            for name in filter(None, [*batch, self.edits_column])
        }

    def in_place(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """For `map` and `set_transform`, which may pass one row, or only some columns."""
        if not any(column in batch for column in self.columns) and len(batch) == 1:
            return dict(batch) if isinstance(batch, dict) else self(batch)
        self.check(list(batch))
        if isinstance(batch[self.columns[0]], str | None):
            return self.output(dict(batch), self.versions([dict(batch)])[0])[0]
        return self(batch)

    def apply(self, dataset: Any, num_proc: int | None, batch_size: int) -> Any:
        import datasets

        if isinstance(dataset, dict):
            return type(dataset)(
                {k: self.apply(v, num_proc, batch_size) for k, v in dataset.items()}
            )
        if not isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
            raise TypeError(
                f"Expected a Hugging Face dataset, not {type(dataset).__name__}. For a DataFrame, "
                "use Dataset.from_pandas."
            )
        features, rewriter = dataset.features and dataset.features.copy(), self
        if features:
            self.check(list(features))
            rewriter = self._with_classes(features)
            if self.edits_column:
                fields = {name: datasets.Value(kind) for name, kind in EDIT_FIELDS.items()}
                features[self.edits_column] = datasets.List(fields)
        options = {"batched": True, "batch_size": batch_size, "features": features}
        if isinstance(dataset, datasets.IterableDataset):
            return dataset.map(rewriter, **options)
        if not len(dataset):
            return datasets.Dataset.from_dict({name: [] for name in features}, features)
        result = dataset.with_format(None).map(
            rewriter, num_proc=num_proc, desc="Rewriting", **options
        )
        kind, columns = dataset.format["type"], dataset.format["columns"]
        if kind:
            result.set_format(
                kind,
                columns,
                dataset.format["output_all_columns"],
                **dataset.format["format_kwargs"],
            )
        return result

    def _with_classes(self, features: Mapping[str, Any]) -> "RowRewriter":
        """Let a label map and token tags use a ClassLabel's names."""
        inner = {name: getattr(feature, "feature", feature) for name, feature in features.items()}
        names = {
            name: feature.names for name, feature in inner.items() if hasattr(feature, "names")
        }

        def encoded(column: str, label: Any) -> Any:
            return (
                inner[column].str2int(label)
                if column in names and isinstance(label, str)
                else label
            )

        label_map = {
            column: {encoded(column, old): encoded(column, new) for old, new in labels.items()}
            for column, labels in self.label_map.items()
        }
        return replace(self, class_names=names, label_map=label_map)

    def check(self, present: list[str]) -> None:
        needed = [*self.columns, *self.spans, *self.spans.values(), *self.label_map]
        check_columns(present, needed, self.edits_column)
        if not set(self.columns).isdisjoint(self.spans):
            raise ValueError("spans maps each column of spans to its text column, not the reverse.")

    def _changed(self, row: Row, version: list[Rewrite]) -> Row:
        new, edits = dict(row), []
        spans = ({"answers": "context"} if _has_answers(row) else {}) | dict(self.spans)
        for column, rewrite in zip(self.columns, version, strict=True):
            if not rewrite.edits:
                continue
            edits += [{"column": column, **edit._asdict()} for edit in rewrite.edits]
            new |= (
                {column: rewrite.text}
                if isinstance(row[column], str)
                else self._tokens(row, column, rewrite)
            )
            new |= {
                name: follow_spans(row.get(name), rewrite)
                for name in spans
                if spans[name] == column
            }
        for column, labels in self.label_map.items():
            new[column] = _mapped(new.get(column), labels, column)
        return new | ({self.edits_column: edits} if self.edits_column else {})

    def _tokens(self, row: Row, column: str, rewrite: Rewrite) -> Row:
        tokens, origins = follow_tokens(row[column], rewrite)
        others = (name for name in row if name not in self.columns and name not in self.spans)
        aligned = [
            name
            for name in others
            if isinstance(row[name], list) and len(row[name]) == len(row[column])
        ]
        return {column: tokens} | {
            name: follow_tags(row[name], origins, self.class_names.get(name)) for name in aligned
        }


def _mapped(label: Any, labels: Mapping[Any, Any], column: str) -> Any:
    if isinstance(label, list):
        return [_mapped(item, labels, column) for item in label]
    if label not in labels and str(label) in map(str, labels):
        raise ValueError(f"{column!r} holds {label!r}. Give the label_map's keys that type.")
    return labels.get(label, label)


def _as_text(cell: Any, column: str) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    if isinstance(cell, list) and all(isinstance(token, str) for token in cell):
        return " ".join(cell)
    raise ValueError(
        f"The column {column!r} holds {cell!r:.60}. Choose one of texts or of token lists."
    )


def _has_answers(row: Row) -> bool:
    answers = row.get("answers")
    first = answers[0] if isinstance(answers, list) and answers else answers
    return isinstance(first, dict) and "answer_start" in first
