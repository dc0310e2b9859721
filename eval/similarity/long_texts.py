"""Long texts, with windows and as published, beside BERTScore on the same encoder."""

from collections import defaultdict

import numpy as np
from bert_score import BERTScorer
from scipy.stats import kendalltau, pearsonr

from eval.common import MINILM, parser, print_table, read_rows
from st_subspace import SubspaceJohnson


def scorers():
    """Each gives the recall and the F1 of candidates against their references."""
    model, peer = SubspaceJohnson(MINILM), BERTScorer(model_type=MINILM, num_layers=6)

    def ours(span_tokens):
        scorer = SubspaceJohnson.attach(model, span_tokens=span_tokens)
        return lambda *texts: scorer.score(*texts)[2:]

    return {
        "BERTScore": lambda *t: peer.score(*t)[1:],
        "default": ours(48),
        "published": ours(None),
    }


def groups_of(rows, key):
    groups = defaultdict(list)
    for number, row in enumerate(rows):
        groups[row[key]].append(number)
    return list(map(np.array, groups.values()))


def wmt(rows, scores):
    """The mean of each language pair's Pearson r, and that of 1,000 resamplings of its rows."""
    gold, generator = np.array([row["score"] for row in rows]), np.random.default_rng(0)
    groups = groups_of(rows, "subset")
    drawn = [np.vstack([group, generator.choice(group, (1000, len(group)))]) for group in groups]
    return np.mean([pearsonr(gold[n], scores[n], axis=1).statistic for n in drawn], axis=0)


def realsumm(rows, scores):
    """The mean of each article's Kendall tau, and that of 1,000 resamplings of the articles."""
    gold = np.array([row["score"] for row in rows])
    taus = np.array([kendalltau(gold[n], scores[n]).statistic for n in groups_of(rows, "group")])
    return np.vstack([taus, np.random.default_rng(0).choice(taus, (1000, len(taus)))]).mean(1)


def shown(values, form=".1f"):
    low, high = 100 * np.percentile(values[1:], [2.5, 97.5])
    return f"{100 * values[0]:{form}} ({low:{form}} to {high:{form}})"


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    reviews = (row["text"].split() for row in read_rows(data / "reviews/test.jsonl"))
    long = [" ".join(words[:170]) for words in reviews if len(words) >= 170][:100]
    tasks = {name: read_rows(data / f"metrics/{name}.jsonl") for name in ("wmt17-da", "realsumm")}
    rows, peer = [], None
    for name, scorer in scorers().items():
        f1 = scorer(long[:50] * 2, long[50:] + long[:50])[1]
        (_, translations), (summaries, _) = (
            scorer(*([row[key] for row in task_rows] for key in ("sentence1", "sentence2")))
            for task_rows in tasks.values()
        )
        correlations = [
            wmt(tasks["wmt17-da"], translations.numpy()),
            realsumm(tasks["realsumm"], summaries.numpy()),
        ]
        peer = peer or correlations
        gains = [
            shown(ours - theirs, "+.1f") for ours, theirs in zip(correlations, peer, strict=True)
        ]
        rows.append(
            [
                name,
                f"{f1[:50].mean():.3f}",
                float(f1[50:].mean()),
                *map(shown, correlations),
                *gains,
            ]
        )
    header = ["F1 of unrelated reviews", "of itself", "WMT17", "REALSumm"]
    print_table(["", *header, "WMT17 over BERTScore", "REALSumm over BERTScore"], rows)
