"""The folder of a `Reflector`: its result, the user's corrections, and its vectors."""

from pathlib import Path

from safetensors.torch import save_file

from st_subspace.files.folders import FolderFormat, read_tensors
from st_subspace.files.staging import PathLike
from st_subspace.reflection.corrections import Corrections
from st_subspace.reflection.fitted import Decoder, Fitted
from st_subspace.reflection.gated import GatedDecoder
from st_subspace.reflection.published import PublishedDecoder
from st_subspace.words.vectors import WordVectors

_FORMAT = FolderFormat("reflector.json", version=1)
_TENSORS = "reflector.safetensors"


def write(folder: PathLike, fitted: Fitted, corrections: Corrections, stability: float) -> None:
    decoder, tensors = fitted.decoder.state()
    content = {
        "method": fitted.method,
        "stability": stability,
        "pairs": fitted.pairs,
        "pinned": corrections.pinned,
        "blocked": sorted(map(sorted, corrections.blocked)),
        "decoder": decoder,
    }
    with _FORMAT.saving(folder, content) as draft:
        fitted.vectors.save_pretrained(draft, matrix=False)
        save_file({name: part.contiguous() for name, part in tensors.items()}, draft / _TENSORS)


def read(folder: PathLike) -> tuple[Fitted, Corrections, float]:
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
    return fitted, corrections, saved["stability"]
