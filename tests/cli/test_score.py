import io
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from numpy.testing import assert_allclose

from st_subspace import SubspaceJohnson
from tests import definition
from tests.awkward import awkward_table
from tests.samples import LEFT, MINILM, RIGHT

FORMATS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    "tsv": (lambda frame, path: frame.to_csv(path, sep="\t", index=False), pd.read_table),
    "jsonl": (
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True),
    ),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
}


def test_two_texts(command, model):
    code, out, _ = command("score", LEFT[0], RIGHT[0])
    expected = definition.johnson(model.encode(LEFT[0])[0], model.encode(RIGHT[0])[0])
    assert (code, len(out.strip()), float(out)) == (0, 8, pytest.approx(expected, abs=1e-4))


@pytest.mark.slow
def test_the_published_score_of_long_texts(command, model):
    texts = " ".join(LEFT * 2), " ".join(RIGHT * 2)
    default, published = (command("score", *texts, *f)[1] for f in ((), ("--span-tokens", 0)))
    expected = definition.johnson(*model.encode(texts, convert_to_numpy=False))
    assert float(default) + 0.01 < float(published) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("source", "target"),
    [("csv", "parquet"), ("tsv", "csv"), ("jsonl", "tsv"), ("parquet", "jsonl")],
)
@pytest.mark.slow
def test_files_keep_their_columns(command, model, tmp_path, source, target):
    frame = pd.DataFrame({"q": LEFT, "subspace_johnson": list("123456"), "a": RIGHT})
    FORMATS[source][0](frame, tmp_path / f"in.{source}")
    output = tmp_path / f"out.{target}"
    assert command("score", "--file", tmp_path / f"in.{source}", "--output", output)[0] == 0
    result = FORMATS[target][1](output)
    assert result.iloc[:, :3].astype(str).equals(frame)
    expected = definition.pairwise(model.encode(LEFT), model.encode(RIGHT))
    assert_allclose(result["subspace_johnson_2"], expected, atol=1e-4)


@pytest.mark.slow
def test_one_warning_for_a_whole_file(command, tmp_path):
    (tmp_path / "a.csv").write_text("sentence1,sentence2\n" + "x,\n" * 1100)
    _, out, err = command("score", "--file", tmp_path / "a.csv")
    assert out == "sentence1,sentence2,subspace_johnson\n" + "x,,0.000000\n" * 1100
    assert err.count("warning") == err.count("1,100 texts are empty") == 1


def test_a_failure_keeps_the_old_output(command, tmp_path):
    source, target = tmp_path / "a.jsonl", tmp_path / "out.jsonl"
    source.write_text('{"sentence1": "a", "sentence2": "b"}\n{"sentence1": "a"}\n')
    target.write_text("old")
    code, _, err = command("score", "--file", source, "--output", target)
    assert (code, target.read_text(), set(tmp_path.iterdir())) == (1, "old", {source, target})
    assert "Line 2" in err


@pytest.mark.slow
def test_parquet_types_stay(command, tmp_path):
    source, target = tmp_path / "a.parquet", tmp_path / "b.parquet"
    pq.write_table(awkward_table(), source)
    flags = "--columns", "text", "text", "--output", target
    assert command("score", "--file", source, *flags)[0] == 0
    after = pq.read_table(target)
    assert after.drop_columns("subspace_johnson").equals(pq.read_table(source), check_metadata=True)
    assert_allclose(after["subspace_johnson"], 2, atol=1e-4)


@pytest.mark.slow
def test_files_are_scored_line_by_line(command, model, tmp_path):
    (tmp_path / "hyp").write_text("\n".join([LEFT[0], "", *LEFT[1:]]))
    (tmp_path / "ref").write_bytes("\r\n".join([RIGHT[0], "x", *RIGHT[1:], ""]).encode())
    code, out, err = command("score", "--lines", tmp_path / "hyp", tmp_path / "ref")
    scores = list(map(float, out.splitlines()))
    assert (code, scores.pop(1), "1 text is empty" in err) == (0, 0, True)
    assert_allclose(scores, definition.pairwise(model.encode(LEFT), model.encode(RIGHT)), atol=1e-4)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.slow
def test_lines_with_two_references_make_a_table(command, model, tmp_path, kind):
    texts = {"candidate": LEFT, "reference": RIGHT, "reference_2": RIGHT[::-1]}
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    output = tmp_path / f"out.{kind}"
    flags = "--prf", "--idf", "--output", output
    assert command("score", "--lines", *(tmp_path / name for name in texts), *flags)[0] == 0
    result = FORMATS[kind][1](output)
    assert result.iloc[:, :3].to_dict("list") == {k: list(v) for k, v in texts.items()}
    expected = model.score(LEFT, list(map(list, zip(RIGHT, RIGHT[::-1], strict=True))), idf=True)
    assert_allclose(result["f1"], expected.f1, atol=1e-4)


