import csv
import io
import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from st_subspace import SubspaceIndex
from st_subspace.cli.where import parse_where
from st_subspace.search.filters import misleads_a_range
from st_subspace.search.folder import Manifest
from tests.samples import LEFT, RIGHT

SAVED = Path(__file__).parents[1] / "saved"
UPDATE = "index", "--output", "index", "--file"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8", newline="")


def stored(field="text", folder="index"):
    index = SubspaceIndex.load(folder)
    values = {record["id"]: record[field] for record in index.get(index.ids())}
    assert len(values) == len(index)
    return values


@pytest.mark.slow
def test_index_add_and_search(command):
    rows = "".join(f"00{n};{text}\r\n" for n, text in enumerate(RIGHT[:4]))
    write({"docs.csv": f"\ufeffMy documents;\r\n\r\nID;Body\r\n{rows};\r\n"})
    write({"more.txt": f"{RIGHT[4]}\n\nNA\n"})
    write({"queries.csv": f"Query ID,Query\nq1,{LEFT[1]}\nq2,{LEFT[4]}\n"})
    assert "holds 4 documents" in command(*UPDATE, "docs.csv")[2]
    assert "different encoder" in command(*UPDATE, "more.txt", "--add", "--layers", "2")[2]
    assert "holds 6 documents" in command(*UPDATE, "more.txt", "--add")[2]
    search = "search", "--index", "index", "--top-k", 1
    assert command(*search, LEFT[0])[1].split("\t")[1:] == ["000", f"{RIGHT[0]}\n"]
    command(*search, "--file", "queries.csv", "--output", "hits.parquet")
    hits = pq.read_table("hits.parquet").to_pydict()
    assert list(hits)[:6] == ["query_id", "query", "rank", "score", "id", "text"]
    assert (hits["query_id"], hits["id"], hits["rank"]) == (["q1", "q2"], ["001", "4"], [1, 1])


def test_the_flags_of_an_update_reach_sync(command):
    write({"notes/a.md": "cat", "notes/b.md": "dog", "notes/c.rst": "cow", "more/a.md": "hen"})
    command(*UPDATE, "notes", "--model", SAVED / "model-2", "--exclude", "*.rst")
    Path("notes").rename("moved")
    Path("moved/b.md").unlink()
    err = command(*UPDATE, "moved", "--moved-from", "notes", "--no-prune")[2]
    assert "0 added, 1 changed, 0 unchanged, 0 removed" in err  # the move changes the metadata
    assert ("--prune" in err, "Excluded: '*.rst'" in err) == (True, True)
    assert is_refused(command(*UPDATE, "more"))
    command(*UPDATE, "more", "--prefix", "more/")
    assert stored() == {"a.md": "cat", "b.md": "dog", "more/a.md": "hen"}
    write({"a.csv": "id,text\nb.md,fox\n"})
    command(*UPDATE, "a.csv", "--replace")
    command(*UPDATE, "a.csv", "--no-ids", "--no-prune")
    assert sorted(stored().values()) == ["cat", "fox", "hen"]
    assert stored()["b.md"] == "fox"


def on_disk(folder="index"):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files if "encoder" not in path.parts[1]}


def is_refused(result):
    code, _, err = result
    return code == 1 and "--prefix" in err and "--replace" in err


@pytest.mark.slow
def test_each_pipe_is_a_source(command, monkeypatch):
    def pipe(text):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return command(*UPDATE, "-", "--format", "csv")

    pipe("id,text\np,cat\n")
    assert "1 added, 0 changed, 1 unchanged" in pipe("id,text\np,cat\nq,dog\n")[2]
    assert is_refused(pipe("id,text\np,cow\n"))
    assert stored() == {"p": "cat", "q": "dog"}


