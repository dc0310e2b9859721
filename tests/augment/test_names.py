"""Names as part of a person: under gender, in a user's pairs, and from one group to another."""

from collections import Counter

import pytest

from st_subspace import ReflectionAugmenter
from st_subspace.augment.augmenter import text_rewriter
from st_subspace.augment.english import names, origins, people
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.edits import Rewrite

FOLLOWING = [
    ("John lost his hat.", "Kimberly lost her hat."),
    ("JOHN LOST HIS HAT.", "KIMBERLY LOST HER HAT."),
    ("He met John in Paris.", "She met John in Paris."),
    ("John met him.", "John met her."),
    ("He met John and thanked him.", "She met Kimberly and thanked her."),
    ("Mary saw the queen.", "Mary saw the king."),
    ("John and Mary love her dog.", "John and Brian love his dog."),
    ("John is a fine young actor.", "Kimberly is a fine young actress."),
    ("John, a waiter, left.", "Kimberly, a waitress, left."),
    ("Her name is Mary.", "His name is Brian."),
    ("We met a man named John.", "We met a woman named Kimberly."),
    ("Mr. John Smith left.", "Ms. Kimberly Smith left."),
    ("In his youth, John sang.", "In her youth, Kimberly sang."),
    ("John came. It rained. He left.", "Kimberly came. It rained. She left."),
    ("John came in. The man was tired.", "Kimberly came in. The woman was tired."),
    ("I like John. Kurosawa made his film.", "I like John. Kurosawa made her film."),
    ('I saw "John Wick". He fights.', 'I saw "John Wick". She fights.'),
    ("John Hall lost his hat.", "Kimberly Hall lost her hat."),
    ("Victoria lost her hat in Victoria Street.", "Chad lost his hat in Victoria Street."),
    (
        "John Smith came. Mary left. Smith lost his hat. John Wayne did not.",
        "Kimberly Smith came. Mary left. Smith lost her hat. John Wayne did not.",
    ),
]


@pytest.mark.parametrize(("text", "expected"), FOLLOWING)
def test_a_name_follows_the_words_that_may_refer_to_its_bearer(text, expected):
    augment = ReflectionAugmenter().augment
    assert augment(text) == expected
    assert augment(expected) == text


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Dinwiddie sent Trent to his fort.", "Trent"),
        ("Drew lost her hat. I told Drew that he had it.", "Drew"),
        ('I told him of "Gentleman Jim" and his fame.', "Jim"),
    ],
)
def test_a_surname_a_title_or_a_name_of_the_other_gender_stays(text, kept):
    new = ReflectionAugmenter().augment(text)
    assert new != text
    assert new.count(kept) == text.count(kept)


@pytest.mark.parametrize(
    "text", ["John lost his hat.", "John came in. The man was tired.", "John is a waiter."]
)
def test_a_name_and_its_words_change_together_or_not_at_all(text):
    whole = ReflectionAugmenter().augment(text)
    assert ReflectionAugmenter().variants(text, 9) == [whole]
    partly = {ReflectionAugmenter(probability=0.5, seed=n).augment(text) for n in range(12)}
    assert partly == {text, whole}
    for options in {"max_edits": 1}, {"direction": "backward"}:
        assert ReflectionAugmenter(**options).augment(text) == text


def test_a_name_follows_across_a_row():
    rows = [["John left.", "He is gone."], ["Who is John?", "John lost his hat."]]
    rewritten = [
        version.texts for (version,) in text_rewriter(ReflectionAugmenter()).versions(rows)
    ]
    assert rewritten == [
        ["Kimberly left.", "She is gone."],
        ["Who is Kimberly?", "Kimberly lost her hat."],
    ]


