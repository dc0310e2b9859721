"""Learn an attribute from sentence pairs, and compare its rewrites with people's."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from st_subspace.augment.augmenter import ReflectionAugmenter
from st_subspace.augment.learned.alignment import Replacement, aligned
from st_subspace.augment.learned.lexicon import Counts
from st_subspace.augment.text.edits import Rewrite
from st_subspace.augment.text.tokens import Tokens
from st_subspace.benchmark.data.examples import Examples, Pairs
from st_subspace.benchmark.report import Figures

Rewriter = Callable[[list[str], bool], list[str]]  # of texts, and whether to flip them forward


def measure(task: Examples, method: str) -> Figures:
    if method == "word-list":
        return figures(word_list(task.train), task.test)
    return figures(one_way(ReflectionAugmenter.from_examples(task.train, task.encoder)), task.test)


def one_way(augmenter: ReflectionAugmenter) -> Rewriter:
    return lambda texts, forward: augmenter.one_way("forward" if forward else "backward").augment(
        texts
    )


def word_list(pairs: Pairs) -> Rewriter:
    """Give each word that the examples mostly change its commonest replacement there."""
    sides = [side for pair in pairs for side in aligned(*map(Tokens, pair)) or ()]
    counts, listed = Counts.of(sides), dict[tuple[str, bool], str]()
    changed = Counter(old for old, _, _ in counts.replacements.elements())
    for (old, new, forward), _ in counts.replacements.most_common():
        if changed[old] > counts.unchanged[old] / 2:  # an unchanged word counts on both sides
            listed.setdefault((old, forward), new)

    def rewrite(text: Tokens, forward: bool) -> str:
        known = ((n, listed.get((word, forward))) for n, word in enumerate(text.lower))
        return Rewrite.of(text.text, (text.edit(n, n + 1, new) for n, new in known if new)).text

    return lambda texts, forward: [rewrite(Tokens(text), forward) for text in texts]


def figures(rewriter: Rewriter, pairs: Pairs) -> Figures:
    """Flip each side toward the other. A sentence is right if it has people's very words."""
    firsts, seconds = map(list, zip(*pairs, strict=True))
    ours = rewriter(firsts, True) + rewriter(seconds, False)
    originals, wanted = firsts + seconds, seconds + firsts
    right = sum(_words(text) == _words(other) for text, other in zip(ours, wanted, strict=True))
    made, needed = _edits(originals, ours), _edits(originals, wanted)
    return {
        "main_score": right / len(ours),
        "accuracy": right / len(ours),
        "precision": len(made & needed) / max(1, len(made)),
        "recall": len(made & needed) / max(1, len(needed)),
        "pairs": len(pairs),
    }


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _edits(originals: Sequence[str], rewrites: Sequence[str]) -> set[tuple[int, int, Replacement]]:
    """Return each replacement, with the number of its text and the position of its word."""
    edits = set()
    for number, pair in enumerate(zip(originals, rewrites, strict=True)):
        if sides := aligned(*map(Tokens, pair)):
            edits |= {(number, *item) for item in sides[0].replacements.items()}
    return edits
