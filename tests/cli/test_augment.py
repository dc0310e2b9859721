import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, Features, Json, List, Value

from tests.awkward import awkward_table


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


@pytest.mark.parametrize("flags", [[], ["--keep-original"]])
def test_parquet_types_stay(command, tmp_path, flags):
    table, path = awkward_table(), tmp_path / "a.parquet"
    pq.write_table(table, path)
    before = pq.read_table(path)
    assert command("augment", "--file", path, "--output", path, *flags)[0] == 0
    after, step = pq.read_table(path), 1 + len(flags)
    assert after.schema.remove(0).equals(before.schema.remove(0), check_metadata=True)
    assert after["text"].type.index_type == (pa.int32() if flags else pa.int8())
    rows = [row | {"text": "Sh" + row["text"][1:]} for row in before.to_pylist()]
    assert after.to_pylist()[step - 1 :: step] == rows
    assert list(after["size"].to_pandas().cat.categories) == ["low", "unused", "high"]


@pytest.mark.parametrize(
    ("old", "pair", "new"),
    [(0, "0=1", 1), ("0", "0=1", "1"), (True, "true=false", False), (0.5, "0.5=1.5", 1.5)],
)
@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_labels_keep_their_type(command, tmp_path, kind, old, pair, new):
    rows = Dataset.from_dict({"text": ["He won.", "No."], "y": [old, old]})
    path = tmp_path / f"a.{kind}"
    rows.to_json(path) if kind == "jsonl" else rows.to_parquet(path)
    _, out, _ = command("augment", "--file", path, "--label-map", "y", pair)
    assert [repr(json.loads(line)["y"]) for line in out.splitlines()] == [repr(new), repr(old)]


def test_a_parquet_files_class_names_are_used(command, tmp_path):
    tags, label = List(ClassLabel(names=["O", "B-X", "I-X"])), ClassLabel(names=["a", "b"])
    features = Features(text=List(Value("string")), tags=tags, y=label)
    row = {"text": ["in", "Wellington"], "tags": [0, 1], "y": 0}
    Dataset.from_list([row], features).to_parquet(tmp_path / "a.parquet")
    flags = "--attribute", "capital", "--tags", "tags", "--label-map", "y", "a=b"
    _, out, _ = command("augment", "--file", tmp_path / "a.parquet", *flags)
    assert json.loads(out) == {"text": ["in", "New", "Zealand"], "tags": [0, 1, 2], "y": 1}


def test_labels_ids_and_sources_in_a_gzipped_csv(command, tmp_path):
    (tmp_path / "a.csv").write_text("id,text,y\n07,He won.,0\n08,No.,0\n")
    flags = "--keep-original --id-column id --source-column from --label-map y 0=1".split()
    command("augment", "--file", tmp_path / "a.csv", "--output", tmp_path / "b.csv.gz", *flags)
    assert gzip.decompress((tmp_path / "b.csv.gz").read_bytes()) == (
        b"id,text,y,from\n07,He won.,0,07\n07-aug1,She won.,1,07\n08,No.,0,08\n"
    )
    code, _, err = command("augment", "--file", tmp_path / "a.csv", "--output", tmp_path / "b.xlsx")
    assert (code, "cannot be written" in err) == (1, True)


def test_a_nan_is_a_null_and_other_values_name_their_line(command, tmp_path):
    path, target = tmp_path / "a.jsonl", tmp_path / "b.parquet"
    path.write_text('{"text": NaN}\n{"text": null}\n{"text": "He won."}\n')
    assert command("augment", "--file", path, "--output", target)[0] == 0
    assert pq.read_table(target)["text"].to_pylist() == [None, None, "She won."]
    path.write_text('{"text": "He won \\ud83d"}\n')
    assert command("augment", "--file", path)[:2] == (0, '{"text": "She won \\ud83d"}\n')
    for cell in ("{}", "true"):
        path.write_text(f'{{"text": "He won."}}\n{{"text": {cell}}}\n')
        code, _, err = command("augment", "--file", path)
        assert (code, "Line 2" in err) == (1, True)


@pytest.mark.parametrize("kind", ["xlsx", "jsonl", "parquet", "csv"])
def test_only_a_csv_files_own_formulas_reach_a_csv_file(command, tmp_path, kind):
    row, path = {"text": "@a He won.", "=b": "=1+1", "c": -1.5}, tmp_path / f"a.{kind}"
    if kind == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(list(row))
        book.active.append(list(row.values()))
        book.active["B1"].data_type = book.active["B2"].data_type = "s"
        book.save(path)
    else:
        getattr(Dataset.from_list([row]), f"to_{kind.removesuffix('l')}")(path)
    for target in ("b.csv", "b.jsonl"):
        assert command("augment", "--file", path, "--output", tmp_path / target)[0] == 0
    guarded = "text,'=b,c\n'@a She won.,'=1+1,-1.5\n"
    expected = guarded.replace("'", "") if kind == "csv" else guarded
    assert (tmp_path / "b.csv").read_text() == expected
    assert json.loads((tmp_path / "b.jsonl").read_text())["=b"] == "=1+1"


def test_an_edit_makes_no_formula_of_a_csv_cell(command, tmp_path):
    (path := tmp_path / "a.csv").write_text("text,y\nHe won.,a\n")
    _, out, err = command("augment", "--file", path, "--label-map", "y", "a=@b")
    assert "apostrophe before 1 cell" in err
    assert out == "text,y\nShe won.,'@b\n"


