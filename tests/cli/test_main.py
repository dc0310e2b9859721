import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from st_subspace.cli.main import _COMMANDS, _parser, main
from st_subspace.display import printable

MISTAKES = {
    "score a b --model ./nope": "not a model's folder",
    "score a b --model empty": "not a model's folder",
    "score a b --model pairs.csv": "not a model's folder",
    "score a b --weights heavy": "'norm' or 'uniform'",
    "score a b --blend 2": "from 0 to 1",
    "score a b --colour": "unrecognized",
    "score --file nope.csv --device cpu": "Check the path",
    "score --file pairs.csv --columns a nope": "no column 'nope'",
    "score --file pairs.csv --output out.pdf": "must end in",
    "score --file pairs.csv --output pairs.csv/out.csv": "is a file",
    "score --lines two.txt": "with two files",
    "score --lines two.txt nope.txt": "Check the path",
    "score --lines two.txt three.txt": "two.txt has 2 lines, and three.txt has 3",
    "score --lines none.txt none.txt": "is empty",
    "score --lines two.txt two.txt --output two.txt": "would replace",
    "score --lines two.txt two.txt --output out.pdf": "must end in",
    "score --lines two.txt two.txt --columns a b": "goes with --file",
    "score --lines two.txt two.txt --encoding nope": "not an encoding",
    "explain a": "Give two texts",
    "explain a b --output empty": "is a folder",
    "explain a b --model a/b/c": "not a model's folder",
    "expand red --vocabulary nope.txt": "Check the path",
    "expand red --limit 5": "goes with --vectors",
    "expand red --model ./nope": "not a model's folder",
    "fit nope.csv --output new": "Check the path",
    "fit pairs.csv --output two.txt": "is a file",
    "fit pairs.csv --output new --columns a nope": "no column 'nope'",
    "fit pairs.csv --output new --invariant nope.txt": "Check the path",
    "fit pairs.csv --output new --stability 2": "from 0 to 1",
    "fit pairs.csv --output new --steps 5": "published model",
    "fit pairs.csv --output new --proposals two.txt/a.csv": "is a file",
    "augment he --attribute nope": "no attribute 'nope'",
    "augment he --protect-pattern (": "not a regular expression",
    "augment he --check ./nope": "not a model's folder",
    "augment --file nope.txt": "Check the path",
    "augment --file pairs.csv --columns nope": "no column 'nope'",
    "audit --model a/b --file nope.csv --device cpu": "Check the path",
    "audit --model ./nope --file two.txt": "not a model's folder",
    "index --file two.txt --output new --model ./nope": "not a model's folder",
    "index --file two.txt --output new --directions 0": "whole number",
    "search --index nope q --device cpu": "nope has no",
}
RUN_ALL = """
import contextlib, io, json, sys
from st_subspace.cli.main import main
for line in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
    print(json.dumps([code, errors.getvalue(), "torch" in sys.modules]))
"""


@pytest.mark.slow
def test_mistakes_are_reported_before_torch_is_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    Path("pairs.csv").write_text("a,b\nking,queen\nman,woman\n")
    for name, text in {"none": "", "two": "a\nb", "three": "a\nb\n\n"}.items():
        Path(f"{name}.txt").write_text(text)
    before = set(tmp_path.rglob("*"))
    done = subprocess.run(
        [sys.executable, "-c", RUN_ALL, *MISTAKES], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for line, result in zip(MISTAKES, done.stdout.splitlines(), strict=True):
        code, message, has_torch = json.loads(result)
        assert (code in (1, 2), has_torch) == (True, False), line
        assert MISTAKES[line] in message, line
    assert set(tmp_path.rglob("*")) == before


def test_messages_show_control_codes_as_text(command, tmp_path, capsys):
    name = tmp_path / "a\x1b]0;title\x07\x9b\r\nb"
    name.mkdir()
    (name / "a.pdf").touch()
    index = "index", "--output", tmp_path / "new", "--file", name
    messages = [command(*index)[2], command(*index, "--traceback")[2]]
    with pytest.raises(SystemExit):
        command(*index, name)
    assert "warning:" in messages[0]
    assert "\nb" not in messages[0]
    assert "Traceback" in messages[1]
    for message in [*messages, capsys.readouterr().err]:
        assert "a\\x1b]0;title\\x07\\x9b\\r" in message
        assert message.replace("\n", "").isprintable()


def test_only_control_codes_are_escaped():
    text = "\xa0\u202f\u3000\u200c\u200d\u200f\xad\ufe0f\U000e0067\U0001faff"
    assert printable(text) == text
    assert printable("\t\x7f\x85\u2028\u202e\udce9") == r"\t\x7f\x85\u2028\u202e\udce9"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("score a b --device gpu", "--device gpu"),
        ("score a b --device cuda:99", "--device cuda:99"),
        ("expand red --vectors nope.vec", "nope.vec is not a file"),
        ("expand red --vectors .", "word_vectors.json"),
        ("expand red --language de", "name a model"),
        ("augment he --attribute .", "reflector.json"),
    ],
)
def test_mistakes_that_the_library_finds(command, tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    code, _, err = command(*arguments.split())
    assert (code, expected in err) == (1, True), err


@pytest.mark.parametrize("name", _COMMANDS)
def test_help_is_grouped_and_ends_with_examples_that_parse(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    usage, *sections = capsys.readouterr().out.split("\n\n")
    assert len(usage) <= 100
    _description, ungrouped, first_group = sections[:3]
    assert re.findall(r"--\w+", ungrouped) == ["--help", "--traceback"]
    assert first_group.startswith("common arguments")
    title, *examples = sections[-1].splitlines()
    assert title in ("example:", "examples:")
    assert examples
    for example in examples:
        program, *arguments = shlex.split(example, comments=True)
        assert (program, _parser().parse_args(arguments).command) == ("st-subspace", name)
    parser = _parser().parse_args(arguments).parser
    assert [argument.dest for argument in parser.arguments if not argument.help] == []
