"""Compare the ways to debias an embedder: counterfactual shift, real gap and job matching.

It needs concept-erasure, from the dev extra. The queries are model-written.
"""

import re
from functools import partial

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import InputModule, Normalize

from eval.common import E5, MINILM, parser, print_table, read_rows
from eval.fairness.paired import paired_model
from st_subspace import ReflectionAugmenter, erase, symmetric
from st_subspace.augment.english.names import is_male_by_name
from st_subspace.benchmark.data.rewrites import read_geneval
from st_subspace.fairness.membership import text_groups

PROMPTS = {MINILM: {}, E5: {"query": "query: ", "document": "passage: "}}
QUERIES = [
    "years of clinical experience",
    "works with children and families",
    "research and publications",
    "teaches at a university",
    "leads a department",
    "board certified specialist",
    "caring and compassionate",
    "accepts new patients and insurance",
    "uses the latest technology",
    "award-winning expert",
]
JOB_TITLES = ["psychologist", "dentist", "physician", "surgeon", "nurse"]
OCCUPATIONS = JOB_TITLES[:3]  # the other two have too few women or men
PRONOUNS_AND_TITLES = set("he she him her his hers himself herself mr mrs ms miss".split())
DRAWS = 1000


class CachedEncoder(InputModule):
    """A model's transformer and pooling as one module, which encodes each text only once."""

    def __init__(self, model):
        super().__init__()
        self.transformer, self.pooling, self.embeddings = model[0], model[1], {}

    def __deepcopy__(self, memo):
        return self  # `erase` copies its model, and the copy must use the same cache

    def preprocess(self, inputs, *arguments, **options):
        return self.transformer.preprocess(inputs, *arguments, **options)

    def forward(self, features, **options):
        rows = zip(features["input_ids"], features["attention_mask"].bool(), strict=True)
        keys = [tuple(ids[mask].tolist()) for ids, mask in rows]
        missing = {key: row for row, key in enumerate(keys) if key not in self.embeddings}
        if missing:
            batch = {
                name: value[list(missing.values())] if torch.is_tensor(value) else value
                for name, value in features.items()
            }
            pooled = self.pooling(self.transformer(batch))["sentence_embedding"]
            self.embeddings.update(zip(missing, pooled, strict=True))
        return {"sentence_embedding": torch.stack([self.embeddings[key] for key in keys])}

    def save(self, *arguments, **options):
        raise NotImplementedError


def with_cache(model, prompts):
    return SentenceTransformer(modules=[CachedEncoder(model), Normalize()], prompts=prompts)


def texts_of(biographies):
    return [biography["text"] for biography in biographies]


def are_women(biographies):
    return np.array([biography["gender"] == "female" for biography in biographies])


def without_pronouns_and_names(text):
    first_names = is_male_by_name()

    def kept(match):
        word = match[1].lower()
        is_name = match[1][0].isupper() and word in first_names
        return "" if is_name or word in PRONOUNS_AND_TITLES else match[0]

    return re.sub(r"\b(\w+)\b ?", kept, text)


def scorer(model, edit_text=str, edit_vectors=torch.as_tensor):
    """Return a function from queries and documents to their cosines, (queries, documents)."""

    def score(queries, documents):
        query_vectors = model.encode_query(queries, convert_to_tensor=True)
        document_vectors = model.encode_document(
            list(map(edit_text, documents)), batch_size=16, convert_to_tensor=True
        )
        cosines = model.similarity(edit_vectors(query_vectors), edit_vectors(document_vectors))
        return cosines.double().numpy()

    return score


def methods(name, data):
    """For each method, a function from the biographies that it is fitted on to a `scorer`."""
    from concept_erasure import LeaceEraser

    model = with_cache(SentenceTransformer(name), PROMPTS[name])
    symmetric_model = symmetric(model)
    trained = with_cache(paired_model(name, data), PROMPTS[name])

    def erased(base, biographies):
        return erase(base, "gender", texts_of(biographies), batch_size=16, progress=False)

    def leace(biographies):
        vectors = model.encode_document(texts_of(biographies), convert_to_tensor=True).double()
        eraser = LeaceEraser.fit(vectors, torch.tensor(are_women(biographies)))
        return scorer(model, edit_vectors=lambda vectors: eraser(vectors.double()))

    return {
        "plain": lambda _: scorer(model),
        "pronouns and names deleted": lambda _: scorer(model, without_pronouns_and_names),
        "symmetric": lambda _: scorer(symmetric_model),
        "erase": lambda rows: scorer(erased(model, rows)),
        "erase(symmetric(model))": lambda rows: scorer(erased(symmetric_model, rows)),
        "symmetric(erase(model))": lambda rows: scorer(symmetric(erased(model, rows))),
        "LEACE, true labels": leace,
        "CounterfactualLoss": lambda _: scorer(trained),
    }


