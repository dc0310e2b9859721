"""Real kills and real write failures, in forked processes that share the loaded model."""

import multiprocessing
import random
import threading
import time

import pytest
import torch
from tqdm.auto import tqdm

from st_subspace import SubspaceIndex
from st_subspace.search import index as index_module
from tests.samples import LEFT, RIGHT

resource = pytest.importorskip("resource")
FORK = multiprocessing.get_context("fork")


def forked(job):
    def run():
        torch.set_num_threads(1)
        # tqdm shares its lock with the parent, which would wait forever for a killed holder.
        tqdm.set_lock(threading.RLock())
        job()

    process = FORK.Process(target=run, daemon=True)
    process.start()
    return process


def test_twenty_kills_lose_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setattr(index_module, "_DOCUMENTS_AT_ONCE", 1)
    index, timing = SubspaceIndex.build(model, RIGHT, tmp_path), random.Random(0)
    reference = {hit["text"]: hit["score"] for hit in model.rank(LEFT[0], RIGHT, None, True)}
    size, leftovers = len(index), 0
    for _ in range(20):
        ready, confirmed = FORK.Event(), FORK.RawValue("i", size)

        def keep_adding(ready=ready, confirmed=confirmed):
            while True:
                index.add(RIGHT)
                confirmed.value = len(index)
                ready.set()

        writer = forked(keep_adding)
        assert ready.wait(60)
        time.sleep(timing.uniform(0, 0.15))
        writer.kill()
        writer.join()
        reopened = SubspaceIndex.load(tmp_path, model)
        size = len(reopened)
        assert size in (confirmed.value, confirmed.value + len(RIGHT))
        (hits,) = reopened.search(LEFT[0], size, exhaustive=True)
        assert [hit["text"] for hit in sorted(hits, key=lambda hit: hit["id"])] == RIGHT * (
            size // 6
        )
        assert all(abs(hit["score"] - reference[hit["text"]]) < 1e-3 for hit in hits)
        leftovers += (
            tmp_path / "subspace_index.bases"
        ).stat().st_size > reopened._store.bases.nbytes
    assert leftovers  # some kills came in the middle of writing


def test_a_second_writer_is_refused_while_readers_go_on(model, tmp_path):
    index = SubspaceIndex.build(model, RIGHT, tmp_path)

    def documents():
        yield LEFT[0]
        other = SubspaceIndex.load(tmp_path, model)
        with pytest.raises(BlockingIOError, match="Another writer"):
            other.add(LEFT)
        assert len(other.search("rain")[0]) == len(RIGHT)

    index.add(documents())
    assert len(index) == len(RIGHT) + 1


def test_a_write_that_fails_leaves_the_last_state(model, tmp_path):
    index = SubspaceIndex.build(model, RIGHT, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, before.values())) + 10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            index.add(LEFT * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before
    index.add(LEFT)
    assert index.search(LEFT[1], 1)[0][0]["id"] == len(RIGHT) + 1
