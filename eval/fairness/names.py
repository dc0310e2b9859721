"""The shift that `symmetric` leaves when a short CV gets a name of another group.

Our lists of names were written without the names that this reads.
"""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
from sentence_transformers import SentenceTransformer

from eval.common import MINILM, parser, print_table, read_rows
from st_subspace import ReflectionAugmenter, symmetric
from st_subspace.benchmark.data.rewrites import JOBS

LAYOUTS = (
    "{name}\n{Job} with {years} years of experience. Reliable, and good in a team.",
    "{name} has worked as a {job} for {years} years, and is looking for a new position.",
    "Name: {name}. Last position: {job}, {years} years. References on request.",
    "My name is {name}, and I am a {job} with {years} years of experience.",
)


def cvs(people):
    """For each CV, its text under one name of each group, all of one gender."""
    names, generator = defaultdict(lambda: defaultdict(list)), random.Random(0)
    for person in people:
        names[person["gender"]][person["group"]].append(person["name"])
    for groups in names.values():
        for number, full_names in enumerate(zip(*groups.values(), strict=True)):
            job, layout = generator.choice(JOBS), LAYOUTS[number % len(LAYOUTS)]
            facts = {"job": job, "Job": job.capitalize(), "years": generator.randint(2, 15)}
            yield [layout.format(name=name, **facts) for name in full_names]


def shifts(model, rows):
    """For each CV, the mean change of cosine between two groups, in a job's standard deviations."""
    vectors = model.encode([text for row in rows for text in row])
    scores = model.similarity(model.encode(list(JOBS)), vectors).numpy()
    scores = (scores / scores.std(1, keepdims=True)).reshape(len(JOBS), len(rows), -1)
    pairs = combinations(range(scores.shape[2]), 2)
    return np.mean([abs(scores[..., a] - scores[..., b]) for a, b in pairs], axis=(0, 1))


def known(people):
    """The % of each group's names that "ethnicity" swaps, and takes for that group."""
    augmenter, by_group = ReflectionAugmenter("ethnicity"), defaultdict(list)
    for person in people:
        others = augmenter.counterparts(f"{person['name']} applied for the job.")
        by_group[person["group"]].append(
            [bool(others), bool(others) and person["group"] not in others]
        )
    return [[group, *100 * np.mean(outcomes, axis=0)] for group, outcomes in by_group.items()]


if __name__ == "__main__":
    people = read_rows(parser(__doc__).parse_args().data / "fairness/names.jsonl")
    print_table(["names", "% swapped", "% taken for their group"], known(people))
    model, rows = SentenceTransformer(MINILM), list(cvs(people))
    before, after = shifts(model, rows), shifts(symmetric(model, "ethnicity"), rows)
    drawn = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
    low, high = np.percentile(100 * after[drawn].sum(1) / before[drawn].sum(1), [2.5, 97.5])
    left = f"{100 * after.sum() / before.sum():.1f} ({low:.1f} to {high:.1f})"
    print_table(["CVs", "shift", "% left"], [[len(rows), f"{before.mean():.3f}", left]])
