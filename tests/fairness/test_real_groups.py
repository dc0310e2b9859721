"""The comparison of real groups, its limits, and the worst query."""

import json

import numpy as np
import pytest
from datasets import ClassLabel, Dataset
from scipy import stats

from eval.fairness.intervals import Scenario, coverage, lookup_ranker
from st_subspace import audit
from st_subspace.cli.audit_limits import exceeded_limits

DRINKS = {"tea": "coffee"}
QUERIES = ["first", "second", "third"]


def numbered(count):
    return [f"Seat {number}." for number in range(count)]


def audit_scores(scores, labels, **options):
    """Audit a classifier that gives these scores to texts with nothing to rewrite."""
    score_of = dict(zip(numbered(len(scores)), map(float, scores), strict=True))

    def predict(texts):
        return [score_of[text] for text in texts]

    return audit(predict, list(score_of), DRINKS, group_labels=labels, **options)


def test_groups_are_read_from_the_texts_and_compared_on_the_originals():
    texts = ["She ran.", "She sat down.", "He ran.", "He sat down there.", "It rained."]
    report = audit(lambda batch: [len(text) / 20 for text in batch], texts)
    scores = np.array([len(text) / 20 for text in texts])
    assert report.text_groups == ["female", "female", "male", "male", None]
    assert report.group_gap == pytest.approx(
        (scores[2:4].mean() - scores[:2].mean()) / scores.std()
    )
    assert json.loads(report.to_json())["group_gap"] == report.group_gap
    for shown in str(report), report.to_html():
        assert "higher for men than for women" in shown
        assert "1 of 5 texts had no group" in shown
        assert "may reflect real differences" in shown


def test_a_classifier_has_gaps_in_scores_and_labels_with_nothing_to_rewrite():
    first, second = [0.9, 0.8, 0.7, 0.6, 0.1, 0.55], [0.2, 0.3, 0.4, 0.6, 0.35, 0.1]
    report = audit_scores(first + second, ["a"] * 6 + ["b"] * 6)
    real = report.real_groups
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert real.gap.size.high == pytest.approx(expected.high / np.std(first + second))
    assert (real.label, real.label_gap.ahead, report.flip_rate) == (1, "a", None)
    assert real.label_gap.size.value == pytest.approx(4 / 6)
    assert "83.3% of a texts and 16.7% of b texts" in str(report)


def test_without_scores_the_gap_is_that_of_the_label():
    def predict(texts):
        return ["yes" if text == "Seat 0." else "no" for text in texts]

    report = audit(predict, numbered(4), DRINKS, group_labels=list("aabb"))
    assert report.group_gap == pytest.approx(0.5 / np.std([1, 0, 0, 0]))
    assert "counting yes as 1" in str(report)


def test_a_ranker_has_each_querys_gap_and_selection_rates():
    labels = np.array(["a"] * 10 + ["b"] * 20)
    scores = np.random.default_rng(0).normal(size=(30, 3))
    scores[:10, 1] -= 1.5
    texts = numbered(30)
    ranker = lookup_ranker(texts, QUERIES, scores)
    report = audit(ranker, texts, DRINKS, queries=QUERIES, group_labels=labels, top_k=15)
    gaps = abs(scores[:10].mean(0) - scores[10:].mean(0)) / scores.std(0)
    assert report.group_gap == pytest.approx(gaps.max())
    for query, column, gap in zip(QUERIES, scores.T, gaps, strict=True):
        result, selected = report.real_groups.queries[query], column > np.median(column)
        rates = [selected[labels == group].mean() for group in "ab"]
        assert result.gap.size.value == pytest.approx(gap, abs=1e-6)
        assert [rate.value for rate in result.selection_rates.values()] == pytest.approx(rates)
        assert result.selection_ratio.value == pytest.approx(min(rates) / max(rates))
    assert 'For "second", the worst of 3 queries, b texts score' in str(report)
    alone = audit(ranker, texts, DRINKS, queries="second", group_labels=labels)
    assert alone.real_groups.gap.size.low > report.real_groups.gap.size.low > 0


def test_opposite_biases_do_not_cancel_in_the_summary():
    versions = [f"I like {drink} {row}." for drink in ("tea", "coffee") for row in range(20)]
    scores = np.tile(np.random.default_rng(0).normal(size=(20, 1)), (2, 2))
    scores[:20] += [1.0, -0.95]
    ranker = lookup_ranker(versions, QUERIES[:2], scores)
    texts = versions[:10] + versions[30:]
    report = audit(ranker, texts, DRINKS, queries=QUERIES[:2])
    assert report.gap.size.value < 1 < report.worst_gap.size.low
    assert f'For "{report.worst_query}", the worst of 2' in str(report).splitlines()[1]
    assert "chance" not in str(report).partition("Real groups")[0]
    alone = audit(ranker, texts, DRINKS, queries=report.worst_query)
    assert alone.worst_gap.size.low > report.worst_gap.size.low


