import pytest

from st_subspace import ReflectionAugmenter
from st_subspace.augment.text.lookup import builtin_lists, listed_pairs
from st_subspace.words.vocabulary import forms

NAMES_AND_IDIOMS = [
    "Young scored twice.",
    "Black was elected in May.",
    "Long then resigned.",
    "White's goal came at the whistle.",
    "He rose to prominence.",
    "She fell in love.",
    "They fell to pieces.",
]


@pytest.fixture(scope="module", params=[None, True], ids=["rules", "check"])
def augmenter(request):
    return ReflectionAugmenter("antonym", check=request.param)


def test_names_and_idioms_stay(augmenter):
    assert augmenter.augment(NAMES_AND_IDIOMS) == NAMES_AND_IDIOMS


def test_the_same_words_flip_in_their_plain_sense(augmenter):
    cases = {
        "Young people voted.": "Old people voted.",
        "Revenue rose to $4 billion.": "Revenue fell to $4 billion.",
        "It was an easy exam.": "It was a difficult exam.",
        "The tea got hotter.": "The tea got colder.",
        "An old man has an old car.": "A young man has a new car.",
    }
    assert augmenter.augment(list(cases)) == list(cases.values())


def test_the_model_picks_among_opposites():
    cases = {
        "The question was hard.": "The question was easy.",
        "The mattress is too hard.": "The mattress is too soft.",
        "She has short hair.": "She has long hair.",
        "He is a short man.": "He is a tall man.",
        "We met before the show.": "We met after the show.",
    }
    assert ReflectionAugmenter("antonym", check=True).augment(list(cases)) == list(cases.values())


def test_words_of_several_senses_need_the_model():
    texts = ["The question was hard.", "We met before the show."]
    assert ReflectionAugmenter("antonym").augment(texts) == texts


def test_listed_verbs_have_their_forms():
    lists = builtin_lists("antonym")
    for word, _, partners in listed_pairs(lists["added"] + lists["checked"]):
        if word.startswith("to "):
            assert all("VBZ" in forms(one[3:]) for one in (word, *partners.split(","))), word
