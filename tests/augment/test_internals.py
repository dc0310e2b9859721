"""What we assume of other libraries' insides. A failure here means that one has changed."""

from datasets import Dataset, Features, IterableDataset, Value

from st_subspace.augment.rows.internals import StoredIfChanged, lazy_rows, makeup_of

ROWS = Dataset.from_dict({"text": ["a"], "x": [0.1]})


def test_a_stream_tells_its_makeup():
    features = Features(text=Value("string"))
    generated = IterableDataset.from_generator(lambda: iter([{"text": "a"}]), features)
    stored = ROWS.to_iterable_dataset()
    assert makeup_of(generated) == (False, False, None)
    assert makeup_of(generated.map(dict, features=features)) == (False, True, None)
    assert makeup_of(stored.with_format("pandas")) == (True, False, "pandas")
    assert makeup_of(stored.with_format("numpy")) == (True, False, "numpy")


def test_a_lazy_column_stays_in_arrow_until_it_is_read():
    lazy_batches = []

    def look(rows):
        rows["text"]
        lazy_batches.append(lazy_rows(rows))

    for batched in (False, True):
        ROWS.map(look, batched=batched, new_fingerprint="unused")
    assert [lazy.is_row for lazy in lazy_batches] == [True, False]
    for columns, features, _ in lazy_batches:
        assert (columns["text"], columns["x"].to_pylist(), features) == (
            ["a"],
            [0.1],
            ROWS.features,
        )
    assert lazy_rows({"text": "a"}) is None


def test_map_stores_only_the_changes():
    result = ROWS.with_format("torch").map(lambda row: StoredIfChanged(row, {"text": "b"}))
    assert result.to_dict() == {"text": ["b"], "x": [0.1]}
    assert dict(StoredIfChanged({"a": 1, "b": 2}, {"b": 3})) == {"a": 1, "b": 3}


def test_a_pipeline_says_what_to_load_with_its_model():
    from transformers import Pipeline

    from st_subspace.pipeline import ReflectionPipeline

    ours, theirs = (
        {name for name in vars(kind) if name.startswith("_load_")}
        for kind in (ReflectionPipeline, Pipeline)
    )
    assert ours <= theirs
