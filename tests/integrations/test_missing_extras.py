import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("extra", "package"), [("langchain", "langchain_core"), ("llamaindex", "llama_index")]
)
def test_a_missing_extra_gives_its_install_command(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import st_subspace.integrations.{extra}"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in run.stderr
