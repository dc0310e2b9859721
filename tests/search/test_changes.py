"""Adding, replacing and deleting documents."""

import random
import warnings
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest

from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.search import writing
from st_subspace.texts import in_batches
from tests.search.small import assert_holds, contents, text

LONG = text(random.Random(0), 5)
FIRST = {"a": "red cat", "b": LONG, "c": "blue sky"}
AWKWARD = [7, "7", "007", -7, 2**70, "", " ", "it's", '"', "\\", "%", "A", "a", "🙂", "\0", "null"]
AWKWARD += ["x' OR '1'='1", "'); DROP TABLE passages; --"]


def write_in_batches_of(count, monkeypatch):
    monkeypatch.setattr(
        "st_subspace.search.changes.in_batches", partial(in_batches, max_items=count)
    )


@pytest.fixture
def index(tiny, tmp_path):
    return SubspaceIndex.build(tiny, FIRST, tmp_path, metadata={"b": {"n": 1}})


def positions(index):
    return {hit["id"]: hit["corpus_id"] for hit in index.search("cat", None)[0]}


def test_get_keeps_the_order_asked_and_skips_the_unknown(index):
    assert index.get(["c", "nothing", "b"]) == [
        {"id": "c", "text": "blue sky", "metadata": {}},
        {"id": "b", "text": LONG, "metadata": {"n": 1}},
    ]
    assert (index.get("abc"), index.get([]), index.ids()) == ([], [], ["a", "b", "c"])


def test_upsert_encodes_only_new_texts(index, tiny, encoded):
    documents = {"a": "red cat", "b": LONG, "c": "a dog", "d": "sky"}
    assert index.upsert(documents, metadata={"b": {"n": True}}) == (1, 2, 1, 0)
    assert encoded == ["a dog", "sky"]
    assert index.get("b")[0]["metadata"]["n"] is True
    assert positions(index)["a"] == 0
    expected = {name: (text, {}) for name, text in documents.items()} | {"b": (LONG, {"n": True})}
    assert_holds(index, tiny, expected)


@pytest.mark.parametrize("at_once", [1, 100])
def test_in_an_upsert_the_last_of_an_id_counts(index, at_once, monkeypatch):
    write_in_batches_of(at_once, monkeypatch)
    texts, ids = ["dog", "sky", "red cat", "cat"], ["a", "d", "a", "d"]
    changes = index.upsert(texts, ids, delete=["b", "d", "unknown"])
    assert changes._asdict() == {"added": 1, "changed": 0, "unchanged": 1, "deleted": 1}
    assert contents(index) == [("a", "red cat", {}), ("c", "blue sky", {}), ("d", "cat", {})]
    assert len(index) == 3
    with pytest.raises(ValueError, match="upsert needs ids"):
        index.upsert(["dog"])


def test_a_repeated_id_warns_and_other_calls_take_all_its_copies(index):
    with pytest.warns(UserWarning, match="2 of these ids, such as 'a'.*upsert") as caught:
        index.add(["a dog", "sky", "cat"], ["a", "d", "d"])
    assert caught[0].filename == __file__
    assert [found["text"] for found in index.get("a")] == ["red cat", "a dog"]
    assert len(index.search("cat", ids="a")[0]) == index.delete("d") == 2
    index.upsert({"a": "a dog"})
    assert (len(index), [found["text"] for found in index.get("a")]) == (3, ["a dog"])


def test_a_position_is_never_used_twice(index, tiny):
    assert index.delete(["a", "b", "c", "c", "unknown"]) == 3
    assert (len(index), index.search("cat"), index.delete("a")) == (0, [[]], 0)
    SubspaceIndex.load(index.folder, tiny).add("dog")
    assert positions(index) == {3: 3}
    index.upsert({3: "cat"})
    assert positions(index) == {3: 4}


def test_ids_stay_data(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, ["red cat"] * len(AWKWARD), tmp_path, AWKWARD)
    for name in AWKWARD:
        assert [found["id"] for found in index.get(name)] == [name]
    assert [hit["id"] for hit in index.search("cat", ids=AWKWARD[-2])[0]] == [AWKWARD[-2]]
    assert index.delete(AWKWARD[::2]) == len(AWKWARD[::2])
    assert index.ids() == AWKWARD[1::2]


