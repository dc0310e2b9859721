"""A writer in a process of its own, which is killed during a chosen step."""

import multiprocessing
import signal
import threading
import time
from pathlib import Path

from lancedb.table import LanceTable
from tqdm.auto import tqdm

from st_subspace import SubspaceIndex
from st_subspace.search import migration, writing

STEPS = {
    "new columns": (LanceTable, "add_columns"),
    "new rows": (LanceTable, "add"),
    "deletion": (LanceTable, "delete"),
    "roll-back": (LanceTable, "restore"),
    "manifest": (Path, "replace"),
    "new index": (LanceTable, "create_index"),
    "compaction": (LanceTable, "optimize"),
    "old files": (migration, "remove_old_files"),
}


def kill_during(step, delay, folder, call, *arguments, **options):
    """LanceDB's threads do not survive a fork of this process, so a server forks the writers."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.search.warm"])
    ours, theirs = context.Pipe(duplex=False)
    job = theirs, step, folder, call, arguments, options
    writer = context.Process(target=_write, args=job, daemon=True)
    writer.start()
    theirs.close()
    try:
        assert ours.poll(200)
        assert ours.recv() == step
        time.sleep(delay)
    finally:
        writer.kill()
        writer.join()
    assert writer.exitcode == -signal.SIGKILL


def _write(pipe, step, folder, call, arguments, options):
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a kill would leak
    owner, name = STEPS[step]
    real = getattr(owner, name)

    def last_step(*arguments, **options):
        pipe.send(step)
        real(*arguments, **options)
        signal.pause()

    setattr(owner, name, last_step)
    writing.VECTOR_INDEX_FROM = 1
    getattr(SubspaceIndex.load(folder, device="cpu"), call)(*arguments, **options)
