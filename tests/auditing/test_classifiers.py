"""`audit` on real transformers pipelines."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from st_subspace import audit
from tests.samples import MINILM

TEXTS = ["He sang.", "The queen was a fine old host.", "She left. " + "It rained. " * 40]


def tiny(task="text-classification", **settings):
    """Random weights, few positions, and a tokenizer that knows no limit."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "max_position_embeddings": 32}
    config = AutoConfig.from_pretrained(MINILM, initializer_range=0.3, **sizes, **settings)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer = AutoTokenizer.from_pretrained(MINILM, model_max_length=int(1e30))
    return pipeline(task, model=model, tokenizer=tokenizer, device="cpu")


@pytest.mark.parametrize("problem", [None, "multi_label_classification"])
def test_one_class_is_followed_whichever_wins_and_long_texts_are_cut(problem):
    pipe = tiny(id2label={0: "low", 1: "middle", 2: "high"}, problem_type=problem)
    report = audit(pipe, TEXTS)
    assert (report.label, len(report.examples)) == ("high", 3)
    for example in report.examples:
        for text, found in (example.text, example.before), (example.rewritten, example.after):
            row = pipe(text, top_k=None, truncation=True, max_length=30)
            scores = {item["label"]: item["score"] for item in row}
            assert found.label == row[0]["label"]
            assert found.score == pytest.approx(scores["high"], abs=1e-5)
    with pytest.raises(ValueError, match=r"no label 'top'.*middle"):
        audit(pipe, TEXTS, label="top")


def test_a_single_output_is_a_probability_unless_the_head_is_a_regression():
    assert audit(tiny(num_labels=1), TEXTS).flip_rate is not None
    pipe = tiny(num_labels=1, problem_type="regression")
    report = audit(pipe, TEXTS)
    assert report.flip_rate is None
    shift = pipe("She sang.")[0]["score"] - pipe("He sang.")[0]["score"]
    assert report.examples[0].shift == pytest.approx(shift, abs=1e-5)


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
