"""The rows that a user reviews: their own pairs, and then the mirror's."""

from functools import partial

from st_subspace.files.proposals import Proposal
from st_subspace.reflection import decoding, trust
from st_subspace.reflection.report import new_pairs
from st_subspace.reflection.saving import Saved


def propose(saved: Saved, top_k: int) -> list[Proposal]:
    """`keep` says whether a pair flips in text as things stand, in at least one direction."""
    if top_k < 0:
        raise ValueError(f"top_k must be 0 or more, not {top_k}.")
    fitted, corrections, stability, least = saved
    listed = dict.fromkeys(corrections.pinned[::-1] + fitted.pairs)
    rows = [Proposal(*pair, 1.0, "user", corrections.allows(*pair)) for pair in listed]
    found = new_pairs(fitted, corrections, stability, top_k)
    words = [word for pair in found for word in pair[:2]]
    ask = partial(decoding.counterparts, fitted, corrections, stability=stability, listed=True)
    answers = trust.tested(fitted, words, ask) if least else ask(words)
    sure = {
        (word, one.word)
        for word, one in zip(words, answers, strict=True)
        if one and one.confidence >= least and not corrections.reviewed
    }
    return rows + [
        Proposal(a, b, confidence, "mirror", not sure.isdisjoint([(a, b), (b, a)]))
        for a, b, confidence in found
    ]
