"""Choose a model's settings from unlabelled texts, or from scored pairs."""

import random
from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoders import token_ids
from st_subspace.geometry.johnson import mean_cosines, subspace_johnson_pairwise
from st_subspace.sentences.calibration import Calibration, inverse_frequencies
from st_subspace.sentences.scoring import UNRELATED
from st_subspace.texts import as_texts

if TYPE_CHECKING:
    from st_subspace.sentences.model import SubspaceJohnson

_TEXTS_FOR_IDF, _TEXTS_FOR_WHITENING, _TEXTS_TO_PROBE, _PAIRS = 100_000, 1000, 64, 2000
_LEAST_PAIRS = 30
_IDF_POWER, _BLEND = 0.75, 0.5
# In a short text, a tuned encoder's tokens agree with each other: their cosine is 0.45 or more in
# MiniLM, mpnet and e5, and 0.21 or less in BERT, RoBERTa and GPT-2.
_TUNED_AGREEMENT = 0.33
_PROBE_WORDS = 10


def settings_from_texts(
    model: "SubspaceJohnson", texts: list[str], **options: Any
) -> dict[str, Any]:
    """`model` is an uncalibrated copy, which this may change."""
    texts = sorted(set(filter(str.strip, texts)))
    random.Random(0).shuffle(texts)
    if not texts:
        raise ValueError("Calibration needs texts, ideally a thousand like those you will score.")
    if _is_tuned(model, texts, options):
        return {"calibration": None, "layers": model.layers, "blend": _BLEND}
    if model.layers == (-1,) and model.depth > 1:
        model.layers = (1, -1)
    tokens = model.encode(texts[:_TEXTS_FOR_WHITENING], convert_to_numpy=False, **options)
    if not any(map(len, tokens)):
        raise ValueError("The model knows no word of these texts. Calibrate on others.")
    weights = inverse_frequencies(token_ids(model[0], texts[:_TEXTS_FOR_IDF])) ** _IDF_POWER
    return {
        "calibration": Calibration.fit(tokens, weights),
        "layers": model.layers,
        "blend": _BLEND,
    }


def _is_tuned(model: "SubspaceJohnson", texts: list[str], options: dict[str, Any]) -> bool:
    words = (text[: 10 * _PROBE_WORDS].split()[:_PROBE_WORDS] for text in texts[:_TEXTS_TO_PROBE])
    probe = [" ".join(text) for text in words] + UNRELATED * (len(texts) < len(UNRELATED))
    layers, model.layers = model.layers, -1
    encoded = [t for t in model.encode(probe, convert_to_numpy=False, **options) if len(t) > 1]
    model.layers = layers
    if not encoded or not model.depth:
        return False
    spread, mean = torch.std_mean(torch.cat(encoded), dim=0)
    units = [normalize((tokens - mean) / (spread + 1e-12)) for tokens in encoded]
    agreement = [(u.sum(0).square().sum() - len(u)) / (len(u) * (len(u) - 1)) for u in units]
    return float(torch.stack(agreement).mean()) > _TUNED_AGREEMENT


def settings_from_pairs(
    model: "SubspaceJohnson",
    pairs: Iterable[Sequence[str]],
    labels: Iterable[float],
    **options: Any,
) -> dict[str, Any]:
    """The settings whose scores have the best Spearman correlation with the labels."""
    rows, gold = [as_texts(pair, "texts") for pair in pairs], np.array(list(labels), dtype=float)
    if len(rows) != len(gold) or any(len(row) != 2 for row in rows):
        raise ValueError(f"With {len(gold)} labels, `texts` must be as many pairs of two texts.")
    if len(gold) < _LEAST_PAIRS or not np.isfinite(gold).all() or not np.ptp(gold):
        raise ValueError(f"Give {_LEAST_PAIRS} or more pairs, with finite labels that differ.")
    chosen = random.Random(0).sample(range(len(rows)), min(len(rows), _PAIRS))
    texts, gold = [rows[n][side] for side in (0, 1) for n in chosen], gold[chosen]
    idf = inverse_frequencies(token_ids(model[0], sorted({text for row in rows for text in row})))
    best: tuple[float, dict[str, Any]] = (-np.inf, {})
    for layers in dict.fromkeys([model.layers, (1, -1) if model.depth > 1 else model.layers]):
        model.layers = layers
        read = model.read(texts, **options)
        whitening = Calibration.fit([text.tokens for text in read], idf)
        for calibration in (None, *(whitening._replace(weights=idf**p) for p in (0, 0.5, 1))):
            tokens = [calibration(t.tokens, t.ids) if calibration else t.tokens for t in read]
            sides: tuple[list[Tensor], list[Tensor]] = tokens[: len(gold)], tokens[len(gold) :]
            spans = {
                s: subspace_johnson_pairwise(*sides, weights=model.weights, softness=s)
                for s in (0.0, 0.01, 0.05)
            }
            cosines = mean_cosines(*sides)
            for softness, blend in product(spans, (0.0, 0.25, 0.5, 0.75)):
                found = spearmanr(gold, spans[softness].lerp(2 * cosines, blend).cpu()).statistic
                if found > best[0]:
                    best = (
                        found,
                        {
                            "calibration": calibration,
                            "layers": layers,
                            "softness": softness,
                            "blend": blend,
                        },
                    )
    return best[1]
