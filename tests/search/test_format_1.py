import pytest

from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.search.folder import part, read_manifest
from tests.search.small import assert_as_released, files


def test_reading_works_in_a_read_only_folder_and_changes_nothing(old_folder):
    before, paths = files(old_folder), [old_folder, *old_folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        index = SubspaceIndex.load(old_folder)
        assert_as_released(index)
        assert (len(index), index.select("red cat", 1)[0][0]["id"]) == (3, "007")
        assert index.search("red cat", 1, hybrid=True, shortlist=2)[0][0]["id"] == "007"
    finally:
        for path in paths:
            path.chmod(0o755)
    assert files(old_folder) == before


@pytest.mark.parametrize("call", ["add", "upsert", "delete"])
def test_the_first_write_migrates_and_keeps_the_scoring(old_folder, call, encoded):
    index, reader = SubspaceIndex.load(old_folder), SubspaceIndex.load(old_folder)
    assert_as_released(reader)
    getattr(index, call)(["copy"] if call == "delete" else {"copy": "cat runs"})
    assert encoded == ["cat runs"] * (call != "delete")
    assert read_manifest(old_folder)["format_version"] == 3
    assert not part(old_folder, "bases").exists()
    for opened in (reader, SubspaceIndex.load(old_folder)):
        assert_as_released(opened)
    if call != "delete":
        hits = {hit["id"]: hit for hit in reader.search("red cat")[0]}
        assert hits["copy"]["corpus_id"] == 3
        assert hits["copy"]["score"] == pytest.approx(hits[7]["score"], abs=0.01)


def test_every_document_scores_as_its_whole_span_does(old_folder):
    (hits,) = SubspaceIndex.load(old_folder).search("a blue cat")
    model = SubspaceJohnson(part(old_folder, "encoder"))
    expected = model.rank("a blue cat", ["a red dog", "cat runs", "red cat runs"])
    assert {hit["corpus_id"]: hit["score"] for hit in hits} == pytest.approx(
        {hit["corpus_id"]: hit["score"] for hit in expected}, abs=0.01
    )


def test_another_encoder_and_a_cut_file_are_refused(old_folder, model):
    with pytest.raises(ValueError, match="different encoder"):
        SubspaceIndex.load(old_folder, model)
    part(old_folder, "bases").write_bytes(b"")
    with pytest.raises(ValueError, match="bases is cut short"):
        SubspaceIndex.load(old_folder)
