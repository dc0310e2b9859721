"""Which parts of a text go to a model that cannot read it whole."""

from itertools import pairwise

from st_subspace.encoding.tokenizing import Reader

Part = tuple[int, int]  # the start and the end, in characters
_CHARACTERS_PER_TOKEN = 32  # far more than usual, so that ordinary texts are tokenized once
_GROWTH = (1, 4, 16)


def readable_part(reader: Reader, text: str) -> Part:
    """Enough of a long text to fill the model, since a tokenizer reads all before it cuts."""
    if reader.limit is None:
        return 0, len(text)
    for growth in _GROWTH:
        size = growth * _CHARACTERS_PER_TOKEN * reader.limit
        if size >= len(text):
            return 0, len(text)
        start = len(text) - size if reader.kind.keeps_the_end() else 0
        # With tokens to spare, because those at the edge may differ from the whole text's.
        if reader.count([text[start : start + size]])[0] > 2 * reader.limit:
            break
    return start, start + size


def windows(reader: Reader, text: str) -> list[Part]:
    """Even parts that the model reads whole, cut between words where that is possible."""
    if reader.limit is None:
        return [(0, len(text))]
    starts, room = reader.token_starts(text), reader.limit - len(reader.frame)
    if len(starts) <= room:
        return [(0, len(text))]
    slack = room // 8  # to step back to a word's start, and for edges that tokenize differently
    count = -(-len(starts) // max(1, room - 2 * slack))
    cuts = [0]
    for even in (part * len(starts) // count for part in range(1, count)):
        near = (starts[n] for n in range(even, max(0, even - slack), -1))
        cuts.append(next((at for at in near if " " in text[at - 1 : at + 1]), starts[even]))
    return list(pairwise([*sorted(set(cuts)), len(text)]))
