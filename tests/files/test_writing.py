import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from st_subspace.files.arrow import take, with_cells
from st_subspace.files.tables import Table
from st_subspace.files.writing import write_arrow, write_rows, write_table


def categories(count, index):
    return pa.table({"a": pa.array(map(str, range(count)), pa.dictionary(index, pa.string()))})


@pytest.mark.parametrize("content", ['a\tb\n1\t"say ""x"""\n', 'text\n""\nx\n', 'a\tb\n1\t"x"\n'])
def test_a_tsv_file_keeps_its_way_of_quoting(tmp_path, content):
    (path := tmp_path / "a.tsv").write_text(content)
    table = Table(path)
    write_table([[row.cells for row in table]], table, {}, path)
    assert path.read_text() == content


@pytest.mark.filterwarnings("ignore:Took")
def test_a_file_that_is_rewritten_in_place_keeps_its_title(tmp_path):
    (path := tmp_path / "a.csv").write_text(content := "My rows\n\nid,text\n1,a\n")
    table = Table(path, ["text"])
    write_table([[row.cells for row in table]], table, {}, path)
    assert path.read_text() == content


def test_text_output_keeps_nanoseconds_and_refuses_bytes(tmp_path):
    path, target = tmp_path / "a.parquet", tmp_path / "b.csv"
    pq.write_table(table := pa.table({"at": pa.array([1], pa.time64("ns"))}), path)
    write_arrow([table], Table(path), {}, target)
    assert target.read_text() == "at\n00:00:00.000000001\n"
    pq.write_table(table := pa.table({"image": [b"\xff"]}), path)
    with pytest.raises(ValueError, match="'image' holds bytes"):
        write_arrow([table], Table(path), {}, target)


def test_a_category_may_outgrow_its_index_late(tmp_path):
    parts = [categories(3, pa.int8()), categories(300, pa.int32()), categories(2, pa.int8())]
    path = tmp_path / "a.parquet"
    pq.write_table(parts[0], path)
    write_arrow(parts, Table(path), {}, path)
    assert pq.read_table(path).to_pylist() == [row for part in parts for row in part.to_pylist()]
    assert list(tmp_path.iterdir()) == [path]


def test_changed_cells_keep_the_order_of_categories():
    old = pa.DictionaryArray.from_arrays(
        pa.array([2, None, 0], pa.int8()), list("lmh"), ordered=True
    )
    new = with_cells(pa.chunked_array([old]), {0: "x"})
    assert (new.type, new.to_pylist()) == (old.type, ["x", None, "l"])
    assert new.dictionary.to_pylist() == list("lmhx")


VIEW, LONG = pa.string_view(), "x" * 200


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([LONG, None], VIEW),
        pa.array([[LONG], None], pa.list_(VIEW)),
        pa.array([[LONG], None], pa.list_(VIEW, 1)),
        pa.array([{"a": [LONG], "b": 1}, None], pa.struct({"a": pa.list_(VIEW), "b": pa.int8()})),
        pa.array([[("a", LONG)], None], pa.map_(VIEW, VIEW)),
        pa.array([f'"{LONG}"', None], pa.json_(VIEW)),
    ],
    ids=lambda cells: str(cells.type),
)
def test_rows_are_taken_from_views_at_any_depth(cells):
    taken = take(pa.chunked_array([cells]), [0, 1] * 100)
    assert (taken.type, taken.to_pylist()) == (cells.type, cells.to_pylist() * 100)
    assert sum(len(chunk.buffers()) for chunk in taken.chunks) < 20  # not one for each row


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(tmp_path, suffix, separator):
    live = ['=HYPERLINK("a","b")', "+A1", "-1+2", "@SUM(1)", "\t=1", "\r=1", " =1", "\uff1d1"]
    safe = ["-1.5", "+7", "-1e-3", "-", "a=b", "'=1", -2.5, float("-inf")]
    path = tmp_path / f"a.{suffix}"
    write_rows([[{"=a": cell} for cell in live + safe]], {"=a": pa.string()}, path)
    with path.open(newline="", encoding="utf-8") as file:
        found = [cell for (cell,) in csv.reader(file, delimiter=separator)]
    assert found == ["'=a", *(f"'{cell}" for cell in live), *map(str, safe)]


def test_bytes_inside_a_cell_are_refused_too(tmp_path):
    pq.write_table(table := pa.table({"image": [{"bytes": b"\xff"}]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"holds bytes.* \.parquet"):
        write_arrow([table], Table(tmp_path / "a.parquet"), {}, tmp_path / "b.jsonl")
