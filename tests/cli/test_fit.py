import json
from pathlib import Path

import openpyxl
import pytest

from st_subspace import Reflector
from st_subspace.words.encoder import RECOMMENDED
from tests.samples import COLOURS, FRUITS, GENDER, MINILM

ROWS = "".join(f"l{n},r{n}\n" for n in range(20))
PAIRS = [(f"l{n}", f"r{n}") for n in range(20)]
GENDER_ROWS = "".join(f"{first},{second}\n" for first, second in GENDER)


@pytest.mark.parametrize(
    "content",
    [ROWS, "Word 1,Word 2\n" + ROWS, "\ufeffMy pairs\r\n\r\n" + ROWS.replace(",", "; ")],
)
@pytest.mark.slow
def test_fit_reports_and_saves(command, toy, tmp_path, content):
    toy.save_pretrained(tmp_path / "vectors")
    (tmp_path / "pairs.csv").write_text(content)
    arguments = "--vectors", tmp_path / "vectors", "--output", tmp_path / "out"
    (tmp_path / "stay.txt").write_text("".join(f"n{n}\n" for n in range(300)))
    arguments += "--invariant", tmp_path / "stay.txt"
    code, out, _ = command("fit", tmp_path / "pairs.csv", *arguments, "--block", "l30", "r30")
    assert (code, out.split()[:2], "l25 - r25" in out) == (0, ["pairs:", "20"], True)
    assert Reflector.from_pretrained(tmp_path / "out").transfer(["r39", "l30"]) == ["l39", "l30"]


def test_proposals_are_edited_and_passed_back(command, toy, tmp_path):
    toy.save_pretrained(tmp_path / "vectors")
    (tmp_path / "pairs.csv").write_text(ROWS)
    table = tmp_path / "table.csv"
    arguments = "--vectors", tmp_path / "vectors", "--output", tmp_path / "out"
    (tmp_path / "stay.txt").write_text("".join(f"n{n}\n" for n in range(300)))
    arguments += "--invariant", tmp_path / "stay.txt"
    assert command("fit", tmp_path / "pairs.csv", *arguments, "--proposals", table)[0] == 0
    lines = [line for line in table.read_text().splitlines() if not line.startswith("l30,")]
    edited = [line.replace("yes", "no") if line.startswith("l31,") else line for line in lines]
    table.write_text("\n".join(edited))
    code, _, err = command("fit", table, *arguments, "--proposals", table)
    assert (code, "would replace" in err) == (1, True)
    assert command("fit", table, *arguments)[0] == 0
    flipped = Reflector.from_pretrained(tmp_path / "out").transfer(["l30", "r31", "l32", "r0"])
    assert flipped == ["l30", "r31", "r32", "l0"]


@pytest.fixture
def fit(command, toy, tmp_path, monkeypatch):
    """Run `fit` with some flags in a folder of its own, and open what it saved."""
    monkeypatch.chdir(tmp_path)
    toy.save_pretrained("toy")

    def run(flags="", rows=ROWS, space="--vectors toy", file="pairs.csv", encoding="utf-8"):
        if rows:
            Path(file).write_text(rows, encoding)
        code, _, err = command("fit", file, "--output", "out", *space.split(), *flags.split())
        assert code == 0, err
        return Reflector.from_pretrained("out")

    return run


def test_a_reviewed_table_is_replaced_only_on_request(fit, command):
    table, reviewed = Path("table.csv"), "first,second,keep\nl0,r0,no\n"
    table.write_text(reviewed)
    Path("pairs.csv").write_text(ROWS)
    arguments = "fit pairs.csv --vectors toy --output out --proposals table.csv".split()
    code, _, err = command(*arguments)
    assert (code, "--overwrite" in err) == (1, True)
    assert (table.read_text(), Path("out").exists()) == (reviewed, False)
    fit("--proposals table.csv --overwrite --top-k 3")
    assert (table.read_text().count(",user,"), table.read_text().count(",mirror,")) == (20, 3)


@pytest.mark.parametrize(
    ("flags", "rows", "expected"),
    [
        ("--header", ROWS, PAIRS[1:]),
        ("--columns y x", "id,x,y\n" + ROWS.replace("l", "7,l"), [pair[::-1] for pair in PAIRS]),
        ("--header-line 3", ROWS, PAIRS[3:]),
        ("--separator :", ROWS.replace(",", ":"), PAIRS),
    ],
    ids=["header", "columns", "header-line", "separator"],
)
@pytest.mark.slow
def test_flags_say_where_the_pairs_are(fit, flags, rows, expected):
    assert fit(flags, rows).pairs == expected


@pytest.mark.slow
def test_flags_say_how_the_file_is_written(fit):
    assert fit("--format csv", file="pairs.data").pairs == PAIRS
    assert fit("--encoding cp500", encoding="cp500").pairs == PAIRS
    quoted = ROWS.replace("l0", '"l0"')
    assert fit("--quotes", quoted).pairs == PAIRS
    assert fit("--no-quotes", quoted).pairs == PAIRS[1:]  # no word has quotation marks
    book = openpyxl.Workbook()
    for sheet, pairs in ((book.active, PAIRS[:10]), (book.create_sheet("more"), PAIRS)):
        for pair in pairs:
            sheet.append(pair)
    book.save("pairs.xlsx")
    assert fit("--sheet more", rows=None, file="pairs.xlsx").pairs == PAIRS


def test_flags_correct_the_fit_and_cut_its_vectors(fit):
    Path("stay.txt").write_text("l35\n")
    reflector = fit("--pin n1 n2 --invariant stay.txt --stability 0 --limit 200")
    pinned, invariant, other = reflector.transfer(["n2", "l35", "n3"])
    assert (pinned, invariant) == ("n1", "l35")
    assert other != "n3"
    assert len(reflector.vectors) == 200


def test_the_language_of_a_file_of_vectors(fit, toy):
    rows = zip(toy.words, toy.matrix.tolist(), strict=True)
    Path("toy.vec").write_text("\n".join(" ".join(map(str, [word, *row])) for word, row in rows))
    assert fit("--language de", space="--vectors toy.vec").vectors.language == "de"


def test_the_seed_decides_a_published_model(fit):
    flags = "--method single --steps 2 --seed"
    first, same, other = (fit(f"{flags} {seed}").distance(["l0"]).item() for seed in (1, 1, 2))
    assert first == pytest.approx(same)
    assert first != pytest.approx(other)
    saved = json.loads(Path("out/reflector.json").read_text())
    assert (saved["method"], saved["decoder"]["training"]["steps"]) == ("single", 2)


def test_a_model_encodes_a_vocabulary_and_any_first_row(fit):
    words = [word for pair in GENDER for word in pair] + COLOURS + FRUITS
    Path("words.txt").write_text("\n".join(words))
    space = f"--model {MINILM} --vocabulary words.txt"
    reflector = fit("--no-header", "left,right\n" + GENDER_ROWS, space)
    assert [source.model for source in reflector.vectors.encoder.sources] == [MINILM]
    assert reflector.vectors.words == words
    assert reflector.transfer("left") == "right"


@pytest.mark.slow
def test_the_recommended_space(fit, small_recommended_space):
    sources = fit(rows=GENDER_ROWS, space="--recommended").vectors.encoder.sources
    assert [(source.model, source.kind, source.weight) for source in sources] == list(RECOMMENDED)
