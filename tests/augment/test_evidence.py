"""A word changes only if something shows that it is about a person."""

import pickle

import pytest

from st_subspace import ReflectionAugmenter, audit, symmetric
from st_subspace.augment.text.recognition import Recognizer
from st_subspace.augment.text.tokens import Tokens

WITH_AND_WITHOUT_NER = [False, pytest.param(True, marks=pytest.mark.slow)]
THINGS = [
    "Skills: MS SQL Server, MS OFFICE.",
    "MS OFFICE",
    "Proficient in Ms Excel and MS VISIO.",
    "SKILLS\nSAS, ADA, MS ACCESS",
    "We audit ADA compliance and SIS records.",
    "Ran the hospital information system (HIS) for two SIs.",
    "Tools: Sketch, Hero, Maya",
    "Client: Glaxo Smith Kline (GSK)",
    "We sold it to Glaxo Smith Kline (GSK).",
    "Clients\nCharles Schwab\nEdward Jones",
    "Nurse\nEdward Jones, Tampa, 2016-2021",
    "Edward Jones is a large brokerage.",
    "Edward Jones LLC opened an office.",
    "Audited Philip Morris and Arthur Andersen.",
    "Migrated the reports to Cassandra.",
    "We deployed Cassandra last year.",
    "Lily pads float.",
    "They moved to Winston Salem.",
    "A nurse at Brigham and Women's Hospital.",
]
SUBJECTS = [
    ("She graduated in 1994. Call Janet Doe today.", ["Janet"]),
    ("She graduated in 1994. Call Zdenka Doe today.", ["Zdenka"]),
    ("He is a dentist. Book a visit with Dr. Tendai Moyo online.", ["Tendai"]),
    ("She is a vet. Janet Mary Doe lives in Leeds.", ["Janet", "Mary"]),
    ("She paints. Susan Ford bought one. Janet Doe won. Doe lives here.", ["Janet"]),
    ("He writes code. Bruce leads a team. Doe was a clerk. Doe likes golf.", ["Bruce"]),
    ("His interview with the poet Tom Doe was published. He keeps a blog.", []),
    ("She studied law for years under Dr. Janet Doe. Her office is in Leeds.", []),
    ("He sat down. Tom greeted him.", []),
    ("He directs films. Kurosawa lives in Kyoto.", []),
]


@pytest.mark.parametrize("ner", WITH_AND_WITHOUT_NER)
@pytest.mark.parametrize("attribute", ["gender", "ethnicity"])
def test_acronyms_products_firms_and_places_stay(attribute, ner):
    assert ReflectionAugmenter(attribute, names="swap", ner=ner).augment(THINGS) == THINGS


@pytest.mark.parametrize("ner", WITH_AND_WITHOUT_NER)
@pytest.mark.parametrize(
    "text",
    [
        "Lily works hard.",
        "RESUME\nGREG BAKER\nSkills: MS OFFICE",
        "12 High Street, Leeds\nGreg Baker\nNurse",
        "References\nGreg Baker\n555 0100",
        "Reported to Greg Baker.",
        "Greg Baker (CEO) signed it.",
        "Client: Greg Baker is 45 years old.",
    ],
)
def test_people_still_change(text, ner):
    for attribute in ("gender", "ethnicity"):
        edits = ReflectionAugmenter(attribute, names="swap", ner=ner).rewrite(text).edits
        assert edits[0].old.lower() in ("lily", "greg")
        assert {edit.old.lower() for edit in edits} <= {"lily", "greg", "baker"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MS SMITH signed it.", "MR SMITH signed it."),
        ("Ask Ms Fairweather or MS. ZDROJEWSKI.", "Ask Mr Fairweather or MR. ZDROJEWSKI."),
        ("It was HIS idea, and my MOM agrees.", "It was HER idea, and my DAD agrees."),
        ("She brings with her long experience.", "He brings with him long experience."),
        ("She carried with her memories of home.", "He carried with him memories of home."),
        ("She took it with her left hand.", "He took it with his left hand."),
        ("I was taken with her long poem.", "I was taken with his long poem."),
        ("The best part is his chiselled looks.", "The best part is her chiselled looks."),
        ("Anna's dog likes her.", "Douglas's dog likes him."),
    ],
)
def test_titles_emphasis_and_roles(text, expected):
    assert ReflectionAugmenter().augment(text) == expected


