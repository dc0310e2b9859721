"""The versions of a text that a symmetric model averages over."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from typing import cast

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter, with_ner
from st_subspace.augment.english import English, people
from st_subspace.augment.storage import described
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.augment.text.versions import TextRewriter
from st_subspace.notices import OtherLanguageWarning
from st_subspace.saving.cache import digest

_ADDRESS = re.compile(r"(?<![\w.+-])(?P<mailbox>[\w.+-]++)@[\w-]++\.[\w.-]*\w")
_MAILBOX = "name"
_FEW_GROUPS = 4  # bounds how often a text runs
_PASSAGE_RULES = 2  # raise it when a symmetric index cuts its passages or lists its words anew


@dataclass(frozen=True)
class Variants:
    """For each attribute in turn, every version so far and its flips."""

    augmenters: tuple[ReflectionAugmenter, ...]

    def __post_init__(self) -> None:
        for one in (one for augmenter in self.augmenters for one in described(augmenter)):
            options = one["options"]
            if options["direction"] != "both" or options["grammar"] == "neutral":
                raise ValueError(
                    "This attribute has one direction, so a text and its flip would still get "
                    "different answers. Give one that flips both ways, such as 'gender'."
                )
            if options["probability"] < 1 or options["max_edits"] is not None:
                raise ValueError("A text must flip whole. Leave out probability and max_edits.")

    def __call__(self, texts: Sequence[str]) -> list[list[Rewrite]]:
        """A text and its flip get the same list. A text without a flip gets only itself."""
        steps = self._steps()
        found = {text: [_without_mailboxes(text, steps)] for text in texts}
        either_gender = any(_grammar(step).rules == "gender" for step in steps)
        for step in steps:
            so_far = list(dict.fromkeys(one.text for own in found.values() for one in own))
            has_two = len(step.attributes[0].groups) == 2
            orbits = _flips(step, so_far) if has_two else _regrouped(step, so_far, either_gender)
            for text, own in found.items():
                later = [one.then(text, other) for one in own for other in orbits[one.text]]
                distinct = {version.text: version for version in later}
                found[text] = [distinct[version] for version in sorted(distinct)]
        return [found[text] for text in texts]

    @property
    def rules_version(self) -> str:
        """Return the version of the rules and word lists. Stored spans of another are outdated."""
        revisions = [text_rewriter(augmenter).revision for augmenter in self.augmenters]
        return digest([_PASSAGE_RULES, *revisions])

    def of_texts(self, texts: Sequence[str]) -> list[list[str]]:
        """Return each text's versions as strings."""
        return [[version.text for version in versions] for versions in self(texts)]

    def of_pairs(self, pairs: Sequence[Sequence[str]]) -> list[list[tuple[str, ...]]]:
        """Return each pair with all combinations of its texts' versions."""
        versions = iter(self.of_texts([text for pair in pairs for text in pair]))
        return [list(product(*islice(versions, len(pair)))) for pair in pairs]

    def _steps(self) -> list[TextRewriter]:
        """One for each attribute. Stock names come last, or a later flip would tell them apart."""
        wholes = (text_rewriter(with_ner(augmenter)) for augmenter in self.augmenters)
        steps = [replace(whole, attributes=[one]) for whole in wholes for one in whole.attributes]
        # A name alone tells a model as much as a pronoun does.
        steps = [_naming(s, "swap") if _grammar(s).names == "follow" else s for s in steps]
        return sorted(steps, key=lambda step: bool(_grammar(step).people))


def _without_mailboxes(text: str, steps: list[TextRewriter]) -> Rewrite:
    """Replace the part of each e-mail address before the "@", if people's names are to be hidden.

    The augmenter never rewrites an address, so the name in it would give the group away.
    """
    hiding = [
        step.attributes[0]
        for step in steps
        if _grammar(step).names == "swap" and _grammar(step).rules in ("gender", "ethnicity")
    ]
    edits = (
        Edit(*address.span("mailbox"), address["mailbox"], _MAILBOX, "grammar")
        for address in (_ADDRESS.finditer(text) if hiding and "@" in text else ())
        if not any(pattern.search(address[0]) for pattern in hiding[0].protected)
    )
    return Rewrite.of(text, (edit for edit in edits if edit.old != edit.new))


