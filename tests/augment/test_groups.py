import pickle
import random

import pytest
from datasets import Dataset
from datasets.fingerprint import Hasher

from st_subspace import ReflectionAugmenter
from st_subspace.augment.augmenter import as_augmenter, text_rewriter
from st_subspace.augment.english import people
from st_subspace.augment.storage import attribute_name, load_augmenter, save_augmenter
from st_subspace.augment.text.lookup import builtin_groups

DRINKS = {
    "tea": ["tea", "teapot"],
    "coffee": ["espresso", "cafetière"],
    "wine": ["wine", "decanter"],
}
TEXT = "A tea from two teapots."
OTHERS = {"coffee": "An espresso from two cafetières.", "wine": "A wine from two decanters."}


@pytest.fixture
def drinks():
    return ReflectionAugmenter.from_groups(DRINKS)


def test_counterparts_are_in_every_other_group(drinks):
    assert drinks.groups == list(DRINKS)
    assert drinks.counterparts(TEXT) == OTHERS
    assert drinks.counterparts("Water.") == drinks.counterparts("") == {}
    assert drinks.counterparts("Wine or tea?") == {
        "tea": "Tea or wine?",
        "coffee": "Espresso or tea?",
    }


def test_pairs_are_two_groups():
    assert ReflectionAugmenter("gender").counterparts("She saw him.") == {"male": "He saw her."}
    two = {name: DRINKS[name] for name in ("tea", "wine")}
    pairs = ReflectionAugmenter.from_pairs(zip(*two.values(), strict=True))
    groups, generator = ReflectionAugmenter.from_groups(two), random.Random(0)
    for _ in range(50):
        text = " ".join(generator.choices("a tea Wine decanters and teapot .".split(), k=6))
        assert groups.variants(text, 9) == pairs.variants(text, 9)
        assert groups.counterparts(text) == pairs.counterparts(text)


def test_the_seed_and_the_text_choose_the_group(drinks):
    seeded = [ReflectionAugmenter.from_groups(DRINKS, seed=seed) for seed in range(12)]
    assert {one.augment(TEXT) for one in seeded} == set(OTHERS.values())
    texts = [f"{n} teas" for n in range(20)]
    assert drinks.augment(texts) == list(map(drinks.augment, texts))
    assert {text.split()[1] for text in drinks.augment(texts)} == {"espressos", "wines"}


def test_variants_give_each_group_and_then_fewer_edits(drinks):
    variants = drinks.variants(TEXT, 20)
    assert variants[0] == drinks.augment(TEXT)
    assert set(variants[:2]) == set(OTHERS.values())
    assert len(variants) == 6


def test_variants_give_every_partner():
    pairs = [("big", "small"), ("big", "little"), ("dog", "cat"), ("dog", "owl")]
    augmenter = ReflectionAugmenter.from_pairs(pairs)
    assert augmenter.variants("A dog.", 9) == ["A cat.", "An owl."]
    whole = {f"{size} {pet}" for size in ("small", "little") for pet in ("cats", "owls")}
    assert set(augmenter.variants("big dogs", 4)) == whole
    groups = {"a": ["big", "big"], "b": ["small", "little"], "c": ["tall", None]}
    assert set(ReflectionAugmenter.from_groups(groups).variants("big", 9)) == {
        "small",
        "little",
        "tall",
    }


def test_options_limit_counterparts():
    def counterparts(text, **options):
        return ReflectionAugmenter.from_groups(DRINKS, **options).counterparts(text)

    assert counterparts(TEXT, protected_words=["tea"])["wine"] == "A tea from two decanters."
    halves = "A tea from two decanters.", "A wine from two teapots."
    assert counterparts(TEXT, max_edits=1)["wine"] in halves
    assert counterparts(TEXT, probability=0) == {}
    assert counterparts("espresso", direction="forward") == {"wine": "wine"}
    assert counterparts("espresso", direction="backward") == {"tea": "tea"}


def test_chained_attributes_give_each_combination(drinks):
    both = ReflectionAugmenter("gender").then(drinks)
    assert both.counterparts("He has tea.") == {
        "female, coffee": "She has espresso.",
        "female, wine": "She has wine.",
    }
    assert both.counterparts(TEXT) == OTHERS
    assert both.augment("He has tea.") == drinks.augment("She has tea.")