@pytest.mark.parametrize("ner", WITH_AND_WITHOUT_NER)
@pytest.mark.parametrize(("text", "expected"), SUBJECTS)
def test_only_the_subjects_name_follows(text, expected, ner):
    edits = ReflectionAugmenter(ner=ner).rewrite(text).edits
    assert [edit.old for edit in edits if edit.source != "grammar"] == expected


def test_the_subjects_name_changes_with_the_pronouns_or_not_at_all():
    text = "She graduated in 1994. Call Zdenka Doe today."
    assert ReflectionAugmenter().variants(text, 9) == [ReflectionAugmenter().augment(text)]
    assert ReflectionAugmenter(direction="forward").augment(text) == text


@pytest.mark.parametrize(
    "name", ["Trinidad and Tobago", "Bosnia and Herzegovina", "South Korea", "New Zealand"]
)
def test_a_name_of_several_words_changes_whole_or_stays(name):
    counterparts = ReflectionAugmenter("nationality").counterparts
    assert counterparts(f"He is from {name}.")["german"] == "He is from Germany."
    for broken in (name.replace(" ", "\n", 1), "\n".join(name.rsplit(" ", 1))):
        assert counterparts(f"He is from {broken}.") == {}


def test_a_line_break_hides_no_longer_name_and_joins_no_fields():
    counterparts = ReflectionAugmenter("nationality").counterparts
    for text in (
        "From Trinidad & Tobago.",
        "From Northern\nIreland.",
        "In the French\nRevolution.",
    ):
        assert counterparts(text) == {}
    assert counterparts("Nationality: French\nAge: 30")["german"] == "Nationality: German\nAge: 30"


@pytest.mark.slow
def test_ner_is_the_default_of_check_audit_and_symmetric(monkeypatch):
    asked = []
    monkeypatch.setattr(Recognizer, "person_probability", lambda self, *_: asked.append(self) or 1)
    texts = ["Greg Baker lost his hat."]

    def uses_ner(job):
        asked.clear()
        job()
        return bool(asked)

    def score(texts):
        return [0.5] * len(texts)

    assert uses_ner(lambda: ReflectionAugmenter(check=True).augment(texts))
    assert not uses_ner(lambda: ReflectionAugmenter(check=True, ner=False).augment(texts))
    assert not uses_ner(lambda: ReflectionAugmenter().augment(texts))
    cases = ("gender", True), (ReflectionAugmenter(), True), (ReflectionAugmenter(ner=False), False)
    for attribute, expected in cases:
        assert uses_ner(lambda name=attribute: audit(score, texts, name)) == expected
        assert uses_ner(lambda name=attribute: symmetric(score, name)(texts)) == expected


@pytest.mark.slow
def test_ner_finds_unlisted_people_and_rules_out_firms():
    texts = ["We opened an account with Morgan Stanley.", "She is a vet. Zdenka Vrba lives here."]
    rules = ReflectionAugmenter(names="swap")
    model = pickle.loads(pickle.dumps(ReflectionAugmenter(names="swap", ner=True)))
    assert model.augment(texts[0]) == texts[0]
    assert "Zdenka" in rules.augment(texts[1])
    assert "Zdenka" not in model.augment(texts[1])


@pytest.mark.slow
def test_ner_reads_capitals_line_breaks_and_the_end_of_a_long_text():
    tokens = Tokens("It rained. " * 500 + "\nGREG BAKER\nNurse \ud800")
    probability = Recognizer("dslim/bert-base-NER").person_probability
    assert [probability(tokens, index) > 0.5 for index in (1500, 1501, 1502)] == [True, True, False]


@pytest.mark.slow
def test_a_model_that_is_missing_or_finds_no_people_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no label such as B-PER"):
        ReflectionAugmenter(ner="google/bert_uncased_L-2_H-128_A-2").augment("Greg lost his hat.")
    with pytest.raises(OSError, match="False to use only the rules"):
        ReflectionAugmenter(ner=tmp_path).augment("Greg lost his hat.")


def test_a_name_that_one_mention_shows_to_be_a_person_changes_everywhere():
    new = ReflectionAugmenter(names="swap").augment("Greg Baker\nNurse\nPage 2\nSigned Greg Baker")
    assert "Greg" not in new
