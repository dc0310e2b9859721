"""The folder of a `Reflector`: its result, the user's corrections, and its vectors."""

from pathlib import Path
from typing import NamedTuple

from safetensors.torch import save_file

from st_subspace.reflection.decoding import Corrections
from st_subspace.reflection.fitting import Decoder, Fitted
from st_subspace.reflection.gated import GatedDecoder
from st_subspace.reflection.published import PublishedDecoder
from st_subspace.saving.folders import FolderFormat, read_tensors
from st_subspace.saving.staging import PathLike
from st_subspace.words.vectors import WordVectors

_FORMAT = FolderFormat("reflector.json", version=2)  # 2 added `text_confidence`, `reviewed`
_TENSORS = "reflector.safetensors"


class Saved(NamedTuple):
    fitted: Fitted
    corrections: Corrections
    stability: float
    text_confidence: float


def write(folder: PathLike, saved: Saved) -> None:
    """Save a reflector's settings, corrections, tensors and word vectors to a folder."""
    fitted, corrections = saved.fitted, saved.corrections
    decoder, tensors = fitted.decoder.state()
    content = {
        "method": fitted.method,
        "stability": saved.stability,
        "text_confidence": saved.text_confidence,
        "reviewed": corrections.reviewed,
        "pairs": fitted.pairs,
        "pinned": corrections.pinned,
        "blocked": sorted(map(sorted, corrections.blocked)),
        "decoder": decoder,
    }
    with _FORMAT.saving(folder, content) as draft:
        fitted.vectors.save_pretrained(draft, matrix=False)
        save_file({name: part.contiguous() for name, part in tensors.items()}, draft / _TENSORS)


def read(folder: PathLike) -> Saved:
    """Load a reflector's folder, in the current format or an older version."""
    saved = _FORMAT.open(folder)
    tensors = read_tensors(Path(folder, _TENSORS))
    decoder: Decoder
    if saved["method"] == "gated":
        decoder = GatedDecoder.from_state(saved["decoder"], tensors)
    else:
        decoder = PublishedDecoder.from_state(saved["method"], saved["decoder"], tensors)
    pairs = [(first, second) for first, second in saved["pairs"]]
    fitted = Fitted(WordVectors.load(folder), decoder, pairs)

    corrections = Corrections(fitted.listed_pairs)
    for first, second in saved["pinned"]:
        corrections.pin(first, second)
    for words in saved["blocked"]:
        corrections.block(words)
    corrections.reviewed = saved.get("reviewed", False)
    return Saved(fitted, corrections, saved["stability"], saved.get("text_confidence", 0.0))
