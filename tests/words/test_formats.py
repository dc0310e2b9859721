import gzip

import numpy as np
import pytest
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model
from numpy.testing import assert_allclose

from st_subspace import WordVectors

BODY = "café 1 2\n. . . 3 4\n#1 5 6\ncafé 7 8\n2020 9 1e1\n"
ROWS = [("a", 1), ("b", 3), ("a", 5), ("é", 7)]
BINARY = b"4 2\n" + b"".join(f"{w} ".encode() + np.float32([n, n + 1]).tobytes() for w, n in ROWS)


def load(tmp_path, name, content, **options):
    content = content.encode() if isinstance(content, str) else content
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return WordVectors.load(tmp_path / name, **options)


@pytest.mark.parametrize("name", ["a.txt", "a.vec.gz"])
@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "5 2\n" + BODY,
        "\ufeff5 2\r\n\r\n" + BODY.replace("\n", " \r\n"),
        BODY.replace(" ", "\t"),
    ],
)
def test_text(tmp_path, name, content):
    vectors = load(tmp_path, name, content)
    assert vectors.words == ["café", ". . .", "#1", "2020"]
    assert vectors.matrix.tolist() == [[1, 2], [3, 4], [5, 6], [9, 10]]
    assert load(tmp_path, name, content + "broken", limit=2).words == ["café", ". . ."]


@pytest.mark.parametrize("name", ["a.bin", "a.bin.gz"])
def test_binary(tmp_path, name):
    vectors = load(tmp_path, name, BINARY)
    assert (vectors.words, vectors.matrix.tolist()) == (["a", "b", "é"], [[1, 2], [3, 4], [7, 8]])
    assert load(tmp_path, name, BINARY[:-3], limit=2).words == ["a", "b"]


def test_fasttext_model(tmp_path):
    trained = FastText([["one", "two", "three"]], vector_size=4, min_count=1, bucket=50)
    save_facebook_model(trained, str(tmp_path / "a.bin"))
    assert_allclose(WordVectors.load(tmp_path / "a.bin")["two"], trained.wv["two"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", BODY + "last 1", "line 6 .* limit="),
        ("a.txt", "9 2\n" + BODY, "declares 9 rows"),
        ("a.txt", BODY.encode("latin-1"), "encoding="),
        ("a.txt", "just words\n", "a word and then its numbers"),
        ("a.txt", "x 1 nan\n", "'x' has NaN"),
        ("a.bin", BINARY[:-3], "cut short"),
        ("a.kv", b"", "pickle"),
    ],
)
def test_messages(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, name, content)
