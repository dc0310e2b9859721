"""Find one of mteb's tasks by its name."""

from typing import TYPE_CHECKING

from st_subspace.benchmark.sentence_data import ScoredPairs, pairs_of_task
from st_subspace.benchmark.wrapper import mteb, with_main_score

if TYPE_CHECKING:
    from mteb import AbsTask


def hub_task(name: str, split: str) -> "ScoredPairs | AbsTask":
    """An STS task comes as its pairs, so that methods can be compared pair by pair."""
    try:
        (task,) = with_main_score(mteb.get_task(name))
    except KeyError as error:
        raise ValueError(f"mteb has no task {name!r}: {error}") from None
    try:
        if task.metadata.type == "STS":
            return pairs_of_task(task, split)
        return task.filter_eval_splits([split])
    except OSError as error:
        raise OSError(f"Could not download {name} ({error}). Retry, or use --data.") from error
