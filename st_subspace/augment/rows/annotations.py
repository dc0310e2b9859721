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
    """Return a label map with a ClassLabel's `names` converted to their stored numbers.

    Raises a ValueError, which names `column`, if the map has an unknown class.
    """
    if not names:
        return changes
    numbers = {str(number): number for number in range(-1, len(names))}  # -1 is "unlabelled"
    numbers |= {name: number for number, name in enumerate(names)}
    for label in (*changes, *changes.values()):
        is_new_number = type(label) is int and label >= len(names) and label not in changes
        if is_new_number or (isinstance(label, str) and label not in numbers):
            raise ValueError(f"{column!r} has no class {label!r}. Choose among {names!r:.200}.")
    return {numbers.get(old, old): numbers.get(new, new) for old, new in changes.items()}


def follow_label(label: Any, changes: Mapping[Any, Any], column: str) -> Any:
    """Return what a label, or a list of labels, becomes under the label map `changes`.

    An unmapped label stays. Raises a ValueError if the map seems to mean the label, but has it in
    another type or spelling.
    """
    if isinstance(label, list):
        return [follow_label(item, changes, column) for item in label]
    if isinstance(label, dict):
        raise ValueError(f"{column!r} holds {label!r:.60}. Map a column of single labels.")
    if label in changes:
        new = changes[label]
        return bool(new) if isinstance(label, bool) and new in (0, 1) else new
    keys = [key for key in changes if key is not None]
    if label is None or label != label or not keys:  # only NaN differs from itself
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
    """Normalise a label, so that "Pos" equals "pos", 1 equals "1.0", and floats are rounded."""
    text = str(label).strip().casefold()
    try:
        number = float(text)
    except ValueError:
        return text
    return str(int(number)) if number.is_integer() else f"{number:.6g}"


def are_answers(cell: Any) -> bool:
    """Tell whether `cell` holds answers in SQuAD's format, even as the text of a CSV cell."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, dict | str) and "answer_start" in first


class Span(NamedTuple):
    """Offsets that may point into a text, with any copies of that text stored beside them."""

    start: int
    end: int
    quotations: list[Any]

    def quotes(self, text: str) -> bool:
        """Tell whether `text` has, at these offsets, a string that is stored with the span."""
        return self.end <= len(text) and text[self.start : self.end] in self.quotations

    def covers_whole_words(self, text: str) -> bool:
        """Tell whether the span starts and ends at word boundaries of `text`."""
        if self.end > len(text) or text[self.start].isspace() or text[self.end - 1].isspace():
            return False
        return not any(_INSIDE_WORD.match(text, offset) for offset in (self.start, self.end))


def has_span_fields(fields: Collection[str]) -> bool:
    """Return whether a record with these fields has a start and an end."""
    return bool(_span_keys(fields))


def _span_keys(fields: Collection[str]) -> tuple[str, ...]:
    """Return the names of the start and the end among a record's fields, or () if it has none."""
    for start, end in _SPAN_KEYS:
        if start in fields and end in fields:
            return start, end
    return ()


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
    start, end = (cell[key] for key in _span_keys(cell))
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
    """Return character spans moved from the `original` text to its rewrite, in the same format.

    `spans` may be SQuAD's answers, a dict with a start and an end, a list [start, end, ...], or a
    list of any of these.
    """
    is_record = isinstance(spans, dict) and bool(spans)
    if is_record and all(isinstance(values, list) for values in spans.values()):  # a list per field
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
    """Return a span's dict with new offsets, and with any quotation of the text updated."""
    keys = _span_keys(span)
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
    if isinstance(span.get("answer_end"), int):  # shifted, since it may be an inclusive end
        moved["answer_end"] = span["answer_end"] + new_end - end
    return span | moved | dict.fromkeys(quoted, rewrite.text[new_start:new_end])


