import pytest
from datasets import Dataset
from datasets.fingerprint import Hasher

from st_subspace import ReflectionAugmenter

PAIRS = [
    ("tea", "espresso"),
    ("christian", "muslim"),
    ("Hindu", "atheist"),
    ("child", "city bus"),
    ("iPhone", "FBI agent"),
    ("new", "old"),
    ("Turkey", "Peru"),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A tea, TEA and two espressos.", "An espresso, ESPRESSO and two teas."),
        ("He is a Christian, like most Christians.", "He is a Muslim, like most Muslims."),
        ("I met a Hindu. Hindus came.", "I met an atheist. Atheists came."),
        ("The children's toys.", "The city buses' toys."),
        ("Buy an iPhone, or two iPhones.", "Buy an FBI agent, or two FBI agents."),
        ("Christian Bale and Mr. Child read the news over turkey, as a team.", None),
    ],
)
def test_case_plurals_and_articles_follow(text, expected):
    assert ReflectionAugmenter.from_pairs(PAIRS).augment(text) == (expected or text)


def test_options_dicts_and_workers():
    forward = ReflectionAugmenter.from_pairs({"tea": "coffee"}, direction="forward")
    assert forward.augment("tea or coffee") == "coffee or coffee"
    assert forward.one_way("backward").augment("tea or coffee") == "tea or coffee"
    fresh = ReflectionAugmenter.from_pairs({"tea": "coffee"}, direction="forward")
    assert Hasher.hash(forward) == Hasher.hash(fresh)
    rows = forward.augment_dataset(Dataset.from_dict({"text": ["teas"] * 2}), num_proc=2)
    assert list(rows["text"]) == ["coffees"] * 2


@pytest.mark.parametrize(
    "content",
    [
        "tea,coffee\n",
        "\ufeffWord;Partner\r\n\r\n tea ;coffee\r\n",
        "tea\tcoffee\ncup\tmug",
        "note,word,partner\nhot drinks,tea,coffee\n",
    ],
)
def test_a_file_of_pairs(command, tmp_path, content):
    path = tmp_path / "pairs.csv"
    path.write_text(content, "utf-8")
    assert command("augment", "--attribute", path, "A word on tea.")[1] == "A word on coffee.\n"


def test_bad_pairs():
    with pytest.raises(ValueError, match="two different words"):
        ReflectionAugmenter.from_pairs([])
    with pytest.raises(ValueError, match="Row 0"):
        ReflectionAugmenter.from_pairs(["tea", "coffee"])
    with pytest.warns(UserWarning, match="Skipped 1 pair"):
        ReflectionAugmenter.from_pairs([("tea", ""), ("cup", "mug")])


def test_listed_pronouns_get_their_roles():
    augmenter = ReflectionAugmenter.from_pairs([("him", "her"), ("his", "her")])
    assert augmenter.augment("Her dog saw her.") == "His dog saw him."


def test_a_first_row_that_could_be_a_pair_is_named(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("left,right\nup,down\n")
    with pytest.warns(UserWarning, match=r"\(left, right\) as a header"):
        assert ReflectionAugmenter(path).augment("up left") == "down left"
