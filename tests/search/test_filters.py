import operator
import random
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from st_subspace import SubspaceIndex
from tests.search.small import TINY

SQL = "x' OR '1'='1\"; DROP TABLE passages; --`\\"
METADATA = {
    "a": {"team": "hr", "year": 2019, "code": 7, "tags": ["x", "y"], "day": date(2024, 1, 31)},
    "b": {"team": "HR", "year": 2020.0, "code": "007", "tags": ["y"], "day": "2024-02-01"},
    "c": {"team": "it's", "year": np.int64(2024), "code": "7", "tags": [], "open": True},
    "d": {"team": SQL, SQL: SQL, "year": "2021", "open": 1, "position": 0, "Team": "hr"},
    "e": {"team": None, "year": float("nan"), "more": {"deep": [1]}},
    "f": None,
}


@pytest.fixture(scope="module")
def index(tiny, tmp_path_factory):
    """In two writes, so that the second brings new fields."""
    names, metadata = list(METADATA), list(METADATA.values())
    folder, texts = tmp_path_factory.mktemp("index"), ["a red cat runs. a blue dog runs. " * 2] * 6
    index = SubspaceIndex.build(tiny, texts[:2], folder, names[:2], metadata=metadata[:2])
    index.add(texts[2:], names[2:], metadata=metadata[2:])
    return index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, "abcdef"),
        ({"team": "hr"}, "a"),
        ({"Team": "hr"}, "d"),
        ({"team": ["hr", "it's"]}, "ac"),
        ({"team": []}, ""),
        ({"team": {"not": "hr"}}, "bcdef"),
        ({"team": {"$nin": ["hr", None]}}, "bcd"),
        ({"$not": {"year": {"gte": 2020}}}, "aef"),
        ({"$or": [{"team": "hr"}, {"year": {"gt": 2020}, "open": True}]}, "ac"),
        ({"$or": []}, ""),
        ({"$or": [{"team": "hr"}, {"team": "HR"}], "code": 7}, "a"),
        ({"$and": [{"tags": "y"}, {"$not": {"tags": "x"}}]}, "b"),
        ({"team": {"starts_with": "h"}}, "a"),
        ({"team": {"starts_with": ["it'", SQL[:9]]}}, "cd"),
        ({"team": {"starts_with": "%"}}, ""),
        ({"team": {"not": {"starts_with": "h"}}}, "bcdef"),
        ({"team": None}, "ef"),
        ({"team": [None, "HR"]}, "bef"),
        ({"team": SQL}, "d"),
        ({SQL: SQL}, "d"),
        ({SQL: {"gte": SQL, "lte": SQL}}, "d"),
        ({"position": 0}, "d"),
        ({"code": 7}, "a"),
        ({"code": "007"}, "b"),
        ({"code": "7"}, "c"),
        ({"open": True}, "c"),
        ({"open": 1}, "d"),
        ({"tags": "y"}, "ab"),
        ({"tags": "y", "year": 2020}, "b"),
        ({"year": {"gte": 2020, "lt": 2024}}, "bd"),
        ({"year": {"$gt": 2020.5, "$lte": 2024}}, "cd"),
        ({"year": {"gt": -1e300}}, "abcd"),
        ({"code": {"gte": 7}}, "ac"),
        ({"team": {"gt": 0}}, ""),
        ({"day": date(2024, 2, 1)}, "b"),
        ({"day": {"lt": date(2024, 2, 1)}}, "a"),
    ],
)
def test_where(index, where, expected):
    assert "".join(index.ids(where)) == expected
    for mode in ({"exhaustive": True}, {"shortlist": 6}):
        (hits,) = index.search("cat", 6, where=where, **mode)
        assert "".join(sorted(hit["id"] for hit in hits)) == expected


def test_metadata_comes_back_as_json_holds_it(index):
    assert [found["metadata"] for found in index.get(["a", "d", "e", "f"])] == [
        METADATA["a"] | {"day": "2024-01-31"},
        METADATA["d"],
        METADATA["e"] | {"year": None},
        {},
    ]


def test_dates_and_missing_values_of_numpy_and_pandas(tiny, tmp_path):
    noon = datetime.fromisoformat("2024-03-01T12:00")
    values = [noon, pd.Timestamp(noon), np.datetime64(noon, "ns"), np.array([noon], "M8[ns]")]
    values += [pd.NaT, pd.NA, np.datetime64("NaT", "ns")]
    index = SubspaceIndex.build(tiny, ["cat"] * 7, tmp_path, metadata=[{"at": v} for v in values])
    assert (index.ids({"at": noon}), index.ids({"at": None})) == ([0, 1, 2, 3], [4, 5, 6])


