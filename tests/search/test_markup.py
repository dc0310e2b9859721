import pytest

from st_subspace import Spans, SubspaceIndex
from st_subspace.search.file_names import markup_by_name

TEXT = "# red\n\na red cat runs."


def headings(index):
    return {hit["id"]: hit["headings"] for hit in index.search("red cat", 20)[0]}


@pytest.mark.slow
def test_a_files_name_chooses_its_parser(tiny, tmp_path, command):
    files = {"a.md": TEXT, "b.yaml": TEXT, "c.unheard": TEXT, "d.txt": "red\n^^^^\n\na cat."}
    (tmp_path / "notes").mkdir()
    for name, text in files.items():
        (tmp_path / "notes" / name).write_text(text)
    index = SubspaceIndex.from_path(tiny, tmp_path / "notes", tmp_path / "index", include="*")
    assert headings(index) == {"a.md": ["red"], "b.yaml": [], "c.unheard": [], "d.txt": ["red"]}
    assert index.sync(tmp_path / "notes").unchanged == 4
    assert index.sync(tmp_path / "notes", markup="rst").changed == 4
    command("index", "--file", tmp_path / "notes", "--output", index.folder, "--markup", "text")
    assert not any(headings(index).values())


@pytest.mark.slow
def test_an_argument_an_id_or_metadata_chooses_it_and_it_lasts(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, {"plain": TEXT, "a.toml": TEXT}, tmp_path)
    index.add({"given": TEXT}, markup="code")
    index.add({"loaded": TEXT}, metadata=[{"source": "deploy/app.yml"}])
    index.add({"spans": TEXT}, spans=tiny.encode_spans([TEXT], markup="code"))
    expected = {"plain": ["red"], "a.toml": [], "given": [], "loaded": [], "spans": []}
    assert headings(index) == expected
    index.compact()
    assert headings(index) == expected
    with pytest.raises(ValueError, match="no markup 'wiki'"):
        index.add({"wrong": TEXT}, markup="wiki")


def test_spans_without_pooled_vectors_are_encoded_again_for_a_new_index(tiny, tmp_path):
    old = Spans(document.without_pooled() for document in tiny.encode_spans([TEXT]).documents)
    index = SubspaceIndex.build(tiny, [TEXT], tmp_path, spans=old)
    (hit,) = index.search("blue cat", hybrid=False)[0]
    assert hit["score"] == pytest.approx(tiny.rank("blue cat", [TEXT])[0]["score"], abs=1e-3)


@pytest.mark.parametrize("field", ["path", "source"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.json", TEXT, None),
        ("a.JSONL.gz", "[1] Smith wrote about cats.", None),
        ("a.json", '"Hello," she said.', None),
        ("a.xml", TEXT, None),
        ("a.xml", "<https://example.org> has more.", None),
        ("a.json", '\ufeff {"a": 1}', "code"),
        ("a.json", "[1,\n 2]", "code"),
        ("a.json", '  "name": "cut from a file",\n  "size"', "code"),
        ("a.jsonl", "[1, 2]\n[3, 4]\n", "code"),
        ("a.xml", '<?xml version="1.0"?>\n<a/>', "code"),
        ("a.xml", "<item>cut from a file", "code"),
        ("a.yaml", TEXT, "code"),
    ],
)
def test_a_data_files_name_counts_only_for_text_in_its_format(field, name, text, expected):
    assert markup_by_name(text, {field: name}) == expected
    assert markup_by_name(text, {field: name}, name) == expected


def test_prose_from_a_data_file_keeps_its_headings(tiny, tmp_path):
    documents = {"loaded": TEXT, "raw": '{"a": 1}\n\n' + TEXT, "id.json": TEXT}
    metadata = [{"source": "pages.json"}, {"source": "pages.json"}, {}]
    index = SubspaceIndex.build(tiny, documents, tmp_path, metadata=metadata)
    assert headings(index) == {"loaded": ["red"], "raw": [], "id.json": []}
    assert index.upsert(documents, metadata=metadata).unchanged == 3
