"""The retrieval, reranking and selection sets, by name."""

from st_subspace.benchmark.data.search import read_rankings
from st_subspace.benchmark.tasks import read_task

RETRIEVAL = ("limit", "xquad", "cranfield")
RERANKING = ("HiddenParaphrase", "TrecQA")
SELECTION = ("hotpotqa", "wice")


def passage_task(data, name, split):
    if name in RERANKING:
        return read_rankings(data / "reranking", name, split)
    if name in SELECTION:
        return read_task(data / "selection" / f"{name}_{split}.jsonl")
    return read_task(data / "retrieval" / name, split=split)
