import shutil

import pytest

from tests.search.small import SAVED, TINY


@pytest.fixture(scope="session")
def tiny():
    from st_subspace import SubspaceJohnson

    return SubspaceJohnson(TINY, device="cpu")


@pytest.fixture
def old_folder(tmp_path):
    return shutil.copytree(SAVED / "index-1", tmp_path / "old")


@pytest.fixture
def encoded(monkeypatch):
    """The documents that reach an encoder from now on."""
    from st_subspace.passages.encoder import SpanEncoder

    seen, documents = [], SpanEncoder._documents

    def noted(self, texts, *rest):
        seen.extend(texts)
        return documents(self, texts, *rest)

    monkeypatch.setattr(SpanEncoder, "_documents", noted)
    return seen
