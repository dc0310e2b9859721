import socket

import pytest
from docutils.parsers.rst import roles
from hypothesis import given
from hypothesis import strategies as st

from st_subspace.passages.layout import Layout
from st_subspace.passages.markup import as_markup, guess_markup, markup_of_document

RST_CODE = "Guide\n=====\n\n.. code-block:: sh\n   :caption: a\n\n   # as root\n   make\n\nhere"


@pytest.mark.parametrize(
    ("text", "headings", "line"),
    [
        ("# A\n\n## B\n\n```sh\n# comment\n```\n\nhere", ["A", "B"], 9),
        ("# A\r\n## B\r\ntext\r\n## C ##\r\nhere\r\n# D", ["A", "C"], 5),
        ("# A\n\n<!--\n# Old\n-->\n\nhere", ["A"], 7),
        ("# Guide\n\nInstall\n-------\n\nhere", ["Guide", "Install"], 6),
        ("# A\n\nYou must pay\nimport duties\nhere", ["A"], 5),
        ("# A\n\nimport duties\n\nNote: here", ["A"], 5),
        ("\ufeff# A\n\nhere", ["A"], 3),
        ("---\ntitle: x\n---\n# A\nhere", ["A"], 5),
        ("---\n\ntitle: x\n---\nhere", [], 5),
        ("--- \ntitle: x\n--- \nhere", [], 4),
        ("+++\n# draft\ntitle = 'x'\n+++\nhere", [], 5),
        ("---\n# draft\ntitle: x\n---\n## A\nhere", ["A"], 6),
        ("=====\nTitle\n=====\n\nPart\n====\n\nStep\n~~~~\n\nhere", ["Title", "Part", "Step"], 11),
        ('Top\n"""\n\nPart\n````\n\nhere', ["Top", "Part"], 7),
        ("Guide\r\n=====\r\n\r\nAPI\r\n~~~\r\n\r\nhere", ["Guide", "API"], 7),
        ("1. Install\n----------\n\nhere", ["1. Install"], 4),
        ("A\n====\n\nB\n----\n\nC\n====\n\nD\n~~~~\n\nhere", ["C", "D"], 13),
        (RST_CODE, ["Guide"], 10),
        ("Top\n====\n\n::\n\n  Shown\n  -----\n\nhere", ["Top"], 9),
        ("Top\n====\n\na\x0cb\u2028c\n\nPart\n----\n\nhere", ["Top", "Part"], 9),
        ("import os\n\n# comment\n\nhere = 1", [], 5),
        ("#!/bin/sh\n# comment\nhere", [], 3),
        ("here", [], 1),
    ],
)
def test_headings_and_lines(text, headings, line):
    start = text.index("here")
    assert Layout(text).locate(start, start + 4) == {"headings": headings, "lines": [line, line]}


def test_a_part_is_cited_by_the_headings_above_all_of_it():
    text = "# A\n\n## B\n\ntext\n\n## C\n\nmore"
    assert Layout(text).locate(0, text.index("## C")) == {"headings": ["A", "B"], "lines": [1, 6]}
    assert Layout(text).locate(0, len(text)) == {"headings": ["A"], "lines": [1, 9]}


@pytest.mark.parametrize(
    ("name", "markup"),
    [
        ("rst", "rst"),
        ("MD", "markdown"),
        ("docs/Guide.RST.gz", "rst"),
        ("config.yaml", "code"),
        ("src\\Dockerfile", "code"),
        ("Makefile", "code"),
        ("nginx.unheard", "text"),
        ("table.csv", "text"),
        ("index.txt", None),
    ],
)
def test_a_name_gives_the_markup(name, markup):
    assert as_markup(name) == markup


def test_other_names():
    with pytest.raises(ValueError, match="no markup 'markdwon'"):
        as_markup("markdwon")
    assert markup_of_document({"source": "deploy/app.yml"}, "a1") == "code"
    assert markup_of_document({"source": "https://example.org/page.php"}, "v1.2") is None
    assert guess_markup("# Writing RST\n\n```rst\nTitle\n=====\n\n.. note:: a\n```") == "markdown"


def test_the_rst_parser_reads_no_file_and_runs_no_directive(tmp_path, monkeypatch, capsys):
    other = tmp_path / "other.rst"
    other.write_text("Secret\n------\n")
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("opened a connection"))
    text = f"""Top\n====\n\n.. include:: {other}\n\n- .. role:: planted\n
.. csv-table::\n   :url: {other.as_uri()}\n\n.. |a|\n   raw:: html\n   :file: {other}\n\nhere"""
    assert Layout(text, "rst").locate(len(text) - 4, len(text))["headings"] == ["Top"]
    assert "planted" not in roles._roles
    assert capsys.readouterr() == ("", "")


LINES = st.sampled_from(
    [
        *["", "Title", "=====", "---", "+++", "```", "# A", "<!--", "-->", "text.", "- a", "::"],
        *[
            ".. note::",
            ".. _a:",
            ".. _b: https://b.org",
            "..",
            "   body",
            "\tx",
            "| a | b |",
            "|---|---|",
            "[a]: b",
            ":a: b",
        ],
        *[
            "+---+---+",
            "+===+===+",
            "=== ===",
            "a   b",
            ">>> 1",
            "a,b",
            "1. x",
            "\r",
            "北京",
            "\x00",
        ],
    ]
)


@given(lines=st.lists(LINES, max_size=25), markup=st.sampled_from(["markdown", "rst", None]))
def test_sections_cover_any_text_after_its_front_matter(lines, markup):
    layout = Layout(text := "\n".join(lines), markup)
    starts, bodies, ends, _ = zip(*layout.sections, strict=True)
    assert (starts[1:], ends[-1]) == (ends[:-1], len(text))
    assert starts[0] == 0 or text.startswith(("---", "+++"))
    assert all(a <= b <= c for a, b, c in zip(starts, bodies, ends, strict=True))
    assert all(0 < position < len(text) for position in layout.breaks(0, len(text)))
    assert all(a < b <= len(text) for a, b in layout.wholes_in(0, len(text)))


def test_deep_nesting_is_no_error():
    text = "".join(f"{' ' * depth}- a\n\n" for depth in range(0, 1200, 2))
    assert Layout(text, "rst").locate(0, 1)["lines"] == [1, 1]
