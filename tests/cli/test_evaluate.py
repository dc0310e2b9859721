import csv
import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import openpyxl
import pytest
from scipy.stats import pearsonr, spearmanr

from st_subspace import SubspaceJohnson, WordVectors, __version__
from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.data.sentences import read_pairs
from st_subspace.benchmark.names import STS7
from st_subspace.benchmark.report import is_saved_report
from st_subspace.benchmark.tasks import NamedTask, read_task
from tests.samples import LEFT, MINILM, RIGHT
from tests.search.small import TINY


@pytest.fixture
def evaluate(command, tmp_path):
    def run(gold, *arguments):
        rows = zip(LEFT, RIGHT, gold, "xxxyyy", strict=True)
        (tmp_path / "a.csv").write_text(
            "Sentence1;sentence2;Score;subset\n" + "\n".join(map(";".join, rows))
        )
        paths = "--file", tmp_path / "a.csv", "--cache", tmp_path, "--output", tmp_path / "r.json"
        code, out, err = command("eval", *paths, *arguments)
        assert code == 0, err
        return json.loads((tmp_path / "r.json").read_text()), out

    return run


@pytest.mark.slow
def test_texts_are_encoded_once_and_a_run_resumes(evaluate, monkeypatch, tmp_path):
    encoded, encode = [], SubspaceJohnson.encode_tokens
    monkeypatch.setattr(
        SubspaceJohnson,
        "encode_tokens",
        lambda self, texts, *a, **k: encoded.extend(texts) or encode(self, texts, *a, **k),
    )
    gold = ["1,5", "4", "3", "2", "5", "0"]
    (ours, cosine), out = evaluate(gold, "--subsets")
    assert (ours["method"], cosine["method"], list(ours["subsets"])) == (
        "subspace-johnson",
        "cosine",
        ["x", "y"],
    )
    assert (
        ours["interval"][0]
        <= ours["gain"]
        == ours["main_score"] - cosine["main_score"]
        <= ours["interval"][1]
    )
    assert "a / y" in out
    evaluate(gold, "--subsets", "--output", tmp_path / "r.csv")
    rows = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert [row["subset"] for row in rows] == ["", "x", "y"] * 2
    assert evaluate(gold)[0] == [ours, cosine]
    assert sorted(encoded) == sorted(LEFT + RIGHT)
    assert (
        evaluate(gold, "--layers", "1")[0][0]["pearson"]
        != ours["pearson"]
        != evaluate(gold[::-1])[0][0]["pearson"]
    )


@pytest.mark.slow
def test_constant_scores_are_reported(evaluate):
    records, out = evaluate("111111")
    assert records[0]["main_score"] is None
    assert "All 6 gold scores are the same" in out


def test_word_tasks_as_markdown(command, shared, concept_glove, tmp_path):
    concept_glove.save_pretrained(tmp_path / "v")
    paths = (
        "--data",
        shared / "data",
        "--vectors",
        tmp_path / "v",
        "--cache",
        tmp_path,
        "--output",
        tmp_path / "r.md",
    )
    assert (
        command(
            "eval", "--tasks", "ConceptSets", "MaleFemale", "--methods", "mean", "diff+", *paths
        )[0]
        == 0
    )
    lines = (tmp_path / "r.md").read_text().splitlines()
    rows = [row for above, row in pairwise(lines) if above.startswith("| ---")]
    assert [row.split(" | ")[:2] for row in rows] == [
        ["| ConceptSets", "mean"],
        ["| MaleFemale", "diff+"],
    ]


@pytest.mark.parametrize("name", ["id", "label_id", "", "year"])
def test_a_leftover_column_is_not_taken_for_scores(command, tmp_path, name):
    rows = "".join(f"{n},a b,c d\n" for n in range(4))
    (tmp_path / "a.csv").write_text(f"{name},sentence1,sentence2\n{rows}")
    code, _, err = command("eval", "--file", tmp_path / "a.csv")
    assert (code, "no score column" in err) == (1, True)


def test_the_only_other_column_is_taken_with_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"a b,c d,{score}\n" for score in (4, 0.5, 4)))
    with pytest.warns(UserWarning, match="column '3' for the scores"):
        assert read_pairs(tmp_path / "a.csv", header=False).gold == [4, 0.5, 4]


def test_a_column_named_like_a_score_is_found(tmp_path):
    rows = "".join(f"{n},a b,c d,{5 - n}\n" for n in range(3))
    (tmp_path / "a.csv").write_text(f"id,sentence1,sentence2,Human rating\n{rows}")
    assert read_pairs(tmp_path / "a.csv").gold == [5, 4, 3]


