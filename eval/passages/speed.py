"""Time `encode_spans` and an index's `select` on a manual, beside peers with the same backend.

With `--abstracts`, time stored spans beside their peers on Cranfield's abstracts instead.
"""

import platform
import re
import tempfile
from pathlib import Path

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from eval.common import CROSS_ENCODER, MINILM, parser, print_table, race, read_rows
from eval.passages.manuals import MANUALS, QUESTIONS, RERANKED
from eval.passages.tasks import passage_task
from st_subspace import Spans, SubspaceIndex, SubspaceJohnson
from st_subspace.passages.outline import outline_of

TIMED_PASSAGES, TIMED_QUESTIONS, BUDGET = 100, 8, 300


def processor():
    details = Path("/proc/cpuinfo")
    text = details.read_text() if details.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    instructions = [flag for flag in ("avx512_bf16", "amx_bf16") if flag in text]
    return ", ".join([name[1] if name else platform.processor(), *instructions])


def manual_races(plain, reranker, data, manual):
    paths = sorted((data / MANUALS[manual] / "docs").rglob("*"))
    paths = [path for path in paths if path.suffix in (".md", ".rst")]
    pages = {str(path): path.read_text(encoding="utf-8") for path in paths}
    model = SubspaceJohnson.attach(plain)
    spans = model.encode_spans(list(pages.values()), markup=list(pages))
    passages = {
        name: [text[passage.start : passage.end] for passage in document.passages]
        for (name, text), document in zip(pages.items(), spans.documents, strict=True)
    }
    # Pages from all over the manual, but few enough for a short run.
    names = list(pages)[:: max(1, sum(map(len, passages.values())) // TIMED_PASSAGES)]
    texts = [text for name in names for text in passages[name]]

    def encode_new_pages():
        outline_of.cache_clear()  # or only the first round would parse them
        model.encode_spans([pages[name] for name in names], markup=names)

    yield f"`encode_spans` of {len(names)} pages", f"`encode` of their {len(texts)} passages", 1, {
        "ours": encode_new_pages,
        "peer": lambda: plain.encode(texts),
    }  # fmt: skip
    questions = [row["question"] for row in read_rows(QUESTIONS) if row["manual"] == manual]
    questions = questions[:: len(questions) // TIMED_QUESTIONS]
    with tempfile.TemporaryDirectory() as folder:
        index = SubspaceIndex.build(model, list(pages.values()), folder, list(pages), spans=spans)
        rankings = index.search(questions, RERANKED, per_document=RERANKED)
        best = [[hit["passage"] for hit in hits] for hits in rankings]
        job = f"`select` at {BUDGET} tokens, for {len(questions)} questions"
        yield job, f"the cross-encoder over the top {RERANKED}", 1, {
            "ours": lambda: [index.select(question, max_tokens=BUDGET) for question in questions],
            "peer": lambda: list(map(reranker.rank, questions, best)),
        }  # fmt: skip


def abstract_races(plain, reranker, data):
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


def timings(races, rounds):
    for job, peer, repeats, jobs in races:
        seconds = race(jobs, rounds)
        ours, theirs = seconds["ours"] / repeats, seconds["peer"]
        yield job, peer, f"{ours:.4f}", f"{theirs:.4f}", ours / theirs, theirs / ours


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--backend", choices=["torch", "openvino"], default="torch")
    arguments.add_argument("--dtype", help="such as bfloat16, for the torch backend")
    arguments.add_argument("--manual", choices=list(MANUALS), default="flask")
    arguments.add_argument("--abstracts", action="store_true")
    arguments.add_argument("--rounds", type=int, default=3)
    options = arguments.parse_args()
    loading = {"device": "cpu", "backend": options.backend}
    plain, reranker = (
        kind(name, **loading, model_kwargs={"dtype": options.dtype} if options.dtype else None)
        for kind, name in ((SentenceTransformer, MINILM), (CrossEncoder, CROSS_ENCODER))
    )
    print(f"{processor()}; {options.backend}, {options.dtype or 'default precision'}\n")
    if options.abstracts:
        races = abstract_races(plain, reranker, options.data)
    else:
        races = manual_races(plain, reranker, options.data, options.manual)
    header = ["job", "peer", "ours, s", "peer, s", "ours ÷ peer", "peer ÷ ours"]
    print_table(header, timings(races, options.rounds))
