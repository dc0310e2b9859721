"""Score and augment a Ray dataset. Each worker sets up once, and then takes batch after batch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from st_subspace.augment.rows import EDIT_FIELDS, RowRewriter
from st_subspace.extras import require
from st_subspace.files.staging import PathLike
from st_subspace.texts import check_columns

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter

__all__ = ["Augment", "Score", "augment_dataset", "score_dataset"]
ray_data = require("ray.data", "ray")


class Score:
    """For `map_batches`, on Arrow batches. `options` are `SubspaceJohnson`'s."""

    def __init__(
        self,
        model: PathLike,
        columns: Sequence[str] = ("sentence1", "sentence2"),
        output_column: str = "subspace_johnson",
        **options: Any,
    ) -> None:
        from st_subspace.sentences.model import SubspaceJohnson

        self._model = SubspaceJohnson(model, **options)
        self._columns, self._output_column = columns, output_column

    def __call__(self, batch: pa.Table) -> pa.Table:
        check_columns(batch.column_names, self._columns, self._output_column)
        scores = self._model.score(*(batch[name] for name in self._columns)).similarity
        return batch.append_column(self._output_column, pa.array(scores.tolist(), pa.float64()))


class Augment:
    """For `map_batches`, on Arrow batches. `options` are the augmenter's `augment_dataset`'s."""

    def __init__(
        self,
        augmenter: "ReflectionAugmenter",
        columns: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        self._rewriter = RowRewriter.of(augmenter, columns, **options)

    def __call__(self, batch: pa.Table) -> pa.Table:
        rewriter, edits = self._rewriter, self._rewriter.edits_column
        rewriter.check(batch.column_names)
        # Other cells stay in Arrow, since Python's own types would round some of them.
        opened = {*rewriter.columns, *rewriter.label_map, *rewriter.spans}
        names = [f.name for f in batch.schema if f.name in opened or pa.types.is_nested(f.type)]
        rows = batch.select(names).to_pylist()
        outputs = list(map(rewriter.output, rows, rewriter.versions(rows)))
        sources = [n for n, output in enumerate(outputs) for _ in output]
        result, new = batch.take(pa.array(sources, pa.int64())), [r for o in outputs for r in o]
        for name in names:
            if any(row[name] is not rows[n][name] for n, row in zip(sources, new, strict=True)):
                field, place = batch.field(name), batch.column_names.index(name)
                result = result.set_column(
                    place, field, pa.array([r[name] for r in new], field.type)
                )
        if edits:
            kind = pa.list_(pa.struct(EDIT_FIELDS))
            result = result.append_column(edits, pa.array([row[edits] for row in new], kind))
        return result


def score_dataset(
    dataset: Any,
    model: PathLike,
    columns: Sequence[str] = ("sentence1", "sentence2"),
    *,
    workers: int = 2,
    gpus: float = 0,
    batch_size: int = 1024,
    **options: Any,
) -> Any:
    """Append the score of two columns. `model` is a hub name, or a folder that all workers see."""
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise TypeError("Workers load the model themselves. Save it, and pass its folder.")
    if isinstance(columns, str) or len(columns) != 2:
        raise ValueError(f"columns must be the names of two columns, not {columns!r}.")
    return _map(dataset, Score, (model, columns), options, workers, gpus, batch_size)


def augment_dataset(
    dataset: Any,
    augmenter: "ReflectionAugmenter",
    columns: str | Sequence[str] | None = None,
    *,
    workers: int = 2,
    batch_size: int = 1024,
    **options: Any,
) -> Any:
    """Give the rows of `augmenter.augment_dataset`, whose options these are."""
    Augment(augmenter, columns, **options)  # wrong options fail here, and not in a worker
    return _map(dataset, Augment, (augmenter, columns), options, workers, 0, batch_size)


def _map(
    dataset: Any,
    step: type,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    workers: int,
    gpus: float,
    batch_size: int,
) -> Any:
    if not isinstance(dataset, ray_data.Dataset):
        raise TypeError(f"Expected a ray.data.Dataset, not {type(dataset).__name__}.")
    return dataset.map_batches(
        step,
        fn_constructor_args=arguments,
        fn_constructor_kwargs=options,
        compute=ray_data.ActorPoolStrategy(size=workers),
        batch_format="pyarrow",
        batch_size=batch_size,
        num_gpus=gpus or None,
    )
