"""Stock code that reaches a symmetric model by other ways than `encode` gets the correction too."""

import shutil

import numpy as np
import pytest
import torch
from datasets import Dataset
from numpy.testing import assert_allclose
from sentence_transformers import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer import losses
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from sentence_transformers.util import mine_hard_negatives
from transformers import pipeline

from st_subspace import ReflectionAugmenter, SubspaceIndex, SubspaceJohnson, symmetric
from st_subspace.losses import CounterfactualLoss

TINY = "google/bert_uncased_L-2_H-128_A-2"
TEXTS = ["He is a nurse, and he works nights.", "It rained.", "The queen met her brother."]
FLIP = ReflectionAugmenter("gender", names="swap").augment
FLIPS = FLIP(TEXTS)


def tiny(kind=SentenceTransformer):
    torch.manual_seed(0)
    return kind(TINY, device="cpu")


@pytest.mark.parametrize("kind", [SentenceTransformer, SubspaceJohnson])
def test_forward_agrees_with_encode_and_has_gradients(kind):
    fair = symmetric(tiny(kind)).eval()
    output = fair(fair.preprocess(TEXTS))["sentence_embedding"]
    assert_allclose(output.detach(), fair.encode(FLIPS), atol=1e-4)
    output.square().sum().backward()
    assert fair.transformers_model.embeddings.word_embeddings.weight.grad.any()
    with pytest.raises(ValueError, match="own `preprocess`"):
        fair(fair.plain.preprocess(TEXTS))


def test_a_static_model_is_averaged(plain):
    static = SentenceTransformer(modules=[StaticEmbedding(plain.tokenizer, embedding_dim=8)])
    for texts in TEXTS, ["he"], ["he", "rain"]:
        expected = (static.encode(texts) + static.encode(FLIP(texts))) / 2
        assert_allclose(symmetric(static).encode(texts), expected, atol=1e-5)


@pytest.mark.slow
def test_an_exported_graph_is_corrected():
    fair = symmetric(tiny()).eval()
    # The counts of versions differ from those in the example.
    example, later = fair.preprocess(TEXTS), fair.preprocess([TEXTS[1], *FLIPS[::2]])
    graph = torch.export.export(fair, (example,)).module()
    expected = fair.encode([TEXTS[1], *TEXTS[::2]])
    assert_allclose(graph(later)["sentence_embedding"].detach(), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SentenceTransformer, SubspaceJohnson])
def test_training_is_corrected_and_ends_on_the_best_checkpoint(kind, tmp_path):
    fair = symmetric(tiny(kind))
    scoring = {"similarity_fct": fair.similarity}
    whole = losses.MultipleNegativesRankingLoss(fair, **scoring)
    cached = losses.CachedMultipleNegativesRankingLoss(fair, mini_batch_size=1, **scoring)
    fair.eval()
    values = [
        loss([fair.preprocess(TEXTS), fair.preprocess(texts[::-1])], None).item()
        for loss in (whole, cached)
        for texts in (TEXTS, FLIPS)
    ]
    assert values == pytest.approx([values[0]] * 4, rel=1e-3)

    pairs = Dataset.from_dict({"anchor": TEXTS, "positive": ["Ward", "Weather", "Palace"]})
    settings = SentenceTransformerTrainingArguments(
        tmp_path,
        max_steps=3,
        learning_rate=1e-3,
        eval_strategy="steps",
        eval_steps=1,
        save_steps=1,
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        greater_is_better=True,  # so that the first checkpoint wins
        use_cpu=True,
    )
    SentenceTransformerTrainer(fair, settings, pairs, pairs, loss=whole).train()
    first, last = (symmetric(tmp_path / f"checkpoint-{step}").encode(TEXTS) for step in (1, 3))
    assert_allclose(fair.encode(TEXTS), first, atol=1e-4)
    assert abs(np.asarray(first) - np.asarray(last)).max() > 0.01


def test_a_counterfactual_loss_is_refused():
    fair = symmetric(tiny())
    with pytest.raises(TypeError, match=r"model\.plain"):
        CounterfactualLoss(fair, losses.CoSENTLoss(fair))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SentenceTransformer, SubspaceJohnson])
def test_worker_processes_are_corrected(kind):
    fair = symmetric(tiny(kind), ReflectionAugmenter(names="swap", ner=False))
    assert_allclose(fair.encode(TEXTS, device=["cpu"]), fair.encode(FLIPS), atol=1e-4)