@pytest.mark.slow
def test_vacuum_erases_and_a_lost_manifest_wipes_nothing(command):
    write({"a.csv": "id,text\n1,cat\n2,Zq7xKw93\n", "b.csv": "id,text\n3,dog\n"})
    command(*UPDATE, "a.csv")
    assert b"Zq7xKw93" in b"".join(on_disk().values())
    assert command("index", "--index", "index", "--delete", 2, "--vacuum")[0] == 0
    assert b"zq7xkw93" not in b"".join(on_disk().values()).lower()
    assert command("index", "--index", "index", "--vacuum")[0] == 0
    assert stored() == {"1": "cat"}

    Path("index/subspace_index.json").unlink()
    before = on_disk()
    code, _, err = command(*UPDATE, "b.csv")
    assert (code, "subspace_index.json" in err) == (1, True)
    assert on_disk() == before


@pytest.mark.slow
def test_hits_stay_text_in_a_terminal_and_a_spreadsheet(command):
    formula, kept = '=HYPERLINK("a","cat")', "10\xa0km می\u200cروم 👩\u200d💻\u3000dog"
    write({"notes/a.md": formula, "notes/b\x1b[2J.md": f"{kept}\x1b[2J"})
    command(*UPDATE, "notes")
    search = "search", "--index", "index", "--top-k", 1
    assert command(*search, "dog")[1].split("\t")[1:] == ["b\\x1b[2J.md", f"{kept}\\x1b[2J\n"]
    assert kept in command(*search, "dog", "--mark")[1].replace("[", "").replace("]", "")
    for name in ("hits.csv", "hits.jsonl"):
        command(*search, "=hyperlink", "--output", name)
    (row,) = csv.DictReader(Path("hits.csv").read_text("utf-8-sig").splitlines())
    assert [row["query"], row["text"], row["passage"]] == ["'=hyperlink", *[f"'{formula}"] * 2]
    assert json.loads(Path("hits.jsonl").read_text())["text"] == formula
    command(*search, "=hyperlink", "--output", "short.jsonl", "--no-documents")
    hit = json.loads(Path("short.jsonl").read_text())
    assert (hit["passage"], "text" in hit) == (formula, False)


def test_an_id_to_delete_may_be_a_number_or_a_string(command):
    rows = [{"id": name, "text": "cat"} for name in (7, "007", "8", 9)]
    write({"a.jsonl": "\n".join(map(json.dumps, rows))})
    command(*UPDATE, "a.jsonl", "--model", SAVED / "model-2")
    err = command("index", "--index", "index", "--delete", 7, 8, "09")[2]
    assert ("2 removed" in err, "'09'" in err) == (True, True)
    assert set(stored()) == {"007", 9}


@pytest.mark.slow
def test_other_columns_are_metadata(command):
    write({"a.csv": "id,text,year ,note,\na,cat,2021,007,\nb,dog,2019,,\n"})
    write({"b.jsonl": '{"id": "c", "text": "cow", "year": 2021, "x": [0.1, NaN, {"y": true}]}\n'})
    cells = {"day": date(2024, 2, 1), "sum": Decimal("0.1234567890123456789"), "raw": b"\xff"}
    pq.write_table(pa.Table.from_pylist([{"id": "d", "text": "hen", **cells}]), "c.parquet")
    files = {"a": "a.csv", "b": "a.csv", "c": "b.jsonl", "d": "c.parquet"}
    for file in dict.fromkeys(files.values()):
        command(*UPDATE, file)
    expected = {
        "a": {"year": "2021", "note": "007"},
        "b": {"year": "2019", "note": ""},
        "c": {"year": 2021, "x": [0.1, None, {"y": True}]},
        "d": {"day": "2024-02-01", "sum": "0.1234567890123456789", "raw": "/w=="},
    }
    expected = {n: cells | {"_indexed_from": f"../{files[n]}"} for n, cells in expected.items()}
    assert stored("metadata") == expected
    for conditions, ids in [
        (["year=2021"], "ac"),
        (["year=2019,2021", "note=007"], "a"),
        (["year>=2019", "year<2021"], "b"),
        (["day>2024-01-15"], "d"),
    ]:
        flags = [f"--where={condition}" for condition in conditions]
        command("search", "--index", "index", "animal", *flags, "--output", "hits.jsonl")
        hits = map(json.loads, Path("hits.jsonl").read_text().splitlines())
        assert {hit["id"]: hit["metadata"] for hit in hits} == {n: expected[n] for n in ids}


