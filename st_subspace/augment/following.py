"""Move a row's annotations along with the edits to its text."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from st_subspace.augment.edits import Rewrite

_SPAN_KEYS = (
    ("start", "end"),
    ("begin", "end"),
    ("start_offset", "end_offset"),
    ("start_char", "end_char"),
)
_TEXT_KEYS = ("text", "word", "value")


def encoded_labels(
    changes: Mapping[Any, Any], names: Sequence[str] | None, column: str
) -> Mapping[Any, Any]:
    """A label map in which a ClassLabel's `names` have become its numbers."""
    if not names:
        return changes
    numbers = {str(n): n for n in range(-1, len(names))} | {name: n for n, name in enumerate(names)}
    for label in (*changes, *changes.values()):
        if isinstance(label, str) and label not in numbers:
            raise ValueError(f"{column!r} has no class {label!r}. Choose among {names!r:.200}.")
    return {numbers.get(old, old): numbers.get(new, new) for old, new in changes.items()}


def follow_label(label: Any, changes: Mapping[Any, Any], column: str) -> Any:
    if isinstance(label, list):
        return [follow_label(item, changes, column) for item in label]
    if isinstance(label, dict):
        raise ValueError(f"{column!r} holds {label!r:.60}. Map a column of single labels.")
    if label not in changes and str(label) in map(str, changes):
        raise ValueError(f"{column!r} holds {label!r}. Give the label_map's keys that type.")
    return changes.get(label, label)


def are_answers(cell: Any) -> bool:
    """Whether `cell` holds answers as SQuAD writes them."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, dict) and "answer_start" in first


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
        raise ValueError(f"{spans!r:.60} is not a span. Give a start and an end.")
    return spans and [follow_spans(span, original, rewrite) for span in spans]


def _follow_record(span: dict[str, Any], original: str, rewrite: Rewrite) -> dict[str, Any]:
    keys = next((keys for keys in _SPAN_KEYS if span.keys() >= set(keys)), None)
    if keys:
        start, end = span[keys[0]], span[keys[1]]
    elif span.keys() >= {"answer_start", "text"}:
        start, end = span["answer_start"], (span["answer_start"] or 0) + len(span["text"] or "")
    else:
        raise ValueError(
            f"A span needs 'start' and 'end', but has {list(span)}. Rename its fields."
        )
    if start is None or start < 0:  # no answer
        return span
    quoted = [key for key in _TEXT_KEYS if span.get(key) == original[start:end]]
    start, end = rewrite.span(start, end)
    moved = dict(zip(keys or ["answer_start"], (start, end), strict=False))
    return span | moved | dict.fromkeys(quoted, rewrite.text[start:end])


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
    has_ends = any(tag.startswith(("S-", "E-")) for tag in known)
    if has_ends:
        named = [
            {"S-": "B-", "E-": "I-"}.get(tag[:2], tag[:2]) + tag[2:]
            if isinstance(tag, str)
            else tag
            for tag in named
        ]
    is_bio |= has_ends
    result, last = [], -1
    for place, added in origins:
        tag = named[place]
        if added:
            tag = "O" if is_bio else next((name for name in ("DT", "DET") if name in known), tag)
        elif is_bio and isinstance(tag, str) and tag.startswith(("B-", "I-")):
            if place == last:
                tag = "I" + tag[1:]
            elif place > last + 1 and f"B{tag[1:]}" in named[last + 1 : place]:
                tag = "B" + tag[1:]  # the token that began the entity is gone
        last = last if added else place
        result.append(tag)
    if has_ends:
        result = list(map(_with_end, result, [*result[1:], "O"]))
    if not names:
        return result
    pairs = zip(result, origins, strict=True)
    return [names.index(tag) if tag in names else tags[place] for tag, (place, _) in pairs]


def _with_end(tag: Any, following: Any) -> Any:
    """From BIO back to BIOES."""
    if not isinstance(tag, str) or following == f"I{tag[1:]}":
        return tag
    return {"B-": "S-", "I-": "E-"}.get(tag[:2], tag[:2]) + tag[2:]
