"""The rules on imports that import-linter cannot see. Its own are in pyproject.toml."""

import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

PACKAGE = Path(__file__).parents[1] / "st_subspace"


@pytest.mark.parametrize(
    "code", ["import st_subspace", "from st_subspace.cli.main import main; main(['--help'])"]
)
def test_the_import_and_the_help_load_nothing_heavy(code):
    arguments = [sys.executable, "-X", "importtime", "-c", code]
    run = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "st_subspace" in loaded
    assert not loaded & {"torch", "mteb", "ray", "numpy"}


def test_no_circle_runs_through_a_packages_own_file():
    """import-linter compares a package's children, which leaves out its `__init__.py`."""
    graph = grimp.build_graph("st_subspace", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a CycleError names the circle
    assert order.index("st_subspace.geometry.subspace") < order.index("st_subspace")


def test_only_the_benchmark_asks_for_mteb_as_an_extra():
    asks = re.compile(r'require\(\s*"mteb|import .*\bmteb\b')
    files = [path for path in PACKAGE.rglob("*.py") if asks.search(path.read_text("utf-8"))]
    assert {path.relative_to(PACKAGE).parts[0] for path in files} == {"benchmark"}
