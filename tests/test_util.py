import copy
import io
import pickle
import re
from itertools import combinations

import numpy as np
import pytest
import torch
from datasets import Dataset
from numpy.testing import assert_allclose
from sentence_transformers import CrossEncoder
from sentence_transformers import util as stock

from st_subspace import SubspaceJohnson, util
from st_subspace.encoding.unrelated import UNRELATED
from tests import definition
from tests.encoding.kinds import KINDS
from tests.samples import LEFT, MINILM, QUESTIONS, RIGHT

FORMS = [{}, {"convert_to_tensor": True}, {"convert_to_numpy": False}]


@pytest.fixture(scope="module")
def calibrated(model):
    return SubspaceJohnson.attach(model, weights="uniform").calibrate(LEFT + RIGHT)


@pytest.mark.parametrize("form", FORMS)
def test_search_scores_as_the_model_would(calibrated, model, form):
    queries, corpus = calibrated.encode(LEFT, **form), calibrated.encode(["", *RIGHT], **form)[1:]
    expected = calibrated.similarity(queries, corpus).numpy()
    assert abs(expected - model.similarity(queries, corpus).numpy()).max() > 0.05
    found = util.semantic_search(queries, corpus, 4, 4, top_k=3)
    assert [[hit["corpus_id"] for hit in hits] for hits in found] == (-expected).argsort()[
        :, :3
    ].tolist()
    assert_allclose([hits[0]["score"] for hits in found], expected.max(1), atol=1e-4)
    for one in (calibrated.encode(LEFT[0], **form), queries[0]):
        ((hit,),) = util.semantic_search(one, corpus, top_k=1)
        assert hit == pytest.approx(found[0][0], abs=1e-4)


def test_saved_encodings_take_their_options_from_the_query_or_the_function(calibrated):
    queries, corpus = calibrated.encode(LEFT), np.array(calibrated.encode(RIGHT))
    expected = calibrated.similarity(queries, corpus).amax(1)
    named = util.semantic_search(np.array(queries), corpus, score_function=calibrated.similarity)
    for found in (util.semantic_search(queries, corpus), named):
        assert_allclose([hits[0]["score"] for hits in found], expected, atol=1e-4)


def test_copies_keep_their_options_and_other_options_are_refused(calibrated, model):
    tokens = calibrated.encode(LEFT)
    expected = util.semantic_search(tokens, tokens[1:], top_k=1)[0][0]
    for same in (tokens.copy(), tokens.astype("float64"), np.concatenate([tokens[:2], tokens[2:]])):
        assert util.semantic_search(same, same[1:], top_k=1)[0][0] == pytest.approx(
            expected, abs=1e-4
        )
    with pytest.raises(ValueError, match="different options"):
        util.semantic_search(model.encode(LEFT), tokens)


def test_pooled_vectors_and_other_stock_names_are_refused(model, plain):
    pooled, tokens = plain.encode(LEFT), model.encode(LEFT)
    for call in (
        lambda: util.semantic_search(tokens, 3 * pooled),
        lambda: util.semantic_search(pooled, tokens),
        lambda: util.community_detection(pooled),
        lambda: util.community_detection(tokens[:, 0]),
    ):
        with pytest.raises(ValueError, match="pooled"):
            call()
    with pytest.raises(AttributeError, match=r"model\.similarity"):
        util.cos_sim(tokens, tokens)
    with pytest.raises(TypeError, match="attach"):
        util.paraphrase_mining(plain, LEFT)


def test_nothing_to_search_or_mine(model):
    assert util.semantic_search(model.encode(LEFT[:2]), model.encode([])) == [[], []]
    assert util.semantic_search(model.encode([]), model.encode(LEFT)) == []
    assert (
        util.paraphrase_mining(model, LEFT[:1]) == util.community_detection(model.encode([])) == []
    )


@pytest.mark.filterwarnings("ignore:.*(empty|cut)")
@pytest.mark.parametrize("kind", ["transformer", "static"])
@pytest.mark.parametrize("softness", [0, 0.01])
@pytest.mark.slow
def test_mined_scores_follow_the_definition(kind, softness, monkeypatch):
    monkeypatch.setattr(util, "_TEXTS_AT_ONCE", 5)
    model = SubspaceJohnson.attach(KINDS[kind](), span_tokens=12, softness=softness)
    texts = [*LEFT, "", " ".join(RIGHT), "rain " * 9, LEFT[0], *RIGHT]
    tokens = list(model.encode(texts))
    expected = definition.windowed_matrix(tokens, tokens, size=12, softness=softness)
    for exhaustive in (False, True):
        found = util.paraphrase_mining(model, texts, exhaustive=exhaustive)
        assert sorted((i, j) for _, i, j in found) == list(combinations(range(len(texts)), 2))
        scores = [score for score, _, _ in found]
        assert scores == sorted(scores, reverse=True)
        assert_allclose(scores, [expected[i, j] for _, i, j in found], atol=1e-4)


