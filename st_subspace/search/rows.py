"""The table has a row for each passage. A document's first row also has its text and metadata."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from st_subspace.scoring import blobs
from st_subspace.scoring.blobs import Document, Passage
from st_subspace.scoring.spans import mean_direction
from st_subspace.search import metadata
from st_subspace.search.entries import Id
from st_subspace.search.metadata import Metadata


class Record(NamedTuple):
    position: int
    id: Id
    text: str
    metadata: Metadata


Encoded = tuple[Record, Document]
# A longer passage covers more of a query than its mean token shows. So a vector has one more
# dimension, which adds LENGTH_BONUS · log(tokens) to its cosine with the query.
LENGTH_BONUS = 0.03
_LENGTH_SCALE, _USUAL_TOKENS = 0.08, 30  # keep it as small as the others, which share 8 bits' range


def key(name: Id) -> str:
    """As JSON, which keeps 7 and "7" apart."""
    return json.dumps(name)


def schema(dim: int) -> pa.Schema:
    """Without the columns for ranges, which come with the metadata's fields."""
    columns = {
        "position": pa.int64(),
        "passage": pa.large_string(),
        "vector": pa.list_(pa.float16(), dim + 1),
        "spans": pa.large_binary(),
        "labels": pa.list_(pa.string()),
        "key": pa.string(),
        "text": pa.large_string(),
        "metadata": pa.large_string(),
    }
    schema = pa.schema(columns)
    # Compression saves a tenth of the spans' bytes, and makes a shortlist a third slower to read.
    spans = schema.field("spans").with_metadata({"lance-encoding:compression": "none"})
    return schema.set(schema.get_field_index("spans"), spans)


def to_rows(documents: Sequence[Encoded], dim: int) -> pa.RecordBatch:
    rows, ranges = [], set[str]()
    for (position, name, text, own), spans in documents:
        cells = metadata.range_cells(own)
        ranges.update(cells)
        shared = {"position": position, "labels": metadata.labels(own), **cells}
        first = {"key": key(name), "text": text, "metadata": json.dumps(own)}
        for number, passage in enumerate(spans.passages):
            found = {
                "passage": text[passage.start : passage.end],
                "vector": _vector(passage),
                "spans": blobs.write(spans._replace(passages=[passage])),
            }
            rows.append(shared | found | ({} if number else first))
    fields = [*schema(dim), *map(metadata.range_field, sorted(ranges))]
    return pa.RecordBatch.from_pylist(rows, pa.schema(fields))


def query_vector(direction: np.ndarray) -> np.ndarray:
    return np.append(direction, LENGTH_BONUS / _LENGTH_SCALE)


def directions(rows: pa.Table) -> np.ndarray:
    """(rows, dim): each passage's mean token, at unit length."""
    values = rows["vector"].combine_chunks().flatten().to_numpy()
    return values.reshape(len(rows), -1)[:, :-1].astype(np.float32)


def _vector(passage: Passage) -> np.ndarray:
    length = _LENGTH_SCALE * np.log((len(passage.ids) + 1) / _USUAL_TOKENS)
    return np.append(mean_direction(passage), length).astype(np.float16)


def to_records(rows: pa.Table) -> list[Record]:
    return [
        Record(row["position"], json.loads(row["key"]), row["text"], json.loads(row["metadata"]))
        for row in rows.sort_by("position").to_pylist()
    ]
