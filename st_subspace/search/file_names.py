"""Choose a document's markup from the file name in its id or metadata."""

import json
import re
from collections.abc import Mapping
from typing import Any

from st_subspace.passages.markup import Markup, markup_of_document, markup_of_file
from st_subspace.search.feed import ORIGIN

_DATA_SUFFIX = re.compile(r"\.(jsonl?|xml)(?:\.gz)?\Z", re.IGNORECASE)
# These match the start of a file, or of a piece that a text splitter has cut from it.
_XML_START = re.compile(r"[\s\ufeff]*<(?:[?!]|/?[^\W\d][\w:.-]*(?:\s|/?>))")
_JSON_START = re.compile(
    r"""[\s\ufeff]*(?:
        \{\s*(?:["'}]|/[/*]|\w+\s*:)  # an object
        | \[\s*[\[{"]                 # an array of arrays, objects or strings
        | "[^"\n]*"\s*:               # a key inside an object
        | [}\]]                       # the end of an object or an array
        | /[/*]                       # a comment, which many settings files allow
    )""",
    re.VERBOSE,
)


def markup_by_name(
    text: str, metadata: Mapping[str, Any], document_id: object = None
) -> Markup | None:
    """Return the markup that a file name in the metadata or id implies, or None to guess from text.

    Loaders usually extract prose from a JSON or XML file, and keep the file's name in the metadata.
    Such a name therefore counts only if `text` parses as that format or looks like it.
    """
    path = metadata.get("path")
    if ORIGIN in metadata and isinstance(path, str) and str(document_id).endswith(path):
        return markup_of_file(path, unknown="text")  # `sync` read this file itself, unchanged
    markup = markup_of_document(metadata, document_id)
    is_code_by_metadata = markup == "code" and markup_of_document(metadata) == "code"
    if not is_code_by_metadata:
        return markup
    return markup_of_document(
        {field: value for field, value in metadata.items() if not _is_extracted(text, value)}
    )


def _is_extracted(text: str, file_name: object) -> bool:
    """Return whether `file_name` names a JSON or XML file, although `text` is in no such format."""
    suffix = _DATA_SUFFIX.search(file_name) if isinstance(file_name, str) else None
    if suffix is None:
        return False
    if suffix[1].lower() == "xml":
        return not _XML_START.match(text)
    if _JSON_START.match(text) or _parses_as_json(text):
        return False
    return not all(_parses_as_json(line) for line in text.split("\n") if line.strip())


def _parses_as_json(text: str) -> bool:
    try:
        json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return False
    return True
