"""The index at two sizes, and beside LanceDB's own hybrid search.

The passages are those of the retrieval sets, repeated with noise in their spans and their words.
"""

import multiprocessing
import random
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import lancedb
import numpy as np

from eval.common import MINILM, parser, print_table, race
from eval.passages.index import stored_spans
from eval.passages.tasks import RETRIEVAL, passage_task
from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.geometry.directions import row_type
from st_subspace.passages import blob
from st_subspace.search import table
from st_subspace.search.folder import part, read_manifest
from st_subspace.search.table import PROBES, query_vector


def noisy_texts(originals, count):
    generator = random.Random(0)
    for text, _ in islice(cycle(originals), count):
        words = text.split(" ")
        yield " ".join(word if generator.random() < 0.8 else "_" * len(word) for word in words)


def noisy_spans(originals, count):
    generator = np.random.default_rng(0)
    for text, (_, document) in zip(noisy_texts(originals, count), cycle(originals)):
        (passage,) = document.passages
        rows = [
            np.frombuffer(records, row_type(bits, document.dim)).copy()
            for records, bits in zip(passage.rows, blob.BITS, strict=True)
        ]
        for records in rows:  # a byte's lowest value changes by a step, or stays
            records["codes"] ^= generator.integers(0, 2, records["codes"].shape, dtype=np.uint8)
            records["mean"] *= generator.uniform(0.5, 1.5, len(records))
        hashed = blob.text_hash(text[passage.start : passage.end])
        pooled = np.frombuffer(passage.pooled, row_type(blob.POOLED_BITS, document.dim)).copy()
        pooled["codes"] ^= generator.integers(0, 4, pooled["codes"].shape, dtype=np.uint8)
        passage = passage._replace(
            rows=tuple(records.tobytes() for records in rows),
            pooled=pooled.tobytes(),
            text_hash=hashed,
        )
        yield blob.write(document._replace(passages=[passage]))


def build(data, cache, count, folder):
    """Runs in a process of its own, and gives its peak memory."""
    model, originals = SubspaceJohnson(MINILM), []
    for name in RETRIEVAL:
        texts = passage_task(data, name, "test").documents
        spans = stored_spans(model, texts, cache)
        pairs = zip(texts, spans.documents, strict=True)
        originals += [
            (text, document) for text, document in pairs if text and len(document.passages) == 1
        ]
    texts, spans = noisy_texts(originals, count), noisy_spans(originals, count)
    SubspaceIndex.build(model, texts, folder, spans=spans)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def lancedb_hybrid(model, folder):
    rows = lancedb.connect(part(folder, "tables")).open_table(read_manifest(folder)["table"])
    encoder = model.span_encoder()

    def search(text):
        vector = query_vector(encoder.ranker().vector(encoder.queries([text])[0], True).numpy())
        query = rows.search(query_type="hybrid").vector(vector).text(text).distance_type("dot")
        return query.nprobes(PROBES).select(["key", "text", "metadata"]).limit(10).to_list()

    return search


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cache", type=Path, required=True, help="a folder for the spans")
    arguments.add_argument("--sizes", type=int, nargs=2, default=(100_000, 1_000_000))
    options = arguments.parse_args()
    options.cache.mkdir(exist_ok=True)
    model, spawn = SubspaceJohnson(MINILM), multiprocessing.get_context("spawn")
    queries = [
        q for name in RETRIEVAL for q in passage_task(options.data, name, "test").queries[:15]
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folders, peaks = [Path(scratch, str(size)) for size in options.sizes], []
        for size, folder in zip(options.sizes, folders, strict=True):
            with ProcessPoolExecutor(1, spawn) as pool:
                peaks.append(pool.submit(build, options.data, options.cache, size, folder).result())
        rows = [["MB to build", *peaks, peaks[1] / peaks[0]]]
        # An index that is searched often holds its rows in memory, if they are few enough.
        for state, most in (("at first", 0), ("later", table._MOST_HELD_BYTES)):
            searches = [SubspaceIndex.load(folder, model).search for folder in folders]
            searches += [lancedb_hybrid(model, folder) for folder in folders]
            jobs = {n: lambda s=search: list(map(s, queries)) for n, search in enumerate(searches)}
            with patch.object(table, "_MOST_HELD_BYTES", most):
                times = 1000 * np.array(list(race(jobs, 5).values())) / len(queries)
            rows.append([f"ms a search, {state}", *times[:2], times[1] / times[0]])
            rows.append(["÷ LanceDB's hybrid search", *times[:2] / times[2:], ""])
    print_table(["passages", *(f"{size:,}" for size in options.sizes), "ratio"], rows)
