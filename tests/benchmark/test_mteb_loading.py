"""Run `st-subspace eval` through mteb's unchanged loaders, against a hub on the loopback address.

Repositories, revisions, configurations, splits and columns are those of mteb's source. That does
not name the files, which `datasets` finds from a repository's listing and its README.
"""

import gzip
import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.benchmark.dataset_hub import serve

pytestmark = pytest.mark.slow

TINY = "google/bert_uncased_L-2_H-128_A-2"
STS = {
    "STS12": ("mteb/sts12-sts", "a0d554a64d88156834ff5ae9920b964011b16384"),
    "STS13": ("mteb/sts13-sts", "7e90230a92c190f1bf69ae9002b8cea547a64cca"),
    "STS14": ("mteb/sts14-sts", "6031580fec1f6af667f0bd2da0a551cf4f0b2375"),
    "STS15": ("mteb/sts15-sts", "ae752c7c21bf194d8b67fd573edf7ae58183cbe3"),
    "STS16": ("mteb/sts16-sts", "4d8694f8f0e0100860b497b999b3dbed754a0513"),
    "STSBenchmark": ("mteb/stsbenchmark-sts", "b0fddb56ed78048fa8b90373c8a3cfc37b684831"),
    "SICK-R": ("mteb/sickr-sts", "20a6d6f312dd54037fe07a32d58e5e168867909d"),
}
SCIFACT = ("mteb/scifact", "d56462d0e63a25450459c4f213e49ffdb866f7f9")
SCIFACT_README = b"""---
configs:
- config_name: default
  data_files: [{split: test, path: qrels.jsonl}]
- config_name: corpus
  data_files: [{split: corpus, path: corpus.jsonl}]
- config_name: queries
  data_files: [{split: queries, path: queries.jsonl}]
---
"""
# One process runs several commands, since importing mteb takes longer than any of them.
DRIVER = """
import contextlib, io, json, sys, time

def allow_only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"The command tried to reach {arguments[0]}.")

sys.addaudithook(allow_only_loopback)
import st_subspace.benchmark.wrapper
from st_subspace.cli.main import main

runs = {}
for name, flags in json.loads(sys.argv[1]).items():
    start, errors = time.monotonic(), io.StringIO()
    with contextlib.redirect_stderr(errors), contextlib.redirect_stdout(io.StringIO()):
        code = main(["eval", *flags.split(), "--model", "./model", "--output", f"{name}.json"])
    runs[name] = {"code": code, "errors": errors.getvalue(), "seconds": time.monotonic() - start}
print(json.dumps(runs))
"""


def run_commands(folder, endpoint, commands, **variables):
    """Run `eval` with each command's flags, in a process whose Hugging Face caches are empty."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("HF_", "HUGGING")) and "PROXY" not in name.upper()
    }
    environment |= {
        "HF_ENDPOINT": endpoint,
        "HF_HOME": str(folder / "home"),
        "HF_DATASETS_CACHE": str(folder / "home/datasets"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",  # `datasets` would report each load to another host
        "MTEB_CACHE": str(folder / "mteb"),
        "ST_SUBSPACE_CACHE": str(folder / "results"),
        **variables,
    }
    arguments = [sys.executable, "-c", DRIVER, json.dumps(commands)]
    done = subprocess.run(
        arguments, cwd=folder, env=environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    print(done.stdout, done.stderr)  # pytest shows this if a test fails
    return json.loads(done.stdout)


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def sts_repositories(shared_rows, data):
    """Return repositories with about 40 pairs of each task, and write those pairs to `data`."""
    repositories = {}
    for name, repository in STS.items():
        rows = shared_rows(f"data/sts/{name}/test.jsonl")
        columns = "sentence1", "sentence2", "score"
        pairs = as_lines({key: row[key] for key in columns} for row in rows[:: len(rows) // 40])
        write(data / f"sts/{name}/test.jsonl", pairs)
        repositories[repository] = {"README.md": b"", "test.jsonl.gz": gzip.compress(pairs)}
    return repositories


def scifact_files(shared, shared_rows, data):
    """Return a repository's files with a part of SciFact, and write that part to `data`."""
    source = "data/retrieval/scifact"
    lines = (shared / source / "qrels/test.tsv").read_text("utf-8").splitlines()[:21]
    columns = "query-id", "corpus-id", "score"
    qrels = [dict(zip(columns, line.split("\t"), strict=True)) for line in lines[1:]]
    judged = {row["corpus-id"] for row in qrels}
    corpus = [
        row
        for number, row in enumerate(shared_rows(f"{source}/corpus.jsonl"))
        if number < 20 or row["_id"] in judged
    ]
    files = {
        "corpus.jsonl": as_lines(corpus),
        "queries.jsonl": as_lines(shared_rows(f"{source}/queries.jsonl")),
    }
    for name, content in (files | {"qrels/test.tsv": "\n".join(lines).encode()}).items():
        write(data / "retrieval/scifact" / name, content)
    return files | {"README.md": SCIFACT_README, "qrels.jsonl": as_lines(qrels)}


