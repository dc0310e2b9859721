"""Tell which markup a text is written in, from a name that the user gave or from the text."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from pathlib import PurePath
from typing import Any, Literal, TypeVar, get_args

Markup = Literal["markdown", "rst", "code", "text"]
MARKUPS: tuple[Markup, ...] = get_args(Markup)
Markups = str | PurePath | Iterable[str | PurePath | None] | None
Text = TypeVar("Text")

_SOURCE_SUFFIXES = """
    bash bat c cc cfg cmake conf cpp cs css dart dockerfile env ex gitignore go gradle h hcl hpp hs
    ini java jl js json jsonl jsx kt lua makefile mk nix php properties proto ps1 py pyi pyx r rb
    rs scala scss sh sql swift tf toml ts tsx vue xml yaml yml zsh
"""
_LANGUAGES = frozenset("python shell javascript typescript ruby rust".split())
# None means that the markup is guessed from the text. Sphinx projects often use `.txt` for rst.
_BY_SUFFIX: dict[str, Markup | None] = {
    **dict.fromkeys(["md", "markdown", "mdx", "qmd", "rmd"], "markdown"),
    **dict.fromkeys(["rst", "rest", "restructuredtext"], "rst"),
    **dict.fromkeys(["csv", "tsv"], "text"),
    **dict.fromkeys(_SOURCE_SUFFIXES.split(), "code"),
    **dict.fromkeys(["txt", "text"], None),
}
_NAME_FIELDS = "path", "source", "file_name", "file_path"  # ours, LangChain's and LlamaIndex's
_MARKDOWN_SIGN = re.compile(r"^(?:#{1,6} |```\w)|(?:\A|\n\r?\n)```\s", re.MULTILINE)
_RST_SIGN = re.compile(
    r"^\.\. |(?:\S[ \t\r]*\n([!-/:-@\[-`{-~])\1{3,}|^\S.{0,2}\r?\n([!-/:-@\[-`{-~])\2\2)[ \t\r]*$",
    re.MULTILINE,
)
_PYTHON_SIGN = re.compile(r"^(?:async def|def|class|from|import) ", re.MULTILINE)


def guess_markup(text: str) -> Markup:
    """Choose the markup of a text whose file name does not show it.

    It is reStructuredText if it has a directive or an underlined title, and neither a `#` heading
    nor a code fence. Anything else is read as Markdown, unless it is a script or valid Python.
    """
    text = text.removeprefix("\ufeff")
    if text.startswith("#!/") or _is_python(text):
        return "code"
    return "rst" if _RST_SIGN.search(text) and not _MARKDOWN_SIGN.search(text) else "markdown"


def markup_of_file(name: str | PurePath, unknown: Markup | None = None) -> Markup | None:
    """Return the markup that a file's name implies, or `unknown` if its suffix is not listed."""
    file = re.split(r"[/\\]", str(name))[-1].lower().removesuffix(".gz")
    if "." not in file and file not in ("dockerfile", "makefile"):
        return unknown
    return _BY_SUFFIX.get(file.rpartition(".")[2], unknown)


def markup_of_document(metadata: Mapping[str, Any], name: object = None) -> Markup | None:
    """Return the markup implied by a file name in the metadata, or else by the id `name`."""
    names = [*map(metadata.get, _NAME_FIELDS), name]
    # A web page's address says nothing about the text that was extracted from it.
    files = (name for name in names if isinstance(name, str) and "://" not in name)
    return next(filter(None, map(markup_of_file, files)), None)


def with_markups(texts: Iterable[Text], markups: Markups) -> Iterator[tuple[Text, Markup | None]]:
    """Pair each text with its markup. `markups` is a single name, or a name for each text."""
    if markups is None or isinstance(markups, str | PurePath):
        yield from zip(texts, repeat(as_markup(markups)))
        return
    names = list(markups)
    count = 0
    for count, text in enumerate(texts, 1):
        if count > len(names):
            break
        yield text, as_markup(names[count - 1])
    if count != len(names):
        raise ValueError(
            f"`markup` has {len(names)} names. Give a single name, or one for each document."
        )


def as_markup(name: str | PurePath | None) -> Markup | None:
    """Convert a markup name, language, suffix or file name to a markup, or None to guess it."""
    if name is None:
        return None
    word = str(name).lower()
    for markup in MARKUPS:
        if word == markup:
            return markup
    if word in _LANGUAGES:
        return "code"
    if word in _BY_SUFFIX:
        return _BY_SUFFIX[word]
    if isinstance(name, PurePath) or (isinstance(name, str) and re.search(r"[./\\]", name)):
        return markup_of_file(name, unknown="text")
    raise ValueError(
        f"There is no markup {name!r:.60}. Give {', '.join(map(repr, MARKUPS))} or a file's name."
    )


def _is_python(text: str) -> bool:
    """Tell whether a text parses as Python, and has more than imports and annotations."""
    if not _PYTHON_SIGN.search(text):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    # Prose such as "import duties" or "Note: important" happens to be valid Python too.
    return not all(isinstance(statement, ast.Import | ast.AnnAssign) for statement in statements)
