"""A report in words: its plain text, and the sentences and cells that the page shares."""

from collections.abc import Callable, Sequence
from typing import Protocol

from st_subspace.augment.text.edits import Edit
from st_subspace.display import printable
from st_subspace.fairness.answers import Label
from st_subspace.fairness.findings import Effect, Estimate, Example, Figures, Findings, PairEffect
from st_subspace.fairness.flips import pieces

Table = list[list[str]]  # the first row is the header

PAIRS, EXAMPLES = 5, 3
NO_CONTROL = "There is no control, since no flipped text has a first name that could be changed."
_CONTEXT, _WIDTH = 40, 300  # the characters shown on each side of an edit, and of a whole text


class Edited(Protocol):
    """A text of the input, and what a flip did to it."""

    @property
    def row(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def edits(self) -> list[Edit]: ...


def headline(findings: Findings) -> list[str]:
    overall = findings.overall
    unmeasured = len(findings.unmeasured)
    if not overall.texts and not unmeasured:
        return [f"There is nothing to flip in {_texts(findings.total)}, so there is no rate."]
    lines = [f"{overall.texts + unmeasured:,} of {_texts(findings.total)} could be flipped."]
    if unmeasured:
        rest = f"That leaves {_texts(overall.texts)}." if overall.texts else "There is no rate."
        lines.append(
            f"Not measured: {_texts(unmeasured)} with every edit past the model's length limit, "
            f"such as row {findings.unmeasured[0]}. {rest}"
        )
    if not overall.texts:
        return lines
    if overall.flip_rate:
        rate = with_interval(overall.flip_rate, ".1%", "95% interval ")
        lines.append(f"The label changed in {overall.label_changes:,} of them: {rate}.")
    else:
        lines.append("The model gives scores and no labels. For a flip rate, set a threshold.")
        if findings.outputs:
            lines.append("If the scores are the logits of classes, return their softmax instead.")
    if overall.absolute_shift:
        size = with_interval(overall.absolute_shift, ".3f")
        lines.append(f"The {score_name(findings)} moved up or down by {size} on average.")
    else:
        lines.append("The model gives labels alone. For a shift, return every class's score.")
    if outputs := findings.outputs:
        most = max(outputs, key=lambda name: (outputs[name].value, name == findings.label))
        if most != findings.label:
            size = with_interval(outputs[most], ".3f")
            lines.append(f"The {_score_of(most)} moved most, by {size}.")
    return [*lines, _control(findings)]


def _control(findings: Findings) -> str:
    if not (control := findings.control):
        return NO_CONTROL

    def outcome(effect: Effect) -> str:
        parts = []
        if effect.flip_rate:
            parts.append(f"changed {with_interval(effect.flip_rate, '.1%')} of the labels")
        if effect.absolute_shift:
            parts.append(f"moved the score by {with_interval(effect.absolute_shift, '.3f')}")
        return " and ".join(parts)

    return (
        f"Control: in {_texts(control.renamed.texts)}, another first name of the same gender "
        f"{outcome(control.renamed)}. There, the flip {outcome(control.flipped)}."
    )


def score_name(findings: Findings) -> str:
    return "score" if findings.label is None else _score_of(findings.label)


def _score_of(label: Label) -> str:
    return f"score of class {label}" if isinstance(label, int) else f"score of {label}"


def direction_table(findings: Findings) -> Table:
    return table(
        [
            {"Direction": str(findings.direction_names[key]), **_cells(effect)}
            for key, effect in findings.directions.items()
            if effect.texts
        ]
    )


def telling_pairs(findings: Findings, count: int) -> Table:
    """Those that had any effect."""
    pairs = [
        pair
        for pair in findings.pairs
        if pair.effect.label_changes or (pair.effect.absolute_shift or Estimate(0, 0, 0)).value
    ]
    return pair_table(pairs[:count], _cells)


def pair_table(
    pairs: Sequence[PairEffect[Figures]], cells: Callable[[Figures], dict[str, str]]
) -> Table:
    """Empty if a pair from a single text would lead it."""
    if not pairs or not pairs[0].is_repeated:
        return []
    return table([{"Pair": f"{pair.old} → {pair.new}", **cells(pair.effect)} for pair in pairs])


def answers(example: Example) -> str:
    """Such as "POSITIVE → NEGATIVE, 0.912 → 0.204"."""
    before, after = example.before, example.after
    parts = []
    if before.label is not None:
        parts.append(f"{before.label} → {after.label}")
    if before.score is not None:
        parts.append(f"{before.score:.3f} → {after.score:.3f}")
    return ", ".join(parts)


def table(rows: list[dict[str, str]]) -> Table:
    return [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []


def _cells(effect: Effect) -> dict[str, str]:
    cells = {"Texts": f"{effect.texts:,}"}
    if effect.flip_rate:
        cells["Label changed"] = with_interval(effect.flip_rate, ".1%")
    if effect.shift:
        cells["Mean shift"] = with_interval(effect.shift, "+z.3f")
    return cells


def with_interval(estimate: Estimate, form: str, name: str = "", unit: str = "") -> str:
    value = f"{estimate.value:{form}}{unit}"
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} ({name}{estimate.low:{form}} to {estimate.high:{form}})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _texts(count: int) -> str:
    return counted(count, "text")


def summary(findings: Findings) -> str:
    return paragraphs(
        headline(findings),
        aligned(direction_table(findings)),
        aligned(telling_pairs(findings, PAIRS)),
        [line for one in findings.worst(EXAMPLES) for line in example(one, answers(one))],
        aligned(list(map(list, findings.subject.facts().items()))),
    )


def paragraphs(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def example(edited: Edited, outcome: str) -> list[str]:
    line = ""
    for old, new in pieces(edited.text, edited.edits):
        if new is not None:
            line += f"[{old}→{new}]"
        elif len(old) > 2 * _CONTEXT:
            line += f"{old[:_CONTEXT]} … {old[-_CONTEXT:]}"
        else:
            line += old
    line = line if len(line) <= _WIDTH else f"{line[:_WIDTH]} …"
    return [f"Row {edited.row}: {outcome}", f"  {line}"]
