import subprocess
import sys
from functools import partial

import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, Json, List, Value

from st_subspace import ReflectionAugmenter

TEXTS = [None, "", "A table.", "He met the queen."]


@pytest.fixture
def reviews():
    features = Features(text=Value("string"), label=ClassLabel(names=["male", "female"]))
    return Dataset.from_dict({"text": TEXTS, "label": [0] * 4}, features)


@pytest.mark.parametrize("streamed", [False, True])
def test_rows_labels_and_declared_types(reviews, streamed):
    source = reviews.to_iterable_dataset() if streamed else reviews
    options = {"edits_column": "edits", "label_map": {"label": {"male": "female"}}, "batch_size": 1}
    result = ReflectionAugmenter().augment_dataset(source, keep_original=True, **options)
    rows = list(result)
    assert [row["text"] for row in rows] == [*TEXTS, "She met the king."]
    assert [(row["label"], len(row["edits"])) for row in rows] == [(0, 0)] * 4 + [(1, 2)]
    assert result.features["label"] == reviews.features["label"]


def test_dicts_map_and_transform(reviews):
    augmenter, expected = ReflectionAugmenter(), [*TEXTS[:3], "She met the king."]
    result = augmenter.augment_dataset(DatasetDict(train=reviews), drop_unchanged=True, variants=2)
    assert (type(result), len(result["train"])) == (DatasetDict, 2)
    for batched in (True, False):
        assert reviews.map(augmenter, batched=batched)[:] == {"text": expected, "label": [0] * 4}
    reviews.set_transform(augmenter)
    assert reviews[3] == {"text": expected[3], "label": 0}
    with pytest.warns(UserWarning, match="Nothing was rewritten"):
        assert reviews.select_columns("label")[:] == {"label": [0] * 4}
    with pytest.raises(ValueError, match="no column 'body'"):
        augmenter.augment_dataset(reviews, ["body"])


def test_columns_change_together():
    rows = Dataset.from_dict({"a": [f"the king, {n}" for n in range(40)], "b": ["a king"] * 40})
    result = ReflectionAugmenter(probability=0.5).augment_dataset(rows, ["a", "b"])
    assert {("queen" in row["a"], "queen" in row["b"]) for row in result} == {
        (True, True),
        (False, False),
    }


def test_answers_and_spans_follow():
    row = {
        "context": "He met the old king in Rome.",
        "answers": {"text": ["the old king", "Rome"], "answer_start": [7, 23]},
        "places": [{"start": 23, "end": 27, "label": "LOC"}],
    }
    augmenter = ReflectionAugmenter(["gender", "capital"])
    (new,) = augmenter.augment_dataset(
        Dataset.from_list([row]), "context", spans={"places": "context"}
    )
    assert new == {
        "context": "She met the old queen in Italy.",
        "answers": {"text": ["the old queen", "Italy"], "answer_start": [8, 25]},
        "places": [{"start": 25, "end": 30, "label": "LOC"}],
    }


@pytest.mark.parametrize(
    ("attribute", "before", "after"),
    [
        (
            "capital",
            "to/O New/B-X Zealand/I-X or/O Argentina/B-X",
            "to/O Wellington/B-X or/O Buenos/B-X Aires/I-X",
        ),
        ("number", "I/O saw/O an/B-X owl/I-X ./O", "I/O saw/O owls/B-X ./O"),
        ("number", "Dogs/B-X bark/O ./O", "A/O dog/B-X barks/O ./O"),
    ],
)
def test_token_tags_follow(attribute, before, after):
    tags = ClassLabel(names=["O", "B-X", "I-X"])
    tokens, names = zip(*(item.split("/") for item in before.split()), strict=True)
    features = Features(tokens=List(Value("string")), tags=List(tags))
    rows = Dataset.from_dict({"tokens": [tokens], "tags": [tags.str2int(names)]}, features)
    (new,) = ReflectionAugmenter(attribute).augment_dataset(rows, "tokens")
    assert (
        " ".join(map("/".join, zip(new["tokens"], tags.int2str(new["tags"]), strict=True))) == after
    )


SCRIPT = """
import sys, datasets, torch
from st_subspace import ReflectionAugmenter
torch.ones(900, 900) @ torch.ones(900, 900)
rows = datasets.Dataset.from_dict({"text": [f"He met the queen and l{n}." for n in range(40)]})
options = {"probability": 0.5, "protected_words": set("xyz")}
augmenter = ReflectionAugmenter(["gender", sys.argv[1]], **options)
if sys.argv[2] == "2":
    augmenter.augment("r35, his king")
print(augmenter.augment_dataset(rows)._fingerprint)
print(augmenter.augment_dataset(rows, num_proc=int(sys.argv[2]), batch_size=int(sys.argv[2]))[:])
"""


@pytest.mark.slow
def test_processes_and_batches_change_nothing(toy, tmp_path):
    from st_subspace import Reflector

    Reflector.fit([(f"l{n}", f"r{n}") for n in range(30)], toy).save_pretrained(tmp_path)
    one, two = (
        subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path, count], timeout=200)
        for count in "12"
    )
    assert one == two
    assert b" r3" in one


def test_lists_of_sentences_end_tags_and_stuck_words():
    def rewritten(attribute, columns, **row):
        rows = Dataset.from_list([row])
        return list(ReflectionAugmenter(attribute).augment_dataset(rows, columns)[0].values())

    assert rewritten("gender", "a", a=["He won it.", "She lost."]) == [["She won it.", "He lost."]]
    assert rewritten("capital", "a", a=["in", "London"], tags=["O", "S-LOC"]) == [
        ["in", "the", "United", "Kingdom"],
        ["O", "O", "B-LOC", "E-LOC"],
    ]
    stuck = {"a": "The cat is asleep.", "b": "There is one cat."}
    assert rewritten("number", ["a", "b"], **stuck) == list(stuck.values())


