"""A named-entity recognition (NER) model says which words of a text name a person."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from st_subspace.augment.text.lookup import guard_threads
from st_subspace.augment.text.tokens import Tokens
from st_subspace.notices import quiet_transformers
from st_subspace.texts import without_broken_characters

DEFAULT_MODEL = "dslim/bert-base-NER"
_WINDOW, _MARGIN = 96, 16  # words that one pass labels, and words of context on each side
_MOST_PIECES = 512
_REMEMBERED_WINDOWS = 10_000


@dataclass(frozen=True)
class Recognizer:
    """Reads only the windows that a rule asks about, and loads its model at the first question.

    Each window runs alone, so that a text's rewrite never depends on the rest of its batch.
    """

    model: str  # the name or the folder of a token classifier with PER labels

    def person_probability(self, tokens: Tokens, place: int) -> float:
        """Return the probability that the word at `place` is part of a person's name."""
        window = place - place % _WINDOW
        first, stop = max(0, window - _MARGIN), min(len(tokens), window + _WINDOW + _MARGIN)
        words: list[str] = []
        position = 0
        for index in range(first, stop):
            if words and "\n" in tokens.gap(index) and words[-1][-1].isalnum():
                words.append(".")  # the model cannot see line breaks, and would join two lines
            if index == place:
                position = len(words)
            words.append(_in_ordinary_case(tokens, index))
        return _person_probabilities(self.model, tuple(words))[position]


def _in_ordinary_case(tokens: Tokens, place: int) -> str:
    """Return the word, as "Greg" if it is in a run of capitals, where the model finds no names."""
    word = tokens.written(place)
    neighbours = tokens.written(place - 1), tokens.written(place + 1)
    is_in_a_run = word.isupper() and any(neighbour.isupper() for neighbour in neighbours)
    return word.capitalize() if is_in_a_run else word


@lru_cache(_REMEMBERED_WINDOWS)
def _person_probabilities(name: str, words: tuple[str, ...]) -> list[float]:
    import torch

    guard_threads()
    model, tokenizer, person_labels = _load(name)
    inputs = tokenizer(
        list(map(without_broken_characters, words)),
        is_split_into_words=True,
        truncation=True,
        max_length=min(_MOST_PIECES, tokenizer.model_max_length),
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
    person_labels = [n for n, label in labels if label.upper().endswith(("PER", "PERSON"))]
    if not person_labels:
        raise ValueError(f"{name!r} has no label such as B-PER. Give an NER model as `ner=`.")
    return model, tokenizer, person_labels