@pytest.mark.slow
def test_metadata_is_found_as_people_save_it(command):
    rows = "a;cat; Cafe\u0301 ;2021.0;1250,5\nb;dog;Caf\u00e9;2021;3\nc;cow;Bar;2021;4\n"
    write({"a.csv": f"ID;TEXT;PLACE;YEAR;PRICE\n{rows}"})
    assert "has '1250,5' in 'PRICE'" in command(*UPDATE, "a.csv")[2]
    flags = "--where", "place=Caf\u00e9", "--where", "year=2021"
    out = command("search", "--index", "index", "cat", *flags)[1]
    assert [line.split("\t")[1] for line in out.splitlines()] == ["a", "b"]


@pytest.mark.slow
def test_times_are_compared_as_in_the_library(command):
    times = {"a": "2024-01-03", "b": "2024-01-03T01:00+02:00", "c": "2024-01-03 12:00:00Z"}
    write({"a.csv": "id,text,at\n" + "".join(f"{n},cat,{at}\n" for n, at in times.items())})
    command(*UPDATE, "a.csv")
    index = SubspaceIndex.load("index")
    for typed, condition, ids in [
        ("at>=2024-01-03T00:00:00", {"gte": datetime(2024, 1, 3)}, "ac"),
        ("at<=2024-01-02", {"lte": date(2024, 1, 2)}, "b"),
        ("at=2024-01-03T13:00+01:00", datetime(2024, 1, 3, 12, tzinfo=UTC), "c"),
    ]:
        out = command("search", "--index", "index", "cat", "--where", typed)[1]
        hit_ids = sorted(line.split("\t")[1] for line in out.splitlines())
        assert hit_ids == index.ids(where={"at": condition}) == list(ids)


def test_numbers_and_dates_that_a_range_would_misread():
    odd = ["1,250.5", "1 250,5", "$12", "1.25E+03", "14/03/2023", "14.03.2023", "14 Mar 2023"]
    odd += ["2023-3-14", "2023-03-4", "14/03/2023 10:00", "2023-03-14 9:30"]
    fine = [
        "2023-03-14 09:30+02:00",
        "1250.5",
        "-3",
        "007",
        "2023-03-14",
        "1.2.3",
        "room 12",
        "12e4",
        "",
    ]
    assert list(filter(misleads_a_range, odd + fine)) == odd


@pytest.mark.slow
def test_passages_are_marked_and_selected(command, monkeypatch):
    long = "The weather was wet and cold for days.\n" * 60 + "Ann played\nthe guitar."
    write({"notes/long.md": long, "notes/a.md": "Onions are cheap.", "notes/b.md": "It is late."})
    command(*UPDATE, "notes")
    search = "search", "--index", "index"
    _, name, plain = command(*search, "guitar", "--top-k", 1, "--hybrid")[1].split("\t")
    assert (name, plain.endswith("Ann played\\nthe guitar.\n")) == ("long.md", True)
    passage = command(*search, "guitar", "--top-k", 1, "--mark")[1].split("\t")[2]
    assert passage.endswith("Ann played the [guitar].\n")
    assert len(passage) < len(long) / 2
    command(*search, "guitar onions", "--select", "--top-k", 2, "--output", "hits.parquet")
    hits = {hit["id"]: hit for hit in pq.read_table("hits.parquet").to_pylist()}
    assert {name: hit["covers"] for name, hit in hits.items()} == {
        "long.md": ["guitar"],
        "a.md": ["onions"],
    }
    assert hits["long.md"]["passage"] == long[hits["long.md"]["start"] : hits["long.md"]["end"]]
    assert "Not covered: " in command(*search, "guitar onions", "--select", "--top-k=1")[2]

    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr("sys.stdout", terminal)
    command(*search, "onions", "--top-k", 1)
    assert terminal.getvalue().split("\t")[1:] == ["a.md", "\x1b[1;34mOnions\x1b[0m are cheap.\n"]


