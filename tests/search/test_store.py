"""The folder: its size and indexes, its writers and readers, and what damage does."""

import errno
import json
import os
import pickle
import random
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lancedb
import pytest

from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.search import writing
from st_subspace.search.folder import part, read_manifest, write_lock
from tests.search.small import SAVED, assert_holds, files, text

TEXTS = ["red cat", "a dog", "blue sky"]


def table(folder):
    return lancedb.connect(part(folder, "tables")).open_table(read_manifest(folder)["table"])


def size(folder):
    return sum(map(len, files(part(folder, "tables")).values()))


@pytest.mark.slow
def test_the_vector_index_comes_with_size_and_new_documents_are_found(tiny, tmp_path, monkeypatch):
    def indexed():
        found = [one.name for one in table(tmp_path).list_indices() if one.columns == ["vector"]]
        return sum(table(tmp_path).index_stats(name).num_indexed_rows for name in found)

    monkeypatch.setattr(writing, "VECTOR_INDEX_FROM", 200)
    chance = random.Random(0)
    index = SubspaceIndex.build(tiny, [text(chance) for _ in range(100)], tmp_path)
    assert indexed() == 0
    index.add([text(chance) for _ in range(200)])
    assert indexed() == 300
    index.add({"new": "a", "rare": "red zebra"})
    assert indexed() == 300
    # The encoder has no word for a zebra, so only the index of words can find it.
    assert "rare" in [hit["id"] for hit in index.search("blue zebra", 4, shortlist=4)[0]]
    # That index leaves out "a", so only the vectors can find it.
    assert "new" in [hit["id"] for hit in index.search("a", shortlist=10)[0]]
    assert len(index.search("sky", 5, ids=range(0, 300, 30), shortlist=5)[0]) == 5
    index.delete("new")
    assert "new" not in [hit["id"] for hit in index.search("a", shortlist=10)[0]]
    index.add([text(chance) for _ in range(50)])
    assert indexed() == 351


@pytest.mark.slow
def test_the_folder_is_little_larger_than_its_content_and_shrinks(model, tmp_path):
    texts = [text(random.Random(n), 5) for n in range(60)]
    spans = model.encode_spans(texts)
    content = sum(map(len, [*spans.to_bytes(), *texts])) + 4 * 384 * len(texts)
    index = SubspaceIndex.build(model, texts, tmp_path, spans=spans)
    assert size(tmp_path) < 1.3 * content
    for version in range(3):
        index.upsert(texts, range(60), metadata=[{"version": version}] * 60)
    assert size(tmp_path) < 1.3 * content
    index.delete(range(45))
    assert size(tmp_path) < 0.5 * content


