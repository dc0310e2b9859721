"""Code that the adapters share: spans in metadata, choosing passages, and locating them."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal

import torch
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PrivateAttr, field_serializer

from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.search.file_names import markup_by_name

DEFAULT_HITS = 3  # the same default as in `SubspaceJohnson.select`
SPANS_KEY = "subspace_spans"
# Maps the metadata keys that a passage gets to the keys of a hit. They have a prefix, because
# users' metadata often has a `start` or an `end` already.
PASSAGE_KEYS = {
    f"passage_{name}": name for name in ("start", "end", "lines", "headings", "gain", "covers")
}


class SelectionLimits(BaseModel):
    """The limits of `SubspaceJohnson.select`, as pydantic fields. Setting any implies that mode."""

    max_tokens: NonNegativeInt | None = None
    count_tokens: Any = None
    min_gain: NonNegativeFloat | None = None

    def limits(self) -> dict[str, Any]:
        """Return the limits that are set, by name."""
        values = {name: getattr(self, name) for name in SelectionLimits.model_fields}
        return {name: value for name, value in values.items() if value is not None}


class PassageChooser(SelectionLimits):
    """The base of the compressor and the postprocessor, which cut texts down to passages."""

    model: Any
    mode: Literal["rank", "select"] | None = None
    top_n: NonNegativeInt | None = None
    _model: SubspaceJohnson = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        """Validate the mode and the limits, and load the model."""
        super().model_post_init(context)
        is_select_mode(self.mode, self.limits())
        self._model = load_model(self.model)

    @field_serializer("model")
    def _serialize_model(self, model: Any) -> Any:
        """Serialise a loaded model as the name and options that load it again.

        The `mark` is a hash of the encoder, with which `load_model` checks that it got the same
        model.
        """
        if not isinstance(model, torch.nn.Module):
            return model if isinstance(model, Mapping) else str(model)
        scorer = self._model
        return {
            "name": scorer.tokenizer.name_or_path,
            "options": scorer.settings.values()
            | {"prompts": scorer.prompts, "backend": scorer.backend},
            "dtype": str(scorer.dtype or torch.float32).removeprefix("torch."),
            "mark": scorer.span_encoder().identity.hex(),
        }

    def choose(
        self, query: str, texts: list[str], metadatas: Sequence[Mapping[str, Any]]
    ) -> Sequence[Mapping[str, Any]]:
        """Rank or select the passages of `texts` for the query, and return the hits.

        Only the texts that have no spans in their metadata are encoded.
        """
        blobs = [_decoded_blob(metadata, row) for row, metadata in enumerate(metadatas)]
        rows = [row for row, blob in enumerate(blobs) if blob is None]
        new_blobs = _encoded(
            self._model, [texts[row] for row in rows], [metadatas[row] for row in rows]
        )
        for row, blob in zip(rows, new_blobs, strict=True):
            blobs[row] = blob
        options: dict[str, Any] = {"spans": blobs, "return_documents": True}
        if is_select_mode(self.mode, self.limits()):
            return self._model.select(query, texts, self.top_n, **self.limits(), **options)
        top_n = DEFAULT_HITS if self.top_n is None else self.top_n
        return self._model.rank(query, texts, top_n, **options)


def is_select_mode(mode: str | None, limits: Iterable[str]) -> bool:
    """Return whether `mode`, or the names of the `limits` that are set, ask for `select`.

    It raises if a limit is combined with another mode.
    """
    names = list(limits)
    if names and mode not in (None, "select"):
        raise ValueError(
            f'{names[0]} is a limit of mode="select". Leave out the mode, or set that.'
        )
    return bool(names) or mode == "select"


def load_model(model: Any) -> SubspaceJohnson:
    """Return a `SubspaceJohnson` for a name, a folder, a loaded model or a serialised model."""
    if isinstance(model, SubspaceJohnson):
        return model
    if isinstance(model, torch.nn.Module):
        return SubspaceJohnson.attach(model)
    if not isinstance(model, Mapping):
        return SubspaceJohnson(model)
    is_torch = model["options"].get("backend", "torch") == "torch"
    model_kwargs = {"dtype": model["dtype"]} if is_torch else None
    reloaded = SubspaceJohnson(model["name"], model_kwargs=model_kwargs, **model["options"])
    if bytes.fromhex(model["mark"]) not in reloaded.span_encoder().marks():
        raise ValueError(
            f"{model['name']} is not the model that was serialised, which may have been trained or "
            "calibrated. Save that one, and give its folder as the model."
        )
    return reloaded


def spans_as_text(
    model: Any, texts: Sequence[str], metadatas: Sequence[Mapping[str, Any]], **options: Any
) -> list[str]:
    """Encode the texts, and return their spans as base64, since any store can keep a string."""
    blobs = _encoded(load_model(model), texts, metadatas, **options)
    return [base64.b64encode(blob).decode() for blob in blobs]


def _encoded(
    model: SubspaceJohnson,
    texts: Sequence[str],
    metadatas: Sequence[Mapping[str, Any]],
    **options: Any,
) -> list[bytes]:
    """Return each text's spans as bytes. By default a file name in its metadata sets its markup."""
    options.setdefault("markup", list(map(markup_by_name, texts, metadatas)))
    return model.encode_spans(texts, **options).to_bytes() if texts else []