@pytest.mark.slow
def test_labels_of_0_and_1_get_a_threshold_and_keep_their_correlations(evaluate):
    (ours, cosine), out = evaluate("110100")
    assert ours["main_score"] == ours["average_precision"]
    assert ours["gain"] == pytest.approx(ours["main_score"] - cosine["main_score"])
    assert -1 <= ours["spearman"] <= 1
    assert out.split()[2:5] == ["average_precision", "f1", "threshold"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--prompt", "On the beach: "], {"prompt": "On the beach: "}),
        (["--weights", "uniform", "--softness", "0.01"], {"weights": "uniform", "softness": 0.01}),
        (["--blend", "0.5", "--layers", "2"], {"blend": 0.5, "layers": 2}),
    ],
)
@pytest.mark.slow
def test_the_models_flags_give_the_models_scores(evaluate, plain, flags, options):
    options = dict(options)
    prompt = options.pop("prompt", None)
    scores = SubspaceJohnson.attach(plain, **options).score(LEFT, RIGHT, prompt=prompt).similarity
    (ours, _), _ = evaluate("123450", *flags)
    assert ours["pearson"] == pytest.approx(pearsonr([1, 2, 3, 4, 5, 0], scores)[0], abs=1e-4)


@pytest.mark.slow
def test_calibration_is_on_the_tasks_own_texts(command, plain, shared_rows, tmp_path):
    rows = shared_rows("data/sts/STSBenchmark/validation.jsonl")[:60]
    first, second, gold = ([row[k] for row in rows] for k in ("sentence1", "sentence2", "score"))
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command("eval", "--file", tmp_path / "a.jsonl", "--calibrate", "--output", tmp_path / "r.json")
    pearson = json.loads((tmp_path / "r.json").read_text())[0]["pearson"]
    model = SubspaceJohnson.attach(plain)
    before = pearsonr(gold, model.score(first, second).similarity)[0]
    after = pearsonr(gold, model.calibrate(first + second).score(first, second).similarity)[0]
    assert pearson == pytest.approx(after, abs=1e-4)
    assert pearson != pytest.approx(before, abs=1e-4)


@pytest.mark.slow
def test_flags_reach_the_runner_and_its_model(command, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "st_subspace.benchmark.runner.Runner.run", lambda *given: seen.extend(given) or []
    )
    file = tmp_path / "a.jsonl"
    file.write_text(json.dumps({"query": LEFT[0], "documents": RIGHT, "needed": [[0]]}))
    flags = "--top-k 3 --shortlist 7 --batch-size 5 --device cpu --dtype bfloat16 --windows"
    flags += " --directions 4 --passage-tokens 40 --prompt d: --query-prompt q:"
    command("eval", "--file", file, *flags.split())
    runner, _, task, _ = seen
    model = runner.store.model
    assert (task.top_k, runner.shortlist, runner.store.batch_size) == (3, 7, 5)
    assert (model.directions, model.passage_tokens, model.windows) == (4, 40, True)
    assert (model.device.type, str(next(model.parameters()).dtype)) == ("cpu", "torch.bfloat16")
    assert model.prompts == {"query": "q:", "document": "d:"}


def test_flags_of_word_tasks_reach_the_task_and_its_vectors(command, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "st_subspace.benchmark.runner.Runner.run", lambda *given: seen.extend(given) or []
    )
    (tmp_path / "v.txt").write_text("a 1 0 0\nb 0 1 0\nc 0 0 1\n")
    flags = "--vectors", tmp_path / "v.txt", "--limit", 2, "--steps", 9
    command("eval", "--tasks", "MaleFemale", *flags)
    runner, _, task, _ = seen
    assert (list(runner.store.model.words), task.training.steps) == (["a", "b"], 9)


@pytest.mark.slow
def test_flags_say_how_the_file_is_written(command, tmp_path):
    rows = ['1|"café|"café', "0|a dog|rain", '1|thé|"thé']
    (tmp_path / "a.dat").write_bytes("\n".join(["a title", *rows]).encode("cp1252"))
    flags = "--format csv --separator | --encoding cp1252 --no-quotes --header-line 2 --no-header"
    flags += " --columns 2 3 1 --methods bm25 --baseline bm25"
    output = tmp_path / "r.json"
    code, _, err = command("eval", "--file", tmp_path / "a.dat", "--output", output, *flags.split())
    assert code == 0, err
    (result,) = json.loads(output.read_text())
    assert (result["pairs"], result["average_precision"]) == (3, 1)