def test_a_second_writer_is_refused_while_readers_go_on(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("st_subspace.search.folder.WRITER_WAIT", 0.01)
    index = SubspaceIndex.build(tiny, TEXTS, tmp_path)
    other = SubspaceIndex.load(tmp_path, tiny)

    def documents():
        yield "cat runs"
        for call in (other.add, other.delete, lambda text: other.upsert({0: text})):
            with pytest.raises(BlockingIOError, match="Another writer"):
                call("dog")
        assert len(other.search("cat")[0]) == 3

    index.add(documents())
    assert len(other) == len(other.search("cat")[0]) == 4


def test_threads_take_turns_however_long_a_write_takes(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("st_subspace.search.folder.WRITER_WAIT", 0)
    index, together = SubspaceIndex.build(tiny, [], tmp_path), threading.Barrier(3)

    def write(number):
        together.wait()
        return index.upsert({number: TEXTS[number]}).added

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(write, range(3))) == [1, 1, 1]
    assert_holds(index, tiny, {n: (text, {}) for n, text in enumerate(TEXTS)})


def test_a_writer_waits_for_the_lock_of_another(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, TEXTS, tmp_path)
    with ThreadPoolExecutor(1) as pool:
        with write_lock(tmp_path):
            deleted = pool.submit(index.delete, 0)
            with pytest.raises(TimeoutError):
                deleted.result(0.1)
        assert deleted.result() == 1


def test_a_manifest_that_windows_holds_open_is_tried_again(tiny, tmp_path, monkeypatch):
    index, refusals = SubspaceIndex.build(tiny, TEXTS, tmp_path), {"replace": 3, "read_text": 3}

    def refusing(name, method):
        def call(path, *arguments, **options):
            if path.name.startswith("subspace_index.json") and refusals[name]:
                refusals[name] -= 1
                raise PermissionError(errno.EACCES, "Access is denied")
            return method(path, *arguments, **options)

        return call

    for name in refusals:
        monkeypatch.setattr(Path, name, refusing(name, getattr(Path, name)))
    assert index.delete(0) == 1
    assert (index.ids(), refusals) == ([1, 2], {"replace": 0, "read_text": 0})
    monkeypatch.setattr("st_subspace.search.folder.WRITER_WAIT", 0.02)
    refusals["replace"] = 10**6
    with pytest.raises(PermissionError):
        index.delete(1)
    assert index.ids() == [1, 2]


@pytest.mark.slow
def test_a_reader_sees_only_whole_writes_during_clean_ups(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, TEXTS, tmp_path, metadata=[{"n": 0}] * 3)
    reader, seen = SubspaceIndex.load(tmp_path, tiny), []

    def write():
        for n in range(1, 7):
            index.upsert(TEXTS, range(3), metadata=[{"n": n}] * 3)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        while not writer.done() or not seen:
            seen.append([hit["metadata"]["n"] for hit in reader.search("cat")[0]])
        writer.result()
    assert seen == sorted([found[0]] * 3 for found in seen)


@pytest.mark.parametrize("call", ["add", "upsert"])
@pytest.mark.slow
def test_a_write_that_fails_leaves_the_last_state(tiny, tmp_path, call):
    resource = pytest.importorskip("resource")
    index = SubspaceIndex.build(tiny, TEXTS, tmp_path)
    before, limits = files(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            getattr(index, call)(TEXTS, range(3, 6), metadata=[{"note": "x" * 10**6}] * 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files(tmp_path) == before
    index.add("cat runs")
    assert_holds(index, tiny, {n: (text, {}) for n, text in enumerate([*TEXTS, "cat runs"])})


def test_a_build_that_failed_can_be_repeated(tiny, tmp_path):
    with pytest.raises(ValueError, match="Row 1 of"):
        SubspaceIndex.build(tiny, ["cat", None], tmp_path)
    assert SubspaceIndex.build(tiny, TEXTS, tmp_path).ids() == [0, 1, 2]


def test_existing_damaged_and_newer_folders(tiny, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has no subspace_index\.json"):
        SubspaceIndex.load(tmp_path)
    SubspaceIndex.build(tiny, TEXTS, tmp_path)
    with pytest.raises(FileExistsError, match="Add to it"):
        SubspaceIndex.build(tiny, TEXTS, tmp_path)
    next(tmp_path.rglob("data/*.lance")).write_bytes(b"")
    with pytest.raises(ValueError, match="cut short"):
        SubspaceIndex.load(tmp_path, tiny)
    for version, message in ((1, "damaged"), (2, "damaged"), (99, "Upgrade")):
        part(tmp_path, "json").write_text(json.dumps({"format_version": version}))
        with pytest.raises(ValueError, match=message):
            SubspaceIndex.load(tmp_path, tiny)


def test_the_folders_own_encoder_is_checked_and_readable(tiny, tmp_path):
    SubspaceIndex.build(SubspaceJohnson.attach(tiny, layers=0), TEXTS, tmp_path)
    encoder = part(tmp_path, "encoder")
    modes = {(encoder / name).stat().st_mode for name in ("model.safetensors", "modules.json")}
    assert len(modes) == 1
    (encoder / "subspace_johnson.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"has no subspace_johnson\.json"):
        SubspaceIndex.load(tmp_path)


@pytest.mark.parametrize("name", ["index-1", "index-2", "index-3"])
def test_a_folder_without_its_manifest_is_never_built_over(tiny, tmp_path, name):
    folder = shutil.copytree(SAVED / name, tmp_path / "index")
    part(folder, "json").unlink()
    part(folder, "lock").touch()
    before = files(folder)
    with pytest.raises(FileExistsError, match=r"subspace_index\.json is missing"):
        SubspaceIndex.build(tiny, TEXTS, folder)
    assert files(folder) == before


@pytest.mark.parametrize("how", ["vacuum", "clean-up", "later clean-up"])
@pytest.mark.slow
def test_deleted_bytes_leave_every_file(tiny, tmp_path, monkeypatch, how):
    def is_on_disk():
        return any(b"secret" in content for content in files(part(tmp_path, "tables")).values())

    monkeypatch.setattr(writing, "_MOST_UNTIDY_WRITES", 2)
    monkeypatch.setattr(writing, "VECTOR_INDEX_FROM", 50)
    monkeypatch.setitem(writing._COMPACTION, "target_rows_per_fragment", 50)
    if how == "later clean-up":
        monkeypatch.setattr(writing, "_ROWS_FOR_EACH_DELAY", 90)
    documents = {"secret id": "a secret cat"} | dict.fromkeys(range(99), "red cat")
    index = SubspaceIndex.build(tiny, documents, tmp_path, metadata={"secret id": {"a": "secret"}})
    index.delete("secret id")
    for _ in range({"vacuum": 0, "clean-up": 1, "later clean-up": 3}[how]):
        assert is_on_disk()
        index.add("blue sky")
    if how == "vacuum":
        assert is_on_disk()
        index.vacuum()
    assert not is_on_disk()
    assert index.ids()[:99] == list(range(99))
    assert len(index.search("cat", 3, shortlist=3, hybrid=True)[0]) == 3
    index.delete(index.ids())
    index.vacuum()
    assert index.search("cat") == [[]]


@pytest.mark.parametrize("pattern", ["data/*.lance", "_indices/*/*.lance", "*.manifest"])
def test_a_damaged_table_is_named(tiny, tmp_path, pattern):
    SubspaceIndex.build(tiny, TEXTS, tmp_path)
    for path in tmp_path.rglob(pattern):
        path.write_bytes(bytes(path.stat().st_size))
    index = SubspaceIndex.load(tmp_path, tiny)
    for call in (lambda: index.search("cat", hybrid=True), lambda: index.upsert({0: "sky"})):
        with pytest.raises(ValueError, match=f"{re.escape(str(tmp_path))} is damaged"):
            call()


def test_a_disk_without_hard_links_is_named_before_any_encoding(
    tiny, tmp_path, monkeypatch, encoded
):
    def link(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(OSError, match=f"hard link in {re.escape(str(tmp_path))}"):
        SubspaceIndex.build(tiny, TEXTS, tmp_path)
    assert encoded == []


def test_a_pickle_opens_the_folder_again(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, TEXTS, tmp_path)
    pickled = pickle.dumps(index)
    index.add("cat runs")
    assert len(pickled) < 1000
    assert pickle.loads(pickled).search("cat runs", 1)[0][0]["id"] == 3


def test_an_encoders_own_code_runs_only_when_it_is_trusted(tiny, tmp_path):
    SubspaceIndex.build(tiny, TEXTS, tmp_path)
    encoder = part(tmp_path, "encoder")
    (encoder / "own_pooling.py").write_text(
        "from sentence_transformers.sentence_transformer.modules import Pooling\n"
        "class OwnPooling(Pooling): pass\n"
    )
    modules = json.loads((encoder / "modules.json").read_text())
    modules[1]["type"] = "own_pooling.OwnPooling"
    (encoder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(ValueError, match="trust_remote_code"):
        SubspaceIndex.load(tmp_path)
    index = SubspaceIndex.load(tmp_path, trust_remote_code=True)
    assert pickle.loads(pickle.dumps(index)).search("a dog", 1)[0][0]["id"] == 1
