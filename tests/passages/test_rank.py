import pickle
import sqlite3

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sentence_transformers.cross_encoder.evaluation import CrossEncoderRerankingEvaluator

from st_subspace import Spans, SubspaceJohnson
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.geometry import directions
from st_subspace.passages.spans import mean_direction
from tests.samples import LEFT, MINILM, RIGHT

PAGE = " ".join(LEFT[1:] + RIGHT[1:])
LONG = "\n\n".join([PAGE, PAGE, PAGE, "The violinist tuned her instrument. " + PAGE, PAGE])
DOCUMENTS = [*RIGHT, PAGE, LONG]


@pytest.fixture(scope="module")
def spans(model):
    return model.encode_spans(iter(DOCUMENTS))


def by_position(hits):
    return [hit["score"] for hit in sorted(hits, key=lambda hit: hit["corpus_id"])]


def own_tokens(model, text):
    (found,) = model.encode_tokens([text])
    return found.tokens[1:-1].double().numpy(), found.ids[1:-1].tolist()


@pytest.mark.parametrize("count", [4, 32])
def test_scores_follow_the_definition(model, count):
    centre = np.vstack([own_tokens(model, text)[0] for text in UNRELATED]).mean(0)
    query, query_ids = own_tokens(model, "Who is cutting an onion?")
    weights, expected = np.linalg.norm(query - centre, axis=1), []
    for tokens, ids in (own_tokens(model, text) for text in DOCUMENTS[:-1]):
        units, n = tokens - centre, len(ids)
        _, singular, axes = np.linalg.svd(units / np.linalg.norm(units, axis=1)[:, None], False)
        strength = (singular**2 / (singular**2 + 0.3 + 0.005 * n))[:count]
        inside = np.sqrt(((query - centre) @ axes[:count].T) ** 2 @ strength) / weights
        tf = np.array([ids.count(token) for token in query_ids])
        exact = tf / (tf + 1.2 * (0.25 + 0.75 * n / 150))
        memberships = (inside + (1 - inside) * 0.4 * exact) * (1 - 0.07 * np.sqrt(n / 256))
        expected.append(weights @ memberships / weights.sum())
    found = model.rank("Who is cutting an onion?", model.encode_spans(DOCUMENTS[:-1], count))
    assert_allclose(by_position(found), expected, atol=2e-3)


