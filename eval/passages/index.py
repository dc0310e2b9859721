"""The index: what its shortlist finds, hybrid search, long documents, and its size on disk."""

import json
import random
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eval.common import MINILM, parser, print_table, read_rows
from eval.passages.tasks import RETRIEVAL, passage_task
from st_subspace import Spans, SubspaceIndex, SubspaceJohnson
from st_subspace.benchmark.metrics import of_orders
from st_subspace.saving.cache import digest

HELD_OUT = 100  # sentences that serve as queries, for each split


def stored_spans(model, texts, cache):
    """Encoding takes minutes, so the blobs are kept in `cache` from run to run."""
    path = cache / f"{digest(texts)[:12]}.parquet"
    if not path.exists():
        pq.write_table(pa.table({"spans": model.encode_spans(texts).to_bytes()}), path)
    return Spans.from_bytes(pq.read_table(path)["spans"])


def sentences(data):
    pairs = (row for path in data.glob("sts/*/*.jsonl") for row in read_rows(path))
    texts = {row[key] for row in pairs for key in ("sentence1", "sentence2")}
    return random.Random(1).sample(sorted(texts), len(texts))


def corpora(model, data, cache):
    """The texts and spans of each retrieval set, and of the STS sentences."""
    texts = {name: passage_task(data, name, "test").documents for name in RETRIEVAL}
    texts["sts"] = sentences(data)[2 * HELD_OUT :]
    return {
        name: (documents, stored_spans(model, documents, cache))
        for name, documents in texts.items()
    }


def build(model, parts, folder):
    texts = [text for documents, _ in parts for text in documents]
    spans = sum((part_spans for _, part_spans in parts), Spans())
    return SubspaceIndex.build(model, texts, tempfile.mkdtemp(dir=folder), spans=spans)


def top_ten(index, queries, **options):
    return [[hit["corpus_id"] for hit in hits] for hits in index.search(queries, **options)]


def recall(index, queries):
    """Return the percentage of the exhaustive top 10 that the default search finds."""
    pairs = zip(top_ten(index, queries), top_ten(index, queries, exhaustive=True), strict=True)
    return 100 * np.mean([len(set(hits) & set(best)) / len(best) for hits, best in pairs])


def held_out_queries(data):
    queries = {name: passage_task(data, name, "test").queries[:HELD_OUT] for name in RETRIEVAL}
    return queries | {"sts": sentences(data)[HELD_OUT : 2 * HELD_OUT]}


def ndcg_row(indexes, tasks, hybrid):
    """Return a table's row with each set's nDCG@10 and their mean."""
    scores = [
        100 * np.mean(of_orders(task, top_ten(index, task.queries, hybrid=hybrid)))
        for index, task in zip(indexes, tasks, strict=True)
    ]
    return hybrid, *scores, np.mean(scores)


def answers_in_first_hit(model, data, folder):
    """The share of XQuAD's questions, with every five paragraphs joined into one document."""
    task, source = passage_task(data, "xquad", "test"), data / "retrieval/xquad"
    paragraphs = [row["text"] for row in read_rows(source / "corpus.jsonl")]  # by article
    groups = [paragraphs[start : start + 5] for start in range(0, len(paragraphs), 5)]
    index = SubspaceIndex.build(model, map("\n\n".join, groups), tempfile.mkdtemp(dir=folder))
    names = {row["text"]: row["_id"] for row in read_rows(source / "queries.jsonl")}
    answers = {row["query-id"]: row for row in read_rows(source / "answers.jsonl")}
    right, stripped = [], [text.strip() for text in paragraphs]
    results = zip(task.queries, task.grades, index.search(task.queries, 1), strict=True)
    for question, (paragraph,), (hit,) in results:
        document, before = divmod(stripped.index(task.documents[paragraph]), 5)
        offset, answer = (
            sum(len(t) + 2 for t in groups[document][:before]),
            answers[names[question]],
        )
        start = offset + answer["start"]
        inside = hit["start"] <= start and start + len(answer["text"]) <= hit["end"]
        right.append(hit["corpus_id"] == document and inside)
    return 100 * np.mean(right)


def disk_ratio(index, parts):
    """Beside the blobs, the texts and one float16 vector for each passage."""
    files = [path for path in index.folder.rglob("*") if path.is_file()]
    used = sum(path.stat().st_size for path in files if "encoder" not in str(path))
    content = 0
    for texts, spans in parts:
        content += sum(len(text.encode()) for text in texts) + sum(map(len, spans.to_bytes()))
        content += 2 * len(spans.packed.passages) * spans.documents[0].dim
    return used / content


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cache", type=Path, required=True, help="a folder for the spans")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* empty")
    options.cache.mkdir(exist_ok=True)
    model = SubspaceJohnson(MINILM)
    parts, queries = corpora(model, options.data, options.cache), held_out_queries(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        index = build(model, parts.values(), scratch)
        recalls = [recall(index, texts) for texts in queries.values()]
        print_table([*queries, "mean"], [[*recalls, np.mean(recalls)]])
        indexes = [build(model, [parts[name]], scratch) for name in RETRIEVAL]
        tasks = [passage_task(options.data, name, "test") for name in RETRIEVAL]
        rows = (ndcg_row(indexes, tasks, hybrid) for hybrid in (False, True))
        print_table(["hybrid", *RETRIEVAL, "mean"], rows)
        figures = {
            "documents": len(index),
            "on disk": disk_ratio(index, parts.values()),
            "answers in the first hit": answers_in_first_hit(model, options.data, scratch),
        }
        print(json.dumps(figures))