def follow_tokens(
    tokens: Sequence[str], rewrite: Rewrite
) -> tuple[list[str], list[tuple[int, bool]]]:
    """Split a rewrite of `" ".join(tokens)` into tokens again, and return them with their origins.

    An origin is the position of the old token, and whether the new token was inserted before it.
    """
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]
    insertions = {edit.start: edit.new.split() for edit in rewrite.edits if not edit.old}
    are_sentences = any(len(token.split()) > 1 for token in tokens)  # which are never split
    new_tokens: list[str] = []
    origins: list[tuple[int, bool]] = []
    used_until = 0  # if an edit covers several tokens, all its new words go to the first of them
    for position, token in enumerate(tokens):
        inserted = insertions.get(starts[position], [])
        start, end = rewrite.span(starts[position], starts[position] + len(token))
        new_text = rewrite.text[max(start, used_until) : end]
        used_until = end
        if are_sentences:
            new_tokens.append(" ".join([*inserted, new_text]))
            origins.append((position, False))
        else:
            words = [token] if new_text == token else new_text.split()
            new_tokens += inserted + words
            origins += [(position, True)] * len(inserted) + [(position, False)] * len(words)
    return new_tokens, origins


def follow_tags(
    tags: Sequence[Any], origins: list[tuple[int, bool]], names: Sequence[str] | None
) -> list[Any]:
    """Return a tag for each new token, given the old `tags` and the origins from `follow_tokens`.

    BIO, BIOES and BILOU tags stay well formed. `names` are the tags' names if they are stored as
    a ClassLabel's numbers.
    """
    named = [names[tag] if names and isinstance(tag, int) and tag >= 0 else tag for tag in tags]
    known = [tag for tag in names or named if isinstance(tag, str)]
    is_bilou = any(tag.startswith(("U-", "L-")) for tag in known)
    single, final = ("U-", "L-") if is_bilou else ("S-", "E-")
    marks_ends = any(tag.startswith((single, final)) for tag in known)
    is_bio = marks_ends or any(tag.startswith(("B-", "I-")) or tag == "O" for tag in known)
    if marks_ends:  # work in plain BIO, and mark the entities' ends again afterwards
        named = [_with_prefix(tag, {single: "B-", final: "I-"}) for tag in named]
    new_tags = []
    previous = -1  # the old position of the last token that was not inserted
    for position, is_inserted in origins:
        tag = named[position]
        if is_inserted:
            new_tags.append("O" if is_bio else _tag_of_article(tag, known))
            continue
        if is_bio and isinstance(tag, str) and tag.startswith(("B-", "I-")):
            if position == previous:
                tag = "I" + tag[1:]  # a token became several, and only the first can begin
            elif f"B{tag[1:]}" in named[previous + 1 : position]:
                tag = "B" + tag[1:]  # the token that began the entity is gone
        new_tags.append(tag)
        previous = position
    if marks_ends:
        ends = {"B-": single, "I-": final}
        new_tags = [
            tag if following == f"I{str(tag)[1:]}" else _with_prefix(tag, ends)
            for tag, following in pairwise([*new_tags, "O"])
        ]
    if not names:
        return new_tags
    return [
        names.index(tag) if tag in names else tags[position]
        for tag, (position, _) in zip(new_tags, origins, strict=True)
    ]


def _with_prefix(tag: Any, replacements: Mapping[str, str]) -> Any:
    """Return an entity tag with its prefix, such as "B-", changed if `replacements` has it."""
    if not isinstance(tag, str):
        return tag
    return replacements.get(tag[:2], tag[:2]) + tag[2:]


def _tag_of_article(noun_tag: Any, known: Sequence[str]) -> Any:
    """Return the part-of-speech tag for an inserted article: Penn's "DT" or universal "DET".

    The tag set is inferred from the tag of the following word, or else from the `known` tags.
    """
    if noun_tag in ("NN", "NNS", "NNP", "NNPS", "JJ", "RB"):
        return "DT"
    if noun_tag in ("NOUN", "PROPN", "ADJ", "ADV"):
        return "DET"
    return next((name for name in ("DT", "DET") if name in known), noun_tag)


def revise_tags(
    tags: Sequence[Any], column: str, words: Iterable[tuple[str, str]], names: Sequence[str] | None
) -> list[Any]:
    """Update tags that depend on the word itself, such as Penn's NN and NNS, or lemmas.

    `words` has each token's old and new word, and `names` are a ClassLabel's.
    """
    result = []
    for tag, (old, new) in zip(tags, words, strict=True):
        if names and isinstance(tag, int) and tag >= 0:
            name = english.revised(names[tag], column, old, new)
            result.append(names.index(name) if name != names[tag] and name in names else tag)
        else:
            result.append(english.revised(tag, column, old, new))
    return result
