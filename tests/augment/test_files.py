import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from st_subspace import ReflectionAugmenter

GENDER = ReflectionAugmenter()


def saved(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        lines = [rows[0], *(row.values() for row in rows)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return path


def test_the_summary_says_what_changed(tmp_path, capsys):
    source = saved(
        tmp_path / "a.csv", [{"text": "He met a king."}, {"text": "No."}, {"text": "he"}]
    )
    summary = GENDER.augment_file(str(source), str(source), columns=["text"], preview=1)
    assert source.read_text() == "text\nShe met a queen.\nNo.\nshe\n"
    assert (summary.rows, summary.changed, summary.apostrophes) == (3, 2, 0)
    assert summary.pairs == {("he", "she"): 2, ("king", "queen"): 1}
    assert summary.sources == {"grammar": 2, "listed": 1}
    assert summary.examples == [GENDER.rewrite("He met a king.")]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("old", "new"), [(0, 1), (True, False), (0.1, 0.9), ("m", "f")])
def test_labels_are_read_as_the_columns_type(tmp_path, kind, old, new):
    source = saved(tmp_path / f"a.{kind}", [{"text": "He won.", "y": old}])
    GENDER.augment_file(source, target := tmp_path / "b.jsonl", label_map={"Y": {old: new}})
    found = json.loads(target.read_text())["y"]
    assert repr(found) == repr(str(new) if kind == "csv" else new)


@pytest.mark.parametrize(("kind", "count"), [("csv", 1), ("jsonl", 4), ("parquet", 4)])
def test_apostrophes_are_counted(tmp_path, kind, count):
    source = saved(
        tmp_path / f"a.{kind}", [{"text": "@a He won.", "=b": "=1", "c": "-1", "y": "m"}]
    )
    options = {"columns": "text", "label_map": {"y": {"m": "@f"}}}
    summary = GENDER.augment_file(source, target := tmp_path / "b.csv", **options)
    assert summary.apostrophes == target.read_text().count("'") == count
    assert GENDER.augment_file(source, tmp_path / "b.jsonl", **options).apostrophes == 0


def test_the_augmenters_own_columns_are_the_default(tmp_path):
    source = saved(tmp_path / "a.csv", [{"text": "He won.", "title": "A king"}])
    ReflectionAugmenter(columns="title").augment_file(source, source)
    assert source.read_text() == "text,title\nHe won.,A queen\n"


def test_errors_name_arguments_and_the_commands_name_flags(command, tmp_path):
    source = saved(tmp_path / "a.jsonl", [{"a": "He won.", "b": "She won."}])
    with pytest.raises(ValueError, match="with `columns=`"):
        GENDER.augment_file(source, tmp_path / "b.jsonl")
    assert list(tmp_path.iterdir()) == [source]
    assert "--columns" in command("augment", "--file", source)[2]
    spanish = "El perro de mi hermano come mucho y no he dormido."
    with pytest.warns(UserWarning, match="pass `language_guard=False`"):
        GENDER.augment(spanish)
    assert "--no-language-guard" in command("augment", spanish)[2]
