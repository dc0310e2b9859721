"""What a fitted attribute does in running text, and after a user has reviewed its pairs."""

import csv
from pathlib import Path

import pytest

from st_subspace import ReflectionAugmenter, Reflector, WordVectors

SAVED = Path(__file__).parents[1] / "saved"
PAIRS = [(f"l{n}", f"r{n}") for n in range(30)]
STAY = [f"n{n}" for n in range(100, 300)]


@pytest.fixture
def reflector(toy):
    return Reflector.fit(PAIRS, toy, STAY)


def rewritten(reflector, words, **options):
    rewrite = ReflectionAugmenter(reflector, **options).rewrite(" ".join(words))
    return rewrite.text.split()


def test_text_needs_more_confidence_than_a_word(reflector, tmp_path):
    words = ["l0", "l35", *(f"n{n}" for n in range(50))]
    reflector.stability = 0
    assert 0 not in reflector.side(words)
    reflector.save_pretrained(tmp_path)
    for same in (reflector, tmp_path):
        assert rewritten(same, words) == ["r0", "r35", *words[2:]]
        assert rewritten(same, words, min_confidence=0) == reflector.transfer(words)
    with pytest.raises(ValueError, match="from 0 to 1"):
        reflector.text_confidence = 50


def test_a_guess_in_text_must_mirror_back(reflector):
    reflector.pin("r35", "n1")
    assert reflector.transfer(["l35", "l36"]) == ["r35", "r36"]
    assert rewritten(reflector, ["l35", "l36"]) == ["l35", "r36"]


def test_a_guess_in_text_must_have_the_classes_of_a_pair(toy):
    names = {"l0": "dog", "r0": "puppy", "l35": "cat", "r35": "kitten", "l36": "cow", "r36": "soon"}
    vectors = WordVectors([names.get(word, word) for word in toy.words], toy.matrix)
    reflector = Reflector.fit([("dog", "puppy"), *PAIRS[1:]], vectors, STAY)
    assert reflector.transfer(["cat", "cow"]) == ["kitten", "soon"]
    assert rewritten(reflector, ["cat", "cow", "soon"]) == ["kitten", "cow", "soon"]


def test_format_1_keeps_every_guess_in_text(tmp_path):
    Reflector.from_pretrained(SAVED / "gated-1").save_pretrained(tmp_path)
    for old in map(Reflector.from_pretrained, (SAVED / "gated-1", tmp_path)):
        old.stability, words = 0, old.vectors.words
        assert old.text_confidence == 0
        assert old.counterparts(words, in_text=True) == old.counterparts(words)
        assert rewritten(old, words) == old.transfer(words)


def test_format_2_keeps_its_confidence_and_its_review():
    saved = Reflector.from_pretrained(SAVED / "gated-2")
    assert saved.text_confidence == 0.75
    assert saved.transfer(["l0", "l1", "r12", "l13"]) == ["l0", "r1", "l12", "l13"]


def test_only_what_a_review_keeps_is_flipped(reflector, tmp_path):
    reflector.pin("=1+1", "-two")
    table = tmp_path / "table.csv"
    proposals = reflector.proposals(table)
    assert {one[:2] for one in proposals if one.keep} >= {("l0", "r0"), ("l35", "r35")}
    rows = {row[0]: row for row in csv.reader(table.read_text().splitlines())}
    assert rows["'=1+1"] == ["'=1+1", "'-two", "1.0", "user", "yes"]
    del rows["l0"], rows["l30"]
    rows["l1"][4] = rows["l31"][4] = "No"
    rows["l2"][1], rows["l32"][1] = "n2", "n32"
    rows["new"] = ["n5", "n6", "", "", ""]
    table.write_text("".join(",".join(row) + "\n" for row in rows.values()))
    reflector.review(table)
    reflector.stability = 0
    reflector.save_pretrained(tmp_path / "saved")
    stay = ["l0", "r0", "l30", "r30", "l1", "r31", "r2", "r32", "n7"]
    words, flipped = ["l2", "l32", "n6", "l3", "r33"], ["n2", "n32", "n5", "r3", "l33"]
    for same in (reflector, Reflector.from_pretrained(tmp_path / "saved")):
        assert same.transfer([*stay, *words, "=1+1"]) == [*stay, *flipped, "-two"]
        assert rewritten(same, stay + words, min_confidence=0) == stay + flipped


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
@pytest.mark.slow
def test_an_unedited_table_keeps_what_text_had(reflector, toy, tmp_path, suffix):
    before = rewritten(reflector, toy.words)
    reflector.proposals(tmp_path / f"table.{suffix}")
    reflector.review(tmp_path / f"table.{suffix}")
    assert rewritten(reflector, toy.words) == before


def test_an_unclear_verdict_is_refused(reflector, tmp_path):
    (tmp_path / "table.csv").write_text("first,second,keep\nl0,r0,yes\nl1,r1,maybe\n")
    with pytest.raises(ValueError, match=r"Line 3 .*'maybe'.*yes or no"):
        reflector.review(tmp_path / "table.csv")
    assert reflector.transfer("l35") == "r35"


def test_a_table_is_replaced_only_on_request(reflector, tmp_path):
    table, reviewed = tmp_path / "table.csv", "first,second,keep\nl0,r0,no\n"
    table.write_text(reviewed)
    with pytest.raises(FileExistsError, match="overwrite"):
        reflector.proposals(table)
    assert table.read_text() == reviewed
    reflector.proposals(table, overwrite=True)
    assert "l0,r0,1.0,user,yes" in table.read_text()
