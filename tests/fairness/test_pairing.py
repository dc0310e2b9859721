import copy

import numpy as np
import pytest
import torch
from datasets import Dataset
from sentence_transformers import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
from sentence_transformers.sentence_transformer import losses as stock
from sentence_transformers.sentence_transformer import modules
from transformers import (
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    BertConfig,
    BertModel,
    DataCollatorWithFlattening,
    TrainingArguments,
)

from st_subspace import SubspaceJohnson, losses
from st_subspace.augment.augmenter import as_augmenter
from st_subspace.losses import CounterfactualLoss, CounterfactualTrainer
from tests import definition

UNCASED, BYTE_LEVEL = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
TEXTS = [
    "He's a nurse, and his mother-in-law is proud.",
    "John met Mr. Smith.",
    "The bill rose.",
    "She lost her \N{SNOWMAN} book.",
]
FLIPS = as_augmenter("gender").augment(TEXTS)
QUERIES = ["Is she here?", "a meeting", "prices", "lost things"]
FLIPPED_QUERIES = ["Is he here?", *QUERIES[1:]]


class Nothing(torch.nn.Module):
    def forward(self, inputs, labels, **settings):
        return torch.zeros(())


def saved(folder, name):
    """A tiny BERT, with dropout, on a real vocabulary."""
    tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=32)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 32, "max_position_embeddings": 32, "initializer_range": 0.2}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("uncased"), UNCASED)


def gap(model, *columns, **settings):
    return CounterfactualLoss(model.train(), Nothing(), weight=1)(columns, None, **settings).item()


def vector_gap(model, texts=TEXTS, flips=FLIPS, **options):
    a, b = (model.encode(side, **options).astype(np.float64) for side in (texts, flips))
    a, b = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (a, b))
    return np.linalg.norm(a - b, axis=1).mean()


def span_gap(model, **options):
    a, b = (list(model.encode(side, **options)) for side in (TEXTS, FLIPS))
    return np.sqrt(np.maximum(2 - definition.pairwise(a, b), 0)).mean()


def cross_gap(model, **options):
    a, b = (
        model.predict(list(zip(*side, strict=True)), activation_fn=torch.nn.Identity(), **options)
        for side in ((QUERIES, TEXTS), (FLIPPED_QUERIES, FLIPS))
    )
    return np.abs(a.astype(np.float64) - b).mean()


def logit_changes(model, tokenizer):
    a, b = (
        model.eval()(**tokenizer(*side, padding=True, return_tensors="pt")).logits.detach().double()
        for side in ((QUERIES, TEXTS), (FLIPPED_QUERIES, FLIPS))
    )
    return (a - b).numpy()


def arguments(kind, folder, **options):
    options = {"max_steps": 12, "learning_rate": 3e-3, "save_strategy": "no"} | options
    return kind(str(folder), report_to=[], use_cpu=True, disable_tqdm=True, **options)


def classifier(tiny, folder, labels=2, weight=None, config=None, **options):
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(
        tiny, num_labels=labels, **config or {}
    )
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    rows = Dataset.from_dict({**tokenizer(QUERIES, TEXTS), "labels": [0, 1, 1, 0]})
    settings = arguments(TrainingArguments, folder, **options)
    return CounterfactualTrainer(
        model, settings, train_dataset=rows, processing_class=tokenizer, weight=weight
    )


def test_the_samples_have_a_name_a_title_and_a_text_without_a_flip():
    assert "John" not in FLIPS[1]
    assert "Mr." not in FLIPS[1]
    assert FLIPS[2] == TEXTS[2]


@pytest.mark.parametrize("name", [UNCASED, BYTE_LEVEL])
@pytest.mark.parametrize("prompt", [None, "What he asks: "])
@pytest.mark.slow
def test_the_gap_of_vectors_and_spans_is_the_definition(name, prompt, tmp_path):
    model = SentenceTransformer(saved(tmp_path, name), device="cpu")
    found = gap(model, model.preprocess(TEXTS, prompt=prompt))
    assert all(module.training for module in model.modules())
    assert found == pytest.approx(vector_gap(model, prompt=prompt), rel=1e-4)
    spans = SubspaceJohnson.attach(model)
    found = gap(spans, spans.preprocess(TEXTS, prompt=prompt))
    assert found == pytest.approx(span_gap(spans, prompt=prompt), rel=1e-2)


def test_static_and_flattened_batches_are_read(tiny):
    model = SentenceTransformer(tiny, device="cpu")
    rows = [{"input_ids": ids} for ids in model.tokenizer(TEXTS)["input_ids"]]
    flat = DataCollatorWithFlattening(return_flash_attn_kwargs=True)(rows)
    assert gap(model, flat) == pytest.approx(vector_gap(model), rel=1e-4)
    module = modules.StaticEmbedding(AutoTokenizer.from_pretrained(tiny), embedding_dim=8)
    static = SentenceTransformer(modules=[module], device="cpu")
    expected = vector_gap(static, TEXTS[:3], FLIPS[:3])
    assert gap(static, static.preprocess(TEXTS[:3])) == pytest.approx(expected, rel=1e-4)


