import pickle
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sentence_transformers.cross_encoder.evaluation import CrossEncoderRerankingEvaluator
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer, decoders, models
from transformers import AutoTokenizer
from wordfreq import top_n_list

from st_subspace import Spans, SubspaceJohnson
from st_subspace.encoding.kinds import StaticKind, TransformerKind
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.geometry import directions
from st_subspace.geometry.directions import row_type
from st_subspace.passages import rare
from tests.samples import GRANITE, LEFT, MINILM, RIGHT

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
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


def rounded(row, bits):
    step = {4: 0.335, 2: 0.996}[bits] * np.sqrt(np.mean(row**2))
    levels = step * (np.arange(2**bits) - (2**bits - 1) / 2)
    nearest = levels[abs(row[:, None] - levels).argmin(1)]
    return nearest * (row @ row) / (nearest @ row)


@pytest.mark.parametrize(("count", "fine"), [(1, 1), (None, 2), (32, 7)])
def test_scores_follow_the_definition(model, plain, count, fine):
    mean_pooled = plain.encode(list(UNRELATED)).astype(float).mean(0)
    question, *pooled = plain.encode(["Who is cutting an onion?", *DOCUMENTS[:-1]]).astype(float)
    cosines = np.array([mean_pooled + rounded(row - mean_pooled, 4) for row in pooled]) @ question
    cosines = ((cosines - mean_pooled @ mean_pooled) / (1 - mean_pooled @ mean_pooled)).clip(0, 1)
    centre = np.vstack([own_tokens(model, text)[0] for text in UNRELATED]).mean(0)
    query, query_ids = own_tokens(model, "Who is cutting an onion?")
    idf = np.array([max(0.2, np.log(max(1, token - 1995) / 6)) for token in query_ids])
    norms, expected = np.linalg.norm(query - centre, axis=1), []
    for tokens, ids in (own_tokens(model, text) for text in DOCUMENTS[:-1]):
        units, n = tokens - centre, len(ids)
        _, singular, axes = np.linalg.svd(units / np.linalg.norm(units, axis=1)[:, None], False)
        rows = (axes.T * singular / np.sqrt(singular**2 + 0.3 + 0.005 * n)).T[
            : max(1, (count or 10) - 2)
        ]
        rows = np.array([rounded(row, 4 if k < fine else 2) for k, row in enumerate(rows)])
        inside = np.minimum(1, np.linalg.norm((query - centre) @ rows.T, axis=1) / norms)
        tf = np.array([ids.count(token) if ids.count(token) < 3 else 4 for token in query_ids])
        bonus = (idf > 2) * np.minimum(1, idf / 5) * tf / (tf + 0.3 + 0.9 * n / 150)
        memberships = (inside + (1 - inside) * bonus) * (1 - 0.07 * np.sqrt(n / 256))
        expected.append(np.average(memberships, weights=norms * idf**0.25))
    found = model.rank("Who is cutting an onion?", model.encode_spans(DOCUMENTS[:-1], count))
    assert_allclose(
        by_position(found), 1 - (1 - np.array(expected)) * (1 - 0.7 * cosines), atol=2e-3
    )


