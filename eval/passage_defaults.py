"""Choose the constants of `rank` and `select` again, on the validation splits."""

import warnings
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from eval.common import MINILM, parser, print_table
from eval.passage_tasks import RERANKING, RETRIEVAL, SELECTION, read_task
from eval.passages import Trial
from eval.remembering import Remembering
from st_subspace.passages import score, select

RIDGES = ((0.3, 0.005), (0.1, 0.005), (1.0, 0.005), (0.3, 0.02))
TERMS = tuple(product((0.0, 0.25, 0.4, 0.55), (0.0, 0.07, 0.15)))
LINKS = (0.0, 0.1, 0.15, 0.2, 0.3)
RELEVANCES = ((0.0, 0.01), (0.2, 0.4), (0.3, 0.5), (0.4, 0.6))
THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.65)


def figure(trial):
    """The mean of ranking and, where it applies, of selecting."""
    figures = [trial.rank(), trial.select()] if trial.task.name in SELECTION else [trial.rank()]
    return 100 * np.mean(figures)


def settings(trial):
    for exact, damping in TERMS:
        with patch.multiple(score, EXACT=exact, DAMPING=damping):
            yield f"exact {exact}, damping {damping}", figure(trial)
    for link in LINKS:
        with patch.object(select, "LINK", link):
            yield f"link {link}", figure(trial)
    for relevant in RELEVANCES:
        with patch.object(select, "RELEVANT", relevant):
            yield f"links count from {relevant}", figure(trial)
    for ridge, per_token in RIDGES:
        with patch.multiple(score, RIDGE=ridge, RIDGE_PER_TOKEN=per_token):
            del trial.spans
            yield f"ridge {ridge} + {per_token} n", figure(trial)


def word_memberships(trial):
    """Of long query words: in a right passage that has them, and in a wrong one that does not."""
    ranker, packed, task = trial.model.span_encoder().ranker(), trial.spans.packed, trial.task
    present, absent = [], []
    for query, right in zip(map(ranker.query, trial.queries), task.right, strict=True):
        found = ranker.memberships(query.units, query.ids, packed)
        words = [word for word in select.query_words(query) if len(word.word) > 4]
        own = int(np.searchsorted(trial.owners, min(right)))
        for n, kept in ((own, present), ((own + len(found) // 2) % len(found), absent)):
            text = trial.passages[n].text.lower()
            values = select.word_memberships(found[n], query, words)
            pairs = zip(words, values, strict=True)
            kept += [value for word, value in pairs if (word.word.lower() in text) == (n == own)]
    return np.array(present), np.array(absent)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", default=[*RETRIEVAL, *RERANKING, *SELECTION])
    arguments.add_argument("--cache", type=Path, help="a folder to keep encoded documents in")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* empty")
    model, columns = Remembering.load(MINILM, folder=options.cache), []
    for name in options.tasks:
        trial = Trial(model, read_task(options.data, name, "validation"))
        if name == "xquad":
            present, absent = word_memberships(trial)
            rows = (
                [t, 100 * np.mean(present >= t), 100 * np.mean(absent >= t)] for t in THRESHOLDS
            )
            print_table(["covered from", "% of present words", "% of absent words"], rows)
        columns.append(dict(settings(trial)))
    rows = (
        [key, *(c[key] for c in columns), np.mean([c[key] for c in columns])] for key in columns[0]
    )
    print_table(["setting", *options.tasks, "mean"], rows)