def test_columns_of_pandas_and_arrow(index):
    frame = pd.DataFrame({"text": ["dog", "cat"], "n": [2, None]}, index=["a", "d"])
    index.upsert(frame["text"], metadata=frame[["n"]])
    index.add(["sky"], pa.array([9]), metadata=pa.table({"n": [3]}))
    assert contents(index)[2:] == [
        ("a", "dog", {"n": 2}),
        ("d", "cat", {"n": None}),
        (9, "sky", {"n": 3}),
    ]


def test_stored_spans_are_not_encoded_again(tiny, tmp_path, encoded):
    texts = list(FIRST.values())
    spans = tiny.encode_spans(texts)
    encoded.clear()
    index = SubspaceIndex.build(tiny, texts[:1], tmp_path, spans=spans[:1])
    index.add(texts[1:2], spans=iter(spans[1:2].to_bytes()))
    index.upsert({2: texts[2]}, spans=pa.array(spans[2:].to_bytes()))
    assert encoded == []
    assert_holds(index, tiny, {n: (text, {}) for n, text in enumerate(texts)})
    with pytest.raises(ValueError, match="another text"):
        index.add(texts[::-1], spans=spans)
    with pytest.raises(ValueError, match="different encoder"):
        index.add(texts, spans=SubspaceJohnson.attach(tiny, layers=0).encode_spans(texts))
    assert len(index) == 3


def test_a_bad_addition_adds_nothing(index, monkeypatch):
    write_in_batches_of(1, monkeypatch)
    before = contents(index)
    for documents, options, message in [
        (["a", None], {}, "Row 1 of"),
        (["a"], {"ids": [1, 2]}, "more ids"),
        (["a", "a"], {"ids": [1]}, "Document 1"),
        (["a", "a"], {"ids": [1, 1.5]}, "Id 1 is 1.5"),
        (["a", "a"], {"metadata": [{}]}, "Document 1 has no metadata"),
        (["a", "a"], {"metadata": [{}, "hr"]}, "Give each a dict"),
        (["a"], {"metadata": [{"n": object()}]}, "no text, number"),
        (["a"], {"metadata": [{1: 2}]}, "must all be strings"),
        (["a"], {"metadata": [{str(n): n for n in range(1001)}]}, "limit of 1,000 fields"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.add(documents, **options)
    assert (contents(index), len(index)) == (before, 3)


@pytest.mark.slow
def test_a_seeded_random_run_agrees_with_a_dict(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "VECTOR_INDEX_FROM", 20)
    write_in_batches_of(3, monkeypatch)
    chance, names = random.Random(1), [*range(15), *map(str, range(15))]
    index, expected, owners = SubspaceIndex.build(tiny, [], tmp_path), {}, {}
    for step in range(18):
        call, ids = chance.choice(["add", "upsert", "upsert", "delete"]), chance.sample(names, 7)
        if call == "delete":
            assert index.delete(ids) == sum(bool(expected.pop(name, None)) for name in ids)
        else:
            ids = [name for name in ids if call == "upsert" or name not in expected]
            texts = [text(chance, chance.randint(1, 3)) for _ in ids]
            texts[:2] = [expected.get(n, [new])[0] for n, new in zip(ids[:2], texts, strict=False)]
            metadata = [{"n": chance.randrange(4), f"field {step % 3}": step} for _ in ids]
            with warnings.catch_warnings(action="error", category=UserWarning):
                getattr(index, call)(texts, ids, metadata=metadata)
            expected.update(zip(ids, zip(texts, metadata, strict=True), strict=True))
        if step % 5 == 0:
            index = SubspaceIndex.load(tmp_path, tiny)
        assert_holds(index, tiny, expected)
        for name, position in positions(index).items():
            assert owners.setdefault(position, (name, expected[name])) == (name, expected[name])
        if expected:
            wanted = {name for name, (_, own) in expected.items() if own["n"] >= 2}
            assert set(index.ids({"n": {"gte": 2}})) == set(index.ids({"n": [2, 3]})) == wanted
