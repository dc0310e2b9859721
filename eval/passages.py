"""Stored spans and `select` beside cosine, BM25, MaxSim, MMR and a cross-encoder."""

import json
import warnings
from functools import cached_property
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sentence_transformers import CrossEncoder
from torch.nn.functional import normalize

from eval.common import CROSS_ENCODER, MINILM, parser, print_table
from eval.passage_tasks import RERANKING, RETRIEVAL, SELECTION, read_task
from eval.remembering import Remembering
from st_subspace import Spans
from st_subspace.benchmark.metrics import interval, mean_gains
from st_subspace.geometry.directions import dequantised, quantised
from st_subspace.passages import score
from st_subspace.passages import select as selecting
from st_subspace.passages.splitter import passages
from st_subspace.similarity.soft import soft_scores

SIZES = (8, 16, 32)
MMR_RELEVANCE = 0.7


def best_first(scores):
    return np.argsort(-np.asarray(scores), kind="stable").tolist()


class Trial:
    """Every dense method gets the same passages, and a document scores as its best one."""

    def __init__(self, model, task):
        self.model, self.task = model, task
        parts = passages(model.reader("document"), task.documents, model.passage_tokens)
        pieces = [
            [text[a:b] for a, b in own] for text, own in zip(task.documents, parts, strict=True)
        ]
        self.owners = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        model.remember(piece for own in pieces for piece in own)
        self.passages = [model.known[piece] for own in pieces for piece in own]
        self.queries = model.encode_tokens(task.queries, "query", offsets=True)

    def by_document(self, rows):
        """From each query's passage scores to the scores of its candidates."""
        starts = np.searchsorted(self.owners, np.arange(len(self.task.documents)))
        pairs = zip(rows, self.task.candidates, strict=True)
        return [np.maximum.reduceat(np.asarray(row), starts)[own] for row, own in pairs]

    def ranked(self, rows):
        return self.task.measure(map(best_first, rows))

    @cached_property
    def spans(self):
        return self.model.encode_spans(self.task.documents)

    def rank(self, count=None):
        """Rows are stored strongest first, so fewer directions are the first of them."""
        spans = Spans(
            document._replace(passages=[fewer(passage, count) for passage in document.passages])
            for document in self.spans.documents
        )
        ranker = self.model.span_encoder().ranker()
        scores = ranker.scores(list(map(ranker.query, self.queries)), spans.packed)
        return self.ranked(self.by_document(scores))

    def select(self):
        ranker, limits = self.model.span_encoder().ranker(), selecting.Limits(2)
        chosen = (
            selecting.select(ranker, ranker.query(query), self.spans[own], Spans(), limits)
            for query, own in zip(self.queries, self.task.candidates, strict=True)
        )
        return self.task.measure([hit["corpus_id"] for hit in hits] for hits in chosen)

    @cached_property
    def cosines(self):
        sides = (
            torch.stack([text.pooled for text in side]) for side in (self.queries, self.passages)
        )
        queries, documents = map(normalize, sides)
        return self.by_document(queries @ documents.T)

    @cached_property
    def bm25(self):
        def tokenize(texts):
            options = {"stemmer": Stemmer.Stemmer("english"), "show_progress": False}
            return bm25s.tokenize(texts, return_ids=False, **options)

        index = bm25s.BM25()
        index.index(tokenize(self.task.documents), show_progress=False)
        pairs = zip(tokenize(self.task.queries), self.task.candidates, strict=True)
        return [index.get_scores(words or [""])[own] for words, own in pairs]

    def bm25_and_cosine(self):
        def z(scores):
            return (scores - scores.mean()) / (scores.std() or 1)

        return self.ranked(z(a) + z(b) for a, b in zip(self.bm25, self.cosines, strict=True))

    def mmr(self):
        firsts = np.searchsorted(self.owners, np.arange(len(self.task.documents)))
        vectors = normalize(torch.stack([self.passages[n].pooled for n in firsts])).numpy()
        orders = []
        for scores, own in zip(self.cosines, self.task.candidates, strict=True):
            first = int(scores.argmax())
            alike = vectors[own] @ vectors[own[first]]
            rest = best_first(MMR_RELEVANCE * scores - (1 - MMR_RELEVANCE) * alike)
            orders.append([first, *(n for n in rest if n != first)])
        return self.task.measure(orders)

    @cached_property
    def _trees(self):
        units = [normalize(text.tokens[~text.special]) for text in self.passages]
        return [(u, linkage(u.numpy(), "ward") if len(u) > 1 else None) for u in units]

    def _clusters(self, count):
        for units, tree in self._trees:
            if tree is not None:
                labels = torch.from_numpy(fcluster(tree, count, "maxclust")).long() - 1
                sums = torch.zeros(int(labels.max()) + 1, units.shape[1])
                units = normalize(sums.index_add_(0, labels, units))
            yield torch.from_numpy(dequantised(*quantised(units)))

    def maxsim(self, clusters=None, *, exact=False, union=False):
        """On all tokens, or on Ward's `clusters` in 8 bits. `exact` adds our term for equal ids."""
        if clusters:
            sets = list(self._clusters(clusters))
        else:
            sets = [normalize(text.tokens[~text.special]) for text in self.passages]
        tokens = [normalize(query.tokens[~query.special]) for query in self.queries]
        everything = torch.cat(tokens).T
        best = [(s @ everything).amax(0) if len(s) else everything[0] * 0 for s in sets]
        matches = list(torch.stack(best).split(list(map(len, tokens)), dim=1))
        for n, query in enumerate(self.queries if exact else ()):
            ids = query.ids[~query.special].numpy().astype("<u2")
            matches[n] = score.with_exact_matches(matches[n], ids, self.spans.packed)
        if not union:
            return self.ranked(self.by_document(found.mean(1) for found in matches))
        orders = []
        for found, own in zip(matches, self.task.candidates, strict=True):
            rows = np.flatnonzero(np.isin(self.owners, own))
            first = rows[int(found[rows].mean(1).argmax())]
            second = rows[int(found[rows].maximum(found[first]).mean(1).argmax())]
            orders.append([own.index(self.owners[n]) for n in (first, second)])
        return self.task.measure(orders)

    def soft(self):
        soft = self.model.settings.changed({"rank_softness": 0.002})
        return self.ranked(self.by_document(soft_scores(self.queries, self.passages, soft)))

    def cross_encoder(self):
        model, task = CrossEncoder(CROSS_ENCODER), self.task
        return self.ranked(
            model.predict([(query, task.documents[n]) for n in own], batch_size=4)
            for query, own in zip(task.queries, task.candidates, strict=True)
        )


