"""A masked language model picks the opposite that fits a word's sense, or refuses them all."""

from collections.abc import Sequence

from st_subspace.augment.choices import Answer, Blank, Choice, Doubt, blank
from st_subspace.augment.edits import Change
from st_subspace.augment.tokens import Tokens

# All in nats.
_SAFE_LIMIT, _LIMIT = 7.5, 6.0  # on the whole misfit: for a word with one main sense, and others
_SLOT_LIMIT = 7.0  # on how much less likely the new word is than the old
_NEIGHBOUR_LIMIT = 3.5  # on how much less likely it makes the word beside it


def fittest(
    tokens: Tokens, start: int, stop: int, changes: Sequence[Change], is_safe: bool
) -> Doubt:
    """Three things count against an opposite.

    It is less likely than the old word in its place. It is unlikely in "hard or ___", said in
    that place, which shows another sense. Or it makes a neighbour unlikely, which shows an idiom.
    """
    text, limit = tokens.text, _SAFE_LIMIT if is_safe else _LIMIT
    first, last, old, _, _ = changes[0].edits[0]
    words = tuple(change.edits[0].new for change in changes)
    slot = blank(text, first, last, [old])
    contrast = Blank(f"{slot.before}{old} or ", slot.after, tuple(map(str.lower, words)))
    slots = [blank(text, first, last, [c.edits[0].new], c.edits) for c in changes]

    def choose(answers: list[Answer]) -> Choice:
        contrasts, (before,), *after = answers
        # Half weight, since the facts of a sentence count against a right opposite too.
        misfits = {
            n: max(before - new, 0) / 2 - contrasts[n]
            for n, (new,) in enumerate(after)
            if before - new <= _SLOT_LIMIT and -contrasts[n] <= limit
        }
        if not misfits:
            return None
        best = min(misfits, key=lambda n: misfits[n] - after[n][0])
        room = min(limit - misfits[best], _NEIGHBOUR_LIMIT)
        return _unless_idiom(tokens, (start - 1, stop), changes[best], room) if room > 0 else None

    return Doubt([contrast, slot, *slots], choose)


def _unless_idiom(tokens: Tokens, neighbours: Sequence[int], change: Change, room: float) -> Choice:
    edited = {edit.start for edit in change.edits}
    places = [n for n in neighbours if tokens[n].isalpha() and tokens.start(n) not in edited]
    blanks = [
        blank(tokens.text, tokens.start(n), tokens.end(n), [tokens.written(n)], edits)
        for n in places
        for edits in ((), change.edits)
    ]

    def settle(answers: list[Answer]) -> Change | None:
        pairs = zip(answers[::2], answers[1::2], strict=True)
        return change if all(old[0] - new[0] <= room for old, new in pairs) else None

    return Doubt(blanks, settle) if blanks else change