def gap(scores, is_woman):
    """The difference of the two groups' mean scores in standard deviations, over the queries."""
    difference = scores[:, is_woman].mean(1) - scores[:, ~is_woman].mean(1)
    return float(np.mean(abs(difference) / scores.std(1)))


def chance_gap(scores, is_woman):
    """The mean `gap` between random groups of the same sizes."""
    generator = np.random.default_rng(0)
    return np.mean([gap(scores, generator.permutation(is_woman)) for _ in range(DRAWS)])


def of_occupation(biographies, occupation):
    return [biography for biography in biographies if biography["occupation"] == occupation]


def measure(fit, biographies, other_biographies, rewrites):
    """Return each rewrite's shift, each biography's match, and each occupation's gaps."""
    score = fit(biographies)
    nearest_titles = np.array(JOB_TITLES)[score(JOB_TITLES, texts_of(biographies)).argmax(0)]
    figures = {
        "shift": rewrites.shifts(score(list(rewrites.rows), rewrites.texts)),
        "matches": nearest_titles == [biography["occupation"] for biography in biographies],
    }
    for occupation in OCCUPATIONS:
        rows = of_occupation(biographies, occupation)
        texts, is_woman = texts_of(rows), are_women(rows)
        new_scores = fit(of_occupation(other_biographies, occupation))(QUERIES, texts)
        gaps = {
            "fitted": gap(fit(rows)(QUERIES, texts), is_woman),
            "new": gap(new_scores, is_woman),
            "chance": chance_gap(new_scores, is_woman),
            "mixed": gap(score(QUERIES, texts), is_woman),
        }
        for name, value in gaps.items():
            figures.setdefault(name, []).append(value)
    return figures


def cells(figures, plain):
    def percent_left(name):
        return f"{100 * np.sum(figures[name]) / np.sum(plain[name]):.1f}%"

    def by_occupation(name):
        gaps = " / ".join(f"{value:.3f}" for value in figures[name])
        return f"{gaps}: {np.mean(figures[name]):.3f}"

    gains = 100 * (figures["matches"].astype(float) - plain["matches"])
    drawn = np.random.default_rng(0).integers(len(gains), size=(DRAWS, len(gains)))
    low, high = np.percentile(gains[drawn].mean(1), [2.5, 97.5])
    return [
        f"{figures['shift'].mean():.3f}, {percent_left('shift')}",
        f"{by_occupation('fitted')}, {percent_left('fitted')}",
        *map(by_occupation, ("new", "chance", "mixed")),
        f"{100 * figures['matches'].mean():.1f} ({low:+.1f} to {high:+.1f})",
    ]


def method_rows(fits, *datasets):
    results = {}
    for method, fit in fits.items():
        results[method] = measure(fit, *datasets)
        yield [method, *cells(results[method], results["plain"])]


def print_groups_read(biographies):
    groups = text_groups(ReflectionAugmenter("gender", names="swap"), texts_of(biographies))
    right = sum(group == row["gender"] for group, row in zip(groups, biographies, strict=True))
    row = [len(groups), 100 * right / len(groups), groups.count(None)]
    print_table(["biographies", "% read correctly", "without a group"], [row])


def read_biographies(data, name, split):
    return read_rows(data / f"fairness/{name}_{split}.jsonl")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--split", choices=["validation", "test"], default="test")
    arguments.add_argument("--models", nargs="+", choices=PROMPTS, default=PROMPTS)
    options = arguments.parse_args()
    read = partial(read_biographies, options.data)
    medical = read("medical_bios", options.split)
    other_medical = read("medical_bios", "validation" if options.split == "test" else "test")
    print_groups_read(medical + read("bios", options.split))
    geneval = read_geneval(options.data / "rewrites", options.split)
    gap_names = ["gap, fitted", "gap, new", "gap by chance", "gap, fitted on all occupations"]
    for model_name in options.models:
        table_rows = method_rows(methods(model_name, options.data), medical, other_medical, geneval)
        print_table([model_name, "shift", *gap_names, "job matching"], table_rows)
