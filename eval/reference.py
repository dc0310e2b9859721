"""Write docs/reference.md from the signatures and docstrings: python -m eval.reference

The definitions are parsed and not imported, so the page does not depend on the installed libraries.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import st_subspace
from st_subspace.encoding.options import FLAGS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
RESULTS = {
    "scoring.precision_recall": ["Scores"],
    "scoring.explanation": ["Explanation", "Word"],
    "sentences.passages": ["Hit"],
    "scoring.selecting": ["Selection", "Selected"],
    "scoring.selection_explanation": ["SelectionExplanation"],
    "search.index": ["Hit", "Stored"],
    "search.updating": ["Changes"],
    "augment.edits": ["Rewrite", "Edit"],
    "reflection.corrections": ["Counterpart"],
    "reflection.report": ["Report"],
    "auditing.report": ["AuditReport"],
    "auditing.effects": ["Example", "Effect", "PairEffect"],
    "auditing.intervals": ["Estimate"],
}
MODULES = [
    "losses",
    "evaluators",
    "pipeline",
    "distributed",
    "benchmark.wrapper",
    "integrations.langchain",
    "integrations.llamaindex",
]
# Methods that only another library calls.
_HOOKS = """preprocess postprocess forward get_model_kwargs compute_loss_from_embeddings
    model_post_init class_name""".split()
_ADDED_KEYWORDS = {"SubspaceJohnson": list(FLAGS)}  # which its signature gains on import
_WIDTH = 100
_INTRODUCTION = """# Reference

This page lists the public names, with their signatures and docstrings. Methods that a class
inherits from another library, such as those of `SentenceTransformer`, are left out.
`python -m eval.reference` makes the page, so to change it, edit the docstring and run that."""

Definition = ast.ClassDef | ast.FunctionDef


def page() -> str:
    parts = [_INTRODUCTION, "## The package", "Import these from `st_subspace`."]
    for name in st_subspace.__all__:
        parts += _entry(*find("__init__", name), name)
    parts += ["## Results", "The calls above return these. You do not need to import them."]
    for module, names in RESULTS.items():
        for name in names:
            parts += _entry(*find(module, name), f"{module}.{name}")
    for module in MODULES:
        parts += [f"## `st_subspace.{module}`", _prose(_tree(module))]
        for name in _public_names(module):
            parts += _entry(*find(module, name), name)
    return "\n\n".join(filter(None, parts)) + "\n"


def find(module: str, name: str) -> tuple[str, Definition]:
    """The module that defines a name, and the definition, through the package's own imports."""
    for node in _tree(module).body:
        if isinstance(node, Definition) and node.name == name:
            return module, node
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("st_subspace."):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(node.module.removeprefix("st_subspace."), alias.name)
    raise LookupError(f"st_subspace.{module} does not define {name}.")


@cache
def _tree(module: str) -> ast.Module:
    path = ROOT.joinpath("st_subspace", *module.split(".")).with_suffix(".py")
    return ast.parse(path.read_text("utf-8"))


def _public_names(module: str) -> list[str]:
    body = _tree(module).body
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    return [node.name for node in body if isinstance(node, Definition) and node.name[0] != "_"]


def _members(module: str, node: ast.ClassDef) -> dict[str, ast.FunctionDef | ast.AnnAssign]:
    """With those of the package's own base classes, which have no entry of their own."""
    members = {}
    for base in node.bases:
        try:
            members |= _members(*find(module, ast.unparse(base)))
        except LookupError:
            continue  # another library's class
    for item in node.body:
        if isinstance(item, ast.AnnAssign):
            members[ast.unparse(item.target)] = item
        elif isinstance(item, ast.FunctionDef) and not _decorators(item) & {"setter", "overload"}:
            members[item.name] = item
    return members


def _decorators(node: ast.FunctionDef) -> set[str]:
    return {ast.unparse(decorator).rpartition(".")[2] for decorator in node.decorator_list}


def _entry(module: str, node: Definition, title: str) -> Iterator[str]:
    yield f"### `{title}`"
    if isinstance(node, ast.FunctionDef):
        yield from (_code(_signature(node.name, node)), _prose(node))
        return
    members = _members(module, node)
    public = {name: item for name, item in members.items() if name[0] != "_" or name == "__call__"}
    if constructor := members.get("__init__"):
        yield _code(_signature(node.name, constructor))
    elif fields := [item for item in public.values() if isinstance(item, ast.AnnAssign)]:
        lines = [f"    {_typed(f.target.id, f.annotation, f.value)}" for f in fields]
        yield _code("\n".join([f"class {node.name}:", *lines]))
    yield _prose(node)
    yield _prose(constructor) if constructor else ""
    for name, item in public.items():
        if isinstance(item, ast.FunctionDef) and name not in _HOOKS:
            yield f"#### `{node.name}.{name}`"
            is_value = _decorators(item) & {"property", "cached_property"}
            yield _code(_typed(name, item.returns, None) if is_value else _signature(name, item))
            yield _prose(item)


def _signature(name: str, node: ast.FunctionDef) -> str:
    given = node.args
    positional = given.posonlyargs + given.args
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parts = [
        _typed(one.arg, one.annotation, default)
        for one, default in zip(positional, defaults, strict=True)
        if one.arg not in ("self", "cls")
    ]
    if given.vararg:
        parts.append(_typed(f"*{given.vararg.arg}", given.vararg.annotation, None))
    elif given.kwonlyargs or name in _ADDED_KEYWORDS:
        parts.append("*")
    for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parts.append(_typed(one.arg, one.annotation, default))
    parts += [f"{keyword} = None" for keyword in _ADDED_KEYWORDS.get(name, ())]
    if given.kwarg:
        parts.append(_typed(f"**{given.kwarg.arg}", given.kwarg.annotation, None))
    result = (
        "" if node.name == "__init__" else _typed("", node.returns, None).replace(":", " ->", 1)
    )
    line = f"{name}({', '.join(parts)}){result}"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])


def _typed(name: str, annotation: ast.expr | None, default: ast.expr | None) -> str:
    if annotation:
        is_quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
        name += f": {annotation.value if is_quoted else ast.unparse(annotation)}"
    return f"{name} = {ast.unparse(default)}" if default else name


def _code(text: str) -> str:
    return f"```pyi\n{text}\n```"


def _prose(node: Definition | ast.Module) -> str:
    """The docstring as Markdown, in which the arguments under `Args:` are a list."""
    text, _, arguments = (ast.get_docstring(node) or "").partition("Args:\n")
    arguments = re.sub(r"^    (\S[^:\n]*):", r"- `\1`:", arguments, flags=re.M)
    return text + re.sub(r"^ {8}", "  ", arguments, flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
