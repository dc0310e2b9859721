"""Queries, documents and right answers, from a BEIR folder or from rows of a file."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from st_subspace.files.csv_layout import Layout
from st_subspace.files.header import fold, listed
from st_subspace.files.lines import read_lines
from st_subspace.files.tables import Row, Table, plain
from st_subspace.saving.cache import digest

QUERY_COLUMNS = ("query", "anchor", "question")
_GRADE = re.compile(r"-?\d+(\.0*)?")


@dataclass(frozen=True)
class Search:
    """A retrieval, reranking or selection task.

    A position is an index into the query's `candidates`, or into `documents` if there are no
    candidates. When scores tie, the earlier position wins.
    """

    metric: Literal["ndcg_at_10", "map", "mrr", "complete"]
    queries: list[str]
    documents: list[str]
    candidates: list[list[int]] | None  # None if each query searches all documents
    grades: list[dict[int, int]] = field(default_factory=list)  # each query's, by position
    needed: list[list[list[int]]] = field(default_factory=list)  # any of these sets will do
    top_k: int = 10  # how many documents `mmr` and `select` choose
    # For each query that is also a document, that document's position.
    itself: dict[int, int] = field(default_factory=dict)

    def key(self) -> str:
        """Return a hash of the task, for caching results."""
        documents = list(map(digest, self.documents))  # hashed singly, to save memory
        return digest(vars(self) | {"documents": documents})

    def without_itself(self, query: int, positions: list[int]) -> list[int]:
        """Drop from `positions` the document that is the query itself, if there is such."""
        itself = self.itself.get(query)
        return (
            positions
            if itself is None
            else [position for position in positions if position != itself]
        )

    def numbers(self, query: int, positions: list[int]) -> list[int]:
        """Convert a query's `positions` to indices into `documents`."""
        return (
            [self.candidates[query][position] for position in positions]
            if self.candidates
            else positions
        )

    def of_candidates(self, rows: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        """Reduce each query's scores of all documents to those of its candidates, in order."""
        return map(np.take, rows, self.candidates) if self.candidates else rows


def read_beir(
    folder: Path, split: str, encoding: str | None = None, quoted: bool | None = None
) -> Search:
    """Read a BEIR folder as mteb does: titles precede texts, and only judged queries count."""
    for name in ("corpus.jsonl", "queries.jsonl", "qrels"):
        if not (folder / name).exists():
            raise FileNotFoundError(
                f"{folder} has no {name}. A BEIR folder holds corpus.jsonl, queries.jsonl and "
                "qrels/test.tsv."
            )
    qrels = folder / "qrels" / f"{split}.tsv"
    if not qrels.is_file():
        splits = ", ".join(sorted(path.stem for path in qrels.parent.glob("*.tsv"))) or "none"
        raise FileNotFoundError(f"There is no {qrels}. Give another `split=`. It has: {splits}.")
    judged = _judgements(qrels, encoding, quoted is not False)
    table = Table(folder / "queries.jsonl", encoding=encoding)
    text, instruction = table.require("text"), table.find("instruction")
    queries = {
        query_id: {"text": row.text(text), "instruction": _instruction(row, instruction)}
        for query_id, row in _rows_by_id(table)
    }
    corpus = texts_by_id(folder / "corpus.jsonl", encoding, titled=True)
    return _judged_search(queries, corpus, judged, str(qrels))


def search_of_task(task: Any, split: str) -> Search | None:
    """Return the rows of an mteb task that asks for nDCG@10 on one whole corpus, or else None."""
    metadata = task.metadata
    is_plain = metadata.type == "Retrieval" and metadata.main_score == "ndcg_at_10"
    if not is_plain or len(task.hf_subsets) > 1 or split not in task.eval_splits:
        return None
    task.load_data()
    task.convert_v1_dataset_format_to_v2(None)
    (data,) = (subset[split] for subset in task.dataset.values())
    queries = {row["id"]: row for row in data["queries"]}
    if data.get("top_ranked") or not all(isinstance(row["text"], str) for row in queries.values()):
        return None
    corpus = {row["id"]: document_text(row) for row in data["corpus"]}
    return _judged_search(queries, corpus, data["relevant_docs"], metadata.name)


def query_text(row: Mapping[str, Any]) -> str:
    """Join a query as mteb does: an instruction follows a text, and precedes a conversation."""
    text, instruction = row["text"], row.get("instruction")
    if isinstance(text, str):
        return text if instruction is None else f"{text} {instruction}"
    turns = "; ".join(
        turn if isinstance(turn, str) else f"{turn['role']}: {turn['content']}" for turn in text
    )
    return turns if instruction is None else f"{instruction} {turns}"


def with_instruction(query: str, row: Row, column: str | None) -> str:
    """Return the query followed by the row's instruction, if that `column` holds one."""
    return query_text({"text": query, "instruction": _instruction(row, column)})


def _instruction(row: Row, column: str | None) -> str | None:
    """Return the text in the row's instruction column, or None if there is none."""
    return row.text(column) if column and plain(row.cells.get(column)) else None


def document_text(row: Mapping[str, Any]) -> str:
    """Join a document's title and text, as mteb does for any encoder."""
    return f"{row.get('title') or ''} {row['text']}".strip()


def _judged_search(
    queries: Mapping[str, Mapping[str, Any]],
    corpus: dict[str, str],
    judged: dict[str, dict[str, int]],
    qrels: str,
) -> Search:
    """Build the task from query rows and documents by id. `qrels` names `judged` in messages."""
    asked = [query for query in judged if query in queries]
    ids = sorted(corpus, reverse=True)  # trec_eval's order for ties
    absent = sorted({name for query in asked for name in judged[query]} - corpus.keys())
    positions = {name: position for position, name in enumerate(ids + absent)}
    grades = [
        {positions[name]: grade for name, grade in judged[query].items() if grade > 0}
        for query in asked
    ]
    if not any(position < len(ids) for relevant in grades for position in relevant):
        raise ValueError(
            f"{qrels} gives no query of queries.jsonl a relevant document of corpus.jsonl. Its "
            "columns must be a query's _id, a document's _id, and a grade above 0."
        )
    if lost := len(judged) - len(asked):
        warnings.warn(f"Left out {lost} queries of {qrels} that have no text.", stacklevel=2)
    if absent:
        message = f"The corpus lacks {len(absent)} documents of {qrels}, so no method finds them."
        warnings.warn(message, stacklevel=2)
    in_corpus = _queries_in_corpus({query: row["text"] for query, row in queries.items()}, corpus)
    itself = {
        index: positions[query]
        for index, query in enumerate(asked)
        if query in in_corpus and judged[query].get(query, 0) <= 0
    }
    query_texts = [query_text(queries[query]) for query in asked]
    documents = [corpus[name] for name in ids]
    return Search("ndcg_at_10", query_texts, documents, None, grades, itself=itself)


def _queries_in_corpus(queries: dict[str, str], corpus: dict[str, str]) -> set[str]:
    """Return the ids of the queries that are also documents.

    A shared id is not enough, since both files may count from 1. If more than half of the documents
    with a shared id contain that query's text, all shared ids count. Otherwise only equal texts do.
    """
    shared = queries.keys() & corpus.keys()
    texts = {name: (fold(queries[name]), fold(corpus[name])) for name in shared}
    if 2 * sum(query in document for query, document in texts.values()) > len(shared):
        return shared
    return {name for name, (query, document) in texts.items() if query == document}


def _judgements(path: Path, encoding: str | None, quoted: bool) -> dict[str, dict[str, int]]:
    """Read a qrels file into grades, by query id and then document id."""
    judged: dict[str, dict[str, int]] = {}
    for number, row in Layout("\t", quoted).rows(read_lines(path, encoding), 1):
        cells = [cell.strip() for cell in row]
        if len(cells) >= 3 and not any(cells[3:]) and _GRADE.fullmatch(cells[2]):
            judged.setdefault(cells[0], {})[cells[1]] = int(float(cells[2]))
        elif any(cells) and (number > 1 or re.search(r"\d", cells[-1])):  # line 1 may be a header
            raise ValueError(
                f"Line {number} of {path} has {listed(cells)}. Write a query's id, a "
                "document's id and a whole number, with tabs between them."
            )
    return judged


def texts_by_id(path: Path, encoding: str | None, *, titled: bool) -> dict[str, str]:
    """Read each row's text, with its title before it if `titled`."""
    table = Table(path, encoding=encoding)
    text, title = table.require("text"), table.find("title") if titled else None
    texts: dict[str, str] = {}
    for name, row in _rows_by_id(table):
        heading = row.text(title) if title and row.cells.get(title) else ""
        texts[name] = f"{heading} {row.text(text)}".strip() if titled else row.text(text)
    return texts


def _rows_by_id(table: Table) -> Iterator[tuple[str, Row]]:
    """Yield each row with its id, and raise ValueError if an id repeats."""
    column = table.find_first(("_id", "id")) or table.require("_id")
    seen: set[str] = set()
    for row in table:
        if (name := row.text(column)) in seen:
            raise ValueError(f"{row.place} repeats the id {name!r}. Give each row its own.")
        seen.add(name)
        yield name, row


def read_triplets(table: Table) -> Search:
    """Read rows of a query, positives and negatives as a reranking task.

    Rows with the same query and instruction are merged. A cell holds a text or a list of texts.
    """
    query = table.find_first(QUERY_COLUMNS) or table.require("query")
    positive, instruction = table.require("positive"), table.find("instruction")
    numbered = [key for key in table.titles if re.fullmatch(r"negative\d*", fold(key))]
    negatives = numbered or [table.require("negative")]
    judged: dict[str, dict[str, bool]] = {}
    for row in table:
        relevance = judged.setdefault(with_instruction(row.text(query), row, instruction), {})
        for text in (text for column in negatives for text in _texts(row, column)):
            relevance.setdefault(text, False)
        relevance.update(dict.fromkeys(_texts(row, positive), True))
    kept = {
        text: list(relevance.items())
        for text, relevance in judged.items()
        if len(set(relevance.values())) == 2
    }
    if not kept:
        raise ValueError(f"No query of {table.path} has both a positive and a negative text.")
    if lost := len(judged) - len(kept):
        warnings.warn(f"Left out {lost} queries that lack a positive or a negative.", stacklevel=2)
    return _with_candidates("map", list(kept), list(kept.values()))


def read_rankings(folder: Path, name: str, split: str) -> Search:
    """Read "HiddenParaphrase", or "TrecQA", whose test split is its file's second half."""
    if name == "HiddenParaphrase":
        rows = list(Table(folder / f"hidden_paraphrase_{split}.jsonl"))
        documents = [row.text("document") for row in rows]
        judged = [
            [(text, query_index == index) for index, text in enumerate(documents)]
            for query_index in range(len(rows))
        ]
        return _with_candidates("mrr", [row.text("query") for row in rows], judged)
    rows = list(Table(folder / "trecqa_train.jsonl"))
    rows = rows[len(rows) // 2 :] if split == "test" else rows[: len(rows) // 2]
    judged = [
        [
            (text, kind == "positive")
            for kind in ("positive", "negative")
            for text in _texts(row, kind)
        ]
        for row in rows
    ]
    return _with_candidates("map", [row.text("query") for row in rows], judged)


def _with_candidates(
    metric: Literal["map", "mrr"], queries: list[str], judged: list[list[tuple[str, bool]]]
) -> Search:
    """Build a reranking task from each query's pairs of a text and whether it is relevant.

    Relevant texts go last, so that a method gains nothing from tied scores.
    """
    rows = [sorted((is_relevant, text) for text, is_relevant in texts) for texts in judged]
    grades = [
        {position: 1 for position, (is_relevant, _) in enumerate(row) if is_relevant}
        for row in rows
    ]
    documents, candidates = _deduplicated([[text for _, text in row] for row in rows])
    return Search(metric, queries, documents, candidates, grades)


def read_selections(table: Table, top_k: int) -> Search:
    """Read rows of a query, its documents and the needed ones, of which `top_k` may be chosen."""
    query = table.find_first(QUERY_COLUMNS) or table.require("query")
    documents, needed = table.require("documents"), table.require("needed")
    instruction = table.find("instruction")
    queries, candidates, needed_sets = [], [], []
    for row in table:
        queries.append(with_instruction(row.text(query), row, instruction))
        texts = row.texts(documents)
        options = _needed(row, needed, len(texts))
        # The needed texts come last, so that a method gains nothing from tied scores.
        order = sorted(range(len(texts)), key=set().union(*options).__contains__)
        new_positions = {old: new for new, old in enumerate(order)}
        candidates.append([texts[position] for position in order])
        needed_sets.append([[new_positions[position] for position in option] for option in options])
    if not queries:
        raise ValueError(f"{table.path} has no rows. Give a query on each.")
    if too_large := sum(min(map(len, options)) > top_k for options in needed_sets):
        message = (
            f"{too_large} of {len(needed_sets)} queries need over {top_k} documents. See `top_k=`."
        )
        warnings.warn(message, stacklevel=2)
    return Search("complete", queries, *_deduplicated(candidates), needed=needed_sets, top_k=top_k)


def _needed(row: Row, column: str, count: int) -> list[list[int]]:
    """Read a cell that lists the sufficient sets of positions among `count` documents."""

    def is_set(option: object) -> bool:
        positions = option if isinstance(option, list) else []
        return bool(positions) and all(
            type(position) is int and 0 <= position < count for position in positions
        )

    sets = plain(row.cells.get(column))
    if not isinstance(sets, list) or not sets or not all(map(is_set, sets)):
        raise ValueError(
            f"{row.place} has {sets!r:.60} in {column!r}. In JSONL or Parquet, write a list of "
            f"lists of positions from 0 to {count - 1}, such as [[0, 2]]."
        )
    return [sorted(set(option)) for option in sets]


def _texts(row: Row, column: str) -> list[str]:
    """Return a cell's texts, or [] if it is empty."""
    return [] if plain(row.cells.get(column)) in (None, "", []) else row.texts(column)


def _deduplicated(lists: list[list[str]]) -> tuple[list[str], list[list[int]]]:
    """Return the distinct texts, and each list as indices into them."""
    distinct = list(dict.fromkeys(text for texts in lists for text in texts))
    indices = {text: index for index, text in enumerate(distinct)}
    return distinct, [[indices[text] for text in texts] for texts in lists]
