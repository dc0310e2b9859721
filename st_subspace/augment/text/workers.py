"""Keep torch from hanging in the processes that `Dataset.map` forks."""

import multiprocessing


def guard_threads() -> None:
    """A forked worker waits forever if it enters the thread pool that its parent started."""
    import multiprocess
    import torch

    if multiprocess.parent_process() or multiprocessing.parent_process():
        torch.set_num_threads(1)