def test_a_name_takes_the_direction_of_a_users_pairs():
    pairs = [("she", "he"), ("woman", "man"), ("Mary", "Joseph")]
    forward = ReflectionAugmenter.from_pairs(pairs, direction="forward").augment
    assert forward(["Kimberly lost her hat.", "Mary lost her hat.", "John lost his hat."]) == [
        "John lost his hat.",
        "Joseph lost his hat.",
        "John lost his hat.",
    ]


def test_every_clear_name_has_a_partner_of_its_origin():
    listed, partners = origins.first_names(), names.partners()
    assert {word for word, name in listed.items() if name.is_clear} <= partners.keys()
    for word, entry in partners.items():
        name, other = listed[word], listed[entry.partner.lower()]
        assert partners[entry.partner.lower()].partner == name.spelling
        assert name.is_male != other.is_male
        assert word.isascii() == entry.partner.isascii()
        assert name.origin == other.origin or word in names.ALSO_WORDS
    assert {"jamal", "priya", "josé"} <= partners.keys()


def test_a_users_names_flip_inside_a_persons_name_only():
    pairs = [("Greg", "Jamal"), ("Baker", "Washington"), ("Paris", "London"), ("John", "Wei")]
    augment = ReflectionAugmenter.from_pairs(pairs).augment
    assert augment(["Dr. Greg Baker met Ms. Baker.", "GREG BAKER\nNurse", "Greg Hall left."]) == [
        "Dr. Jamal Washington met Ms. Washington.",
        "JAMAL WASHINGTON\nNurse",
        "Jamal Hall left.",
    ]
    text = "We met Paris Hilton and Elton John on Baker Street in St. John."
    assert augment(text) == text


def renamed(texts, group, **options):
    changes = people.renamed(list(map(Sentence, texts)), group, **options)
    edits = ([edit for change in text_changes for edit in change.edits] for text_changes in changes)
    return [rewrite.text for rewrite in map(Rewrite.of, texts, edits)]


def described(text):
    return [(person.group, person.is_male) for person in people.persons([Sentence(text)])]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Greg Baker met Lakisha Baker.", [("white", True), ("black", False)]),
        ("John Nguyen met Ms. García.", [("asian", True), ("hispanic", False)]),
        ("Wei Chen lost her hat.", [("asian", False)]),
        ("Zorblat Patel is an engineer.", [("asian", True)]),
        ("A baker walked from Central Park to George Washington University in San Jose.", []),
    ],
)
def test_a_name_tells_a_group_and_a_gender(text, expected):
    assert described(text) == expected


@pytest.mark.parametrize("group", people.GROUPS[1:])
def test_a_whole_name_changes_alike_at_every_mention(group):
    frames = ["Name: {0} {1}\nNurse", "Ask Mr. {1} or {0}. {1} knows.", "{2} {3}"]

    def filled(first, surname):
        return [frame.format(first, surname, first.upper(), surname.upper()) for frame in frames]

    new = renamed(filled("Greg", "Baker"), group)
    assert new == filled(*new[0].split()[1:3])
    assert described(new[0]) == [(group, True)]


def test_different_people_stay_apart_and_a_family_together():
    (new,) = renamed(["Greg Baker and Molly Baker met Todd Olson"], "hispanic")
    words = Counter(word for word in new.split() if word.istitle())
    assert sorted(words.values()) == [1, 1, 1, 1, 2]
    assert new.split()[1] == new.split()[4]


@pytest.mark.parametrize(
    "frame", ["{}\nNurse", "Name: {}. Skills: care.", "We hired {}, who is a nurse.", "{} applied."]
)
def test_texts_that_differ_only_in_a_name_can_be_made_the_same(frame):
    given = "Greg Baker,Jamal Banks,José de la Cruz,Wang Xiaoming,Minjun Park,Hunter Olson"
    texts = {renamed([frame.format(name)], "white", fixed=True)[0] for name in given.split(",")}
    assert texts == {frame.format("Connor Sullivan")}
    assert renamed([frame.format("Priya Patel")], "white", fixed=True, is_male=True) == [*texts]
