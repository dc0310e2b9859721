"""Score, encode and augment a Ray dataset. Each worker sets up once, for all its batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from st_subspace.augment.augmenter import ReflectionAugmenter, row_rewriter
from st_subspace.extras import require
from st_subspace.saving.staging import PathLike
from st_subspace.texts import check_columns

if TYPE_CHECKING:
    from ray.data import Dataset

    from st_subspace.model.johnson import SubspaceJohnson

__all__ = ["Augment", "EncodeSpans", "Score", "augment_dataset", "encode_dataset", "score_dataset"]
ray, ray_data = require("ray", "ray"), require("ray.data", "ray")


class Score:
    """For `map_batches`, on Arrow batches. `options` are `SubspaceJohnson`'s."""

    def __init__(
        self,
        model: PathLike,
        columns: Sequence[str] = ("sentence1", "sentence2"),
        output_column: str = "subspace_johnson",
        **options: Any,
    ) -> None:
        self._model = _load(model, options)
        self._columns, self._output_column = columns, output_column

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Add a column of scores to a batch of rows."""
        check_columns(batch.column_names, self._columns, self._output_column)
        scores = self._model.score(*(batch[name] for name in self._columns)).similarity
        return batch.append_column(self._output_column, pa.array(scores.tolist(), pa.float64()))


class EncodeSpans:
    """For `map_batches`, on Arrow batches. `options` are `SubspaceJohnson`'s."""

    def __init__(
        self, model: PathLike, column: str = "text", output_column: str = "spans", **options: Any
    ) -> None:
        self._model = _load(model, options)
        self._column, self._output_column = column, output_column

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Add a column of stored spans to a batch of rows."""
        check_columns(batch.column_names, [self._column], self._output_column)
        blobs = self._model.encode_spans(batch[self._column]).to_bytes()
        return batch.append_column(self._output_column, pa.array(blobs, pa.large_binary()))


class Augment:
    """For `map_batches`, on Arrow batches. `options` are the augmenter's `augment_dataset`'s."""

    def __init__(
        self,
        augmenter: ReflectionAugmenter,
        columns: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        self._rewriter = row_rewriter(augmenter, columns, **options)
        if self._rewriter.source_column and not self._rewriter.id_column:
            raise ValueError("Ray's rows have no numbers, so source_column needs an id_column.")

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Rewrite a batch of rows."""
        return self._rewriter.rewrite_table(batch)


def score_dataset(
    dataset: "Dataset",
    model: PathLike,
    columns: Sequence[str] = ("sentence1", "sentence2"),
    *,
    workers: int = 2,
    gpus: float = 0,
    batch_size: int = 1024,
    **options: Any,
) -> "Dataset":
    """Append the score of two columns. `model` is a hub name, or a folder that all workers see."""
    _check_name(model)
    if isinstance(columns, str) or len(columns) != 2:
        raise ValueError(f"columns must be the names of two columns, not {columns!r}.")
    return _map(dataset, Score, (model, columns), options, workers, gpus, batch_size)


def encode_dataset(
    dataset: "Dataset",
    model: PathLike,
    column: str = "text",
    *,
    workers: int = 2,
    gpus: float = 0,
    batch_size: int = 256,
    **options: Any,
) -> "Dataset":
    """Append a column `spans`, which holds each document's blob for `Spans.from_bytes`."""
    _check_name(model)
    return _map(dataset, EncodeSpans, (model, column), options, workers, gpus, batch_size)


def augment_dataset(
    dataset: "Dataset",
    augmenter: ReflectionAugmenter,
    columns: str | Sequence[str] | None = None,
    *,
    workers: int = 2,
    batch_size: int = 1024,
    **options: Any,
) -> "Dataset":
    """Give the rows of `augmenter.augment_dataset`, whose options these are."""
    Augment(augmenter, columns, **options)  # wrong options fail here, and not in a worker
    return _map(dataset, Augment, (augmenter, columns), options, workers, 0, batch_size)


def _load(model: PathLike, options: dict[str, Any]) -> "SubspaceJohnson":
    """On the CPU unless the worker has reserved a GPU. Ray does not hide the others' from it."""
    from st_subspace.model.johnson import SubspaceJohnson

    is_without_gpu = ray.is_initialized() and not ray.get_gpu_ids()
    placed: dict[str, Any] = {"device": "cpu" if is_without_gpu else None}
    return SubspaceJohnson(model, **placed | options)


def _check_name(model: object) -> None:
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise TypeError("Workers load the model themselves. Save it, and pass its folder.")


def _map(
    dataset: "Dataset",
    step: type,
    arguments: tuple[object, ...],
    options: dict[str, object],
    workers: int,
    gpus: float,
    batch_size: int,
) -> "Dataset":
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
        udf_modifying_row_count=step is Augment,  # or Ray may move a later `limit` before it
    )
