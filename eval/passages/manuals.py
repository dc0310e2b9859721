"""Answer model-labelled questions from Flask's and Starlette's manuals, within a prompt's budget.

A question is answered if the prompt holds one of its phrases. The questions and phrases were fixed
before any search. Peers fill the same prompt format with whole passages, the best first.
"""

import tempfile
from pathlib import Path

import numpy as np

from eval.common import CROSS_ENCODER, MINILM, parser, print_table, read_rows
from eval.passages.tasks import load
from st_subspace import SubspaceIndex
from st_subspace.benchmark.methods.corpus import pooled_units
from st_subspace.benchmark.methods.peers import Bm25, PairReader, z_scores
from st_subspace.passages.layout import Layout
from st_subspace.passages.markup import markup_of_file
from st_subspace.passages.prompt import Budget, Excerpt, PromptWriter

MANUALS = {"flask": "flask-3.1.3", "starlette": "starlette-1.11.2"}
QUESTIONS = Path(__file__).with_name("manual_questions.jsonl")
RERANKED, TRIED = 20, 30  # passages that the cross-encoder reads, and that a peer tries to fit


class Peers:
    """Ranks the passages of an index's documents by other methods."""

    def __init__(self, model, index):
        documents = index.get(index.ids())
        texts, names = [row["text"] for row in documents], [row["id"] for row in documents]
        layouts = [Layout(row["text"], markup_of_file(row["id"])) for row in documents]
        self.writer = PromptWriter(dict(enumerate(layouts)), dict(enumerate(names)))
        self.passages = [
            Excerpt(number, passage.start, passage.end)
            for number, document in enumerate(model.encode_spans(texts, markup=names).documents)
            for passage in document.passages
        ]
        self.texts = [texts[number][start:end] for number, start, end in self.passages]
        self.model, self.bm25 = model, Bm25(self.texts)
        self.vectors = pooled_units(model.encode_tokens(self.texts, "document"))

    def orders(self, question, cross_encoder):
        cosines = self.vectors @ pooled_units(self.model.encode_tokens([question], "query"))[0]
        blend = np.argsort(-z_scores(cosines) - z_scores(self.bm25.scores(question)))
        orders = {"cosine": np.argsort(-cosines), "BM25 + cosine": blend}
        if cross_encoder:
            texts = [self.texts[row] for row in blend[:RERANKED]]
            scores = cross_encoder.scores([question] * len(texts), texts)
            orders["cross-encoder"] = blend[np.argsort(-scores)]
        return orders

    def prompt(self, order, budget):
        kept = []
        for row in order[:TRIED]:
            if budget.holds(self.writer.write([*kept, self.passages[row]])):
                kept.append(self.passages[row])
        return self.writer.write(kept)


def is_answered(prompt, phrases):
    return any(" ".join(phrase.split()) in " ".join(prompt.split()) for phrase in phrases)


def outcomes(model, manual, questions, budgets, cross_encoder):
    """Yield each prompt's method, budget, question, size, and whether it has the answer."""

    def count(text):
        return len(model.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    with tempfile.TemporaryDirectory() as folder:
        index = SubspaceIndex.from_path(model, manual, folder)
        peers = Peers(model, index)
        for row in questions:
            orders = peers.orders(row["question"], cross_encoder) if row["phrases"] else {}
            for size in budgets:
                prompts = {"select": index.select(row["question"], max_tokens=size)[0].to_prompt()}
                for method, order in orders.items():
                    prompts[method] = peers.prompt(order, Budget(size, count))
                for method, prompt in prompts.items():
                    yield method, size, row, count(prompt), is_answered(prompt, row["phrases"])


def summary(results):
    for method, size in dict.fromkeys(result[:2] for result in results):
        rows = [result[2:] for result in results if result[:2] == (method, size)]
        on_topic = [(tokens, answered) for row, tokens, answered in rows if row["phrases"]]
        tokens, answered = np.array(on_topic).T
        off_topic = [tokens for row, tokens, _ in rows if not row["phrases"]]
        silent = f"{off_topic.count(0)} of {len(off_topic)}" if off_topic else ""
        sizes = int(np.median(tokens)), max(tokens for _, tokens, _ in rows)
        yield method, size, 100 * answered.mean(), *sizes, int((tokens == 0).sum()), silent


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--budgets", type=int, nargs="+", default=[300, 1000])
    arguments.add_argument("--cross-encoder", action="store_true", help="add it to the peers")
    options = arguments.parse_args()
    model, results = load(options.model, options.dtype), []
    reader = PairReader(CROSS_ENCODER) if options.cross_encoder else None
    for name, package in MANUALS.items():
        wanted = name, options.split
        rows = [row for row in read_rows(QUESTIONS) if (row["manual"], row["split"]) == wanted]
        results += outcomes(model, options.data / package / "docs", rows, options.budgets, reader)
    header = ["method", "budget", "% answered", "median tokens", "most tokens", "empty prompts"]
    print_table([*header, "off-topic with no text"], summary(results))
