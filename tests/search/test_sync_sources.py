"""What `SubspaceIndex.sync` stores when files, folders and sheets change or share an index."""

import gzip
import json
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest

from st_subspace import SubspaceIndex
from tests.search.small import SAVED


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(tiny):
    """Return a function that builds the index from its first source."""
    return lambda path, **options: SubspaceIndex.from_path(tiny, path, "index", **options)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8", newline="")


def texts(index):
    by_id = {document["id"]: document["text"] for document in index.get(index.ids())}
    assert len(by_id) == len(index)
    return by_id


def counts(synced):
    return synced.added, synced.changed, synced.unchanged, synced.deleted


def on_disk():
    return {path: path.read_bytes() for path in Path("index").rglob("*") if path.is_file()}


def assert_refused(index, path, remedy="`prefix=.*`replace=", **options):
    """Check that syncing raises an error that names the `remedy`, and changes no file."""
    before = on_disk()
    with pytest.raises(ValueError, match=remedy):
        index.sync(path, **options)
    assert on_disk() == before


def test_a_folder_is_kept_in_step(start):
    write({"a.md": "cat", "sub/b.TXT": "dog", "sub/c.md": "cow", "blank.md": "\n"})
    write({".hidden.md": "x", ".git/d.txt": "x", "more.csv": "id,text\nfaq,hen\n"})
    with pytest.warns(UserWarning, match="1 .csv"):
        index = start(".")
    index.sync("more.csv")
    write({"a.md": "fox", "d.md": "owl"})
    for name in ("sub/c.md", "more.csv"):
        Path(name).unlink()
    with pytest.warns(UserWarning, match="`prune=True`"):
        synced = index.sync(".", prune=False)
    assert (counts(synced), synced.kept) == ((1, 1, 1, 0), ("sub/c.md",))
    assert counts(index.sync(Path.cwd())) == (0, 0, 3, 1)
    assert texts(index) == {"a.md": "fox", "sub/b.TXT": "dog", "d.md": "owl", "faq": "hen"}
    assert index.ids(where={"folder": "sub"}) == ["sub/b.TXT"]


def test_a_folder_does_not_replace_the_files_of_another(start):
    write({"first/a.md": "cat", "first/b.md": "dog", "second/a.md": "cow"})
    index = start("first")
    assert_refused(index, "second")
    index.sync("second", prefix="second/")
    Path("first").rename("moved")
    Path("moved/b.md").unlink()
    assert index.sync("moved", moved_from="first").deleted == 1
    assert texts(index) == {"a.md": "cat", "second/a.md": "cow"}
    Path("moved/a.md").unlink()
    assert_refused(index, "moved", remedy="`prune=True`")
    index.sync("moved", prune=True)
    assert texts(index) == {"second/a.md": "cow"}


def test_a_table_does_not_replace_the_documents_of_another(start):
    write({"a/faq.csv": "id,text\n1,cat\n2,dog\n1,cat\n", "b/faq.csv": "id,text\n3,cow\n2,hen\n"})
    index = start("a/faq.csv")
    assert_refused(index, "b/faq.csv")
    write({"a/faq.csv": "id,text\n1,cat\n2,fox\n"})
    assert counts(index.sync("b/../a/faq.csv")) == (0, 1, 1, 0)
    assert counts(index.sync("b/faq.csv", replace=True)) == (1, 1, 0, 0)
    assert_refused(index, "a/faq.csv")
    assert texts(index) == {"1": "cat", "2": "hen", "3": "cow"}


def test_documents_added_in_python_are_kept(start):
    write({"a.csv": "id,text\n1,cat\n2,dog\n", "b.csv": "id,text\nextra,hen\n"})
    index = start("a.csv")
    with pytest.warns(UserWarning, match="more than once"):
        index.add({"extra": "cow", "2": "fox"})
    assert_refused(index, "b.csv")
    assert_refused(index, "a.csv")  # its id 2 now belongs to another document too
    write({"a.csv": "id,text\n1,cat\n"})
    with pytest.warns(UserWarning, match="'2'"):
        assert index.sync("a.csv", prune=True).deleted == 0
    assert [document["text"] for document in index.get(["extra", "2"])] == ["cow", "dog", "fox"]


def test_each_sheet_is_a_source(start):
    book = openpyxl.Workbook()
    for title, row in {"faq": ["a", "hen"], "shop": ["a", "fox"], "news": ["b", "owl"]}.items():
        book.create_sheet(title).append(["id", "text"])
        book[title].append(row)
    book.save("book.xlsx")
    index = start("book.xlsx", sheet="faq")
    assert_refused(index, "book.xlsx", sheet="shop")
    index.sync("book.xlsx", sheet="news", prune=True)
    book["faq"]["B2"] = "bee"
    book.save("book.xlsx")
    assert index.sync("book.xlsx", sheet="faq").changed == 1
    assert texts(index) == {"a": "bee", "b": "owl"}


