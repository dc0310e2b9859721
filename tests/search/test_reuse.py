"""An update encodes only new passages, and stores what encoding everything would."""

import pytest

from st_subspace import SubspaceIndex, SubspaceJohnson, symmetric
from st_subspace.passages import encoder, score

SECTIONS = ["# Cat\n\na red cat runs", "# Dog\n\na blue dog runs", "# Sky\n\na blue sky runs"]
PAGE, NEW = "\n\n".join(SECTIONS), "# Red\n\na red sky"


@pytest.fixture
def passages(monkeypatch):
    """The passages that are factored from now on."""
    seen, factor = [], score.Ranker.passage

    def noted(self, encoded, *rest):
        seen.append(encoded.text)
        return factor(self, encoded, *rest)

    monkeypatch.setattr(score.Ranker, "passage", noted)
    return seen


def assert_as_new(index, model, folder):
    texts = {document["id"]: document["text"] for document in index.get(index.ids())}
    scores = []
    for searched in index, SubspaceIndex.build(model, texts, folder):
        (hits,) = searched.search("a red cat", None, per_document=9, hybrid=False)
        scores.append({(hit["id"], hit["start"], hit["end"]): hit["score"] for hit in hits})
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("hashes_collide", [False, True])
def test_an_edit_encodes_its_passage(tiny, tmp_path, passages, monkeypatch, hashes_collide):
    if hashes_collide:
        for module in encoder, score:
            monkeypatch.setattr(module, "text_hash", lambda _: 0)
    index = SubspaceIndex.build(tiny, {"a.md": PAGE}, tmp_path / "index")
    passages.clear()
    index.upsert({"a.md": f"{NEW}\n\n{PAGE}"})
    assert passages == [NEW]
    assert_as_new(index, tiny, tmp_path / "new")


@pytest.mark.filterwarnings("ignore:The index keeps")
@pytest.mark.parametrize("prune", [True, False])
def test_a_moved_file_is_not_encoded(tiny, tmp_path, passages, prune):
    (notes := tmp_path / "notes" / "old").mkdir(parents=True)
    (notes / "a.md").write_text(PAGE)
    index = SubspaceIndex.from_path(tiny, notes.parent, tmp_path / "index")
    passages.clear()
    (notes / "a.md").rename(notes.parent / "b.md")
    synced = index.sync(notes.parent, prune=prune)
    assert (synced.added, synced.deleted, passages) == (1, prune, [])
    assert_as_new(index, tiny, tmp_path / "new")


@pytest.mark.parametrize(("before", "after"), [(2, 20), (20, 2), (5, 6), (7, 8)])
def test_spans_of_other_directions_are_not_reused(tiny, tmp_path, passages, before, after):
    old, new = (SubspaceJohnson.attach(tiny, directions=count) for count in (before, after))
    index = SubspaceIndex.build(new, {"a.md": PAGE}, tmp_path, spans=old.encode_spans([PAGE]))
    passages.clear()
    index.upsert({"b.md": PAGE}, delete="a.md")
    assert passages == SECTIONS


@pytest.mark.slow
def test_a_symmetric_model_reuses_its_passages(model, tmp_path, passages):
    fair = SubspaceJohnson.attach(symmetric(model, "gender"))
    page = "# Work\n\nShe is a nurse.\n\n# Home\n\nHe has a red cat."
    index = SubspaceIndex.build(fair, {"a.md": page}, tmp_path / "index")
    passages.clear()
    index.upsert({"a.md": f"{NEW}\n\n{page}"})
    assert passages == [NEW]
    assert_as_new(index, fair, tmp_path / "new")
