"""A small network that chooses, for each word, between staying and its options."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from st_subspace.augment.learned.lexicon import EVIDENCE, Option
from st_subspace.geometry.seeding import seeded

HIDDEN, REACH, DROPOUT = 128, 2, 0.3  # `REACH` is how many neighbours on each side a word sees
EPOCHS, LEAST_STEPS, WINDOWS_AT_ONCE, LEARNING_RATE, WEIGHT_DECAY = 6, 300, 16, 4e-3, 0.1
STAYS, UNKNOWN = -1, -2  # a word's label, unless it is the number of one of the options


class Window(NamedTuple):
    """Neighbouring words. An option's `positions` count within the window."""

    features: Tensor  # (words, width)
    positions: Tensor  # (options,), and so are `rules` and `forward`
    rules: Tensor
    forward: Tensor
    evidence: Tensor  # (options, EVIDENCE)

    @classmethod
    def of(cls, features: Tensor, options: Sequence[Option], first_word: int) -> "Window":
        rows = [(one.position - first_word, one.rule, one.replacement.forward) for one in options]
        numbers = torch.from_numpy(np.array(rows, np.int64).reshape(-1, 3))
        evidence = np.array([one.evidence for one in options], np.float32).reshape(-1, EVIDENCE)
        return cls(
            features, numbers[:, 0], numbers[:, 1], numbers[:, 2], torch.from_numpy(evidence)
        )


class Head(nn.Module):
    def __init__(self, width: int, rules: int, size: int) -> None:
        super().__init__()
        self.word, self.dropout = nn.Linear(width, size), nn.Dropout(DROPOUT)
        # Words that agree with each other, such as an article and its noun, must change together.
        self.neighbours = nn.Conv1d(size, size, 2 * REACH + 1, padding=REACH)
        self.rules = nn.Parameter(torch.zeros(rules, size))
        self.directions = nn.Parameter(torch.zeros(2, size))
        self.evidence = nn.Sequential(nn.Linear(EVIDENCE, 32), nn.GELU(), nn.Linear(32, 1))

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "Head":
        with torch.device("meta"):  # which draws no random numbers
            head = cls(weights["word.weight"].shape[1], *weights["rules"].shape)
        head.load_state_dict(weights, assign=True)
        return head.eval().requires_grad_(False)

    def forward(self, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of all options, and of each word staying."""
        sizes = [len(window.features) for window in windows]
        starts = np.cumsum([0, *sizes[:-1]]).tolist()
        features, _, rules, forward, evidence = map(torch.cat, zip(*windows, strict=True))
        words = torch.cat([w.positions + start for w, start in zip(windows, starts, strict=True)])
        hidden = self.dropout(gelu(self.word(features.float())))
        # Gaps between the windows keep one's words from seeing another's.
        spaced = torch.arange(len(hidden)) + REACH * torch.arange(len(sizes)).repeat_interleave(
            torch.tensor(sizes)
        )
        line = hidden.new_zeros(len(hidden) + REACH * len(sizes), hidden.shape[1]).index_copy(
            0, spaced, hidden
        )
        hidden = hidden + self.dropout(gelu(self.neighbours(line.T).T[spaced]))
        scores = (hidden[words] * (self.rules[rules] + self.directions[forward])).sum(1)
        scores = (scores + self.evidence(evidence)[:, 0]).clamp(max=60)  # staying has the score 0
        totals = torch.ones(len(hidden)).index_add(0, words, scores.exp()).log()
        return scores - totals[words], -totals


def trained(windows: Sequence[Window], labels: Sequence[Tensor], rules: int, seed: int) -> Head:
    """Train a head. `labels` has `STAYS`, `UNKNOWN` or an option's number for each word."""
    steps = max(LEAST_STEPS, EPOCHS * len(windows) // WINDOWS_AT_ONCE)
    with seeded(seed), torch.enable_grad():
        head = Head(windows[0].features.shape[1], rules, HIDDEN)
        optimiser = torch.optim.AdamW(
            head.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, LEARNING_RATE, steps, pct_start=0.1
        )
        epochs = -(-steps * WINDOWS_AT_ONCE // len(windows))
        order = torch.cat([torch.randperm(len(windows)) for _ in range(epochs)])
        for rows in order.split(WINDOWS_AT_ONCE)[:steps]:
            batch = [windows[row] for row in rows]
            of_options, of_staying = head(batch)
            firsts = np.cumsum([0, *(len(window.rules) for window in batch[:-1])]).tolist()
            chosen = [
                labels[row][labels[row] >= 0] + first
                for row, first in zip(rows, firsts, strict=True)
            ]
            stays = torch.cat([labels[row] for row in rows]) == STAYS
            loss = -(of_options[torch.cat(chosen)].sum() + of_staying[stays].sum()) / len(batch)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return head.eval().requires_grad_(False)
