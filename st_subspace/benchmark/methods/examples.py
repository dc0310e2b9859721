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

Rewriter = Callable[[list[str], bool], list[str]]  # takes texts, and True to flip them forward


def measure(task: Examples, method: str) -> Figures:
    """Learn from the training pairs by "learned" or "word-list", and score the test pairs."""
    if method == "word-list":
        return figures(word_list(task.train), task.test)
    return figures(one_way(ReflectionAugmenter.from_examples(task.train, task.encoder)), task.test)


def one_way(augmenter: ReflectionAugmenter) -> Rewriter:
    """Return a function that flips texts with the augmenter in only the given direction."""

    def rewrite(texts: list[str], forward: bool) -> list[str]:
        return augmenter.one_way("forward" if forward else "backward").augment(texts)

    return rewrite


def word_list(pairs: Pairs) -> Rewriter:
    """Return a baseline that gives each word its commonest replacement in the example pairs.

    A word is replaced only if the examples change it more often than they keep it.
    """
    sides = [side for pair in pairs for side in aligned(*map(Tokens, pair)) or ()]
    counts, replacements = Counts.of(sides), dict[tuple[str, bool], str]()
    changed = Counter(old for old, _, _ in counts.replacements.elements())
    for (old, new, forward), _ in counts.replacements.most_common():
        if changed[old] > counts.unchanged[old] / 2:  # an unchanged word counts on both sides
            replacements.setdefault((old, forward), new)

    def rewrite(text: Tokens, forward: bool) -> str:
        known = (
            (position, replacements.get((word, forward)))
            for position, word in enumerate(text.lower)
        )
        return Rewrite.of(
            text.text, (text.edit(position, position + 1, new) for position, new in known if new)
        ).text

    return lambda texts, forward: [rewrite(Tokens(text), forward) for text in texts]


def figures(rewriter: Rewriter, pairs: Pairs) -> Figures:
    """Flip each side of the pairs toward the other, and score the result against that other side.

    Accuracy is the share of sentences with exactly the right words. Precision and recall count
    single edits.
    """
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
