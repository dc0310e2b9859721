"""Score, encode and augment a Ray dataset. Each worker sets up once, for all its batches."""

import os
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
ray = require("ray", "ray")
ray_data = require("ray.data", "ray")


class Score:
    """Add the similarity of two text `columns` to each Arrow batch of Ray's `map_batches`.

    `model` is a hub name or a folder, and `options` go to `SubspaceJohnson`.
    """

    def __init__(
        self,
        model: PathLike,
        columns: Sequence[str] = ("sentence1", "sentence2"),
        output_column: str = "subspace_johnson",
        **options: Any,
    ) -> None:
        self._model = _load_model(model, options)
        self._columns, self._output_column = columns, output_column

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Add a column of scores to a batch of rows."""
        check_columns(batch.column_names, self._columns, self._output_column)
        scores = self._model.score(*(batch[name] for name in self._columns)).similarity
        return batch.append_column(self._output_column, pa.array(scores.tolist(), pa.float64()))


class EncodeSpans:
    """Add the encoded spans of a text `column` to each Arrow batch of Ray's `map_batches`.

    `model` is a hub name or a folder, and `options` go to `SubspaceJohnson`.
    """

    def __init__(
        self, model: PathLike, column: str = "text", output_column: str = "spans", **options: Any
    ) -> None:
        self._model = _load_model(model, options)
        self._column, self._output_column = column, output_column

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Add a column of stored spans to a batch of rows."""
        check_columns(batch.column_names, [self._column], self._output_column)
        blobs = self._model.encode_spans(batch[self._column]).to_bytes()
        return batch.append_column(self._output_column, pa.array(blobs, pa.large_binary()))


class Augment:
    """Rewrite the text `columns` in each Arrow batch of Ray's `map_batches`.

    `options` are those of `ReflectionAugmenter.augment_dataset`.
    """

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
    """Return the dataset with the similarity of two text columns in a column `subspace_johnson`.

    Args:
        model: A hub name, or a folder that all workers can read.
        workers: The number of Ray actors, each of which loads the model once.
        gpus: The GPUs reserved for each worker, which may be a fraction.
        options: `output_column`, or arguments of `SubspaceJohnson`.
    """
    _check_model_is_path(model)
    if isinstance(columns, str) or len(columns) != 2:
        raise ValueError(f"columns must be the names of two columns, not {columns!r}.")
    return _map_on_workers(dataset, Score, (model, columns), options, workers, gpus, batch_size)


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
    """Return the dataset with a column `spans`, which holds bytes for `Spans.from_bytes`.

    `column` holds the documents. The other arguments are those of `score_dataset`.
    """
    _check_model_is_path(model)
    return _map_on_workers(
        dataset, EncodeSpans, (model, column), options, workers, gpus, batch_size
    )


def augment_dataset(
    dataset: "Dataset",
    augmenter: ReflectionAugmenter,
    columns: str | Sequence[str] | None = None,
    *,
    workers: int = 2,
    batch_size: int = 1024,
    **options: Any,
) -> "Dataset":
    """Return the rows that `augmenter.augment_dataset` would, computed by `workers` Ray actors.

    `columns` and `options` are those of that method.
    """
    Augment(augmenter, columns, **options)  # wrong options fail here, and not in a worker
    return _map_on_workers(dataset, Augment, (augmenter, columns), options, workers, 0, batch_size)


def _load_model(model: PathLike, options: dict[str, Any]) -> "SubspaceJohnson":
    """Load the model in a worker, on the CPU unless the worker has reserved a GPU."""
    from st_subspace.model.johnson import SubspaceJohnson

    # A worker without a reservation can still see the GPUs that other workers have reserved.
    is_without_gpu = ray.is_initialized() and not ray.get_gpu_ids()
    defaults: dict[str, Any] = {"device": "cpu" if is_without_gpu else None}
    return SubspaceJohnson(model, **defaults | options)


def _check_model_is_path(model: object) -> None:
    """Raise TypeError unless `model` is a name or a path, from which a worker can load it."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError("Workers load the model themselves. Save it, and pass its folder.")


def _map_on_workers(
    dataset: "Dataset",
    step: type,
    arguments: tuple[object, ...],
    options: dict[str, object],
    workers: int,
    gpus: float,
    batch_size: int,
) -> "Dataset":
    """Map the dataset's batches on Ray actors that each build `step(*arguments, **options)`."""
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
        # Augmenting adds and drops rows, so Ray must not move a later `limit` before this step.
        udf_modifying_row_count=step is Augment,
    )
