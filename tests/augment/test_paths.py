"""Every way to rewrite rows gives the same rows, and leaves the other cells alone."""

import csv
import json
from decimal import Decimal

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, Features, IterableDataset, List, Value
from hypothesis import given, settings
from hypothesis import strategies as st

from st_subspace import ReflectionAugmenter
from st_subspace.cli.main import main

GENDER, CAPITAL = ReflectionAugmenter(), ReflectionAugmenter("capital", columns="tokens")
REWRITES = {"He won.": "She won.", 'Her "king", no': 'His "queen", no', "It rained.": "It rained."}
BYTES = st.fixed_dictionaries({"bytes": st.binary(min_size=1), "path": st.none()})
COLUMNS = {  # nothing could decode these pictures and sounds
    "picture": (datasets.Image(), BYTES),
    "sound": (datasets.Audio(), BYTES),
    "time": (Value("timestamp[ns]"), st.integers(0, 2**60)),
    "clock": (Value("time64[ns]"), st.integers(0, 10**13)),
    "big": (Value("int64"), st.integers(-(2**63), 2**63 - 1)),
    "real": (Value("float64"), st.floats(allow_nan=False)),
    "price": (Value("decimal128(5, 2)"), st.integers(0, 999).map(lambda n: Decimal(n) / 100)),
    "view": (Value("string_view"), st.text()),
    "label": (ClassLabel(names=["a", "b"]), st.integers(0, 1)),
    "nested": (List(Value("int8")), st.lists(st.integers(0, 9), max_size=3)),
}
FORMATS = [None, "torch", "numpy", "pandas", "arrow"]


@st.composite
def tables(draw):
    texts = draw(st.lists(st.sampled_from([*REWRITES, None]), min_size=1, max_size=6))
    names = draw(st.lists(st.sampled_from(list(COLUMNS)), unique=True, min_size=1))
    features = Features({"text": Value("string")} | {name: COLUMNS[name][0] for name in names})
    cells = {name: [draw(st.none() | COLUMNS[name][1]) for _ in texts] for name in names}
    return pa.table({"text": texts} | cells, features.arrow_schema)


def expected_table(table, keep_original=False):
    rows = []
    for n, text in enumerate(table["text"].to_pylist()):
        versions = [text, REWRITES.get(text)] if keep_original else [REWRITES.get(text)]
        for version in dict.fromkeys(versions):
            rows.append(table.slice(n, 1).set_column(0, "text", pa.array([version], pa.string())))
    return pa.concat_tables(rows)


def stored(dataset):
    return pa.concat_tables(dataset.with_format("arrow").iter(100))


@settings(max_examples=25)
@given(tables(), st.sampled_from(FORMATS), st.integers(1, 4), st.booleans())
@pytest.mark.slow
def test_generated_datasets(tmp_path_factory, table, kind, size, keep):
    from st_subspace.distributed import Augment

    rows, expected = Dataset(table), expected_table(table, keep)
    for source in (rows, rows.to_iterable_dataset()):
        result = GENDER.augment_dataset(source.with_format(kind), None, keep, batch_size=size)
        assert (stored(result), result.features) == (expected, rows.features)
    assert Augment(GENDER, keep_original=keep)(table) == expected
    path = tmp_path_factory.mktemp("rows") / "a.parquet"
    pq.write_table(table, path, row_group_size=size)
    flags = ["--columns", "text", *(["--keep-original"] if keep else [])]
    assert main(["augment", "--file", str(path), "--output", str(path), *flags]) == 0
    assert pq.read_table(path) == expected
    for source in (rows, rows.with_format("arrow")):
        for batched in (True, False):
            result = source.map(GENDER, batched=batched, batch_size=size)
            assert (stored(result), result.features) == (expected_table(table), rows.features)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(list(REWRITES)), st.text('a07. ,\t\n"é')), min_size=1),
    st.sampled_from(["csv", "tsv", "jsonl"]),
)
def test_generated_text_files(tmp_path_factory, cells, kind):
    path = tmp_path_factory.mktemp("rows") / f"a.{kind}"
    rows = [{"text": text, "note": note} for text, note in cells]
    dialect = "excel-tab" if kind == "tsv" else "excel"
    with path.open("w", encoding="utf-8", newline="") as file:
        if kind == "jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file, dialect).writerows([("text", "note"), *cells])
    assert main(["augment", "--file", str(path), "--output", str(path)]) == 0
    with path.open(encoding="utf-8", newline="") as file:
        found = map(json.loads, file) if kind == "jsonl" else csv.DictReader(file, dialect=dialect)
        assert list(found) == [row | {"text": REWRITES[row["text"]]} for row in rows]


NAMES = ["O", "B-LOC", "I-LOC"]
PLACES = [
    {"tokens": ["in", "Wellington"], "ner": [0, 1], "topics": ["x", "y"], "side": 0},
    {"tokens": ["it", "is", "wet"], "ner": [0, 0, 0], "topics": ["x"], "side": 0},
]
MOVED = [PLACES[0] | {"tokens": ["in", "New", "Zealand"], "ner": [0, 1, 2]}, PLACES[1]]
FEATURES = Features(
    tokens=List(Value("string")),
    ner=List(ClassLabel(names=NAMES)),
    topics=List(Value("string")),
    side=ClassLabel(names=["a", "b"]),
)


