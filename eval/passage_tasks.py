"""The retrieval, reranking and selection sets in one shape, with their metrics."""

import csv
from typing import NamedTuple

import numpy as np

from eval.common import read_rows

RETRIEVAL, RERANKING, SELECTION = (
    ("limit", "xquad", "cranfield"),
    ("hidden", "trecqa"),
    ("hotpotqa", "wice"),
)


class Task(NamedTuple):
    """For each query: its candidates' positions in `documents`, and the right ones among those."""

    name: str
    documents: list[str]
    queries: list[str]
    candidates: list[list[int]]
    right: list

    def measure(self, orders):
        """Each query's figure, given its candidates from best to worst."""
        metric = both_first if self.name in SELECTION else ndcg
        metric = average_precision if self.name in RERANKING else metric
        return np.array(list(map(metric, orders, self.right)), dtype=float)


def ndcg(order, right):
    discounts = 1 / np.log2(np.arange(2, 12))
    found = sum(d for d, n in zip(discounts, order, strict=False) if n in right)
    return found / discounts[: len(right)].sum()


def average_precision(order, right):
    ranks = [rank for rank, n in enumerate(order, 1) if n in right]
    return np.mean([count / rank for count, rank in enumerate(ranks, 1)]) if ranks else 0


def both_first(order, needed):
    return any(set(option) <= set(order[:2]) for option in needed)


def read_task(data, name, split):
    if name in RETRIEVAL:
        return _retrieval(data / "retrieval" / name, split)
    if name == "hidden":
        rows = read_rows(data / f"reranking/hidden_paraphrase_{split}.jsonl")
        lists = [[row["document"] for row in rows]] * len(rows)
        right = [{n} for n in range(len(rows))]
    elif name == "trecqa":
        rows = read_rows(data / "reranking/trecqa_train.jsonl")
        rows = rows[39:] if split == "test" else rows[:39]
        lists = [row["negative"] + row["positive"] for row in rows]  # a tie is no help
        right = [set(range(len(r["negative"]), len(r["negative"] + r["positive"]))) for r in rows]
    else:
        rows = read_rows(data / f"selection/{name}_{split}.jsonl")
        lists, right = [row["documents"] for row in rows], [row["needed"] for row in rows]
    places = {text: n for n, text in enumerate(dict.fromkeys(t for own in lists for t in own))}
    candidates = [[places[text] for text in own] for own in lists]
    return Task(name, list(places), [row["query"] for row in rows], candidates, right)


def _retrieval(folder, split):
    corpus = read_rows(folder / "corpus.jsonl")
    places = {row["_id"]: n for n, row in enumerate(corpus)}
    queries = {row["_id"]: row["text"] for row in read_rows(folder / "queries.jsonl")}
    right = {}
    with (folder / f"qrels/{split}.tsv").open() as file:
        for query, document, grade in list(csv.reader(file, delimiter="\t"))[1:]:
            if int(grade) > 0:
                right.setdefault(query, set()).add(places[document])
    texts, everything = [row["text"] for row in corpus], list(range(len(corpus)))
    asked = [queries[query] for query in right]
    return Task(folder.name, texts, asked, [everything] * len(right), list(right.values()))
