import pytest

from st_subspace import ReflectionAugmenter

# An empty right side means that the text stays.
CASES = {
    "walk/walked listen/listened go/went see/saw find/found be/was kill/killed do/did say/said": """
        You should listen. |
        Listen to me. |
        I want to walk, so let it go. |
        Can you see it? |
        We took a long walk. |
        She has walked, and it was found. | She has walked, and it is found.
        Two killed in crash |
        The man killed in the crash had a dog. |
        He walked yesterday. |
        They go tomorrow. |
        They listen. | They listened.
        He walked. | He walks.
        She sees it. | She saw it.
        I never walked. | I never walk.
        He found a saw. | He finds a saw.
        The owner of the dogs walked home. | The owner of the dogs walks home.
        Most of the dogs walked home. | Most of the dogs walk home.
        Ann and Bo walked home. | Ann and Bo walk home.
        Ann, a nurse, walked home. | Ann, a nurse, walks home.
        She walked home and listened. | She walks home and listens.
        He walked, listened and went. | He walks, listens and goes.
        I know a man who walked. | I know a man who walks.
        "No," said the men. | "No," say the men.
        Did he go? | Does he go?
        I was there, and it was late. | I am there, and it is late.
        It may be late. |
        HE WALKED HOME. | HE WALKS HOME.
    """,
    "eat/eaten write/writing eating/eaten": """
        They eat, and we write. |
        She has eaten a pie. |
    """,
    "beaten/beating": """
        It was beaten. | It was beating.
        It was beaten by a dog. |
    """,
    "big/bigger old/older good/best": """
        It is a big dog. | It is a bigger dog.
        It is an older dog. | It is an old dog.
        It is very big. |
        It is as big as a cow, and old enough. |
        It is bigger than a cow. |
        It is much older. |
        It is a good film. |
        It is her good film. | It is her best film.
        It is the best. |
    """,
    "France/French Thailand/Thai America/American England/English": """
        She lives in France. |
        She is French, and he is an American. |
        Thailand's king speaks English. |
        France plans new dam |
        Talks with Thailand rebels fail | Talks with Thai rebels fail
        French troops leave | France troops leave
        The French army left. | France's army left.
        He met a Thai cook. |
    """,
    "quick/quickly beauty/beautiful teach/teacher": """
        A quick dog ran quickly. |
        The beauty of it is beautiful. |
        They teach a teacher. |
        She won a beauty prize. | She won a beautiful prize.
    """,
    "cat/cats": """
        A cat sleeps. | Cats sleep.
        Two cats sleep. |
    """,
    "buy/sell open/closed learnt/learned Julia/Julian can/could Hindu/Christian": """
        You should buy it. | You should sell it.
        It is open. | It is closed.
        She has learnt it. | She has learned it.
        I met Julia. | I met Julian.
        We can swim. | We could swim.
        He is a Hindu. | He is a Christian.
    """,
}


@pytest.mark.parametrize("pairs", CASES)
def test_a_new_form_is_written_only_where_it_fits(pairs):
    augmenter = ReflectionAugmenter.from_pairs([pair.split("/") for pair in pairs.split()])
    lines = [line.split("|") for line in CASES[pairs].strip().splitlines()]
    expected = {text.strip(): (right or text).strip() for text, right in lines}
    assert {text: augmenter.augment(text) for text in expected} == expected
