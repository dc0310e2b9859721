"""A symmetric index holds spans of rewrites, so it is encoded again when the rules change."""

import json

import pytest

from st_subspace import ReflectionAugmenter, SubspaceIndex, SubspaceJohnson, symmetric
from st_subspace.augment import augmenter
from st_subspace.search.folder import part, read_manifest
from tests.search.small import SAVED, TINY

TEXTS = ["a red cat runs", "a blue sky"]


def scores(index):
    return {hit["id"]: hit["score"] for hit in index.search("red cat", hybrid=False)[0]}


@pytest.mark.parametrize("is_recorded", [True, False])
def test_it_is_encoded_again_once(tmp_path, monkeypatch, is_recorded):
    expected = scores(SubspaceIndex.build(symmetric(SAVED / "symmetric-1"), TEXTS, tmp_path))
    built = read_manifest(tmp_path)
    SubspaceIndex.load(tmp_path)
    assert read_manifest(tmp_path) == built
    if is_recorded:
        monkeypatch.setattr(augmenter, "_ALGORITHM", -1)
    else:  # as earlier releases wrote it
        del built["encoder"]["rules_version"]
        part(tmp_path, "json").write_text(json.dumps(built))
    assert scores(SubspaceIndex.load(tmp_path)) == pytest.approx(expected, abs=1e-3)
    renewed = read_manifest(tmp_path)
    assert renewed["table"] != built["table"]
    SubspaceIndex.load(tmp_path)
    assert read_manifest(tmp_path) == renewed


def test_other_indexes_stay_and_other_encoders_are_refused(tmp_path, monkeypatch):
    plain = SubspaceJohnson(TINY)
    SubspaceIndex.build(plain, TEXTS, tmp_path / "plain")
    without_ner = symmetric(plain, ReflectionAugmenter(names="swap", ner=False))
    SubspaceIndex.build(without_ner, TEXTS, tmp_path / "fair")
    built = read_manifest(tmp_path / "plain")
    monkeypatch.setattr(augmenter, "_ALGORITHM", -1)
    SubspaceIndex.load(tmp_path / "plain")
    assert read_manifest(tmp_path / "plain") == built
    for other in (plain, symmetric(plain)):
        with pytest.raises(ValueError, match="different encoder"):
            SubspaceIndex.load(tmp_path / "fair", other)
    assert len(SubspaceIndex.load(tmp_path / "fair", without_ner)) == 2
    assert len(SubspaceIndex.load(tmp_path / "fair")) == 2
