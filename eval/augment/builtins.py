"""Make the mirrors' pairs that the built-in augmenters ship, from their seeds.

After a run, read the new pairs, and put corrections in the `blocked` and `added` lists.
"""

import argparse
from collections import Counter

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from eval.common import BERT, print_table
from st_subspace import Reflector, WordVectors
from st_subspace.augment.text.lookup import (
    BUILTIN_FOLDER,
    BUILTINS,
    builtin_lists,
    builtin_table,
    listed_pairs,
)
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

MIRRORED = [name for name in BUILTINS if (BUILTIN_FOLDER / f"{name}.tsv").exists()]
FRAMES = {
    "JJ": ["it is neither {} nor [MASK].", "is it {} or [MASK]?"],
    "VB": ["they neither {} nor [MASK].", "will they {} or [MASK]?"],
}


def mutual(reflector, words, least):
    """Pairs whose words the mirror turns into each other."""
    counterparts = dict(zip(words, reflector.counterparts(words), strict=True))
    missing = sorted({c.word for c in counterparts.values() if c} - counterparts.keys())
    counterparts.update(zip(missing, reflector.counterparts(missing), strict=True))
    for word, there in counterparts.items():
        back = there and there.source == "mirror" and counterparts.get(there.word)
        if back and back.word == word and max(there.confidence, back.confidence) >= least:
            pair = (word, there.word) if there.forward else (there.word, word)
            yield *pair, (there.confidence + back.confidence) / 2


def gender(reflector):
    return (pair for pair in reflector.report(250).new_pairs if pair[2] >= 0.3)


def capital(reflector):
    return mutual(reflector, [word for word in reflector.vectors.words if word[0].isupper()], 0.2)


def number(reflector):
    """The dictionary drops verbs, and plurals too rare beside their singular to be safe."""
    vectors = reflector.vectors
    nouns = [w for w in vectors.words[:25_000] if w.islower() and w in lemmas(w).get("NOUN", ())]
    for noun, plural in zip(nouns, reflector.counterparts(nouns), strict=True):
        if plural and plural.source == "mirror" and plural.word in forms(noun).get("NNS", ()):
            singular_commonness, plural_commonness = vectors.commonness[
                [vectors.row(noun), vectors.row(plural.word)]
            ]
            if singular_commonness - plural_commonness < 1.5 and usual_tags().get(
                noun, "NN"
            ).startswith(("NN", "VB")):
                yield noun, plural.word, plural.confidence


@torch.no_grad()
def antonym(reflector):
    """A masked language model judges the mirror's candidates, in frames that need an opposite."""
    model, tokenizer = (
        AutoModelForMaskedLM.from_pretrained(BERT),
        AutoTokenizer.from_pretrained(BERT),
    )
    pieces = tokenizer.get_vocab()
    for tag, frames in FRAMES.items():
        common = (word for word in reflector.vectors.words[:9000] if word in pieces)
        words = [
            w
            for w in common
            if tag in forms(w) and usual_tags().get(w) in (tag, "VBP" if tag == "VB" else tag)
        ]
        ids, fit = [pieces[word] for word in words], torch.zeros(len(words), len(words))
        for frame in frames:
            for start in range(0, len(words), 64):
                texts = [frame.format(word) for word in words[start : start + 64]]
                inputs = tokenizer(texts, return_tensors="pt")
                hidden = model.bert(**inputs)[0][inputs["input_ids"] == tokenizer.mask_token_id]
                fit[start : start + 64] += model.cls(hidden)[:, ids].softmax(1) / len(frames)
        fit, index_of, mark = (
            (fit * fit.T).sqrt(),
            {w: n for n, w in enumerate(words)},
            "to " * (tag == "VB"),
        )
        for word in words:
            candidates = [c for c in reflector.alternatives(word, 32) if c.word in index_of]
            scores = [
                (float(fit[index_of[word], index_of[c.word]]) * c.confidence**0.5) ** 0.5
                for c in candidates
            ]
            if candidates and max(scores) > 0.09:
                best = candidates[scores.index(max(scores))]
                pair = (word, best.word) if best.forward else (best.word, word)
                yield mark + pair[0], mark + pair[1], max(scores)


def build(name, vectors):
    seeds = [(a, b) for a, _, b in listed_pairs(builtin_lists(name)["seeds"])]
    reflector = Reflector.fit(
        [[word.removeprefix("to ") for word in pair] for pair in seeds], vectors
    )
    taken, lines = {word for pair in seeds for word in pair}, []
    propose = {"gender": gender, "number": number, "antonym": antonym, "capital": capital}[name]
    for first, second, confidence in sorted(propose(reflector), key=lambda pair: -pair[2]):
        if taken.isdisjoint((first, second)):
            taken |= {first, second}
            lines.append(f"{first}\t{second}\t{confidence:.2f}\n")
    (BUILTIN_FOLDER / f"{name}.tsv").write_text("".join(sorted(lines)), "utf-8")


def counts(name):
    lists = builtin_lists(name)
    pairs = {(frozenset(entry[:2]), entry.source) for entry in builtin_table(name).entries.values()}
    used = Counter(source for _, source in pairs)["mirror"]
    proposed = len((BUILTIN_FOLDER / f"{name}.tsv").read_text("utf-8").splitlines())
    return name, len(lists["seeds"].split()), used, len(lists["added"].split()), proposed - used


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("names", nargs="*", help="the built-ins to make again")
    for name in arguments.parse_args().names:
        build(name, WordVectors.from_model())
    print_table(["built-in", "seeds", "mirror", "added", "blocked"], map(counts, MIRRORED))
