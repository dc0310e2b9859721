"""Questions on long texts, each with the places that answer it."""

from dataclasses import dataclass
from pathlib import Path

from st_subspace.benchmark.data.search import QUERY_COLUMNS, texts_by_id, with_instruction
from st_subspace.files.tables import Row, Table, plain
from st_subspace.saving.cache import digest

Place = tuple[int, int]
BUDGET = 300


@dataclass(frozen=True)
class Excerpts:
    """A method keeps up to `max_tokens` of each query's document."""

    queries: list[str]
    documents: list[str]
    owners: list[int]  # each query's document
    answers: list[list[Place]]
    max_tokens: int = BUDGET

    def key(self) -> str:
        return digest(vars(self))

    def kept(self, query: int, places: list[Place]) -> float:
        """The share of the answer's characters that lie in these places."""
        answer = {at for start, end in self.answers[query] for at in range(start, end)}
        return sum(any(start <= at < end for start, end in places) for at in answer) / len(answer)


def read_excerpts(
    folder: Path, split: str, max_tokens: int = BUDGET, encoding: str | None = None
) -> Excerpts:
    path = folder / f"{split}.jsonl"
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no {path}. Write rows of query, document and spans there, or give another "
            "`split=`."
        )
    texts = texts_by_id(folder / "documents.jsonl", encoding, titled=False)
    numbers, table = {name: n for n, name in enumerate(texts)}, Table(path, encoding=encoding)
    query = table.find_first(QUERY_COLUMNS) or table.require("query")
    document, spans = table.require("document"), table.require("spans")
    instruction = table.find("instruction")
    task = Excerpts([], list(texts.values()), [], [], max_tokens)
    for row in table:
        if (name := row.text(document)) not in texts:
            raise ValueError(f"{row.place} names {name!r:.60}, which is no _id of documents.jsonl.")
        task.queries.append(with_instruction(row.text(query), row, instruction))
        task.owners.append(numbers[name])
        task.answers.append(_places(row, spans, len(texts[name])))
    if not task.queries:
        raise ValueError(f"{path} has no rows. Give a query on each.")
    return task


def _places(row: Row, column: str, length: int) -> list[Place]:
    def is_place(own: object) -> bool:
        is_pair = isinstance(own, list) and list(map(type, own)) == [int, int]
        return isinstance(own, list) and is_pair and 0 <= own[0] < own[1] <= length

    places = plain(row.cells.get(column))
    if not isinstance(places, list) or not places or not all(map(is_place, places)):
        raise ValueError(
            f"{row.place} has {places!r:.60} in {column!r}. Write each answer's start and end in "
            f"the document's {length:,} characters, such as [[10, 42]]."
        )
    return [(start, end) for start, end in places]
