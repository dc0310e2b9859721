"""The modules that a text really passes through, with each `Router` resolved."""

from collections.abc import Iterable

from sentence_transformers.sentence_transformer.modules import Router
from torch import nn


def route(modules: Iterable[nn.Module], task: str | None) -> list[nn.Module]:
    found = []
    for module in modules:
        if isinstance(module, Router):
            found += route(module.sub_modules[_branch(module, task)], task)
        else:
            found.append(module)
    return found


def input_modules(model: nn.Sequential) -> list[nn.Module]:
    """Every module that may tokenize a text."""
    first = model[0]
    if not isinstance(first, Router):
        return [first]
    return [module for branch in first.sub_modules.values() for module in input_modules(branch)]


def _branch(router: Router, task: str | None) -> str:
    """In the order that `Router` documents."""
    keys = (task, "text"), (task, None), (None, "text"), (None, None)
    choices = [*map(router.route_mappings.get, keys), task, "text"]
    if task is None:
        choices.append(router.default_route)
    for name in choices:
        if name is not None and name in router.sub_modules:
            return name
    raise ValueError(
        f"This model has no route for the task {task!r}. Pass one of {list(router.sub_modules)} "
        "as task=, or give its Router a default_route."
    )