@pytest.mark.parametrize("name", ["score", "explain"])
@pytest.mark.slow
def test_the_names_of_files_are_not_scored_as_texts(command, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for file in ("hyp.txt", "ref.txt"):
        (tmp_path / file).touch()
    code, _, err = command(name, "hyp.txt", "ref.txt")
    assert (code, "are the names of files" in err) == (1, True)
    assert command(name, "hyp.txt", "unbelievable " * 30)[0] == 0


@pytest.mark.slow
def test_json_columns_stay_json_values(command, tmp_path):
    columns = {"sentence1": ["a cat"], "sentence2": pa.array(['"a cat"'], pa.json_())}
    columns["extra"] = pa.array(['{"n": 1.10}'], pa.json_())
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    out = command("score", "--file", tmp_path / "a.parquet")[1]
    cells, score = out.removesuffix("}\n").split(', "subspace_johnson": ')
    assert cells == '{"sentence1": "a cat", "sentence2": "a cat", "extra": {"n": 1.10}'
    assert (len(score), round(float(score), 3)) == (8, 2)


@pytest.fixture
def score_lines(command, tmp_path):
    """What `score` prints for LEFT and RIGHT, with these flags."""
    (tmp_path / "left").write_text("\n".join(LEFT))
    (tmp_path / "right").write_text("\n".join(RIGHT))

    def run(*flags):
        code, out, err = command("score", "--lines", tmp_path / "left", tmp_path / "right", *flags)
        assert code == 0, err
        return np.loadtxt(out.splitlines())

    return run


@pytest.mark.parametrize(
    ("flags", "settings", "arguments"),
    [
        ("--layers=-2,-1", {"layers": [-2, -1]}, {}),
        ("--weights uniform", {"weights": "uniform"}, {}),
        ("--softness 0.1", {"softness": 0.1}, {}),
        ("--blend 0.5", {"blend": 0.5}, {}),
        ("--prompt query:", {}, {"prompt": "query:"}),
        ("--idf", {}, {"idf": True}),
        ("--rescale", {}, {"rescale": True}),
    ],
)
@pytest.mark.slow
def test_a_flag_scores_as_its_argument_does(score_lines, model, flags, settings, arguments):
    expected = SubspaceJohnson(MINILM, **settings).score(LEFT, RIGHT, **arguments).similarity
    assert_allclose(score_lines(*flags.split()), expected, atol=1e-4)
    assert not np.allclose(expected, model.score(LEFT, RIGHT).similarity, atol=1e-3)


@pytest.mark.slow
def test_calibrating_on_the_files_texts(command, tmp_path, model):
    pairs = [(f"{a} {b}", f"{b} {n}") for n, (a, b) in enumerate(product(LEFT, RIGHT))]
    pd.DataFrame(pairs, columns=["sentence1", "sentence2"]).to_csv(tmp_path / "a.csv", index=False)
    code, out, err = command("score", "--file", tmp_path / "a.csv", "--calibrate")
    assert code == 0, err
    left, right = map(list, zip(*pairs, strict=True))
    calibrated = SubspaceJohnson(MINILM).calibrate([text for pair in pairs for text in pair])
    scores = pd.read_csv(io.StringIO(out))["subspace_johnson"]
    assert_allclose(scores, calibrated.score(left, right).similarity, atol=1e-4)
    assert not np.allclose(scores[:3], model.score(left[:3], right[:3]).similarity, atol=1e-3)


@pytest.mark.slow
def test_precision_recall_and_f1_of_two_texts(command, model):
    lines = command("score", LEFT[0], RIGHT[0], "--prf")[1].splitlines()
    names, values = zip(*map(str.split, lines), strict=True)
    assert names == ("subspace_johnson", "precision", "recall", "f1")
    expected = [float(column[0]) for column in model.score(LEFT[:1], RIGHT[:1])]
    assert_allclose(list(map(float, values)), expected, atol=1e-4)


@pytest.mark.slow
def test_the_encoder_runs_in_the_type_and_the_batches_asked_for(score_lines):
    seen = []

    def note(module, _, output):
        if isinstance(module, torch.nn.Linear):
            seen.append((output.dtype, len(output)))

    with torch.nn.modules.module.register_module_forward_hook(note):
        score_lines("--dtype", "bfloat16", "--batch-size", 2, "--device", "cpu")
    types, sizes = zip(*seen, strict=True)
    assert (set(types), max(sizes)) == ({torch.bfloat16}, 2)


@pytest.mark.slow
def test_windows_read_past_the_models_limit(command):
    start = "It rained. " * 90
    texts = start + " ".join(LEFT), start + " ".join(RIGHT)
    cut, whole = (float(command("score", *texts, *flags)[1]) for flags in ([], ["--windows"]))
    assert cut == pytest.approx(2, abs=1e-3)
    assert whole < 1.99


def test_another_model_is_loaded(command):
    folder = Path(__file__).parents[1] / "saved/model-2"
    out = command("score", LEFT[0], RIGHT[0], "--model", folder)[1]
    expected = SubspaceJohnson(str(folder)).score(LEFT[:1], RIGHT[:1]).similarity
    assert float(out) == pytest.approx(float(expected[0]), abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--layers 2", {"layers": 2}),
        ("--passage-tokens 12", {"passage_tokens": 12}),
        ("--query-prompt music:", {"prompts": {"query": "music:"}}),
    ],
)
@pytest.mark.slow
def test_a_selection_is_explained_with_the_flags(command, model, tmp_path, flags, settings):
    query, document, page = "a cat and a guitar", " ".join(LEFT), tmp_path / "page.html"
    code, _, err = command("explain", query, document, "--select", "--output", page, *flags.split())
    assert code == 0, err
    expected = SubspaceJohnson(MINILM, **settings).explain(query, [document]).to_html()
    assert page.read_text("utf-8") == expected != model.explain(query, [document]).to_html()


@pytest.mark.slow
def test_top_k_limits_the_passages_explained(command):
    out = command("explain", "a guitar and a cat", *LEFT[:2], "--top-k", 1)[1]
    assert ("plays" in out) != ("sleeps" in out)