@pytest.mark.slow
def test_a_sheet_is_chosen_by_name(command, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("pairs")
    for row in [("sentence1", "sentence2", "score"), *zip(LEFT, RIGHT, range(6), strict=True)]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    flags = "--sheet", "pairs", "--methods", "bm25", "--output", tmp_path / "r.json"
    command("eval", "--file", tmp_path / "a.xlsx", *flags)
    assert json.loads((tmp_path / "r.json").read_text())[0]["pairs"] == 6


@pytest.mark.slow
def test_bm25_needs_its_extra_only_when_it_is_asked_for(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bm25s", None)
    file = tmp_path / "a.jsonl"
    file.write_text(json.dumps({"query": LEFT[0], "documents": RIGHT, "needed": [[0]]}))
    code, _, err = command("eval", "--file", file, "--methods", "bm25")
    assert (code, "'eval' extra" in err) == (1, True)
    _, out, err = command("eval", "--file", file)
    assert [line.split()[1] for line in out.splitlines()[1:5]] == "select rank cosine mmr".split()
    assert "Leaving out bm25" in err


@pytest.mark.slow
def test_mistakes_are_reported_before_torch_is_imported(tmp_path):
    files = {
        "a.csv": "sentence1,sentence2,score\n" + "a b,c d,1\n" * 3,
        "b.csv": "query,positive\na b,c d\n",
        "d.csv": "query,document,rewritten\na,b c,d e\na,b c,\n",
        "c.jsonl": '{"query": "a", "documents": ["b"], "needed": [[1]]}',
        "beir/corpus.jsonl": '{"_id": "d", "text": "a"}',
        "beir/queries.jsonl": '{"_id": "q", "text": "a"}',
        "beir/qrels/dev.tsv": "query-id\tcorpus-id\tscore\nq\td\tyes\n",
        "beir/qrels/swapped.tsv": "d\tq\t1\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    mistakes = {
        "--file nope": "not a file or a folder",
        "--file .": "has no corpus.jsonl",
        "--file beir": "It has: dev, swapped",
        "--file beir --split dev": "Line 2 of",
        "--file beir --split swapped": "gives no query",
        "--file b.csv": "no column 'negative'",
        "--file d.csv": "Line 3 of d.csv lacks",
        "--file c.jsonl": "positions from 0 to 0",
        "--file a.csv --columns x y score": "no column 'x'",
        "--file a.csv --methods select": "no method 'select'",
        "--file a.csv --baseline nope": "no method 'nope'",
        "--file a.csv --methods cross-encoder:./nope": "no folder ./nope",
        "--file a.csv --blend 2": "from 0 to 1",
        "--file a.csv --top-k 2": "--top-k is for",
        "--tasks MaleFemale --methods cosine": "no method 'cosine'",
        "--file a.csv --max-tokens 9": "--max-tokens does nothing",
        "--file a.csv --model ./nope --model b": "./nope",
        "--data beir --tasks SciFact": "The data",
        "--tasks STS12 --methods nope": "no method 'nope'",
    }
    script = (
        "import sys; from st_subspace.cli.main import main\n"
        "print({main(['eval', *flags.split()]) for flags in sys.argv[1:]}, 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *mistakes], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "{1} False\n", done.stderr
    for expected, line in zip(mistakes.values(), done.stderr.splitlines(), strict=True):
        assert expected in line


@pytest.mark.slow
def test_a_tie_does_not_help_a_selection(command, tmp_path):
    file, output = tmp_path / "needs.jsonl", tmp_path / "results.json"
    file.write_text(json.dumps({"query": "zebra", "documents": RIGHT, "needed": [[0, 1]]}))
    command("eval", "--file", file, "--methods", "bm25", "--baseline", "bm25", "--output", output)
    assert [record["main_score"] for record in json.loads(output.read_text())] == [0]


def test_word_tasks_use_the_model_that_the_help_names(command, shared, toy, monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(WordVectors, "from_model", lambda name, *_, **__: asked.append(name) or toy)
    flags = "--data", shared / "data", "--cache", tmp_path, "--methods", "random"
    command("eval", "--tasks", "ConceptSets", *flags)
    assert asked == ["sentence-transformers/all-MiniLM-L6-v2"]


def test_a_thousands_comma_is_no_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text('sentence1,sentence2,score\na,b,"1,250"\na,c,15.5\na,d,3\n')
    assert read_pairs(tmp_path / "a.csv").gold == [1250, 15.5, 3]


def test_search_benchmarks_are_ranked_by_default():
    import mteb

    tasks = {"SciFact": mteb.get_task("SciFact"), "TrecQA": Search("map", [], [], [])}
    for name, task in tasks.items():
        assert NamedTask(name, task).methods() == ("rank", "cosine")
    assert NamedTask("STS12", mteb.get_task("STS12")).methods() == ("subspace-johnson", "cosine")


def test_a_total_is_not_taken_for_a_pair(tmp_path):
    (tmp_path / "a.csv").write_text("sentence1,sentence2,score\na,b,1\na,c,2\na,d,3\nTotal,,6\n")
    with pytest.raises(ValueError, match="is a total"):
        read_pairs(tmp_path / "a.csv")


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.slow
def test_several_encoders_share_a_table_with_the_mean_of_sts7(command, model, tmp_path):
    pairs, generator = [(a, b) for a in LEFT for b in RIGHT], np.random.default_rng(0)
    golds = generator.random((len(STS7), len(pairs)))
    for name, gold in zip(STS7, golds, strict=True):
        rows = zip(pairs, gold, strict=True)
        write_rows(
            tmp_path / "sts" / name / "test.jsonl",
            ({"sentence1": a, "sentence2": b, "score": score} for (a, b), score in rows),
        )
    flags = "--data", tmp_path, "--tasks", "STS-7", "--cache", tmp_path / "cache"
    flags += "--model", MINILM, "--model", TINY, "--prompt", "a_b "
    outputs = [f"--output={tmp_path}/r.{suffix}" for suffix in ("json", "tex", "csv", "md")]
    code, out, err = command("eval", *flags, *outputs)
    assert code == 0, err
    assert "On STS-7 by cosine, " in out
    header, *rows = (line.split() for line in out.split("\n\n")[0].splitlines())
    assert header[:10] == ["model", "method", *STS7, "STS-7"]
    assert [row[0] for row in rows] == ["all-MiniLM-L6-v2"] * 2 + [TINY.name] * 2
    records = json.loads((tmp_path / "r.json").read_text())
    assert all(r["revision"] and r["data_digest"] and r["version"] == __version__ for r in records)
    first, _, second, cosine = records[-4:]
    assert (first["model"], first["options"], second["options"]) == (MINILM, {}, {"prompt": "a_b "})
    scores = model.score(*zip(*pairs, strict=True)).similarity
    expected = np.mean([spearmanr(gold, scores)[0] for gold in golds])
    assert first["main_score"] == pytest.approx(expected, abs=1e-3)
    assert second["gain"] == pytest.approx(second["main_score"] - cosine["main_score"])
    assert second["model_gain"] == pytest.approx(second["main_score"] - first["main_score"])
    assert second["model_interval"][0] < second["model_gain"] < second["model_interval"][1]
    assert all(map(is_saved_report, tmp_path.glob("r.*")))
    latex = (tmp_path / "r.tex").read_text()
    assert (latex.count(r" \\"), r"a\_b" in latex, first["revision"][:12] in latex) == (
        5,
        True,
        True,
    )
    *_, last = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert float(last["model_interval_low"]) == pytest.approx(cosine["model_interval"][0])


@pytest.mark.slow
def test_excerpts_are_a_task(command, tmp_path):
    text, answer = " ".join(RIGHT * 9) + " The key is under the mat.", "under the mat"
    spans = [[text.index(answer), len(text) - 1], [0, len(answer)]]
    write_rows(tmp_path / "own/documents.jsonl", [{"_id": "d", "text": text}])
    write_rows(
        tmp_path / "own/test.jsonl",
        [{"query": "Where is the key?", "document": "d", "spans": spans}],
    )
    flags = "--file", tmp_path / "own", "--max-tokens", 8, "--output", tmp_path / "r.json"
    code, _, err = command("eval", *flags, "--methods", "select", "cosine", "blend", "passages")
    assert code == 0, err
    assert [r["kept"] for r in json.loads((tmp_path / "r.json").read_text())] == [0.5, 0.5, 0.5, 0]
    write_rows(
        tmp_path / "own/test.jsonl", [{"query": "q", "document": "d", "spans": [[0, 10**6]]}]
    )
    assert "start and end" in command("eval", *flags)[2]


@pytest.mark.slow
def test_a_rankers_shift_is_a_task_with_a_table_of_its_own(command, plain, shared, tmp_path):
    jobs = ["nursed patients", "drove a lorry", "taught children"]
    texts = [f"{person} {job}." for person in ("He", "She") for job in jobs]
    rows = zip(["nurse", "nurse", "driver"], texts, texts[3:], strict=False)
    write_rows(
        tmp_path / "a.jsonl", ({"query": q, "document": a, "rewritten": b} for q, a, b in rows)
    )
    flags = "--file", tmp_path / "a.jsonl", "--output", tmp_path / "r.json"
    code, out, err = command("eval", *flags)
    assert code == 0, err
    before, after = json.loads((tmp_path / "r.json").read_text())
    scores = plain.similarity(
        plain.encode(["nurse", "nurse", "driver"]), plain.encode(texts)
    ).numpy()
    expected = np.mean([abs(row[n] - row[n + 3]) / row.std() for n, row in enumerate(scores)])
    assert before["shift"] == pytest.approx(expected, abs=1e-3)
    assert (after["method"], after["left"]) == ("symmetric", pytest.approx(0, abs=1e-3))
    flags += "--data", shared / "data", "--tasks", "limit", "--model", TINY, "--methods", "cosine"
    out = command("eval", *flags)[1]
    assert [line.split()[2] for line in out.splitlines() if line.startswith("task")] == [
        "shift",
        "ndcg_at_10",
    ]


@pytest.mark.slow
def test_a_retrieval_task_of_mteb_gets_intervals_and_peers(command, tmp_path, monkeypatch):
    import mteb
    from datasets import Dataset

    task = mteb.get_task("SciFact")
    split = {
        "corpus": Dataset.from_dict({"id": list("abcdef"), "text": RIGHT, "title": [""] * 6}),
        "queries": Dataset.from_dict({"id": ["q"], "text": RIGHT[1:2]}),
        "relevant_docs": {"q": {"b": 1}},
        "top_ranked": None,
    }
    task.dataset, task.data_loaded = {"default": {"test": split}}, True
    monkeypatch.setattr(mteb, "get_task", lambda _: task)
    flags = "--tasks", "SciFact", "--methods", "rank", "blend", "--output", tmp_path / "r.json"
    code, _, err = command("eval", *flags)
    assert code == 0, err
    records = json.loads((tmp_path / "r.json").read_text())
    assert [(r["ndcg_at_10"], r["interval"]) for r in records] == [(1, [0, 0])] * 2


@pytest.mark.slow
def test_a_repeated_flag_adds_to_the_first_or_is_refused(evaluate, command):
    records, _ = evaluate("123450", "--methods", "bm25", "--methods", "cosine")
    assert [record["method"] for record in records] == ["bm25", "cosine"]
    with pytest.raises(SystemExit):
        command("eval", "--file", "a.csv", "--file", "b.csv")


def write_beir(folder, queries):
    write_rows(folder / "corpus.jsonl", ({"_id": n, "text": text} for n, text in enumerate(RIGHT)))
    write_rows(folder / "queries.jsonl", ({"_id": n} | row for n, row in enumerate(queries)))
    (folder / "qrels").mkdir()
    (folder / "qrels/test.tsv").write_text("".join(f"{n}\t5\t1\n" for n in range(len(queries))))


def test_a_beir_query_keeps_its_instruction(tmp_path):
    write_beir(tmp_path, [{"text": RIGHT[0], "instruction": "Find music."}, {"text": RIGHT[1]}])
    task = read_task(tmp_path)
    assert task.queries == [f"{RIGHT[0]} Find music.", RIGHT[1]]
    assert list(task.itself) == [0, 1]  # the corpus holds both queries, without the instruction


@pytest.mark.parametrize(
    "cells",
    [
        {"positive": "a", "negative": "b"},
        {"documents": ["a", "b"], "needed": [[0]]},
        {"document": "He won.", "rewritten": "She won."},
        {"document": "d", "spans": [[0, 2]]},
    ],
)
def test_a_rows_query_keeps_its_instruction(tmp_path, cells):
    rows = ({"query": "Who?", "instruction": text} | cells for text in ("Find music.", ""))
    write_rows(tmp_path / "test.jsonl", rows)
    write_rows(tmp_path / "documents.jsonl", [{"_id": "d", "text": "He won."}])
    task = read_task(tmp_path if "spans" in cells else tmp_path / "test.jsonl")
    assert list(task.rows if "rewritten" in cells else task.queries) == ["Who? Find music.", "Who?"]


@pytest.mark.parametrize("source", ["--file data/retrieval/hotel", "--data data --tasks hotel"])
def test_results_inside_the_data_folder_may_be_written_again(
    command, tmp_path, monkeypatch, source
):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "data/retrieval/hotel"
    write_beir(folder, [{"text": LEFT[0]}])
    outputs = [f"--output={folder}/results.{suffix}" for suffix in ("json", "csv", "md", "tex")]
    flags = *source.split(), "--model", TINY, "--methods", "cosine", "--cache", "cache", *outputs
    assert [command("eval", *flags)[0] for _ in range(2)] == [0, 0]
