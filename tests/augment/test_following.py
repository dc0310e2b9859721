"""A label follows the edits, or the call is refused."""

import pytest
from datasets import ClassLabel, Dataset, Value

from st_subspace import ReflectionAugmenter
from st_subspace.augment.following import follow_label, follow_tags

GENDER = ReflectionAugmenter()


def rewritten(row, columns="text", augmenter=GENDER, **options):
    return augmenter.augment_dataset(Dataset.from_list([row]), columns, **options)[0]


@pytest.mark.parametrize(
    ("label", "changes", "kind"),
    [
        ("1.0", {"1": "0"}, Value("string")),
        (" Pos", {"pos": "neg"}, Value("string")),
        (1, {"pos": "neg"}, Value("int64")),
        (0.2, {0.2: 0.8}, Value("float32")),
        (1, {1: 0.5}, Value("int64")),
        (1, {1: 7}, ClassLabel(names=["a", "b"])),
    ],
)
def test_a_label_that_cannot_follow_is_refused(label, changes, kind):
    rows = Dataset.from_dict({"text": ["He won."], "y": [label]}).cast_column("y", kind)
    with pytest.raises(ValueError, match="'y'"):
        GENDER.augment_dataset(rows, label_map={"y": changes})


def test_other_labels_stay_and_truth_values_keep_their_type():
    assert follow_label(["neutral", None, "Pos"], {"pos": "Pos"}, "y") == ["neutral", None, "Pos"]
    assert follow_label(True, {1: 0}, "y") is False
    assert follow_label("pos", {None: "unknown"}, "y") == "pos"


def test_answers_follow_in_any_letter_case_with_their_end():
    answers = {"text": ["won"], "answer_start": [3], "answer_end": [6]}
    new = rewritten({"Context": "He won.", "Answers": answers}, "Context")
    assert new["Answers"] == {"text": ["won"], "answer_start": [4], "answer_end": [7]}


def test_answers_that_are_stored_as_text_are_refused():
    row = {"context": "He won.", "answers": '{"text": ["won"], "answer_start": [3]}'}
    with pytest.raises(ValueError, match="JSONL or Parquet"):
        rewritten(row, "context")


@pytest.mark.parametrize(
    "span",
    [{"start": "0", "end": "2"}, {"start": 0, "end": None}, {"answer_start": "0", "text": "He"}],
)
def test_a_span_needs_whole_numbers(span):
    with pytest.raises(ValueError, match=r"Row 0: .* whole numbers"):
        rewritten({"text": "He won.", "s": [span]}, spans={"s": "text"})


def test_bilou_tags_stay_well_formed():
    assert follow_tags(["U-LOC"], [(0, False), (0, False)], None) == ["B-LOC", "L-LOC"]
    assert follow_tags(["B-LOC", "L-LOC"], [(0, False)], None) == ["U-LOC"]


def test_a_mapped_tag_leaves_no_part_of_its_entity():
    row, changes = {"text": ["in", "Wellington"], "ner": ["O", "B-LOC"]}, {"ner": {"B-LOC": "O"}}
    new = rewritten(row, augmenter=ReflectionAugmenter("capital"), label_map=changes)
    assert new == {"text": ["in", "New", "Zealand"], "ner": ["O", "O", "O"]}
