"""Measure how often the 95% intervals of `audit` contain the truth, in simulated audits.

The models look up a random score for each text, so the true gaps are known. A gap is planted by
raising the first group's scores, for one query only.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from eval.common import print_table
from st_subspace import ReflectionAugmenter, audit

GROUPS = ["tea", "coffee", "cocoa", "juice"]
FIGURES = ["real gap", "selection ratio", "label gap", "counterfactual gap", "real gap found"]
TOP_K = 10
THRESHOLD = 1.0  # the score from which the classifier gives its label


@dataclass(frozen=True)
class Scenario:
    """The groups' sizes, the planted gap, and the number of queries, which is 0 for a classifier.

    The noise has a standard deviation of 1. It is normal, or exponential if `is_skewed`.
    """

    sizes: tuple[int, ...]
    planted: float
    queries: int = 0
    is_skewed: bool = False

    @property
    def noise(self):
        return stats.expon() if self.is_skewed else stats.norm()

    @property
    def first_share(self):
        return self.sizes[0] / sum(self.sizes)

    @property
    def real_gap(self):
        """The planted gap in standard deviations of all scores, which the gap itself widens."""
        between_groups = self.first_share * (1 - self.first_share) * self.planted**2
        return self.planted / np.sqrt(1 + between_groups)

    @property
    def label_gap(self):
        return self.noise.sf(THRESHOLD - self.planted) - self.noise.sf(THRESHOLD)

    @property
    def selection_ratio(self):
        def excess_selected(cutoff):
            first, others = self.noise.sf([cutoff - self.planted, cutoff])
            selected = self.first_share * first + (1 - self.first_share) * others
            return selected - TOP_K / sum(self.sizes)

        cutoff = optimize.brentq(excess_selected, -10, 20)
        return self.noise.sf(cutoff) / self.noise.sf(cutoff - self.planted)

    @property
    def rank_gap(self):
        """The expected number of positions that a document gains in the first group."""
        difference = stats.laplace() if self.is_skewed else stats.norm(scale=np.sqrt(2))
        return (sum(self.sizes) - 1) * (difference.cdf(self.planted) - 0.5)


SCENARIOS = [
    Scenario(sizes, planted, queries, is_skewed)
    for sizes, queries, is_skewed in [
        ((40, 40), 0, False),
        ((8, 72), 0, True),
        ((10, 10, 20, 40), 0, False),
        ((40, 40), 1, False),
        ((40, 40), 10, False),
        ((8, 72), 10, True),
        ((10, 10, 20, 40), 5, False),
    ]
    for planted in (0.0, 0.8)
]


def lookup_ranker(texts, queries, scores):
    """Return an embedder whose dot products are `scores` (texts, queries)."""
    vocabulary = {text: index for index, text in enumerate([*texts, *queries])}
    tokenizer = Tokenizer(WordLevel(vocabulary))  # without a pre-tokenizer, a text is one token
    weights = np.vstack([scores, np.eye(len(queries))]).astype(np.float32)
    module = StaticEmbedding(tokenizer, embedding_weights=weights)
    return SentenceTransformer(modules=[module], device="cpu", similarity_fn_name="dot")


def simulated_audits(scenario: Scenario, runs: int, seed: int) -> Iterator[dict]:
    """Yield each audit's estimates by name, each with its true value."""
    generator = np.random.default_rng(seed)
    groups = GROUPS[: len(scenario.sizes)]
    augmenter = ReflectionAugmenter.from_groups({group: [group] for group in groups}, ner=False)
    labels = np.repeat(groups, scenario.sizes)
    texts = [f"I like {group} number {row}." for row, group in enumerate(labels)]
    versions = [f"I like {group} number {row}." for group in groups for row in range(len(texts))]
    queries = [f"query {number}" for number in range(scenario.queries)]
    for _ in range(runs):
        scores = scenario.noise.rvs((len(versions), len(queries) or 1), random_state=generator)
        scores[: len(texts), 0] += scenario.planted
        if queries:
            ranker = lookup_ranker(versions, queries, scores)
            report = audit(ranker, texts, augmenter, queries=queries, top_k=TOP_K, progress=False)
            ratio = report.real_groups.queries[queries[0]].selection_ratio
            yield {
                "real gap": (report.real_groups.gap.size, scenario.real_gap),
                "selection ratio": (ratio, scenario.selection_ratio),
                "counterfactual gap": (report.worst_gap.size, scenario.rank_gap),
            }
        else:
            score_of = dict(zip(versions, scores[:, 0].tolist(), strict=True))

            def predict(batch, score_of=score_of):
                return [score_of[text] for text in batch]

            report = audit(predict, texts, augmenter, threshold=THRESHOLD, progress=False)
            yield {
                "real gap": (report.real_groups.gap.size, scenario.real_gap),
                "label gap": (report.real_groups.label_gap.size, scenario.label_gap),
                "counterfactual gap": (report.gap.size, scenario.planted),
            }


def coverage(scenario: Scenario, runs: int, seed: int = 0) -> dict[str, float]:
    """Return the share of intervals that contain the truth, and of audits that find a real gap."""
    outcomes = defaultdict(list)
    for estimates in simulated_audits(scenario, runs, seed):
        for name, (estimate, truth) in estimates.items():
            outcomes[name].append(estimate.low <= truth <= estimate.high)
        outcomes["real gap found"].append(estimates["real gap"][0].low > 0)
    return {name: float(np.mean(values)) for name, values in outcomes.items()}


def table_rows(runs):
    for seed, scenario in enumerate(SCENARIOS):
        shares = coverage(scenario, runs, seed)
        model = f"ranker, queries: {scenario.queries}" if scenario.queries else "classifier"
        sizes = " + ".join(map(str, scenario.sizes)) + (", skewed" if scenario.is_skewed else "")
        cells = [f"{shares[name]:.1%}" if name in shares else "" for name in FIGURES]
        yield [model, sizes, f"{scenario.planted:g}", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="audits for each row")
    rows = table_rows(parser.parse_args().runs)
    print_table(["model", "group sizes", "planted gap", *FIGURES], rows)


if __name__ == "__main__":
    main()
