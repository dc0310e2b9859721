"""What the adapters share: spans in metadata, choosing passages, and describing them."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal

import torch
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PrivateAttr, field_serializer

from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.passages.markup import markup_of_document

COUNT = 3  # the same as in `select`
SPANS_KEY = "subspace_spans"
# With a prefix, since a user's own metadata often has a `start`, an `end` or a `score`.
PASSAGE_KEYS = {
    f"passage_{name}": name for name in ("start", "end", "lines", "headings", "gain", "covers")
}


class Limited(BaseModel):
    """The limits of `select`. Any of them means that mode."""

    max_tokens: NonNegativeInt | None = None
    count_tokens: Any = None
    min_gain: NonNegativeFloat | None = None

    def limits(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in Limited.model_fields}
        return {name: value for name, value in values.items() if value is not None}


class Chooser(Limited):
    """Cuts texts down to passages, for a compressor or a postprocessor."""

    model: Any
    mode: Literal["rank", "select"] | None = None
    top_n: NonNegativeInt | None = None
    _model: SubspaceJohnson = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        selects(self.mode, self.limits())
        self._model = loaded(self.model)

    @field_serializer("model")
    def _described(self, model: Any) -> Any:
        """A loaded model as what opens it again. Its mark shows whether that gave the same one."""
        if not isinstance(model, torch.nn.Module):
            return model if isinstance(model, Mapping) else str(model)
        own = self._model
        return {
            "name": own.tokenizer.name_or_path,
            "options": own.settings.values() | {"prompts": own.prompts, "backend": own.backend},
            "dtype": str(own.dtype or torch.float32).removeprefix("torch."),
            "mark": own.span_encoder().identity.hex(),
        }

    def choose(
        self, query: str, texts: list[str], metadatas: Sequence[Mapping[str, Any]]
    ) -> Sequence[Mapping[str, Any]]:
        """Only the texts that have no spans in their metadata are encoded."""
        stored = [_blob(own.get(SPANS_KEY), row) for row, own in enumerate(metadatas)]
        new = [row for row, blob in enumerate(stored) if blob is None]
        encoded = iter(_encoded(self._model, [texts[n] for n in new], [metadatas[n] for n in new]))
        options: dict[str, Any] = {"spans": [blob or next(encoded) for blob in stored]}
        options["return_documents"] = True
        if selects(self.mode, self.limits()):
            return self._model.select(query, texts, self.top_n, **self.limits(), **options)
        return self._model.rank(
            query, texts, COUNT if self.top_n is None else self.top_n, **options
        )


def selects(mode: str | None, limits: Iterable[str]) -> bool:
    if (names := list(limits)) and mode not in (None, "select"):
        raise ValueError(
            f'{names[0]} is a limit of mode="select". Leave out the mode, or set that.'
        )
    return bool(names) or mode == "select"


def loaded(model: Any) -> SubspaceJohnson:
    if isinstance(model, SubspaceJohnson):
        return model
    if isinstance(model, torch.nn.Module):
        return SubspaceJohnson.attach(model)
    if not isinstance(model, Mapping):
        return SubspaceJohnson(model)
    is_torch = model["options"].get("backend", "torch") == "torch"
    model_kwargs = {"dtype": model["dtype"]} if is_torch else None
    opened = SubspaceJohnson(model["name"], model_kwargs=model_kwargs, **model["options"])
    if bytes.fromhex(model["mark"]) not in opened.span_encoder().marks():
        raise ValueError(
            f"{model['name']} is not the model that was serialised, which may have been trained or "
            "calibrated. Save that one, and give its folder as the model."
        )
    return opened


def spans_as_text(
    model: Any, texts: Sequence[str], metadatas: Sequence[Mapping[str, Any]], **options: Any
) -> list[str]:
    """Encode the texts as base64, since every store can keep a string."""
    blobs = _encoded(loaded(model), texts, metadatas, **options)
    return [base64.b64encode(blob).decode() for blob in blobs]


def _encoded(
    model: SubspaceJohnson,
    texts: Sequence[str],
    metadatas: Sequence[Mapping[str, Any]],
    **options: Any,
) -> list[bytes]:
    options.setdefault("markup", list(map(markup_of_document, metadatas)))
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
    """Choose a free name for each of the user's fields whose name a passage needs."""
    names = {}
    for key in metadata.keys() & reserved:
        names[key] = key
        while names[key] in metadata:
            names[key] = f"original_{names[key]}"
    return names


def _describes_passage(metadata: Mapping[str, Any], text: str) -> bool:
    """Tell the location that an earlier step added from a user's fields of the same names."""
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
    if inner:  # the first is one of the outer headings, or else comes after the last of them
        outer = outer[: outer.index(inner[0]) if inner[0] in outer else -1]
    return {
        **hit,
        "start": offset + hit["start"],
        "end": offset + hit["end"],
        "lines": [first_line - 1 + line for line in hit["lines"]],
        "headings": outer + inner,
    }


def _blob(stored: Any, row: int) -> bytes | None:
    try:
        return base64.b64decode(stored, validate=True) if stored else None
    except (TypeError, ValueError):
        raise ValueError(
            f"The {SPANS_KEY!r} of document {row} are damaged. Call with_spans on it again."
        ) from None
