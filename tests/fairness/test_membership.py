import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from st_subspace import ReflectionAugmenter
from st_subspace.fairness.membership import groups_by_attribute, text_groups
from st_subspace.notices import OtherLanguageWarning

GENDER = ReflectionAugmenter("gender", names="swap")
TEXTS = ["She is a nurse.", "He is a cook.", "It rained.", "She is a nurse."]


@pytest.mark.parametrize(
    ("text", "group"),
    [
        ("Mary Stone is a surgeon.", "female"),
        ("She trained under her father and his brother, and works with men and boys.", "female"),
        ("Raised by a single mother, he became a nurse.", "male"),
        ("Known for treating men with back pain, she runs a clinic.", "female"),
        ("The young woman said that he had left.", "female"),
        ("Mr. Lee hired a nurse, and she stayed for years.", "male"),
        ("The clinic opens at nine.", None),
    ],
)
def test_a_text_has_the_group_of_its_subject(text, group):
    assert text_groups(GENDER, [text]) == [group]


@pytest.mark.parametrize(
    "options", [{}, {"direction": "forward"}, {"probability": 0.1}, {"max_edits": 0}]
)
def test_limits_on_rewriting_do_not_hide_a_group(options):
    augmenter = ReflectionAugmenter("gender", **options)
    assert text_groups(augmenter, TEXTS) == ["female", "male", None, "female"]


def test_several_attributes_are_read_apart_and_joined():
    augmenter = ReflectionAugmenter(["gender", "religion"])
    texts = ["She is a Jewish nurse.", "The cook is a Muslim.", "It rained."]
    apart = [["female", None, None], ["jewish", "muslim", None]]
    assert groups_by_attribute(augmenter, texts) == apart
    assert text_groups(augmenter, texts) == ["female, jewish", "muslim", None]


def test_another_language_has_no_group_and_warns_once():
    augmenter = ReflectionAugmenter(["gender", "religion"])
    spanish = "El hombre es un actor muy famoso en la ciudad, y su hijo también lo es."
    with pytest.warns(OtherLanguageWarning, match="1 row is") as warnings:
        assert text_groups(augmenter, [spanish]) == [None]
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("labels", "groups"),
    [
        (["Old", " old ", "young", ""], ["Old", "Old", "young", None]),
        (pd.Series([1, None, 0, 1], index=[9, 8, 7, 6]), ["1", None, "0", "1"]),
        (pd.array(["a", pd.NA, "b", "A"]), ["a", None, "b", "a"]),
        (pd.Categorical(["a", None, "b", "a"]), ["a", None, "b", "a"]),
        (np.array([0.5, np.nan, 2, 2], dtype=np.float32), ["0.5", None, "2", "2"]),
        (np.array([True, False, True, True]), ["True", "False", "True", "True"]),
        (pa.array(["a", None, "b", "b"]), ["a", None, "b", "b"]),
        (torch.tensor([0, 1, 1, 0]), ["0", "1", "1", "0"]),
    ],
)
def test_labels_replace_what_the_texts_say(labels, groups):
    assert text_groups(GENDER, TEXTS, labels) == groups


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        (["a", "b"], ValueError, "2 `group_labels` for 4 texts"),
        ([["a"], "b", "a", "b"], ValueError, "Row 0 of `group_labels`"),
        ("abab", TypeError, "not str"),
        ({"a", "b", "c", "d"}, TypeError, "not set"),
        (pd.DataFrame({"gender": list("abab")}), TypeError, "pass one column"),
    ],
)
def test_bad_labels_are_refused(labels, error, message):
    with pytest.raises(error, match=message):
        text_groups(GENDER, TEXTS, labels)


@pytest.mark.slow
def test_real_biographies_are_read_correctly(shared_rows):
    rows = shared_rows("data/fairness/bios_validation.jsonl")
    rows += shared_rows("data/fairness/medical_bios_validation.jsonl")
    groups = text_groups(GENDER, [row["text"] for row in rows])
    assert np.mean(np.array(groups) == [row["gender"] for row in rows]) >= 0.98
