"""Move a row's annotations along with the edits to its text."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from st_subspace.augment import english
from st_subspace.augment.text.edits import Rewrite

_SPAN_KEYS = (
    ("start", "end"),
    ("begin", "end"),
    ("start_offset", "end_offset"),
    ("start_char", "end_char"),
)
_INSIDE_WORD = re.compile(r"(?<=\w)(?=\w)")
_TEXT_KEYS = ("text", "word", "value", "surface", "mention")


def encoded_labels(
    changes: Mapping[Any, Any], names: Sequence[str] | None, column: str
) -> Mapping[Any, Any]:
    """A label map in which a ClassLabel's `names` have become its numbers."""
    if not names:
        return changes
    numbers = {str(n): n for n in range(-1, len(names))} | {name: n for n, name in enumerate(names)}
    for label in (*changes, *changes.values()):
        is_new_number = type(label) is int and label >= len(names) and label not in changes
        if is_new_number or (isinstance(label, str) and label not in numbers):
            raise ValueError(f"{column!r} has no class {label!r}. Choose among {names!r:.200}.")
    return {numbers.get(old, old): numbers.get(new, new) for old, new in changes.items()}


def follow_label(label: Any, changes: Mapping[Any, Any], column: str) -> Any:
    if isinstance(label, list):
        return [follow_label(item, changes, column) for item in label]
    if isinstance(label, dict):
        raise ValueError(f"{column!r} holds {label!r:.60}. Map a column of single labels.")
    if label in changes:
        new = changes[label]
        return bool(new) if isinstance(label, bool) and new in (0, 1) else new
    keys = [key for key in changes if key is not None]
    if label is None or label != label or not keys:
        return label
    # A label that was meant to change must not stay just because it is written another way.
    if all(isinstance(key, str) != isinstance(label, str) for key in keys):
        raise ValueError(f"{column!r} holds {label!r}. Give the keys of `label_map=` that type.")
    if label not in changes.values() and _spelling(label) in map(_spelling, keys):
        raise ValueError(
            f"{column!r} holds {label!r}, which the label map writes another way. Give its keys "
            "that type and spelling."
        )
    return label


def _spelling(label: Any) -> str:
    """The same for "Pos" and "pos", for 1 and "1.0", and for 0.2 in 32 and 64 bits."""
    text = str(label).strip().casefold()
    try:
        number = float(text)
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else f"{number:.6g}"