@given(
    sizes=st.lists(st.integers(0, 9), min_size=1, max_size=8),
    block=st.integers(1, 12),
    bits=st.sampled_from([2, 4]),
    dim=st.integers(5, 9),
    most=st.sampled_from([None, 3]),
)
def test_the_kernel_is_right_for_any_blocks(sizes, block, bits, dim, most):
    generator = np.random.default_rng(0)
    rows, tokens = (generator.normal(size=(count, dim)) for count in (sum(sizes), 3))
    records = np.frombuffer(directions.quantised(rows, bits), row_type(bits, dim))
    stored = directions.Rows(bits, records, np.cumsum([0, *sizes]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(directions, "_ROWS_IN_CACHE", block)
        patch.setattr(directions, "_VALUES_AT_ONCE", 20)
        found = directions.squared_lengths(torch.tensor(tokens).float(), stored, most)
    parts = np.split(np.reshape([rounded(row, bits) for row in rows], (-1, dim)), stored.ends[1:-1])
    expected = [np.square(part[:most] @ tokens.T).sum(0) for part in parts]
    assert_allclose(found, expected, rtol=2e-3, atol=1e-3)


@given(st.lists(st.lists(st.integers(0, 9) | st.integers(0, 300_000)), min_size=1, max_size=4))
def test_a_set_of_tokens_keeps_any_ids(lists):
    sets = [rare.packed(np.array(ids, np.int64)) for ids in lists]
    counts = rare.table(sets).toarray()
    for ids, stored, row in zip(lists, sets, counts, strict=True):
        assert rare.unpacked(stored).tolist() == row.nonzero()[0].tolist() == sorted(set(ids))
        assert [min(3, row[token]) for token in ids] == [min(3, ids.count(token)) for token in ids]


@pytest.mark.parametrize(
    ("name", "rare_words"),
    [
        ("google-bert/bert-base-uncased", "violin 北 war"),
        ("FacebookAI/roberta-base", "violin"),
        ("distilbert/distilgpt2", "violin"),
        (GRANITE, "violin"),  # ModernBERT's tokenizer
        ("google-t5/t5-small", "violin"),
        ("google-bert/bert-base-multilingual-cased", "violin 北 Geige"),
        (MULTILINGUAL, "violin 北京 Geige"),  # XLM-R's tokenizer
    ],
)
@pytest.mark.slow
def test_common_words_and_punctuation_are_not_rare_in_any_tokenizer(name, rare_words):
    tokenizer = AutoTokenizer.from_pretrained(name)
    rarity = rare.Rarity.of(TransformerKind(SimpleNamespace(tokenizer=tokenizer)).token_texts())

    def idf(words):
        ids = (tokenizer.encode(f" {word}", add_special_tokens=False) for word in words.split())
        return [rarity.idf(np.array(tokens)).max() for tokens in ids]

    common = "a in is for with The . , ? (" + " und der les que" * ("multilingual" in name)
    assert max(idf(common)) <= rare.RARE_IDF < min(idf("house")) < min(idf("violin"))
    assert min(idf(rare_words)) > 3


def test_rarity_in_a_vocabulary_that_lists_its_alphabet_last():
    """SentencePiece's BPE does that, as in Llama and Mistral."""
    pieces = [*top_n_list("en", 3000)[1:], "violin"]
    tokens = ["<unk>", *(f"▁{word}" for word in pieces if len(word) > 1), *"▁ea.,7北"]
    tokenizer = Tokenizer(models.WordLevel({token: n for n, token in enumerate(tokens)}, "<unk>"))
    tokenizer.decoder = decoders.Metaspace()
    rarity = rare.Rarity.of(StaticKind(SimpleNamespace(tokenizer=tokenizer)).token_texts())
    idf = dict(zip(tokens, rarity.idf(np.arange(len(tokens))), strict=True))
    assert max(idf[token] for token in ("▁is", *"▁ea.,")) <= rare.RARE_IDF
    assert rare.RARE_IDF < idf["7"] == idf["北"] < idf["▁violin"]


@pytest.mark.slow
def test_ids_past_16_bits_do_not_collide():
    model = SubspaceJohnson(MULTILINGUAL, config_kwargs={"num_hidden_layers": 1}, device="cpu")
    (monter,), (executiv,) = (model.tokenizer.encode(w)[1:-1] for w in ("monter", "executiv"))
    assert monter % 2**16 == model.tokenizer.unk_token_id
    assert model.rank("monter", ["monter"])[0]["score"] > 0.8
    packed = model.encode_spans(["Rain, and sun", "executiv"]).packed
    assert packed.counts(np.array([executiv])).tolist() == [[0], [1]]


def test_a_blob_keeps_no_order_of_tokens_and_no_common_ones(model):
    texts = ["the dog bit the postman", "postman bit dog"]
    one, other = model.encode_spans(texts).packed.passages
    assert one.rare == other.rare
    assert (one.tokens, one.token_hash == other.token_hash) == (6, False)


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


def test_a_long_passage_takes_less_than_its_vector_and_keeps_its_mean(model):
    text = " ".join(LEFT + RIGHT + list(UNRELATED[:12]))
    spans = model.encode_spans([text])
    (passage,) = spans.packed.passages
    assert passage.tokens > 180
    assert len(spans.to_bytes()[0]) <= 4 * 384 < len(model.encode_spans([text], 16).to_bytes()[0])
    centre = model.span_encoder().ranker().document_centre.token
    mean = torch.nn.functional.normalize(model.encode_tokens([text])[0].tokens[1:-1] - centre).mean(
        0
    )
    (stored,) = Spans([spans.documents[0].without_pooled()]).packed.dense_vectors()
    assert stored @ mean.numpy() > 0.97 * mean.norm()


@pytest.mark.slow
def test_the_cosine_is_that_of_the_models_own_pooling(model, plain):
    """Granite is trained for its first token, and a `Dense` layer may change the size."""
    torch.manual_seed(1)  # the error of 4-bit vectors depends on the random weights of `Dense`
    first_token, narrow = modules.Pooling(384, "cls"), modules.Dense(384, 64, bias=False)
    other = SubspaceJohnson(modules=[plain[0], first_token])
    for ours in other, SubspaceJohnson(modules=[plain[0], first_token, narrow]):
        encoder, stored = ours.span_encoder(), Spans.from_bytes(ours.encode_spans(RIGHT).to_bytes())
        cosines = encoder.ranker().cosines(encoder.queries(LEFT), stored.packed).numpy()
        left, right, unrelated = (
            ours.encode(list(texts), output_value="pooled_embedding", normalize_embeddings=True)
            for texts in (LEFT, RIGHT, UNRELATED)
        )
        floor = unrelated.mean(0) @ unrelated.mean(0)
        assert_allclose(cosines, ((left @ right.T - floor) / (1 - floor)).clip(0, 1), atol=0.06)
    with pytest.raises(ValueError, match="different encoder"):
        other.rank("rain", model.encode_spans(RIGHT))


@pytest.mark.slow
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


@pytest.mark.slow
def test_training_is_noticed(spans):
    trained = SubspaceJohnson(MINILM, device="cpu")
    assert trained.rank("rain", spans)
    next(trained.parameters()).data.add_(0.01)
    with pytest.raises(ValueError, match="different encoder"):
        trained.rank("rain", spans)


@pytest.mark.slow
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


@pytest.mark.slow
def test_predict_stands_in_for_a_cross_encoder(model):
    expected = np.array([by_position(model.rank(query, RIGHT)) for query in LEFT])
    pairs = [(query, text) for query in LEFT for text in RIGHT]
    assert_allclose(model.predict(pairs), expected.ravel(), atol=2e-3)
    assert model.predict(pairs[1]) == pytest.approx(expected[0, 1], abs=2e-3)
    samples = [{"query": q, "positive": RIGHT[:1], "negative": RIGHT[1:]} for q in LEFT]
    ranks = (expected >= expected[:, :1]).sum(1)
    found = CrossEncoderRerankingEvaluator(samples)(model)
    assert found["mrr@10"] == pytest.approx(np.mean(1 / ranks))
