import operator
import random
from decimal import Decimal

import pytest

from st_subspace import SubspaceIndex
from st_subspace.search.where import MAX_DEPTH

NOW = 1790000000000000000  # in nanoseconds, where floats are 256 apart
TIMES = [NOW - 300, NOW - 1, NOW, NOW + 1, str(NOW + 2), [NOW + 3], float(NOW + 256), -NOW - 1]
METADATA = [
    {"team": "hr", "tags": ["secret/pay", "open"], "years": [2001, 2030], "day": "2024-01-03"},
    {"team": "it", "tags": ["open"], "years": 2015, "day": ["2024-02-01T10:00"]},
    {"team": "law", "tags": "secret/case", "years": ["2016"], "$not": "x", "$and": "y"},
    *({"at": time} for time in TIMES),
]
EVERYTHING = list(range(len(METADATA)))


@pytest.fixture(scope="module")
def index(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    return SubspaceIndex.build(tiny, ["red cat"] * len(METADATA), folder, metadata=METADATA)


def searched(index, where):
    (hits,) = index.search("cat", len(METADATA), where=where)
    return sorted(hit["id"] for hit in hits)


@pytest.mark.parametrize("relation", ["gt", "gte", "lt", "lte"])
def test_whole_numbers_compare_exactly(index, relation):
    holds = getattr(operator, relation.replace("te", "e"))
    times = [int(time[0] if isinstance(time, list) else time) for time in TIMES]
    for bound in NOW, NOW + 1, NOW + 2, Decimal(NOW + 3), float(NOW), -NOW:
        expected = [3 + row for row, time in enumerate(times) if holds(time, bound)]
        assert index.ids({"at": {relation: bound}}) == expected
        others = [name for name in EVERYTHING if name not in expected]
        assert index.ids({"at": {"not": {relation: bound}}}) == others
    assert searched(index, {"at": {"gt": NOW, "lte": NOW + 2}}) == [6, 7]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"tags": {"starts_with": "secret/"}}, [0, 2]),
        ({"tags": {"not": {"starts_with": "secret/"}}, "at": None}, [1]),
        ({"years": {"gte": 2016}}, [0, 2]),
        ({"years": {"gte": 2010, "lt": 2020}}, [1, 2]),
        ({"day": {"gt": "2024-01-03"}}, [1]),
    ],
)
def test_ranges_and_prefixes_look_inside_lists(index, where, expected):
    assert searched(index, where) == expected


def test_a_field_named_like_an_operator_changes_no_other_filter(index):
    assert index.ids({"$not": {"team": "hr"}}) == EVERYTHING[1:]
    assert index.ids({"$and": [{"team": "hr"}]}) == [0]
    assert index.ids({"$not": "x"}) == [2]


@pytest.mark.parametrize("seed", range(4))
def test_any_filter_of_the_deepest_nesting_runs(index, seed):
    chance = random.Random(seed)
    where, expected = {"day": {"gte": "2024-01-01", "lt": "2025-01-01"}}, {0, 1}
    for _ in range(MAX_DEPTH):
        joiner = chance.choice(["$and", "$or", "$not"]) if seed else "$not"
        if joiner == "$and":
            other = {"team": {"not": "law"}}
            expected -= {2}
        else:
            other = {"team": "law"}
            expected = expected | {2} if joiner == "$or" else set(EVERYTHING) - expected - {2}
        where = {"at": {"not": NOW}, joiner: [other, where]}
        expected -= {5}
    assert index.ids(where) == searched(index, where) == sorted(expected)
    assert {hit["id"] for hit in index.search("cat", 1, where=where, shortlist=1)[0]} <= expected
    with pytest.raises(ValueError, match=f"more than {MAX_DEPTH} deep"):
        index.ids({"$not": where})


def test_the_limit_also_holds_inside_a_field(index):
    condition = "hr"
    for _ in range(MAX_DEPTH):
        condition = {"not": condition}
    assert index.ids({"team": condition}) == [0]
    with pytest.raises(ValueError, match="deep"):
        index.ids({"team": {"not": {"not": condition}}})


def test_sql_that_the_database_refuses_is_not_called_damage(index):
    too_deep = "(" * 99 + "true" + ")" * 99
    with pytest.raises(ValueError, match="cannot run this filter"):
        index._store.read(lambda snapshot: snapshot.ids([too_deep]))


@pytest.mark.parametrize(
    "where",
    [
        {"$or": {"team": "hr", "years": 2015}},
        {"$nor": [{"team": "hr"}]},
        {"team": {"not": [{"starts_with": "h"}]}},
        {7: "hr"},
    ],
)
def test_a_filter_that_would_be_misread_is_refused(index, where):
    with pytest.raises(ValueError, match=r"where has|list of filters"):
        index.ids(where)


def test_delete_takes_only_the_copies_that_meet_its_filter(tiny, tmp_path):
    metadata = [{"tenant": tenant} for tenant in "abab"]
    with pytest.warns(UserWarning, match="more than once"):
        index = SubspaceIndex.build(tiny, ["cat"] * 4, tmp_path, list("xxyz"), metadata=metadata)
    for where in None, {}, {"$and": [{}]}, {"tenent": {"not": "a"}}:
        with pytest.raises(ValueError, match="filter"):
            index.delete(where=where)
    assert index.delete(["y", "z"], where={"tenant": "b"}) == 1
    assert index.delete(where={"tenant": "a"}) == 2
    assert [document["metadata"] for document in index.get(list("xyz"))] == [{"tenant": "b"}]