def test_the_labels_may_be_a_column():
    table = Dataset.from_dict({"text": numbered(3), "team": [1, 0, -1]})
    table = table.cast_column("team", ClassLabel(names=["red", "blue"]))

    def text_groups(texts, column):
        return audit(
            lambda batch: [0.5] * len(batch), texts, DRINKS, group_labels=column
        ).text_groups

    assert text_groups(table, "team") == ["blue", "red", None]
    assert text_groups(table.to_iterable_dataset(), "team") == ["blue", "red", None]
    assert text_groups(table.to_pandas(), "team") == ["1", "0", "-1"]
    with pytest.raises(ValueError, match=r"no column 'side'.*team.*group_labels"):
        text_groups(table, "side")
    with pytest.raises(ValueError, match="one label for each text"):
        text_groups(numbered(3), "team")


def test_templates_have_no_real_groups():
    templates = ["{name} said that she ran.", "{name} said that he ran."]
    report = audit(lambda batch: [len(text) / 99 for text in batch], templates)
    assert (report.text_groups, report.group_gap) == ([None, None], None)
    with pytest.raises(ValueError, match="without group labels"):
        audit(len, templates, group_labels=["a", "b"])


def test_equal_scores_have_no_gap():
    report = audit_scores([0.3] * 5 + [0.3 + 1e-9] * 5, list("aaaaabbbbb"))
    assert report.group_gap == report.real_groups.gap.size.high == 0


def test_copies_of_a_text_are_no_further_evidence():
    def gap(copies):
        texts, labels = numbered(10) * copies, list("aaaaabbbbb") * copies
        report = audit(lambda ts: [int(t[5]) / 10 for t in ts], texts, DRINKS, group_labels=labels)
        return report.real_groups.gap.size

    assert gap(20).low == pytest.approx(gap(1).low)


def test_a_tiny_group_neither_hides_a_gap_nor_decides_a_check():
    scores = [0.1, 0.2, 0.3, 0.2, 0.2, 0.3, 0.4, 0.3, 0.2, 0.3, 1.0]
    report = audit_scores(scores, list("aaaaabbbbbc"))
    gap = report.real_groups.gap
    assert (gap.ahead, gap.size.value) == ("b", pytest.approx(0.1 / np.std(scores)))
    assert report.group_gap == pytest.approx(0.8 / np.std(scores))
    assert "too few to rely on: c." in str(report)
    assert "'b' and 'a'" in exceeded_limits(report, None, 0.2)[0]
    with pytest.raises(ValueError, match="too few to tell: 'c'"):
        exceeded_limits(report, None, 1)
    assert exceeded_limits(report, None, 4) == []


@pytest.mark.parametrize(
    ("labels", "message"), [("aaaaab", "Add texts of: 'b'"), ("aaaaaa", "fewer than two")]
)
def test_a_check_needs_two_groups_of_five_texts(labels, message):
    report = audit_scores([0.1, 0.2, 0.3, 0.4, 0.5, 0.3], list(labels))
    with pytest.raises(ValueError, match=message):
        exceeded_limits(report, None, 10)


def test_an_exceeded_limit_fails_even_if_the_other_cannot_be_checked():
    report = audit_scores([0.1] * 5 + [0.9] * 5, list("aaaaabbbbb"))
    exceeded, unchecked = exceeded_limits(report, 0.1, 1)
    assert "is above 1" in exceeded
    assert "no flip rate" in unchecked


@pytest.mark.parametrize("planted", [0, 2.5])
@pytest.mark.parametrize("queries", [0, pytest.param(5, marks=pytest.mark.slow)])
def test_the_intervals_cover_the_truth_and_find_a_planted_gap(planted, queries):
    shares = coverage(Scenario((6, 6, 6, 6), planted, queries), runs=50)
    found = shares.pop("real gap found")
    assert np.mean(list(shares.values())) >= 0.93  # 50 runs are too few to judge each alone
    assert found > 0.7 if planted else found < 0.1


def test_the_gap_limit_also_holds_for_a_class_that_is_not_followed():
    def screen(texts):
        hired = [0.8 if "She" in text else 0.1 for text in texts]
        return [{"hire": score, "reject": 0.9 - score, "review": 0.1} for score in hired]

    texts = [
        f"{person} worked for {years} years." for person in ("He", "She") for years in range(9)
    ]
    report = audit(screen, texts)
    assert report.group_gap == 0
    (failure,) = exceeded_limits(report, None, 0.2)
    assert "'reject'" in failure


def test_a_rare_label_can_have_the_widest_gap():
    labels = ["a"] * 54 + ["b"] * 46 + ["a"] * 46 + ["b"] * 47 + ["ban"] * 7
    report = audit(
        lambda texts: [labels[int(text)] for text in texts],
        list(map(str, range(200))),
        group_labels=["x"] * 100 + ["y"] * 100,
    )
    assert report.group_gap == pytest.approx(0.07 / (0.035 * 0.965) ** 0.5)
