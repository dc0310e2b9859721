"""A learned attribute: its fitting, its saved form, and its use by the augmenter."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.torch

from st_subspace.augment.learned.alignment import Replacement
from st_subspace.augment.learned.encoder import load_encoder
from st_subspace.augment.learned.fitting import Report, fit, lined_up
from st_subspace.augment.learned.head import Head
from st_subspace.augment.learned.languages import is_foreign
from st_subspace.augment.learned.lexicon import Counts, Lexicon
from st_subspace.augment.learned.tagger import CONFIDENCE, Choice, Tagger
from st_subspace.augment.text.lookup import (
    LEARNED_MANIFEST,
    Candidate,
    ContextTable,
    Entry,
    guard_threads,
)
from st_subspace.augment.text.tokens import Tokens
from st_subspace.encoding.revisions import revision_of
from st_subspace.saving.folders import FolderFormat
from st_subspace.saving.staging import PathLike
from st_subspace.texts import in_batches

DEFAULT_ENCODER = "google-bert/bert-base-multilingual-cased"
FORMAT = FolderFormat(LEARNED_MANIFEST, version=1)
_WEIGHTS = "head.safetensors"
_SETTINGS = "encoder", "revision", "report", "replacements", "unchanged"
_Phrase = list[tuple[int, Entry]]  # adjacent edits, each with its character offset


class LearnedTable(ContextTable):
    """An attribute that was learned from example sentences.

    Its state is only JSON settings and the head's weights, so that it pickles to the same bytes in
    every process, which dataset caching needs.
    """

    least_confidence = CONFIDENCE

    def __init__(self, settings: Mapping[str, Any], weights: bytes) -> None:
        super().__init__()
        self._settings, self._weights = {name: settings[name] for name in _SETTINGS}, weights
        self.report = Report(**settings["report"])
        self._prepared: dict[str, list[_Phrase]] = {}
        forward_counts = {
            (old, new): count for old, new, forward, count in settings["replacements"] if forward
        }
        self.sides = max(forward_counts, key=forward_counts.__getitem__)

    @classmethod
    def fit(cls, pairs: Sequence[tuple[str, str]], encoder: str, seed: int, progress: bool) -> Self:
        """Learn an attribute from sentence pairs, with the named encoder as a feature extractor."""
        distinct = list(dict.fromkeys(pairs))
        sides = lined_up(distinct)
        name, revision = revision_of(
            str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder
        )
        tagger, report = fit(
            sides, len(distinct) - len(sides), load_encoder(name, revision), seed, progress
        )
        counts = tagger.lexicon.counts
        settings = {
            "encoder": name,
            "revision": revision,
            "report": asdict(report),
            "replacements": [[*row, count] for row, count in sorted(counts.replacements.items())],
            "unchanged": dict(sorted(counts.unchanged.items())),
        }
        return cls(settings, safetensors.torch.save(tagger.head.state_dict()))

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Open the folder that `save` wrote."""
        manifest = FORMAT.open(folder)
        try:
            return cls(manifest, Path(folder, _WEIGHTS).read_bytes())
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{Path(folder, FORMAT.manifest)} is damaged ({error!r}). Restore it, or fit again."
            ) from None

    def save(self, folder: PathLike) -> None:
        with FORMAT.saving(folder, self._settings) as draft:
            (draft / _WEIGHTS).write_bytes(self._weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (json.dumps(self._settings), self._weights)

    def digest(self) -> str:
        """Return a short hash of the settings and weights."""
        return hashlib.sha256(json.dumps(self._settings).encode() + self._weights).hexdigest()[:12]

    def is_foreign(self, tokens: Tokens) -> bool:
        """Return whether the text is in another language than the training pairs."""
        return is_foreign(tokens, self.report.language)

    def prepare(self, texts: Iterable[str]) -> None:
        """Run the encoder on a batch of texts, and keep the result until the next batch."""
        cached, wanted = self._prepared, list(dict.fromkeys(texts))
        proposals = self._propose([text for text in wanted if text not in cached])
        self._prepared = {text: cached[text] for text in wanted if text in cached} | proposals

    def find(self, tokens: Tokens) -> Iterator[Candidate]:
        """Yield the proposed edits, skipping a phrase unless all its parts match the tokens."""
        proposals = self._prepared.get(tokens.text)
        if proposals is None:  # another thread has prepared its own batch meanwhile
            proposals = self._propose([tokens.text])[tokens.text]
        positions = {tokens.start(position): position for position in range(len(tokens))}
        for phrase in proposals:
            candidates = []
            for offset, entry in phrase:
                start = positions.get(offset, -1)
                stop = start + len(entry.word.split())
                # Edits were proposed without protections. In `tokens`, protected words are masked,
                # so an edit to such a word fails this comparison.
                is_shown = start >= 0 and " ".join(tokens.lower[start:stop]) == entry.word
                if is_shown and tokens.is_phrase(start, stop):
                    candidates.append(Candidate(start, stop, entry))
            if len(candidates) == len(phrase):  # so a protected noun keeps its article too
                yield from candidates

    def _propose(self, texts: list[str]) -> dict[str, list[_Phrase]]:
        """Run the encoder and the tagger, and return each text's proposed edits in phrases."""
        proposals = {}
        for batch in in_batches(texts):
            guard_threads()
            encoder = load_encoder(self._settings["encoder"], self._settings["revision"])
            tokenized = list(map(Tokens, batch))
            all_choices = self._tagger.choose(tokenized, encoder.features(tokenized))
            for tokens, choices in zip(tokenized, all_choices, strict=True):
                proposals[tokens.text] = _phrases(tokens, choices)
        return proposals

    @cached_property
    def _tagger(self) -> Tagger:
        """The tagger, rebuilt from the stored counts and weights on first use."""
        rows, unchanged = self._settings["replacements"], Counter(self._settings["unchanged"])
        replacements = Counter({Replacement(*row): count for *row, count in rows})
        lexicon = Lexicon(Counts(replacements, unchanged), self.report.language)
        return Tagger(lexicon, Head.of(safetensors.torch.load(self._weights)))


def _phrases(tokens: Tokens, choices: list[Choice]) -> list[_Phrase]:
    """Group the confident edits that touch each other, as those of an article and its noun do."""
    phrases: list[_Phrase] = []
    end_of_phrase = -1
    for start, stop, (old, new, forward), confidence in choices:
        is_confident = confidence >= CONFIDENCE
        if start != end_of_phrase or not is_confident:
            phrases.append([])
        phrases[-1].append((tokens.start(start), Entry(old, new, forward, "learned", confidence)))
        end_of_phrase = stop if is_confident else -1
    return phrases


def _restore(settings: str, weights: bytes) -> LearnedTable:
    """Unpickle a `LearnedTable` from its settings as JSON, and its head's weights."""
    return LearnedTable(json.loads(settings), weights)