def named(rows):
    return [row | {"ner": [NAMES[tag] for tag in row["ner"]]} for row in rows]


def generated(rows, features=None):
    return IterableDataset.from_generator(lambda: iter(rows), features)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("origin", ["dataset", "stream", "generator", "no features", "mapped"])
def test_labels_follow_in_every_format(origin, kind):
    rows = Dataset.from_list(PLACES, FEATURES)
    source = {
        "dataset": lambda: rows,
        "stream": rows.to_iterable_dataset,
        "generator": lambda: generated(PLACES, FEATURES),
        "no features": lambda: generated(named(PLACES)),
        "mapped": lambda: generated(named(PLACES)).with_format("numpy").map(lambda row: row),
    }[origin]().with_format(kind)
    result = CAPITAL.augment_dataset(
        source, label_map={"side": {0: 1}}, edits_column="edits", batch_size=1
    )
    shown = next(iter(result.iter(2)))
    assert type(shown) is type(next(iter(source.iter(2))))
    assert len(shown["edits"]) == 2
    expected = [MOVED[0] | {"side": 1}, MOVED[1]]
    found = [row for table in result.with_format("arrow") for row in table.to_pylist()]
    assert [len(row.pop("edits")) for row in found] == [1, 0]
    assert found == (expected if source.features else named(expected))


@pytest.mark.parametrize("batched", [True, False])
def test_tags_through_map(batched):
    rows = Dataset.from_list(PLACES, FEATURES)
    told = ReflectionAugmenter("capital", columns="tokens", tags="ner")
    assert rows.map(told, batched=batched).to_list() == MOVED
    assert rows.remove_columns("topics").map(CAPITAL, batched=batched)["ner"][0] == [0, 1, 2]
    assert list(generated(named(PLACES)).map(told, batched=batched)) == named(MOVED)
    with pytest.raises(ValueError, match="names of the tags in 'ner'"):
        list(rows.to_iterable_dataset().map(told, batched=batched))
    with_names = ReflectionAugmenter("capital", columns="tokens", tags={"ner": NAMES})
    assert rows.with_format("torch").map(with_names, batched=batched).to_list() == MOVED
    assert list(rows.with_transform(with_names)) == MOVED


def test_a_transform_never_gives_the_old_texts_labels():
    rows = Dataset.from_list(named(PLACES)).rename_column("ner", "y")
    told = ReflectionAugmenter("capital", columns="tokens", tags="topics")
    squad = Dataset.from_list([{"context": "He won.", "answers": {"answer_start": [3]}}])
    for source, augmenter, name in [
        (rows, CAPITAL, "y"),
        (Dataset.from_list(PLACES), CAPITAL, "ner"),
        (rows, told, "topics"),
        (squad, ReflectionAugmenter(columns="context"), "answers"),
    ]:
        with pytest.raises(ValueError, match=f"'{name}' follows the edits"):
            source.with_transform(augmenter).select_columns(name)[0]


def test_a_row_of_tokens_is_not_a_batch_of_texts():
    augmenter = ReflectionAugmenter("capital")
    row = augmenter({"text": ["in", "Wellington"], "tags": ["O", "B-LOC"]})
    assert row == {"text": ["in", "New", "Zealand"], "tags": ["O", "B-LOC", "I-LOC"]}
    assert augmenter({"text": ["Wellington"], "n": [1]}) == {"text": ["New Zealand"], "n": [1]}


def test_doubtful_tags_are_refused():
    with pytest.raises(ValueError, match="whether 'topics' holds tags"):
        Dataset.from_list(PLACES, FEATURES).map(CAPITAL)
    nearly = Dataset.from_list([PLACES[0]] * 19 + [PLACES[1]], FEATURES)
    with pytest.raises(ValueError, match=r"'topics' has an item .* in most rows"):
        CAPITAL.augment_dataset(nearly)
    assert CAPITAL.augment_dataset(nearly, tags=["ner"])[0] == MOVED[0]
    with pytest.raises(ValueError, match="not a list of tags"):
        CAPITAL.augment_dataset(nearly, tags="side")
    with pytest.raises(ValueError, match="Row 0: 'ner' does not have one tag"):
        CAPITAL.augment_dataset(Dataset.from_list([PLACES[0] | {"ner": [0]}]), tags="ner")


@pytest.mark.parametrize("kind", ["torch", "numpy"])
@pytest.mark.parametrize("batched", [True, False])
def test_a_formatted_map_rounds_nothing(kind, batched):
    rows = Dataset.from_dict({"text": ["He won.", "No."], "x": [0.1, 1e300]})
    result = rows.with_format(kind).map(GENDER, batched=batched)
    assert result.to_dict() == {"text": ["She won.", "No."], "x": [0.1, 1e300]}
    with pytest.raises(TypeError, match="augment_dataset"):
        rows.with_format("pandas").map(GENDER, batched=batched)


def test_a_generators_files_are_decoded_only_when_read():
    row = {"text": "He won.", "picture": {"bytes": b"not a picture", "path": None}}
    stream = generated([row], Features(text=Value("string"), picture=datasets.Image()))
    result = GENDER.augment_dataset(stream)
    assert result.features == stream.features
    assert list(result.decode(False)) == [row | {"text": "She won."}]
