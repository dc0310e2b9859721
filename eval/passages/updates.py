"""How many passages `sync` encodes after a one-line edit, a rename or a move of a manual's page."""

import random
import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

from eval.common import MINILM, parser, print_table
from eval.passages.search_speed import pages
from st_subspace import SubspaceIndex, SubspaceJohnson

SENTENCE = " This also holds behind a proxy, unless the server is set up in another way."
EDITS = {
    "lengthen a line": lambda line: line + SENTENCE,
    "insert a line": lambda line: f"{line}\n{SENTENCE.strip()}",
    "delete a line": lambda _: None,
}


def encoded_by_sync(index, folder):
    """Count the passages that reach the encoder."""
    encode = SubspaceJohnson.encode_readings
    with patch.object(SubspaceJohnson, "encode_readings", autospec=True, side_effect=encode) as spy:
        index.sync(folder)
    return sum(len(call.args[1]) for call in spy.call_args_list)


def counts(model, name, text, trials, scratch):
    """Yield each kind of change, with the passages that were encoded in each trial."""
    (folder := scratch / "manual").mkdir()
    page, lines, chance = folder / Path(name).name, text.split("\n"), random.Random(0)
    page.write_text(text, encoding="utf-8")
    index = SubspaceIndex.from_path(model, folder, scratch / "index")
    for change, edit in EDITS.items():
        encoded = []
        for _ in range(trials):
            row = chance.choice([n for n, line in enumerate(lines) if len(line.split()) > 3])
            lines[row : row + 1] = filter(None, [edit(lines[row])])
            page.write_text("\n".join(lines), encoding="utf-8")
            encoded.append(encoded_by_sync(index, folder))
        yield change, encoded
    page = page.rename(page.with_stem("renamed"))
    yield "rename", [encoded_by_sync(index, folder)]
    (folder / "archive").mkdir()
    page.rename(folder / "archive" / page.name)
    yield "move", [encoded_by_sync(index, folder)]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--pages", type=int, default=2, help="how many of the longest")
    arguments.add_argument("--trials", type=int, default=9)
    options = arguments.parse_args()
    model, rows = SubspaceJohnson(options.model), []
    longest = sorted(pages(options.data).items(), key=lambda page: -len(page[1]))[: options.pages]
    for name, text in longest:
        size = len(model.encode_spans([text], markup=[name]).documents[0].passages)
        with tempfile.TemporaryDirectory() as scratch:
            for change, encoded in counts(model, name, text, options.trials, Path(scratch)):
                rows.append((name, size, change, statistics.median(encoded), max(encoded)))
    print_table(["page", "passages", "change", "median encoded", "most encoded"], rows)
