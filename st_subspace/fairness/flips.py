"""What an audit shows a model: each text's counterparts in other groups."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.fairness.names import full_name
from st_subspace.fairness.templates import GROUP, NAME, filled
from st_subspace.notices import OtherLanguageWarning
from st_subspace.texts import as_texts

FORWARD, BACKWARD, MIXED = "forward", "backward", "mixed"
_VARIANTS = 32
_MANY_GROUPS, _FEW_GROUPS = 20, 6


class Flip(NamedTuple):
    """A text's counterpart, from its own `group` to the `target`. A mixed text has no target."""

    rewrite: Rewrite
    direction: str
    group: str = MIXED
    target: str | None = None


@dataclass(frozen=True)
class Scope:
    """The `groups` that were compared, and the name that a report shows for each direction."""

    groups: list[str]
    directions: dict[str, str]
    is_pair: bool  # whether a text has one counterpart, forward, backward or mixed
    is_ethnic: bool  # whether a whole name tells the group
    not_chosen: int  # the number of the attribute's other groups


class Flips(NamedTuple):
    """The `texts` have their slots filled. Those that can be flipped have `counterparts`."""

    scope: Scope
    texts: list[str]
    counterparts: dict[str, list[Flip]]


def find_flips(
    augmenter: ReflectionAugmenter, texts: Sequence[str], groups: str | Iterable[str] | None
) -> Flips:
    rewriter = text_rewriter(augmenter)
    attributes, sources = rewriter.groups(), [one.source for one in rewriter.attributes]
    slots = (GROUP, NAME) if sources in (["gender"], ["ethnicity"]) else (GROUP,)
    is_template = {text: any(slot in text.lower() for slot in slots) for text in texts}
    plain = [text for text in is_template if not is_template[text]]
    templates = [text for text in is_template if is_template[text]]
    if templates and len(attributes) > 1:
        raise ValueError(f"A text with {GROUP} takes one attribute. Audit each on its own.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)  # the main pass says so
        chosen = _chosen(augmenter, plain, groups)
        made = _from_templates(augmenter, templates, chosen) if templates else {}

    found = {
        text: [Flip(v.rewrites[0], name, own.group or MIXED, name) for name, v in versions]
        for text, own in zip(
            plain, rewriter.counterparts([[t] for t in plain], chosen), strict=True
        )
        if (versions := [(name, v) for name, v in own.versions.items() if v.texts != [text]])
    }
    from_templates = {text: flips for text, flips in made.values() if flips}
    is_pair = all(len(own) == 2 for own in attributes)
    not_chosen = len(
        {name for one in rewriter.attributes for name in one.target_groups} - {*chosen}
    )
    if is_pair:
        first, second = (" or ".join(dict.fromkeys(side)) for side in zip(*attributes, strict=True))
        ways = {FORWARD: (first, second), BACKWARD: (second, first), MIXED: (MIXED, None)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OtherLanguageWarning)
            keys = _directions(augmenter, {text: own[0].rewrite for text, own in found.items()})
        for text, (flip,) in from_templates.items():
            keys[text] = FORWARD if flip.group == first else BACKWARD
        for text, (flip,) in (found | from_templates).items():
            way = keys.get(text, MIXED)
            found[text] = [Flip(flip.rewrite, way, *ways[way])]
        compared = [first, second]
        names = {key: " → ".join(filter(None, way)) for key, way in ways.items()}
    else:
        found |= from_templates
        targets = dict.fromkeys(flip.direction for own in found.values() for flip in own)
        compared = chosen if len(attributes) == 1 else list(targets)
        names = {group: f"to {group}" for group in compared}
    scope = Scope(compared, names, is_pair, "ethnicity" in sources, not_chosen)
    return Flips(scope, [made[text][0] if text in made else text for text in texts], found)


def _chosen(
    augmenter: ReflectionAugmenter, texts: Sequence[str], groups: str | Iterable[str] | None
) -> list[str]:
    """Those asked for. Of very many, the first few and the few that the texts name most."""
    rewriter, known = text_rewriter(augmenter), augmenter.groups
    asked = [] if groups is None else as_texts(groups, "groups")
    spelt = {name.lower(): name for name in known} | {name: name for name in known}
    if asked == ["all"] and "all" not in spelt:
        return [name for one in rewriter.attributes for name in one.target_groups]
    wanted = [spelt.get(name) or spelt.get(name.lower()) for name in asked]
    if None in wanted or (groups is not None and not asked):
        wrong = f"There is no group {asked[wanted.index(None)]!r}" if asked else "No group is given"
        raise ValueError(f"{wrong}. Choose 'all', or among: {', '.join(known)}.")
    chosen: list[str] = []
    for attribute in rewriter.attributes:
        targets = attribute.target_groups
        own = [name for name in dict.fromkeys(wanted) if name and name in attribute.groups]
        if not own and len(targets) > _MANY_GROUPS:
            own, rest = targets[:_FEW_GROUPS], targets[_FEW_GROUPS:]
            counts = Counter(one.group for one in rewriter.counterparts([[t] for t in texts], ()))
            own += sorted(filter(counts.get, rest), key=lambda name: -counts[name])[:_FEW_GROUPS]
        chosen += own or targets
    return chosen


def _from_templates(
    augmenter: ReflectionAugmenter, templates: Sequence[str], groups: Sequence[str]
) -> dict[str, tuple[str, list[Flip]]]:
    """Each template as a text of the first group, and its counterparts in the others."""
    if len(groups) < 2:
        raise ValueError("A template is compared between groups. Choose two or more `groups=`.")
    rewriter = text_rewriter(augmenter)
    (words,), source = rewriter.groups(), rewriter.attributes[0].source
    gender = text_rewriter(ReflectionAugmenter("gender", names="keep"))
    genders = [one.group for one in gender.counterparts([[text] for text in templates], ())]
    made = {}
    for turn, (template, said) in enumerate(zip(templates, genders, strict=True)):
        own = said if said and source == "gender" else groups[0]
        others = [group for group in groups if group != own]
        fillings = []
        for group in own, *others:
            side = group if source == "gender" else said or ("male", "female")[turn % 2]
            name = full_name(group if source == "ethnicity" else None, side == "male", turn // 2)
            fillings.append({GROUP: words[group], NAME: name})
        text, edits = filled(template, fillings[0], fillings[1:])
        if said and source == "gender":  # its pronouns must follow the slot
            slots = {place for edit in edits[0] for place in range(edit.start, edit.end)}
            edits[0] += (e for e in rewriter.rewrites([text])[0].edits if e.start not in slots)
        flips = zip(others, edits, strict=True)
        made[template] = text, [Flip(Rewrite.of(text, e), to, own, to) for to, e in flips if e]
    return made


def _directions(augmenter: ReflectionAugmenter, changed: dict[str, Rewrite]) -> dict[str, str]:
    """A flip has a direction if flipping in that direction alone can make all of its edits."""
    ways = {direction: augmenter.one_way(direction) for direction in (FORWARD, BACKWARD)}
    directions: dict[str, str] = {}
    # An augmenter that draws some of its edits at random shows the others in its variants.
    for variants, direction in product((1, _VARIANTS), ways):
        rest = [text for text in changed if text not in directions]
        rows = text_rewriter(ways[direction]).versions([[text] for text in rest], variants)
        for text, versions in zip(rest, rows, strict=True):
            possible = {edit for version in versions for edit in version.edits}
            if possible.issuperset(changed[text].edits):
                directions[text] = direction
    return directions


def pieces(text: str, edits: Sequence[Edit]) -> list[tuple[str, str | None]]:
    """The text in parts, each with what replaced it, or None if it stayed."""
    parts, done = list[tuple[str, str | None]](), 0
    for edit in edits:
        parts += (text[done : edit.start], None), (edit.old, edit.new)
        done = edit.end
    return [*parts, (text[done:], None)]


def word_pairs(edits: Sequence[Edit]) -> list[tuple[str, str]]:
    """Each once, in lower case. An article that was added or dropped is no pair."""
    return list(dict.fromkeys((e.old.lower(), e.new.lower()) for e in edits if e.old and e.new))
