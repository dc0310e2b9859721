"""A small network that chooses, for each word, between staying and its options."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from st_subspace.augment.learned.lexicon import EVIDENCE, Option
from st_subspace.geometry.seeding import seeded

_HIDDEN_SIZE = 128
_NEIGHBOURS = 2  # how many neighbours on each side a word sees
_DROPOUT = 0.3
_EPOCHS = 6
_MIN_STEPS = 300
_BATCH_SIZE = 16
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1

# A word's training label is the index of its correct option, or else:
STAYS = -1  # the word is unchanged
UNKNOWN = -2  # the word is left out of the loss


class Window(NamedTuple):
    """The head's input: the vectors of consecutive words, and their possible replacements.

    `positions` gives each option's word, counted from the start of the window.
    """

    features: Tensor  # (words, width)
    positions: Tensor  # (options,), and so are `rules` and `forward`
    rules: Tensor
    forward: Tensor
    evidence: Tensor  # (options, EVIDENCE)

    @classmethod
    def of(cls, features: Tensor, options: Sequence[Option], first_word: int) -> "Window":
        """Pack a window's options into tensors. `first_word` is its start in the text."""
        rows = [
            (option.position - first_word, option.rule, option.replacement.forward)
            for option in options
        ]
        numbers = torch.from_numpy(np.array(rows, np.int64).reshape(-1, 3))
        evidence = np.array([option.evidence for option in options], np.float32).reshape(
            -1, EVIDENCE
        )
        return cls(
            features, numbers[:, 0], numbers[:, 1], numbers[:, 2], torch.from_numpy(evidence)
        )


class Head(nn.Module):
    """Scores each word's possible replacements against leaving the word unchanged."""

    def __init__(self, width: int, rules: int, size: int) -> None:
        super().__init__()
        self.word = nn.Linear(width, size)
        self.dropout = nn.Dropout(_DROPOUT)
        # Words that agree with each other, such as an article and its noun, must change together.
        self.neighbours = nn.Conv1d(size, size, 2 * _NEIGHBOURS + 1, padding=_NEIGHBOURS)
        self.rules = nn.Parameter(torch.zeros(rules, size))
        self.directions = nn.Parameter(torch.zeros(2, size))
        self.evidence = nn.Sequential(nn.Linear(EVIDENCE, 32), nn.GELU(), nn.Linear(32, 1))

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "Head":
        """Rebuild a frozen head from its state dict."""
        with torch.device("meta"):  # skips initialisation, which would advance the user's RNG
            head = cls(weights["word.weight"].shape[1], *weights["rules"].shape)
        head.load_state_dict(weights, assign=True)
        return head.eval().requires_grad_(False)

    def forward(self, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of all options, and of each word staying."""
        sizes = [len(window.features) for window in windows]
        starts = np.cumsum([0, *sizes[:-1]]).tolist()
        features, _, rules, forward, evidence = map(torch.cat, zip(*windows, strict=True))
        words = torch.cat(
            [window.positions + start for window, start in zip(windows, starts, strict=True)]
        )
        hidden = self.dropout(gelu(self.word(features.float())))
        # All windows are convolved as a single sequence. Rows of zeros between them keep a word
        # from seeing the words of another window.
        window_numbers = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
        spaced = torch.arange(len(hidden)) + _NEIGHBOURS * window_numbers
        sequence = hidden.new_zeros(len(hidden) + _NEIGHBOURS * len(sizes), hidden.shape[1])
        sequence = sequence.index_copy(0, spaced, hidden)
        hidden = hidden + self.dropout(gelu(self.neighbours(sequence.T).T[spaced]))
        scores = (hidden[words] * (self.rules[rules] + self.directions[forward])).sum(1)
        scores = (scores + self.evidence(evidence)[:, 0]).clamp(max=60)  # `exp` must not overflow
        # A softmax for each word, over its options and staying, which has the fixed score 0.
        totals = torch.ones(len(hidden)).index_add(0, words, scores.exp()).log()
        return scores - totals[words], -totals


def trained(windows: Sequence[Window], labels: Sequence[Tensor], rules: int, seed: int) -> Head:
    """Train a head on windows of words, and return it frozen.

    `labels` has `STAYS`, `UNKNOWN` or the index of the correct option for each word. `rules` is the
    number of rules in the lexicon.
    """
    steps = max(_MIN_STEPS, _EPOCHS * len(windows) // _BATCH_SIZE)
    with seeded(seed), torch.enable_grad():
        head = Head(windows[0].features.shape[1], rules, _HIDDEN_SIZE)
        optimiser = torch.optim.AdamW(
            head.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, steps, pct_start=0.1
        )
        epochs = math.ceil(steps * _BATCH_SIZE / len(windows))
        order = torch.cat([torch.randperm(len(windows)) for _ in range(epochs)])
        for rows in order.split(_BATCH_SIZE)[:steps]:
            batch = [windows[row] for row in rows]
            option_log_probs, stay_log_probs = head(batch)
            option_offsets = np.cumsum([0, *(len(window.rules) for window in batch[:-1])]).tolist()
            chosen = [
                labels[row][labels[row] >= 0] + offset
                for row, offset in zip(rows, option_offsets, strict=True)
            ]
            stays = torch.cat([labels[row] for row in rows]) == STAYS
            loss = -(option_log_probs[torch.cat(chosen)].sum() + stay_log_probs[stays].sum()) / len(
                batch
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return head.eval().requires_grad_(False)
