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
    """Lists the versions of a text that a symmetric model averages over, for its `augmenters`."""

    augmenters: tuple[ReflectionAugmenter, ...]

    def __post_init__(self) -> None:
        """Refuse attributes that rewrite in only one direction, or only part of a text."""
        for attribute in (
            attribute for augmenter in self.augmenters for attribute in described(augmenter)
        ):
            options = attribute["options"]
            if options["direction"] != "both" or options["grammar"] == "neutral":
                raise ValueError(
                    "This attribute has one direction, so a text and its flip would still get "
                    "different answers. Give one that flips both ways, such as 'gender'."
                )
            if options["probability"] < 1 or options["max_edits"] is not None:
                raise ValueError("A text must flip whole. Leave out probability and max_edits.")

    def __call__(self, texts: Sequence[str]) -> list[list[Rewrite]]:
        """Return each text's versions, sorted. A text and its counterfactual get the same list.

        A text that cannot be flipped has one version.
        """
        steps = self._steps()
        versions = {text: [_without_mailboxes(text, steps)] for text in texts}
        either_gender = any(_grammar(step).rules == "gender" for step in steps)
        for step in steps:
            so_far = (version.text for rewrites in versions.values() for version in rewrites)
            sources = list(dict.fromkeys(so_far))
            if len(step.attributes[0].groups) == 2:
                rewritten = _flips(step, sources)
            else:
                rewritten = _regrouped(step, sources, either_gender)
            for text, earlier in versions.items():
                later = [
                    first.then(text, then) for first in earlier for then in rewritten[first.text]
                ]
                distinct = {version.text: version for version in later}
                versions[text] = [distinct[version] for version in sorted(distinct)]
        return [versions[text] for text in texts]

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
        """Return one rewriter for each attribute, in the order in which they are applied.

        Attributes that give people fixed names come last, or a later rewrite would change those
        names.
        """
        wholes = (text_rewriter(with_ner(augmenter)) for augmenter in self.augmenters)
        steps = [
            replace(whole, attributes=[attribute])
            for whole in wholes
            for attribute in whole.attributes
        ]
        # Swap names even without a pronoun, since a name alone reveals the group too.
        steps = [
            _naming(rewriter, "swap") if _grammar(rewriter).names == "follow" else rewriter
            for rewriter in steps
        ]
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
    """Return the rewriter with another value of the augmenter's `names=` option."""
    grammar = replace(_grammar(step), names=mode)
    return replace(step, attributes=[replace(step.attributes[0], grammar=grammar)])


def _flips(rewriter: TextRewriter, texts: list[str]) -> dict[str, list[Rewrite]]:
    """Return each text's counterfactual, and the counterfactual of that.

    The second is usually the text itself. But "Mrs" becomes "Mr" and then "Ms", and keeping "Mrs"
    would give the text other versions than its counterfactual has.
    """
    flips = dict(zip(texts, rewriter.rewrites(texts), strict=True))
    changed = [text for text, flip in flips.items() if flip.edits]
    with warnings.catch_warnings(action="ignore", category=OtherLanguageWarning):
        back = rewriter.rewrites([flips[text].text for text in changed])
    orbits = {text: [flip] for text, flip in flips.items()}
    for text, again in zip(changed, back, strict=True):
        # If the counterfactual cannot be flipped back, keep the original as the second version.
        orbits[text].append(flips[text].then(text, again) if again.edits else Rewrite(text, []))
    return orbits


def _regrouped(
    rewriter: TextRewriter, texts: list[str], either_gender: bool
) -> dict[str, list[Rewrite]]:
    """Return each text rewritten for each of the attribute's first four groups."""
    (attribute,) = rewriter.attributes
    few, rest = attribute.groups[:_FEW_GROUPS], attribute.groups[_FEW_GROUPS:]
    # The second group that a text names gets the next one, so that two people stay two.
    orders = {group: few[n:] + few[:n] + rest for n, group in enumerate(few)}
    words = _naming(rewriter, "keep")

    def moved(sources: dict[str, Rewrite], groups: list[str]) -> dict[str, dict[str, Rewrite]]:
        """Rewrite the texts that name a group into each of `groups`, and leave out the others."""
        rows = words.regrouped(
            [[source.text] for source in sources.values()],
            lambda named: {
                group: dict(zip(named, orders[group], strict=False)) for group in groups
            },
        )
        results = {}
        for (text, source), row in zip(sources.items(), rows, strict=True):
            if row.group or source.edits:
                results[text] = dict.fromkeys(groups, source)
                for group, version in row.versions.items():
                    results[text][group] = source.then(text, *version.rewrites)
        return results

    # Rewriting twice first normalises the words, so that "Moslem" and "Muslim" end up the same.
    first = moved({text: Rewrite(text, []) for text in texts}, few[:1])
    with warnings.catch_warnings(action="ignore", category=OtherLanguageWarning):
        second = moved({text: by_group[few[0]] for text, by_group in first.items()}, few[1:2])
        versions = moved({text: by_group[few[1]] for text, by_group in second.items()}, few)
    result = {}
    for text in texts:
        by_group = versions.get(text) or dict.fromkeys(few, Rewrite(text, []))
        result[text] = list(_renamed(rewriter, text, by_group, either_gender))
    return result


def _renamed(
    rewriter: TextRewriter, text: str, versions: dict[str, Rewrite], either_gender: bool
) -> Iterator[Rewrite]:
    """Yield the versions with each group's fixed names, if the attribute hides names."""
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
