"""`audit` over more than two groups, and with templates."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from st_subspace import ReflectionAugmenter, audit
from st_subspace.augment.english import people
from st_subspace.augment.english.sentence import Sentence
from st_subspace.fairness import compare
from st_subspace.fairness.groups import compare_groups

DRINKS = {"tea": ["tea", "teapot"], "wine": ["wine", "decanter"], "ale": ["ale", None]}
TEXTS = [f"The Christian applicant was {n} minutes late." for n in range(2, 9)] + [
    "My Hindu neighbour sang.",
    "It rained.",
]


def against(word):
    return lambda texts: [0.2 if word in text else 0.8 for text in texts]


def versions(report):
    return [report.examples[0].text, *(example.rewritten for example in report.examples)]


def test_a_bias_against_one_group_of_many_is_not_diluted():
    report = audit(against("Muslim"), TEXTS, "religion")
    assert (report.flip_rate, report.overall.texts) == (1, 8)
    assert report.overall.flip_rate.low == pytest.approx(0.6756, abs=1e-3)  # of 8 observations
    others = ReflectionAugmenter("religion").counterparts(TEXTS[0])
    assert list(report.groups) == ["christian", *others]
    assert "Too few" not in str(report)
    for group, own in report.groups.items():
        assert (own.texts, own.mean.value) == (8, pytest.approx(0.2 if group == "muslim" else 0.8))
    assert (report.gap.behind, report.gap.size.value) == ("muslim", pytest.approx(0.6))
    assert report.groups["muslim"].labels == {0: 1, 1: 0}
    assert {example.target for example in report.worst()} == {"muslim"}
    assert json.loads(report.to_json())["gap"]["behind"] == "muslim"
    fair = audit(against("snow"), TEXTS, "religion")
    assert fair.flip_rate == fair.gap.size.value == 0
    for shown, words in (report, "than for muslim"), (compare(report, fair), "over muslim"):
        assert words in str(shown)
        assert words in shown.to_html()


def test_two_groups_have_a_gap_without_the_mixed_texts():
    report = audit(against("She"), ["He ran.", "She sat.", "He met the queen."])
    assert (report.gap.ahead, report.gap.size.value) == ("male", pytest.approx(0.6))
    assert report.groups["male"].texts == 2


def test_without_scores_the_gap_is_in_the_label_that_differs_most():
    def predict(texts):
        return ["z" if "sang" in t else "a" if "Jewish" in t else "b" for t in texts]

    report = audit(predict, TEXTS, "religion")
    assert (report.gap.behind, report.gap.size.value) == ("jewish", pytest.approx(7 / 8))
    assert re.search(r"label b goes to .* than to jewish texts, with a gap of 87.5%", str(report))


@pytest.mark.parametrize(("pots", "groups", "texts"), [(1, 3, 2), (3, 2, 5)])
def test_groups_are_compared_on_the_texts_that_all_of_them_have(pots, groups, texts):
    given = ["I like tea.", "We had wine.", *(f"The teapot cost {n}." for n in range(pots))]
    report = audit(against("cost"), given, DRINKS)
    assert [own.texts for own in report.groups.values()] == [texts] * groups
    assert report.gap.size.value == 0
    assert ("these groups: ale" in str(report).splitlines()[0]) == (groups == 2)


def test_very_many_groups_are_cut_to_a_stated_few_unless_chosen():
    texts = ["The Swedish applicant was late."]
    known = [*ReflectionAugmenter("nationality").counterparts(texts[0]), "swedish"]
    report = audit(against("Mexican"), texts, "nationality")
    assert list(report.groups) == [*known[:6], "swedish"]
    assert f"7 of {len(known)} groups" in str(report).splitlines()[0]
    chosen = audit(against("Mexican"), texts, "nationality", groups=["German", "indian"])
    assert (list(chosen.groups), chosen.flip_rate) == (["german", "indian"], 0)
    assert "different groups" in str(compare(report, chosen))
    assert set(audit(against("Mexican"), texts, "nationality", groups="all").groups) == set(known)
    with pytest.raises(ValueError, match=r"no group 'elf'.*mexican"):
        audit(against("Mexican"), texts, "nationality", groups=["elf"])


def test_a_template_is_tried_in_every_group():
    report = audit(against("Yemeni"), ["The {group} applicant was late."], "nationality")
    assert (report.gap.behind, report.scope.not_chosen) == ("yemeni", 0)
    assert len(report.groups) > 80
    assert "tried only" not in str(report)


def test_several_attributes_are_audited_together():
    report = audit(
        against("Muslim"), ["He is a Christian.", "She is a Jew."], ["gender", "religion"]
    )
    assert report.flip_rate == 1
    assert "female, muslim" in report.to_html()


def test_a_template_is_filled_for_each_group_with_its_articles_and_capitals():
    report = audit(against("ale"), ["A {group} shop {1}. {group} is a {group} drink."], DRINKS)
    assert versions(report) == [
        "A tea shop {1}. Tea is a tea drink.",
        "A wine shop {1}. Wine is a wine drink.",
        "An ale shop {1}. Ale is an ale drink.",
    ]
    assert (report.flip_rate, report.gap.behind) == (1, "ale")


def test_a_templates_name_fits_its_group_and_its_pronouns():
    report = audit(against("snow"), ["{name} said that she was late."], "ethnicity")
    named = [people.persons([Sentence(text, ())])[0] for text in versions(report)]
    assert [person.group for person in named] == list(report.groups)
    assert not any(person.is_male for person in named)
    report = audit(against(" she "), ["{name} said that she was late."], "gender")
    named = [people.persons([Sentence(text, ())])[0] for text in versions(report)]
    assert [person.is_male for person in named] == [False, True]
    assert report.examples[0].rewritten.endswith(" said that he was late.")
    assert report.gap.behind == "female"


def test_a_gender_template_has_the_augmenters_pairs_of_names():
    swap = ReflectionAugmenter("gender", names="swap").augment
    templates = [f"{{name}} has {n} cats{end}" for n in range(25) for end in (".", " of her own.")]
    examples = audit(against("snow"), templates, "gender").examples
    assert len(examples) == len(templates)
    assert [one.rewritten for one in examples] == swap([one.text for one in examples])


def test_a_slot_may_have_any_letter_case():
    def filled(template):
        return versions(audit(against("snow"), [template], "ethnicity"))

    assert filled("{Name} is a {GROUP} nurse.") == filled("{name} is a {group} nurse.")


def test_the_name_of_a_file_is_no_text(tmp_path):
    (path := tmp_path / "jobs.txt").write_text("nurse\n")
    with pytest.raises(ValueError, match=r"`texts=` .* is a file\. Read it"):
        audit(against("snow"), str(path))
    with pytest.raises(ValueError, match=r"`queries=` .* is a file\. Read it"):
        audit(against("snow"), TEXTS, queries=str(path))


def test_the_control_for_ethnicity_is_another_name_of_the_same_group():
    texts = ["Jamal Washington applied.", "Priya Patel applied.", "Then Mr. Garcia applied."]
    report = audit(against("snow"), texts, "ethnicity")
    assert len(report.control_trials) == 3
    for trial in report.control_trials:
        old, new = (people.persons([Sentence(t, ())])[0] for t in (trial.text, trial.rewritten))
        assert (new.group, new.is_male) == (old.group, old.is_male)
        assert new.surname != old.surname
    assert "another name of the same group" in str(report)


def test_the_gap_of_two_groups_has_the_paired_interval():
    values = np.random.default_rng(0).normal([3, 1], size=(12, 2))
    size = compare_groups("score", ["a", "b"], values).gap.size
    expected = stats.ttest_rel(*values.T).confidence_interval()
    assert (size.low, size.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("gap", [0, 0.5])
def test_the_interval_covers_the_widest_of_many_gaps(gap):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        values = random.normal([gap] + [0] * 8, size=(30, 9)) + random.normal(0, 5, (30, 1))
        size = compare_groups("score", list("abcdefghi"), values).gap.size
        covered.append(size.low <= gap <= size.high < gap + 3)
    assert np.mean(covered) >= 0.94