def fewer(passage, count):
    kept = {name: getattr(passage, name)[:count] for name in ("rows", "scales", "mean")}
    return passage._replace(**kept)


def figures(trial, with_peers):
    """Each method's figure for each query. Ours comes first."""
    name = trial.task.name
    found = {"select": trial.select()} if name in SELECTION else {}
    found |= {"rank": trial.rank(), "cosine": trial.ranked(trial.cosines)}
    if not with_peers:
        return found
    found |= {"BM25": trial.ranked(trial.bm25), "MaxSim": trial.maxsim()}
    if name in RETRIEVAL:
        found["BM25 + cosine"] = trial.bm25_and_cosine()
        for size in SIZES:
            found[f"rank, {size}"] = trial.rank(size)
            found[f"clusters, {size}"] = trial.maxsim(size)
            found[f"clusters and ids, {size}"] = trial.maxsim(size, exact=True)
    if name in RERANKING:
        found["rank_softness=0.002"] = trial.soft()
    if name in SELECTION:
        found |= {"MMR": trial.mmr(), "MaxSim's union": trial.maxsim(union=True)}
    if name == "hotpotqa":
        found["cross-encoder"] = trial.cross_encoder()
    return found


def report(name, found):
    ours = next(iter(found.values()))
    rows = []
    for method, values in found.items():
        low, high = (100 * end for end in interval(mean_gains(ours, values)))
        lead = f"{100 * np.mean(ours - values):+.1f} ({low:+.1f} to {high:+.1f})"
        rows.append([method, 100 * values.mean(), lead])
    print_table([name, "figure", "our lead (95%)"], rows)


def draw(results, sizes, path):
    """`sizes` has the mean kB of a passage for each method."""
    from matplotlib.figure import Figure

    def mean(method):
        return 100 * np.mean([np.mean(results[name][method]) for name in RETRIEVAL])

    axes = Figure(figsize=(6.4, 4), layout="constrained").subplots()
    lines = {
        "rank": "stored spans",
        "clusters and ids": "MaxSim on clusters, with our term for equal tokens",
        "clusters": "MaxSim on clusters",
    }
    for method, label in lines.items():
        points = [(sizes[f"rank, {size}"], mean(f"{method}, {size}")) for size in SIZES]
        axes.plot(*zip(*points, strict=True), "o-", label=label)
    for method in ("cosine", "MaxSim"):
        axes.plot(sizes[method], mean(method), "s", color="black")
        axes.annotate(method, (sizes[method], mean(method)), (-14, 7), textcoords="offset points")
    axes.axhline(mean("BM25"), color="grey", linestyle=":", label="BM25")
    axes.set(xscale="log", xlabel="kB a passage", ylabel="mean nDCG@10 of three sets")
    axes.margins(0.1)
    axes.legend(loc="lower right")
    axes.figure.savefig(path, dpi=110)


def kilobytes(trial):
    count, dim = len(trial.passages), trial.passages[0].tokens.shape[1]
    whole = sum(map(len, trial.spans.to_bytes()))
    rows = np.diff(trial.spans.packed.row_ends)
    sizes = {f"rank, {k}": whole - (dim + 4) * (rows - k).clip(0).sum() for k in SIZES}
    sizes |= {
        "cosine": 4 * dim * count,
        "MaxSim": 2 * sum(p.tokens.numel() for p in trial.passages),
    }
    print(f"{whole / count:.0f} bytes a passage, {whole / len(trial.spans):.0f} a document\n")
    return {method: size / count / 1000 for method, size in sizes.items()}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--tasks", nargs="+", default=[*RETRIEVAL, *RERANKING, *SELECTION])
    arguments.add_argument("--cache", type=Path, help="a folder to keep encoded documents in")
    arguments.add_argument("--picture", type=Path, help="of quality against bytes")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* empty")
    model, results, sizes = Remembering.load(options.model, options.dtype, options.cache), {}, []
    for name in options.tasks:
        trial = Trial(model, read_task(options.data, name, options.split))
        results[name] = figures(trial, with_peers=options.model == MINILM)
        report(name, results[name])
        own = kilobytes(trial)
        sizes += [own] if name in RETRIEVAL else []
        if options.picture and len(sizes) == len(RETRIEVAL) and name in RETRIEVAL:
            means = {method: np.mean([one[method] for one in sizes]) for method in own}
            print(json.dumps(means))
            draw(results, means, options.picture)
