import gzip
import io
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        "eval --file x.json --output x.json",
        "eval --file x.json --output new/../x.json",
        "eval --file x.json --output link.json",
        "eval --file x.json --output hard.json",
        "eval --file x.json --model saved --output saved/config.json",
        "fit x.json --vectors saved --output saved/",
        "fit x.json --output x.json",
        "fit x.json --invariant saved/config.json --output saved/config.json",
        "search --index saved --file x.json --output link.json",
        "search --index saved query --output saved/config.json",
        "index --file x.json --model saved --output saved",
        "explain a b --model saved --output saved/config.json",
        "score --file x.json --output link.csv",
        "eval --data saved --tasks a --output saved/config.json",
        "eval --data saved --tasks a --output r.md --output saved/rows.csv",
        "eval --data linking --tasks a --output x.json",
        "eval --file linking --output linking/folder/config.json",
        "eval --file x.json --model linking --output linking/config.json",
        "eval --file x.json --methods cross-encoder:saved --output saved/config.json",
        "eval --file x.json --baseline cross-encoder:saved --output saved/config.json",
        "eval --file x.json --model ~/saved --output saved/config.json",
        "audit --model a/b --file saved/rows.csv --queries nurse x.json --output hard.json",
        "audit --model saved --file saved/rows.csv --output saved/config.json",
        "audit --compare saved/config.json x.json --output link.json",
        "augment --file x.json --attribute saved/rows.csv --output saved/rows.csv",
        "fit x.json --model saved --output new --proposals saved/config.json --overwrite",
        "fit x.json --model fitted/encoder --output fitted",
    ],
)
def test_an_input_is_not_overwritten(command, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    inputs = ["x.json", "saved/config.json", "saved/rows.csv", "fitted/encoder/config.json"]
    for path in map(Path, inputs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{}")
    Path("fitted/reflector.json").write_text('{"files": {"encoder/config.json": 2}}')
    Path("linking").mkdir()  # like a snapshot in the hub's cache
    Path("linking/config.json").symlink_to("../x.json")
    Path("linking/folder").symlink_to("../saved")
    Path("link.json").symlink_to("x.json")
    Path("link.csv").symlink_to("x.json")
    Path("hard.json").hardlink_to("x.json")
    code, _, err = command(*arguments.split())
    assert (code, "would replace" in err) == (1, True)
    assert {Path(name).read_text() for name in inputs} == {"{}"}


def test_a_file_with_a_stated_format_keeps_its_title_when_rewritten(command, tmp_path):
    (path := tmp_path / "a.csv").write_text("My notes\nid,text\n1,He left.\n")
    assert command("augment", "--file", path, "--format", "csv", "--output", path)[0] == 0
    assert path.read_text() == "My notes\nid,text\n1,She left.\n"


def test_a_file_may_be_rewritten_in_place(command, tmp_path):
    (path := tmp_path / "a.csv").write_text("text\nHe left.\n")
    assert command("augment", "--file", path, "--output", path)[0] == 0
    assert path.read_text() == "text\nShe left.\n"


@pytest.mark.parametrize(
    ("content", "flags", "code", "expected"),
    [
        (b"id;text\n007;He left.\n", "--format csv", 0, "id;text\n007;She left.\n"),
        (b"He left.\n", "--format txt", 0, "She left.\n"),
        (b"x\ty\nHe left.\n", "--format tsv --no-header --header-line 2", 0, "She left.\n"),
        (b"{", "--format jsonl", 1, "Line 1 of standard input is not JSON"),
        (b"He left.\n", "", 1, "--format"),
    ],
)
def test_standard_input(command, monkeypatch, content, flags, code, expected):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    exit_code, out, err = command("augment", "--file", "-", *flags.split())
    assert (exit_code, expected in (err if code else out)) == (code, True), err


def test_a_format_overrides_the_name(command, tmp_path):
    (tmp_path / "a.dat.gz").write_bytes(gzip.compress(b"text\nHe left.\n"))
    out = command("augment", "--file", tmp_path / "a.dat.gz", "--format", "csv")[1]
    assert out == "text\nShe left.\n"
