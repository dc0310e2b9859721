"""The training term that compares a model's answers for a text and for its counterfactual.

It is the counterfactual logit pairing of Garg et al. (2019), for vectors and spans too. A trainer
mostly hands over token ids, so the words are decoded, flipped and put back between the special
tokens, which keeps a prompt, a template and the two texts of a pair in position.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.losses.matryoshka import ForwardDecorator
from sentence_transformers.util import batch_to_device
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.encoding.kinds import Features, StaticKind, TransformerKind, kind_of, route
from st_subspace.encoding.networks import without_dropout
from st_subspace.fairness.spelling import with_capitals, with_spacing
from st_subspace.model.johnson import SubspaceJohnson

# The default weights, which docs/benchmarks.md accounts for. The two gaps have different units.
EMBEDDING_WEIGHT = 0.1
LOG_ODDS_WEIGHT = 2.0
_MARKS = "token_type_ids", "token_mask", "token_special"  # features with a value for each token
_SETTINGS = "modality", "task", "prompt_length"  # and those that hold for a whole batch
_LEAST_SQUARE = 1e-6  # a root has no finite gradient at 0

Item = TypeVar("Item")


@dataclass(frozen=True)
class _Run:
    """Neighbouring tokens with the same `marks`. Only runs that are text get rewritten."""

    ids: list[int]
    marks: tuple[int, ...]
    is_text: bool
    hashes: tuple[int, ...]  # of its unknown words in order, as in `token_hashes`


_Row = list[_Run]


def checked_weight(weight: float | None, default: float) -> float:
    """Return `weight`, or `default` for None. Raise if it is negative or not finite."""
    if weight is not None and not 0 <= weight < math.inf:
        raise ValueError(f"`weight=` must be a number from 0 up, such as {default}, not {weight}.")
    return default if weight is None else weight


def unwrapped(model: nn.Module) -> SentenceTransformer | CrossEncoder:
    """Return the model inside a trainer's distributed or compiled wrapper.

    A wrapper must be called equally often on all devices, but a batch may have no counterfactual.
    """
    for module in model.modules() if isinstance(model, nn.Module) else ():
        if isinstance(module, SentenceTransformer | CrossEncoder):
            return module
    raise TypeError(
        "CounterfactualLoss takes a SentenceTransformer, a SubspaceJohnson or a CrossEncoder, not "
        f"a {type(model).__name__}. For a transformers classifier, use CounterfactualTrainer."
    )


def embedder_gap(
    model: SentenceTransformer,
    columns: Sequence[Features],
    augmenter: ReflectionAugmenter,
    at_once: int | None,
) -> Tensor:
    """Return the mean distance between the embeddings of texts and of their counterfactuals."""
    sums, count = [], 0
    for features in columns:
        kind = kind_of(route(model, features.get("task"))[0])
        if isinstance(kind, StaticKind):
            tokenizer = PreTrainedTokenizerFast(tokenizer_object=kind.module.tokenizer)
        elif isinstance(kind, TransformerKind):
            tokenizer = kind.module.tokenizer
        else:
            raise TypeError(
                f"Texts cannot be recovered from a {type(kind.module).__name__} module. Train it "
                "on flipped copies: ReflectionAugmenter.augment_dataset(..., keep_original=True)."
            )
        if "input_ids" not in features:  # a column of images or sounds
            continue
        if "cu_seq_lens_q" in features:  # flash attention puts a batch in one row
            features = _unflattened(features)
        ids, real = kind.padded_ids(features)
        batch = _TokenBatch(tokenizer, features, ids, real)
        pairs = batch.pairs(augmenter, kind.limit(features))
        gaps = partial(_embedding_gaps, model, batch)
        sums.append(_summed(model, gaps, pairs, at_once))
        count += len(ids)
    return sum(sums, torch.zeros((), device=model.device)) / max(count, 1)


def cross_encoder_gap(
    model: CrossEncoder,
    columns: Sequence[Sequence[Any]],
    augmenter: ReflectionAugmenter,
    at_once: int | None,
    **settings: Any,
) -> Tensor:
    """Return the mean change in a pair's log-odds when its query and document are flipped."""
    rows = [
        [query, document]
        for column in columns[1:]
        for query, cell in zip(columns[0], column, strict=True)
        for document in (cell if isinstance(cell, list) else [cell])
        if isinstance(query, str) and isinstance(document, str)
    ]

    def gaps(texts: list[list[str]]) -> Tensor:
        features = batch_to_device(model.preprocess(texts, **settings), model.device)
        return _log_odds_gaps(model(features)["scores"].view(len(texts), -1), exclusive=True)

    rewritten = zip(rows, _flipped(augmenter, rows), strict=True)
    pairs = [(row, counterfactual) for row, counterfactual in rewritten if row != counterfactual]
    return _summed(model, gaps, pairs, at_once) / max(len(rows), 1)


