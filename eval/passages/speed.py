"""Stored spans beside their peers: selecting, ranking and encoding, on Cranfield's abstracts."""

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from eval.common import CROSS_ENCODER, MINILM, parser, print_table, race
from eval.passages.tasks import passage_task
from st_subspace import Spans, SubspaceJohnson


def races(data):
    plain, reranker = SentenceTransformer(MINILM, device="cpu"), CrossEncoder(CROSS_ENCODER)
    model, task = SubspaceJohnson.attach(plain), passage_task(data, "cranfield", "validation")
    # A plain model cuts a longer text, and so would do less work.
    counts = model.reader().count(task.documents)
    texts = [text for text, n in zip(task.documents, counts, strict=True) if 40 < n <= 256][:200]
    blobs, queries = model.encode_spans(texts).to_bytes(), task.queries[:20]
    yield "`select` from 100 blobs", "the cross-encoder", len(queries), {
        "ours": lambda: [model.select(query, Spans.from_bytes(blobs[:100])) for query in queries],
        "peer": lambda: reranker.rank(queries[0], texts[:100]),
    }  # fmt: skip
    many, vectors = Spans.from_bytes(blobs * 500), torch.tensor(plain.encode(texts)).repeat(500, 1)
    yield "`rank` of 100,000 spans, with the query's encoding", "cosine", 1, {
        "ours": lambda: [model.rank(query, many, top_k=10) for query in queries[:5]],
        "peer": lambda: [(vectors @ torch.tensor(plain.encode(q))).topk(10) for q in queries[:5]],
    }  # fmt: skip
    yield "`encode_spans`", "plain encoding", 1, {
        "ours": lambda: model.encode_spans(texts),
        "peer": lambda: plain.encode(texts),
    }  # fmt: skip


def timings(data, rounds):
    for job, peer, repeats, jobs in races(data):
        seconds = race(jobs, rounds)
        ours, theirs = seconds["ours"] / repeats, seconds["peer"]
        yield job, peer, f"{ours:.4f}", f"{theirs:.4f}", ours / theirs, theirs / ours


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=3)
    options = arguments.parse_args()
    header = ["job", "peer", "ours, s", "peer, s", "ours ÷ peer", "peer ÷ ours"]
    print_table(header, timings(options.data, options.rounds))