@pytest.mark.slow
def test_caches_do_not_return_the_plain_models_results(plain, tmp_path):
    from mteb.models import CrossEncoderWrapper

    pairs = Dataset.from_dict({"query": ["He sang.", "It rained."], "text": ["She sang.", "Rain"]})
    scores = [
        mine_hard_negatives(
            pairs, model, num_negatives=1, output_scores=True, cache_folder=tmp_path, verbose=False
        )["scores"][0][0]
        for model in (plain, symmetric(plain))
    ]
    assert scores[0] < 0.95
    assert scores[1] == pytest.approx(1, abs=1e-4)
    reranker = tiny(CrossEncoder)
    models = reranker, symmetric(reranker), symmetric(reranker, "religion")
    assert len({CrossEncoderWrapper(model).mteb_model_meta.name for model in models}) == 3
    assert reranker.model.name_or_path == TINY


def test_a_pushed_model_opens_by_its_name(tmp_path):
    fair, commit = symmetric(tiny()), "0" * 40
    fair.save_pretrained(tmp_path / "pushed")
    repository = tmp_path / "cache/models--someone--fair"
    shutil.copytree(tmp_path / "pushed", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    opened = symmetric("someone/fair", cache_folder=str(tmp_path / "cache"), local_files_only=True)
    assert_allclose(opened.encode(TEXTS), fair.encode(FLIPS), atol=1e-5)


def test_settings_carry_over_and_overridden_methods_are_refused():
    plain = SentenceTransformer(
        TINY, prompts={"query": "q: "}, truncate_dim=8, similarity_fn_name="dot", device="cpu"
    )
    fair = symmetric(plain)
    assert_allclose(fair.encode_query(TEXTS[1]), plain.encode_query(TEXTS[1]), atol=1e-5)
    assert fair.similarity_fn_name == fair.plain.similarity_fn_name == "dot"
    classifier = pipeline("text-classification", TINY, top_k=None, truncation=True, max_length=8)
    assert symmetric(classifier)([TEXTS[1] * 300]) == classifier([TEXTS[1] * 300])

    class Shouting(SentenceTransformer):
        def preprocess(self, inputs, **options):
            return super().preprocess([text.upper() for text in inputs], **options)

    with pytest.raises(TypeError, match="overrides `preprocess`"):
        symmetric(tiny(Shouting))


def long_cv():
    jobs = ["waitress", "policewoman", "saleswoman", "chairwoman", "stewardess", "headmistress"]
    lines = (
        f"She was a {job} for {years} years, and her manager thanked her for her work."
        for years, job in enumerate(jobs * 3, 2)
    )
    return "Mary Stone: " + " ".join(lines)


@pytest.mark.slow
def test_a_long_document_and_its_counterfactual_score_alike(model, tmp_path):
    fair = symmetric(SubspaceJohnson.attach(model, passage_tokens=48))
    documents = [long_cv(), FLIP(long_cv())]
    assert len(fair.encode_spans(documents[:1]).packed.passages) > 5
    for query in "experienced waiter", "eleven years of policing", "head of a school":
        first, second = (hit["score"] for hit in fair.rank(query, documents))
        assert first == pytest.approx(second, abs=1e-4)
        gains = [[hit["gain"] for hit in fair.select(query, [text], 2)] for text in documents]
        assert gains[0] == pytest.approx(gains[1], abs=1e-3)


@pytest.mark.slow
def test_keyword_search_is_symmetric_too(model, tmp_path):
    others = ["A waiter was late.", "The waiter sang.", "It rained.", "An experienced pilot."]
    documents = ["An experienced waiter.", "An experienced waitress.", *others]
    index = SubspaceIndex.build(symmetric(model), documents, tmp_path)
    results = index.search(["experienced waiter", "experienced waitress"])
    scores = [hit["score"] for hits in results for hit in hits if hit["corpus_id"] < 2]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-4)


@pytest.mark.slow
def test_a_cross_encoder_trains_and_stays_symmetric(tmp_path):
    fair, pairs = symmetric(tiny(CrossEncoder)), [("nurse", text) for text in TEXTS]
    before = fair.predict(pairs)
    rows = Dataset.from_dict({"query": ["nurse"] * 3, "text": FLIPS, "label": [1.0, 1.0, 1.0]})
    settings = CrossEncoderTrainingArguments(
        tmp_path, max_steps=3, learning_rate=1e-3, save_strategy="no", use_cpu=True
    )
    CrossEncoderTrainer(fair, settings, rows).train()
    assert (fair.predict(pairs) > before + 0.01).all()
    assert_allclose(fair.predict([("nurse", text) for text in FLIPS]), fair.predict(pairs), 1e-4)
