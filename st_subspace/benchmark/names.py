"""The names of tasks and methods, which the command checks before it imports torch."""

from collections.abc import Sequence

ENCODER_METHODS = tuple(
    """subspace-johnson cosine precision recall f1 rank mean-cosine cls-cosine unweighted dynamax
    wmd wrd bertscore maxsim jaccard johnson subspace-jaccard subspace-dice subspace-simpson
    """.split()
)
CROSS_ENCODER = "cross-encoder"  # alone, or followed by a colon and a model
PAIR_METHODS = (*ENCODER_METHODS, "bm25", CROSS_ENCODER)
SEARCH_METHODS = (*PAIR_METHODS, "blend", "mmr", "select")
EXCERPT_METHODS = ("select", "passages", "cosine", "blend", CROSS_ENCODER)
SHIFT_METHODS = ("cosine", "symmetric", "rank", "symmetric-rank")
EXAMPLE_METHODS = ("learned", "word-list")
EXAMPLE_LANGUAGES = {"GenEvalSpanish": "es", "GenEvalGerman": "de", "GenEvalFrench": "fr"}
STS7 = ("STS12", "STS13", "STS14", "STS15", "STS16", "STSBenchmark", "SICK-R")
_TRANSFER = tuple(
    """gated single parameterized shared mlp transe diff diff+ diff- mean-diff mean-diff+
    mean-diff-""".split()
)
_EXPANSION = ("typical", "mean", "soft-membership", "fuzzy-set", "nearest-word", "random")
WORD_METHODS = {
    **dict.fromkeys(("MaleFemale", "SingularPlural", "CapitalCountry", "Antonym"), _TRANSFER),
    **dict.fromkeys(("ConceptSets", "ConceptSetsUnion", "ConceptSetsIntersection"), _EXPANSION),
}


def cross_encoder_of(method: str) -> str | None:
    """Return the model that a method such as "cross-encoder:NAME" uses, or else None."""
    kind, _, model = method.partition(":")
    return (model or "cross-encoder/ms-marco-MiniLM-L6-v2") if kind == CROSS_ENCODER else None


def is_among(method: str, methods: Sequence[str]) -> bool:
    """Return whether the method is listed, counting "cross-encoder:NAME" as "cross-encoder"."""
    return (CROSS_ENCODER if cross_encoder_of(method) else method) in methods