def test_a_set_is_stored_in_one_order(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, ["cat"], tmp_path, metadata={"tags": set("edcba")})
    assert index.get(0)[0]["metadata"] == {"tags": list("abcde")}


def test_a_field_that_no_document_has_is_named(index):
    with pytest.warns(UserWarning, match="No document has the metadata 'taem'.*'team'"):
        assert index.search("cat", where={"taem": "hr"}) == [[]]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("team = 'hr'", "must be a dict"),
        ({"year": {"above": 3}}, "gt, gte, lt, lte"),
        ({"day": {"gte": "2024-1-3"}}, "2024-01-31"),
        ({"year": {}}, "Give a value"),
        ({"year": {"gt": None}}, "needs a number"),
        ({"year": {"lt": float("inf")}}, "no finite"),
        ({"year": {"lt": 10**400}}, "no finite"),
        ({"team": {"gt": "x" * 256}}, "more than 255 bytes"),
        ({"year": object()}, "no text, number"),
    ],
)
def test_a_bad_where_is_explained(index, where, message):
    with pytest.raises((TypeError, ValueError), match=message):
        index.search("cat", where=where)


def test_what_could_be_misread_is_read_right_or_refused(tmp_path):
    metadata = {"a": {"at": "2024-03-01T09:00"}, "b": {"at": "2024-03-02"}, "spare": {"at": None}}
    index = SubspaceIndex.build(TINY, ["red", "cat"], tmp_path, ["a", "b"], metadata=metadata)
    assert index.get("a")[0]["metadata"] == metadata["a"]
    assert index.ids({"at": {"lte": "2024-03-01"}}) == ["a"]
    assert index.ids({"at": {"gt": "2024-03-01"}}) == ["b"]
    with pytest.raises(TypeError, match="where"):
        index.delete({"a": "hr"})
    with pytest.raises(TypeError, match="must be a dict"):
        index.ids({"$or": [{"at": 1}, None]})


def test_times_are_compared_as_python_compares_them(tiny, tmp_path):
    chance, start = random.Random(0), datetime(2024, 1, 3, tzinfo=UTC)

    def drawn():
        """A value in one of its forms, and the moment that it means."""
        moment = start + timedelta(hours=chance.randrange(-24, 25, 12))
        zoned = moment.astimezone(timezone(timedelta(minutes=chance.choice([-480, 330, 540]))))
        forms = [zoned, str(zoned), moment.replace(tzinfo=None), f"{moment:%Y-%m-%dT%H:%M}Z"]
        return chance.choice(forms + [moment.date()] * 2 * (moment.hour == 0)), moment

    values, moments = zip(*(drawn() for _ in range(30)), strict=True)
    metadata = [{"at": value} for value in values]
    index = SubspaceIndex.build(tiny, ["cat"] * 30, tmp_path, metadata=metadata)
    for bound, moment in (drawn() for _ in range(12)):
        for name, relation in {
            "eq": "eq",
            "gt": "gt",
            "gte": "ge",
            "lt": "lt",
            "lte": "le",
        }.items():
            holds = getattr(operator, relation)
            found = [at.date() for at in moments] if type(bound) is date else moments
            limit = bound if type(bound) is date else moment
            expected = [n for n, at in enumerate(found) if holds(at, limit)]
            assert index.ids({"at": bound if name == "eq" else {name: bound}}) == expected


def test_a_text_that_is_no_time_is_only_in_a_range_of_texts(tiny, tmp_path):
    metadata = [{"at": at} for at in ("2024-03-01_report", "2024-13-45", date(2024, 3, 1))]
    index = SubspaceIndex.build(tiny, ["cat"] * 3, tmp_path, metadata=metadata)
    assert index.ids({"at": {"gte": date(2024, 1, 1)}}) == [2]
    assert (
        index.ids({"at": {"gte": "2024-01-01"}}) == index.ids({"at": {"gt": "2024"}}) == [0, 1, 2]
    )


def test_a_day_equals_its_times_also_in_a_list(tiny, tmp_path):
    times = ["2024-01-03T23:59", ["2020-01-01", "2024-01-03T10:00"], "2024-01-04", ["2024-01-04"]]
    index = SubspaceIndex.build(tiny, ["cat"] * 4, tmp_path, metadata=[{"at": t} for t in times])
    assert index.ids({"at": "2024-01-03"}) == [0, 1]
    assert index.ids({"at": "2024-01-03T00:00"}) == []


def test_vacuum_erases_the_names_of_deleted_fields(tiny, tmp_path):
    metadata = [{"team": "hr"}, {"Zq7xKw93": 1}]
    index = SubspaceIndex.build(tiny, ["cat", "dog"], tmp_path, metadata=metadata)
    index.delete(1)
    index.vacuum()
    assert not any(b"Zq7xKw93" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    assert index.ids({"team": "hr"}) == [0]
