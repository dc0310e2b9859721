import json
from pathlib import Path

import pytest
from hypothesis import settings

from tests.samples import MINILM

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def plain():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM, device="cpu")


@pytest.fixture(scope="session")
def model(plain):
    from st_subspace import SubspaceJohnson

    return SubspaceJohnson.attach(plain)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the benchmark data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def shared_rows(shared):
    return lambda name: list(map(json.loads, (shared / name).read_text("utf-8").splitlines()))


@pytest.fixture
def command(capsys):
    """Run `st-subspace` in this process: its exit code, output and error output."""
    from st_subspace.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run