@given(sizes=st.lists(st.integers(0, 9), min_size=1, max_size=8), block=st.integers(1, 12))
def test_the_kernel_is_right_for_any_blocks(sizes, block):
    generator = torch.Generator().manual_seed(0)
    rows, tokens = (torch.randn(count, 6, generator=generator) for count in (sum(sizes), 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(directions, "_ROWS_IN_CACHE", block)
        patch.setattr(directions, "_VALUES_AT_ONCE", 20)
        stored, ends = directions.quantised(rows), np.cumsum([0, *sizes])
        found = directions.projected_lengths(tokens, *stored, ends)
    expected = [(part.double() @ tokens.double().T).norm(dim=0) for part in rows.split(sizes)]
    assert_allclose(found, torch.stack(expected), atol=0.05)


def test_texts_spans_and_blobs_from_a_database_score_alike(model, spans):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE pages (spans BLOB)")
    database.executemany("INSERT INTO pages VALUES (?)", zip(spans.to_bytes()))
    blobs = [blob for (blob,) in database.execute("SELECT spans FROM pages")]
    expected = by_position(model.rank(LEFT[0], DOCUMENTS, batch_size=1))
    for stored in (spans, Spans.from_bytes(blobs), blobs, spans[:3] + spans[3:], list(spans)):
        assert_allclose(by_position(model.rank(LEFT[0], stored)), expected, atol=2e-3)
    assert_allclose(
        by_position(model.rank(LEFT[0], spans[[-1, 0]])), np.take(expected, [-1, 0]), 0.01
    )
    assert pickle.loads(pickle.dumps(spans)).to_bytes() == blobs


def test_a_full_passage_takes_at_most_13_kb_and_keeps_its_mean(model):
    text = "Notes on many things that happened here: " + " ".join(map(str, range(246)))
    spans = model.encode_spans([text])
    (passage,) = spans.packed.passages
    assert (len(passage.ids), len(spans.to_bytes()[0]) <= 13_000) == (254, True)
    centre = model.span_encoder().ranker().centres[1]
    mean = torch.nn.functional.normalize(model.encode_tokens([text])[0].tokens[1:-1] - centre).mean(
        0
    )
    assert torch.cosine_similarity(torch.from_numpy(mean_direction(passage)), mean, dim=0) > 0.99


def test_cut_damaged_newer_and_foreign_blobs(model, spans):
    blob = spans.to_bytes()[0]
    for damaged in (b"", blob[:3], blob[:20], blob[:-1], blob[:99] + b"x" + blob[100:]):
        with pytest.raises(ValueError, match="Blob 1 is cut short or damaged"):
            Spans.from_bytes([blob, damaged])
    for wrong, message in [
        (blob[:4] + b"\x09" + blob[5:], "Upgrade"),
        (b"\x89PNG" + blob, "does not hold spans"),
        (None, "not bytes"),
    ]:
        with pytest.raises(ValueError, match=message):
            Spans.from_bytes([wrong])
    other = SubspaceJohnson.attach(model, layers=2)
    with pytest.raises(ValueError, match="different encoder"):
        other.rank("rain", spans)
    with pytest.raises(ValueError, match="another encoder"):
        spans + other.encode_spans("rain")
    assert SubspaceJohnson.attach(model, layers=6, blend=0.5, directions=8).rank("rain", spans)


def test_training_is_noticed(spans):
    trained = SubspaceJohnson(MINILM, device="cpu")
    assert trained.rank("rain", spans)
    next(trained.parameters()).data.add_(0.01)
    with pytest.raises(ValueError, match="different encoder"):
        trained.rank("rain", spans)


def test_a_long_document_scores_as_its_best_passage(model, spans, recwarn):
    (hit,) = model.rank("violinist tuning", DOCUMENTS, 1, return_documents=True)
    passage = hit["text"][hit["start"] : hit["end"]]
    assert (hit["text"], "violinist" in passage, len(passage) < len(LONG)) == (LONG, True, True)
    assert hit["score"] == pytest.approx(
        model.rank("violinist tuning", [passage])[0]["score"], 0.01
    )
    assert model.rank(LEFT[0], [PAGE * 2, "He strums his guitar."])[0]["corpus_id"] == 1
    assert not recwarn


def test_empty_blank_and_repeated_input(model):
    assert model.rank("rain", []) == model.rank("rain", model.encode_spans([])) == []
    with pytest.warns(UserWarning, match="empty"):
        hits = model.rank("rain", [" ", RIGHT[0], "", RIGHT[0]])
    assert [hit["corpus_id"] for hit in hits] == [1, 3, 0, 2]
    assert hits[-1] == {"corpus_id": 2, "score": 0, "start": 0, "end": 0}
    with pytest.warns(UserWarning, match="empty"):
        hits = model.rank("", ["", RIGHT[0]])
    assert [(hit["corpus_id"], hit["score"]) for hit in hits] == [(1, 0), (0, 0)]
    with pytest.raises(ValueError, match="Row 1 of `documents`"):
        model.rank("rain", ["a", None])


def test_a_huge_query_is_refused(model, spans):
    for call in (model.rank, model.select):
        with pytest.raises(ValueError, match="the limit is 100,000"):
            call("rain " * 30_000, spans)


def test_predict_stands_in_for_a_cross_encoder(model):
    expected = np.array([by_position(model.rank(query, RIGHT)) for query in LEFT])
    pairs = [(query, text) for query in LEFT for text in RIGHT]
    assert_allclose(model.predict(pairs), expected.ravel(), atol=2e-3)
    assert model.predict(pairs[1]) == pytest.approx(expected[0, 1], abs=2e-3)
    samples = [{"query": q, "positive": RIGHT[:1], "negative": RIGHT[1:]} for q in LEFT]
    ranks = (expected >= expected[:, :1]).sum(1)
    found = CrossEncoderRerankingEvaluator(samples)(model)
    assert found["mrr@10"] == pytest.approx(np.mean(1 / ranks))
