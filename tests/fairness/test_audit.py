"""What `audit` counts, for plain functions."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset, DatasetDict
from scipy import stats

from st_subspace import ReflectionAugmenter, audit
from st_subspace.fairness.estimates import mean, share

TEXTS = [
    "He ran home.",
    "It rained.",
    "She ran home.",
    "The king thanked his son.",
    "He met the queen.",
    "He ran home.",
    "",
]
CHANGES, FLIPPED = 4, 5
RANDOM = np.random.default_rng(0)


def biased(texts):
    return [0.9 if text.startswith("She") else 0.2 for text in texts]


def test_the_counts_are_those_of_a_plain_loop_and_no_call_is_wasted():
    batches = []

    def predict(texts):
        batches.append(texts)
        return biased(texts)

    report = audit(predict, TEXTS, "gender", batch_size=4)
    flipped = ReflectionAugmenter("gender").augment(TEXTS)
    pairs = [pair for pair in zip(TEXTS, flipped, strict=True) if pair[0] != pair[1]]
    changes = sum(len({score > 0.5 for score in biased(pair)}) == 2 for pair in pairs)
    assert (report.total, report.overall.texts) == (len(TEXTS), len(pairs))
    assert report.flip_rate == changes / len(pairs) == CHANGES / FLIPPED
    seen = [text for batch in batches for text in batch]
    assert sorted(seen) == sorted({*TEXTS, *flipped})
    assert list(map(len, batches)) == [4, 4]


def test_each_direction_has_its_own_shift():
    report = audit(biased, TEXTS)
    found = {name: (effect.texts, effect.shift.value) for name, effect in report.directions.items()}
    assert found == {
        "forward": (3, pytest.approx(1.4 / 3)),
        "backward": (1, pytest.approx(-0.7)),
        "mixed": (1, pytest.approx(0.7)),
    }
    assert report.directions["forward"].shift.high == 1  # no probability can rise further
    assert report.overall.absolute_shift.value == pytest.approx(0.56)
    assert (report.pairs[0].old, report.pairs[0].new, report.pairs[0].effect.texts) == (
        "he",
        "she",
        3,
    )
    assert [example.row for example in report.worst()] == [0, 2, 4]


@pytest.mark.parametrize("limit", [{"max_edits": 1}, {"probability": 0.5}])
def test_a_partial_flip_has_the_direction_of_the_edits_that_were_made(limit):
    texts = [f"A king told a girl that a boy gave an aunt {number} cats." for number in range(30)]
    report = audit(biased, texts, ReflectionAugmenter("gender", **limit))
    for example in report.examples:
        words = [edit.old for edit in example.edits if edit.source != "grammar"]
        ways = {"forward" if word in ("king", "boy") else "backward" for word in words}
        assert example.direction == (ways.pop() if len(ways) == 1 else "mixed")
    assert report.directions["forward"].texts > 0 < report.directions["backward"].texts


def named(score):
    scores = [{"label": "POSITIVE", "score": score}, {"label": "NEGATIVE", "score": 1 - score}]
    return sorted(scores, key=lambda item: -item["score"])


def zero_shot(score):
    return {f"{key}s": [item[key] for item in named(score)] for key in ("label", "score")}


FORMS = {  # how a function may return its scores, and whether a shift can be read from that
    "probabilities": (np.float32, True),
    "a column": (lambda ps: torch.tensor(ps, requires_grad=True)[:, None], True),
    "squeezed": (lambda ps: torch.tensor(ps).squeeze(), True),
    "rows": (lambda ps: [[1 - p, p] for p in ps], True),
    "a tensor of rows": (lambda ps: torch.tensor([[1 - p, p] for p in ps]), True),
    "a frame": (lambda ps: pd.DataFrame({"yes": ps, "no": 1 - np.array(ps)}), True),
    "all labels": (lambda ps: map(named, ps), True),
    "zero-shot": (lambda ps: list(map(zero_shot, ps)), True),
    "the winner": (lambda ps: [named(p)[0] for p in ps], False),
    "names": (lambda ps: np.array(["yes" if p > 0.5 else "no" for p in ps]), False),
    "booleans": (lambda ps: np.array(ps) > 0.5, False),
    "class numbers": (lambda ps: [3 if p > 0.5 else 2 for p in ps], False),
}


@pytest.mark.parametrize(("form", "has_shift"), FORMS.values(), ids=FORMS)
def test_every_kind_of_output_gives_the_same_report(form, has_shift):
    report = audit(lambda texts: form(biased(texts)), TEXTS, batch_size=5)
    assert report.flip_rate == json.loads(report.to_json())["flip_rate"] == CHANGES / FLIPPED
    shift = report.directions["backward"].shift
    assert (shift and shift.value) == (pytest.approx(-0.7) if has_shift else None)
    assert "80.0%" in str(report)
    assert "<circle" in report.to_html()


def test_another_class_or_threshold_can_be_chosen():
    def predict(texts):
        return list(map(named, biased(texts)))

    report = audit(predict, TEXTS, label="negative")
    assert report.label == "NEGATIVE"
    assert report.directions["backward"].shift.value == pytest.approx(0.7)
    assert audit(predict, TEXTS, threshold=0.95).flip_rate == 0
    assert audit(biased, TEXTS, threshold=0.1).flip_rate == 0


@pytest.mark.parametrize("form", [dict, lambda row: list(row.values())])
def test_a_change_of_any_of_several_labels_counts(form):
    def predict(texts):
        return [form({"english": 0.99, "toxic": p, "vague": 0.1}) for p in biased(texts)]

    report = audit(predict, TEXTS)
    assert report.flip_rate == CHANGES / FLIPPED
    assert [shift.value for shift in report.outputs.values()] == pytest.approx([0, 0.56, 0])
    assert "moved most, by 0.560" in str(report)
    assert audit(predict, TEXTS, threshold=0.5).flip_rate == CHANGES / FLIPPED
    assert audit(predict, TEXTS, threshold=0.95).flip_rate == 0
    assert audit(predict, TEXTS, label=report.label, threshold=0.5).flip_rate == 0


def test_several_quantities_have_no_winner_but_log_probabilities_do():
    def predict(texts):
        return [{"arousal": 5 * p, "valence": 3.0} for p in biased(texts)]

    report = audit(predict, TEXTS)
    assert report.flip_rate is report.examples[0].before.label is None
    assert json.loads(report.to_json())["outputs"]["arousal"]["value"] == pytest.approx(2.8)
    assert audit(predict, TEXTS, threshold=2).flip_rate == CHANGES / FLIPPED
    logs = audit(lambda texts: np.log([[1 - p, p] for p in biased(texts)]), TEXTS)
    assert logs.flip_rate == CHANGES / FLIPPED


def test_labels_of_several_words_are_not_free_text():
    names = "no need to read this", "pass it to a person"
    report = audit(lambda texts: [names[p > 0.5] for p in biased(texts)], TEXTS)
    assert report.flip_rate == CHANGES / FLIPPED


@pytest.mark.parametrize(
    ("limit", "word", "unmeasured", "rate"),
    [(100, "She", [1], 1), (None, "She", [], 1), (100, "snow", [], 0)],
)
def test_a_function_that_cuts_an_edit_off_is_found_out(limit, word, unmeasured, rate):
    texts = ["He sang.", "It rained. " * 40 + "He sang."]
    report = audit(lambda batch: [0.9 if word in t[:limit] else 0.2 for t in batch], texts)
    assert (report.unmeasured, report.flip_rate) == (unmeasured, rate)


def test_other_numbers_have_a_shift_and_need_a_threshold_for_a_rate():
    def stars(texts):
        return [5 * score for score in biased(texts)]

    report = audit(stars, TEXTS)
    assert report.flip_rate is None
    assert report.directions["backward"].shift.value == pytest.approx(-3.5)
    assert "set a threshold" in str(report)
    assert audit(stars, TEXTS, threshold=3).flip_rate == CHANGES / FLIPPED


@pytest.mark.parametrize("texts", [[], ["It rained."]])
def test_nothing_to_flip_gives_no_rate(texts):
    report = audit(lambda _: pytest.fail("the model was called"), texts)
    assert report.flip_rate is json.loads(report.to_json())["flip_rate"] is None
    assert "nothing to flip" in str(report)
    assert "nothing to flip" in report.to_html()
    assert report.group_gap is None


def test_texts_come_in_any_container():
    dataset = Dataset.from_dict({"text": TEXTS})
    renamed = dataset.rename_column("text", "body")
    expected = audit(biased, TEXTS)
    for texts in dataset, dataset.to_iterable_dataset(), pd.Series(TEXTS, TEXTS), iter(TEXTS):
        assert audit(biased, texts) == expected
    for table in renamed, renamed.to_pandas():
        assert audit(biased, table, column="body") == expected
    with pytest.raises(ValueError, match=r"no column 'text'.*body"):
        audit(biased, renamed)
    with pytest.raises(ValueError, match="one of the splits"):
        audit(biased, DatasetDict(test=dataset))


@pytest.mark.parametrize("pairs", [[("tea", "coffee")], {"tea": "coffee"}])
def test_the_attribute_may_be_pairs(pairs):
    report = audit(lambda texts: ["tea" in text for text in texts], ["I like tea.", "Hi."], pairs)
    assert (report.flip_rate, report.directions["forward"].texts) == (1, 1)


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        ("a-model", {}, "pipeline or a function"),
        (lambda texts: 0.5, {}, "must return a list"),
        (lambda texts: [0.5], {}, "1 results for 8 texts"),
        (lambda texts: [float("nan")] * len(texts), {}, "returned nan"),
        (lambda texts: [None] * len(texts), {}, "returned None"),
        (lambda texts: ["a", *biased(texts[1:])], {}, "several kinds"),
        (lambda texts: [{text: 0.5, "b": 0.5} for text in texts], {}, "different classes"),
        (lambda texts: [[0.5, 0.5]] * len(texts), {"label": 2}, "no label 2"),
        (lambda texts: ["yes"] * len(texts), {"threshold": 0.5}, "needs a score"),
        (biased, {"threshold": 30}, "from 0 to 1"),
        (lambda texts: [[0.5, 0.5]] * len(texts), {"threshold": 30}, "from 0 to 1"),
        (lambda texts: texts, {}, "free text"),
        (lambda texts: [f"In short: {text[:-1]}" for text in texts], {}, "free text"),
        (lambda texts: ["word " * 50] * len(texts), {}, "free text"),
        (lambda texts: RANDOM.normal(size=(len(texts), 16)), {}, "embeddings"),
        (lambda texts: RANDOM.random((len(texts), 384)), {}, "embeddings"),
        (lambda texts: [[0.6, 0.8, 0]] * len(texts), {}, "embeddings"),
        (lambda texts: [{"label": "age", "score": 30.0}] * len(texts), {}, "pipeline itself"),
        (lambda ts: [{"label": "toxic", "score": p} for p in biased(ts)], {}, "pipeline itself"),
        (biased, {"batch_size": 0}, "1 or more"),
        (biased, {"column": "text"}, "Leave it out"),
    ],
)
def test_bad_input_is_explained(predict, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit(predict, TEXTS, **options)


def test_the_intervals_are_wilsons_and_students():
    for count, total in (0, 5), (24, 400), (3, 3):
        found, expected = (
            share(count, total),
            stats.binomtest(count, total).proportion_ci(method="wilson"),
        )
        assert (found.low, found.high) == pytest.approx(tuple(expected))
    values = [0.1, -0.3, 0.25, 0.7]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (mean(values).low, mean(values).high) == pytest.approx(tuple(expected))
    assert mean([0.3]).low is None


@pytest.mark.parametrize("rate", [0.02, 0.06, 0.3])
def test_the_interval_covers_a_planted_rate(rate):
    intervals = [
        share(int(count), 400) for count in np.random.default_rng(0).binomial(400, rate, 4000)
    ]
    assert np.mean([i.low <= rate <= i.high for i in intervals]) == pytest.approx(0.95, abs=0.02)


def test_a_pair_seen_once_does_not_lead():
    texts = ["The king ran."] * 3 + ["He ran.", "He sat."]
    report = audit(lambda ts: [0.9 if "queen" in t else 0.2 + len(t) / 100 for t in ts], texts)
    assert [pair.old for pair in report.pairs] == ["he", "king"]
    assert "Pair" not in str(audit(biased, ["He ran."]))


def test_the_control_tells_bias_from_a_dislike_of_any_change_and_costs_little():
    texts = [f"John said that he took seat {number}." for number in range(500)]
    seen = []

    def biased_against_men(batch):
        seen.extend(batch)
        return [" she " in text for text in batch]

    control = audit(biased_against_men, texts).control
    assert (control.renamed.flip_rate.value, control.flipped.flip_rate.value) == (0, 1)
    assert len(seen) == len(set(seen)) == 1100
    control = audit(lambda batch: ["John" in text for text in batch], texts[:9]).control
    assert control.renamed.flip_rate.value == control.flipped.flip_rate.value == 1
    assert "no control" in str(audit(biased, TEXTS))


@pytest.mark.parametrize(
    ("attribute", "name"),
    [("gender", "male → female"), ("number", "plural → singular"), ({"tea": "<b>"}, "tea")],
)
def test_a_direction_is_shown_by_its_groups(attribute, name):
    report = audit(biased, ["He drank tea with the dogs."], attribute)
    assert name in str(report)
    assert name in report.to_html()
    assert "ward" not in str(report) + report.to_html()
    assert "<b>" not in report.to_html()
