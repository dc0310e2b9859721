import gzip
import sys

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
        BODY.replace("\n", "\r"),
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


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("dim", [8, 50])
def test_binary_keys_may_hold_spaces(tmp_path, dim, end):
    shapes = ["w{}", "new york {}", "{} abc", ". . {} .", "{} café au lait", "{} a"]
    words = [shapes[n % len(shapes)].format(n) for n in range(6000)]
    matrix = np.random.default_rng(0).normal(0, 0.3, (len(words), dim)).astype("<f4")
    rows = (
        f"{word} ".encode() + row.tobytes() + end for word, row in zip(words, matrix, strict=True)
    )
    vectors = load(tmp_path, "a.bin", f"{len(words)} {dim}\n".encode() + b"".join(rows))
    assert vectors.words == words
    assert np.asarray(vectors.matrix).tobytes() == matrix.tobytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.bin", BINARY.replace(b"b ", b"b\xc3 ")), ("a.txt", b"a 1 2\nb\xc3 3 4\n\xc3\xa9 7 8\n")],
)
def test_a_broken_key_is_left_out(tmp_path, name, content):
    with pytest.warns(UserWarning, match="1 of . keys .* row 2"):
        vectors = load(tmp_path, name, content)
    assert (vectors.words, vectors.matrix.tolist()) == (["a", "é"], [[1, 2], [7, 8]])


@pytest.mark.parametrize("name", ["b.bin", "b.bin.gz"])
def test_fasttext_model(tmp_path, name):
    trained = FastText([["one", "two", "three"]], vector_size=4, min_count=1, bucket=50)
    save_facebook_model(trained, str(tmp_path / "a.bin"))
    vectors = load(tmp_path, name, (tmp_path / "a.bin").read_bytes())
    assert_allclose(vectors["two"], trained.wv["two"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", BODY + "last 1", "line 6 .* `limit=`"),
        ("a.txt", "9 2\n" + BODY, "declares 9 rows"),
        ("a.txt", BODY.encode("latin-1"), "encoding="),
        ("a.txt", "just words\n", "a word and then its numbers"),
        ("a.txt", "x 1 nan\n", "'x' has NaN"),
        ("a.bin", BINARY[:-3], "cut short"),
        ("a.txt", BINARY, "binary=True"),
        ("a.txt", BODY.encode("utf-16"), "encoding="),
        ("a.bin", BINARY.replace(b"4 2", b"3 2"), "more follows"),
        ("a.kv", b"", "pickle"),
    ],
)
def test_messages(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, name, content)


def test_only_a_fasttext_model_needs_the_extra(tmp_path, monkeypatch):
    trained = FastText([["one", "two"]], vector_size=4, min_count=1, bucket=50)
    save_facebook_model(trained, str(tmp_path / "model.bin"))
    monkeypatch.setitem(sys.modules, "gensim.models.fasttext", None)
    with pytest.raises(ImportError, match=r"\[fasttext\]"):
        WordVectors.load(tmp_path / "model.bin")
    assert load(tmp_path, "a.bin", BINARY).words == ["a", "b", "é"]
