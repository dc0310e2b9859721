import pytest

from tests.samples import MINILM

VECTORS = "red 1 0 0 0\nblue 1 .2 0 0\ngreen 1 .1 0 .1\npear 0 0 1 0\nplum 0 0 1 .1\ncar 0 0 0 1\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("red,blue --top-k 1", {"green"}),
        ("red blue --union pear --top-k 2", {"green", "plum"}),
        ("red blue --union pear --top-k 1 --exclude GREEN", {"plum"}),
        ("red pear --intersection plum car --top-k 9 --exclude green", {"blue"}),
        ("red --limit 2", {"blue"}),
        ("plum --without pear --top-k 1", {"car"}),
    ],
)
def test_operations(command, tmp_path, arguments, expected):
    (tmp_path / "v.txt").write_text(VECTORS)
    _, out, _ = command("expand", *arguments.split(), "--vectors", tmp_path / "v.txt")
    assert {line.split("\t")[0] for line in out.splitlines()} == expected


@pytest.mark.parametrize(
    ("flags", "listed"),
    [
        ("", False),
        ("--union car", False),
        ("--keep-inflections", True),
        ("--method mean", True),
        ("--language de", True),
        ("--method soft-membership --union car", True),
        ("--method mean --no-keep-inflections", False),
    ],
)
def test_inflections(command, tmp_path, flags, listed):
    (tmp_path / "v.txt").write_text(VECTORS + "Pears 0 0 1 .01\n")
    code, out, _ = command("expand", "pear", *flags.split(), "--vectors", tmp_path / "v.txt")
    assert (code, "plum" in out, "Pears" in out) == (0, True, listed)


def test_an_unknown_word_is_named(command, tmp_path):
    (tmp_path / "v.txt").write_text(VECTORS)
    code, _, err = command("expand", "teal", "--vectors", tmp_path / "v.txt")
    assert (code, "'teal'" in err) == (1, True)


def test_vectors_in_another_encoding(command, tmp_path):
    (tmp_path / "v.txt").write_text("thé 1 0\ncafé 1 1\n", "latin-1")
    arguments = "expand", "thé", "--vectors", tmp_path / "v.txt"
    code, _, err = command(*arguments)
    assert (code, "latin-1" in err and "--encoding" in err) == (1, True)
    assert command(*arguments, "--encoding", "latin-1")[1].split()[0] == "café"


def test_a_model_encodes_a_vocabulary(command, tmp_path):
    (tmp_path / "words.txt").write_text("gravel\nespresso\n")
    _, out, _ = command(
        "expand", "latte", "--model", MINILM, "--vocabulary", tmp_path / "words.txt"
    )
    assert out.split()[::2] == ["espresso", "gravel"]
