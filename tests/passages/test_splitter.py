import csv
import io
import random
import re
import textwrap
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from st_subspace.passages import splitter
from st_subspace.passages.layout import Layout
from st_subspace.passages.splitter import passages, sentences, title_ids
from tests.samples import LEFT, RIGHT

PAGE = " ".join(LEFT + RIGHT)
PIECES = [*LEFT, " ", "\n", "\n\n", "中文的句子。", "x" * 150, "a-b-" * 30, "🙂", "\r\n"]


def split(model, text, limit):
    return [text[start:end] for start, end in passages(model.reader(), [text], limit)[0]]


@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30), limit=st.integers(8, 60))
def test_passages_fit_and_lose_nothing(model, pieces, limit):
    text = "".join(pieces)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitter, "_CHARACTERS_AT_ONCE", 300)
        found = split(model, text, limit)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert max(model.reader().count(found)) <= limit


def test_cuts_fall_at_paragraphs_and_then_at_sentences(model):
    assert split(model, f"{PAGE}\n\n{PAGE}", 120) == [PAGE, PAGE]
    for text in (PAGE, textwrap.fill(PAGE, 30), "# A heading\n\n" + PAGE):
        found = split(model, text, 40)
        assert len(found) >= 3
        assert all(passage.endswith(".") for passage in found)


def test_titles(model):
    texts = ["Ed Wood (film): A film.", "# New York\n\nA city.", PAGE, "At 10:30 it rained."]
    found = [model.tokenizer.decode(ids) for ids in title_ids(model.reader(), texts)]
    assert found == ["ed wood", "new york", "", ""]


@pytest.mark.parametrize("limit", range(100, 150, 7))
def test_a_heading_stays_with_its_section(model, limit):
    found = split(
        model, "".join(f"## Part {n}\n\n### Rules\n\n{PAGE}\n\n" for n in range(4)), limit
    )
    assert len(found) >= 4
    assert not any(passage.splitlines()[-1].startswith("#") for passage in found)


def table(chance, separator):
    file = io.StringIO()
    cells = ["Ann", "7", "It rained. We left, and so did Bob.", "Paris", "two\nlines", "a b c"]
    rows = []
    for _ in range(chance.randint(3, 12)):
        csv.writer(file, delimiter=separator).writerow(chance.choices(cells, k=3))
        rows.append(file.getvalue()[sum(map(len, rows)) :])
    return file.getvalue().strip(), rows


def fence(chance):
    lines = chance.choices(
        ["# Not a heading.", "x = 1", "", "print(x). Done"], k=chance.randint(1, 20)
    )
    text = "\n".join(["```sh", *lines, "```"])
    return chance.choice(["", "For example:\n\n", "Like this:\n"]) + text, [text]


def markdown_table(chance):
    rows = [f"| {chance.choice(LEFT)} | {chance.choice(RIGHT)} |" for _ in range(5)]
    return "\n".join(["| a | b |", "| --- | --- |", *rows]), rows


def prose(chance):
    text = " ".join(chance.choices(LEFT, k=chance.randint(1, 9)))
    return chance.choice([text, textwrap.fill(text, 50), f"## Part\n\n{text}"]), []


@pytest.mark.parametrize("seed", range(60))
def test_no_row_or_fence_is_cut_that_would_have_fitted(model, seed):
    chance = random.Random(seed)
    kinds = [partial(table, separator=chance.choice(",;\t")), fence, markdown_table, prose]
    blocks = [kind(chance) for kind in chance.choices(kinds, k=6)]
    text, limit = "\n\n".join(text for text, _ in blocks), chance.randint(20, 90)
    places = passages(model.reader(), [text], limit)[0]
    assert "".join("".join(text[a:b] for a, b in places).split()) == "".join(text.split())
    assert max(model.reader().count([text[a:b] for a, b in places])) <= limit
    end = 0
    for whole in (whole.strip() for _, wholes in blocks for whole in wholes):
        start = text.index(whole, end)
        end = start + len(whole)
        if model.reader().count([whole])[0] <= limit:
            assert any(a <= start and end <= b for a, b in places), whole


@pytest.mark.parametrize("limit", range(40, 90, 6))
def test_what_belongs_together_stays_together(model, limit):
    example = f"{LEFT[0]} {LEFT[1]} For example:\n\n```sh\n# install\nmake\n```\n\n"
    assert not any(piece.endswith(":") for piece in split(model, example * 8, limit))
    function = "@cache\ndef area(r):\n    x = r * r\n\n    return 3.14 * x"
    for piece in split(model, "\n\n\n".join([function] * 9), limit):
        assert not piece.replace(function, "").strip()
    for piece in split(model, "彼は「今日は晴れ。明日は雨。」と言った。" * 12, limit):
        assert piece.count("「") == piece.count("」")


def test_sentences():
    def cut(text):
        starts = [word.start() for word in re.finditer(r"\S+", text)]
        return [text[a:b] for a, b in sentences(Layout(text), (0, len(text)), starts, 30)]

    for pieces, joint in [
        (["Dr. Lee calls os.Path(), e.g.\nat noon.", "It works."], " "),
        (["It was approved by Dr.\nSmith of the U.S.\nSenate.", "It passed."], "\n"),
        (["Refunds are explained in ch. 4 of the guide.", "See para. 12 or sect. IV.", "Go."], " "),
        ([".. note:: Be kind.", ".. data:: PORT\n   :type: int\n\n   The port.", "Done."], "\n\n"),
        (["วันนี้อากาศดีมาก", "ฉันไปตลาดกับแม่"], " "),
        (["# Rules\n\nBe kind.", "1. Be quick.", "Run:\n```\na. B\n\nc\n```", "Done."], "\n"),
        (["id,text", "1,One. Two.", '2,"Three.\nFour."', "3,Five"], "\r\n"),
    ]:
        assert cut(joint.join(pieces)) == pieces


def test_an_edit_moves_no_cut_in_another_section(model):
    sections = [
        f"## Part {n}\n\n{' '.join([PAGE] * n)}\n\n## Note\n\nShort.\n\n" for n in (1, 3, 2)
    ]
    before = split(model, "".join(sections), 100)
    sections[1] = sections[1].replace("\n\n", f"\n\n{LEFT[1] * 4} ", 1)
    after = split(model, "".join(sections), 100)
    first, last = (len(split(model, sections[n], 100)) for n in (0, 2))
    assert before != after
    assert (before[:first], before[-last:]) == (after[:first], after[-last:])
    assert all(passage.count("## ") <= 1 for passage in after)