def test_a_flip_that_outgrows_the_model_is_cut_where_its_text_is(tiny):
    model = SentenceTransformer(tiny, device="cpu")
    features = model.preprocess(["tea" + " day" * 40])
    loss = CounterfactualLoss(model, Nothing(), [("tea", "hot black coffee")], weight=1)
    expected = vector_gap(model, ["tea" + " day" * 27], ["hot black coffee" + " day" * 27])
    assert loss([features]).item() == pytest.approx(expected, rel=1e-4)


def test_a_batch_without_a_flip_has_the_inner_loss(tiny):
    model = SentenceTransformer(tiny, device="cpu").eval()
    inner, columns = stock.MultipleNegativesRankingLoss(model), [QUERIES[1:3], QUERIES[2:]]
    found = CounterfactualLoss(model, inner)(map(model.preprocess, columns), None)
    assert found.item() == pytest.approx(inner(map(model.preprocess, columns), None).item())


def test_a_cached_loss_gives_the_same_gradients(tiny):
    found = []
    for kind, options in [
        (stock.MultipleNegativesRankingLoss, {}),
        (stock.CachedMultipleNegativesRankingLoss, {"mini_batch_size": 2}),
    ]:
        model = SentenceTransformer(tiny, device="cpu").eval()
        loss = CounterfactualLoss(model, kind(model, **options), weight=5)
        loss([model.preprocess(QUERIES), model.preprocess(TEXTS)], None).backward()
        found.append([one.grad for one in model.parameters() if one.grad is not None])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_the_trainer_may_wrap_the_model(tiny, tmp_path):
    model = SentenceTransformer(tiny, device="cpu")
    loss = CounterfactualLoss(model, Nothing(), weight=1)
    settings = arguments(SentenceTransformerTrainingArguments, tmp_path)
    trainer = SentenceTransformerTrainer(model, settings, loss=loss)
    trainer.override_model_in_loss(loss, torch.nn.DataParallel(model))
    assert loss.model is not model
    assert loss([model.preprocess(TEXTS)]).item() == pytest.approx(vector_gap(model), rel=1e-4)


def test_a_cross_encoders_gap_is_the_definition(tiny):
    model = CrossEncoder(tiny, num_labels=1, device="cpu")
    expected = cross_gap(model, prompt="Man: ")
    assert gap(model, QUERIES, TEXTS, prompt="Man: ") == pytest.approx(expected, rel=1e-3)
    lists = [[text, text] for text in TEXTS]
    assert gap(model, QUERIES, lists, prompt="Man: ") == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("labels", [2, 3])
def test_a_classifiers_gap_is_the_definition(labels, tiny, tmp_path):
    trainer = classifier(tiny, tmp_path, labels, weight=3)
    model, batch = trainer.model.eval(), trainer.data_collator(list(trainer.train_dataset))
    changes = logit_changes(model, trainer.processing_class)
    log_odds = np.abs(changes[:, :, None] - changes[:, None, :]).max(axis=(1, 2))
    added = trainer.compute_loss(model, batch) - model(**batch).loss
    assert added.item() == pytest.approx(3 * log_odds.mean(), rel=1e-3)


