import csv
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from st_subspace.files.lines import MAX_ROW_CHARACTERS
from st_subspace.files.tables import Table
from st_subspace.files.writing import write_table

USUAL = ("sentence1", "sentence2")
CLEAN = 'sentence1,sentence2,score\n"Yes, he said ""no""",NA,1.5\n"two\nlines",007,2\n'


def read(path, **options):
    table = Table(path, USUAL, **options)
    first, second = table.text_columns(None, USUAL)
    return [
        (row.text(first), row.text(second), row.number(table.require("score"))) for row in table
    ]


def copy(source, target):
    table = Table(source)
    write_table(([row.cells for row in rows] for rows in table.batches(2)), table, {}, target)
    return target


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        'sentence1;sentence2;score\r\n"Yes, he said ""no""";NA;1,5\r\n"two\nlines";007;2\r\n',
        'sentence1\tsentence2\tscore\nYes, he said "no"\tNA\t1.5\n"two\nlines"\t007\t2',
        'sentence1, sentence2, score\n"Yes, he said ""no""", NA, 1.5\n"two\nlines", 007, 2\n',
        CLEAN.replace("sentence1,sentence2,score", "Sentence 1,SENTENCE2,Score "),
        CLEAN.replace("1.5\n", "1.5\n\n,,\n"),
        "My pairs; March\n\n" + CLEAN,
        "My pairs,,\nExported,today,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        "A title,,\n" + CLEAN.replace("sentence1,sentence2", "premise,hypothesis"),
    ],
)
def test_saved_forms_read_alike(tmp_path, content):
    (tmp_path / "a.CSV").write_text(content, newline="")
    assert read(tmp_path / "a.CSV") == [('Yes, he said "no"', "NA", 1.5), ("two\nlines", "007", 2)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"sentence1,sentence2\na,b,c\n", "Line 2 .* 3 cells"),
        ("a.csv", b'sentence1,sentence2\na,b\n"open,b\nc,d\n', "line 3 has a quotation mark"),
        ("a.csv", b"x,y,z\na,b,c\n", "--columns"),
        ("a.csv", b"It rained.,It was wet.\na,b\n", "--no-header"),
        ("a.csv", b"sentence1,sentence1,sentence2\na,b,c\n", "2 columns named"),
        ("a.csv", b"sentence1,sentence2,score\na,b,high\n", "Line 2 .* Write a number"),
        ("a.csv", "sentence1,sentence2\né,b\n".encode("cp1252"), "--encoding"),
        ("a.csv", "sentence1,sentence2\n".encode("utf-16-le"), "--encoding"),
        pytest.param("a.csv", b"x" * (MAX_ROW_CHARACTERS + 1), "limit", id="long"),
        ("a.jsonl", b'{"sentence1": "a"}\n{"sentence1"\n', "Line 2 .* not JSON"),
        ("a.jsonl", b'{"sentence1": null, "sentence2": "b"}', "Line 1 .* no value"),
        ("a.jsonl", b'{"sentence1": NaN, "sentence2": "b"}', "Line 1 .* not text"),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.xlsx", b"PK", "must end in"),
    ],
)
def test_messages_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.tsv", 'a\tb\n"Hello\tHi\nfoo\tbaz\nbye"\tBye\n'),
        ("a.csv", 'id;text;text\n007;=1+1;"a;b"\n1,50; x ;NA\n'),
        ("a.tsv", 'a\tb\n"Go," he said\t5" nail\n"unclosed\tx\n'),
        ("a.jsonl", '{"n": 1.10, "big": 123456789012345678901, "in": {"é": [null]}}\n{"x": 1}\n'),
    ],
)
def test_text_files_pass_through_unchanged(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert copy(tmp_path / name, tmp_path / f"out-{name}").read_text() == content


def test_parquet_types_pass_through(tmp_path):
    columns = {
        "time": pa.array([1, None, 3], pa.timestamp("ns", "UTC")),
        "label": pa.array(["a", "b", "a"]).dictionary_encode(),
        "nested": pa.array([[{"x": 1}], [], None]),
        "price": pa.array([Decimal("1.10"), None, Decimal("2.00")]),
        "small": pa.array([0.1, 2, 3], pa.float32()),
    }
    pq.write_table(pa.table(columns, metadata={"note": "kept"}), tmp_path / "a.parquet")
    before, after = map(
        pq.read_table,
        [tmp_path / "a.parquet", copy(tmp_path / "a.parquet", tmp_path / "b.parquet")],
    )
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.to_pylist() == before.to_pylist()


def test_parquet_types_are_inferred_from_all_rows(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n": 1}\n' * 2000 + '{"n": 1.5, "late": "x"}\n')
    rows = pq.read_table(copy(tmp_path / "a.jsonl", tmp_path / "a.parquet")).to_pylist()
    assert (rows[0], rows[-1]) == ({"n": 1, "late": None}, {"n": 1.5, "late": "x"})


@given(
    rows=st.lists(st.tuples(*[st.text('ab ,;|\t\r\n"').map("{}x".format)] * 2), max_size=5),
    separator=st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_saves_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([USUAL, *rows])
    table = Table(path, USUAL)
    write_table([[row.cells for row in table]], table, {}, path)
    assert [tuple(row.cells.values()) for row in Table(path, USUAL)] == rows
