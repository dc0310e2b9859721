import pyarrow.parquet as pq
import pytest

from tests.samples import LEFT, RIGHT


def test_index_add_and_search(command, tmp_path):
    table, lines, queries = (tmp_path / name for name in ("docs.csv", "more.txt", "queries.csv"))
    rows = "".join(f"00{n};{text}\r\n" for n, text in enumerate(RIGHT[:4]))
    table.write_text(f"\ufeffMy documents;\r\n\r\nID;Body\r\n{rows};\r\n", "utf-8", newline="")
    lines.write_text(f"{RIGHT[4]}\n\nNA\n")
    queries.write_text(f"Query ID,Query\nq1,{LEFT[1]}\nq2,{LEFT[4]}\n")
    folder = tmp_path / "index"
    assert "holds 4 documents" in command("index", "--file", table, "--output", folder)[2]
    assert "Pass --add" in command("index", "--file", lines, "--output", folder)[2]
    add = "index", "--file", lines, "--output", folder, "--add"
    assert "different encoder" in command(*add, "--layers", "2")[2]
    assert "holds 6 documents" in command(*add)[2]
    out = command("search", "--index", folder, LEFT[0], "--top-k", 1)[1]
    assert out.split("\t")[1:] == ["000", RIGHT[0] + "\n"]
    assert (
        "would replace"
        in command("search", "--index", folder, "--file", queries, "--output", queries)[2]
    )
    output = tmp_path / "hits.parquet"
    command("search", "--index", folder, "--file", queries, "--top-k", 1, "--output", output)
    hits = pq.read_table(output).to_pydict()
    assert (hits["query_id"], hits["id"], hits["rank"]) == (["q1", "q2"], ["001", "4"], [1, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n", "has no texts"),
        ("doc_id,text\n,a b\n", "has no id"),
        ("title,body\na b,c d\n", "--columns"),
    ],
)
def test_an_unusable_file_leaves_no_folder(command, tmp_path, content, message):
    (tmp_path / "docs.csv").write_text(content)
    code, _, err = command("index", "--file", tmp_path / "docs.csv", "--output", tmp_path / "index")
    assert (code, message in err, (tmp_path / "index").exists()) == (1, True, False)
