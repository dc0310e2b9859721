import gc
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.samples import GENDER, MINILM

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# The libraries hold millions of objects, which Python would by default search for cycles too often.
gc.set_threshold(100_000)


PAGES_WITH_WORDS = ("test_examples[words.md]", "test_examples[reflection.md]")
LONGEST_GROUPS = (
    "test_distributed",
    "space",
    "test_docs",
    "test_index",
    "test_kinds",
    "test_model",
)


def group(item):
    """One worker takes all that needs the recommended space, so that none waits for its build."""
    needs_space = "vectors" in item.fixturenames or item.name in PAGES_WITH_WORDS
    return "space" if needs_space else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest groups start first, so that the workers end together."""
    items.sort(key=lambda item: group(item) not in LONGEST_GROUPS)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


@pytest.fixture(scope="session", autouse=True)
def own_cache_and_small_space(tmp_path_factory):
    """A run starts with an empty cache, and builds the default spaces on few words."""
    from st_subspace import WordVectors
    from st_subspace.reflection import fitting
    from st_subspace.words.encoder import QUICK
    from tests.small_space import invariants_without_the_asked, small_vocabulary

    from_model = WordVectors.from_model

    def on_few_words(name_or_model=None, words=None, **options):
        if name_or_model in (None, QUICK) and words is None:
            words = small_vocabulary()
        return from_model(name_or_model, words, **options)

    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # the run's folder, which the workers share
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ST_SUBSPACE_CACHE", str(folder / "cache"))
        patch.setattr(WordVectors, "from_model", staticmethod(on_few_words))
        patch.setattr(fitting, "choose_invariants", invariants_without_the_asked)
        yield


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


@pytest.fixture(scope="session")
def vectors():
    """The recommended space, on the small vocabulary."""
    from st_subspace import WordVectors

    return WordVectors.from_model()


@pytest.fixture(scope="session")
def gender(vectors):
    from st_subspace import Reflector

    return Reflector.fit(GENDER, vectors)


@pytest.fixture(scope="session")
def toy():
    """Vectors in which l0, l1, ... mirror r0, r1, ..., and n0, n1, ... lie on the mirror."""
    import numpy as np

    from st_subspace import WordVectors

    rows = np.random.default_rng(0).normal(size=(340, 24))
    rows[:, 0] = 0
    step = np.eye(24)[0] * 3
    words = [
        f"{kind}{n}" for kind, count in (("l", 40), ("r", 40), ("n", 300)) for n in range(count)
    ]
    return WordVectors(words, np.vstack([rows[:40] - step, rows[:40] + step, rows[40:]]))