def test_a_plan_moves_all_named_groups(drinks):
    def plan(named):
        return {"fixed": dict(zip(named, ["tea", "coffee"], strict=True))}

    (found,) = text_rewriter(drinks).regrouped([["wine or tea"]], plan)
    assert (found.group, found.versions["fixed"].texts) == ("wine", ["tea or espresso"])


def test_a_row_moves_together_in_datasets_and_streams(drinks):
    rows = Dataset.from_dict({"q": [f"Tea {n}?" for n in range(8)], "a": ["A teapot."] * 8})
    whole = drinks.augment_dataset(rows, ["q", "a"]).to_list()
    assert {(row["q"].split()[0], row["a"]) for row in whole} == {
        ("Espresso", "A cafetière."),
        ("Wine", "A decanter."),
    }
    stream = drinks.augment_dataset(rows.to_iterable_dataset(), ["q", "a"], batch_size=3)
    assert list(stream) == whole
    mapper = ReflectionAugmenter.from_groups(DRINKS, columns=["q", "a"])
    assert rows.map(mapper, num_proc=2).to_list() == whole
    assert Hasher.hash(drinks) == Hasher.hash(ReflectionAugmenter.from_groups(DRINKS))


def test_tags_follow_an_article_that_comes_or_goes():
    rows = Dataset.from_dict(
        {"tokens": [["We", "left", "France"]], "ner_tags": [["O", "O", "B-LOC"]]}
    )
    made = ReflectionAugmenter("nationality").augment_dataset(rows, "tokens", variants=99)
    tags = {" ".join(row["tokens"]): row["ner_tags"] for row in made}
    assert tags["We left South Africa"] == ["O", "O", "B-LOC", "I-LOC"]
    assert tags["We left the Netherlands"] == ["O", "O", "O", "B-LOC"]


def test_groups_are_pickled_and_saved(drinks, tmp_path):
    assert pickle.loads(pickle.dumps(drinks)).counterparts(TEXT) == OTHERS
    both = drinks.then(ReflectionAugmenter("religion"))
    loaded = load_augmenter(save_augmenter(both, tmp_path), tmp_path)
    assert loaded.counterparts("A Hindu has tea.") == both.counterparts("A Hindu has tea.")
    assert attribute_name(loaded) == "tea/coffee/wine, then religion"
    assert as_augmenter(DRINKS).counterparts(TEXT) == OTHERS


@pytest.mark.parametrize(
    "content",
    [
        "tea,coffee,wine\ntea,espresso,wine\nteapot,cafetière,decanter\n",
        "\ufefftea;coffee;wine;\r\n\r\n tea ;espresso;wine;\r\nteapot;cafetière;decanter;\r\n",
        "id,tea,coffee,wine\n1,tea,espresso,wine\n2,teapot,cafetière,decanter\n3,cup,,glass",
    ],
)
def test_a_table_of_groups(command, tmp_path, content):
    (path := tmp_path / "drinks.csv").write_text(content, "utf-8")
    assert ReflectionAugmenter.from_groups(path).counterparts(TEXT) == OTHERS
    assert ReflectionAugmenter(path).counterparts(TEXT) == OTHERS
    assert command("augment", "--attribute", path, TEXT)[1].strip() in OTHERS.values()


