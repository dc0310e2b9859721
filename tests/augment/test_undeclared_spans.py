"""Character spans in a column that `spans=` does not name."""

import json

import pytest
from datasets import Dataset

from st_subspace import ReflectionAugmenter

TEXT = "He lives in Paris."


@pytest.fixture(scope="module")
def gender():
    return ReflectionAugmenter("gender")


@pytest.mark.parametrize(
    "as_cell", [lambda span: [span], lambda span: span, lambda span: {k: [span[k]] for k in span}]
)
def test_spans_that_quote_the_text_follow_it(gender, as_cell):
    old, new = (as_cell({"start": n, "end": n + 5, "text": "Paris"}) for n in (12, 13))
    rows = Dataset.from_list([{"text": TEXT, "entities": old}])
    stream = gender.augment_dataset(rows.to_iterable_dataset())
    for result in (gender.augment_dataset(rows), stream, rows.map(gender, batched=True)):
        assert next(iter(result))["entities"] == new
    assert rows.with_transform(gender)[0]["entities"] == new
    with pytest.raises(ValueError, match="entities"):
        gender({"entities": [old]})  # as a transform is called when only that column is read


@pytest.mark.parametrize("span", [{"start": 12, "end": 17, "label": "LOC"}, [12, 17, "LOC"]])
def test_offsets_that_fit_the_words_must_be_declared(gender, tmp_path, span):
    source, target = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text(json.dumps({"text": TEXT, "entities": [span], "other": "1"}))
    with pytest.raises(ValueError, match="spans="):
        gender.augment_file(source, target)
    gender.augment_file(source, target, spans={"entities": "other"})
    assert json.loads(target.read_text())["entities"] == [span]


@pytest.mark.parametrize("times", [(1, 5), (0, 4000), (0.0, 2.0)])
def test_other_starts_and_ends_stay(gender, times):
    clip = dict(zip(("start", "end"), times, strict=True))
    rows = Dataset.from_list([{"text": TEXT, "clip": clip}])
    assert gender.augment_dataset(rows)[0] == {"text": "She lives in Paris.", "clip": clip}
