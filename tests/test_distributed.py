import json
import os
import shutil
import subprocess
import sys
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pytest
from datasets import Dataset

from st_subspace import ReflectionAugmenter, Spans, SubspaceIndex
from st_subspace.passages.encoder import SpanEncoder
from tests.awkward import awkward_table
from tests.samples import LEFT, RIGHT

ROWS = [{"id": n, "sentence1": LEFT[n % 6], "sentence2": RIGHT[n % 5]} for n in range(48)]
# Ray contacts outside addresses as it starts, so it gets a network with nothing but loopback.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace of its own")
    folder = tmp_path_factory.mktemp("ray")
    model.save_pretrained(folder / "model")
    manual = (Path(__file__).parents[1] / "docs/integrations.md").read_text("utf-8")
    (folder / "example.py").write_text(manual.split("```py\n")[1].split("```")[0])
    (folder / "rows.json").write_text(json.dumps(ROWS))
    with pa.ipc.new_stream(folder / "awkward.arrow", awkward_table().schema) as writer:
        writer.write_table(awkward_table())
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
    settings["RAY_worker_niceness"] = "0"  # by default they give way to every other test
    job = [*ISOLATED, sys.executable, Path(__file__).with_name("ray_job.py"), folder]
    # Under a test runner, Ray raises on a string_view where it would fall back for a user.
    env = {k: v for k, v in os.environ.items() if k not in ("PYTEST_CURRENT_TEST", "BUILDKITE")}
    subprocess.run(job, env=env | settings, check=True, timeout=400)
    return folder


def test_the_manuals_example(folder):
    assert "'A woman sings.'" in (folder / "example.txt").read_text()


def found(folder, name):
    return sorted(json.loads((folder / "found.json").read_text())[name], key=itemgetter("id"))


@pytest.mark.parametrize("name", ["scored", "survived"])
def test_scores_are_those_of_one_process(folder, model, name):
    scores = model.score(*([row[key] for row in ROWS] for key in ("sentence1", "sentence2")))
    assert found(folder, name) == [
        row | {"subspace_johnson": pytest.approx(score, abs=1e-4)}
        for row, score in zip(ROWS, scores.similarity.tolist(), strict=True)
    ]


def test_spans_are_those_of_one_process(folder, model):
    blobs = json.loads((folder / "spans.json").read_text())
    spans = Spans.from_bytes(bytes.fromhex(blobs[str(row["id"])]) for row in ROWS)
    scores = {hit["corpus_id"]: hit["score"] for hit in model.rank(RIGHT[0], spans)}
    expected = model.predict([(RIGHT[0], row["sentence1"]) for row in ROWS])
    assert [scores[row["id"]] for row in ROWS] == pytest.approx(expected, abs=2e-3)


def test_spans_go_into_an_index_without_being_encoded_again(folder, model, tmp_path, monkeypatch):
    blobs = json.loads((folder / "spans.json").read_text())
    texts = {int(name): ROWS[int(name)]["sentence1"] for name in blobs}
    expected = model.predict([(RIGHT[0], row["sentence1"]) for row in ROWS])
    monkeypatch.setattr(SpanEncoder, "stream", lambda *_, **__: pytest.fail("encoded again"))
    index = SubspaceIndex.build(model, texts, tmp_path, spans=map(bytes.fromhex, blobs.values()))
    scores = {hit["id"]: hit["score"] for hit in index.search(RIGHT[0], None, hybrid=False)[0]}
    assert [scores[row["id"]] for row in ROWS] == pytest.approx(expected, abs=2e-3)


def test_each_worker_loads_the_model_once(folder):
    workers = (folder / "loads").read_text().split()
    assert (folder / "killed").exists()
    assert 2 <= len(workers) == len(set(workers)) <= 3  # the third replaces the killed one


def test_rewrites_are_those_of_one_process(folder):
    expected = ReflectionAugmenter("gender", probability=0.7).augment_dataset(
        Dataset.from_list(ROWS), "sentence1", keep_original=True, edits_column="edits"
    )
    assert len(expected) > len(ROWS)
    assert found(folder, "augmented") == expected.to_list()


def test_a_limit_counts_the_rewritten_rows(folder):
    assert len(found(folder, "limited")) == 5


def test_types_stay_and_labels_follow(folder):
    before, after = awkward_table(), pa.ipc.open_stream(folder / "kept.arrow").read_all()
    assert after.schema.remove(0) == before.schema.remove(0)
    expected = [
        version
        for row in before.to_pylist()
        for version in (row, row | {"text": "Sh" + row["text"][1:], "size": "high"})
    ]
    assert sorted(after.to_pylist(), key=itemgetter("id", "text")) == expected


def test_other_columns_pass_through_and_wrong_names_are_refused():
    from st_subspace.distributed import Augment

    table = pa.table({"text": ["He ran.", None], "at": pa.array([1, 2], pa.timestamp("ns"))})
    result = Augment(ReflectionAugmenter(), drop_unchanged=True)(table)
    assert result == table.slice(0, 1).set_column(0, "text", [["She ran."]])
    with pytest.raises(ValueError, match="no column 'body'"):
        Augment(ReflectionAugmenter(), "body")(table)