def test_links_that_lead_away_are_skipped_and_named(start):
    write({"notes/a.md": "cat", "notes/.env": "key", "notes/drafts/b.md": "dog"})
    write({"notes-2/secret.md": "secret"})
    links = {"file.md": "../notes-2/secret.md", "folder": "../notes-2", "chain.md": "file.md"}
    links |= {"through.md": "folder/secret.md", "key.md": ".env", "draft.md": "drafts/b.md"}
    for name, target in (links | {"same.md": "../notes/a.md"}).items():
        Path("notes", name).symlink_to(target)
    Path("alias").symlink_to("notes")
    with pytest.warns(UserWarning, match="link") as caught:
        assert texts(start("alias", exclude="drafts")) == {"a.md": "cat", "same.md": "cat"}
    assert [name for name in links if repr(name) not in str(caught[0].message)] == []


@pytest.mark.slow
def test_one_error_lists_the_files_that_cannot_be_read(start):
    write({"notes/good.md": "\ufeffcafé\r\n", "notes/old/fine.txt": "dog"})
    bad = {"a [1].md": "é".encode("cp1252"), "old/b.txt": "hi".encode("utf-16-le")}
    bad |= {"cut.md.gz": gzip.compress(b"cat")[:-4]}
    bad |= {"huge.txt.gz": gzip.compress(b"a short line\n" * 100_000) * 2500}  # 3 GB
    locks = dict.fromkeys(["~$good.md", ".~lock.good.md#", ".#good.md"], b"\xff\0")
    for name, content in (bad | locks).items():
        Path("notes", name).write_bytes(content)
    with pytest.raises(ValueError, match="`exclude=`") as raised:
        start("notes")
    message = str(raised.value)
    assert {name for name in bad | locks if repr(name) in message} == set(bad)
    assert ("10,000,000" in message, "`encoding=" in message) == (True, False)
    advised = shlex.split(message.rpartition("such as")[2].removesuffix("."))
    assert texts(start("notes", exclude=[*advised, "./old/", "*.gz"])) == {"good.md": "café\r\n"}


def test_a_pattern_that_excludes_nothing_is_reported(start):
    write({"notes/a.md": "cat", "notes/old/a.md": "dog"})
    with pytest.warns(UserWarning, match="'notes/a.md'"):
        assert texts(start("notes", exclude=["old/*.md", "notes/a.md"])) == {"a.md": "cat"}


def test_a_folder_remembers_what_it_excludes(start):
    write({"notes/a.md": "cat", "notes/drafts/b.md": "dog", "notes/c.rst": "cow"})
    index = start("notes", exclude="drafts")
    assert index.sync("notes", exclude="*.rst").excluded == ("drafts", "*.rst")
    Path("notes").rename("moved")
    assert index.sync("moved", moved_from="notes").added == 0
    assert index.sync("moved").added == 0
    index.sync("moved", reset_patterns=True, exclude="c.rst")
    assert texts(index) == {"a.md": "cat", "drafts/b.md": "dog"}


def test_rows_without_ids_are_known_by_their_text(start):
    write({"a.txt": "cat\ndog\ncat\nbird\n"})
    index = start("a.txt")
    write({"a.txt": "fish\ncat\ncat\nbird\n", "b.txt": "bird\nhorse\n"})
    assert_refused(index, "a.txt", remedy="`prune=True`.*`prune=False`")
    with pytest.warns(UserWarning, match="`prune=True`"):
        assert counts(index.sync("a.txt", prune=False)) == (1, 0, 3, 0)
    assert counts(index.sync("b.txt")) == (1, 0, 1, 0)
    assert index.sync("a.txt", prune=True).deleted == 1
    assert texts(index) == {0: "cat", 2: "cat", 3: "bird", 4: "fish", 5: "horse"}
    index.delete([5])
    write({"b.txt": "cow\n"})
    index.sync("b.txt")
    assert list(texts(index).items())[-2:] == [(4, "fish"), (6, "cow")]


def test_an_index_of_format_1_gets_no_copies():
    index = SubspaceIndex.load(shutil.copytree(SAVED / "index-1", "index"))
    before = texts(index)
    write({"a.jsonl": "\n".join(json.dumps({"text": text}) for text in before.values())})
    assert index.sync("a.jsonl").added == 0
    assert texts(index) == before


def test_the_last_row_of_a_repeated_id_is_kept_on_request(start):
    rows = [(7, "old"), ("007", "bond"), ("8", "eight"), (7, "new"), (9, "nine")]
    write({"a.jsonl": "\n".join(json.dumps({"id": name, "text": text}) for name, text in rows)})
    with pytest.raises(ValueError, match=r"\b7\b.*`replace=True`"):
        start("a.jsonl")
    assert not Path("index").exists()
    index = start("a.jsonl", replace=True)
    assert texts(index) == {7: "new", "007": "bond", "8": "eight", 9: "nine"}
    assert counts(index.sync("a.jsonl", replace=True)) == (0, 0, 4, 0)
    index.delete([7, "8"])
    assert counts(index.sync("a.jsonl", ids=False, prune=True)) == (3, 2, 0, 0)
    assert sorted(texts(index).values()) == sorted(text for _, text in rows)
