"""Run the examples of each page in order, in an empty folder, and check what they show.

A `python` block is executed, and a line that ends in `# -> value` is checked. A `console` block
holds commands and their output. A block whose language is followed by a name is saved as that file.
The `py` block needs Ray, and is run by test_distributed.py.
"""

import re
import runpy
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK_PAGES = "README.md", "search.md"
DECIMAL = re.compile(r"-?\d+\.\d+")


def check(found, shown):
    """Processors differ, so a decimal may be off by 0.002, or by one in its last place."""
    texts = [" ".join(DECIMAL.sub("#", text).split()) for text in (found, shown)]
    assert texts[0] == texts[1], (found, shown)
    for ours, theirs in zip(DECIMAL.findall(found), DECIMAL.findall(shown), strict=True):
        last_place = 10 ** -len(theirs.split(".")[1])
        assert float(ours) == pytest.approx(float(theirs), abs=max(0.002, 1.01 * last_place))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def blocks(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_program(*arguments):
    """Run a process, and return its exit code, output and error output."""
    done = subprocess.run(arguments, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def run_examples(page, command):
    """Run a page's blocks in the current folder. `command` runs `st-subspace`."""
    programs = {
        "st-subspace": command,
        "python": partial(run_program, sys.executable),
        "pip": partial(run_program, sys.executable, "-m", "pip"),
    }
    names = {"_check": check}
    for language, file, body in blocks(page):
        if file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(body, "utf-8")
        elif language == "python":
            code = re.sub(
                r"^(.+?)  # -> (.+)$",
                lambda line: f"_check(repr(({line[1]})), {line[2]!r})",
                body,
                flags=re.M,
            )
            exec(compile(code, page.name, "exec"), names)
        elif language == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M):
                program, *arguments = shlex.split(line)
                code, out, err = programs[program](*arguments)
                assert code == 0, err
                if shown:
                    check(out, shown)


@pytest.fixture
def sample_of_bias_in_bios(shared_rows, monkeypatch):
    """Make `load_dataset` return the shared medical biographies, in the hub dataset's layout."""
    import datasets

    numbers = {"dentist": 6, "nurse": 13, "physician": 19, "psychologist": 22, "surgeon": 25}
    rows = [
        {
            "hard_text": row["text"],
            "profession": numbers[row["occupation"]],
            "gender": ["male", "female"].index(row["gender"]),
        }
        for row in shared_rows("data/fairness/medical_bios_validation.jsonl")
    ]

    def load_dataset(path, *, split):
        assert (path, split) == ("LabHC/bias_in_bios", "dev")
        return datasets.Dataset.from_list(rows)

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page.name in QUICK_PAGES else pytest.mark.slow)
        for page in PAGES
        if {"python", "console"} & {block[0] for block in blocks(page)}
    ],
    ids=lambda page: page.name,
)
def test_examples(page, command, tmp_path, monkeypatch, request):
    if page.name == "words.md":
        request.getfixturevalue("small_recommended_space")
    if page.name == "tutorial-bias.md":
        request.getfixturevalue("sample_of_bias_in_bios")
    monkeypatch.chdir(tmp_path)
    run_examples(page, command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / (target or page.name)
        assert path.exists()
        assert not anchor or anchor in anchors(path), (target, anchor)
    for script in re.findall(r"`(?:python -m )?eval\.([\w.]+)", text):
        path = ROOT.joinpath("eval", *script.split("."))
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists()


def test_readme_lists_every_page():
    manual = PAGES[0].read_text("utf-8").split("## Manual")[1]
    assert set(re.findall(r"\(docs/(.+?)\)", manual)) == {page.name for page in PAGES[1:]}


@pytest.mark.slow
def test_the_demo_shows_each_use(capsys):
    runpy.run_path(str(ROOT / "eval/demo.py"))
    _, similarity, dataset, table, ranking, audit = capsys.readouterr().out.split("== ")
    scores = list(map(float, DECIMAL.findall(similarity)))
    assert 2 > scores[0] > scores[1] > scores[2] > 0
    assert "He thanked his sister." in dataset
    assert "subspace-johnson" in table
    assert re.findall(r"(\w+): .*parking is free", ranking) == ["rank"]
    assert "higher as female" in audit


@pytest.mark.slow
def test_a_script_says_where_its_missing_data_comes_from(tmp_path):
    command = [sys.executable, "-m", "eval.augment.accuracy", "--data", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "geneval_test.jsonl" in done.stderr
    assert "'The data' in docs/benchmarks.md" in done.stderr


@pytest.mark.slow
def test_a_row_of_the_readmes_table_is_what_its_script_measures(shared):
    from eval.table import rewrites

    title, ours, _, peer = rewrites(shared / "data")
    assert f"| {title} | {ours} |  | {peer} |" in PAGES[0].read_text("utf-8")