def classifier_gap(
    model: Any,
    inputs: Mapping[str, Any],
    tokenizer: PreTrainedTokenizerBase,
    augmenter: ReflectionAugmenter,
) -> Tensor:
    """Return the mean change in a transformers classifier's log-odds when texts are flipped."""
    ids = inputs["input_ids"]
    real = inputs.get("attention_mask", torch.ones_like(ids)).bool()
    batch = _TokenBatch(tokenizer, inputs, ids, real)
    exclusive = model.config.problem_type in (None, "single_label_classification")

    def gaps(rows: list[_Row]) -> Tensor:
        return _log_odds_gaps(model(**batch.features(rows), return_dict=True).logits, exclusive)

    positions = getattr(model.config, "max_position_embeddings", None) or math.inf
    limit = max(min(tokenizer.model_max_length, positions), ids.shape[1])
    return _summed(model, gaps, batch.pairs(augmenter, limit), None) / len(ids)


class _TokenBatch:
    """Decodes a batch of token ids into text, and builds a similar batch from rewritten text."""

    def __init__(
        self, tokenizer: Any, inputs: Mapping[str, Any], ids: Tensor, real: Tensor
    ) -> None:
        """Find out what the tokenizer drops, and split each row into text and other runs."""
        self._tokenizer, self._inputs = tokenizer, inputs
        self._marks = [name for name in _MARKS if name in inputs]
        self._is_uncased = self._encode("A") == self._encode("a")
        self._loses_spaces = self._encode("a-a") == self._encode("a - a")
        added = {
            token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special
        }
        # An unknown word is part of its sentence, and its token's name is read back as that token.
        special = (added | set(tokenizer.all_special_ids)) - {tokenizer.unk_token_id}
        # A prompt's last space counts as a token of its own, though it merges with the first word.
        merges = len(self._encode("a ")) > len(self._encode("a"))
        prompt = int(inputs.get("prompt_length", 0)) - merges
        hashes = inputs.get("token_hashes", torch.zeros_like(ids))
        tokens = torch.stack([ids, hashes, *(inputs[name].long() for name in self._marks)], dim=-1)
        self._rows = [
            _runs(row[kept].tolist(), special, prompt)
            for row, kept in zip(tokens, real, strict=True)
        ]

    def pairs(self, augmenter: ReflectionAugmenter, limit: float | None) -> list[tuple[_Row, _Row]]:
        """Return each row that can be flipped with its counterfactual, cut to `limit` tokens."""
        texts = [[self._decode(run.ids) for run in row if run.is_text] for row in self._rows]
        # Decoding can lose a little, so both sides are encoded anew and differ by the flip alone.
        return [
            _cut(self._with_texts(row, original), self._with_texts(row, counterfactual), limit)
            for row, original, counterfactual in zip(
                self._rows, texts, _flipped(augmenter, texts), strict=True
            )
            if original != counterfactual
        ]

    def features(self, rows: list[_Row]) -> Features:
        """Pad `rows` into the features that the model takes."""
        inputs, side = self._inputs, self._tokenizer.padding_side
        device = inputs["input_ids"].device
        tokens = [torch.tensor(list(self._tokens(row)), device=device) for row in rows]
        is_static = "offsets" in inputs
        padded = pad_sequence(tokens, batch_first=True, padding_side="right" if is_static else side)
        ids, real, hashes, *marks = padded.movedim(-1, 0).contiguous()
        features = {name: inputs[name] for name in _SETTINGS if name in inputs}
        for name, values in zip(self._marks, marks, strict=True):
            features[name] = values.to(inputs[name].dtype)
        ids = ids.where(real.bool(), self._tokenizer.pad_token_id or 0)
        if "token_ids" in inputs:
            features["token_ids"], features["token_hashes"] = ids, hashes
        if is_static:
            lengths = real.sum(1)
            offsets = lengths.cumsum(0) - lengths
            return features | {"input_ids": ids[real.bool()], "offsets": offsets}
        return features | {"input_ids": ids, "attention_mask": real}

    def _tokens(self, row: _Row) -> Iterator[tuple[int, ...]]:
        """Yield each token's id, attention mask, hash and marks."""
        for run in row:
            hashes = iter(run.hashes)
            for token_id in run.ids:
                is_unknown = token_id == self._tokenizer.unk_token_id
                yield token_id, 1, next(hashes, 0) if is_unknown else 0, *run.marks

    def _with_texts(self, row: _Row, texts: list[str]) -> _Row:
        """Return the row with the ids of its text runs replaced by those of `texts`."""
        ids = map(self._encode, texts)
        return [replace(run, ids=next(ids)) if run.is_text else run for run in row]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _decode(self, ids: list[int]) -> str:
        """Decode ids, and restore the spacing and capitals that the tokenizer dropped."""
        text = self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        if self._loses_spaces:
            text = with_spacing(text)
        return with_capitals(text) if self._is_uncased else text