def test_only_a_quotation_is_overwritten():
    spans = [{"start": 4, "end": 8, "value": "PERSON"}, {"start": 4, "end": 8, "value": "king"}]
    rows = Dataset.from_list([{"text": "The king won.", "spans": spans}])
    (new,) = ReflectionAugmenter().augment_dataset(rows, spans={"spans": "text"})
    assert [(span["end"], span["value"]) for span in new["spans"]] == [(9, "PERSON"), (9, "queen")]


def test_spans_stored_as_json_follow():
    features = Features(text=Value("string"), spans=List(Json()))
    rows = Dataset.from_list([{"text": "He won.", "spans": [[3, 6, "VERB"]]}], features)
    (new,) = ReflectionAugmenter().augment_dataset(rows, spans={"spans": "text"})
    assert new["spans"] == [[4, 7, "VERB"]]


def test_ids_are_unique_and_sources_are_named():
    rows = Dataset.from_dict({"id": ["a", "b"], "n": [7, 3], "text": ["No.", "He met a king."]})
    augment = partial(ReflectionAugmenter().augment_dataset, keep_original=True, batch_size=1)
    once = augment(rows, variants=2, id_column="id", source_column="from")
    assert (once[:]["id"], once[:]["from"]) == (["a", "b", "b-aug1", "b-aug2"], list("abbb"))
    assert len(set(augment(once, id_column="id")["id"])) == 7
    assert augment(rows, id_column="n")[:]["n"] == [7, 3, 9]
    for source in (rows, rows.to_iterable_dataset()):
        assert [row["from"] for row in augment(source, source_column="from")] == [0, 1, 1]
    with pytest.raises(ValueError, match="Row 1: no new id"):
        list(augment(rows.to_iterable_dataset(), id_column="n"))


@pytest.mark.parametrize("ids", [[0, 1, 2, 3], ["a", "b", "a-aug1", "c"]])
def test_new_ids_are_free_in_every_split(ids):
    rows = Dataset.from_dict({"id": ids, "text": ["He met a king."] * 4})
    splits = DatasetDict(train=rows.select([0, 1]), dev=rows.select([2]), test=rows.select([3]))
    result = ReflectionAugmenter().augment_dataset(splits, None, True, variants=2, id_column="id")
    found = [one for split in result.values() for one in split["id"]]
    assert (len(set(found)), found[::3]) == (12, ids)


def test_a_stream_refuses_an_id_that_it_may_have_given_out():
    rows = Dataset.from_dict({"id": ["a", "a-aug1"], "text": ["He won."] * 2}).to_iterable_dataset()
    augment = partial(ReflectionAugmenter().augment_dataset, rows, None, True, id_column="id")
    assert len({row["id"] for row in augment()}) == 4
    with pytest.raises(ValueError, match="'a-aug1' may have been given"):
        list(augment(batch_size=1))


def test_shards_name_their_sources_by_id_alone():
    rows = Dataset.from_dict({"id": list("abcd"), "text": ["He won."] * 4})
    augment = partial(ReflectionAugmenter().augment_dataset, rows.to_iterable_dataset(2))
    with pytest.raises(ValueError, match=r"2 shards .* `id_column=`"):
        augment(source_column="from")
    result = augment(source_column="from", id_column="id")
    assert [row["from"] for n in (0, 1) for row in result.shard(2, n)] == list("abcd")


@pytest.mark.parametrize(
    ("index", "flags", "output", "is_lost"),
    [
        (pd.RangeIndex(100, 102), ["--keep-original"], "out.parquet", True),
        (pd.RangeIndex(2, name="id"), ["--drop-unchanged"], "out.parquet", True),
        (pd.RangeIndex(0, 4, 2), [], "out.jsonl", True),
        (pd.RangeIndex(100, 102, name="id"), [], "out.parquet", False),
        (pd.RangeIndex(2), ["--drop-unchanged"], "out.parquet", False),
    ],
)
def test_a_pandas_index_is_never_lost(command, tmp_path, index, flags, output, is_lost):
    frame = pd.DataFrame({"text": ["He won.", "She won."]}, index)
    source, output = tmp_path / "in.parquet", tmp_path / output
    arguments = "augment", "--file", source, "--output", output, *flags
    frame.to_parquet(source)
    code, _, errors = command(*arguments)
    assert (code != 0, "index=True" in errors, not output.exists()) == (is_lost,) * 3
    if is_lost:
        frame.to_parquet(source, index=True)
        assert command(*arguments)[0] == 0
    if output.suffix == ".parquet":
        assert list(pd.read_parquet(output).index.unique()) == list(index)
    else:
        assert list(pd.read_json(output, lines=True).iloc[:, 1]) == list(index)


def test_added_columns_show_under_a_format(reviews):
    source = reviews.with_format("numpy", ["label"])
    assert list(ReflectionAugmenter().augment_dataset(source, edits_column="e")[3]) == [
        "label",
        "e",
    ]


def test_odd_texts():
    batch = {"text": [float("nan"), None, "He won."]}
    assert ReflectionAugmenter()(batch) == {"text": [None, None, "She won."]}
    assert ReflectionAugmenter()({"text": ["He won \ud83d"]}) == {"text": ["She won \ud83d"]}
    assert ReflectionAugmenter().augment(["He won \ud83d"]) == ["She won \ud83d"]
    with pytest.raises(ValueError, match="Row 1 of a batch, column 'text': it holds 3"):
        ReflectionAugmenter()({"text": ["He won.", 3]})
