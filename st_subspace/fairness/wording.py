"""A report in words: its plain text, and the sentences and cells that the page shares."""

from collections.abc import Callable, Sequence
from typing import Any

from st_subspace.display import printable
from st_subspace.fairness.estimates import Estimate
from st_subspace.fairness.findings import (
    Effect,
    Example,
    Figures,
    Findings,
    LabelFindings,
    PairEffect,
    Trial,
    label_name,
    score_name,
)
from st_subspace.fairness.flips import pieces
from st_subspace.fairness.groups import GroupFigures

Table = list[list[str]]  # the first row is the header

PAIRS, EXAMPLES = 5, 3
NO_CONTROL = "There is no control, since no flipped text has a name that could be changed."
_CONTEXT, _WIDTH = 40, 300  # the characters shown on each side of an edit, and of a whole text


def headline(findings: LabelFindings) -> list[str]:
    overall = findings.overall
    unmeasured = len(findings.unmeasured)
    if not overall.texts and not unmeasured:
        return [f"There is nothing to flip in {_texts(findings.total)}, so there is no rate."]
    lines = [f"{findings.flipped:,} of {_texts(findings.total)} could be flipped."]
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
        lines.append(f"The {score_name(findings.label)} moved up or down by {size} on average.")
    else:
        lines.append("The model gives labels alone. For a shift, return every class's score.")
    if outputs := findings.outputs:
        most = max(outputs, key=lambda name: (outputs[name].value, name == findings.label))
        if most != findings.label:
            size = with_interval(outputs[most], ".3f")
            lines.append(f"The {score_name(most)} moved most, by {size}.")
    return [*lines, *group_lines(findings), _control(findings)]


def group_lines(findings: Findings[Any, Any]) -> list[str]:
    scope = findings.scope
    among = f"{len(scope.groups):,} of " * bool(scope.not_chosen)
    among += counted(len(scope.groups) + scope.not_chosen, "group")
    tried = f"Each text was tried in {among}, and counts with the one that affected it most."
    return [tried] * (not scope.is_pair) + _gap_lines(findings)


def _gap_lines(findings: Findings[Any, Any]) -> list[str]:
    if not (gap := findings.gap):
        return [] if findings.scope.is_pair else ["No two groups have a text in common."]
    figure, size = findings.between_groups.figure, gap.size
    amount = with_interval(size, group_form(figure))
    line = f"The widest gap in the {figure} is {amount}: {gap.ahead} over {gap.behind}."
    if not size.value:
        line = f"The groups do not differ in the {figure}."
    elif not size.low:
        line += " It may be chance."
    rest = [group for group in findings.scope.groups if group not in findings.groups]
    left_out = f"Too few texts have a counterpart to compare these groups: {', '.join(rest)}."
    return [line, left_out] if rest else [line]


def group_form(figure: str) -> str:
    """The format of what groups are compared by."""
    return {"place": ".1f", "share": ".1%"}.get(figure.partition(" ")[0], ".3f")


def group_table(findings: Findings[Any, Any]) -> Table:
    """The group that is ahead comes first. Of the labels, it has the one that differs most."""
    figure = findings.between_groups.figure
    form, groups = group_form(figure), ordered_groups(findings)

    def spread(label: Any) -> float:
        shares = [own.labels[label] for own in groups.values()]
        return round(max(shares) - min(shares), 9)

    labels = next(iter(groups.values())).labels if figure.startswith("score") else {}
    shown = sorted(labels, key=spread)[-1:]
    return table(
        [
            {
                "Group": group,
                "Texts": f"{own.texts:,}",
                **{f"Labelled {label_name(one)}": f"{own.labels[one]:.1%}" for one in shown},
                figure[0].upper() + figure[1:]: format(own.mean.value, form),
                "Lead over the mean": with_interval(own.lead, f"+z{form}"),
            }
            for group, own in groups.items()
        ]
    )


def ordered_groups(findings: Findings[Any, Any]) -> dict[str, GroupFigures]:
    return dict(sorted(findings.groups.items(), key=lambda item: -item[1].lead.value))


def renaming(findings: Findings[Any, Any]) -> str:
    """What the control does."""
    is_ethnic = findings.scope.is_ethnic
    return f"another {'name of the same group' if is_ethnic else 'first name of the same gender'}"


def _control(findings: LabelFindings) -> str:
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
        f"Control: in {_texts(control.renamed.texts)}, {renaming(findings)} "
        f"{outcome(control.renamed)}. There, the flip {outcome(control.flipped)}."
    )


def direction_table(
    findings: Findings[Any, Figures], cells: Callable[[Figures], dict[str, str]]
) -> Table:
    names = drawn(findings).items()
    return table([{"Direction": name, **cells(findings.directions[key])} for key, name in names])


def drawn(findings: Findings[Any, Any]) -> dict[str, str]:
    """The names of the directions that some text took."""
    names = findings.scope.directions
    return {key: name for key, name in names.items() if findings.directions[key].texts}


def telling_pairs(findings: LabelFindings, count: int) -> Table:
    """Those that had any effect."""
    pairs = [
        pair
        for pair in findings.pairs
        if pair.effect.label_changes or (pair.effect.absolute_shift or Estimate(0, 0, 0)).value
    ]
    return pair_table(pairs[:count], effect_cells)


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


def effect_cells(effect: Effect) -> dict[str, str]:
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


def summary(findings: LabelFindings) -> str:
    return paragraphs(
        headline(findings),
        aligned(group_table(findings)),
        aligned(direction_table(findings, effect_cells) if findings.scope.is_pair else []),
        aligned(telling_pairs(findings, PAIRS)),
        [line for one in findings.worst(EXAMPLES) for line in example(one, answers(one))],
        aligned(list(map(list, findings.subject.facts().items()))),
    )


def paragraphs(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def example(edited: Trial, outcome: str) -> list[str]:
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
