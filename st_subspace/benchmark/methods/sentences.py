"""The subspace score and its baselines, for pairs of encoded texts."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.benchmark.methods.store import TokenStore, words_of
from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.options import Options
from st_subspace.extras import require
from st_subspace.similarity.precision_recall import f1, pair_scores
from st_subspace.similarity.score import subspace_johnson, subspace_johnson_pairwise
from st_subspace.words.vectors import WordVectors

Texts = Sequence[Encoded]
Method = Callable[[TokenStore, Texts, Texts], Tensor]
SYMBOLIC = ("jaccard", "johnson")  # these compare sets of words, and use no vectors


def _tokens(texts: Texts) -> list[Tensor]:
    return [text.tokens for text in texts]


def _johnson(store: TokenStore, first: Texts, second: Texts) -> Tensor:
    """Return each pair's SubspaceJohnson score, with the model's options if it has any."""
    model = store.model
    score = (
        subspace_johnson_pairwise if isinstance(model, WordVectors) else model.similarity_pairwise
    )
    return score(_tokens(first), _tokens(second))


def _unweighted(_: TokenStore, first: Texts, second: Texts) -> Tensor:
    """Return each pair's SubspaceJohnson score with all tokens weighted equally."""
    return subspace_johnson_pairwise(_tokens(first), _tokens(second), weights="uniform")


def _each_pair(score: Callable[[Encoded, Encoded], Tensor | float], empty: float = 0.0) -> Method:
    """Turn a score of two texts into a method for lists. A pair with no tokens gets `empty`."""

    def method(store: TokenStore, first: Texts, second: Texts) -> Tensor:
        pairs = zip(first, second, strict=True)
        return torch.tensor(
            [float(score(a, b)) if len(a.tokens) and len(b.tokens) else empty for a, b in pairs]
        )

    return method


def _cosines(a: Encoded, b: Encoded) -> Tensor:
    """Return the cosine of every token of `a` with every token of `b`."""
    return normalize(a.tokens) @ normalize(b.tokens).T


def _dynamax(a: Encoded, b: Encoded) -> Tensor:
    """Return the DynaMax-Jaccard similarity (Zhelezniak et al. 2019)."""
    universe = torch.cat([a.tokens, b.tokens])
    x, y = ((text.tokens @ universe.T).amax(0).relu() for text in (a, b))
    return x.minimum(y).sum() / x.maximum(y).sum().clamp(min=1e-30)


def _transport(masses: Sequence[Tensor], costs: Tensor) -> float:
    """Return the optimal transport cost between two mass vectors, each scaled to sum to 1."""
    a, b = ((mass.double() / mass.double().sum()).numpy() for mass in masses)
    return float(require("ot", "eval").emd2(a, b, costs.double().numpy()))


def _wmd(a: Encoded, b: Encoded) -> float:
    """Return the negated word mover's distance (Kusner et al. 2015)."""
    masses = [torch.ones(len(text.tokens)) for text in (a, b)]
    return -_transport(masses, torch.cdist(a.tokens.double(), b.tokens.double()))


def _wrd(a: Encoded, b: Encoded) -> float:
    """Return 1 minus the word rotator's distance (Yokoi et al. 2020)."""
    return 1 - _transport([text.tokens.norm(dim=1) for text in (a, b)], 1 - _cosines(a, b))


def _bertscore(a: Encoded, b: Encoded) -> Tensor:
    """Return BERTScore's F1 (Zhang et al. 2020). Special tokens can match, but are not averaged."""
    cosines = _cosines(a, b)
    precision, recall = cosines.amax(1)[~a.special].mean(), cosines.amax(0)[~b.special].mean()
    return f1(precision, recall)


def _wmd_of_pairs(store: TokenStore, first: Texts, second: Texts) -> Tensor:
    """Return each pair's negated WMD. A pair with an empty text gets the lowest score."""
    scores = _each_pair(_wmd, empty=torch.nan)(store, first, second)
    return scores.nan_to_num(float(scores.nan_to_num(0).min()))


def _symbolic(formula: Callable[[int, int, int], float]) -> Method:
    """Make a method from a formula of three word counts: shared, in the first, in the second."""

    def method(store: TokenStore, first: Texts, second: Texts) -> Tensor:
        sets = (
            [set(words_of(text.text)) for text in pair] for pair in zip(first, second, strict=True)
        )
        return torch.tensor(
            [formula(len(a & b), len(a), len(b)) if a and b else 0.0 for a, b in sets]
        )

    return method


