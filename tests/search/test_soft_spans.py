import shutil

import pytest

from st_subspace import SubspaceIndex
from st_subspace.search.folder import part, write_lock
from tests.search.small import SAVED, SOFT, assert_renewed, files


@pytest.mark.slow
def test_a_read_only_folder_opens_and_stays_as_it_is(old_folder):
    before, paths = files(old_folder), [old_folder, *old_folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert_renewed(SubspaceIndex.load(old_folder), old_folder.name)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert files(old_folder) == before


@pytest.mark.slow
def test_the_texts_are_encoded_once_with_progress(old_folder, encoded, capsys):
    SubspaceIndex.load(old_folder)
    assert "3/3" in capsys.readouterr().err
    index = SubspaceIndex.load(old_folder)
    index.search("cat")
    assert sorted(encoded) == sorted(text for _, text, _ in SOFT[old_folder.name].values())
    assert_renewed(index, old_folder.name)
    index.add("blue sky")
    assert index.ids()[-1] == {"index-1": 3, "index-2-soft": 5}[old_folder.name]


@pytest.mark.slow
def test_a_reader_goes_on_while_another_holds_the_lock(old_folder):
    with write_lock(old_folder):
        reader = SubspaceIndex.load(old_folder)
        assert_renewed(reader, old_folder.name)
    reader.vacuum()
    assert_renewed(reader, old_folder.name)


def test_another_encoder_and_a_cut_file_are_refused(tmp_path, model):
    folder = shutil.copytree(SAVED / "index-1", tmp_path / "old")
    with pytest.raises(ValueError, match="different encoder"):
        SubspaceIndex.load(folder, model)
    part(folder, "records").write_bytes(b"")
    with pytest.raises(ValueError, match="records is cut short"):
        SubspaceIndex.load(folder)
