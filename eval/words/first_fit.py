"""What a first default fit costs, and what its smaller space loses."""

import os
import tempfile
import time
import warnings

from sentence_transformers import SentenceTransformer

from eval.common import MINILM, parser, print_table
from eval.words.attributes import rows
from eval.words.labelled_pairs import TENSE
from st_subspace import Reflector, WordVectors
from st_subspace.words.encoder import QUICK

ATTRIBUTES = ("male-female", "singular-plural", "capital-country")
_ONE_IN = 3  # of the words are given to the peer, whose time grows in proportion


def speed():
    """In processor time, which a busy machine changes least. The models must be downloaded."""
    model, earlier = SentenceTransformer(MINILM, device="cpu"), dict(os.environ)
    with tempfile.TemporaryDirectory() as os.environ["ST_SUBSPACE_CACHE"]:
        start = time.process_time()
        words = Reflector.fit(TENSE[:20], show_progress_bar=False).vectors.words[:45_000]
        ours = time.process_time() - start
    del os.environ["ST_SUBSPACE_CACHE"]
    os.environ.update(earlier)
    start = time.process_time()
    model.encode(words[::_ONE_IN])
    peer = (time.process_time() - start) * _ONE_IN
    print(f"first fit ÷ MiniLM on 45,000 words: {ours / peer:.2f} ({ours:.0f} s, {peer:.0f} s)")


def accuracy(data, vectors):
    """Cross-validated on the train and validation splits, at a stability of 99.5%."""
    for name in ATTRIBUTES:
        pairs = rows(data / "attributes" / name, "train", "validation")
        yield f"{100 * Reflector.fit(pairs, vectors).report(0).accuracy:.1f}"


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["speed", "accuracy"])
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", "Skipped")
    if options.only != "accuracy":
        speed()
    if options.only != "speed":
        spaces = {"default": QUICK, "recommended": None}
        print_table(
            ["space", *ATTRIBUTES],
            ([n, *accuracy(options.data, WordVectors.from_model(m))] for n, m in spaces.items()),
        )