def _subspace_form(formula: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Method:
    """Make a method from a set formula of (overlap, first size, second size), using subspaces.

    A text's size is the sum of its tokens' norms. Each text's tokens are projected onto the other's
    span, and the overlap is the smaller of the two sums of projected norms.
    """

    def method(store: TokenStore, first: Texts, second: Texts) -> Tensor:
        sizes = torch.tensor(
            [[text.tokens.norm(dim=1).sum() for text in side] for side in (first, second)]
        )
        scores = pair_scores(first, second, Options(span_tokens=None))
        shared = (torch.stack([scores.precision, scores.recall]) * sizes).amin(0)
        return formula(shared, *sizes).nan_to_num()

    return method


def _cosine_of(vector: Callable[[Encoded], Tensor]) -> Method:
    """Make a method that takes the cosine between the `vector` of each text in a pair."""
    return _each_pair(lambda a, b: torch.cosine_similarity(vector(a), vector(b), dim=0))


def _rank(store: TokenStore, first: Texts, second: Texts) -> Tensor:
    """Return each pair's `rank` score. The texts are encoded again, since it cuts passages."""
    pairs = [(a.text, b.text) for a, b in zip(first, second, strict=True)]
    model = store.span_model()
    return torch.from_numpy(model.predict(pairs, prompt=store.prompt, batch_size=store.batch_size))


METHODS: dict[str, Method] = {
    "subspace-johnson": _johnson,
    "cosine": lambda _, a, b: torch.linalg.vecdot(_pooled(a), _pooled(b)),
    "precision": lambda store, a, b: pair_scores(a, b, store.options).precision,
    "recall": lambda store, a, b: pair_scores(a, b, store.options).recall,
    "f1": lambda store, a, b: pair_scores(a, b, store.options).f1,
    "rank": _rank,
    "mean-cosine": _cosine_of(lambda text: text.tokens.mean(0)),
    "cls-cosine": _cosine_of(lambda text: text.tokens[0]),
    "unweighted": _unweighted,
    "dynamax": _each_pair(_dynamax),
    "wmd": _wmd_of_pairs,
    "wrd": _each_pair(_wrd),
    "bertscore": _each_pair(_bertscore),
    "maxsim": _each_pair(lambda a, b: _cosines(a, b).amax(1).mean()),
    "jaccard": _symbolic(lambda shared, a, b: shared / (a + b - shared)),
    "johnson": _symbolic(lambda shared, a, b: shared / a + shared / b),
    "subspace-jaccard": _subspace_form(lambda shared, a, b: shared / (a + b - shared)),
    "subspace-dice": _subspace_form(lambda shared, a, b: 2 * shared / (a + b)),
    "subspace-simpson": _subspace_form(lambda shared, a, b: shared / a.minimum(b)),
}


def stored_bytes(method: str, store: TokenStore, texts: Texts) -> int:
    """Return the total bytes that the method must store to score these texts later."""
    if method in SYMBOLIC:
        return sum(len(text.text.encode()) for text in texts)
    if method == "rank":
        spans = store.span_model().encode_spans(text.text for text in texts)
        return sum(map(len, spans.to_bytes()))
    if method == "cosine":
        return sum(text.pooled.nbytes for text in texts)
    rows = 1 if method in ("mean-cosine", "cls-cosine") else None
    return sum(text.tokens[:rows].nbytes for text in texts)


def _pooled(texts: Texts) -> Tensor:
    """Return the texts' pooled vectors at unit length."""
    return normalize(torch.stack([text.pooled for text in texts]))


def _maxsim(queries: Texts, documents: Texts) -> Tensor:
    """Return (queries, documents) MaxSim: the mean of each query token's best cosine."""
    query_tokens = normalize(torch.cat(_tokens(queries))).T
    lengths = torch.tensor([len(query.tokens) for query in queries])
    query_of_token = torch.arange(len(queries)).repeat_interleave(lengths)
    sums = torch.zeros(len(documents), len(queries))
    for row, tokens in zip(sums, _tokens(documents), strict=True):
        if len(tokens):
            row.index_add_(0, query_of_token, (normalize(tokens) @ query_tokens).amax(0))
    return (sums / lengths.clamp(min=1)).T


def score_matrix(method: str, store: TokenStore, first: Texts, second: Texts) -> Tensor:
    """Return the method's score of every text in `first` against every text in `second`."""
    if method == "subspace-johnson":
        score = subspace_johnson if isinstance(store.model, WordVectors) else store.model.similarity
        return score(_tokens(first), _tokens(second))
    if method == "rank":
        queries = [text for text in first for _ in second]
        return _rank(store, queries, list(second) * len(first)).view(len(first), len(second))
    if method == "cosine":
        return _pooled(first) @ _pooled(second).T
    if method == "maxsim":
        return _maxsim(first, second)
    return torch.stack([METHODS[method](store, [text] * len(second), second) for text in first])
