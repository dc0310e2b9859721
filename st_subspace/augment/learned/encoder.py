"""A frozen encoder, which gives each word a vector that depends on its sentence."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from threading import Lock

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel, AutoTokenizer

from st_subspace.augment.text.tokens import Tokens
from st_subspace.encoding.revisions import revision_of
from st_subspace.notices import quiet_transformers
from st_subspace.texts import in_batches, without_broken_characters

# A word's features are the vectors of its first and its last token in the middle layer, which
# encodes grammar as well as any other. The layers above it are not loaded.
_DEPTH_SHARE = 0.5
_SHORTEST_WINDOW = 20  # words
_LONGEST_WINDOW = 100
_MAX_TOKENS = 384  # in a window
_TOKENS_AT_ONCE = 768
_SENTENCE_ENDS = frozenset(".!?।؟۔")

Features = list[tuple[range, Tensor]]  # of a text: each window's words, and their vectors


class WordEncoder:
    """The lower half of a Hugging Face encoder, which gives each word a contextual vector."""

    def __init__(self, name: str, revision: str | None) -> None:
        source = {"revision": revision, "trust_remote_code": False}
        config = AutoConfig.from_pretrained(name, **source)
        self._tokenizer = AutoTokenizer.from_pretrained(name, **source)
        self._lock = Lock()
        if not self._tokenizer.is_fast or self._tokenizer.pad_token is None:
            raise ValueError(
                f"{name} needs a fast tokenizer that can pad. Use an encoder like BERT."
            )
        config.num_hidden_layers = max(1, round(_DEPTH_SHARE * config.num_hidden_layers))
        with quiet_transformers():  # it would list the weights of the unused layers
            self._model = AutoModel.from_pretrained(name, config=config, dtype="float32", **source)
        self._model.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def features(
        self, texts: Sequence[Tokens], advance: Callable[[int], object] = lambda _: None
    ) -> list[Features]:
        """Return the word vectors of each text, window by window.

        `advance` is called with the number of words in each finished window, for a progress bar.
        """
        features: list[Features] = [[] for _ in texts]
        for number, words, vectors in self._encode(texts):
            features[number].append((words, vectors.half()))
            advance(len(words))
        return [sorted(windows, key=lambda window: window[0].start) for windows in features]

    def _encode(self, texts: Sequence[Tokens]) -> Iterator[tuple[int, range, Tensor]]:
        """Yield a text's number, a window of its words, and their features, in any order."""
        windows = [(number, words) for number, text in enumerate(texts) for words in _windows(text)]
        if not windows:
            return
        parts, extents = zip(
            *(_window_text(texts[number], words) for number, words in windows), strict=True
        )
        limit = min(_MAX_TOKENS, self._tokenizer.model_max_length)
        with self._lock:  # a fast tokenizer cannot be configured by two threads at once
            tokenized = self._tokenizer(
                list(map(without_broken_characters, parts)),
                truncation=True,
                max_length=limit,
                return_offsets_mapping=True,
            )
        ids = tokenized["input_ids"]
        by_length = sorted(range(len(ids)), key=lambda row: len(ids[row]))
        for rows in in_batches(by_length, len(ids), _TOKENS_AT_ONCE, lambda row: len(ids[row])):
            states = self._hidden_states([ids[row] for row in rows])
            for slot, row in enumerate(rows):
                number, words = windows[row]
                ends = _end_tokens(extents[row], tokenized["offset_mapping"][row])
                vectors = [states[slot, tokens] for tokens in ends]
                yield number, words, torch.cat(vectors, dim=1).cpu()

    def _hidden_states(self, rows: list[list[int]]) -> Tensor:
        """Return the layer-normalised (batch, tokens, dim) states for lists of token ids."""
        ids = [torch.tensor(row, dtype=torch.long) for row in rows]
        padded = pad_sequence(ids, batch_first=True, padding_value=self._tokenizer.pad_token_id)
        mask = pad_sequence([torch.ones_like(row) for row in ids], batch_first=True)
        device = self._model.device
        with torch.no_grad():
            output = self._model(input_ids=padded.to(device), attention_mask=mask.to(device))
        states = output.last_hidden_state.float()
        return layer_norm(states, states.shape[-1:])


@lru_cache(maxsize=2)
def load_encoder(name: str, revision: str) -> WordEncoder:
    """Load an encoder at the `revision` that `revision_of` gave when the attribute was fitted.

    Raises a ValueError if a local folder has changed since then.
    """
    if not Path(name).is_absolute():
        return WordEncoder(name, revision)
    if not Path(name).is_dir() or revision_of(name)[1] != revision:
        raise ValueError(
            f"The attribute was learned with the encoder in {name}, which is gone or has changed. "
            "Restore it, or fit again."
        )
    return WordEncoder(name, None)


def _windows(text: Tokens) -> Iterator[range]:
    """Split a text into ranges of at most about 100 words, at sentence ends where possible.

    The windows then resemble the short examples that the attribute was trained on.
    """
    starts = [0]
    for word in range(1, len(text) - 3):  # the last window keeps at least 4 tokens
        is_sentence_start = text[word - 1] in _SENTENCE_ENDS and text.gap(word)
        size = word - starts[-1]
        if size >= _LONGEST_WINDOW or (size >= _SHORTEST_WINDOW and is_sentence_start):
            starts.append(word)
    return (range(start, stop) for start, stop in pairwise([*starts, len(text)]) if start < stop)


def _window_text(text: Tokens, words: range) -> tuple[str, np.ndarray]:
    """Return a window's text for the encoder, and the start and end offsets of its words.

    The text is NFC-normalised, and put in sentence case if it is all in capitals.
    """
    spelled, extents = "", []
    is_in_capitals = text.text[text.start(words[0]) : text.end(words[-1])].isupper()
    for word in words:
        if spelled:
            spelled += text.text[text.end(word - 1) : text.start(word)]
        written = unicodedata.normalize("NFC", text.text[text.start(word) : text.end(word)])
        if is_in_capitals:
            written = written.lower() if spelled else written.capitalize()
        extents.append((len(spelled), len(spelled) + len(written)))
        spelled += written
    return spelled, np.array(extents)


def _end_tokens(words: np.ndarray, offsets: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of each word's first and last subword tokens.

    `words` and `offsets` are the character spans of the words and of the tokens.
    """
    non_special = [position for position, (start, end) in enumerate(offsets) if end > start] or [0]
    starts, ends = np.array(offsets)[non_special].T
    firsts = ends.searchsorted(words[:, 0], side="right")
    lasts = starts.searchsorted(words[:, 1]) - 1
    return np.take(non_special, firsts, mode="clip"), np.take(non_special, lasts, mode="clip")
