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
