"""The results of several encoders and tasks, with the mean of STS-7 and paired intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from st_subspace import __version__
from st_subspace.benchmark import metrics
from st_subspace.benchmark.names import STS7
from st_subspace.benchmark.report import Result
from st_subspace.benchmark.runner import Runner, Task, gains_of
from st_subspace.benchmark.tasks import NamedTask
from st_subspace.saving.cache import digest

# The fields that are equal in all seven results of STS-7, which their mean inherits.
_SHARED_FIELDS = ("method", "kind", "model", "revision", "options", "version")


class _Key(NamedTuple):
    """Identifies a result by its encoder, task and method."""

    encoder: int  # a number and not a name, since a model may be run twice with different prompts
    task: str
    method: str


@dataclass
class Comparison:
    """Collects results, and compares each later encoder with the first, method by method."""

    _results: dict[_Key, Result] = field(default_factory=dict)
    _values: dict[_Key, list[float]] = field(default_factory=dict)  # for each pair or query
    _tasks: dict[str, Task] = field(default_factory=dict)

    def add(
        self,
        encoder: int,
        runner: Runner,
        named: NamedTask,
        methods: Sequence[str],
        subject: Mapping[str, object],
    ) -> None:
        """Run the methods on a task with the encoder of that number, and record the results.

        `subject` names the model and the data, and is copied into each result.
        """
        name, task = named
        self._tasks[name] = task
        data_digest = cache(named.data_digest)  # cached, since it hashes the whole corpus
        scored: list[str] = []
        for result in runner.run(name, task, methods):
            about = {"kind": named.kind(), "data_digest": data_digest(), "version": __version__}
            record = cast(Result, {**result, **subject, **about})
            self._results[_Key(encoder, name, result["method"])] = record
            if result["main_score"] is not None:
                scored += result["method"], runner.baseline
        for method in dict.fromkeys(scored):
            if values := runner.values(task, method):
                self._values[_Key(encoder, name, method)] = values

    def results(self) -> list[Result]:
        """Return all results, sorted by task and then by encoder, followed by STS-7's means."""
        order = list(self._tasks)
        keys = sorted(self._results, key=lambda key: (order.index(key.task), key.encoder))
        results = [self._with_model_gain(self._results[key], [key]) for key in keys]
        return [*results, *self._sts7_means()]

    def _sts7_means(self) -> Iterator[Result]:
        """Yield a mean result for each encoder and method that ran on all tasks of STS-7."""
        for first in (key for key in self._results if key.task == STS7[0]):
            keys = [first._replace(task=name) for name in STS7]
            if not all(key in self._values for key in keys):
                continue
            parts = [self._results[key] for key in keys]
            result = cast(
                Result, {name: value for name, value in parts[0].items() if name in _SHARED_FIELDS}
            )
            mean = float(np.mean([part["main_score"] or 0 for part in parts]))
            result |= {"task": "STS-7", "main_score": mean, "spearman": mean}
            result["subsets"] = {part["task"]: {"main_score": part["main_score"]} for part in parts}
            result["pairs"] = sum(part["pairs"] for part in parts)
            result["data"] = parts[0]["data"].replace(STS7[0], "STS-7")
            result["data_digest"] = digest([part["data_digest"] for part in parts])[:12]
            if all("gain" in part for part in parts):
                result["baseline"] = parts[0]["baseline"]
                result["gain"], result["interval"] = self._gain(keys, method=result["baseline"])
            yield self._with_model_gain(result, keys)

    def _with_model_gain(self, result: Result, keys: list[_Key]) -> Result:
        """Add to a later encoder's result its gain over the first, on the tasks in `keys`."""
        baseline_keys = [key._replace(encoder=0) for key in keys]
        if keys != baseline_keys and all(key in self._values for key in keys + baseline_keys):
            result["model_baseline"] = next(iter(self._results.values()))["model"]
            result["model_gain"], result["model_interval"] = self._gain(keys, encoder=0)
        return result

    def _gain(
        self, keys: list[_Key], encoder: int | None = None, method: str | None = None
    ) -> tuple[float, list[float]]:
        """Return the mean gain of `keys` over another `encoder` or `method`, and its interval."""
        gains, resampled_gains = [], []
        for seed, key in enumerate(keys):  # a seed for each task, so that they are independent
            baseline = _Key(
                key.encoder if encoder is None else encoder, key.task, method or key.method
            )
            task = self._tasks[key.task]
            gain, resampled = gains_of(task, self._values[key], self._values[baseline], seed)
            gains.append(gain)
            resampled_gains.append(resampled)
        return float(np.mean(gains)), metrics.interval(np.mean(resampled_gains, axis=0))
