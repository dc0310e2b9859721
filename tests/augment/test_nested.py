import copy
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import Dataset, Features, IterableDataset, Json, List, Value

from st_subspace import ReflectionAugmenter
from st_subspace.augment.rows.cells import replaced

CALL = {"name": "find", "arguments": "the king and his crown"}


def chat(user="Is he a king?", answer="He is.", system="Obey him."):
    messages = [
        ("system", system, None),
        ("user", user, None),
        ("assistant", None, [CALL]),
        ("tool", "He is a king.", None),
        ("function_response", "He is a king.", None),
        ("assistant", '{"call": {"a": 1}, "who": "he"}', None),
        ("assistant", f"{answer} <tool_call>he</tool_call>\n```py\nking = his\n```", None),
    ]
    keys = "role", "content", "tool_calls"
    return {"messages": [dict(zip(keys, one, strict=True)) for one in messages], "id": 7}


FLIPPED = chat("Is she a queen?", "She is.", "Obey her.")


@pytest.mark.parametrize("column", ["messages.content", "messages"])
def test_a_conversation_flips_on_every_path(column):
    augmenter, row = ReflectionAugmenter(columns=column), chat()
    rows = Dataset.from_list([row, row])
    results = [
        augmenter.augment_dataset(rows),
        augmenter.augment_dataset(rows.to_iterable_dataset()),
        rows.map(augmenter),
        rows.map(augmenter, batched=True),
        rows.to_iterable_dataset().map(augmenter),
        rows.with_transform(augmenter),
        augmenter(pa.Table.from_pylist([row, row])).to_pylist(),
        [augmenter(row), augmenter(row)],
    ]
    assert [list(result) for result in results] == [[FLIPPED] * 2] * len(results)
    assert (results[0].features, row) == (rows.features, chat())


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_the_command(command, tmp_path, suffix):
    source, output = tmp_path / f"in.{suffix}", tmp_path / "out.jsonl"
    source.write_text(json.dumps(chat()))
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist([chat()]), source)
    start = "augment", "--file", source, "--output", output
    assert command(*start, "--columns", "Messages.content", "--roles", "user")[0] == 0
    assert json.loads(output.read_text()) == chat("Is she a queen?")
    assert command(*start)[0] == 0
    assert json.loads(output.read_text()) == FLIPPED
    assert "no field 'text'" in command(*start, "--columns", "messages.text")[2]


def test_parts_other_layouts_and_edits():
    parts = [{"type": "text", "text": "He is."}, {"type": "image_url", "text": "he"}]
    row = {
        "a": [{"role": "user", "content": parts}],
        "b": [{"from": "human", "value": "he"}, {"from": "gpt", "value": "he"}],
        "c": {"role": ["user", "assistant"], "content": ["I saw her", "her"]},
        "d.e": "he",
    }
    wanted = copy.deepcopy(row) | {"d.e": "she"}
    wanted["a"][0]["content"][0]["text"], wanted["b"][0]["value"] = "She is.", "she"
    wanted["c"]["content"][0] = "I saw him"
    columns = ["a.content", "b.value", "c.content", "d.e"]
    (found,) = ReflectionAugmenter().augment_dataset(
        Dataset.from_list([row]), columns, roles="user", edits_column="edits"
    )
    places = [edit["column"] for edit in found.pop("edits")]
    assert (found, places) == (wanted, ["a.0.content.0.text", "b.0.value", "c.content.0", "d.e"])
    with pytest.warns(UserWarning, match="No message has some of the roles"):
        ReflectionAugmenter(roles=["usr", "system"]).augment_dataset(
            Dataset.from_list([chat()]), "messages"
        )


def test_a_preference_row_flips_as_a_whole():
    def row(n, word):
        answer = [{"role": "assistant", "content": f"The {word} won."}]
        return {"prompt": f"{n}: the {word}?", "chosen": answer, "rejected": answer}

    rows = Dataset.from_list([row(n, "king") for n in range(20)])
    found = ReflectionAugmenter(probability=0.5).augment_dataset(rows, list(rows.features))
    flipped = [new == row(n, "queen") for n, new in enumerate(found)]
    assert 0 < sum(flipped) < 20
    assert all(flipped[n] or new == rows[n] for n, new in enumerate(found))


@pytest.mark.parametrize(
    "kind", [Json(), List(Json()), List({"role": Value("string"), "content": Json()})]
)
@pytest.mark.parametrize("origin", ["generator", "dataset", "mapped", "undecoded"])
def test_a_streams_json_flips(origin, kind):
    def row(word):
        parts = [{"type": "text", "text": f"{word} won."}]
        return {"messages": [{"role": "user", "content": parts}], "other": {"he": [1, "2"]}}

    features = Features(messages=kind, other=Json())
    stream = IterableDataset.from_generator(lambda: iter([row("He")]), features)
    source = {
        "generator": stream,
        "dataset": Dataset.from_list([row("He")], features).to_iterable_dataset(),
        "mapped": stream.map(lambda one: one, features=features),
        "undecoded": stream.decode(False),
    }[origin]
    augmenter = ReflectionAugmenter(columns="messages")
    result = augmenter.augment_dataset(source, keep_original=True)
    assert list(result.cast(features)) == [row("He"), row("She")]
    if origin != "undecoded":
        assert list(source.map(augmenter)) == [row("She")]


def test_a_conversation_is_copied_once_however_many_messages_change():
    class Messages(list):
        passes = 0

        def __iter__(self):
            Messages.passes += 1
            return super().__iter__()

    old = Messages({"content": "he"} for _ in range(50))
    new = replaced({"a": old}, {("a", n, "content"): "she" for n in range(50)})
    assert (new, Messages.passes, old[0]) == (
        {"a": [{"content": "she"}] * 50},
        1,
        {"content": "he"},
    )


def test_a_list_may_hold_texts():
    rows = Dataset.from_dict({"text": [["I saw her", "friends came"], [], None]})
    found = ReflectionAugmenter().augment_dataset(rows, lists="texts")
    assert list(found["text"]) == [["I saw him", "friends came"], [], None]
