import pytest

from st_subspace import ReflectionAugmenter

# An empty right side means that the text stays.
EITHER_WAY = [
    ("An iPhone case broke.", "iPhone cases broke."),
    ("An old car broke.", "Old cars broke."),
    ("Old cars broke.", "An old car broke."),
    ("American cars are big.", "An American car is big.", ""),
    ("Longer phrases are used.", "A longer phrase is used.", ""),
    ("Bigger dogs are barking.", "A bigger dog is barking.", ""),
    ("Very big dogs bark.", "A very big dog barks.", ""),
    ("Stolen cars were found.", "A stolen car was found.", ""),
    ("It was built in the nineteenth century.", ""),
    ("It was built in the 12th century.", ""),
    ("A man is playing a guitar.", "Men are playing guitars."),
    ("That woman doesn’t sing.", "Those women don’t sing."),
    ("These knives were sharp.", "This knife was sharp."),
    ("Dogs bark.", "A dog barks."),
    ("Two dogs ran.", ""),
    ("She served many years.", ""),
    ("The boy is a student.", ""),
    ("I bought a phone. It is great.", ""),
    ("She runs quickly and needs information.", ""),
    ("It is one of the best made films.", ""),
    ("It is one of the most badly written, poorly acted films.", ""),
    ("It is among the best known New Zealand made films.", ""),
    ("We saw some of the more tired old jokes.", ""),
    ("It is the worst of his hastily made films.", ""),
    ("We saw the badly made films.", "We saw the badly made film.", ""),
    ("The crowd went nuts.", ""),
    ("It drives me bananas.", ""),
    ("The men became friends.", ""),
    ("The man became a doctor.", ""),
    ("They shook hands.", ""),
    ("It speaks volumes.", ""),
    ("We left the premises.", ""),
]
WITH_A_MODEL = [
    ("The cat hurt itself.", "The cats hurt themselves."),
    ("There is a dog outside.", "There are dogs outside."),
    ("A woman is washing her car.", "Women are washing their cars."),
    ("I know a man who sings.", "I know men who sing."),
    ("The dog is wet and has a collar.", "The dogs are wet and have collars."),
    ("A man is drilling a hole.", "Men are drilling holes."),
    ("He opened a bank account.", "He opened bank accounts."),
    ("By the way, he left.", ""),
    ("On the other hand, she won.", ""),
    ("As a result, they took part in it.", ""),
    ("He came by the way.", ""),
    ("She works as a teacher.", ""),
    ("He bought a ship, the Aurora.", ""),
    ("He has a pilot's license.", "He has pilots' licenses.", ""),
    ("The girls sang together.", ""),
    ("The reason is that he left.", ""),
    ("She was among friends.", ""),
]


@pytest.mark.parametrize(
    ("check", "cases"), [(False, EITHER_WAY), (True, EITHER_WAY + WITH_A_MODEL)]
)
def test_a_noun_changes_with_all_that_agrees_with_it_or_stays(check, cases):
    found = ReflectionAugmenter("number", check=check).augment([case[0] for case in cases])
    wrong = {
        text: new
        for (text, *allowed), new in zip(cases, found, strict=True)
        if new not in [one or text for one in allowed]
    }
    assert not wrong


def test_plurals_beside_those_that_must_stay_still_change():
    texts = ["We ate nuts.", "One of us sold the cars.", "We washed the hands."]
    assert ReflectionAugmenter("number").augment(texts) == [
        "We ate a nut.",
        "One of us sold the car.",
        "We washed the hand.",
    ]
