import csv
import gzip
import warnings
from datetime import date, datetime
from decimal import Decimal
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from st_subspace.files.lines import MAX_ROW_CHARACTERS
from st_subspace.files.tables import Row, Table, read_numbers
from st_subspace.files.writing import write_table
from st_subspace.texts import as_texts

USUAL = ("sentence1", "sentence2")
CLEAN = 'sentence1,sentence2,score\n"Yes, he said ""no""",NA,1.5\n"two\nlines",007,2\n'


def read(path, **options):
    table = Table(path, USUAL, **options)
    first, second = table.text_columns(None, USUAL)
    texts = [(row.text(first), row.text(second)) for row in table]
    scores = read_numbers(table, table.require("score"))
    return [(*pair, score) for pair, score in zip(texts, scores, strict=True)]


def cells_of(path, expected=("text",), **options):
    """The titles and then the rows."""
    table = Table(path, expected, **options)
    return [list(table.titles.values()), *(list(row.cells.values()) for row in table)]


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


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
        "Texts,,Values\n" + CLEAN,
        "Pairs, by hand, March\n\n" + CLEAN,
        "A title,,\n" + CLEAN.replace("sentence1,sentence2", "premise,hypothesis"),
    ],
)
@pytest.mark.filterwarnings("ignore:Took line")
def test_saved_forms_read_alike(tmp_path, content):
    (tmp_path / "a.CSV").write_text(content, newline="")
    assert read(tmp_path / "a.CSV") == [('Yes, he said "no"', "NA", 1.5), ("two\nlines", "007", 2)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"sentence1,sentence2\na,b,c\n", "Line 2 .* 3 cells"),
        ("a.csv", b'sentence1,sentence2\na,b\n"open,b\nc,d\n', "line 3 has a quotation mark"),
        ("a.csv", b"x,y,z\na,b,c\n", "`columns=`"),
        ("a.csv", b"It rained.,It was wet.\na,b\n", "`header=False`"),
        ("a.csv", b"sentence1,sentence1,sentence2\na,b,c\n", "2 columns named"),
        ("a.csv", b"sentence1,sentence2,score\na,b,high\n", "Line 2 .* Write a number"),
        ("a.csv", "sentence1,sentence2\né,b\n".encode("cp1252"), "`encoding="),
        ("a.csv", "sentence1,sentence2\n".encode("utf-16-le"), "`encoding="),
        pytest.param("a.csv", b"x" * (MAX_ROW_CHARACTERS + 1), "limit", id="long"),
        ("a.jsonl", b'{"sentence1": "a"}\n{"sentence1"\n', "Line 2 .* not JSON"),
        ("a.jsonl", b'{"sentence1": null, "sentence2": "b"}', "Line 1 .* no value"),
        ("a.jsonl", b'{"sentence1": NaN, "sentence2": "b"}', "Line 1 .* not text"),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.xlsx", b"PK", "not a whole Excel workbook"),
        ("a.xls", b"PK", "must end in"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a.csv.gz", CLEAN.encode(), "damaged"),
        pytest.param(
            "a.csv.gz", gzip.compress(b"x" * 2 * MAX_ROW_CHARACTERS, mtime=0), "limit", id="bomb"
        ),
        ("a.csv", b"He won.,\nShe lost.,5\nHe left.,6\n", "line 1 .* line 2 .* `header=False`"),
        ("a.csv", b"he won,she lost\nsentence1,sentence2\na,b\n", "line 2 .* `header_line="),
        ("a.jsonl", rb'{"sentence1": "He won \ud83d", "sentence2": "b"}', "Line 1 .* surrogate"),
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
@pytest.mark.slow
def test_whatever_a_csv_writer_saves_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([USUAL, *rows])
    table = Table(path, USUAL)
    write_table([[row.cells for row in table]], table, {}, path)
    assert [tuple(row.cells.values()) for row in Table(path, USUAL)] == rows


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("He won.,\nShe lost.,5\n", {"header": False}, "1|2/He won.|/She lost.|5"),
        ("sep=;\na;b\n", {"header": False}, "1|2/a|b"),
        ('""\na\n', {"header": False}, "1//a"),
        (",review\n0,He won\n1,She lost\n", {}, "|review/0|He won/1|She lost"),
        ("kind,body\nimage,a\ntext,b\n", {}, "kind|body/image|a/text|b"),
        ("kind,body\n\ntext,b\n", {}, "kind|body/text|b"),
        ("kind,body,\ntext,He won.,x\n", {}, "kind|body|/text|He won.|x"),
        ("text,\na,x\nb,y\n", {}, "text|/a|x/b|y"),
        ("review\na\ntext\n", {}, "review/a/text"),
        ('text\na\n""\n\nb; c\n', {}, "text/a//b; c"),
        ("a,b\nc,d\ne,f\n", {"header_line": 2}, "c|d/e|f"),
        ("Title\na,b\n", {"header_line": 2, "header": False}, "1|2/a|b"),
        ("a,b:c\nd,e:f\n", {"separator": ":"}, "a,b|c/d,e|f"),
        ('text\n"a" b\n', {"quoted": False}, 'text/"a" b'),
        ('id\ttext\n1\t"He is here."\n', {}, 'id|text/1|"He is here."'),
        ('id\ttext\n1\t"He is here."\n', {"quoted": True}, "id|text/1|He is here."),
        ('id\ttext\n1\t"a"\n2\t"5"" nail"\n', {}, 'id|text/1|a/2|5" nail'),
        ('"id"\t"text"\n1\t"a"\n', {}, "id|text/1|a"),
        ('"Go."\t"Now."\nHe\twent\n', {"header": False}, '1|2/"Go."|"Now."/He|went'),
    ],
)
def test_no_line_of_data_is_skipped(tmp_path, content, options, expected):
    (tmp_path / "a.csv").write_text(content)
    with warnings.catch_warnings(action="error"):
        assert "/".join(map("|".join, cells_of(tmp_path / "a.csv", **options))) == expected


