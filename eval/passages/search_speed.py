"""The time of `search` on real manuals, as a ratio to `bm25s` plus cosine in memory.

Both sides encode each query. The manuals are repeated until they have about `--passages` passages.
"""

import tempfile
from functools import partial
from itertools import cycle, islice

import numpy as np
from sentence_transformers import SentenceTransformer

from eval.common import MINILM, parser, print_table, race, read_rows
from eval.passages.manuals import MANUALS, QUESTIONS
from st_subspace import Spans, SubspaceIndex, SubspaceJohnson
from st_subspace.benchmark.methods.peers import Bm25, z_scores

PEER, QUESTIONS_IN_A_ROW = "bm25s + cosine", 20


def pages(data):
    """Return the texts of both manuals by path."""
    paths = sorted(path for name in MANUALS.values() for path in (data / name / "docs").rglob("*"))
    return {
        path.relative_to(data).as_posix(): path.read_text(encoding="utf-8")
        for path in paths
        if path.suffix in (".md", ".rst")
    }


def peer_search(model, passages, copies):
    bm25 = Bm25(passages * copies)
    # In torch, because NumPy's threads would compete with the encoder's and slow the peer.
    as_units = {"normalize_embeddings": True, "convert_to_tensor": True}
    vectors = model.encode_document(passages, **as_units).repeat(copies, 1)

    def search(question):
        cosines = (vectors @ model.encode_query(question, **as_units)).numpy()
        scores = z_scores(cosines) + z_scores(bm25.scores(question))
        best = np.argpartition(-scores, 10)[:10]
        return best[np.argsort(-scores[best])]

    return search


def ask_next(search, questions):
    """Threads keep spinning after a call, and would slow the next method if each took one turn."""
    for question in islice(questions, QUESTIONS_IN_A_ROW):
        search(question)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--backend", default="torch")
    arguments.add_argument("--passages", type=int, default=3000)
    options = arguments.parse_args()
    model = SubspaceJohnson(options.model, backend=options.backend)
    stock = SentenceTransformer(options.model, backend=options.backend)
    names, texts = map(list, zip(*pages(options.data).items(), strict=True))
    spans = model.encode_spans(texts, markup=names)
    passages = [
        text[passage.start : passage.end]
        for text, document in zip(texts, spans.documents, strict=True)
        for passage in document.passages
    ]
    copies = max(1, round(options.passages / len(passages)))
    questions = [row["question"] for row in read_rows(QUESTIONS)]
    with tempfile.TemporaryDirectory() as folder:
        ids = [f"{copy}/{name}" for copy in range(copies) for name in names]
        SubspaceIndex.build(
            model, texts * copies, folder, ids, spans=sum([spans] * copies, Spans())
        )
        searches = {  # each has its own index object, so that none warms the other's cache
            PEER: peer_search(stock, passages, copies),
            "search": SubspaceIndex.load(folder, model).search,
            "hybrid=False": partial(SubspaceIndex.load(folder, model).search, hybrid=False),
        }
        jobs = {name: partial(ask_next, call, cycle(questions)) for name, call in searches.items()}
        rows = []
        for turn in "first pass", "second pass":
            seconds = race(jobs, len(questions) // QUESTIONS_IN_A_ROW, warm_up=False)
            rows += [
                (turn, name, 1000 * t / QUESTIONS_IN_A_ROW, t / seconds[PEER])
                for name, t in seconds.items()
            ]
    print(f"{len(passages) * copies:,} passages, {len(questions)} questions")
    print_table(["questions", "method", "median ms", "ratio"], rows)
