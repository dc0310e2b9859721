import pytest

from st_subspace import SubspaceIndex
from st_subspace.search import sync
from st_subspace.search.feed import Feed
from st_subspace.search.sync import Synced
from tests.search.small import contents


@pytest.fixture
def index(tiny, tmp_path):
    return SubspaceIndex.build(tiny, ["red cat"], tmp_path / "index")


def test_the_record_says_what_happened_to_a_folder(index, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    for name in ("a.md", "b.md", "c.md", "draft.md", "x.png"):
        (notes / name).write_text("a dog")
    with pytest.warns(UserWarning, match="1 .png"):
        assert index.sync(notes, exclude="draft.md") == Synced(
            3, 0, 0, 0, (), ("x.png",), (), ("draft.md",)
        )
    (notes / "a.md").write_text("blue sky")
    for name in ("b.md", "x.png"):
        (notes / name).unlink()
    with pytest.warns(UserWarning, match="`prune=True`"):
        assert index.sync(notes, prune=False) == Synced(
            0, 1, 1, 0, ("b.md",), (), (), ("draft.md",)
        )
    assert index.sync(str(notes)).deleted == 1
    assert index.ids() == [0, "c.md", "a.md"]


def test_a_line_does_not_take_over_a_document_from_python(index, tmp_path):
    (lines := tmp_path / "lines.txt").write_text("red cat\nblue sky\n")
    assert index.sync(lines).added == 1
    lines.write_text("blue sky\n")
    assert index.sync(lines, prune=True).deleted == 0
    assert contents(index)[0] == (0, "red cat", {})


@pytest.mark.slow
def test_each_column_is_a_source(index, tmp_path):
    (faq := tmp_path / "faq.csv").write_text("id,question,answer\nk,a dog,blue sky\n")
    index.sync(faq, column="question")
    with pytest.raises(ValueError, match=r"another column.*`prefix=.*`replace=True`"):
        index.sync(faq, column="answer")
    index.sync(faq, column="answer", prefix="a/", prune=True)
    assert index.sync(faq, column="question", prune=True).unchanged == 1
    assert [found["text"] for found in index.get(["k", "a/k"])] == ["a dog", "blue sky"]
    faq.write_text("question,answer\ncat,sky\n")
    index.sync(faq, column="question", prune=True)
    assert index.sync(faq, column="answer", prune=True).deleted == 1  # a/k, and not the question
    assert [text for _, text, _ in contents(index)] == ["red cat", "cat", "sky"]


def test_no_other_writer_comes_between_the_check_and_the_write(index, tmp_path, monkeypatch):
    (table := tmp_path / "a.csv").write_text("id,text\nk,a dog\n")
    plan, refusals = sync._plan, []
    monkeypatch.setattr("st_subspace.search.folder.WRITER_WAIT", 0.01)

    def interrupted(*arguments):
        with pytest.raises(BlockingIOError) as refusal:
            index.add({"k": "sky"})
        refusals.append(refusal)
        return plan(*arguments)

    monkeypatch.setattr(sync, "_plan", interrupted)
    assert (index.sync(table).added, len(refusals)) == (1, 1)


def test_an_index_starts_from_a_path(tiny, tmp_path):
    (table := tmp_path / "a.csv").write_text("id,text\nk,a dog\n")
    folder = tmp_path / "index"
    with pytest.raises(ValueError, match="no column"):
        SubspaceIndex.from_path("no model", table, folder, column="answer")
    with pytest.raises(TypeError, match="'colum'"):
        SubspaceIndex.from_path("no model", table, folder, colum="text")
    assert not folder.exists()
    index = SubspaceIndex.from_path(tiny, table, folder, prefix="a/")
    assert index.ids() == ["a/k"]
    assert index.sync(table, prefix="a/").unchanged == 1
    with pytest.raises(ValueError, match="other options"):
        index.sync(Feed(table, folder), prefix="a/")