@pytest.mark.parametrize(
    "content",
    [
        "kind,body,\nimage,he won,\ntext,she lost,x\n",
        ",body\n\ntext,he won\n\nvideo,he left\n",
        "body\nhe won\n\ntext\nhe left\n",
        "body\r\r\nhe won\r\r\ntext\r\r\nhe left\r\r\n",
    ],
)
def test_a_cell_with_a_columns_name_does_not_hide_the_rows_above(tmp_path, content):
    (tmp_path / "a.csv").write_text(content, newline="")
    with pytest.raises(ValueError, match=r"may be line 1 .* `header_line="):
        cells_of(tmp_path / "a.csv")


def test_commas_do_not_split_a_tsv_file_of_one_column(tmp_path):
    (tmp_path / "a.tsv").write_text("review\nyes, he won\nno, she lost\n")
    assert cells_of(tmp_path / "a.tsv") == [["review"], ["yes, he won"], ["no, she lost"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("他赢了\n她输了\n", "line 1 .'他赢了'. .* `header=False`"),
        ("1,he won\n2,she lost\n", "line 1 .* `header=False`"),
        ("My texts\n\ntext\nhe won\n", "line 3 .* skipped"),
    ],
)
def test_a_header_in_doubt_and_skipped_lines_are_reported(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content, "utf-8")
    with pytest.warns(UserWarning, match=message):
        Table(tmp_path / "a.csv", ["text"]).text_columns(None, ["text"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "gb18030"])
def test_a_bom_is_dropped_in_any_encoding(tmp_path, encoding):
    (tmp_path / "a.csv").write_text('\ufeff"id",text\n1,é\n', encoding)
    assert cells_of(tmp_path / "a.csv", encoding=encoding) == [["id", "text"], ["1", "é"]]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_gzipped_tables_read_alike(tmp_path, suffix):
    (clean := tmp_path / "a.csv").write_text(CLEAN)
    other = tmp_path / f"b.{suffix}"
    save_workbook(other, Pairs=cells_of(clean)) if suffix == "xlsx" else copy(clean, other)
    (tmp_path / f"c.{suffix}.GZ").write_bytes(gzip.compress(other.read_bytes(), mtime=0))
    assert read(tmp_path / f"c.{suffix}.GZ") == read(clean)


