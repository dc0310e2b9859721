"""Encode a file's documents into an index for `search`, or add them to one."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import tee
from pathlib import Path

from st_subspace.cli import options as shared
from st_subspace.cli.documents import TEXTS_FILE, read_texts


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--file", type=Path, required=True, help=TEXTS_FILE)
    add("--column", "--columns", help="of the texts (text, or the only text column)")
    add("--id-column", help="(id or doc_id; else each document's position)")
    add("--output", "--index", type=Path, required=True, metavar="FOLDER")
    add("--add", action="store_true", help="to the index that is there, with its own model")
    shared.add_file_arguments(parser)
    shared.add_model_arguments(parser, similarity=False)


def run(options: Namespace) -> None:
    from st_subspace.search.store import part

    if not options.add and part(options.output, "json").exists():
        raise ValueError(f"{options.output} holds an index. Pass --add, or choose another folder.")
    has_ids, records = read_texts(options, "text")
    first, second = tee(records) if has_ids else (records, None)
    texts, ids = (text for _, text in first), (name for name, _ in second) if second else None

    from st_subspace.search.index import SubspaceIndex

    if options.add:
        model = shared.load_model(options) if shared.names_a_model(options) else None
        index = SubspaceIndex.load(options.output, model, device=options.device)
        index.add(texts, ids, batch_size=options.batch_size)
    else:
        model = shared.load_model(options)
        index = SubspaceIndex.build(
            model, texts, options.output, ids=ids, batch_size=options.batch_size
        )
    note = "" if has_ids else " The file had no ids, so its texts are known by position."
    print(f"{options.output} holds {len(index):,} documents.{note}", file=sys.stderr)