def are_answers(cell: Any) -> bool:
    """Whether `cell` holds answers as SQuAD writes them, even if only as the text of a CSV cell."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, dict | str) and "answer_start" in first


class Span(NamedTuple):
    """Offsets that may point into a text, with any copies of that text stored beside them."""

    start: int
    end: int
    quotations: list[Any]

    def quotes(self, text: str) -> bool:
        return self.end <= len(text) and text[self.start : self.end] in self.quotations

    def covers_whole_words(self, text: str) -> bool:
        if self.end > len(text) or text[self.start].isspace() or text[self.end - 1].isspace():
            return False
        return not any(_INSIDE_WORD.match(text, offset) for offset in (self.start, self.end))


def has_span_fields(fields: Collection[str]) -> bool:
    """Return whether a record with these fields has a start and an end."""
    return any(start in fields and end in fields for start, end in _SPAN_KEYS)


def find_spans(cell: Any) -> list[Span]:
    """Return the non-empty spans in a cell: records with a start and an end, or labelled lists."""
    if isinstance(cell, list | tuple):
        if list(map(type, cell)) == [int, int, str]:
            return find_spans({"start": cell[0], "end": cell[1]})
        if not cell or not isinstance(cell[0], dict | list | tuple):
            return []
        return [span for item in cell for span in find_spans(item)]
    if not isinstance(cell, dict) or not has_span_fields(cell):
        return []
    if all(isinstance(values, list) for values in cell.values()):  # a list for each field
        records = zip(*cell.values(), strict=False)
        return find_spans([dict(zip(cell, record, strict=True)) for record in records])
    start, end = next((cell[a], cell[b]) for a, b in _SPAN_KEYS if a in cell and b in cell)
    if type(start) is not int or type(end) is not int or not 0 <= start < end:
        return []
    return [Span(start, end, [cell.get(key) for key in _TEXT_KEYS])]


def follow_undeclared_spans(cell: Any, column: str, rewrites: Sequence[tuple[str, Rewrite]]) -> Any:
    """Return the cell with its spans moved, if they quote one of the row's original texts.

    Offsets that merely fit a text may count tokens or seconds, so moving them and leaving them
    are both guesses. That is an error if the two would differ.
    """
    spans = find_spans(cell)
    if not spans:
        return cell
    quoted = [pair for pair in rewrites if any(span.quotes(pair[0]) for span in spans)]
    fitting = [pair for pair in rewrites if all(span.covers_whole_words(pair[0]) for span in spans)]
    outcomes = [follow_spans(cell, *pair) for pair in quoted or fitting]
    if not quoted:
        outcomes.append(cell)
    if any(outcome != outcomes[0] for outcome in outcomes):
        raise ValueError(
            f"{column!r} seems to hold character spans, which an edit would make wrong. Name the "
            "column that they refer to with `spans=`, which augment_dataset and augment_file take."
        )
    return outcomes[0]


def follow_spans(spans: Any, original: str, rewrite: Rewrite) -> Any:
    """Spans as SQuAD's answers, dicts with a start and an end, or (start, end, ...); or lists."""
    if isinstance(spans, dict) and spans and all(isinstance(v, list) for v in spans.values()):
        items = (dict(zip(spans, item, strict=True)) for item in zip(*spans.values(), strict=True))
        moved = [follow_spans(item, original, rewrite) for item in items]
        return {key: [item[key] for item in moved] for key in spans}
    if isinstance(spans, dict):
        return _follow_record(spans, original, rewrite)
    if spans and isinstance(spans, list | tuple) and isinstance(spans[0], int):
        return [*rewrite.span(*spans[:2]), *spans[2:]]
    if spans is not None and not isinstance(spans, list | tuple):
        raise ValueError(
            f"{spans!r:.60} is not a span. Give a start and an end, in JSONL or Parquet."
        )
    return spans and [follow_spans(span, original, rewrite) for span in spans]


def _follow_record(span: dict[str, Any], original: str, rewrite: Rewrite) -> dict[str, Any]:
    keys = next((keys for keys in _SPAN_KEYS if span.keys() >= set(keys)), None)
    if keys:
        start, end = span[keys[0]], span[keys[1]]
    elif span.keys() >= {"answer_start", "text"}:
        start, end = span["answer_start"], None
        if isinstance(start, int):
            end = start + len(span["text"] or "")
    else:
        raise ValueError(
            f"A span needs 'start' and 'end', but has {list(span)}. Rename its fields."
        )
    if start is None or (isinstance(start, int) and start < 0):  # no answer
        return span
    if not isinstance(start, int) or not isinstance(end, int):
        raise ValueError(f"The span {span!r:.80} needs whole numbers as its start and end.")
    quoted = [key for key in _TEXT_KEYS if span.get(key) == original[start:end]]
    new_start, new_end = rewrite.span(start, end)
    moved = dict(zip(keys or ["answer_start"], (new_start, new_end), strict=False))
    if isinstance(span.get("answer_end"), int):  # shifted, since it may name the last character
        moved["answer_end"] = span["answer_end"] + new_end - end
    return span | moved | dict.fromkeys(quoted, rewrite.text[new_start:new_end])


