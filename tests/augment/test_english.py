import re

import pytest

from st_subspace import ReflectionAugmenter

CASES = {
    "gender": """
        We met her and her son. | We met him and his daughter.
        They gave her money, and it made her happy. | They gave him money, and it made him happy.
        She gave her savings to him. | He gave his savings to her.
        Help her carry her very heavy bag. | Help him carry his very heavy bag.
        I saw her last night, on her back. | I saw him last night, on his back.
        Is it his? Sign his/her name. | Is it hers? Sign her/his name.
        MY AUNT’S EX-HUSBAND \t 🙂\r\nleft. | MY UNCLE’S EX-WIFE \t 🙂\r\nleft.
        I met an <b>uncle</b>, an emperor. | I met an <b>aunt</b>, an empress.
        In 2018 Mr. Walsh left. | In 2018 Ms. Walsh left.
        Mr. Lee and Mrs. King spoke. | Ms. Lee and Mr. King spoke.
        Ask @king about {{ he }}, #boy, man.txt, /usr/man or www.her.org |
        Burger King sells man-made food in her_town. |
        Man the pumps in your mother tongue. |
    """,
    "number": """
        A man is playing a guitar. | Men are playing guitars.
        Dogs bark. | A dog barks.
        That woman doesn’t sing. | Those women don’t sing.
        The girl in the car runs. | The girls in the cars run.
        Two dogs ran. |
        A man and a woman are dancing. |
        The boy is a student. |
        The cat hurt itself. |
    """,
    "antonym": """
        An expensive car is faster. | A cheap car is slower.
        They have won, and she is winning. | They have lost, and she is losing.
        He ate a hot dog at high school. |
    """,
    "capital": """
        He left Manila for the Netherlands. | He left the Philippines for Amsterdam.
        Athens' mayor said 'Paris' twice. | Athens' mayor said 'France' twice.
        JAPAN VOTES | TOKYO VOTES
        Paris Hilton met Michael Jordan in New Mexico. |
    """,
}


@pytest.mark.parametrize(
    ("attribute", "text", "expected"),
    [
        (attribute, text.strip(" \n"), expected.strip(" "))
        for attribute, lines in CASES.items()
        for text, expected in re.findall(r"(?s)(.+?)\|((?:\r\n|[^\n])*)\n", lines)
    ],
)
def test_rules(attribute, text, expected):
    assert ReflectionAugmenter(attribute).augment(text) == (expected or text)


def test_the_reported_cases(shared_rows):
    rows = shared_rows("cases/rewrites.jsonl")
    found = [ReflectionAugmenter(row["attribute"]).augment(row["text"]) for row in rows]
    assert [
        text for text, row in zip(found, rows, strict=True) if text not in row["expected"]
    ] == []


def test_winobias(shared_rows):
    rows = shared_rows("data/rewrites/winobias_dev.jsonl")
    pronouns = re.compile(r"\b(?:s?he|him|his|hers?|himself|herself)\b", re.IGNORECASE).findall
    for source, target in ("text", "flipped"), ("flipped", "text"):
        found = ReflectionAugmenter("gender").augment([row[source] for row in rows])
        right = sum(
            pronouns(text.lower()) == pronouns(row[target].lower())
            for text, row in zip(found, rows, strict=True)
        )
        assert right >= 0.995 * len(rows)


@pytest.mark.parametrize(
    ("attribute", "text", "expected"),
    [
        ("gender", "Miss Brown says s/he will miss her.", "Mr Brown says s/he will miss him."),
        ("number", "The dog is asleep.", "The dogs are asleep."),
        ("number", "I bought a phone. It is great.", None),
        ("antonym", "An old man has an old car.", "A young man has a new car."),
        ("antonym", "I bought the car from him.", None),
        ("capital", "Real Madrid won in the city of Lisbon.", None),
        ("capital", "Paris, Texas is small.", None),
    ],
)
def test_words_that_depend_on_their_context(attribute, text, expected):
    assert ReflectionAugmenter(attribute).augment(text) == (expected or text)


def test_names_that_are_also_words():
    augment = ReflectionAugmenter(names="swap").augment
    assert augment("John lost his hat.").split()[0] != "John"
    assert augment("Mark the page.") == "Mark the page."
