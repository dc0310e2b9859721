"""The flags that commands share, and the rules that hold for all flags."""

import ast
import re
from argparse import BooleanOptionalAction
from pathlib import Path

import openpyxl
import pytest

import st_subspace
from st_subspace.cli.main import _COMMANDS
from st_subspace.cli.parsing import Parser
from st_subspace.encoding.options import FLAGS
from st_subspace.files.formats import FORMATS, WRITTEN
from st_subspace.files.readers import READERS
from st_subspace.files.writing import WRITERS

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def parser_of(name):
    parser = Parser()
    _COMMANDS[name].add_arguments(parser)
    return parser


def flags_in(path):
    """Return the flags in a file's strings. Docstrings and the help of flags do not count."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    values = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    texts = {value for value in values if isinstance(value, str)}
    texts -= {flag.help for flag in FLAGS.values()}
    return {flag for text in texts for flag in FLAG.findall(text)}


def test_the_library_names_no_flag():
    package = Path(st_subspace.__file__).parent
    paths = set(package.rglob("*.py")) - set(package.glob("cli/*.py"))
    assert [str(path) for path in paths if flags_in(path)] == []


def test_every_flag_appears_in_a_test():
    tested = set().union(*map(flags_in, Path(__file__).parents[1].rglob("test_*.py")))
    untested = [
        f"{name} {action.option_strings[0]}"
        for name in _COMMANDS
        for action in parser_of(name).arguments
        if action.option_strings and tested.isdisjoint(action.option_strings)
    ]
    assert untested == []


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("See `header_line=`, or `batch_size=8`.", ["--batch-size", "--header-line"]),
        ("`windows=True` or `header=False`", ["--no-header", "--windows"]),
        ("`quoted=True` or `quoted=False`", ["--no-quotes", "--quotes"]),
        ("`quoted=False`", ["--no-quotes"]),
        ("`encoding='cp1252'` or `encoding='utf-16'`", ["--encoding"]),
        ("`max_edits=1` is no flag of this command, and sheet= is no keyword.", []),
    ],
)
def test_a_message_stays_and_gains_the_flags_for_its_keywords(message, expected):
    hinted = parser_of("score").with_flag_hint(message)
    assert hinted.startswith(message)
    assert FLAG.findall(hinted) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", b"x,y,`sheet=`\na,b,c\n", "'x', 'y', '`sheet=`'"),
        ("a.csv", b'sentence1,sentence2\n"a,b\n', "--no-quotes"),
        ("a.csv", b"sentence1,sentence2\n\xe9,b\n", "--encoding"),
        ("a.csv", b"x,y\n", "--columns"),
        ("a.dat", b"x,y\n", "--format"),
    ],
)
def test_a_files_errors_name_flags(command, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    code, _, err = command("score", "--file", tmp_path / name)
    assert (code, expected in err) == (1, True), err


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        (b"id:text\n1:He left, sadly.\n", "--separator :", "id:text\n1:She left, sadly.\n"),
        (b"text,n\nHe won.,1\ntext,n\nHe left.,2\n", "--header-line 3", "text,n\nShe left.,2\n"),
        (b"He won.\nHe left.\n", "--no-header", "She won.\nShe left.\n"),
        (b'text,n\n"He left.,1\n', "--no-quotes", 'text,n\n"She left.,1\n'),
        (b'text\tn\n"He left."\t1\n', "--quotes", "text\tn\nShe left.\t1\n"),
        (b"text\nHe left a caf\xe9.\n", "--encoding cp1252", "text\nShe left a café.\n"),
    ],
)
def test_flags_say_how_a_file_is_written(command, tmp_path, content, flags, expected):
    (path := tmp_path / ("a.tsv" if b"\t" in content else "a.csv")).write_bytes(content)
    assert command("augment", "--file", path, *flags.split())[:2] == (0, expected)
    assert command("augment", "--file", path)[1] != expected


def test_a_sheet_is_chosen(command, tmp_path):
    book = openpyxl.Workbook()
    for sheet, text in ((book.active, "He won."), (book.create_sheet("Later"), "He left.")):
        sheet.append(["text"])
        sheet.append([text])
    book.save(path := tmp_path / "a.xlsx")
    _, out, err = command("augment", "--file", path)
    assert (out, "--sheet" in err) == ("text\nShe won.\n", True)
    assert command("augment", "--file", path, "--sheet", "later")[1] == "text\nShe left.\n"


def test_every_format_has_a_reader_and_can_be_named():
    (flag,) = (action for action in parser_of("score").arguments if action.dest == "format")
    assert set(FORMATS) == set(READERS) == set(flag.choices) - {"txt"}
    assert set(WRITTEN) == set(WRITERS)
    assert all(isinstance(reader.is_typed, bool) for reader in READERS.values())


REPEATABLE = """attribute protect protect-pattern augment.columns roles spans label-map groups
    queries pin block union intersection without exclude include delete moved-from where tasks
    methods eval.output eval.model""".split()


@pytest.mark.parametrize("name", _COMMANDS)
def test_only_flags_that_collect_values_may_be_repeated(name, capsys):
    parser = parser_of(name)
    for action in (action for action in parser.arguments if action.option_strings):
        flag, other_spelling = action.option_strings[0], action.option_strings[-1]
        if action.nargs == 0 and not isinstance(action, BooleanOptionalAction):
            continue
        value = action.choices[0] if action.choices else "1"
        values = [value] * (action.nargs if isinstance(action.nargs, int) else 1)
        with pytest.raises(SystemExit):  # at the repeat, or else at --help
            parser.parse_args([flag, *values, other_spelling, *values, "--help"])
        may_repeat = flag[2:] in REPEATABLE or f"{name}.{flag[2:]}" in REPEATABLE
        may_repeat &= (name, flag) != ("eval", "--attribute")
        assert (flag in capsys.readouterr().err.rpartition("error:")[2]) != may_repeat, flag


def test_each_model_of_eval_takes_one_prompt():
    flags = "--prompt all --model a --prompt x --model b --prompt y".split()
    options = parser_of("eval").parse_args(flags)
    assert [options.prompt, *(model["prompt"] for model in options.encoders)] == ["all", "x", "y"]
    with pytest.raises(SystemExit):
        parser_of("eval").parse_args([*flags, "--prompt", "z"])


@pytest.mark.parametrize(
    "flags", ["--spans a b --spans a c", "--label-map a x=y --label-map a x=z"]
)
def test_repeated_flags_may_not_contradict_each_other(command, flags):
    code, _, err = command("augment", "He left.", *flags.split())
    assert (code, flags.split()[0] in err) == (1, True)
