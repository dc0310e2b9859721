import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from st_subspace import ReflectionAugmenter
from st_subspace.augment.text.lookup import BUILTINS, builtin_lists

TEXT = "He told his aunt about the king."
PIECES = """he her his A an the man Men dog dogs is are runs hot easy won Paris Japan New Zealand
    Netherlands and of 's <b> . , - 🙂 é"""
texts = st.lists(
    st.tuples(
        st.sampled_from(PIECES.split()) | st.text(max_size=2),
        st.sampled_from([" "] * 9 + ["", "\n", "  "]),
    ),
    max_size=14,
).map(lambda parts: "".join(map("".join, parts)))


@given(texts, st.lists(st.sampled_from(BUILTINS), min_size=1, max_size=3))
@pytest.mark.slow
def test_nothing_outside_the_edits_changes_and_spans_follow(text, attributes):
    rewrite = ReflectionAugmenter(attributes).rewrite(text)
    rebuilt, done = "", 0
    for edit in [*rewrite.edits, None]:
        stop = edit.start if edit else len(text)
        assert stop >= done
        if stop > done:
            assert rewrite.text[slice(*rewrite.span(done, stop))] == text[done:stop]
        rebuilt += text[done:stop]
        if edit:
            assert text[edit.start : edit.end] == edit.old != edit.new
            rebuilt, done = rebuilt + edit.new, edit.end
    assert rebuilt == rewrite.text
    for attribute in attributes:
        text = ReflectionAugmenter(attribute).augment(text)
    assert rewrite.text == text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"direction": "forward"}, "She told her aunt about the queen."),
        ({"direction": "backward"}, "He told his uncle about the king."),
        ({"probability": 0}, TEXT),
        (
            {"protected_words": ["KING"], "protected_patterns": ["a.nt"]},
            "She told her aunt about the king.",
        ),
    ],
)
def test_options(options, expected):
    assert ReflectionAugmenter("gender", **options).augment([TEXT]) == [expected]


def test_sources_and_the_confidence_floor():
    text = "She is a queen and a spokeswoman."
    assert [e.source for e in ReflectionAugmenter().rewrite(text).edits] == [
        "grammar",
        "listed",
        "mirror",
    ]
    text = "the spokeswoman and the granddaughter and the priestess"
    assert len(ReflectionAugmenter(min_confidence=1).rewrite(text).edits) < 3


def test_limits_variants_and_seeds():
    state = random.getstate()
    limited = [ReflectionAugmenter(max_edits=1, seed=seed).augment(TEXT) for seed in range(20)]
    assert set(limited) == {
        "He told his uncle about the king.",
        "He told his aunt about the queen.",
    }
    assert limited == [
        ReflectionAugmenter(max_edits=1, seed=seed).augment(TEXT) for seed in range(20)
    ]
    augmenter = ReflectionAugmenter()
    variants = augmenter.variants(TEXT, 99)
    assert (len(set(variants)), variants[0]) == (len(variants), augmenter.augment(TEXT))
    assert (len(variants), augmenter.variants("A table.", 3)) == (7, [])
    halves = ReflectionAugmenter(probability=0.5).augment([f"the king {n}" for n in range(400)])
    assert 160 < sum("queen" in text for text in halves) < 240
    assert random.getstate() == state


def test_names_swap_the_same_way_everywhere():
    augmenter = ReflectionAugmenter(names="swap")
    first, second = augmenter.augment(["Michael lost his hat.", "Where is Michael?"])
    name = first.split()[0]
    assert (name != "Michael", first, second) == (
        True,
        f"{name} lost her hat.",
        f"Where is {name}?",
    )
    assert augmenter.augment(first) == "Michael lost his hat."


def test_a_reflector_gets_the_grammar_of_its_attribute(gender, toy):
    from st_subspace import Reflector

    assert ReflectionAugmenter(gender).augment("I saw her, an actress.") == "I saw him, an actor."
    assert ReflectionAugmenter(gender).augment("He is a person.") == "She is a person."
    own = Reflector.fit([(f"l{n}", f"r{n}") for n in range(30)], toy)
    assert ReflectionAugmenter(own).augment("L1, r35 and n1; he") == "R1, l35 and n1; he"


@pytest.mark.slow
def test_the_pipeline_and_its_masked_model():
    from transformers import pipeline

    from st_subspace.pipeline import TASK

    rewriter = pipeline(TASK, model="google-bert/bert-base-uncased", attribute="antonym")
    sentences = ["It was an easy exam.", "He gave her the cold shoulder."]
    assert [r["text"] for r in rewriter(sentences)] == ReflectionAugmenter("antonym").augment(
        sentences
    )
    assert [bool(r["edits"]) for r in rewriter(sentences, check=True)] == [True, False]


@pytest.mark.slow
def test_builtins_are_small_and_start_without_torch():
    assert all(len(builtin_lists(name).get("seeds", "").split()) <= 60 for name in BUILTINS)
    code = (
        "import st_subspace as s, sys; s.ReflectionAugmenter().augment('her'); print(*sys.modules)"
    )
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
