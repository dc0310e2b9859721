import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from st_subspace import SubspaceIndex
from st_subspace.passages.encoder import SpanEncoder
from tests.samples import LEFT, RIGHT

FILLER = " ".join(f"Tomatoes in bed {n} need water and a sunny wall." for n in range(14))
ANSWER = "To reset your password, open Settings. Then click the link that resets the password."
MANUAL = f"# Manual\n\n## Garden\n\n{FILLER}\n\n## Accounts\n\n{FILLER} {ANSWER} {FILLER}\n"
FERRY = "The ferry to the island leaves at noon."
DOCUMENTS = ["INFO: reset", FERRY, MANUAL, "Note: ok"]
QUERY = "How do I reset my password?"


def parts(hits, documents=DOCUMENTS):
    return [documents[hit["corpus_id"]][hit["start"] : hit["end"]] for hit in hits]


@pytest.fixture(scope="module")
def spans(model):
    return model.encode_spans(DOCUMENTS)


def test_the_answer_is_one_hit_and_nothing_pads_it(model):
    hits = model.select(QUERY, DOCUMENTS[1:], max_tokens=300, return_documents=True)
    assert parts(hits, DOCUMENTS[1:]) == [ANSWER]
    assert (hits[0]["headings"], hits[0]["lines"]) == (["Manual", "Accounts"], [9, 9])
    assert (hits[0]["covers"], hits.uncovered) == (["reset", "password"], [])
    assert hits.tokens == len(model.tokenizer.tokenize(ANSWER))


def test_scraps_do_not_take_the_answers_place(model, spans):
    hits = model.select(QUERY, DOCUMENTS, max_tokens=20, spans=spans)
    assert parts(hits) == [ANSWER]
    spans = model.encode_spans(["INFO: the counter was reset at noon"]) + spans[1:]
    with pytest.warns(UserWarning, match="does not fit.*pass the texts"):
        assert model.select(QUERY, spans, max_tokens=20) == []
    hits = model.select(QUERY, spans, max_tokens=300)
    best = model.rank(QUERY, spans)[0]
    assert (hits[0]["start"], hits[0]["end"]) == (best["start"], best["end"])
    assert FERRY not in parts(hits)
    with pytest.raises(ValueError, match="do not hold their texts"):
        hits.to_prompt()


def test_a_collection_without_the_answer_gives_nothing(model, spans):
    hits = model.select("How do I tune a violin?", DOCUMENTS, max_tokens=300, spans=spans)
    assert (hits, hits.tokens, hits.uncovered, hits.to_prompt()) == ([], 0, ["tune", "violin"], "")


@pytest.mark.slow
def test_a_prompt_is_in_reading_order_with_sources(model, spans, tmp_path):
    query = QUERY + " When is the ferry?"
    hits = model.select(query, DOCUMENTS[1:3], max_tokens=100)
    prompt = f"[a, line 1]\n{FERRY}\n\n[b, line 9: Manual > Accounts]\n{ANSWER}"
    assert hits.to_prompt(["a", "b"]) == prompt
    assert hits.to_prompt({1: "b", 0: "a"}) == prompt
    with pytest.raises(ValueError, match="no name for document 1"):
        hits.to_prompt("ab")
    index = SubspaceIndex.build(model, DOCUMENTS[1:3], tmp_path, ["a", "b"], spans=spans[1:3])
    for options in ({}, {"shortlist": 2}):
        assert index.select(query, max_tokens=100, **options)[0].to_prompt() == prompt


@pytest.mark.slow
def test_other_limits_hold_under_a_budget(model, spans):
    def chosen(**limits):
        query = QUERY + " When is the ferry?"
        return parts(model.select(query, DOCUMENTS, max_tokens=100, spans=spans, **limits))

    assert len(chosen(top_k=1)) == 1 < len(chosen())
    assert chosen(min_gain=1) == []
    assert not any("password" in part for part in chosen(given=f"Use these notes. {ANSWER}"))


@settings(max_examples=25)
@given(
    texts=st.lists(st.lists(st.sampled_from([*LEFT, *RIGHT, "\n\n", "```\na\n```"])), max_size=3),
    budget=st.integers(0, 90),
    counter=st.sampled_from([None, len, str.split, "tokenizer"]),
)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_hits_fit_and_neither_overlap_nor_touch(model, texts, budget, counter):
    texts, own = list(map(" ".join, texts)), model.tokenizer
    hits = model.select(
        LEFT[0], texts, max_tokens=budget, count_tokens=own if counter == "tokenizer" else counter
    )
    cut = {len: list, str.split: str.split}.get(counter, own.tokenize)
    assert hits.tokens == sum(len(cut(part)) for part in parts(hits, texts)) <= budget
    for a in hits:
        for b in hits:
            if a is not b and a["corpus_id"] == b["corpus_id"] and a["start"] <= b["start"]:
                assert texts[a["corpus_id"]][a["end"] : b["start"]].strip()


