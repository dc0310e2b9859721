"""The retrieval, reranking and selection sets by name, and the encoders for them."""

import warnings

from eval.common import E5
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.data.search import read_rankings
from st_subspace.benchmark.tasks import read_task

RETRIEVAL = ("limit", "xquad", "cranfield")
RERANKING = ("HiddenParaphrase", "TrecQA")
SELECTION = ("hotpotqa", "wice", "musique")
TEST_ONLY = ("scifact", "nfcorpus", "trec-dl19", "medline", "nq-utd", "product-docs")


def load(name, dtype="float32"):
    warnings.filterwarnings("ignore", ".* empty")
    prompts = {"query": "query: ", "document": "passage: "} if name == E5 else None
    return SubspaceJohnson(name, prompts=prompts, model_kwargs={"dtype": dtype})


def passage_task(data, name, split):
    if name in RERANKING:
        return read_rankings(data / "reranking", name, split)
    if name in SELECTION:
        return read_task(data / "selection" / f"{name}_{split}.jsonl")
    return read_task(data / "retrieval" / name, split=split)
