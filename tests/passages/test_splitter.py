import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from st_subspace.passages import splitter
from st_subspace.passages.splitter import passages, title_ids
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
