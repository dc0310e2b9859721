"""The index on all distinct sentences of the data: recall, speed, size and the time to build."""

import random
import tempfile
from pathlib import Path

import numpy as np
import torch

from eval.common import MINILM, parser, print_table, race, read_rows
from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.encoding.tokenizing import Reader


def sentences(data):
    pairs = (row for path in data.glob("sts/*/*.jsonl") for row in read_rows(path))
    found = {row[key] for row in pairs for key in ("sentence1", "sentence2")}
    for row in read_rows(data / "reranking/trecqa_train.jsonl"):
        found.update(row["positive"], row["negative"])
    return random.Random(1).sample(sorted(found), len(found))


def build_ratio(model, texts, finish):
    def build():
        with tempfile.TemporaryDirectory() as folder:
            SubspaceIndex.build(model, texts, folder)

    jobs = {"build": build, "encode": lambda: model.encode(texts, convert_to_numpy=False)}
    seconds = race(jobs, 3, finish, warm_up=False)
    return seconds["build"] / seconds["encode"]


def recall(index, queries):
    found, best = (
        [{hit["id"] for hit in hits} for hits in index.search(queries, exhaustive=mode)]
        for mode in (False, True)
    )
    return 10 * np.mean([len(a & b) for a, b in zip(found, best, strict=True)])


def speed(index, model, queries, finish):
    for name, batches in (
        ("one query", [[query] for query in queries[:20]]),
        ("100 queries", [queries[:100]]),
    ):
        jobs = {
            "encoding": lambda b=batches: [model.encode_tokens(batch, "query") for batch in b],
            "shortlist": lambda b=batches: [index.search(batch) for batch in b],
            "exhaustive": lambda b=batches: [index.search(batch, exhaustive=True) for batch in b],
        }
        count = sum(map(len, batches))
        encoding, short, whole = (1000 * s / count for s in race(jobs, 3, finish).values())
        yield name, encoding, short, whole, whole / short, (whole - encoding) / (short - encoding)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--device", default="cpu")
    options = arguments.parse_args()
    finish = torch.cuda.synchronize if options.device.startswith("cuda") else lambda: None
    model, texts = SubspaceJohnson(MINILM, device=options.device), sentences(options.data)
    queries, corpus = texts[:300], texts[300:]
    questions = [row["query"] for row in read_rows(options.data / "reranking/trecqa_train.jsonl")]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        SubspaceIndex.build(model, corpus, folder)
        index = SubspaceIndex.load(folder, model)
        stored = sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
        tokens = sum(Reader(model).count(corpus)) * 2 * model[0].get_embedding_dimension()
        print(f"{len(index)} sentences; size ÷ float16 tokens: {stored / tokens:.3f}")
        print(f"of the top 10: {recall(index, queries):.1f}% for held-out sentences")
        print(f"of the top 10: {recall(index, questions):.1f}% for TrecQA's questions")
        header = ["ms a query", "encoding", "shortlist", "exhaustive", "ratio", "less encoding"]
        print_table(header, speed(index, model, queries, finish))
    print(f"building ÷ encoding, 7000 sentences: {build_ratio(model, corpus[:7000], finish):.2f}")