@pytest.mark.slow
def test_the_shortlist_finds_the_exhaustive_pairs(calibrated, shared_rows):
    rows = shared_rows("data/sts/STSBenchmark/validation.jsonl")[::8]
    texts = sorted({row[key] for row in rows for key in ("sentence1", "sentence2")})
    quick, exact = (
        util.paraphrase_mining(calibrated, texts, top_k=3, max_pairs=200, exhaustive=exhaustive)
        for exhaustive in (False, True)
    )
    scores = {(i, j): score for score, i, j in quick}
    kept = [(scores[i, j], score) for score, i, j in exact if (i, j) in scores]
    assert len(quick) == 200 >= len(kept) >= 196
    assert_allclose(*zip(*kept, strict=True), atol=1e-4)


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
@pytest.mark.slow
def test_the_default_threshold_suits_the_encoder(name):
    model = SubspaceJohnson(name)
    tokens = model.encode(QUESTIONS)
    saved, expected = np.array(tokens), [[0, 1, 2, 3], [16, 17, 18]]
    for encodings, options in ((tokens.copy(), {}), (saved, {"score_function": model.similarity})):
        found = util.community_detection(encodings, min_community_size=3, **options)
        assert list(map(sorted, found)) == expected
    if "e5" in name:
        with pytest.raises(ValueError, match="do not know their model"):
            util.community_detection(saved, min_community_size=3)
    else:
        assert list(map(sorted, util.community_detection(saved, min_community_size=3))) == expected


def test_a_cosine_threshold_is_refused_with_the_one_to_use(model):
    tokens = model.encode(QUESTIONS)
    with pytest.raises(ValueError, match=r"cosine of 0\.75 corresponds") as refusal:
        util.community_detection(tokens, threshold=0.75)
    advised = float(re.search(r"threshold=([\d.]+\d)", str(refusal.value))[1])
    assert util.community_detection(tokens, advised, 3) == util.community_detection(tokens, None, 3)
    with pytest.raises(ValueError, match="from 0 to 2"):
        util.community_detection(tokens, threshold=75)


def test_a_community_may_be_larger_than_the_first_shortlist(model):
    tokens = model.encode(
        [f"What is the price of a ticket for seat {n}?" for n in range(70)] + UNRELATED
    )
    found = util.community_detection(tokens, min_community_size=2)
    assert list(map(sorted, found)) == [list(range(70))]
    assert sorted(util.community_detection(tokens, None, 2, exhaustive=True)[0]) == sorted(found[0])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_pickles_and_copies_keep_their_options(calibrated, model, form):
    tokens = calibrated.encode(QUESTIONS, **form)
    expected = calibrated.similarity(tokens[:1], tokens[1:]).max().item()
    with pytest.raises(ValueError, match="corresponds") as refusal:
        util.community_detection(tokens, 0.75)
    copies = [pickle.loads(pickle.dumps(tokens)), copy.copy(tokens), copy.deepcopy(tokens)]
    copies.append(pickle.loads(pickle.dumps(copies[0])))
    if form:
        torch.save(tokens, file := io.BytesIO())
        copies.append(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for same in copies:
        for query in same[:1], tokens[:1]:
            best = util.semantic_search(query, same[1:])[0][0]
            assert best["score"] == pytest.approx(expected, abs=1e-4)
        with pytest.raises(ValueError, match=re.escape(str(refusal.value))):
            util.community_detection(same, 0.75)  # the message has the scale of thresholds
        with pytest.raises(ValueError, match="different options"):
            util.semantic_search(model.encode(LEFT), same)


@pytest.mark.parametrize("exhaustive", [False, True])
@pytest.mark.slow
def test_copies_reach_a_threshold_of_2(model, calibrated, exhaustive):
    texts = [*LEFT, *RIGHT, " ".join(LEFT + RIGHT)]
    for encoder in model, calibrated:
        groups = util.community_detection(encoder.encode(texts * 2), 2, 2, exhaustive=exhaustive)
        assert sorted(groups) == [[n, n + len(texts)] for n in range(len(texts))]


@pytest.mark.slow
def test_hard_negatives_are_the_stock_ones_whatever_is_cached(model, calibrated, tmp_path):
    pairs = Dataset.from_dict({"query": LEFT, "answer": RIGHT})
    options = {"corpus": QUESTIONS, "output_scores": True, "verbose": False, "max_score": 1.7}
    for encoder in model, calibrated:
        mined = util.mine_hard_negatives(pairs, encoder, cache_folder=str(tmp_path), **options)
        expected = stock.mine_hard_negatives(pairs, encoder, **options)
        assert list(mined["negative"]) == list(expected["negative"])
        assert_allclose(mined["scores"], expected["scores"], atol=1e-4)


@pytest.mark.slow
def test_cosine_limits_are_refused_unless_a_cross_encoder_scores(model):
    pairs = Dataset.from_dict({"query": LEFT, "answer": RIGHT})
    for name in "max_score", "min_score":
        with pytest.raises(ValueError, match=f"corresponds to `{name}=1"):
            util.mine_hard_negatives(pairs, model, **{name: 0.8})
    with pytest.raises(ValueError, match="max_score"):
        util.mine_hard_negatives(pairs, model, None, None, None, None, 0, None, 0.8)
    with pytest.raises(ValueError, match="use_faiss"):
        util.mine_hard_negatives(pairs, model, use_faiss=True)
    teacher = CrossEncoder(MINILM, num_labels=1, config_kwargs={"num_hidden_layers": 1})
    limits = {"min_score": 0.01, "max_score": 0.99}
    assert len(util.mine_hard_negatives(pairs, model, cross_encoder=teacher, **limits)) == 18
