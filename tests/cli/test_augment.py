import pyarrow as pa
import pyarrow.parquet as pq


def test_lines_keep_their_endings(command, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"He left.\r\n\r\n\x1b[2J her")
    code, _, err = command("augment", "--file", tmp_path / "a.txt", "--output", tmp_path / "b.txt")
    assert (code, (tmp_path / "b.txt").read_bytes()) == (0, b"She left.\r\n\r\n\x1b[2J him")
    assert "[He→She] left." in err
    assert "Changed 2 of 3 rows" in err
    assert "\x1b" not in err


def test_a_table_with_a_coloured_preview(command, tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    (tmp_path / "a.csv").write_text("id;Text\n007;He left.\n008;NA\n")
    _, out, err = command("augment", "--file", tmp_path / "a.csv", "--keep-original")
    assert out == "id;Text\n007;He left.\n007;She left.\n008;NA\n"
    assert "\x1b[1;32mShe" in err


def test_parquet_answers_follow(command, tmp_path):
    row = {"context": "He won.", "answers": {"text": ["won"], "answer_start": [3]}}
    path = tmp_path / "a.parquet"
    pq.write_table(pa.Table.from_pylist([row]), path)
    assert command("augment", "--file", path, "--output", path, "--edits-column", "edits")[0] == 0
    (new,) = pq.read_table(path).to_pylist()
    assert (new["answers"]["answer_start"], new["edits"][0]["new"]) == ([4], "She")
