from itertools import combinations

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import LEFT, RIGHT

QUERY = "When was the bridge built, and who designed the museum?"
BRIDGE, MUSEUM = "The bridge was built in 1932.", "Ann Lee designed the museum."
DOCUMENTS = [BRIDGE, "The bridge was built long ago, when the river was wider.", MUSEUM, *RIGHT]


@pytest.fixture(scope="module")
def spans(model):
    return model.encode_spans(DOCUMENTS + LEFT)


def positions(hits):
    return [hit["corpus_id"] for hit in hits]


def test_passages_cover_both_parts_and_say_which_words(model):
    hits = model.select(QUERY + " And the volcano?", DOCUMENTS, 2, return_documents=True)
    covers = {hit["text"]: set(hit["covers"]) for hit in hits}
    assert {"designed", "museum"} <= covers.pop(MUSEUM)
    assert covers.popitem()[1] & {"bridge", "built", "museum"} == {"bridge", "built"}
    assert "volcano" in hits.uncovered
    assert not {"bridge", "museum"} & set(hits.uncovered)


@given(query=st.sampled_from([QUERY, *LEFT]), kept=st.sets(st.integers(0, 14), min_size=3))
@pytest.mark.slow
def test_gains_are_those_of_the_union_and_near_the_best(model, spans, query, kept):
    spans, encoder = spans[sorted(kept)], model.span_encoder()
    (encoded,) = encoder.queries([query])
    found = encoder.ranker().memberships(encoded.units, encoded.ids, spans.packed).double()

    def coverage(rows):
        return float(found[list(rows)].amax(0) @ encoded.shares.double())

    hits = model.select(query, spans)
    gains = torch.tensor([hit["gain"] for hit in hits])
    assert gains[0] == pytest.approx(max(coverage([row]) for row in range(len(spans))), abs=1e-5)
    scores = {hit["corpus_id"]: hit["score"] for hit in model.rank(query, spans)}
    assert [hit["score"] for hit in hits] == pytest.approx([scores[row] for row in positions(hits)])
    assert (gains.diff() <= 1e-6).all()
    assert gains.sum() == pytest.approx(coverage(positions(hits)), abs=0.005)
    assert gains.sum() >= 0.63 * max(map(coverage, combinations(range(len(spans)), 3)))


def test_copies_and_given_texts_add_nothing(model):
    apart = model.encode_spans([BRIDGE]) + model.encode_spans([BRIDGE.upper(), MUSEUM, MUSEUM])
    hits = positions(model.select(QUERY, apart, 4))
    assert sorted(n // 2 for n in hits) == [0, 1]
    hits = model.select(QUERY, DOCUMENTS, 1, given=BRIDGE)
    assert (positions(hits), "bridge" in hits.uncovered) == ([2], False)
    assert 0 not in positions(model.select(QUERY, DOCUMENTS, 9, given=[BRIDGE]))


def test_limits(model, spans):
    assert [len(model.select(QUERY, spans, count)) for count in (None, 0, 5)] == [3, 0, 5]
    useful = model.select(QUERY, spans, min_gain=0)
    assert 2 <= len(useful) < len(spans)
    assert all(hit["gain"] > 0 for hit in useful)
    for budget, least in ((0, 0), (7, 1), (14, 2), (50, 3)):
        hits = model.select(QUERY, DOCUMENTS, max_tokens=budget, return_documents=True)
        assert sum(len(model.tokenizer.tokenize(hit["text"])) for hit in hits) <= budget
        assert len(hits) >= least
    with pytest.raises(ValueError, match="max_tokens must be 0 or more"):
        model.select(QUERY, spans, max_tokens=-1)


def test_a_passage_that_the_first_one_names_comes_next(model):
    documents = [
        "Night Harbour: Night Harbour is a film that was directed by Odile Marchand.",
        "Pavel Brandt: Pavel Brandt was born in Graz.",
        "Odile Marchand: Odile Marchand was born in Nantes.",
        "Ines Soto: Ines Soto was born in Lima.",
    ]
    hits = model.select("Where was the director of Night Harbour born?", documents, 2)
    assert positions(hits) == [0, 2]


@pytest.mark.filterwarnings("ignore:.*empty")
def test_nothing_blank_is_selected(model):
    assert model.select("", DOCUMENTS) == model.select(QUERY, ["", " "]) == []
    assert positions(model.select(QUERY, ["", MUSEUM], given=[""])) == [1]
    assert model.select("a bridge?", []).uncovered == ["bridge"]


@pytest.mark.slow
def test_explain_marks_the_covering_words(model, command):
    found = model.explain(QUERY, [MUSEUM + " <b>", BRIDGE])
    assert "[designed]" in str(found)
    assert "<b>" not in found.to_html()
    code, out, _ = command("explain", QUERY, *DOCUMENTS[1:4], "--top-k", 2)
    assert (code, "[museum]" in out, "[bridge]" in out, RIGHT[0] in out) == (0, True, True, False)


def test_a_prompt_that_holds_a_passage_excludes_it(model):
    documents = ["The bridge opened in 1932.", "Utzon designed the opera house."]
    prompt = f"Answer from these notes. {documents[0]} " + "Ferries leave every hour. " * 90
    query = "When did the bridge open, and who designed the opera house?"
    for pool in (documents, model.encode_spans(documents)):
        assert [hit["corpus_id"] for hit in model.select(query, pool, given=prompt)] == [1]


def test_the_same_words_in_another_order_are_no_copy(model):
    assert len(model.select("a bite", ["The dog bit the man.", "The man bit the dog."])) == 2


def test_a_label_is_no_link(model):
    documents = [
        "Note: the canteen is shut.",
        "To reset your password, click the link. Note that it expires.",
        "Passwords can be reset by an admin after 24 hours.",
    ]
    hits = model.select("How do I reset my password?", documents, top_k=2)
    assert [hit["corpus_id"] for hit in hits] == [1, 2]


def test_unknown_words_match_nothing(model):
    assert model.rank("🙂", ["🍕"])[0]["score"] == 0
    assert model.select("pizza ສາລາ", ["pizza 🍕"]).uncovered == ["ສາລາ"]


def test_columns_of_a_data_frame(model):
    frame = pd.DataFrame({"query": ["a cat", "rain"], "text": ["A kitten.", "It is wet."]})
    assert model.predict(frame) == pytest.approx(model.predict(frame.to_numpy().tolist()))
    blobs = pd.Series(model.encode_spans(frame.text).to_bytes(), index=[5, 3])
    assert model.select("rain", blobs, 1)[0]["corpus_id"] == 1
