"""nDCG@10 of an index's `search` and of `rank`, beside cosine and BM25 + cosine.

The peers also run with the same feedback that `search` has. All methods get the same passages.
"""

import tempfile

import numpy as np

from eval.common import MINILM, parser
from eval.passages.__main__ import report
from eval.passages.tasks import TEST_ONLY, load, passage_task
from st_subspace import SubspaceIndex
from st_subspace.benchmark.methods.corpus import best_of_passages, pooled_units
from st_subspace.benchmark.methods.peers import Bm25, z_scores
from st_subspace.benchmark.metrics import of_orders
from st_subspace.passages import hybrid
from st_subspace.texts import in_batches

DEPTH = 11  # a query may find itself, which does not count


def with_feedback(scores, vectors, like):
    """Apply `search`'s feedback, after giving the scores the mean and the spread of `like`."""
    order = np.argsort(-scores, kind="stable")
    scaled = like.mean() + like.std() * z_scores(scores)
    scaled[order] = hybrid.with_feedback(scaled[order], vectors[order[: hybrid.RESCORED]])
    return scaled


def peer_orders(model, task, spans):
    """Yield, for each query, every peer's best documents."""
    pairs = zip(task.documents, spans.documents, strict=True)
    texts = [text[part.start : part.end] for text, document in pairs for part in document.passages]
    batches = (
        model.encode_tokens(batch, "document") for batch in in_batches(texts, 512, 10**6, len)
    )
    vectors = np.concatenate(list(map(pooled_units, batches)))
    sizes, bm25 = [len(document.passages) for document in spans.documents], Bm25(task.documents)
    encoder = model.span_encoder()
    for query in encoder.queries(task.queries):
        cosines = vectors @ pooled_units([query.encoded])[0]
        best = best_of_passages(cosines[None], sizes)[0]
        words = z_scores(bm25.scores(query.encoded.text))
        blend = (cosines - best.mean()) / best.std() + words.repeat(sizes)
        ours = encoder.ranker().scores([query], spans.packed)[0].numpy()
        scores = {"cosine": cosines, "BM25 + cosine": blend}
        scores |= {
            f"{name}, with feedback": with_feedback(row, vectors, ours)
            for name, row in scores.items()
        }
        yield {
            name: np.argsort(-best_of_passages(row[None], sizes)[0], kind="stable")[:DEPTH].tolist()
            for name, row in scores.items()
        }


def measure(model, task):
    spans = model.encode_spans(task.documents)
    with tempfile.TemporaryDirectory() as folder:
        index = SubspaceIndex.build(model, task.documents, folder, spans=spans)
        hits = {"search": index.search(task.queries, DEPTH)}
    hits["rank"] = [model.rank(query, spans, DEPTH) for query in task.queries]
    orders = {
        name: [[hit["corpus_id"] for hit in row] for row in rows] for name, rows in hits.items()
    }
    for peers in peer_orders(model, task, spans):
        for name, order in peers.items():
            orders.setdefault(name, []).append(order)
    for name, rows in orders.items():
        rows = [task.without_itself(number, row) for number, row in enumerate(rows)]
        yield name, (100 * np.array(of_orders(task, rows)), 0)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--tasks", nargs="+", default=TEST_ONLY)
    options = arguments.parse_args()
    model = load(options.model, options.dtype)
    tasks = ((name, passage_task(options.data, name, options.split)) for name in options.tasks)
    report({name: dict(measure(model, task)) for name, task in tasks})
