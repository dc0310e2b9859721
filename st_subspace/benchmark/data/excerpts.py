"""Questions on long texts, each with the character ranges that answer it."""

from dataclasses import dataclass
from pathlib import Path

from st_subspace.benchmark.data.search import QUERY_COLUMNS, texts_by_id, with_instruction
from st_subspace.files.tables import Row, Table, plain
from st_subspace.saving.cache import digest

Range = tuple[int, int]  # the start and end offsets of characters
DEFAULT_MAX_TOKENS = 300


@dataclass(frozen=True)
class Excerpts:
    """A task in which a method keeps up to `max_tokens` of each query's document."""

    queries: list[str]
    documents: list[str]
    owners: list[int]  # the index of each query's document
    answers: list[list[Range]]
    max_tokens: int = DEFAULT_MAX_TOKENS

    def key(self) -> str:
        """Return a hash of the task, for caching results."""
        return digest(vars(self))

    def kept(self, query: int, ranges: list[Range]) -> float:
        """Return the share of the characters of the query's answer that lie in `ranges`."""
        answer = {offset for start, end in self.answers[query] for offset in range(start, end)}
        return sum(any(start <= offset < end for start, end in ranges) for offset in answer) / len(
            answer
        )


def read_excerpts(
    folder: Path, split: str, max_tokens: int = DEFAULT_MAX_TOKENS, encoding: str | None = None
) -> Excerpts:
    """Read `documents.jsonl`, and the queries with their answers from `SPLIT.jsonl`."""
    path = folder / f"{split}.jsonl"
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no {path}. Write rows of query, document and spans there, or give another "
            "`split=`."
        )
    texts = texts_by_id(folder / "documents.jsonl", encoding, titled=False)
    indices, table = (
        {name: index for index, name in enumerate(texts)},
        Table(path, encoding=encoding),
    )
    query = table.find_first(QUERY_COLUMNS) or table.require("query")
    document, spans = table.require("document"), table.require("spans")
    instruction = table.find("instruction")
    task = Excerpts([], list(texts.values()), [], [], max_tokens)
    for row in table:
        if (name := row.text(document)) not in texts:
            raise ValueError(f"{row.place} names {name!r:.60}, which is no _id of documents.jsonl.")
        task.queries.append(with_instruction(row.text(query), row, instruction))
        task.owners.append(indices[name])
        task.answers.append(_answer_ranges(row, spans, len(texts[name])))
    if not task.queries:
        raise ValueError(f"{path} has no rows. Give a query on each.")
    return task


def _answer_ranges(row: Row, column: str, length: int) -> list[Range]:
    """Read a cell of [start, end] pairs, and check that they lie within `length` characters."""

    def is_range(value: object) -> bool:
        if not isinstance(value, list) or list(map(type, value)) != [int, int]:
            return False
        return 0 <= value[0] < value[1] <= length

    ranges = plain(row.cells.get(column))
    if not isinstance(ranges, list) or not ranges or not all(map(is_range, ranges)):
        raise ValueError(
            f"{row.place} has {ranges!r:.60} in {column!r}. Write each answer's start and end in "
            f"the document's {length:,} characters, such as [[10, 42]]."
        )
    return [(start, end) for start, end in ranges]