def test_json_columns_stay_json_values_from_parquet_to_jsonl(command, tmp_path):
    def row(text):
        chat = [{"role": "user", "content": text}]
        return {"messages": chat, "whole": chat, "extra": {"tools": {"n": [1.5, None]}}}

    features = Features(messages=List(Json()), whole=Json(), extra={"tools": Json()})
    Dataset.from_list([row("He won.")], features).to_parquet(path := tmp_path / "a.parquet")
    _, out, err = command("augment", "--file", path, "--columns", "messages", "whole")
    assert json.loads(out) == row("She won."), err


@pytest.mark.parametrize(
    ("flags", "text", "expected"),
    [
        ("--attribute number", "A dog runs.", "Dogs run."),
        ("--direction forward", "A king met a girl.", "A queen met a girl."),
        ("--probability 0", "He won.", "He won."),
        ("--max-edits 1", "A king met a king and a girl.", "A king met a king and a boy."),
        ("--attribute number --min-confidence 1", "I read a notice.", "I read a notice."),
        ("--attribute number --min-confidence 0", "I read a notice.", "I read notices."),
        ("--protect king", "A king met a girl.", "A king met a boy."),
        ("--protect-pattern gi.l", "A king met a girl.", "A queen met a girl."),
        ("--names swap", "John lost his hat.", "Kimberly lost her hat."),
        ("--names skip", "John lost his hat.", "John lost his hat."),
        ("--check", "They named her captain of the team.", "They named him captain of the team."),
        ("--keep-original", "He won.", "He won.\nShe won."),
    ],
)
def test_flags_on_a_text(command, flags, text, expected):
    assert command("augment", text, *flags.split())[:2] == (0, expected + "\n")


def test_variants_seeds_and_dropped_rows(command):
    text = "A king met a girl."
    singles = {"A queen met a girl.", "A king met a boy."}
    out = command("augment", text, "No.", "--variants", 5, "--drop-unchanged")[1]
    assert sorted(out.splitlines()) == sorted({"A queen met a boy.", *singles})
    drawn = {command("augment", text, "--max-edits", 1, "--seed", n)[1].strip() for n in range(12)}
    assert drawn == singles


def chat(*contents):
    roles = zip(["user", "assistant"], contents, strict=True)
    return {"messages": [{"role": role, "content": content} for role, content in roles]}


@pytest.mark.parametrize(
    ("flags", "row", "expected"),
    [
        ("--columns b", {"text": "he", "b": "he"}, {"text": "he", "b": "she"}),
        ("--roles user", chat("Is he in?", "He is."), chat("Is she in?", "He is.")),
        (
            "--lists texts",
            {"text": ["I saw her", "friends came"]},
            {"text": ["I saw him", "friends came"]},
        ),
        (
            "--spans at text",
            {"text": "He won.", "at": [[3, 6]]},
            {"text": "She won.", "at": [[4, 7]]},
        ),
        (
            "--attribute capital --tags a",
            {"text": ["in", "Wellington"], "a": ["O", "B-X"], "b": ["O", "B-X"]},
            {"text": ["in", "New", "Zealand"], "a": ["O", "B-X", "I-X"], "b": ["O", "B-X"]},
        ),
    ],
)
def test_flags_on_a_row(command, tmp_path, flags, row, expected):
    (path := tmp_path / "a.jsonl").write_text(json.dumps(row))
    _, plain, _ = command("augment", "--file", path)
    assert json.loads(command("augment", "--file", path, *flags.split())[1]) == expected
    assert json.loads(plain) != expected


@pytest.mark.parametrize(
    ("flags", "content", "expected"),
    [
        ("--separator # --columns text", "n#text\n1#He won\n", {"n": "1", "text": "She won"}),
        ("--no-header --columns 2", "a,He won\n", {"1": "a", "2": "She won"}),
        ("--header-line 2", "text,a\ntext,b\nHe won,1\n", {"text": "She won", "b": "1"}),
        ("--no-quotes", 'text,n\n"He won",1\n', {"text": '"She won"', "n": "1"}),
        ("--quotes --format tsv", 'text\tn\n"He won"\t1\n', {"text": "She won", "n": "1"}),
        ("--encoding latin-1", "text\nHe won a café\n", {"text": "She won a café"}),
        ("--format jsonl", '{"text": "He won"}\n', {"text": "She won"}),
    ],
)
def test_flags_for_reading(command, tmp_path, flags, content, expected):
    (path := tmp_path / "a.csv").write_text(content, "latin-1")
    target = tmp_path / "b.jsonl"
    code, _, err = command("augment", "--file", path, "--output", target, *flags.split())
    assert code == 0, err
    assert json.loads(target.read_text("utf-8")) == expected


def test_a_sheet_and_the_length_of_the_preview(command, tmp_path):
    book = openpyxl.Workbook()
    for sheet, text in (book.active, "No."), (book.create_sheet("second"), "He won."):
        for cell in "text", text, text, text:
            sheet.append([cell])
    book.save(path := tmp_path / "a.xlsx")
    _, out, err = command("augment", "--file", path, "--sheet", "second", "--preview", 2)
    assert (out, err.count("[He→She]")) == ("text\n" + "She won.\n" * 3, 2)


def test_a_traceback_on_request(command):
    assert "Traceback" not in command("augment")[2]
    assert "Traceback" in command("augment", "--traceback")[2]


@pytest.mark.slow
def test_the_ner_model_can_be_turned_on_and_off(command):
    text = "She is a vet. Zdenka Vrba lives here."
    assert "Zdenka" not in command("augment", text, "--ner")[1]
    assert "Zdenka" in command("augment", text, "--check", "--no-ner")[1]
