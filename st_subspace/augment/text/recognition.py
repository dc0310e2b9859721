"""A named-entity recognition (NER) model says which words of a text name a person."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from st_subspace.augment.text.lookup import guard_threads
from st_subspace.augment.text.tokens import Tokens
from st_subspace.notices import quiet_transformers
from st_subspace.texts import without_broken_characters

DEFAULT_MODEL = "dslim/bert-base-NER"
_WINDOW = 96  # words that a forward pass labels
_MARGIN = 16  # words of context on each side of a window
_MAX_PIECES = 512
_CACHED_WINDOWS = 10_000


@dataclass(frozen=True)
class Recognizer:
    """Detects people's names with an NER model, which is loaded on first use.

    Only the window of 96 words around a queried word is read. Windows are never batched, so that a
    text's rewrite cannot depend on other texts.
    """

    model: str  # the name or the folder of a token classifier with PER labels

    def person_probability(self, tokens: Tokens, position: int) -> float:
        """Return the probability that the word at `position` is part of a person's name."""
        window = position - position % _WINDOW
        first, stop = max(0, window - _MARGIN), min(len(tokens), window + _WINDOW + _MARGIN)
        words: list[str] = []
        index_in_window = 0
        for index in range(first, stop):
            if words and "\n" in tokens.gap(index) and words[-1][-1].isalnum():
                words.append(".")  # the model cannot see line breaks, and would join two lines
            if index == position:
                index_in_window = len(words)
            words.append(_in_ordinary_case(tokens, index))
        return _person_probabilities(self.model, tuple(words))[index_in_window]


def _in_ordinary_case(tokens: Tokens, position: int) -> str:
    """Return a token as written, but "GREG" as "Greg" if a neighbour is in capitals too.

    The model finds no names in a run of capitals.
    """
    word = tokens.written(position)
    neighbours = tokens.written(position - 1), tokens.written(position + 1)
    is_in_a_run = word.isupper() and any(neighbour.isupper() for neighbour in neighbours)
    return word.capitalize() if is_in_a_run else word


@lru_cache(_CACHED_WINDOWS)
def _person_probabilities(name: str, words: tuple[str, ...]) -> list[float]:
    """Return each word's probability of being in a person's name, by the NER model `name`."""
    import torch

    guard_threads()
    model, tokenizer, person_labels = _load(name)
    inputs = tokenizer(
        list(map(without_broken_characters, words)),
        is_split_into_words=True,
        truncation=True,
        max_length=min(_MAX_PIECES, tokenizer.model_max_length),
        return_tensors="pt",
    )
    with torch.no_grad():
        by_piece = model(**inputs).logits[0].float().softmax(1)[:, person_labels].sum(1).tolist()
    by_word: dict[int | None, float] = {}
    for word, probability in zip(inputs.word_ids(), by_piece, strict=True):
        by_word.setdefault(word, probability)  # a word's label is that of its first piece
    return [by_word.get(word, 0.0) for word in range(len(words))]


@cache
def _load(name: str) -> tuple[Any, Any, list[int]]:
    """Return the model, its tokenizer, and the numbers of its labels for people."""
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    try:
        with quiet_transformers():  # the default model has an unused pooler, which is reported
            model = AutoModelForTokenClassification.from_pretrained(name, trust_remote_code=False)
            tokenizer = AutoTokenizer.from_pretrained(
                name, add_prefix_space=True, trust_remote_code=False
            )
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not load the NER model {name!r}, which finds people's names. Check the "
            "connection, or give the augmenter a folder as `ner=`, or False to use only the rules."
        ) from error
    labels = model.config.id2label.items()
    person_labels = [
        number for number, label in labels if label.upper().endswith(("PER", "PERSON"))
    ]
    if not person_labels:
        raise ValueError(f"{name!r} has no label such as B-PER. Give an NER model as `ner=`.")
    return model, tokenizer, person_labels