@pytest.mark.parametrize(
    ("conditions", "where"),
    [
        (["a = x", "a==y=z"], {"a": ["x", "y=z"]}),
        (["city=Paris, TX"], {"city": ["Paris, TX", "Paris", "TX"]}),
        (["a=7", "b=007", "c=true"], {"a": ["7", "7.0", 7], "b": ["007"], "c": ["true", True]}),
        (["a>-1.5", "A<=07"], {"$and": [{"a": {"gt": -1.5}}, {"a": {"lte": 7}}]}),
        (["a=this or that"], {"a": ["this or that"]}),
        (
            ["a!=x or b<2024-01"],
            {"$and": [{"$or": [{"a": {"not": ["x"]}}, {"b": {"lt": "2024-01"}}]}]},
        ),
    ],
)
def test_conditions(conditions, where):
    assert parse_where(conditions, ["a", "b", "c", "city"]) == where


@pytest.mark.slow
def test_mistakes_are_reported_before_anything_heavy_is_loaded():
    write({"empty.csv": "id,text\n", "blank.csv": "doc_id,text\n,a b\n", "notes/a.md": "a"})
    write({"two.csv": "title,body\na b,c d\n", "hollow.csv": "id,text\n1,\n2, \n"})
    manifest = dict.fromkeys(Manifest.__annotations__) | {"format_version": 2, "fields": ["team"]}
    write({"old/subspace_index.json": json.dumps(manifest)})
    Path("notes/b.md").write_bytes("café".encode("cp1252"))
    mistakes = {
        "index --output new --file empty.csv": "has no texts",
        "index --output new --file blank.csv": "has no id",
        "index --output new --file hollow.csv": "is blank",
        "index --output new --file two.csv": "--columns",
        "index --output new --file nope": "Check the path",
        "index --output new --file notes": "'b.md'",
        "index --output new --file notes --encoding nope": "not an encoding",
        "index --output new --file two.csv --exclude a": "--exclude",
        "index --output new --file notes --add --replace": "--add",
        "index --output new": "--file, --delete, --compact or --vacuum",
        "index --output new --file notes --column text": "--column",
        "index --output new --file notes --format txt": "is a folder",
        "index --output new --file notes/a.md": "their folder",
        "index --output two.csv/new --file notes": "is a file",
        "index --output new --file notes --add --prune": "--add",
        "search --index nope q": "nope",
        "search --index old q --where year": "not a condition",
        "search --index old q --where team>1/2/2024": "2024-01-31",
        "search --index old q --where taem=hr": "Choose from ['team']",
        "search --index old --file two.csv --column nope": "no column 'nope'",
        "search --index nope q --max-tokens 9 --per-document 2": "--select",
        "search --index nope q --select --min-gain nan": "from 0 to 1",
    }
    code = (
        "import sys; from st_subspace.cli.main import main\n"
        "print({main(a.split()) for a in sys.argv[1:]}, {'torch', 'lancedb'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", code, *mistakes], capture_output=True, text=True)
    assert (done.stdout, Path("new").exists()) == ("{1} set()\n", False), done.stderr
    for expected, message in zip(mistakes.values(), done.stderr.splitlines(), strict=True):
        assert expected in message


@pytest.mark.slow
def test_the_flags_that_say_how_a_file_is_written(command):
    rows = 'Export|of today\nk1|"café\nk2|dog"\n'
    Path("a.dat").write_bytes(rows.encode("cp1252"))
    layout = "--format csv --encoding cp1252 --separator | --no-quotes --header-line 2 --no-header"
    reading = "a.dat", *layout.split(), "--column", 2, "--id-column", 1
    command(*UPDATE, *reading, "--batch-size", 1, "--device", "cpu")
    assert stored() == {"k1": '"café', "k2": 'dog"'}
    command("search", "--index", "index", "--top-k", 1, "--output", "o.jsonl", "--file", *reading)
    hits = map(json.loads, Path("o.jsonl").read_text().splitlines())
    assert [(hit["query_id"], hit["id"]) for hit in hits] == [("k1", "k1"), ("k2", "k2")]

    book = openpyxl.Workbook()
    book.active.append(["query"])
    book.create_sheet("second").append(["query"])
    book["second"].append(["dog"])
    book.save("q.xlsx")
    out = command("search", "--index", "index", "--file", "q.xlsx", "--sheet", "second")[1]
    assert out.startswith("# dog\n")


