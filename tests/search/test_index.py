import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.search import scanning
from tests.samples import LEFT, MINILM, RIGHT

ODD = ["word " * 50, "NA", "line\nbreak 🙂", " ".join(LEFT + RIGHT) * 2]
CORPUS = RIGHT + ODD + [f"{a} {b}" for a in RIGHT for b in RIGHT]


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    return SubspaceIndex.build(model, iter(CORPUS), tmp_path_factory.mktemp("index"))


def assert_same(hits, expected):
    scores = {hit["corpus_id"]: hit["score"] for hit in expected}
    assert [hit["score"] for hit in hits] == pytest.approx(
        list(scores.values())[: len(hits)], abs=1e-3
    )
    assert all(hit["score"] == pytest.approx(scores[hit["corpus_id"]], abs=1e-3) for hit in hits)


@pytest.mark.parametrize("mode", [{"exhaustive": True}, {"shortlist": 30}])
@pytest.mark.parametrize("small_blocks", [False, True])
def test_hits_are_ranks(built, model, mode, small_blocks, monkeypatch):
    if small_blocks:
        monkeypatch.setitem(scanning._ROWS_AT_ONCE, "cpu", 40)
        monkeypatch.setattr(scanning, "_SCORES_AT_ONCE", 20)
        monkeypatch.setattr(scanning, "_DOCUMENTS_AT_ONCE", 9)
    for query, hits in zip(LEFT, built.search(LEFT, 5, **mode), strict=True):
        assert len(hits) == 5
        assert_same(hits, model.rank(query, CORPUS))
        assert all(CORPUS[hit["id"]] == hit["text"] for hit in hits)
    assert_same(built.search(LEFT[0], 1, **mode)[0], model.rank(LEFT[0], CORPUS))


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "uniform", "rank_softness": 0},
        {"windows": True, "prompts": {"query": "q: ", "document": "d: "}},
    ],
)
def test_the_models_options_are_kept(model, options, tmp_path):
    model, corpus = SubspaceJohnson.attach(model, **options), [*RIGHT, *ODD]
    corpus += [ODD[-1] * 2] * model.windows  # more tokens than dimensions
    SubspaceIndex.build(model, corpus, tmp_path)
    (hits,) = SubspaceIndex.load(tmp_path).search(LEFT[0], 100)
    assert len(hits) == len(corpus)
    assert_same(hits, model.rank(LEFT[0], corpus))


def test_ids_blanks_and_additions(model, tmp_path):
    index = SubspaceIndex.build(model, [], tmp_path / "new")
    assert index.search("rain") == [[]]
    other = SubspaceIndex.load(tmp_path / "new", model)
    index.add({"007": RIGHT[0], np.int64(7): RIGHT[1]})
    with pytest.warns(UserWarning, match="1 text is empty"):
        other.add([RIGHT[2], ""])
    moved = SubspaceIndex.load(shutil.move(tmp_path / "new", tmp_path / "moved"))
    with pytest.warns(UserWarning, match="1 text is empty"):
        *found, blank = moved.search([*LEFT[:3], " "])
    assert [hits[0]["id"] for hits in found] == ["007", 7, 2]
    assert (found[0][-1]["score"], blank) == (0, [])


@pytest.mark.parametrize(
    ("documents", "ids", "message"),
    [(["a", None], None, "Row 1 of"), (["a"], [1, 2], "more ids"), (["a", "b"], [1], "Document 1")],
)
def test_a_bad_addition_adds_nothing(built, documents, ids, message):
    with pytest.raises(ValueError, match=message):
        built.add(documents, ids)
    assert len(SubspaceIndex.load(built.folder)) == len(CORPUS)


def test_a_different_encoder_is_refused(built, model, plain):
    assert len(SubspaceIndex.load(built.folder, plain)) == len(CORPUS)
    with pytest.raises(ValueError, match="differ in layers"):
        SubspaceIndex.load(built.folder, SubspaceJohnson.attach(model, layers=2))
    trained = SubspaceJohnson(MINILM, device="cpu")
    index = SubspaceIndex.load(built.folder, trained)
    with torch.no_grad():
        next(trained.parameters()).add_(0.01)
    with pytest.raises(ValueError, match="weights have changed"):
        index.search("rain")
    with pytest.raises(ValueError, match="differ in parameters"):
        SubspaceIndex.load(built.folder, trained)


def test_existing_damaged_and_newer_folders(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has no subspace_index\.json"):
        SubspaceIndex.load(tmp_path)
    SubspaceIndex.build(model, RIGHT, tmp_path)
    with pytest.raises(FileExistsError, match="Add to it"):
        SubspaceIndex.build(model, RIGHT, tmp_path)
    (tmp_path / "subspace_index.bases").write_bytes(b"")
    with pytest.raises(ValueError, match="cut short"):
        SubspaceIndex.load(tmp_path)
    (tmp_path / "subspace_index.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        SubspaceIndex.load(tmp_path)


def test_the_store_is_little_larger_than_the_tokens(built, model):
    stored = sum(path.stat().st_size for path in built.folder.iterdir() if path.is_file())
    assert stored < 1.1 * sum(2 * t.numel() for t in model.encode(CORPUS, convert_to_numpy=False))


def test_threads_get_the_same_hits_and_leave_warnings_alone(built, model):
    queries = [*LEFT, "word " * 400] * 4
    with pytest.warns(UserWarning, match="cut"):
        expected = [hits[0]["id"] for hits in built.search(queries)]
    with ThreadPoolExecutor(4) as pool, pytest.warns(UserWarning, match="cut"):
        assert [hits[0][0]["id"] for hits in pool.map(built.search, queries)] == expected
    with pytest.warns(UserWarning, match="empty"):
        model.encode("")


def test_the_folders_own_encoder_is_checked_and_readable(model, tmp_path):
    SubspaceIndex.build(SubspaceJohnson.attach(model, layers=2), RIGHT, tmp_path)
    encoder = tmp_path / "subspace_index.encoder"
    assert (
        len({(encoder / name).stat().st_mode for name in ("model.safetensors", "modules.json")})
        == 1
    )
    (encoder / "subspace_johnson.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"has no subspace_johnson\.json"):
        SubspaceIndex.load(tmp_path)
