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

_SHARED = ("method", "kind", "model", "revision", "options", "version")  # by the tasks of a mean


class _Key(NamedTuple):
    encoder: int  # its number, since one model may come twice with other prompts
    task: str
    method: str


@dataclass
class Comparison:
    """Each later encoder is compared with the first, method by method."""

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
        """Run one task. Each result gets the `subject`, which names the model and the data."""
        name, task = named
        self._tasks[name] = task
        data_digest = cache(named.data_digest)  # it reads the whole corpus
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
        """By task, and then by encoder."""
        order = list(self._tasks)
        keys = sorted(self._results, key=lambda key: (order.index(key.task), key.encoder))
        each = [self._with_first_encoder(self._results[key], [key]) for key in keys]
        return [*each, *self._sts7()]

    def _sts7(self) -> Iterator[Result]:
        for first in (key for key in self._results if key.task == STS7[0]):
            keys = [first._replace(task=name) for name in STS7]
            if not all(key in self._values for key in keys):
                continue
            parts = [self._results[key] for key in keys]
            result = cast(Result, {k: v for k, v in parts[0].items() if k in _SHARED})
            mean = float(np.mean([part["main_score"] or 0 for part in parts]))
            result |= {"task": "STS-7", "main_score": mean, "spearman": mean}
            result["subsets"] = {p["task"]: {"main_score": p["main_score"]} for p in parts}
            result["pairs"] = sum(part["pairs"] for part in parts)
            result["data"] = parts[0]["data"].replace(STS7[0], "STS-7")
            result["data_digest"] = digest([part["data_digest"] for part in parts])[:12]
            if all("gain" in part for part in parts):
                result["baseline"] = parts[0]["baseline"]
                result["gain"], result["interval"] = self._gain(keys, method=result["baseline"])
            yield self._with_first_encoder(result, keys)

    def _with_first_encoder(self, result: Result, keys: list[_Key]) -> Result:
        firsts = [key._replace(encoder=0) for key in keys]
        if keys != firsts and all(key in self._values for key in keys + firsts):
            result["model_baseline"] = next(iter(self._results.values()))["model"]
            result["model_gain"], result["model_interval"] = self._gain(keys, encoder=0)
        return result

    def _gain(
        self, keys: list[_Key], encoder: int | None = None, method: str | None = None
    ) -> tuple[float, list[float]]:
        """Over another `encoder` or `method`, on the mean of tasks that are resampled apart."""
        found = []
        for seed, key in enumerate(keys):
            other = _Key(
                key.encoder if encoder is None else encoder, key.task, method or key.method
            )
            found.append(
                gains_of(self._tasks[key.task], self._values[key], self._values[other], seed)
            )
        gains, draws = zip(*found, strict=True)
        return float(np.mean(gains)), metrics.interval(np.mean(draws, axis=0))