@pytest.mark.slow
def test_stored_spans_spare_the_encoding_and_must_be_the_texts(model, spans, monkeypatch):
    expected = parts(model.select(QUERY, DOCUMENTS, max_tokens=50))
    blank = model.encode_spans([" "] * 4)
    monkeypatch.setattr(SpanEncoder, "stream", lambda *_, **__: pytest.fail("encoded again"))
    assert parts(model.select(QUERY, DOCUMENTS, max_tokens=50, spans=spans.to_bytes())) == expected
    for call in model.rank, model.select:
        for wrong in spans[::-1], blank:
            with pytest.raises(ValueError, match="another text"):
                call(QUERY, DOCUMENTS, spans=wrong)
        with pytest.raises(ValueError, match="all 4 documents"):
            call(QUERY, DOCUMENTS, spans=spans[:2])


def test_an_unknown_word_of_any_length_cannot_pass_the_budget(model):
    hits = model.select("the logo", [f"The logo is {'a1b2' * 500}."], max_tokens=20)
    assert 0 < sum(hit["end"] - hit["start"] for hit in hits) < 400


def test_a_wrong_counter_is_refused(model, spans):
    with pytest.raises(TypeError, match="loaded tokenizer"):
        model.select(QUERY, DOCUMENTS, max_tokens=9, count_tokens="gpt2")
    with pytest.raises(ValueError, match="for max_tokens"):
        model.select(QUERY, DOCUMENTS, count_tokens=len)
    with pytest.raises(ValueError, match="Pass the texts"):
        model.select(QUERY, spans, max_tokens=9, count_tokens=len)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("How do I get the WHO's report, and why isn't it new?", ["WHO's", "report", "new"]),
        ("Wie kann ich das Passwort ändern?", ["Passwort", "ändern"]),
        ("pain die", ["pain", "die"]),
        ("to be or not", ["to", "be", "or", "not"]),
    ],
)
def test_only_words_that_carry_meaning_are_listed(model, query, words):
    assert model.select(query, []).uncovered == words


@pytest.mark.parametrize("limits", [{}, {"max_tokens": 50}])
def test_a_synonym_covers_a_word_and_an_unknown_character_does_not(model, limits):
    hits = model.select("Where can I buy a car ສາລາ?", ["Purchase a vehicle ກຂຄ here."], **limits)
    assert (hits[0]["covers"], hits.uncovered) == (["buy", "car"], ["ສາລາ"])


def test_a_default_value_follows_the_sentence_that_names_it(model):
    options = [
        "* `level` - Used during compression. It is a whole number from 1 to 9.",
        "* `minimum_size` - Do not compress responses smaller than this. Defaults to `500`.",
    ]
    query, text = "How big must a response be before it is compressed?", "\n".join(options)
    assert "Defaults to `500`." in model.select(query, [text, FERRY], max_tokens=60).to_prompt()


def test_a_shared_word_does_not_make_a_query_on_topic(model, spans):
    query = "Which wall of a squash court has the service line painted on it?"
    assert model.select(query, DOCUMENTS, max_tokens=300, spans=spans) == []


def test_a_large_budget_gives_the_best_passage_whole(model):
    text = f"{ANSWER} Support is open on weekdays."
    assert parts(model.select(QUERY, [text, FERRY], max_tokens=1000), [text]) == [text]


@pytest.mark.parametrize(
    ("query", "budget", "expected"),
    [
        ("Who locks a lost laptop?", 10, 6),
        ("Who locks a lost laptop? What does the help desk do?", 10, 10),
        ("Who locks a lost laptop?", 52, 12),  # three budgets of passages with 13 tokens each
    ],
)
def test_only_the_best_passages_are_encoded_again(model, monkeypatch, query, budget, expected):
    texts = [f"A lost laptop of type {n} is locked by the help desk." for n in range(20)]
    stored, encode_readings, sizes = model.encode_spans(texts), type(model).encode_readings, []

    def counting(self, readings, *arguments, **options):
        sizes.append(len(readings))
        return encode_readings(self, readings, *arguments, **options)

    monkeypatch.setattr(type(model), "encode_readings", counting)
    model.select(query, texts, spans=stored, max_tokens=budget)
    assert sizes == [expected]