def test_excel_cells_are_text(tmp_path):
    values = [7, 7.0, 0.1 + 0.2, "007", True, "#N/A", date(2024, 3, 1), datetime(2024, 3, 1, 9, 30)]
    rows = [["id", "text"], [], *([n, value] for n, value in enumerate(values)), [8, None, "note"]]
    path = save_workbook(tmp_path / "a.xlsx", First=rows, Second=[["text"], ["b"]])
    with pytest.warns(UserWarning, match="'First', 'Second'.* `sheet=`"):
        cells = cells_of(path)
    texts = "text|7|7|0.3|007|TRUE|#N/A|2024-03-01|2024-03-01 09:30:00|"
    assert ("|".join(row[1] for row in cells), cells[-1]) == (texts, ["8", "", "note"])
    assert cells_of(path, sheet="second") == [["text"], ["b"]]
    with pytest.raises(ValueError, match="It has 'First', 'Second'"):
        Table(path, sheet="Third")


def test_excel_codes_and_long_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["First_x0020_Name", "a_x000D_b", "1.234567890123456E+15"])
    book.active["C1"].data_type = "n"
    book.save(tmp_path / "a.xlsx")
    cells = cells_of(tmp_path / "a.xlsx", header=False)[1]
    assert cells == ["First_x0020_Name", "a\rb", "1234567890123456"]


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_CELLS"])
def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"st_subspace.files.sheets.{limit}", 1000)
    with pytest.raises(ValueError, match=r"more than .*1,000"):
        Table(save_workbook(tmp_path / "a.xlsx", Wide=[["text"], {"XFD": "far"}]))


def test_a_lone_surrogate_in_python_gives_the_row():
    with pytest.raises(ValueError, match=r"Row 1 of `texts` .* surrogate '\\ud83d'"):
        as_texts(["He won 😀", "He won \ud83d"])


@given(
    rows=st.lists(
        st.lists(st.text('ab ,;"\n', min_size=1).map("x{}".format), min_size=2, max_size=2),
        min_size=1,
        max_size=5,
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    header=st.booleans(),
)
def test_a_tsv_file_that_a_writer_quoted_comes_back(tmp_path_factory, rows, quoting, header):
    path = tmp_path_factory.mktemp("tsv") / "a.tsv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t", quoting=quoting).writerows([USUAL] * header + rows)
    assert cells_of(path, USUAL, header=header, separator="\t")[1:] == rows


def with_row(path, cells, calculated=True):
    """A workbook whose second row has this XML."""
    with ZipFile(save_workbook(path, Rows=[["text"]], Other=[["=1+1"]])) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace("</sheetData>", f'<row r="2">{cells}</row></sheetData>')
    if calculated:
        parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace('fullCalcOnLoad="1"', "")
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "cell",
    ["><f>B1</f><v/>", "><f>B1</f>", 't="str"><f>B1</f>', "><f>B1</f><v>0</v>", '><f si="0"/>'],
)
def test_a_formula_without_a_saved_value_is_refused(tmp_path, cell):
    path = with_row(tmp_path / "a.xlsx", f'<c r="A2" {cell}</c>', calculated=False)
    with pytest.raises(ValueError, match=r"Cell A2 of the sheet 'Rows' .* recalculate and save"):
        Table(path, sheet="Rows")


def test_a_formula_gives_its_saved_value_even_an_empty_one(tmp_path):
    cells = (
        '<c t="str"><f>B1</f><v></v></c><c><f>B1</f><v>0</v></c><c t="str"><f>B1</f><v>a</v></c>'
    )
    path = with_row(tmp_path / "a.xlsx", cells)
    assert cells_of(path, sheet="Rows", header_line=1)[1] == ["", "0", "a"]
    path = save_workbook(path, Rows=[["=TODAY()"], ["text"], ["a"]])
    assert cells_of(path, header_line=2) == [["text"], ["a"]]


