import re

import pytest

from st_subspace import ReflectionAugmenter

# Each verb in braces must lose its singular form, and all others must keep theirs.
CASES = [
    'She {calls|call} it "odd" and {has|have} left.',
    "She {calls|call} it “odd, but it is mine” and {has|have} left.",
    "She {calls|call} it 'what Bo wants' and {has|have} left.",
    'She {calls|call} it "odd," and {has|have} left.',
    'She {says|say} "hi," {waves|wave} to me and {leaves|leave}.',
    'She {shouts|shout} "Stop!" and {runs|run} away.',
    "She {likes|like} it (which is rare) and {has|have} left.",
    "She {likes|like} it [it is new] but {does|do} not say so.",
    "She {likes|like} it — it is new — and {wants|want} more.",
    "She {sings|sing} (and {is|are} good at it).",
    "She {reads|read} the book, which is long, and {is|are} bored.",
    "She {meets|meet} Dr. Lee at 3:30 and {pays|pay} $4.50 for it.",
    "She {lives|live} there and {has|have} a dog.",
    "She left early and {wants|want} a refund.",
    'She {says|say} "the dog barks and bites."',
    'She {says|say} "Go." The dog barks and has fleas.',
    "She {sees|see} a dog (it barks and bites).",
    "She {says|say} there is a dog that barks and bites.",
]


@pytest.mark.parametrize("case", CASES)
def test_joined_verbs_agree_across_quotations_and_asides(case):
    text, expected = (re.sub(r"{(\w+)\|(\w+)}", side, case) for side in (r"\1", r"\2"))
    assert ReflectionAugmenter("neutral").augment(text) == expected.replace("She", "They")


def test_a_quoted_subject_has_no_verb_outside_its_quotation():
    text = 'Bo says "she sings" and has left.'
    assert ReflectionAugmenter("neutral").augment(text) == 'Bo says "they sing" and has left.'
