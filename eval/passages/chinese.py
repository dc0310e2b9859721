"""`rank` and the index on CMRC's Chinese paragraphs, beside BM25 on pairs of characters."""

import tempfile
from itertools import pairwise

import bm25s
import numpy as np

from eval.common import parser, print_table
from eval.passages.tasks import load, passage_task
from st_subspace import SubspaceIndex
from st_subspace.benchmark.metrics import of_orders

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def by_pairs(task):
    def pairs(texts):
        return [list(map("".join, pairwise(text))) for text in texts]

    index = bm25s.BM25()
    index.index(pairs(task.documents), show_progress=False)
    return index.retrieve(pairs(task.queries), show_progress=False).documents.tolist()


if __name__ == "__main__":
    task, model = (
        passage_task(parser(__doc__).parse_args().data, "cmrc-zh", "test"),
        load(MULTILINGUAL),
    )
    spans = model.encode_spans(task.documents)
    with tempfile.TemporaryDirectory() as folder:
        hits = {
            "rank": [model.rank(query, spans, top_k=10) for query in task.queries],
            "the index": SubspaceIndex.build(model, task.documents, folder, spans=spans).search(
                task.queries
            ),
        }
    orders = {
        name: [[hit["corpus_id"] for hit in query_hits] for query_hits in results]
        for name, results in hits.items()
    }
    orders["BM25 on pairs of characters"] = by_pairs(task)
    print_table(
        ["cmrc-zh", "nDCG@10"],
        (
            [name, 100 * np.mean(of_orders(task, method_orders))]
            for name, method_orders in orders.items()
        ),
    )
