"""Words and times, in a new index and in one that was written in format 2."""

import os
import shutil
from datetime import date, datetime

import pytest

from st_subspace import SubspaceIndex
from st_subspace.search.folder import read_manifest
from tests.search.doomed import kill_during
from tests.search.small import SAVED, contents, files

HASH, RUSSIAN = "67d8574abcdef67d8574abcdef67d8574abcdef1", "высокопревосходительство"
DOCUMENTS = [
    ("zh", "我住在北京大学附近", {"at": "2024-01-03", "n": 1}),
    ("ja", "明日は東京タワーへ行く", {"at": "2024-01-03T09:00:00+09:00"}),
    ("th", "ฉันชอบกินข้าวผัดมาก", {"at": "unknown"}),
    ("hash", f"see {HASH}", {"at": ["2024-01-03T00:00:00"]}),
    ("ru", f"это {RUSSIAN}", {}),
    (
        "long",
        "a red cat runs. a blue dog runs. " * 3,
        {"at": "2024-01-02T23:00:00-05:00", "team": "hr"},
    ),
    ("plain", "l'homme parse_args", {"n": 2}),
]
WORDS = {"北京": "zh", "東京": "ja", "ข้าวผัด": "th", HASH: "hash", RUSSIAN: "ru"}
WORDS |= {"homme": "plain", "parse": "plain"}
MIDNIGHT = datetime.fromisoformat("2024-01-03T00:00")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAVED / "index-2-times", tmp_path / "index")


def assert_finds_words_and_times(index):
    """The encoder knows none of the words, so only BM25 can put them on a shortlist of one."""
    assert contents(index) == DOCUMENTS
    found = index.search(list(WORDS), 1, hybrid=True, shortlist=1)
    assert [hits[0]["id"] for hits in found] == list(WORDS.values())
    assert index.ids({"at": {"gte": MIDNIGHT}}) == ["zh", "ja", "hash", "long"]
    assert index.ids({"at": date(2024, 1, 3)}) == ["zh", "ja", "hash", "long"]
    assert index.ids({"n": {"gte": 1}}) == ["zh", "plain"]
    (hits,) = index.search("blue dog", where={"at": {"gt": MIDNIGHT}, "team": "hr"})
    assert ["blue dog" in hit["text"][hit["start"] : hit["end"]] for hit in hits] == [True]


def test_a_new_index(tiny, tmp_path):
    ids, texts, metadata = zip(*DOCUMENTS, strict=True)
    assert_finds_words_and_times(SubspaceIndex.build(tiny, texts, tmp_path, ids, metadata=metadata))


def test_reading_changes_nothing_and_the_first_write_upgrades(folder):
    before, reader = files(folder), SubspaceIndex.load(folder)
    assert_finds_words_and_times(reader)
    assert files(folder) == before
    writer = SubspaceIndex.load(folder)
    writer.delete([])
    assert read_manifest(folder)["format_version"] == 4
    assert_finds_words_and_times(reader)
    writer.vacuum()
    assert_finds_words_and_times(reader)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_kill_during_the_upgrade_loses_nothing(folder):
    kill_during("new index", 0.005, folder, "add", "blue sky")
    index = SubspaceIndex.load(folder)
    assert_finds_words_and_times(index)
    index.delete([])
    assert_finds_words_and_times(index)


def formats_of_spans(index):
    spans = index._store.read(lambda snapshot: snapshot.spans_at(range(20)))
    return {one.is_of_format_1 for own in spans.values() for one in own.passages if one.tokens}


@pytest.mark.slow
def test_old_and_new_spans_mix_until_they_are_made_compact(folder, command):
    index = SubspaceIndex.load(folder)
    index.add({"new": "a blue sky"})
    assert formats_of_spans(index) == {True, False}
    index.delete("new")
    assert command("index", "--index", folder, "--compact")[0] == 0
    assert formats_of_spans(index) == {False}
    assert len(list(folder.glob("*.tables/*.lance"))) == 1
    assert_finds_words_and_times(index)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_kill_while_spans_are_made_compact_loses_nothing(folder):
    SubspaceIndex.load(folder).delete([])
    for step in ("new rows", "manifest"):
        kill_during(step, 0.002, folder, "compact")
        assert_finds_words_and_times(SubspaceIndex.load(folder))