def passage_metadata(
    text: str, metadata: Mapping[str, Any], hit: Mapping[str, Any], score_key: str | None = None
) -> dict[str, Any]:
    """Copy a text's metadata, and add the hit's location, and its score under `score_key`.

    If the text is itself a passage, the location is in the document that it was cut from.
    """
    added = PASSAGE_KEYS | ({score_key: "score"} if score_key else {})
    if _describes_passage(metadata, text):
        hit, renamed = _located_in_document(hit, metadata), {}
    else:
        renamed = renamed_fields(metadata, added)
    kept = {renamed.get(key, key): value for key, value in metadata.items() if key != SPANS_KEY}
    kept = {key: value for key, value in kept.items() if key not in added}
    return deepcopy(kept) | {key: hit[name] for key, name in added.items() if name in hit}


def renamed_fields(metadata: Mapping[str, Any], reserved: Iterable[str]) -> dict[str, str]:
    """Map each metadata field with a `reserved` name to a free name, such as `original_start`."""
    new_names = {}
    for key in metadata.keys() & reserved:
        new_names[key] = key
        while new_names[key] in metadata:
            new_names[key] = f"original_{new_names[key]}"
    return new_names


def _describes_passage(metadata: Mapping[str, Any], text: str) -> bool:
    """Return whether the metadata holds a location that an earlier step added for `text`.

    A user's fields with the same names are unlikely to have the right types and length.
    """
    match metadata:
        case {
            "passage_start": int(start),
            "passage_end": int(end),
            "passage_lines": [int(), int()],
            "passage_headings": [*_],
        }:
            return end - start == len(text)
    return False


def _located_in_document(hit: Mapping[str, Any], passage: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a hit's location in a passage to its location in the passage's document."""
    offset, first_line = passage["passage_start"], passage["passage_lines"][0]
    outer, inner = list(passage["passage_headings"]), hit["headings"]
    # A heading inside the passage either repeats one of the passage's headings, or starts the
    # section after the innermost. That outer heading, and any below it, no longer apply.
    if inner:
        outer = outer[: outer.index(inner[0]) if inner[0] in outer else -1]
    return {
        **hit,
        "start": offset + hit["start"],
        "end": offset + hit["end"],
        "lines": [first_line - 1 + line for line in hit["lines"]],
        "headings": outer + inner,
    }


def _decoded_blob(metadata: Mapping[str, Any], row: int) -> bytes | None:
    """Return the spans that `with_spans` put into a document's metadata, or None."""
    stored = metadata.get(SPANS_KEY)
    try:
        return base64.b64decode(stored, validate=True) if stored else None
    except (TypeError, ValueError):
        raise ValueError(
            f"The {SPANS_KEY!r} of document {row} are damaged. Call with_spans on it again."
        ) from None
