"""Make each text's counterfactuals: the same text, rewritten for other groups."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.text.edits import Rewrite
from st_subspace.fairness.names import full_name
from st_subspace.fairness.templates import GROUP, NAME, fill_template
from st_subspace.notices import OtherLanguageWarning
from st_subspace.texts import as_texts

FORWARD, BACKWARD, MIXED = "forward", "backward", "mixed"
_VARIANTS = 32
_MANY_GROUPS, _FEW_GROUPS = 20, 6


class Counterfactual(NamedTuple):
    """A text rewritten from its `group` to the `target`. A text of mixed groups has no target."""

    rewrite: Rewrite
    direction: str
    group: str = MIXED
    target: str | None = None


ByText = dict[str, list[Counterfactual]]


@dataclass(frozen=True)
class Scope:
    """The `groups` that were compared, and the name that a report shows for each direction."""

    groups: list[str]
    directions: dict[str, str]
    is_pair: bool  # whether a text has one counterfactual: forward, backward or mixed
    is_ethnic: bool  # whether a surname tells the group too
    not_chosen: int  # the number of the attribute's groups that were left out


class Counterfactuals(NamedTuple):
    """The `texts`, with templates filled in, and the counterfactuals of those that have any."""

    scope: Scope
    texts: list[str]
    by_text: ByText


def find_templates(augmenter: ReflectionAugmenter, texts: Iterable[str]) -> list[str]:
    """Return the distinct texts that have a slot which this attribute fills."""
    sources = [attribute.source for attribute in text_rewriter(augmenter).attributes]
    slots = (GROUP, NAME) if sources in (["gender"], ["ethnicity"]) else (GROUP,)
    return [text for text in dict.fromkeys(texts) if any(slot in text.lower() for slot in slots)]


def make_counterfactuals(
    augmenter: ReflectionAugmenter, texts: Sequence[str], groups: str | Iterable[str] | None
) -> Counterfactuals:
    """Rewrite each text for the other `groups`, and fill in each template for all of them."""
    rewriter = text_rewriter(augmenter)
    templates = dict.fromkeys(find_templates(augmenter, texts))
    ordinary_texts = [text for text in dict.fromkeys(texts) if text not in templates]
    if templates and len(rewriter.attributes) > 1:
        raise ValueError(f"A text with {GROUP} takes one attribute. Audit each on its own.")
    all_groups = [name for attribute in rewriter.attributes for name in attribute.target_groups]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)  # `_rewrite` warns once
        if templates and groups is None:
            chosen = all_groups
        else:
            chosen = _choose_groups(augmenter, ordinary_texts, groups)
        filled = _fill_templates(augmenter, list(templates), chosen) if templates else {}
    by_text = _rewrite(augmenter, ordinary_texts, chosen)
    from_templates = {text: versions for text, versions in filled.values() if versions}

    groups_by_attribute = rewriter.groups()
    is_pair = all(len(names) == 2 for names in groups_by_attribute)
    if is_pair:
        sides = zip(*groups_by_attribute, strict=True)
        first, second = (" or ".join(dict.fromkeys(side)) for side in sides)
        endpoints = {FORWARD: (first, second), BACKWARD: (second, first), MIXED: (MIXED, None)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OtherLanguageWarning)
            directions = _find_directions(augmenter, by_text)
        for text, (version,) in from_templates.items():
            directions[text] = FORWARD if version.group == first else BACKWARD
        for text, (version,) in (by_text | from_templates).items():
            direction = directions.get(text, MIXED)
            by_text[text] = [Counterfactual(version.rewrite, direction, *endpoints[direction])]
        compared = [first, second]
        titles = {key: " → ".join(filter(None, ends)) for key, ends in endpoints.items()}
    else:
        by_text |= from_templates
        targets = dict.fromkeys(v.direction for versions in by_text.values() for v in versions)
        compared = chosen if len(groups_by_attribute) == 1 else list(targets)
        titles = {group: f"to {group}" for group in compared}
    is_ethnic = any(attribute.source == "ethnicity" for attribute in rewriter.attributes)
    scope = Scope(compared, titles, is_pair, is_ethnic, len(set(all_groups) - set(chosen)))
    filled_texts = [filled[text][0] if text in filled else text for text in texts]
    return Counterfactuals(scope, filled_texts, by_text)


def _rewrite(augmenter: ReflectionAugmenter, texts: Sequence[str], groups: list[str]) -> ByText:
    """Return the counterfactuals of the texts that change in at least one of the `groups`."""
    by_text = {}
    results = text_rewriter(augmenter).counterparts([[text] for text in texts], groups)
    for text, result in zip(texts, results, strict=True):
        versions = [
            Counterfactual(version.rewrites[0], target, result.group or MIXED, target)
            for target, version in result.versions.items()
            if version.texts != [text]
        ]
        if versions:
            by_text[text] = versions
    return by_text


def _choose_groups(
    augmenter: ReflectionAugmenter, texts: Sequence[str], groups: str | Iterable[str] | None
) -> list[str]:
    """Return the requested groups. Of over 20, the default is the first 6 and the 6 commonest."""
    rewriter, known = text_rewriter(augmenter), augmenter.groups
    requested = [] if groups is None else as_texts(groups, "groups")
    spellings = {name.lower(): name for name in known} | {name: name for name in known}
    if requested == ["all"] and "all" not in spellings:
        return [name for attribute in rewriter.attributes for name in attribute.target_groups]
    names = [spellings.get(name) or spellings.get(name.lower()) for name in requested]
    remedy = f"Choose 'all', or among: {', '.join(known)}."
    if None in names:
        raise ValueError(f"There is no group {requested[names.index(None)]!r}. {remedy}")
    if groups is not None and not requested:
        raise ValueError(f"No group is given. {remedy}")
    chosen: list[str] = []
    for attribute in rewriter.attributes:
        targets = attribute.target_groups
        selected = [name for name in dict.fromkeys(names) if name and name in attribute.groups]
        if not selected and len(targets) > _MANY_GROUPS:
            results = rewriter.counterparts([[text] for text in texts], ())
            counts = Counter(result.group for result in results)
            mentioned = filter(counts.get, targets[_FEW_GROUPS:])
            commonest = sorted(mentioned, key=lambda name: -counts[name])[:_FEW_GROUPS]
            selected = targets[:_FEW_GROUPS] + commonest
        chosen += selected or targets
    return chosen


def _fill_templates(
    augmenter: ReflectionAugmenter, templates: Sequence[str], groups: Sequence[str]
) -> dict[str, tuple[str, list[Counterfactual]]]:
    """Return each template as a text of one group, with its counterfactuals in the others."""
    if len(groups) < 2:
        raise ValueError("A template is compared between groups. Choose two or more `groups=`.")
    rewriter = text_rewriter(augmenter)
    (group_words,), source = rewriter.groups(), rewriter.attributes[0].source
    gender_rewriter = text_rewriter(ReflectionAugmenter("gender", names="keep"))
    results = gender_rewriter.counterparts([[template] for template in templates], ())
    stated_genders = [result.group for result in results]
    filled = {}
    for index, (template, stated_gender) in enumerate(zip(templates, stated_genders, strict=True)):
        first_group = stated_gender if stated_gender and source == "gender" else groups[0]
        targets = [group for group in groups if group != first_group]
        slot_words = []
        for group in first_group, *targets:
            gender = group if source == "gender" else stated_gender or ("male", "female")[index % 2]
            name = full_name(group if source == "ethnicity" else None, gender == "male", index // 2)
            slot_words.append({GROUP: group_words[group], NAME: name})
        text, edits = fill_template(template, slot_words[0], slot_words[1:])
        if stated_gender and source == "gender":  # the pronouns must change with the slots
            in_slots = {offset for edit in edits[0] for offset in range(edit.start, edit.end)}
            edits[0] += (e for e in rewriter.rewrites([text])[0].edits if e.start not in in_slots)
        versions = [
            Counterfactual(Rewrite.of(text, target_edits), target, first_group, target)
            for target, target_edits in zip(targets, edits, strict=True)
            if target_edits
        ]
        filled[template] = text, versions
    return filled


def _find_directions(augmenter: ReflectionAugmenter, by_text: ByText) -> dict[str, str]:
    """Return the direction of each text whose edits can all be made in one direction alone."""
    one_way = {direction: augmenter.one_way(direction) for direction in (FORWARD, BACKWARD)}
    directions: dict[str, str] = {}
    # An augmenter that picks its edits at random needs many variants to show all possible edits.
    for variants, direction in product((1, _VARIANTS), one_way):
        undecided = [text for text in by_text if text not in directions]
        rows = text_rewriter(one_way[direction]).versions([[text] for text in undecided], variants)
        for text, versions in zip(undecided, rows, strict=True):
            possible_edits = {edit for version in versions for edit in version.edits}
            if possible_edits.issuperset(by_text[text][0].rewrite.edits):
                directions[text] = direction
    return directions