@pytest.mark.slow
def test_the_models_flags_reach_the_index(command, monkeypatch):
    from st_subspace.passages.encoder import SpanEncoder

    sizes, stream = [], SpanEncoder.stream

    def noted(self, texts, **options):
        sizes.append(options["batch_size"])
        return stream(self, texts, **options)

    monkeypatch.setattr(SpanEncoder, "stream", noted)
    write({"a.txt": "a red cat\n"})
    flags = "--layers 1 --weights uniform --directions 2 --passage-tokens 9 --batch-size 3"
    flags += " --prompt sky --query-prompt blue --dtype bfloat16 --windows"
    assert command(*UPDATE, "a.txt", *flags.split())[0] == 0
    saved = json.loads(Path("index/subspace_index.json").read_text())["encoder"]
    expected = {"layers": [1], "weights": "uniform", "directions": 2, "passage_tokens": 9}
    assert {name: saved[name] for name in expected} == expected
    assert (sorted(saved["prompts"].values()), sizes) == (["blue", "sky"], [3])
    assert "bfloat16" in Path("index/subspace_index.encoder/config.json").read_text()
    assert SubspaceIndex.load("index")._encoder.options.windows
    for call in ([*UPDATE, "a.txt"], ["search", "--index", "index", "cat"]):
        assert "cuda:99" in command(*call, "--device", "cuda:99")[2]


@pytest.mark.slow
def test_the_flags_of_a_search_reach_the_index(command, monkeypatch):
    from st_subspace.search.table import Snapshot

    write({"a.txt": "a red cat\nblue sky\na dog runs\nred sky\n"})
    command(*UPDATE, "a.txt", "--model", SAVED / "model-2")
    taken, take = [], Snapshot.scorable
    monkeypatch.setattr(Snapshot, "scorable", lambda *a: taken.append(len(a[1])) or take(*a))
    search = "search", "--index", "index", "red cat", "--top-k", 2
    plain = command(*search, "--shortlist", 2, "--exhaustive")[1]
    assert not taken
    command(*search, "--shortlist", 2)
    assert taken == [2]
    assert command(*search, "--no-hybrid")[1] != plain
    counts = [command(*search, "--select", "--min-gain", n)[1].count("\n") for n in (0.1, 1)]
    assert counts == [1, 0]


@pytest.mark.slow
def test_source_files_go_in_and_fill_a_prompt(command):
    source = "import os\n\n\ndef erase(path):\n\t# Delete the file.\n\tos.remove(path)\n"
    write({"src/a.py": source, "src/b.md": f"# Notes\n\n{RIGHT[0]}", "src/.env": "KEY=1"})
    write({"src/c.json": "{}", "src/d.JSON": "{}", "src/Makefile": "all:"})
    code, _, err = command(*UPDATE, "src", "--include", "*.py", "--include", ".env")
    assert (code, "2 .json, 1 without an extension" in err) == (0, True)
    command(*UPDATE, "src")
    assert sorted(stored()) == ["a.py", "b.md"]
    search = "search", "--index", "index", "How do I delete a file?", "--max-tokens", 40, "--prompt"
    code, out, err = command(*search, "--where", "name^=a or name=b.md", "--where", "folder!=x")
    assert (code, out[: out.index("\n")][:12], source[12:] in out) == (0, "[a.py, lines", True)
    assert "of 40 tokens" in err
    write({"src/e.yml": "# the port\nport: 80\n"})
    command(*UPDATE, "src", "--include", "*.yml")
    assert SubspaceIndex.load("index").search("port", 1)[0][0]["headings"] == []
    command(*UPDATE, "src", "--reset-patterns")
    assert list(stored()) == ["b.md"]


def test_a_missing_index_and_an_output_that_cannot_be_written(command):
    for flags in (["--vacuum"], ["--delete", 7]):
        code, _, err = command("index", "--index", "new", *flags)
        assert (code, "new" in err, Path("new").exists()) == (1, True, False)
    shutil.copytree(SAVED / "index-1", "index")
    code, _, err = command("search", "--index", "index", "cat", "--output", "hits.xlsx")
    assert (code, "cannot be written" in err) == (1, True)
