import pytest

from st_subspace import Reflector

ROWS = "".join(f"l{n},r{n}\n" for n in range(20))


@pytest.mark.parametrize(
    "content",
    [ROWS, "Word 1,Word 2\n" + ROWS, "\ufeffMy pairs\r\n\r\n" + ROWS.replace(",", "; ")],
)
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
    found = Reflector.from_pretrained(tmp_path / "out").transfer(["l30", "r31", "l32", "r0"])
    assert found == ["l30", "r31", "r32", "l0"]
