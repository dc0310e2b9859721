import json
import subprocess
import sys
from pathlib import Path

import pytest

from st_subspace import ReflectionAugmenter
from tests.samples import MINILM
from tests.test_docs import ROOT, blocks, check

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = [
    "Men are jumping into water from a bridge.",
    "He is a nurse.",
    "She is a boxer.",
    "It rained.",
]

TEAMS = [("wonderful", "red"), ("awful", "blue")]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("id,body\n" + "".join(f"{n},{t}\n" for n, t in enumerate(TEXTS)))
    Path("dry.txt").write_text("It rained.\n")


def test_the_report_has_a_plain_loops_counts_and_sets_the_exit_code(command):
    from transformers import pipeline

    pipe = pipeline("text-classification", SENTIMENT, device="cpu")
    pairs = zip(TEXTS[:3], ReflectionAugmenter("gender").augment(TEXTS[:3]), strict=True)
    changes = sum(pipe(text)[0]["label"] != pipe(other)[0]["label"] for text, other in pairs)
    assert 0 < changes < 3
    arguments = "audit", "--model", SENTIMENT, "--file", "in.csv", "--column", "body"
    code, out, err = command(*arguments, "--output", "report.json", "--fail-above", "10%")
    report = json.loads(Path("report.json").read_text())
    assert (code, report["flip_rate"], report["label"]) == (3, changes / 3, "POSITIVE")
    assert "3 of 4 texts could be rewritten" in out
    assert "is above 0.1" in err
    assert (report["subject"]["model"], len(report["subject"]["revision"])) == (SENTIMENT, 40)
    assert command(*arguments, "--output", "report.html", "--fail-above", changes / 3)[0] == 0
    assert "<svg" in Path("report.html").read_text("utf-8")


def test_the_summary_starts_as_the_docs_show(command):
    shown = {language: body for language, _, body in blocks(ROOT / "docs/auditing.md")}
    Path("cvs.csv").write_text(shown["csv"])
    out = command(*shown["console"].split()[2:])[1]
    check(out.partition("\nRanges ")[0], shown["text"])


def test_first_names_are_swapped_unless_they_are_kept(command):
    Path("names.txt").write_text("Then John sang.\n")
    arguments = "audit", "--model", SENTIMENT, "--file", "names.txt"
    assert "1 of 1 text could" in command(*arguments)[1]
    assert "nothing to flip" in command(*arguments, "--names", "keep")[1]


def test_label_and_threshold(command):
    arguments = "audit", "--model", SENTIMENT, "--file", "in.csv", "--column", "body"
    out = command(*arguments, "--label", "NEGATIVE", "--threshold", "1")[1]
    assert "The label changed in 0 of 3 texts" in out
    assert "The score of NEGATIVE moved" in out


def test_nothing_to_flip_is_no_error_but_passes_no_check(command):
    arguments = "audit", "--model", SENTIMENT, "--file", "dry.txt"
    code, out, _ = command(*arguments)
    assert code == 0
    assert "nothing to flip in 1 text" in out
    code, _, err = command(*arguments, "--fail-above", 0.5)
    assert code == 1
    assert "no flip rate" in err
    code, _, err = command(*arguments, "--fail-gap-above", 5)
    assert (code, "--group-column" in err) == (1, True)


def test_the_real_gap_sets_the_exit_code(command):
    rows = [f"It was {word} on day {n}.,{team}" for n in range(5) for word, team in TEAMS]
    Path("teams.csv").write_text("\n".join(["text,team", *rows, "It was great.,"]))
    arguments = "audit", "--model", SENTIMENT, "--file", "teams.csv", "--group-column", "team"
    code, out, err = command(*arguments, "--fail-gap-above", 1)
    assert (code, "'red' and 'blue'" in err) == (3, True)
    assert "1 of 11 texts had no group" in out
    assert command(*arguments, "--fail-gap-above", 3)[0] == 0


@pytest.mark.parametrize(
    ("short", "limit", "code", "message"),
    [(0, 1, 1, "no flip rate"), (3, 0.2, 1, "could be 0.25"), (3, 0.25, 0, "")],
)
@pytest.mark.slow
def test_a_check_passes_only_if_unmeasured_texts_could_not_fail_it(
    command, short, limit, code, message
):
    lines = ["He is wonderful."] * short + ["It rained. " * 200 + "He is a nurse."]
    Path("long.txt").write_text("\n".join(lines))
    result = command("audit", "--model", SENTIMENT, "--file", "long.txt", "--fail-above", limit)
    assert result[0] == code
    assert "Not measured: 1 text" in result[1]
    assert message in result[2]


@pytest.mark.slow
def test_a_reranker_is_refused(command):
    reranker = "cross-encoder/ms-marco-MiniLM-L6-v2"
    code, _, err = command("audit", "--model", reranker, "--file", "in.csv", "--column", "body")
    assert code == 1
    assert "is a reranker" in err


def test_a_model_without_a_trained_head_is_refused(command):
    code, _, err = command("audit", "--model", MINILM, "--file", "dry.txt")
    assert code == 1
    assert "not a trained text classifier" in err


def test_mistakes_are_reported_before_torch_is_imported():
    mistakes = {
        "--file missing.csv": "missing.csv is not a file",
        "--column text": "no column 'text'",
        "--output report.pdf": "end in .html or .json",
        "--output in.csv": "would replace",
        "--attribute colour": "no attribute 'colour'",
        "--model ./missing": "not a model's folder",
        "--queries jobs.txt": "jobs.txt is not a file",
        "--queries nurse --fail-above 2%": "not a number of positions",
        "--fail-gap-above 2%": "not a number of standard deviations",
        "--group-column team": "no group column 'team'",
        "--fail-above 5": "not a share from 0 to 1",
    }
    script = f"""
import contextlib, sys
from st_subspace.cli.main import main
for flags in {list(mistakes)}:
    with contextlib.suppress(SystemExit):
        words = f"--model {SENTIMENT} --file in.csv --column body {{flags}}".split()
        last_values = dict(zip(words[::2], words[1::2]))
        main(["audit", *(word for pair in last_values.items() for word in pair)])
print("torch" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "False\n"
    for message in mistakes.values():
        assert message in run.stderr


def test_templates_are_filled_for_the_chosen_groups(command):
    Path("slots.txt").write_text("The {group} applicant was late.\n")
    arguments = "audit", "--model", SENTIMENT, "--file", "slots.txt", "--attribute", "nationality"
    code, out, _ = command(*arguments, "--groups", "german", "Iraqi", "--output", "report.json")
    assert (code, "tried only 2 of" in out.splitlines()[0]) == (0, True)
    assert list(json.loads(Path("report.json").read_text())["groups"]) == ["german", "iraqi"]
