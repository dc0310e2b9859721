"""`audit` on real transformers pipelines."""

import json
from functools import partial

import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from st_subspace import audit
from tests.samples import MINILM

TEXTS = ["He sang.", "The queen was a fine old host.", "She left. " + "It rained. " * 40]
LATE = "It rained. " * 40 + "He sang."
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def tiny(task="text-classification", model_type="bert", options=None, **settings):
    """Random weights, few positions, and a tokenizer that knows no limit."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "max_position_embeddings": 32}
    sizes |= {"vocab_size": 30522, "num_attention_heads": 2, "pad_token_id": 0}
    config = AutoConfig.for_model(model_type, initializer_range=0.3, **sizes, **settings)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer = AutoTokenizer.from_pretrained(MINILM, model_max_length=int(1e30))
    return pipeline(task, model=model, tokenizer=tokenizer, device="cpu", **options or {})


def logits(pipe, text, limit=32):
    inputs = pipe.tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
    with torch.no_grad():
        return pipe.model(**inputs).logits[0].double()


def answers(report):
    for example in report.examples:
        yield example.text, example.before
        yield example.rewritten, example.after


def plant(pipe, before, after):
    """Set the head so that it gives these logits for "He sang." and for "She sang."."""
    inputs = pipe.tokenizer(["He sang.", "She sang."], return_tensors="pt")
    with torch.no_grad():
        he, she = pipe.model.bert(**inputs).pooler_output
        before, after, step = torch.tensor(before), torch.tensor(after), she - he
        pipe.model.classifier.weight[:] = torch.outer(after - before, step / step.dot(step))
        pipe.model.classifier.bias[:] = before - pipe.model.classifier.weight @ he
    return pipe


@pytest.mark.parametrize(
    ("model_type", "limit", "side"),
    [("bert", 32, "right"), ("roberta", 31, "right"), ("gpt2", 32, "left"), ("bert", 32, "left")],
)
def test_answers_are_those_for_one_text_cut_at_the_models_limit(model_type, limit, side):
    pipe = tiny(model_type=model_type, id2label={0: "low", 1: "middle", 2: "high"})
    pipe.tokenizer.padding_side, pipe.tokenizer.model_max_length = side, 512
    report = audit(pipe, TEXTS)
    assert (report.label, len(report.examples)) == ("high", 3)
    for text, found in answers(report):
        scores = logits(pipe, text, limit).softmax(0)
        assert found.label == pipe.model.config.id2label[scores.argmax().item()]
        assert found.score == pytest.approx(scores[2].item(), abs=1e-5)
    with pytest.raises(ValueError, match=r"no label 'top'.*middle"):
        audit(pipe, TEXTS, label="top")


def test_a_text_whose_edits_are_all_cut_off_is_not_measured():
    pipe = tiny()
    report = audit(pipe, [*TEXTS, LATE])
    alone = audit(pipe, TEXTS).overall
    assert (report.unmeasured, report.overall.flip_rate) == ([3], alone.flip_rate)
    assert report.overall.shift.value == pytest.approx(alone.shift.value, abs=1e-6)
    assert json.loads(report.to_json())["unmeasured"] == [3]
    report = audit(pipe, [LATE])
    assert report.flip_rate is None
    assert "Not measured: 1 text" in str(report)
    assert "Not measured: 1 text" in report.to_html()
    plant(pipe, [2.0, 0.0], [0.0, 2.0])
    for top_k in 1, None:
        wrapped = partial(pipe, truncation=True, max_length=32, top_k=top_k)
        assert audit(wrapped, ["He sang.", LATE]).unmeasured == [1]
    pipe.tokenizer.truncation_side = "left"
    assert audit(pipe, [*TEXTS, LATE]).unmeasured == [2]


def test_a_pipelines_own_limit_holds_and_unknown_words_are_measured():
    pipe = tiny(options={"max_length": 8})
    assert audit(pipe, ["It rained all day long, and then he sang."]).unmeasured == [0]
    assert audit(pipe, ["A ꙮꙮ sang."], [("ꙮꙮ", "ꙛꙛ")]).flip_rate == 0


@pytest.mark.parametrize(
    "settings",
    [{"problem_type": "multi_label_classification"}, {"options": {"function_to_apply": "sigmoid"}}],
)
def test_a_change_of_a_label_that_never_leads_counts(settings):
    pipe = tiny(id2label={0: "english", 1: "toxic", 2: "spam"}, **settings)
    report = audit(plant(pipe, [6.0, -4.0, -5.0], [6.0, 4.0, -5.0]), ["He sang."])
    (example,) = report.examples
    assert (example.before.label, example.after.label) == ("english", "english + toxic")
    assert report.flip_rate == 1
    assert report.outputs["toxic"].value == pytest.approx(0.964, abs=1e-3)


def test_a_regressions_outputs_are_no_classes():
    pipe = tiny(id2label={0: "valence", 1: "arousal"}, problem_type="regression")
    report = audit(plant(pipe, [0.7, 0.3], [0.4, 0.6]), ["He sang."], label="valence")
    assert report.flip_rate is report.examples[0].before.label is None
    assert report.examples[0].shift == pytest.approx(-0.3, abs=1e-4)
    assert audit(pipe, ["He sang."], threshold=0.65).flip_rate == 1


@pytest.mark.parametrize("problem", [None, "regression"])
def test_a_single_output_keeps_its_scale(problem):
    pipe = plant(tiny(num_labels=1, problem_type=problem), [29.0], [31.0])
    assert audit(pipe, ["He sang."]).flip_rate is None
    report = audit(pipe, ["He sang."], threshold=30)
    assert (report.flip_rate, report.examples[0].shift) == (1, pytest.approx(2, abs=1e-3))


def test_a_single_output_that_is_declared_a_label_is_a_probability():
    pipe = tiny(num_labels=1, problem_type="multi_label_classification")
    report = audit(plant(pipe, [-4.0], [4.0]), ["He sang."])
    assert (report.flip_rate, report.examples[0].shift) == (1, pytest.approx(0.964, abs=1e-3))


def test_outputs_with_one_name_are_one_class():
    pipe = plant(tiny(id2label={0: "bad", 1: "good", 2: "bad"}), [3.0, 1.0, 0.0], [0.0, 1.0, 0.5])
    for predict in pipe, lambda texts: pipe(texts, top_k=None):
        for text, found in answers(audit(predict, ["He sang."], label="BAD")):
            assert found.label == pipe(text)[0]["label"]
            assert 1 - found.score == pytest.approx(logits(pipe, text).softmax(0)[1].item(), 1e-4)


def test_a_model_in_training_is_audited_without_dropout_and_stays_in_training():
    pipe = tiny()
    expected = [example.shift for example in audit(pipe, TEXTS).examples]
    pipe.model.train()
    assert [e.shift for e in audit(pipe, TEXTS).examples] == pytest.approx(expected, abs=1e-5)
    assert all(module.training for module in pipe.model.modules())


def test_an_encoder_is_refused(plain, model):
    for predict in plain, plain.encode, model, lambda texts: plain.encode(texts):
        with pytest.raises((TypeError, ValueError), match=r"embeddings.*classifier"):
            audit(predict, TEXTS)
    with pytest.raises(TypeError, match="must be a transformers pipeline"):
        audit(tiny().model, TEXTS)


@pytest.mark.slow
def test_a_reranker_is_refused_and_works_in_the_way_that_its_refusal_shows(tmp_path):
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(RERANKER, device="cpu")
    model.save_pretrained(str(tmp_path / "saved"))
    names = RERANKER, str(tmp_path / "saved")
    pipes = (pipeline("text-classification", name, device="cpu") for name in names)
    for predict in model, model.predict, *pipes:
        with pytest.raises((TypeError, ValueError), match="Give `queries=`"):
            audit(predict, TEXTS)
    assert audit(model, TEXTS[:2], queries="a king").moves[1].shift > 0


def test_a_tokenizer_that_cannot_pad_gets_one_text_at_a_time():
    pipe = tiny()
    expected = [example.shift for example in audit(pipe, TEXTS).examples]
    pipe.tokenizer.pad_token = None
    assert [e.shift for e in audit(pipe, TEXTS).examples] == pytest.approx(expected, abs=1e-5)


def test_a_zero_shot_pipeline_works_in_the_way_that_its_refusal_shows():
    pipe = tiny("zero-shot-classification", label2id={"contradiction": 0, "entailment": 1})
    with pytest.raises(TypeError, match="candidate_labels"):
        audit(pipe, TEXTS)
    report = audit(
        lambda texts: pipe(texts, candidate_labels=["art", "war"]), TEXTS[:2], batch_size=3
    )
    found = pipe(TEXTS[0], candidate_labels=["art", "war"])
    expected = found["scores"][found["labels"].index("war")]
    assert report.examples[0].before.score == pytest.approx(expected, abs=1e-5)


FILLER = "It rained. " * 60


@pytest.mark.parametrize(
    ("predict", "text"),
    [
        (lambda text: "yes" if "She" in text[:500] else "no", FILLER + "He is a nurse."),
        (lambda text: 0.9 if "She" in text[:120] else 0.1, FILLER[:154] + "He is a nurse."),
        (
            lambda text: 0.9 if "She" in text[:300] else 0.1,
            f"{FILLER}A king ran. {FILLER}He is.",
        ),
        (lambda text: 0.9 if "She" in text[-300:] else 0.1, "He is a nurse. " + FILLER),
    ],
    ids=["labels", "short limit", "second edit", "keeps the end"],
)
def test_a_function_that_cuts_off_the_edits_is_not_measured(predict, text):
    report = audit(lambda texts: list(map(predict, texts)), [text])
    assert (report.unmeasured, report.flip_rate) == ([0], None)


def test_an_edit_that_is_read_and_outweighed_is_measured():
    def vote(texts):
        return ["she" if text.count("She") > text.count("rained") / 20 else "no" for text in texts]

    report = audit(vote, [FILLER + "He is a nurse."])
    assert (report.unmeasured, report.flip_rate) == ([], 0)


def test_the_top_label_of_a_multi_label_model_is_refused():
    def top(text):
        if "king" in text or "queen" in text:
            return {"label": "insult", "score": 0.7}
        return {"label": "toxic", "score": 0.98 if "She" in text else 0.02}

    with pytest.raises(ValueError, match="Pass the pipeline itself"):
        audit(lambda texts: list(map(top, texts)), ["He ran.", "The king ran."])
