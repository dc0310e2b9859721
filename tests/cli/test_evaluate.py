import json

import pytest

from st_subspace import SubspaceJohnson
from st_subspace.benchmark.sentence_data import read_pairs
from tests.samples import LEFT, RIGHT


@pytest.fixture
def evaluate(command, tmp_path):
    def run(gold, *arguments):
        rows = zip(LEFT, RIGHT, gold, "xxxyyy", strict=True)
        (tmp_path / "a.csv").write_text(
            "Sentence1;sentence2;Score;subset\n" + "\n".join(map(";".join, rows))
        )
        places = "--file", tmp_path / "a.csv", "--cache", tmp_path, "--output", tmp_path / "r.json"
        code, out, err = command("eval", *places, *arguments)
        assert code == 0, err
        return json.loads((tmp_path / "r.json").read_text()), out

    return run


def test_texts_are_encoded_once_and_a_run_resumes(evaluate, monkeypatch):
    encoded, encode = [], SubspaceJohnson.encode_tokens
    monkeypatch.setattr(
        SubspaceJohnson,
        "encode_tokens",
        lambda self, texts, *a, **k: encoded.extend(texts) or encode(self, texts, *a, **k),
    )
    gold = ["1,5", "4", "3", "2", "5", "0"]
    (ours, cosine), out = evaluate(gold, "--subsets")
    assert (ours["method"], cosine["method"], list(ours["subsets"])) == (
        "subspace-johnson",
        "cosine",
        ["x", "y"],
    )
    assert (
        ours["interval"][0]
        <= ours["gain"]
        == ours["main_score"] - cosine["main_score"]
        <= ours["interval"][1]
    )
    assert "a / y" in out
    assert evaluate(gold)[0] == [ours, cosine]
    assert sorted(encoded) == sorted(LEFT + RIGHT)
    assert (
        evaluate(gold, "--layers", "1")[0][0]["pearson"]
        != ours["pearson"]
        != evaluate(gold[::-1])[0][0]["pearson"]
    )


def test_constant_scores_are_reported(evaluate):
    records, out = evaluate("111111")
    assert records[0]["main_score"] is None
    assert "All 6 gold scores are the same" in out


def test_word_tasks_as_markdown(command, shared, toy, tmp_path):
    from eval.common import glove

    glove((shared / "data/concept_sets/vocabulary.txt").read_text().split()).save_pretrained(
        tmp_path / "v"
    )
    places = (
        "--data",
        shared / "data",
        "--vectors",
        tmp_path / "v",
        "--cache",
        tmp_path,
        "--output",
        tmp_path / "r.md",
    )
    assert (
        command(
            "eval", "--tasks", "ConceptSets", "MaleFemale", "--methods", "mean", "diff+", *places
        )[0]
        == 0
    )
    rows = (tmp_path / "r.md").read_text().splitlines()[2:]
    assert [row.split(" | ")[:2] for row in rows] == [
        ["| ConceptSets", "mean"],
        ["| MaleFemale", "diff+"],
    ]


@pytest.mark.parametrize("name", ["id", "label_id", "", "year"])
def test_a_leftover_column_is_not_taken_for_scores(command, tmp_path, name):
    rows = "".join(f"{n},a b,c d\n" for n in range(4))
    (tmp_path / "a.csv").write_text(f"{name},sentence1,sentence2\n{rows}")
    code, _, err = command("eval", "--file", tmp_path / "a.csv")
    assert (code, "no score column" in err) == (1, True)


def test_the_only_other_column_is_taken_with_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"a b,c d,{score}\n" for score in (4, 0.5, 4)))
    with pytest.warns(UserWarning, match="column '3' for the scores"):
        assert read_pairs(tmp_path / "a.csv", header=False).gold == [4, 0.5, 4]


def test_a_column_named_like_a_score_is_found(tmp_path):
    rows = "".join(f"{n},a b,c d,{5 - n}\n" for n in range(3))
    (tmp_path / "a.csv").write_text(f"id,sentence1,sentence2,Human rating\n{rows}")
    assert read_pairs(tmp_path / "a.csv").gold == [5, 4, 3]
