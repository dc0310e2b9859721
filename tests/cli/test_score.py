import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from tests import definition
from tests.awkward import awkward_table
from tests.samples import LEFT, RIGHT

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


@pytest.mark.parametrize(
    ("source", "target"),
    [("csv", "parquet"), ("tsv", "csv"), ("jsonl", "tsv"), ("parquet", "jsonl")],
)
def test_files_keep_their_columns(command, model, tmp_path, source, target):
    frame = pd.DataFrame({"q": LEFT, "subspace_johnson": list("123456"), "a": RIGHT})
    FORMATS[source][0](frame, tmp_path / f"in.{source}")
    output = tmp_path / f"out.{target}"
    assert command("score", "--file", tmp_path / f"in.{source}", "--output", output)[0] == 0
    result = FORMATS[target][1](output)
    assert result.iloc[:, :3].astype(str).equals(frame)
    expected = definition.pairwise(model.encode(LEFT), model.encode(RIGHT))
    assert_allclose(result["subspace_johnson_2"], expected, atol=1e-4)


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


def test_parquet_types_stay(command, tmp_path):
    source, target = tmp_path / "a.parquet", tmp_path / "b.parquet"
    pq.write_table(awkward_table(), source)
    flags = "--columns", "text", "text", "--output", target
    assert command("score", "--file", source, *flags)[0] == 0
    after = pq.read_table(target)
    assert after.drop_columns("subspace_johnson").equals(pq.read_table(source), check_metadata=True)
    assert_allclose(after["subspace_johnson"], 2, atol=1e-4)


def test_files_are_scored_line_by_line(command, model, tmp_path):
    (tmp_path / "hyp").write_text("\n".join([LEFT[0], "", *LEFT[1:]]))
    (tmp_path / "ref").write_bytes("\r\n".join([RIGHT[0], "x", *RIGHT[1:], ""]).encode())
    code, out, err = command("score", "--lines", tmp_path / "hyp", tmp_path / "ref")
    scores = list(map(float, out.splitlines()))
    assert (code, scores.pop(1), "1 text is empty" in err) == (0, 0, True)
    assert_allclose(scores, definition.pairwise(model.encode(LEFT), model.encode(RIGHT)), atol=1e-4)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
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
def test_the_names_of_files_are_not_scored_as_texts(command, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for file in ("hyp.txt", "ref.txt"):
        (tmp_path / file).touch()
    code, _, err = command(name, "hyp.txt", "ref.txt")
    assert (code, "are the names of files" in err) == (1, True)
    assert command(name, "hyp.txt", "unbelievable " * 30)[0] == 0


def test_json_columns_stay_json_values(command, tmp_path):
    columns = {"sentence1": ["a cat"], "sentence2": pa.array(['"a cat"'], pa.json_())}
    columns["extra"] = pa.array(['{"n": 1.10}'], pa.json_())
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    out = command("score", "--file", tmp_path / "a.parquet")[1]
    cells, score = out.removesuffix("}\n").split(', "subspace_johnson": ')
    assert cells == '{"sentence1": "a cat", "sentence2": "a cat", "extra": {"n": 1.10}'
    assert (len(score), round(float(score), 3)) == (8, 2)
