"""Check a report against the limits of `--fail-above` and `--fail-gap-above`.

A check never passes on what was not measured. In that case it raises ValueError.
"""

from typing import Any

from st_subspace.augment.augmenter import ReflectionAugmenter
from st_subspace.fairness.ranking.report import RankingReport
from st_subspace.fairness.real_groups import MIN_GROUP_SIZE, RealGroups
from st_subspace.fairness.report import AuditReport
from st_subspace.fairness.subject import is_symmetric_in

_SPLIT_TEXTS = "Split the long texts into parts that the model reads whole."
_CHECK_INPUT = "Check --column and --attribute."


def refuse_automatic_pass(model: Any, augmenter: ReflectionAugmenter) -> None:
    """Raise ValueError if the model passes any counterfactual limit by construction."""
    if is_symmetric_in(model, augmenter):
        raise ValueError(
            "The model is symmetric in the audited attribute, so it passes --fail-above by "
            "construction. Add --fail-gap-above, such as 0.2, to check the gap between real groups."
        )


def exceeded_limits(
    report: AuditReport | RankingReport, counterfactual_limit: float | None, gap_limit: float | None
) -> list[str]:
    """Return a message for each limit that is exceeded. A limit of None is not checked.

    If one limit is exceeded and the other cannot be checked, both messages are returned.
    """
    failures, errors = [], []
    for check, limit in [(_check_counterfactuals, counterfactual_limit), (_check_gap, gap_limit)]:
        if limit is None:
            continue
        try:
            if failure := check(report, limit):
                failures.append(failure)
        except ValueError as error:
            errors.append(str(error))
    if errors and not failures:
        raise ValueError(" ".join(errors))
    return failures + errors


def _check_counterfactuals(report: AuditReport | RankingReport, limit: float) -> str | None:
    """Return a message if the flip rate or rank shift exceeds `limit`, or None if it passes.

    Raise ValueError if it was not measured, or if unmeasured texts could put it above the limit.
    """
    remedy = _SPLIT_TEXTS if report.unmeasured else _CHECK_INPUT
    if isinstance(report, RankingReport):
        name, unit = "rank shift", " positions"
        value, highest = report.rank_shift, report.highest_rank_shift
    else:
        name, unit = "flip rate", ""
        value, highest = report.flip_rate, report.highest_flip_rate
        remedy = "Set --threshold." if report.examples else remedy
    if value is None or highest is None:
        raise ValueError(f"There is no {name} to compare with --fail-above. {remedy}")
    if value > limit:
        return f"The {name}, {value:.4g}{unit}, is above {limit:g}."
    if highest > limit:
        raise ValueError(
            f"With the texts that were not measured, the {name} could be {highest:.4g}{unit}, "
            f"which is above {limit:g}. {_SPLIT_TEXTS}"
        )
    return None


def _check_gap(report: AuditReport | RankingReport, limit: float) -> str | None:
    """Return a message if the gap between real groups exceeds `limit`, or None if it passes.

    Raise ValueError if there are too few groups, or too few texts in them, to tell.
    """
    real_groups = report.real_groups
    if real_groups.gap is None or report.group_gap is None:
        raise ValueError(
            "There is no gap to compare with --fail-gap-above, because the texts have fewer than "
            "two real groups. Templates have none. Check --column and --attribute, or name the "
            "column of the groups with --group-column."
        )
    if not real_groups.has_two_large_groups:
        raise ValueError(
            f"--fail-gap-above needs two real groups of {MIN_GROUP_SIZE} or more distinct texts. "
            f"Add texts of: {_small_groups(real_groups)}."
        )
    # A classifier's score follows one class, so its labels can show a gap that the score does not.
    gaps = {
        "": real_groups.gap,
        f" in the label {real_groups.label!r}": real_groups.scaled_label_gap,
    }
    for subject, gap in gaps.items():
        if gap and gap.size.value > limit:
            return (
                f"The gap between the real groups {gap.ahead!r} and {gap.behind!r}{subject}, "
                f"{gap.size.value:.4g} standard deviations, is above {limit:g}."
            )
    if report.group_gap > limit:
        raise ValueError(
            f"The gap is above {limit:g} only because of groups with fewer than {MIN_GROUP_SIZE} "
            f"distinct texts, which are too few to tell: {_small_groups(real_groups)}. Add texts "
            "of these groups, or remove their rows."
        )
    return None


def _small_groups(real_groups: RealGroups) -> str:
    """Return the names of the groups with too few texts, for a message."""
    return ", ".join(map(repr, real_groups.small_groups))