def follow_tokens(
    tokens: Sequence[str], rewrite: Rewrite
) -> tuple[list[str], list[tuple[int, bool]]]:
    """The tokens of a rewrite of " ".join(tokens), each with its old place and if it is new."""
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]
    inserted = {edit.start: edit.new.split() for edit in rewrite.edits if not edit.old}
    new: list[tuple[str, int, bool]] = []
    done, are_sentences = 0, any(len(token.split()) > 1 for token in tokens)
    for place, token in enumerate(tokens):
        added = inserted.get(starts[place], [])
        start, end = rewrite.span(starts[place], starts[place] + len(token))
        now = rewrite.text[max(start, done) : end]  # a phrase goes to its first token
        if are_sentences:
            new.append((" ".join([*added, now]), place, False))
        else:
            new += [(word, place, True) for word in added]
            new += [(word, place, False) for word in ([token] if now == token else now.split())]
        done = end
    return [word for word, _, _ in new], [(place, added) for _, place, added in new]


def follow_tags(
    tags: Sequence[Any], origins: list[tuple[int, bool]], names: Sequence[str] | None
) -> list[Any]:
    """One tag for each new token. `names` are a ClassLabel's; entity tags stay well formed."""
    named = [names[tag] if names and isinstance(tag, int) and tag >= 0 else tag for tag in tags]
    known = [tag for tag in names or named if isinstance(tag, str)]
    is_bio = any(tag.startswith(("B-", "I-")) or tag == "O" for tag in known)
    is_bilou = any(tag.startswith(("U-", "L-")) for tag in known)
    single, final = ("U-", "L-") if is_bilou else ("S-", "E-")
    has_ends = any(tag.startswith((single, final)) for tag in known)
    if has_ends:
        named = [
            {single: "B-", final: "I-"}.get(tag[:2], tag[:2]) + tag[2:]
            if isinstance(tag, str)
            else tag
            for tag in named
        ]
    is_bio |= has_ends
    result, last = [], -1
    for place, added in origins:
        tag = named[place]
        if added:
            tag = "O" if is_bio else _tag_of_article(tag, known)
        elif is_bio and isinstance(tag, str) and tag.startswith(("B-", "I-")):
            if place == last:
                tag = "I" + tag[1:]
            elif place > last + 1 and f"B{tag[1:]}" in named[last + 1 : place]:
                tag = "B" + tag[1:]  # the token that began the entity is gone
        last = last if added else place
        result.append(tag)
    if has_ends:
        ends = {"B-": single, "I-": final}
        result = [_with_end(*pair, ends) for pair in pairwise([*result, "O"])]
    if not names:
        return result
    pairs = zip(result, origins, strict=True)
    return [names.index(tag) if tag in names else tags[place] for tag, (place, _) in pairs]


def _tag_of_article(noun_tag: Any, known: Sequence[str]) -> Any:
    """The tag set shows in the tag of the word that follows, if the row has no other article."""
    if noun_tag in ("NN", "NNS", "NNP", "NNPS", "JJ", "RB"):
        return "DT"
    if noun_tag in ("NOUN", "PROPN", "ADJ", "ADV"):
        return "DET"
    return next((name for name in ("DT", "DET") if name in known), noun_tag)


def revise_tags(
    tags: Sequence[Any], column: str, words: Iterable[tuple[str, str]], names: Sequence[str] | None
) -> list[Any]:
    """The tags that describe a word itself, for each token's old and new word."""
    result = []
    for tag, (old, new) in zip(tags, words, strict=True):
        if names and isinstance(tag, int) and tag >= 0:
            name = english.revised(names[tag], column, old, new)
            result.append(names.index(name) if name != names[tag] and name in names else tag)
        else:
            result.append(english.revised(tag, column, old, new))
    return result


def _with_end(tag: Any, following: Any, ends: Mapping[str, str]) -> Any:
    """From BIO back to BIOES or BILOU."""
    if not isinstance(tag, str) or following == f"I{tag[1:]}":
        return tag
    return ends.get(tag[:2], tag[:2]) + tag[2:]
