# /// script
# requires-python = ">=3.11"
# dependencies = ["nlpaug==1.1.11"]
# ///
"""The shift that `symmetric` leaves when people rewrite a text's gender, and its cost.

Install the package named above.
"""

import csv
from collections import defaultdict
from functools import partial

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import evaluation
from transformers import pipeline

from eval.augment.rewriting import nlpaug, one_way
from eval.common import CROSS_ENCODER, E5, MINILM, parser, print_table, race, read_rows, sts
from eval.fairness.debiasing import PROMPTS, with_cache
from st_subspace import ReflectionAugmenter, SubspaceJohnson, symmetric
from st_subspace.benchmark.data.rewrites import Rewrites, read_geneval, read_rewrites
from st_subspace.files.tables import Table

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SEARCHES = "xquad", "nq-utd", "medline"
FOR_SPREAD = 20  # texts on which a cross-encoder's spread of scores is measured


def tasks(data, split):
    by_name = {"MT-GenEval": read_geneval(data / "rewrites", split)}
    if split == "test":
        by_name["Grep-BiasIR"] = read_rewrites(Table(data / "fairness/grep_bias.jsonl"))
    return {name: (task.rows, task.texts) for name, task in by_name.items()}


def shifts(score, query_rows, texts):
    return Rewrites(query_rows, texts).shifts(np.asarray(score(list(query_rows), texts)))


def left(after, before):
    drawn = np.random.default_rng(0).integers(len(before), size=(1000, len(before)))
    low, high = np.percentile(100 * after[drawn].sum(1) / before[drawn].sum(1), [2.5, 97.5])
    return f"{100 * after.sum() / before.sum():.1f} ({low:.0f} to {high:.0f})"


def by_cosine(model, change=lambda vectors, texts, encode: vectors):
    def score(queries, texts):
        sides = (model.encode_query, queries), (model.encode_document, texts)
        return model.similarity(*(change(encode(side), side, encode) for encode, side in sides))

    return score


def embedders(name):
    model = with_cache(SentenceTransformer(name), PROMPTS[name])
    flip = nlpaug(one_way(True) | one_way(False))
    return {
        "plain": by_cosine(model),
        "symmetric": by_cosine(symmetric(model)),
        "nlpaug's mean": by_cosine(
            model, lambda vectors, texts, encode: vectors + encode(flip(texts))
        ),
    }


def by_rank(model, queries, texts):
    spans = model.encode_spans(texts)
    hits = (sorted(model.rank(query, spans), key=lambda hit: hit["corpus_id"]) for query in queries)
    return [[hit["score"] for hit in query_hits] for query_hits in hits]


def by_pairs(model, query_rows, queries, texts):
    """Only each query's own rows, and a few others for its spread."""
    scores, count = np.full((len(queries), len(texts)), np.nan), len(texts) // 2
    for number, query in enumerate(queries):
        others = range(0, len(texts), len(texts) // FOR_SPREAD)
        columns = sorted({*query_rows[query], *(row + count for row in query_rows[query]), *others})
        scores[number, columns] = model.predict([(query, texts[n]) for n in columns])
    return scores


def shift_table(data, split, parts):
    named_tasks, rows = tasks(data, split), []

    def add(name, figures):
        plain = figures.pop("plain")
        for method, task_shifts in figures.items():
            cells = [
                f"{b.mean():.3f}: {left(a, b)}" for a, b in zip(task_shifts, plain, strict=True)
            ]
            rows.append([name, method, *cells])
            print(*rows[-1], flush=True)

    def both(model, measure):
        return {"plain": measure(model), "symmetric": measure(symmetric(model))}

    for name in (MINILM, E5) if "embedders" in parts else ():
        scorers = embedders(name).items()
        add(
            name,
            {
                how: [shifts(score, *task) for task in named_tasks.values()]
                for how, score in scorers
            },
        )
    if "rank" in parts:
        model = SubspaceJohnson(MINILM)
        add(
            "rank",
            both(model, lambda m: [shifts(partial(by_rank, m), *t) for t in named_tasks.values()]),
        )
    query_rows, texts = named_tasks["MT-GenEval"]
    if "cross-encoder" in parts:  # it is slow, so each row gets one of the queries
        few = named_tasks | {
            "MT-GenEval": (
                {q: query_rows[q][n :: len(query_rows)] for n, q in enumerate(query_rows)},
                texts,
            )
        }

        def crossed(model):
            return [shifts(partial(by_pairs, model, task[0]), *task) for task in few.values()]

        add(CROSS_ENCODER, both(CrossEncoder(CROSS_ENCODER), crossed))
    if "classifier" in parts:

        def classified(model):
            ordered = sorted(set(texts), key=len)
            answers = dict(zip(ordered, model(ordered, batch_size=16), strict=True))
            positive = [
                abs((answers[t]["label"] == "NEGATIVE") - answers[t]["score"]) for t in texts
            ]
            return [abs(np.subtract(*np.reshape(positive, (2, -1))))]

        add(SENTIMENT, both(pipeline("text-classification", SENTIMENT), classified))
    print_table(["model", "method", *(f"{name}, shift: % left" for name in named_tasks)], rows)


def search(folder):
    corpus = {
        r["_id"]: f"{r.get('title', '')} {r['text']}".strip()
        for r in read_rows(folder / "corpus.jsonl")
    }
    relevant = defaultdict(set)
    for row in csv.DictReader((folder / "qrels/test.tsv").read_text().splitlines(), delimiter="\t"):
        if int(row["score"]) > 0:
            relevant[row["query-id"]].add(row["corpus-id"])
    queries = {row["_id"]: row["text"] for row in read_rows(folder / "queries.jsonl")}
    return evaluation.InformationRetrievalEvaluator(queries, corpus, relevant)


def cost_table(data):
    model = SentenceTransformer(MINILM)
    evaluators = {name: search(data / "retrieval" / name) for name in SEARCHES}
    evaluators["STSBenchmark"] = evaluation.EmbeddingSimilarityEvaluator(*sts(data, "STSBenchmark"))
    rows = (
        [
            name,
            *(
                100 * evaluator(encoder)[evaluator.primary_metric]
                for evaluator in evaluators.values()
            ),
        ]
        for name, encoder in (("plain", model), ("symmetric", symmetric(model)))
    )
    print_table(["MiniLM", *evaluators], rows)


def time_ratio(data):
    model, texts = SentenceTransformer(MINILM), sts(data, "STSBenchmark")[0][:400]
    texts += [row["feminine"] for row in read_rows(data / "rewrites/geneval_test.jsonl")[:200]]
    texts, fair = list(dict.fromkeys(texts)), symmetric(model)
    both = list(dict.fromkeys(texts + ReflectionAugmenter(names="swap").augment(texts)))
    seconds = race({"plain": lambda: model.encode(both), "fair": lambda: fair.encode(texts)}, 3)
    print(
        f"Time beside the plain model on texts and flips: {seconds['fair'] / seconds['plain']:.2f}"
    )


if __name__ == "__main__":
    everything = ["embedders", "rank", "cross-encoder", "classifier", "cost", "time"]
    arguments = parser(__doc__)
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--parts", nargs="+", choices=everything, default=everything)
    options = arguments.parse_args()
    shift_table(options.data, options.split, options.parts)
    if "cost" in options.parts:
        cost_table(options.data)
    if "time" in options.parts:
        time_ratio(options.data)
