import shutil

import pytest

from tests.search.small import SAVED, SOFT, TINY


@pytest.fixture(scope="session")
def tiny():
    from st_subspace import SubspaceJohnson

    return SubspaceJohnson(TINY, device="cpu")


@pytest.fixture(params=SOFT)
def old_folder(tmp_path, request):
    return shutil.copytree(SAVED / request.param, tmp_path / request.param)


@pytest.fixture
def encoded(monkeypatch):
    """The documents that reach an encoder from now on."""
    from st_subspace.passages.encoder import SpanEncoder

    seen, documents = [], SpanEncoder._documents

    def noted(self, sources, *rest):
        seen.extend(text for text, _ in sources)
        return documents(self, sources, *rest)

    monkeypatch.setattr(SpanEncoder, "_documents", noted)
    return seen