@pytest.fixture(scope="module")
def served(shared, shared_rows, tmp_path_factory):
    """Run all commands that need a server, and return their outcomes and the server's requests."""
    from sentence_transformers import SentenceTransformer

    folder = tmp_path_factory.mktemp("served")
    SentenceTransformer(TINY, device="cpu").save(str(folder / "model"))
    repositories = sts_repositories(shared_rows, folder / "data")
    repositories[SCIFACT] = scifact_files(shared, shared_rows, folder / "data")
    commands = {
        "hub": "--tasks STS-7 SciFact",
        "local": "--tasks STS-7 SciFact --data data --cache other-results",
        "again": "--tasks SciFact",
        "NFCorpus": "--tasks NFCorpus",
        "BIOSSES": "--tasks BIOSSES",
        "TwitterSemEval2015": "--tasks TwitterSemEval2015",
        "CQADupstackRetrieval": "--tasks CQADupstackRetrieval",
    }
    with serve(repositories, {"mteb/nfcorpus": 403, "mteb/biosses-sts": 404}) as server:
        runs = run_commands(folder, server.url, commands)

    def records(name):
        assert runs[name]["code"] == 0, runs[name]["errors"]
        return json.loads((folder / f"{name}.json").read_text())

    return SimpleNamespace(runs=runs, records=records, requests=server.requests)


def assert_clear_error(run, task):
    assert run["code"] == 1
    message = run["errors"].splitlines()[-1]
    assert message.startswith(f"st-subspace: error: Could not download {task} "), run["errors"]
    assert "--data" in message
    assert "Traceback" not in run["errors"]
    assert "Running" not in run["errors"]
    assert run["seconds"] < 60


def test_the_pinned_revisions_are_downloaded(served):
    downloads = [(STS[name], "test.jsonl.gz") for name in STS]
    downloads += [(SCIFACT, f"{name}.jsonl") for name in ("corpus", "queries", "qrels")]
    for (repository, revision), name in downloads:
        assert ("GET", f"/datasets/{repository}/resolve/{revision}/{name}") in served.requests
    assert not [path for _, path in served.requests if "/main" in path]


def test_downloaded_rows_score_as_the_same_rows_in_a_folder(served):
    def scores(name):
        return {
            (record["task"].lower(), record["method"]): record[metric]
            for record in served.records(name)
            for metric in ("spearman", "ndcg_at_10")
            if record.get(metric) is not None
        }

    downloaded = scores("hub")
    assert {task for task, _ in downloaded} >= {name.lower() for name in (*STS, "SciFact")}
    assert downloaded == pytest.approx(scores("local"), abs=1e-6)
    assert 0 < downloaded["scifact", "rank"] < 1


def test_a_second_run_of_a_retrieval_task_gives_the_cached_results(served):
    first = [record for record in served.records("hub") if record["task"] == "SciFact"]
    assert served.records("again") == first


@pytest.mark.parametrize(
    "task", ["NFCorpus", "BIOSSES", "TwitterSemEval2015", "CQADupstackRetrieval"]
)
def test_a_hub_that_answers_403_or_404_gives_a_clear_error(served, task):
    assert_clear_error(served.runs[task], task)
    assert f"HTTP status {403 if task == 'NFCorpus' else 404}" in served.runs[task]["errors"]


def test_a_failing_proxy_gives_a_clear_error(command, monkeypatch):
    import httpx
    import mteb

    def fail(*_, **__):
        raise httpx.ProxyError("502 Bad Gateway")

    monkeypatch.setattr(mteb.AbsTask, "load_data", fail)
    code, _, errors = command("eval", "--tasks", "STS12")
    assert code == 1
    assert "(502 Bad Gateway)" in errors
    assert "--data" in errors


def test_an_aggregate_task_downloads_its_parts(served):
    assert any("android" in path.lower() for _, path in served.requests)


@pytest.mark.parametrize("offline", ["1", "0"], ids=["offline", "closed port"])
def test_no_network_gives_a_clear_error(tmp_path, offline):
    write(tmp_path / "model/config.json", b"{}")  # the command fails before it loads the model
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # it never listens, so connections are refused
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        commands = {"STS12": "--tasks STS-7"}
        if offline == "1":  # otherwise the hub's client retries for 23 seconds in each command
            commands["SciFact"] = "--tasks SciFact"
        runs = run_commands(tmp_path, endpoint, commands, HF_HUB_OFFLINE=offline)
    for task, run in runs.items():
        assert_clear_error(run, task)