def _runs(tokens: list[list[int]], special: set[int], prompt: int) -> _Row:
    """Group tokens into runs. The first `prompt` tokens and the special ones are not text.

    Each token is a list of its id, its hash and its marks.
    """

    def describe(position: int) -> tuple[tuple[int, ...], bool]:
        token_id, _, *marks = tokens[position]
        return tuple(marks), position >= prompt and token_id not in special

    runs = []
    for (marks, is_text), positions in groupby(range(len(tokens)), key=describe):
        ids, hashes, *_ = zip(*(tokens[position] for position in positions), strict=True)
        runs.append(_Run(list(ids), marks, is_text, tuple(filter(None, hashes))))
    return runs


def _cut(row: _Row, counterfactual: _Row, limit: float | None) -> tuple[_Row, _Row]:
    """Shorten both rows by the same number of tokens if either is longer than `limit`."""
    excess = max(sum(len(run.ids) for run in side) for side in (row, counterfactual)) - (
        limit or math.inf
    )
    if excess > 0:
        longest = max(
            range(len(row)), key=lambda index: row[index].is_text * len(counterfactual[index].ids)
        )
        for side in row, counterfactual:
            side[longest] = replace(side[longest], ids=side[longest].ids[: -int(excess)])
    return row, counterfactual


def _unflattened(features: Features) -> Features:
    """Split a batch that flash attention packed into one row back into padded rows."""
    lengths = features["cu_seq_lens_q"].diff().tolist()
    flat = {name: features[name] for name in features.keys() & {"input_ids", "token_type_ids"}}
    flat["attention_mask"] = torch.ones_like(features["input_ids"])
    return features | {
        name: pad_sequence(list(values[0].split(lengths)), batch_first=True)
        for name, values in flat.items()
    }


def _flipped(augmenter: ReflectionAugmenter, rows: list[list[str]]) -> list[list[str]]:
    """Return each row's counterfactual. The texts of one row are rewritten consistently."""
    return [default.texts for (default,) in text_rewriter(augmenter).versions(rows)]


def _embedding_gaps(model: SentenceTransformer, batch: _TokenBatch, rows: list[_Row]) -> Tensor:
    """Return the distance from each row in the first half to its partner in the second half."""
    embeddings = model(batch.features(rows))["sentence_embedding"].float()
    if not isinstance(model, SubspaceJohnson):
        originals, counterfactuals = normalize(embeddings, dim=-1).chunk(2)
        return (originals - counterfactuals).norm(dim=-1)
    originals, counterfactuals = embeddings.chunk(2)
    # This is the distance between unit vectors whose cosine is half the score. Each text's score
    # with itself replaces the constant 2, because a soft span scores less than that.
    score = model.similarity_pairwise
    squares = score(embeddings, embeddings).view(2, -1).mean(0) - score(originals, counterfactuals)
    return squares.clamp(min=_LEAST_SQUARE).sqrt()


def _log_odds_gaps(logits: Tensor, exclusive: bool) -> Tensor:
    """Return the largest change in log-odds between the two halves of a batch, for each pair.

    With `exclusive` classes it is that between any two classes, and otherwise that of any one
    output.
    """
    originals, counterfactuals = logits.float().chunk(2)
    change = originals - counterfactuals
    if exclusive and change.shape[1] > 1:
        return change.amax(1) - change.amin(1)
    return change.abs().amax(1)


def _summed(
    model: Any,
    gaps: Callable[[list[Item]], Tensor],
    pairs: Sequence[tuple[Item, Item]],
    at_once: int | None,
) -> Tensor:
    """Sum the pairs' gaps. To save memory, run `at_once` texts at a time, and again in backward."""

    def total(part: Sequence[tuple[Item, Item]]) -> Tensor:
        # Dropout would make a text and its counterfactual differ far more than their words do.
        with without_dropout(model):
            return gaps([pair[0] for pair in part] + [pair[1] for pair in part]).sum()

    # Turning dropout off also turns off a transformer's gradient checkpointing, so we do our own.
    if not at_once and any(
        getattr(module, "gradient_checkpointing", False) for module in model.modules()
    ):
        at_once = 2
    if not pairs:
        return torch.zeros((), device=model.device)
    # MatryoshkaLoss replaces `forward` only until it returns, so a second run would not match.
    if not at_once or isinstance(model.forward, ForwardDecorator):
        return total(pairs)
    size = max(at_once // 2, 1)
    parts = (pairs[start : start + size] for start in range(0, len(pairs), size))
    return torch.stack([checkpoint(total, part, use_reentrant=False) for part in parts]).sum()
