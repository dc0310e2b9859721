from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from st_subspace import WordVectors
from st_subspace.benchmark.data.words import concept_sets
from st_subspace.benchmark.methods import concepts
from st_subspace.saving.cache import cached
from st_subspace.words.storage import default_words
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


@pytest.mark.parametrize(
    ("seed", "form"),
    [
        ("violin", "Violins"),
        ("mice", "mouse"),
        ("went", "going"),
        ("big", "biggest"),
        ("ice_cream", "ice creams"),
        ("iPhone", "iphones"),
    ],
)
def test_only_the_default_leaves_out_inflections(seed, form):
    words, rows = [seed, form, "violinist"], [[1, 0], [1, 0.1], [0, 1]]
    vectors = WordVectors(words, rows)
    assert list(dict(vectors.expand(seed, 1))) == ["violinist"]
    assert form in dict(vectors.expand(seed, keep_inflections=True))
    assert form in dict(vectors.expand(seed, method="soft-membership"))
    assert form not in dict(vectors.expand(seed, method="mean", keep_inflections=False))
    assert form not in dict(vectors.expand("violinist", union=[seed]))
    assert form in dict(WordVectors(words, rows, language="de").expand(seed))


def test_soft_membership_combines_kinds_as_spans_do():
    vectors = WordVectors(WORDS, MATRIX)
    a, b, c, d = WORDS[:2], WORDS[2:4], WORDS[4:7], WORDS[7:8]
    space = ((vectors.span(a) | vectors.span(b)) & vectors.span(c)) - vectors.span(d)
    found = vectors.expand(a, method="soft-membership", union=[b], intersection=c, without=d)
    assert dict(found) == pytest.approx(dict(vectors.nearest(space)), abs=1e-5)


def test_the_default_combines_kinds():
    words = ["a", "b", "near a", "near b", "both", "neither"]  # a phrase has no frequency
    rows = [[1, 0, 0], [0, 1, 0], [1, 0, 0.1], [0, 1, 0.1], [1, 1, 0], [0, 0, 1]]
    vectors = WordVectors([f"the {word}" for word in words], rows)
    assert dict(vectors.expand("the a", 2, union="the b")).keys() == {"the near a", "the near b"}
    assert dict(vectors.expand("the a", 1, intersection="the b")).keys() == {"the both"}
    assert dict(vectors.expand("the both", 1, without="the b")).keys() == {"the a"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without": "w0"}, "Nothing is left"),
        ({"without": "w0", "method": "soft-membership"}, "Nothing is left"),
        ({"union": "w1", "method": "mean"}, "cannot express"),
        ({"intersection": [["w1"], []]}, "`intersection=` is empty"),
    ],
)
def test_impossible_operations_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        WordVectors(WORDS, MATRIX).expand("w0", **options)


@pytest.mark.parametrize("operation", ["", "union", "intersection"])
@pytest.mark.slow
def test_the_default_beats_the_mean_on_validation_sets(shared, concept_glove, operation):
    data = concept_sets("validation", shared / "data")
    ours, mean = (concepts.evaluate(concept_glove, data, operation, m) for m in ("typical", "mean"))
    assert ours["recall_at_100"] > mean["recall_at_100"]


def test_lookup_and_saving_without_an_encoder(tmp_path):
    WordVectors(["New_York", "turkey", "Turkey"], MATRIX[:3]).save_pretrained(tmp_path)
    vectors = WordVectors.load(tmp_path)
    assert_allclose(vectors[["new york", "TURKEY", "Turkey"]], MATRIX[:3], atol=1e-6)
    with pytest.raises(ValueError, match="'zebra'"):
        vectors.span(["turkey", "zebra"])


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_model_with_no_words_gets_the_whole_vocabulary():
    assert WordVectors.from_model(MINILM, kind="input").words == default_words("en", None)


def test_colours_and_fruits_share_orange(vectors):
    colours, fruits = vectors.span(COLOURS), vectors.span(FRUITS)
    assert "orange" in dict(vectors.nearest(colours & fruits, 3))
    assert "orange" in dict(vectors.expand(COLOURS, 1, intersection=FRUITS))
    assert not dict(vectors.nearest(colours | fruits, 50)).keys() & {*COLOURS, *FRUITS}
    assert vectors.nearest(colours & ~colours) == []


def test_soft_membership_on_glove_matches_the_trial(concept_glove, shared_rows):
    ranks = []
    for row in shared_rows("data/concept_sets/test.jsonl"):
        seeds = [seed for seed in row["seeds"] if seed in concept_glove]
        found = concept_glove.expand(seeds, 1000, method="soft-membership")
        order = {word: rank for rank, (word, _) in enumerate(found, 1)}
        ranks += [order.get(word, np.inf) for word in row["targets"]]
    recalls = [100 * np.mean(np.array(ranks) <= cut) for cut in (100, 1000)]
    assert recalls == pytest.approx([33.7, 71.0], abs=1)
