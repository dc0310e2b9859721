from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from st_subspace import WordVectors
from st_subspace.files.cache import cached
from st_subspace.words.building import default_words
from st_subspace.words.vocabulary import common_words
from tests.samples import COLOURS, FRUITS, MINILM

MATRIX = np.random.default_rng(0).normal(size=(60, 8))
WORDS = [f"w{n}" for n in range(60)]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("mean", unit(MATRIX) @ unit(MATRIX[:3].mean(0))),
        ("fuzzy-set", unit(MATRIX) @ unit(MATRIX[:3].max(0))),
        ("nearest-word", (unit(MATRIX) @ unit(MATRIX[:3]).T).max(1)),
        ("soft-membership", np.linalg.norm(unit(MATRIX) @ np.linalg.qr(MATRIX[:3].T).Q, axis=1)),
    ],
)
def test_methods_follow_their_definitions(method, expected):
    found = WordVectors(WORDS, MATRIX).expand(WORDS[:3], 99, method=method, exclude="W3")
    order = [row for row in np.argsort(-expected) if row > 3]
    assert [word for word, _ in found] == [WORDS[row] for row in order]
    assert_allclose([score for _, score in found], expected[order], atol=1e-5)


def test_lookup_and_saving_without_an_encoder(tmp_path):
    WordVectors(["New_York", "turkey", "Turkey"], MATRIX[:3]).save_pretrained(tmp_path)
    vectors = WordVectors.load(tmp_path)
    assert_allclose(vectors[["new york", "TURKEY", "Turkey"]], MATRIX[:3], atol=1e-6)
    with pytest.raises(ValueError, match="'zebra'"):
        vectors.span(["turkey", "zebra"])


def test_from_model_centres_each_part_and_is_cached(plain, tmp_path, monkeypatch):
    words = default_words("en", None)[1000:1300]
    options = {"kind": "joined", "cache_folder": tmp_path}
    vectors = WordVectors.from_model(MINILM, words, **options)
    table = plain[0].model.get_input_embeddings().weight.detach().numpy()
    texts = [*words, "ice cream"]
    ids = plain.tokenizer(texts, add_special_tokens=False)["input_ids"]
    parts = [unit(plain.encode(texts)), unit(np.stack([table[row].mean(0) for row in ids]))]
    expected = unit(np.hstack([unit(part - part[:-1].mean(0)) for part in parts]))
    assert_allclose(vectors[[*words, "ice_cream"]], expected, atol=1e-4)
    assert_allclose(
        WordVectors.from_model(plain, words, **options).matrix, expected[:-1], atol=1e-4
    )
    vectors.save_pretrained(tmp_path / "saved")
    assert_allclose(WordVectors.load(tmp_path / "saved")["ice cream"], expected[-1], atol=1e-4)
    monkeypatch.setattr(torch.nn.Module, "__init__", lambda _: pytest.fail("loaded an encoder"))
    assert_allclose(WordVectors.from_model(MINILM, words, **options).matrix, vectors.matrix)


def test_a_changed_model_gets_new_vectors(tmp_path):
    from sentence_transformers import SentenceTransformer

    model, results = SentenceTransformer(MINILM), []
    for _ in range(2):
        model.save(str(tmp_path / "model"), create_model_card=False)
        options = {"kind": "input", "cache_folder": tmp_path / "cache"}
        results.append(WordVectors.from_model(tmp_path / "model", ["a", "b"], **options).matrix)
        model[0].model.get_input_embeddings().weight.data.neg_()
    assert_allclose(results[0], -results[1], atol=1e-6)


def test_the_cache_survives_interrupted_and_concurrent_builds(tmp_path):
    builds = []

    def build(folder):
        builds.append((folder / "x").write_text("whole" if builds else "half"))
        if len(builds) == 1:
            raise KeyboardInterrupt

    def get(_):
        return cached(tmp_path, "key", build, lambda folder: (folder / "x").read_text())

    with pytest.raises(KeyboardInterrupt):
        get(0)
    with ThreadPoolExecutor(4) as pool:
        assert (list(pool.map(get, range(4))), len(builds)) == (["whole"] * 4, 2)


def test_the_default_vocabulary_is_clean():
    words = set(default_words("en", None))
    assert {"stepsister", "knives", "Paris", "Buenos Aires", "Mary", "turkey", "Turkey"} <= words
    assert not words & {"paris", "teh", "recieve", "dont", "ing"}
    assert "Straße".casefold() in common_words("de")


def test_a_model_with_no_words_gets_the_whole_vocabulary():
    assert WordVectors.from_model(MINILM, kind="input").words == default_words("en", None)


def test_colours_and_fruits_share_orange(vectors):
    colours, fruits = vectors.span(COLOURS), vectors.span(FRUITS)
    assert "orange" in dict(vectors.nearest(colours & fruits, 3))
    assert not dict(vectors.nearest(colours | fruits, 50)).keys() & {*COLOURS, *FRUITS}
    assert vectors.nearest(colours & ~colours) == []


def test_soft_membership_on_glove_matches_the_trial(shared):
    from eval.common import glove
    from eval.sets import recalls

    words = (shared / "data/concept_sets/vocabulary.txt").read_text().split()
    found = recalls(glove(words), shared / "data", "test", "soft-membership")
    assert found[:2] == pytest.approx([33.7, 71.0], abs=1)
