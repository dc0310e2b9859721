import shutil

import pytest
import torch
from numpy.testing import assert_allclose

from eval.words.labelled_pairs import NATIONALITY, NEITHER, TENSE
from st_subspace import Reflector, WordVectors
from st_subspace.reflection.networks import Training
from tests.attributes import accuracy
from tests.samples import COLOURS, FRUITS, GENDER
from tests.small_space import fit_on_small_space, with_lookalikes

PAIRS = [(f"l{n}", f"r{n}") for n in range(30)]
UNSEEN = [f"l{n}" for n in range(30, 40)]
QUICK = {"training": Training(400, hidden=32, learning_rate=0.003, invariant_share=0.5)}


def assert_same_answers(found, expected, words):
    assert found.counterparts(words) == [
        one and one._replace(confidence=pytest.approx(one.confidence, abs=1e-4))
        for one in expected.counterparts(words)
    ]


def test_flips_back_and_leaves_other_words(gender):
    words = ["actor", "actress", "Policeman", "GRANDSON", "table", "", "zzqx"]
    flipped = ["actress", "actor", "Policewoman", "GRANDDAUGHTER", "table", "", "zzqx"]
    assert gender.transfer(words) == flipped
    assert gender.side(words[:2] + words[4:5]) == [-1, 1, 0]
    assert gender.transfer(["actor", "actress", "queen"], "forward") == [
        "actress",
        "actress",
        "queen",
    ]
    assert gender.transfer("actor", "backward") == "actor"
    best, *others = gender.alternatives("actor")
    assert (best.word, best.source, len(others)) == ("actress", "mirror", 4)
    assert 1 >= best.confidence > others[0].confidence >= others[1].confidence


@pytest.mark.slow
def test_the_report_finds_new_pairs(gender):
    report = gender.report()
    assert report.accuracy > 0.7
    assert report.stability >= 0.99
    assert ("businessman", "businesswoman") in {pair[:2] for pair in gender.report(60).new_pairs}


@pytest.mark.slow
def test_a_saved_default_is_small_and_whole(gender, tmp_path):
    gender.save_pretrained(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 3e6
    words = ["actor", "table", "ex_boyfriend"]
    assert_same_answers(Reflector.from_pretrained(tmp_path), gender, words)


@pytest.mark.parametrize("pairs", [TENSE, NATIONALITY], ids=["tense", "nationality"])
@pytest.mark.slow
def test_other_attributes_from_twenty_pairs(vectors, pairs):
    reflector = fit_on_small_space(pairs[:20], vectors)
    assert accuracy(reflector, [(a, [b]) for a, b in pairs[20:]]) >= 75
    assert accuracy(reflector, [(word, [word]) for word in NEITHER]) >= 95


@pytest.mark.slow
def test_male_female_on_the_test_split(vectors, shared, shared_rows):
    folder = "data/attributes/male-female"

    def rows(*splits):
        found = [row for split in splits for row in shared_rows(f"{folder}/{split}.jsonl")]
        return [(row["word"], row["targets"]) for row in found]

    examples = rows("train", "validation", "test")
    answers = with_lookalikes([target for _, targets in examples for target in targets])
    words = vectors.words + answers
    wider = WordVectors(words, vectors[words])
    wider.encoder = vectors.encoder
    reflector = Reflector.fit(rows("train", "validation"), wider)
    invariant = (shared / folder / "invariant_test.txt").read_text("utf-8").split()
    stay = [(word, [word]) for word in invariant]
    assert accuracy(reflector, rows("test")) >= 58
    assert accuracy(reflector, stay) >= 99


@pytest.mark.parametrize("method", ["gated", "single", "parameterized", "shared"])
@pytest.mark.slow
def test_every_method_learns_a_true_mirror_and_is_saved(toy, tmp_path, method):
    state = torch.get_rng_state()
    options = {"method": method} | ({} if method == "gated" else QUICK)
    reflector = Reflector.fit(PAIRS, toy, **options)
    assert torch.get_rng_state().equal(state)
    assert (
        sum(
            a[1:] == b[1:] != "" and a != b
            for a, b in zip(UNSEEN, reflector.transfer(UNSEEN), strict=True)
        )
        >= 9
    )
    assert reflector.side(["l35", "r35", "n7"]) == [-1, 1, 0]
    reflector.save_pretrained(tmp_path)
    for same in (Reflector.from_pretrained(tmp_path), Reflector.fit(PAIRS, toy, **options)):
        assert_same_answers(same, reflector, toy.words)
    if method in ("gated", "single"):
        assert_allclose(reflector.reflect(reflector.reflect(toy.matrix)), toy.matrix, atol=1e-4)


@pytest.mark.slow
def test_a_loaded_encoder_is_saved_with_its_reflector(plain, tmp_path):
    words = [word for pair in GENDER for word in pair] + COLOURS + FRUITS + ["actor", "actress"]
    vectors = WordVectors.from_model(plain, words, kind="joined", cache_folder=tmp_path / "cache")
    reflector = Reflector.fit(GENDER, vectors, stability=0)
    reflector.save_pretrained(tmp_path / "first")
    loaded = Reflector.from_pretrained(tmp_path / "first")
    shutil.rmtree(tmp_path / "first")
    loaded.save_pretrained(tmp_path / "second")
    asked = [*words, "emperor", "ex_boyfriend"]  # the last two need the encoder
    assert_same_answers(Reflector.from_pretrained(tmp_path / "second"), reflector, asked)


def test_joint_training_keeps_attributes_apart(toy):
    shifted = [(f"n{n}", f"n{n + 100}") for n in range(10)]
    found = Reflector.fit_joint({"side": PAIRS, "other": shifted}, toy, method="single", **QUICK)
    assert found["side"].transfer("l35") == "r35" != found["other"].transfer("l35")


@pytest.mark.slow
def test_pairs_in_both_orders_and_with_several_partners(toy):
    both = [pair for a, b in PAIRS for pair in ((a, [b]), (b, a))]
    mixed = [pair[::-1] if n % 2 else pair for n, pair in enumerate(PAIRS)]
    assert Reflector.fit(both, toy).pairs == Reflector.fit(mixed, toy).pairs == PAIRS
    reflector = Reflector.fit([*PAIRS, ("l0", "r31")], toy)
    assert [found.word for found in reflector.alternatives("l0", 2)] == ["r0", "r31"]


def test_pins_blocks_and_the_stability_setting(toy, tmp_path):
    reflector = Reflector.fit(PAIRS, toy)
    reflector.pin("n1", "n2")
    reflector.block("l0", "r0")
    reflector.block("r35")
    reflector.save_pretrained(tmp_path)
    loaded = Reflector.from_pretrained(tmp_path)
    assert loaded.transfer(["n2", "l0", "l35", "r35", "n3"]) == ["n1", "l0", "l35", "r35", "n3"]
    loaded.stability = 0
    assert loaded.transfer("n3") != "n3"


def test_unusable_pairs_are_named(toy):
    bad = [("l1", "L1"), ("l2", "zebra")]
    with pytest.warns(UserWarning, match="the same word twice.*no vector for 'zebra'"):
        Reflector.fit(PAIRS + bad, toy)
    with pytest.raises(ValueError, match=r"There are 2: .*'r1'.*'zebra'"):
        Reflector.fit(PAIRS[:2] + bad, toy)
    with pytest.raises(ValueError, match="Row 0 is 'ab'"):
        Reflector.fit(["ab"], toy)
