import json
import shutil

import pytest

from st_subspace import SubspaceIndex
from tests.search.small import contents


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for name in "a.md", "b.md", "draft.md":
        (folder / name).write_text("a dog")
    return folder


def moved(index, target, *, has_record=True):
    """Move an index. Earlier releases did not record the absolute paths of its sources."""
    target.parent.mkdir(exist_ok=True)
    index.folder.rename(target)
    if not has_record:
        path = target / "subspace_index.json"
        manifest = json.loads(path.read_text())
        del manifest["sources"]
        path.write_text(json.dumps(manifest))
    return SubspaceIndex.load(target)


@pytest.mark.parametrize(("has_record", "replace"), [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize("exclude", [(), "draft.md"])
@pytest.mark.slow
def test_a_moved_index_knows_its_folder(tiny, notes, tmp_path, has_record, replace, exclude):
    index = SubspaceIndex.from_path(tiny, notes, tmp_path / "index", exclude=exclude)
    (other := tmp_path / "other.csv").write_text("id,text\nk,blue sky\n")
    index.sync(other)
    index = moved(index, tmp_path / "deeper" / "index", has_record=has_record)
    (notes / "b.md").unlink()
    assert index.sync(notes, replace=replace).deleted == 1
    assert set(index.ids()) == {"a.md", "draft.md", "k"} - {exclude}


def test_a_move_does_not_mix_two_folders_of_one_name(tiny, notes, tmp_path):
    (twin := tmp_path / "deeper" / "notes").mkdir(parents=True)
    (twin / "c.md").write_text("red cat")
    index = SubspaceIndex.from_path(tiny, notes, tmp_path / "index")
    index.sync(twin)
    index = moved(index, tmp_path / "deeper" / "index")
    assert [index.sync(folder).deleted for folder in (twin, notes, twin)] == [0, 0, 0]
    assert len(index) == 4


def test_replace_asks_about_the_rest_of_a_folder_that_is_gone(tiny, notes, tmp_path):
    index = SubspaceIndex.from_path(tiny, notes, tmp_path / "index")
    copy = shutil.copytree(notes, tmp_path / "deeper" / "notes")
    (copy / "b.md").unlink()
    shutil.rmtree(notes)
    with pytest.raises(ValueError, match=r"moved_from=.*prune=False"):
        index.sync(copy, replace=True)
    assert index.sync(copy, replace=True, moved_from=notes).deleted == 1


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.slow
def test_an_edited_row_without_an_id_makes_the_user_choose(tiny, tmp_path, has_record):
    (lines := tmp_path / "lines.txt").write_text("red cat\nblue sky\n")
    index = SubspaceIndex.from_path(tiny, lines, tmp_path / "index")
    index = moved(index, tmp_path / "deeper" / "index", has_record=has_record)
    before = contents(index)
    lines.write_text("red cat\nred sky\n")
    with pytest.raises(ValueError, match=r"prune=True.*prune=False"):
        index.sync(lines)
    assert contents(index) == before
    with pytest.warns(UserWarning, match="keeps 1 document"):
        assert index.sync(lines, prune=False).kept == (1,)
    index.sync(lines, prune=True)
    assert sorted(text for _, text, _ in contents(index)) == ["red cat", "red sky"]


def test_vacuum_erases_the_path_of_a_deleted_source(tiny, notes, tmp_path):
    index = SubspaceIndex.from_path(tiny, notes, tmp_path / "index")
    index.delete(index.ids())
    index.vacuum()
    assert "notes" not in (index.folder / "subspace_index.json").read_text()
