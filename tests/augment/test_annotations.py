"""A label follows the edits, or the call is refused."""

import pytest
from datasets import ClassLabel, Dataset, List, Value

from st_subspace import ReflectionAugmenter
from st_subspace.augment.rows.annotations import follow_label, follow_tags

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


SENTIMENT = {"y": {"pos": "neg", "neg": "pos"}}
TWO = {"text": "I hate bad films.", "y": "pos"}


@pytest.mark.parametrize(
    "augmenter",
    [
        ReflectionAugmenter("antonym"),
        ReflectionAugmenter(["capital", "antonym"]),
        ReflectionAugmenter.from_pairs([("good", "bad"), ("adore", "hate")]),
    ],
)
def test_antonyms_that_may_cancel_flip_no_label(augmenter):
    assert "good" in rewritten(TWO, augmenter=augmenter)["text"]
    options = {"augmenter": augmenter, "label_map": SENTIMENT}
    one = {"text": "A bad film.", "y": "neg"}
    assert rewritten(one, **options) == {"text": "A good film.", "y": "pos"}
    pair = one | {"claim": "The film is bad."}
    for row, columns in (TWO, "text"), (pair, ["text", "claim"]):
        with pytest.warns(UserWarning, match="can cancel"):
            assert rewritten(row, columns, **options) == row


def test_an_antonym_that_a_text_repeats_is_one_antonym():
    options = {"augmenter": ReflectionAugmenter("antonym"), "label_map": SENTIMENT}
    new = rewritten({"text": "A good film with good actors", "y": "pos"}, **options)
    assert new == {"text": "A bad film with bad actors", "y": "neg"}
    row = {"text": "A wonderful film in a big hall and a good cast", "y": "pos"}
    with pytest.warns(UserWarning, match="can cancel") as caught:
        assert rewritten(row, **options) == row
    assert not any("max_edits" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore:Two antonyms")
def test_one_of_two_antonyms_flips_on_request(command, tmp_path):
    singles = {"I love bad films.", "I hate good films."}
    limited = ReflectionAugmenter("antonym", max_edits=1)
    new = rewritten(TWO, augmenter=limited, label_map=SENTIMENT)
    assert (new["text"] in singles, new["y"]) == (True, "neg")
    rows = ReflectionAugmenter("antonym").augment_dataset(
        Dataset.from_list([TWO]), label_map=SENTIMENT, variants=5
    )
    assert set(rows["text"]) == singles
    (path := tmp_path / "in.csv").write_text("text,y\nI hate bad films.,pos\n")
    flags = "--attribute antonym --label-map y pos=neg".split()
    assert command("augment", "--file", path, *flags)[:2] == (0, path.read_text())


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("head", ["2", "0", "2"]),
        ("deps", ["2:nsubj", "0:root", "2:obj"]),
        ("arcs", [2, 0, 2]),
        ("arcs", [1, 1, 1]),
        ("arcs", [1, -1, 1]),
        ("ids", [1, 2, 3]),
    ],
)
def test_places_of_tokens_never_go_stale(name, places):
    row = {"text": ["He", "visited", "Wellington"], name: places}
    assert rewritten(row) == row | {"text": ["She", "visited", "Wellington"]}
    with pytest.raises(ValueError, match=f"Row 0: .* positions in '{name}'"):
        rewritten(row, augmenter=ReflectionAugmenter("capital"))


def test_numbers_that_are_no_places_move():
    row = {"text": ["He", "visited", "Wellington"], "kinds": [0, 0, 5], "head": "News"}
    assert rewritten(row, augmenter=ReflectionAugmenter("capital"))["kinds"] == [0, 0, 5, 5]


@pytest.mark.parametrize(
    ("attribute", "before", "after"),
    [
        ("number", "The/DT/the dog/NN/dog is/VBZ/be", "The/DT/the dogs/NNS/dog are/VBP/be"),
        ("number", "Dogs/NNS/dog bark/VBP/bark", "A/DT/a dog/NN/dog barks/VBZ/bark"),
        (
            "gender",
            "Kings/NNS/king see/VBP/see him/PRP/he",
            "Queens/NNS/queen see/VBP/see her/PRP/she",
        ),
        ("antonym", "I/PRP/I loved/VBD/love it/PRP/it", "I/PRP/I hated/VBD/hate it/PRP/it"),
    ],
)
def test_penn_tags_and_lemmas_follow_their_word(attribute, before, after):
    penn = ClassLabel(names="DT NN NNS VBZ VBP VBD PRP .".split())

    def row(line):
        words, tags, lemmas = map(
            list, zip(*(one.split("/") for one in f"{line} ././.".split()), strict=True)
        )
        return {"text": words, "xpos": tags, "pos": penn.str2int(tags), "lemmas": lemmas}

    rows = Dataset.from_list([row(before)]).cast_column("pos", List(penn))
    assert ReflectionAugmenter(attribute).augment_dataset(rows)[0] == row(after)


def test_features_that_would_be_wrong_are_refused():
    row = {"text": ["The", "king", "won"], "feats": ["_", "Number=Sing", "Tense=Past"]}
    assert rewritten(row)["feats"] == row["feats"]
    with pytest.raises(ValueError, match="features in 'feats'"):
        rewritten(row, augmenter=ReflectionAugmenter("number"))
    with pytest.raises(ValueError, match="features in 'feats'"):
        rewritten({"text": ["He", "won"], "feats": ["Gender=Masc", "_"]})
