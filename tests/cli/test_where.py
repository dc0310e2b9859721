import pytest

from st_subspace import SubspaceIndex
from st_subspace.cli.where import check_ambiguous_values, parse_where
from tests.search.small import TINY

NOW = 1790000000000000000
METADATA = {
    "a": {"team": "hr", "year": 2019, "open": True, "at": NOW + 1},
    "b": {"team": "legal", "year": 2021, "open": False, "at": NOW + 2},
    "c": {"team": "R&D and sales", "year": 2024, "profit and loss": 3},
    "d": {"team": "O'Brien, Pat", "year": 2024},
    "e": {"team": "null"},
    "f": {},
}
FIELDS = {field for metadata in METADATA.values() for field in metadata}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    documents = dict.fromkeys(METADATA, "red cat")
    return SubspaceIndex.build(TINY, documents, tmp_path_factory.mktemp("i"), metadata=METADATA)


def kept(index, argument):
    check_ambiguous_values([argument], FIELDS, index)
    return "".join(index.ids(parse_where([argument], FIELDS)))


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("team!=hr and team!=legal", "cdef"),
        ("team != hr  AND  team != legal ", "cdef"),
        ("team=hr and team=legal", ""),
        ("team=hr or year>2020 and year<2024", "ab"),
        ("year>2020 and year<2024 Or team=hr", "ab"),
        ("team!='hr'", "bcdef"),
        ("team!=\"hr\", 'legal' and year>='2019'", "cd"),
        ("team='hr,legal'", ""),
        ("team='x or team=hr'", ""),
        ("team=R&D and sales", "c"),
        ("team=R&D and sales,hr and year>2020", "c"),
        ("team^=R&", "c"),
        ("team=O'Brien, Pat", "d"),
        ("team=hr,", "a"),
        ("team='null'", "e"),
        ("team=null", "ef"),
        ("year!='2024'", "abef"),
        ("open!=True", "bcdef"),
        ("year>0 and 'profit and loss'=3", "c"),
        (f"at>{NOW + 1}", "b"),
        (f"at<={NOW + 1}.0", "a"),
    ],
)
def test_conditions_keep_these_documents(index, argument, expected):
    assert kept(index, argument) == expected


@pytest.mark.parametrize(
    "argument",
    [
        *(f"team{sign}hr" for sign in ("!==", "===", "<>", "=>", "=!", "=~", "!= =", " not in ")),
        *(f"team!=hr{joint}team!=legal" for joint in (" && ", "&", ";", ",", " ", " xor ")),
        *(f"team!={value}" for value in ("'hr", "hr'", "'hr' x", "“hr”", "`hr`", "h*", "None", "")),
        *(
            f"team!={value}"
            for value in ("hr or legal", "hr and", "hr|legal", "[hr,legal]", "(hr)")
        ),
        "(team=hr or team=legal) and year>2020",
        "not team=hr",
        "team!=hr and taem!=legal",
        "year>2020 team=hr",
        "year>",
        "team^=",
    ],
)
def test_other_syntax_is_refused(index, argument):
    with pytest.raises(ValueError, match="--where"):
        kept(index, argument)


def test_the_command_applies_or_refuses_a_condition(index, command):
    search = "search", "--index", index.folder, "cat", "--where"
    out = command(*search, "team!='hr' and year<2024")[1]
    assert [line.split("\t")[1] for line in out.splitlines()] == ["b"]
    code, out, err = command(*search, "team!=hr|legal")
    assert (code, out, "hr|legal" in err, "Traceback" in err) == (1, "", True, False)
