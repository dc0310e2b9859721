"""Install the package in a new environment, and run the README's examples there.

The environment borrows this one's dependencies, so that only st-subspace is installed.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# test_docs.py is loaded by its path, since the checkout must stay off `sys.path`.
CHECKS = """
import runpy
import sys
from functools import partial
from pathlib import Path

import st_subspace

root, environment = map(Path, sys.argv[1:])
assert Path(st_subspace.__file__).is_relative_to(environment), st_subspace.__file__

docs = runpy.run_path(str(root / "tests/test_docs.py"))
command = partial(docs["run_program"], environment / "bin/st-subspace")
assert command("--help")[0] == 0
docs["run_examples"](root / "README.md", command)

report = st_subspace.audit(
    lambda texts: [0.9 if "She" in text else 0.1 for text in texts],
    ["She is a nurse.", "He is a nurse."],
    st_subspace.ReflectionAugmenter("gender", ner=False),
)
assert "Counterfactual test" in str(report)
assert "<style>" in report.to_html()
"""


def run_python(python, *arguments, folder):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([python, *arguments], cwd=folder, env=variables, check=True)


def wheel(folder):
    """Build from a copy, since an old egg-info folder can hide missing package data."""
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "dist")
    source = shutil.copytree(ROOT, folder / "source", ignore=ignored)
    run_python(sys.executable, "-m", "build", "--outdir", "dist", source, folder=folder)
    return next(folder.glob("dist/*.whl"))


def git_url(folder):
    """Return the URL of the checkout, from which pip installs the last commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_readme_runs_in_a_new_environment(source, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    install = "-m", "pip", "--python", python, "install", "--no-deps", source(tmp_path)
    run_python(sys.executable, *install, folder=tmp_path)

    # This comes after the install, or pip would see the editable st-subspace and skip the wheel.
    site_packages = next(environment.glob("lib/python*/site-packages"))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"), "utf-8")

    empty = tmp_path / "empty"
    empty.mkdir()
    run_python(python, "-c", CHECKS, ROOT, environment, folder=empty)