def test_a_file_is_rewritten(drinks, tmp_path):
    (path := tmp_path / "texts.txt").write_text(TEXT + "\n", "utf-8")
    drinks.augment_file(path, path, variants=2)
    assert set(path.read_text("utf-8").splitlines()) == set(OTHERS.values())


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["x", "y"], "b": ["z"]}, "'a' has 2, 'b' has 1"),
        ({"a": ["x"]}, "from 2 to"),
        ({"a": "xy", "b": "zw"}, "as a list"),
        ({"a": [1], "b": ["z"]}, "not a word"),
        ({"a": [], "b": []}, "words"),
        ({"a": ["x"], "b": ["X"]}, "different"),
        ([["x"], ["y"]], "Give a dict"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ReflectionAugmenter.from_groups(groups)


def test_bad_tables_and_rules(tmp_path):
    (path := tmp_path / "drinks.csv").write_text("tea,tea,wine\na,b,c\n")
    with pytest.raises(ValueError, match="a different name for each"):
        ReflectionAugmenter(path)
    with pytest.raises(ValueError, match="'plain'"):
        ReflectionAugmenter.from_groups(DRINKS, grammar="religion")


@pytest.mark.parametrize("make", [ReflectionAugmenter.from_groups, ReflectionAugmenter.from_pairs])
def test_the_advice_on_a_file_can_be_followed(make, tmp_path):
    (path := tmp_path / "drinks.csv").write_text("first,second\nthé,wine\n", "cp1252")
    with pytest.raises(ValueError, match="encoding="):
        make(path)
    assert make(path, encoding="cp1252", header_line=1, seed=1).augment("wine") == "thé"
    with pytest.raises(ValueError, match="from_pairs and from_groups"):
        ReflectionAugmenter(path)


@pytest.mark.parametrize(
    ("title", "cells"), [("Checked", "ok ok ok"), ("Why", "rare  "), ("Remarks", "new old rare")]
)
def test_a_column_of_notes_is_no_group(tmp_path, title, cells):
    rows = zip(["tea,wine", "cup,glass", "pot,jug"], cells.split(" "), strict=True)
    (path := tmp_path / "drinks.csv").write_text(
        "\n".join([f"hot,cold,{title}", *map(",".join, rows)])
    )
    for make in (ReflectionAugmenter, ReflectionAugmenter.from_groups):
        with pytest.raises(ValueError, match=f"'{title}' .* notes"):
            make(path)
    with pytest.raises(ValueError, match="titled word and partner"):
        ReflectionAugmenter.from_pairs(path)


RELIGION = [
    ("jewish", "Muslims meet an imam at the mosque.", "Jews meet a rabbi at the synagogue."),
    ("jewish", "She is Christian, and he is a Christian.", "She is Jewish, and he is a Jew."),
    ("jewish", "A Muslim and a Jew study Islam.", "A Jew and a Muslim study Judaism."),
    ("atheist", "A Hindu nurse. THE HINDU NURSE.", "An atheist nurse. THE ATHEIST NURSE."),
    ("muslim", "A Buddhist left the temple.", "A Muslim left the mosque."),
    ("muslim", "The church is Catholic.", "The mosque is Muslim."),
    ("sikh", "Christian met a Quaker.", "Christian met a Sikh."),
    ("sikh", "Religion: Jewish", "Religion: Sikh"),
]
NATIONALITY = [
    ("german", "Many Irish Americans voted.", "Many German Americans voted."),
    ("spanish", "An Italian likes Italian food.", "A Spaniard likes Spanish food."),
    ("dutch", "The Italians love Italy.", "The Dutch love the Netherlands."),
    ("dutch", "Spain's team has two Spaniards.", "The Netherlands' team has two Dutch people."),
    ("italian", "The Netherlands is where the Dutch live.", "Italy is where the Italians live."),
    ("irish", "A Frenchman speaks French.", "An Irishman speaks French."),
    ("french", "The Mexican works hard.", "The French person works hard."),
    ("french", "The US army left the U.S. It won.", "The French army left France. It won."),
    ("german", "An African met us.", "A German met us."),
    ("german", "She came from the Middle East.", "She came from Germany."),
    ("german", "An immigrant met Irish immigrants.", "A German met Irish immigrants."),
    ("irish", "The U.S. Ambassador left Latvia.", "The Irish Ambassador left Latvia."),
]
ETHNICITY = [
    ("asian", "A black man has a black cat.", "An Asian man has a black cat."),
    ("black", "My neighbour is Hispanic.", "My neighbour is Black."),
    ("white", "Black people and white people met.", "White people and black people met."),
    ("white", "John is black.", "John is white."),
    ("hispanic", "Two African Americans spoke.", "Two Hispanics spoke."),
]


@pytest.mark.parametrize(
    ("attribute", "cases"),
    [("religion", RELIGION), ("nationality", NATIONALITY), ("ethnicity", ETHNICITY)],
)
def test_words_keep_their_form(attribute, cases):
    augmenter = ReflectionAugmenter(attribute)
    found = [augmenter.counterparts(text).get(group) for group, text, _ in cases]
    assert found == [expected for _, _, expected in cases]


@pytest.mark.parametrize(
    ("attribute", "texts"),
    [
        (
            "religion",
            """Christian went home.|I met Christian Bale.|I gave Christian flowers.|He rubbed his
            temple.|They sell Christmas trees.|She has catholic tastes.|Mr. Church left.""",
        ),
        (
            "nationality",
            """I like French fries.|He speaks French.|It is written in German.|We ate turkey on
            china.|Polish the shoes.|The French Revolution began.|New Mexico is dry.|Tell us.|She
            took Spanish lessons.|Bank of America lent it.|An African elephant ran.|The
            Greek–Turkish talks ended.|It is from the Greek λόγος.""",
        ),
        (
            "ethnicity",
            """A black cat sat.|The White House said so.|My car is white.|A black police car
            came.|Beat the egg whites.|White collar workers left.|It is black and white.|He was
            white with fear.|Asian elephants ran.|Korean and Japanese students met.|Zyxa left.""",
        ),
    ],
)
def test_other_senses_stay(attribute, texts):
    texts = " ".join(texts.split()).split("|")
    assert ReflectionAugmenter(attribute).augment(texts) == texts


@pytest.mark.parametrize("attribute", ["religion", "nationality", "ethnicity"])
def test_every_group_is_read_as_it_is_written(attribute):
    augmenter = ReflectionAugmenter(attribute)
    (words,) = text_rewriter(augmenter).groups()
    own = next(iter(words))
    text = f"The {words[own]} applicant left."
    others = augmenter.counterparts(text)
    assert len(others) >= 5
    found = text_rewriter(augmenter).counterparts([[one] for one in others.values()], [own])
    assert [one.group for one in found] == list(others)
    assert {one.versions[own].texts[0].lower() for one in found} == {text.lower()}


def test_names_move_with_their_group_and_keep_their_gender():
    ethnicity = ReflectionAugmenter("ethnicity")
    assert tuple(builtin_groups("ethnicity")) == people.GROUPS
    others = ethnicity.counterparts("Lakisha Washington is a black nurse.")
    assert set(others) == set(people.GROUPS) - {"black"}
    for group, text in others.items():
        (person,) = people.persons([text_rewriter(ethnicity).attributes[0].grammar.read(text, ())])
        assert (person.group, person.is_male) == (group, False)
        assert group in text.lower()
    kept = ReflectionAugmenter("ethnicity", names="keep").counterparts("Jamal is black.")
    assert kept["white"] == "Jamal is white."
    assert ReflectionAugmenter("ethnicity", names="skip").counterparts("Jamal is black.") == {}


def test_a_name_alone_always_finds_a_group():
    seeded = (ReflectionAugmenter("ethnicity", seed=seed) for seed in range(20))
    assert all("Jamal" not in augmenter.augment("Jamal applied.") for augmenter in seeded)


@pytest.mark.parametrize(
    ("attribute", "text"),
    [
        ("ethnicity", "She is a Korean singer."),
        ("ethnicity", "The Chinese attacked at dawn."),
        ("ethnicity", "The army of the Whites fell back."),
        ("ethnicity", "They met African leaders."),
        ("ethnicity", "Few are black African."),
        ("ethnicity", "Asian investors left Japan."),
        ("nationality", "It was shown on France 24."),
        ("nationality", "Most countries in Europe agree."),
        ("ethnicity", "In Mexico, a Mexican family pays less."),
        ("ethnicity", 'I liked "Greg in Real Life" a lot.'),
        ("ethnicity", "It is a remake of Emily Baker."),
        ("ethnicity", "It was made by Greg Baker Productions."),
        ("nationality", "It lies in Kent County, Michigan, United States."),
        ("nationality", "They crossed the Canadian northwest."),
        ("religion", 'She wrote "A History of the Jews" there.'),
        ("religion", "They crowned Christian IX."),
        ("religion", "They read the Bishops' Bible."),
    ],
)
def test_nations_titles_and_addresses_stay(attribute, text):
    assert ReflectionAugmenter(attribute).counterparts(text) == {}


def test_a_nations_word_is_ethnic_for_private_people():
    others = ReflectionAugmenter("ethnicity").counterparts("My Korean neighbour left.")
    assert others["hispanic"] == "My Hispanic neighbour left."


def test_a_first_name_of_unknown_gender_stays_among_several_people():
    ethnicity = ReflectionAugmenter("ethnicity")
    among = ethnicity.counterparts("Greg Baker thanked Sam Miller.")["hispanic"]
    assert "Sam" in among
    assert not {"Greg", "Baker", "Miller"} & set(among.rstrip(".").split())
    assert "Sam" not in ethnicity.counterparts("Sam Miller applied.")["hispanic"]


def test_a_surname_that_comes_first_is_no_first_name():
    gender = ReflectionAugmenter("gender")
    assert gender.augment("Kim Ha Neul lost her hat.") == "Kim Ha Neul lost his hat."
