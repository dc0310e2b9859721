"""Choose a model's options from unlabelled texts, or from scored pairs."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from scipy.stats import spearmanr
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Calibration, Encoded
from st_subspace.encoding.options import Options
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.geometry.tokens import Side
from st_subspace.geometry.whitening import whitening
from st_subspace.similarity.precision_recall import inverse_frequencies
from st_subspace.similarity.score import similarity
from st_subspace.texts import as_texts

_TEXTS_FOR_IDF = 100_000
_TEXTS_FOR_WHITENING = 1000
_TEXTS_TO_PROBE = 64
_MOST_PAIRS = 2000
_LEAST_PAIRS = 30
_IDF_POWER = 0.75
_BLEND = 0.5
_OUTER_LAYERS = (1, -1)
# In a short text, a tuned encoder's tokens agree with each other: their cosine is 0.45 or more in
# MiniLM, mpnet and e5, and 0.21 or less in BERT, RoBERTa and GPT-2.
_TUNED_AGREEMENT = 0.33
_PROBE_WORDS = 10
_IDF_POWERS = (0, 0.5, 1)
_SOFTNESSES = (0.0, 0.01, 0.05)
_BLENDS = (0.0, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Calibrator:
    """Chooses new options for an encoder, given its functions and its number of layers."""

    encode: Callable[[list[str], Options], list[Encoded]]
    token_ids: Callable[[list[str]], Iterable[Sequence[int]]]
    depth: int

    def from_texts(self, texts: Iterable[str], options: Options) -> Options:
        """Return options that are fitted to unlabelled texts.

        Every encoder gets a blend with cosine. One that was not tuned for sentence similarity also
        gets the mean of its first and last layers, whitening and IDF weights.
        """
        texts = sorted(set(filter(str.strip, as_texts(texts))))
        random.Random(0).shuffle(texts)
        if not texts:
            raise ValueError(
                "Calibration needs texts, ideally a thousand like those you will score."
            )
        options = replace(options, calibration=None, blend=_BLEND)
        if self._is_tuned(texts, options):
            return options
        if options.layers == (-1,) and self.depth > 1:
            options = replace(options, layers=_OUTER_LAYERS)
        weights = inverse_frequencies(self.token_ids(texts[:_TEXTS_FOR_IDF])) ** _IDF_POWER
        tokens = [text.tokens for text in self.encode(texts[:_TEXTS_FOR_WHITENING], options)]
        if not any(map(len, tokens)):
            raise ValueError("The model knows no word of these texts. Calibrate on others.")
        return replace(options, calibration=Calibration(*whitening(tokens), weights))

    def from_pairs(
        self, pairs: Iterable[Sequence[str]], labels: Iterable[float], options: Options
    ) -> Options:
        """Return the options whose scores have the best Spearman correlation with the labels."""
        rows, gold = [as_texts(pair, "texts") for pair in pairs], np.array(list(labels), float)
        if len(rows) != len(gold) or any(len(row) != 2 for row in rows):
            raise ValueError(
                f"With {len(gold)} labels, `texts` must be as many pairs of two texts."
            )
        if len(gold) < _LEAST_PAIRS or not np.isfinite(gold).all() or not np.ptp(gold):
            raise ValueError(f"Give {_LEAST_PAIRS} or more pairs, with finite labels that differ.")
        chosen = random.Random(0).sample(range(len(rows)), min(len(rows), _MOST_PAIRS))
        texts = [rows[row_number][side] for side in (0, 1) for row_number in chosen]
        idf = inverse_frequencies(self.token_ids(sorted({text for row in rows for text in row})))
        best, best_correlation = replace(options, calibration=None), -np.inf
        for base, tokens in self._encodings(texts, idf, best):
            sides = Side(tokens[: len(chosen)]), Side(tokens[len(chosen) :])
            for softness, blend in product(_SOFTNESSES, _BLENDS):
                trial = replace(base, softness=softness, blend=blend)
                scores = similarity(*sides, trial, pairwise=True).cpu()
                if (correlation := spearmanr(gold[chosen], scores).statistic) > best_correlation:
                    best, best_correlation = trial, correlation
        return best

    def _encodings(
        self, texts: list[str], idf: torch.Tensor, options: Options
    ) -> Iterator[tuple[Options, list[torch.Tensor]]]:
        """Yield the options and the tokens for each choice of layers, whitening and IDF."""
        choices = [options.layers, _OUTER_LAYERS] if self.depth > 1 else [options.layers]
        for layers in dict.fromkeys(choices):
            plain = replace(options, layers=layers)
            encoded = self.encode(texts, plain)
            tokens = [text.tokens for text in encoded]
            yield plain, tokens
            mean, whitener = whitening(tokens)
            for calibration in (Calibration(mean, whitener, idf**p) for p in _IDF_POWERS):
                calibrated = [calibration(text.tokens, text.ids) for text in encoded]
                yield replace(plain, calibration=calibration), calibrated

    def _is_tuned(self, texts: list[str], options: Options) -> bool:
        """Tell whether the encoder was tuned for similarity, by how alike a text's tokens are."""
        starts = (text[: 10 * _PROBE_WORDS] for text in texts[:_TEXTS_TO_PROBE])
        probe = [" ".join(start.split()[:_PROBE_WORDS]) for start in starts]
        if len(texts) < len(UNRELATED):
            probe += UNRELATED
        encoded = self.encode(probe, replace(options, layers=(-1,)))
        token_sets = [text.tokens for text in encoded if len(text.tokens) > 1]
        if not token_sets or not self.depth:
            return False
        spread, mean = torch.std_mean(torch.cat(token_sets), dim=0)
        agreements = []
        for tokens in token_sets:
            units, count = normalize((tokens - mean) / (spread + 1e-12)), len(tokens)
            agreements.append((units.sum(0).square().sum() - count) / (count * (count - 1)))
        return float(torch.stack(agreements).mean()) > _TUNED_AGREEMENT
