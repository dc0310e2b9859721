"""Write docs/reference.md from the signatures and docstrings: python -m eval.reference

With `--check` it writes nothing, and fails if the page is out of date. The package is parsed and
not imported, so the page does not depend on the installed libraries.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

import st_subspace

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
MODULES = [
    "util",
    "losses",
    "evaluators",
    "pipeline",
    "distributed",
    "reflection.networks",
    "benchmark.wrapper",
    "benchmark.word_tasks",
    "integrations.langchain",
    "integrations.llamaindex",
]
# The manual reaches these in other ways: by an operator, or by the name of a task.
_UNNAMED = {"complement", "difference", "ReflectionPipeline", "Training"}
_WIDTH = 100
_INTRODUCTION = """# Reference

This page lists the public names, and those of their methods that the manual uses. It leaves out
what a class inherits from another library, and the arguments' types, which `help()` shows.
`python -m eval.reference` makes the page, so to change it, edit the docstring and run that."""


def page() -> str:
    package = griffe.load("st_subspace", search_paths=[ROOT], allow_inspection=False)
    used = _used_names()
    parts, shown = [_INTRODUCTION], []
    for module in [package, *(package[path] for path in MODULES)]:
        parts.append(f"## `{module.path}`")
        for name in _public_names(module, used):
            if module[name].is_alias and not module[name].target_path.startswith("st_subspace"):
                continue  # another library's, which the module passes on
            shown.append(package.modules_collection[module[name].canonical_path])
            parts += _entry(shown[-1], used)
    parts += ["## Results", "The calls above return these. You do not need to import them."]
    for owner in shown:  # which grows, as a result may hold other results
        for result in _results(owner, used):
            if result not in shown:
                shown.append(result)
                parts.append(_result(result, owner, used))
    return "\n\n".join(filter(None, parts)) + "\n"


def _used_names() -> set[str]:
    """The words of the manual that follow a dot, start a piece of code, or are called."""
    pages = {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {PAGE, ROOT / "docs/architecture.md"}
    text = "\n".join(page.read_text("utf-8") for page in pages)
    return set(re.findall(r"(?<=[.`])\w+|\w+(?=\()", text)) | _UNNAMED


def _public_names(module: griffe.Module, used: set[str]) -> list[str]:
    """Its `__all__`, or else the classes and functions of its own that the manual names."""
    if module.is_package:
        return st_subspace.__all__
    own = [name for name, one in module.members.items() if not (one.is_alias or one.is_attribute)]
    return module.exports or [name for name in own if name in used]


def _members(owner: griffe.Class, used: set[str]) -> Iterator[griffe.Function | griffe.Attribute]:
    """Its methods and properties that have a docstring, and that the manual names."""
    for name, member in owner.all_members.items():
        if name in used and not name.startswith("_") and member.docstring:
            yield member


def _fields(owner: griffe.Class) -> list[griffe.Attribute]:
    """Those of a record: declared with a type in the class's body, which has no `__init__`."""
    constructor = owner.all_members.get("__init__")
    if constructor and constructor.lineno:  # a dataclass's own has no line
        return []
    return [
        member
        for name, member in owner.all_members.items()
        if member.is_attribute and member.annotation and name[0] != "_"
        if not member.labels & {"property", "cached"}
    ]


def _results(owner: griffe.Object, used: set[str]) -> Iterator[griffe.Class]:
    """The package's classes that a call returns, or that a record or a list holds."""
    parts = [*_fields(owner), *_members(owner, used)] if owner.is_class else [owner]
    annotations = [part.returns if part.is_function else part.annotation for part in parts]
    if owner.is_class:
        annotations += [base for base in owner.bases if isinstance(base, griffe.ExprSubscript)]
    for annotation in annotations:
        for name in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
            if isinstance(name, griffe.ExprName) and name.canonical_path.startswith("st_subspace."):
                found = owner.modules_collection[name.canonical_path]
                if found.is_class and "__call__" not in found.members:  # or it is a function
                    yield owner.modules_collection[found.canonical_path]


def _entry(item: griffe.Object, used: set[str]) -> list[str]:
    heading = f"### `{item.name}`"
    if item.is_function:
        return [heading, _code(_signature(item.name, item)), _prose(item)]
    code, constructor = "", item.all_members.get("__init__")
    if fields := _fields(item):
        code = _call(
            item.name, [one.name + (f"={one.value}" if one.value else "") for one in fields]
        )
    elif constructor:
        code = _signature(item.name, constructor)
    members = [_member(member) for member in _members(item, used)]
    return [heading, code and _code(code), _prose(item), _prose(constructor), *members]


def _result(item: griffe.Class, owner: griffe.Object, used: set[str]) -> str:
    fields = ", ".join(f"`{field.name}: {field.annotation}`" for field in _fields(item))
    head = f"**`{item.name}`**, from `{owner.name}`" + (f", has {fields}." if fields else ".")
    members = [_member(member, bullet="- ") for member in _members(item, used)]
    return "\n".join(filter(None, [textwrap.fill(head, _WIDTH), _prose(item), *members]))


def _member(member: griffe.Function | griffe.Attribute, bullet: str = "") -> str:
    """One paragraph, or an item of a list: the signature, and on a new line the docstring."""
    name = f"{member.parent.name}.{member.name}"
    code = _signature(name, member) if member.is_function else f"{name}: {member.annotation}"
    code = code.replace("\n    ", "\n")  # within a line of text, the indent would show
    text = f"**`{code}`**\\\n{_prose(member)}"
    return bullet + textwrap.indent(text, " " * len(bullet)).lstrip()


def _signature(name: str, function: griffe.Function) -> str:
    kinds, pieces = griffe.ParameterKind, []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is kinds.keyword_only and not any(p[0] == "*" for p in pieces):
            pieces.append("*")
        if stars := {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind):
            pieces.append(stars + parameter.name)
        else:
            pieces.append(parameter.name + (f"={parameter.default}" if parameter.default else ""))
    says_nothing = str(function.returns) in ("None", "Any")
    return _call(name, pieces, "" if says_nothing else f" -> {function.returns}")


def _call(name: str, pieces: list[str], result: str = "") -> str:
    """As many arguments to a line as fit."""
    lines = [f"{name}("]
    for piece in [*(f"{piece}, " for piece in pieces[:-1]), f"{''.join(pieces[-1:])}){result}"]:
        if len(lines[-1] + piece) > _WIDTH:
            lines[-1] = lines[-1].rstrip()
            lines.append("    ")
        lines[-1] += piece
    return "\n".join(lines)


def _code(text: str) -> str:
    return f"```pyi\n{text}\n```"


def _prose(item: griffe.Object | None) -> str:
    """The docstring as Markdown, in which the arguments under `Args:` are a list."""
    if not (item and item.docstring):
        return ""
    text, _, arguments = item.docstring.value.partition("Args:\n")
    arguments = re.sub(r"^    (\S[^:\n]*):", r"- `\1`:", arguments, flags=re.M)
    return text + re.sub(r"^ {8}", "  ", arguments, flags=re.M)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(page(), "utf-8", newline="\n")
    elif PAGE.read_text("utf-8") != page():
        sys.exit("docs/reference.md is out of date. Remake it: python -m eval.reference")