def test_formulas_that_all_give_zero_are_read_if_they_were_calculated(tmp_path):
    path = with_row(tmp_path / "a.xlsx", "<c><f>B1</f><v>0</v></c>")
    assert cells_of(path, sheet="Rows") == [["text"], ["0"]]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("rows", [[["text"], [" "], [], ["a"]], [["text"], [" "], ["a", "b"]]])
def test_a_sheets_length_is_the_number_of_its_rows(tmp_path, rows, header):
    table = Table(save_workbook(tmp_path / "a.xlsx", Rows=rows), ["text"], header=header)
    assert table.length == len(list(table))


def test_oversized_rows_of_a_sheet_or_a_csv_file_are_refused(tmp_path):
    def cell(length):
        return f'<c t="inlineStr"><is><t>{"x" * length}</t></is></c>'

    half = MAX_ROW_CHARACTERS // 2 + 1
    for cells, message in [
        (cell(2 * half), "Row 2 .* limit of 10,000,000"),
        (cell(half) * 2, "Row 2 .* limit of 10,000,000"),
        ("<c/>" * 20_001, "Row 2 .* limit of 20,000 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            Table(with_row(tmp_path / "a.xlsx", cells), sheet="Rows")
    for row, message in [
        ("," * 20_000, "20,000 columns"),
        (f'"{"x" * half}\n",' * 2, "10,000,000"),
    ]:
        (tmp_path / "a.csv").write_text(f"text,id\na,1\n{row}\n")
        with pytest.raises(ValueError, match=f"ine 3 .* limit of {message}"):
            Table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        (pa.string(), lambda n: "é" * n),
        (pa.string_view(), lambda n: "x" * n),
        (pa.dictionary(pa.int8(), pa.string()), lambda n: "x" * n),
        (pa.json_(), lambda n: "1" * n),
        (pa.list_(pa.string()), lambda n: [""] * n),
        (pa.list_(pa.null()), lambda n: [None] * n),
        (pa.list_(pa.struct({"a": pa.string()})), lambda n: [None, {"a": "x" * (n - 2)}]),
        (pa.map_(pa.string(), pa.string()), lambda n: [("a", "x" * (n - 2))]),
    ],
)
def test_a_parquet_cell_may_reach_the_limit_and_not_pass_it(tmp_path, monkeypatch, kind, cell):
    monkeypatch.setattr("st_subspace.files.arrow.MAX_ROW_CHARACTERS", 1000)
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"a": pa.array([cell(5), None] * 20 + [cell(1000)], kind)}), path)
    assert Table(path).length == 41
    pq.write_table(pa.table({"a": pa.array([cell(5), None] * 20 + [cell(1001)], kind)}), path, 30)
    with pytest.raises(ValueError, match=r"row 41 .* 'a' is longer than the limit"):
        Table(path)
    pq.write_table(pa.table({"a": pa.array([cell(6000)], kind)}), path)
    with pytest.raises(ValueError, match=r"A cell in 'a.* longer than the limit"):
        Table(path)


def numbers(cells, **options):
    rows = [Row(f"Line {n}", {"score": cell}) for n, cell in enumerate(cells, 1)]
    return read_numbers(rows, "score", **options)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,250", "15.5", "-1,000,000.5"], [1250, 15.5, -1000000.5]),
        (["1,250", "15,5", "1.250"], [1.25, 15.5, 1250]),
        (["1,250", "0,500"], [1.25, 0.5]),
        (["1.250", "3", "1e-3"], [1.25, 3, 0.001]),
        (["1,5", "2.5"], [1.5, 2.5]),
        ([Decimal("1.250"), "1,5"], [1.25, 1.5]),
    ],
)
def test_a_column_tells_its_decimal_mark(cells, expected):
    assert numbers(cells) == expected


@pytest.mark.parametrize(
    ("cells", "from_sheet"),
    [(["1,250", "3"], False), (["1,250", "1,5", "2.5"], False), (["1.250", "1,5"], True)],
)
def test_a_number_that_its_column_does_not_explain_is_refused(cells, from_sheet):
    with pytest.raises(ValueError, match=r"Line 1 .* may be 1.25 or 1250"):
        numbers(cells, from_sheet=from_sheet)
