# /// script
# requires-python = ">=3.11"
# dependencies = ["nlpaug==1.1.11", "augly==1.0.0"]
# ///
"""Gender swaps beside nlpaug and AugLy, their speed, and memory on a million rows.

Install the two packages named above. AugLy also needs the system's libmagic (Debian: libmagic1).
"""

import resource

from eval.augment.accuracy import report
from eval.common import parser, print_table, race, read_rows, sts
from st_subspace import ReflectionAugmenter
from st_subspace.augment.text.lookup import builtin_table


def one_way(forward):
    """Our words, as a plain dict. "her" becomes "his", its commoner role in real text."""
    words = {"he": "she", "him": "her", "his": "her", "himself": "herself"}
    if not forward:
        words = {"she": "he", "her": "his", "hers": "his", "herself": "himself"}
    entries = builtin_table("gender").entries.values()
    unsure = ("count", "counts", "master", "masters", "miss")  # these mostly mean something else
    return {
        e.word: e.partner for e in entries if e.forward == forward and e.word not in unsure
    } | words


def nlpaug(words):
    """`ReservedAug` swaps within a group, and a word belongs to the last group that has it."""
    from nlpaug.augmenter.word import ReservedAug

    groups = [[word.lower(), new.lower()] for word, new in words.items()]
    reserved = ReservedAug(groups, aug_p=1, aug_max=None, case_sensitive=False)
    reserved.reserved_token_dict = {word: n for n, (word, _) in enumerate(groups)}  # one way only
    return reserved.augment


def augly(words):
    """With None, it uses its own list, which has no directions."""
    from augly.text import SwapGenderedWords, replace_words

    if words is None:
        return SwapGenderedWords(aug_word_p=1)
    return lambda texts: replace_words(texts, aug_word_p=1, mapping=words)


def peers():
    forward, backward = one_way(True), one_way(False)
    lists = forward, backward, forward | backward | {"her": "him"}  # which suits WinoBias best
    return {
        "nlpaug, with our words": list(map(nlpaug, lists)),
        "AugLy, with our words": list(map(augly, lists)),
        "AugLy, with its own": [augly(None)] * 3,
    }


def speed(data, others):
    """With the default for names, which does more than the peers."""
    tools = {"ours": ReflectionAugmenter().augment} | {n: jobs[2] for n, jobs in others.items()}
    wikipedia = read_rows(data / "rewrites/geneval_validation.jsonl")
    corpora = [row["feminine"] for row in wikipedia], sts(data, "STSBenchmark", "train")[0]
    seconds = [
        race({n: lambda f=f, t=texts: f(t) for n, f in tools.items()}, 5) for texts in corpora
    ]
    return ([name, *(s[name] / s["ours"] for s in seconds)] for name in others)


def stream(data):
    from datasets import IterableDataset

    texts = sts(data, "STSBenchmark", "train")[0]
    rows = IterableDataset.from_generator(
        lambda: ({"text": f"{texts[n % len(texts)]} x{n}"} for n in range(10**6))
    )
    for count, _ in enumerate(ReflectionAugmenter("gender").augment_dataset(rows), 1):
        if count in (10**5, 10**6):
            print(
                f"{count:,} rows: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"
            )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--stream", action="store_true", help="measure memory too")
    options = arguments.parse_args()
    if options.stream:
        stream(options.data)
    others = peers()
    print_table(["time ÷ ours", "Wikipedia", "STSBenchmark"], speed(options.data, others))
    report(options.data, "test", others)
