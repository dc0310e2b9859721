import os
import random

import pytest

from st_subspace import SubspaceIndex
from st_subspace.search.folder import part, read_manifest
from tests.search.doomed import kill_during
from tests.search.small import assert_holds, assert_renewed, contents, listed, text

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
# The call, the step that it dies in, and whether it counts by then. None allows either.
KILLS = [
    ("add", "new index", True),
    ("add", "new columns", False),
    ("add", "new rows", False),
    ("upsert", "deletion", False),
    ("delete", "compaction", True),
    ("delete", "deletion", False),
    ("upsert", "manifest", None),
    ("upsert", "compaction", True),
    ("upsert", "new rows", False),
    ("delete", "manifest", None),
]


@pytest.mark.slow
def test_twenty_kills_lose_nothing_and_leave_nothing_stale(tiny, tmp_path):
    chance = random.Random(0)
    expected = {n: (text(chance, 2), {}) for n in range(12)}
    index = SubspaceIndex.build(tiny, [text for text, _ in expected.values()], tmp_path)
    for turn, (call, step, counts) in enumerate(KILLS * 2):
        number = len(expected) * 3 // 2 if step == "new index" else len(expected) // 3
        ids = [f"{turn}-{n}" for n in range(number)]
        ids = ids if call == "add" else chance.sample(list(expected), number)
        after = {name: document for name, document in expected.items() if name not in ids}
        delay = chance.uniform(0, 0.01 if turn < len(KILLS) else 0.05)
        if call == "delete":
            kill_during(step, delay, tmp_path, call, ids)
        else:
            texts, own = [text(chance, 2) for _ in ids], {f"field {turn}": turn}
            kill_during(step, delay, tmp_path, call, texts, ids, metadata=[own] * number)
            after |= {name: (new, own) for name, new in zip(ids, texts, strict=True)}
        if counts or (counts is None and contents(index) == listed(after)):
            expected = after
        assert_holds(SubspaceIndex.load(tmp_path, tiny), tiny, expected)
        if turn % 3 == 2:  # otherwise the next writer, too, dies among what this one left
            index.add({f"alive {turn}": "blue sky"})
            expected[f"alive {turn}"] = "blue sky", {}
            assert_holds(index, tiny, expected)


@pytest.mark.slow
def test_a_kill_while_a_killed_write_is_rolled_back(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, ["red cat"], tmp_path)
    for step in ("deletion", "roll-back"):
        kill_during(step, 0.1, tmp_path, "upsert", {0: "a dog"})
        assert_holds(index, tiny, {0: ("red cat", {})})
    index.add("sky")
    assert_holds(index, tiny, {0: ("red cat", {}), 1: ("sky", {})})


@pytest.mark.parametrize("last", ["manifest", "compaction", "old files"])
@pytest.mark.slow
def test_a_kill_during_migration_loses_nothing(old_folder, last):
    for step in ("new rows", last):
        kill_during(step, 0.005, old_folder, "add", "blue sky")
    index = SubspaceIndex.load(old_folder)
    assert_renewed(index, old_folder.name)
    index.add("blue sky")
    assert read_manifest(old_folder)["format_version"] == 4
    assert not part(old_folder, "bases").exists()
    assert len(list(part(old_folder, "tables").iterdir())) == 1