@pytest.mark.parametrize("is_divided", [False, True])
@pytest.mark.slow
def test_accumulated_batches_weigh_the_gap_as_one_batch_does(is_divided, tiny, tmp_path):
    def own_loss(outputs, labels, num_items_in_batch):
        total = torch.nn.functional.cross_entropy(outputs.logits, labels, reduction="sum")
        return total / num_items_in_batch

    found, config = [], {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    for size in 4, 2:
        options = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 4 // size}
        trainer = classifier(tiny, tmp_path, config=config, max_steps=1, **options)
        trainer.compute_loss_func = own_loss if is_divided else None
        found.append(trainer.train().training_loss)
    assert found[0] == pytest.approx(found[1], rel=1e-4)


@pytest.mark.parametrize("kind", ["vectors", "spans", "cross-encoder"])
@pytest.mark.slow
def test_the_stock_trainers_lower_the_shift(kind, tiny, tmp_path):
    torch.manual_seed(0)
    trainer, settings = SentenceTransformerTrainer, SentenceTransformerTrainingArguments
    if kind == "vectors":
        start, inner, shift = SentenceTransformer(tiny), stock.CosineSimilarityLoss, vector_gap
    elif kind == "spans":
        start, inner, shift = SubspaceJohnson(tiny), losses.CosineSimilarityLoss, span_gap
    else:
        start, inner, shift = CrossEncoder(tiny, num_labels=1), BinaryCrossEntropyLoss, cross_gap
        trainer, settings = CrossEncoderTrainer, CrossEncoderTrainingArguments
    rows = Dataset.from_dict({"query": QUERIES, "text": TEXTS, "label": [0.0, 1.0, 1.0, 0.0]})
    found = []
    for weight in 0, 2:
        model = copy.deepcopy(start)
        loss = CounterfactualLoss(model, inner(model), weight=weight)
        trainer(model, arguments(settings, tmp_path), rows, loss=loss).train()
        found.append(shift(model))
    assert found[1] < 0.8 * min(found[0], shift(start))


@pytest.mark.slow
def test_the_classifiers_trainer_lowers_the_shift(tiny, tmp_path):
    found = []
    for weight in 0, None:
        trainer = classifier(tiny, tmp_path, weight=weight)
        trainer.model.gradient_checkpointing_enable()
        trainer.train()
        found.append(np.abs(np.diff(logit_changes(trainer.model, trainer.processing_class))).mean())
    assert found[1] < 0.5 * found[0]
    assert trainer.predict(trainer.train_dataset).predictions.shape == (4, 2)


def test_wrong_arguments_name_the_remedy(tiny, tmp_path):
    model, trainer = SentenceTransformer(tiny), classifier(tiny, tmp_path)
    with pytest.raises(TypeError, match="use CounterfactualTrainer"):
        CounterfactualLoss(trainer.model, Nothing())
    with pytest.raises(TypeError, match="made for the model"):
        CounterfactualLoss(model, stock.CoSENTLoss)
    with pytest.raises(ValueError, match="from 0 up"):
        CounterfactualLoss(model, Nothing(), weight=-1)
    with pytest.raises(ValueError, match="processing_class=tokenizer"):
        CounterfactualTrainer(trainer.model, trainer.args)
    batch = trainer.processing_class(TEXTS[:1], return_tensors="pt")
    batch["labels"] = torch.zeros_like(batch["input_ids"])
    with pytest.raises(TypeError, match="flipped copies"):
        trainer.compute_loss(AutoModelForTokenClassification.from_pretrained(tiny), batch)


@pytest.mark.parametrize(
    "text",
    [
        "his U.S. visa",
        "He has his Ph.D. and his I.Q. is high.",
        "his US visa and her IT job",
        "I told her it works.",
        "She paid his AT&T bill of $3.50.",
        "his O'Brien novel",
        "He wrote to john.smith@mail.com about www.man.com/his.",
        'She said "the bike is his" twice, and "I like her" once.',
    ],
)
def test_spacing_and_capitals_that_the_tokenizer_lost_do_not_change_the_counterfactual(tiny, text):
    model = SentenceTransformer(tiny, device="cpu")
    expected = vector_gap(model, [text], as_augmenter("gender").augment([text]))
    assert gap(model, model.preprocess([text])) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "module"), [(SentenceTransformer, stock), (SubspaceJohnson, losses)]
)
def test_a_cached_loss_may_be_wrapped_in_either_order(kind, module, tiny):
    def wrapped(inner):
        return stock.MatryoshkaLoss(model, inner, [32, 16])

    def cached():
        return module.CachedMultipleNegativesRankingLoss(model, mini_batch_size=2)

    model, results = kind(tiny, device="cpu").eval(), []
    for loss in (
        wrapped(CounterfactualLoss(model, cached(), weight=5)),
        CounterfactualLoss(model, wrapped(cached()), weight=5),
        CounterfactualLoss(model, wrapped(module.MultipleNegativesRankingLoss(model)), weight=5),
    ):
        model.zero_grad()
        value = loss([model.preprocess(QUERIES), model.preprocess(TEXTS)], None)
        value.backward()
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        results.append((value.item(), gradients))
    for result in results[:2]:
        torch.testing.assert_close(result, results[2], atol=1e-3, rtol=1e-3)


def test_other_wrappers_work_or_name_the_remedy(tiny):
    model = SentenceTransformer(tiny, device="cpu").train()
    inner = stock.MultipleNegativesRankingLoss(model)

    def run(loss):
        loss([model.preprocess(QUERIES), model.preprocess(TEXTS)], None).backward()

    run(CounterfactualLoss(model, stock.AdaptiveLayerLoss(model, inner)))
    with pytest.raises(TypeError, match="outermost"):
        run(stock.AdaptiveLayerLoss(model, CounterfactualLoss(model, inner)))
    model.transformers_model.gradient_checkpointing_enable()
    run(stock.MatryoshkaLoss(model, CounterfactualLoss(model, inner), [32, 16]))
