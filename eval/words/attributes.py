"""The default Reflector on the test splits and on other attributes, and its speed."""

import time
import warnings

from eval.common import parser, print_table, race, read_rows
from eval.words.labelled_pairs import NATIONALITY, NEITHER, TENSE
from st_subspace import Reflector, WordVectors
from st_subspace.words.vocabulary import word_key

TESTS = {
    "male-female": ["test"],
    "singular-plural": ["test"],
    "capital-country": ["test"],
    "antonym": ["test_unseen", "test"],
}


def rows(folder, *splits):
    return [(r["word"], r["targets"]) for s in splits for r in read_rows(folder / f"{s}.jsonl")]


def invariants(folder, *splits):
    return [w for s in splits for w in (folder / f"invariant_{s}.txt").read_text("utf-8").split()]


def accuracy(reflector, examples):
    answers = reflector.transfer([word for word, _ in examples])
    right = (word_key(a) in map(word_key, t) for a, (_, t) in zip(answers, examples, strict=True))
    return 100 * sum(right) / len(examples)


def quality(reflector, examples, stay, stability):
    reflector.stability = stability
    return (
        f"{accuracy(reflector, examples):.1f} / {accuracy(reflector, [(w, [w]) for w in stay]):.1f}"
    )


def test_rows(data, vectors):
    for name, splits in TESTS.items():
        folder = data / "attributes" / name
        pairs, stay = rows(folder, "train", "validation"), invariants(folder, "test")
        with_invariants = Reflector.fit(pairs, vectors, invariants(folder, "train", "validation"))
        sampled = Reflector.fit(pairs, vectors)
        for split in splits:
            examples = rows(folder, split)
            settings = (with_invariants, 0.995), (with_invariants, 0.999), (sampled, 0.995)
            cells = [quality(reflector, examples, stay, value) for reflector, value in settings]
            with_invariants.stability = 0
            yield f"{name}, `{split}`", *cells, f"{accuracy(with_invariants, examples):.1f}"
    for name, pairs in (("tense", TENSE), ("nationality", NATIONALITY)):
        reflector = Reflector.fit(pairs[:20], vectors)
        examples = [(a, [b]) for pair in pairs[20:] for a, b in (pair, pair[::-1])]
        cell, reflector.stability = quality(reflector, examples, NEITHER, 0.995), 0
        yield f"{name}, from 20 pairs", "", "", cell, f"{accuracy(reflector, examples):.1f}"


def speed(data, vectors):
    pairs = rows(data / "attributes/singular-plural", "train", "validation")[:200]
    start = time.perf_counter()
    reflector = Reflector.fit(pairs, vectors)
    print(f"a fit on {len(reflector.pairs)} pairs: {time.perf_counter() - start:.1f} s")
    seconds = race(
        {
            "flip": lambda: reflector.transfer(vectors.words),
            "bare": lambda: [(part @ vectors.matrix.T).max() for part in vectors.matrix.split(512)],
        },
        rounds=1,
        warm_up=False,
    )
    print(
        f"flipping {len(vectors)} words ÷ the bare product: {seconds['flip'] / seconds['bare']:.2f}"
    )


if __name__ == "__main__":
    data, vectors = parser(__doc__).parse_args().data, WordVectors.from_model()
    warnings.filterwarnings("ignore", "Skipped")
    header = ["attribute", "default", "`stability=0.999`", "no invariant words given", "no gate"]
    print_table(header, test_rows(data, vectors))
    speed(data, vectors)
