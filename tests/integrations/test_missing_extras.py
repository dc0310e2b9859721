import subprocess
import sys

import pytest

from tests.search.small import TINY


@pytest.mark.parametrize(
    ("extra", "package"), [("langchain", "langchain_core"), ("llamaindex", "llama_index")]
)
def test_a_missing_extra_gives_its_install_command(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import st_subspace.integrations.{extra}"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in run.stderr


WITHOUT_LANCEDB = """
import sys
sys.modules["lancedb"] = None
from langchain_core.documents import Document
from llama_index.core.schema import NodeWithScore, TextNode
from st_subspace import SubspaceIndex
from st_subspace.integrations.langchain import SubspaceCompressor
from st_subspace.integrations.llamaindex import SubspacePostprocessor

model, folder = sys.argv[1:]
documents = SubspaceCompressor(model=model).compress_documents([Document("red cat")], "cat")
nodes = [NodeWithScore(node=TextNode(text="red cat"))]
nodes = SubspacePostprocessor(model=model).postprocess_nodes(nodes, query_str="cat")
print(len(documents), len(nodes))
SubspaceIndex.build(model, ["red cat"], folder)
"""


@pytest.mark.slow
def test_only_the_index_needs_lancedb(tmp_path):
    call = [sys.executable, "-c", WITHOUT_LANCEDB, TINY, tmp_path / "index"]
    run = subprocess.run(call, capture_output=True, text=True)
    assert run.stdout == "1 1\n", run.stderr
    assert 'pip install ".[index]"' in run.stderr
    assert not (tmp_path / "index").exists()