def _grammar(step: TextRewriter) -> English:
    return cast("English", step.attributes[0].grammar)


def _naming(step: TextRewriter, mode: str) -> TextRewriter:
    grammar = replace(_grammar(step), names=mode)
    return replace(step, attributes=[replace(step.attributes[0], grammar=grammar)])


def _flips(rewriter: TextRewriter, texts: list[str]) -> dict[str, list[Rewrite]]:
    """The flip, and the flip's flip.

    That is mostly the text itself. Where it is not, as with "Mrs", "Mr" and "Ms", the text would
    make its answer differ from its flip's.
    """
    flips = dict(zip(texts, rewriter.rewrites(texts), strict=True))
    changed = [text for text, flip in flips.items() if flip.edits]
    with warnings.catch_warnings(action="ignore", category=OtherLanguageWarning):
        back = rewriter.rewrites([flips[text].text for text in changed])
    orbits = {text: [flip] for text, flip in flips.items()}
    for text, again in zip(changed, back, strict=True):
        # A flip that leads nowhere would replace the text, so there the text stays.
        orbits[text].append(flips[text].then(text, again) if again.edits else Rewrite(text, []))
    return orbits


def _regrouped(
    rewriter: TextRewriter, texts: list[str], either_gender: bool
) -> dict[str, list[Rewrite]]:
    """A version in each of the first few groups, whichever groups the text names."""
    (attribute,) = rewriter.attributes
    few, rest = attribute.groups[:_FEW_GROUPS], attribute.groups[_FEW_GROUPS:]
    # The second group that a text names gets the next one, so that two people stay two.
    orders = {group: few[n:] + few[:n] + rest for n, group in enumerate(few)}
    words = _naming(rewriter, "keep")

    def moved(sources: dict[str, Rewrite], groups: list[str]) -> dict[str, dict[str, Rewrite]]:
        """For those of the texts that name a group."""
        found = words.regrouped(
            [[source.text] for source in sources.values()],
            lambda named: {one: dict(zip(named, orders[one], strict=False)) for one in groups},
        )
        return {
            text: dict.fromkeys(groups, source)
            | {group: source.then(text, *own.rewrites) for group, own in one.versions.items()}
            for (text, source), one in zip(sources.items(), found, strict=True)
            if one.group or source.edits
        }

    # Two moves leave each word in its usual form. In its own group, "Moslem" would stay.
    first = moved({text: Rewrite(text, []) for text in texts}, few[:1])
    with warnings.catch_warnings(action="ignore", category=OtherLanguageWarning):
        second = moved({text: own[few[0]] for text, own in first.items()}, few[1:2])
        versions = moved({text: own[few[1]] for text, own in second.items()}, few)
    result = {}
    for text in texts:
        own = versions.get(text) or dict.fromkeys(few, Rewrite(text, []))
        result[text] = list(_renamed(rewriter, text, own, either_gender))
    return result


def _renamed(
    rewriter: TextRewriter, text: str, versions: dict[str, Rewrite], either_gender: bool
) -> Iterator[Rewrite]:
    """Where names tell of the groups, each version's people get its group's stock names."""
    (attribute,), grammar = rewriter.attributes, _grammar(rewriter)
    has_names = grammar.people and grammar.names == "swap"
    if not has_names or (attribute.only_english and rewriter.is_foreign(text)):
        yield from versions.values()
        return
    read = cache(lambda version: grammar.read(version, attribute.protected))
    for group, version in versions.items():
        for is_male in (True, False) if either_gender else (None,):
            (changes,) = people.renamed([read(version.text)], group, fixed=True, is_male=is_male)
            edits = [edit for change in changes for edit in change.edits]
            yield version.then(text, Rewrite.of(version.text, edits))
