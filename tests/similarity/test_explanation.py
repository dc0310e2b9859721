import os
import shutil

import numpy as np
import pytest

from st_subspace import SubspaceJohnson
from tests import definition

MARKUP = "<script>document.title='run'</script> <img src=x> &amp;  </p><b>naïve</b>"


def test_words_have_offsets_and_the_coverage_of_their_pieces(model):
    first, second = "A  xylophonist plays, loudly.", "A man plays."
    found = model.explain(first, second)
    assert [first[w.start : w.end] for w in found.a] == [w.word for w in found.a]
    assert [w.word for w in found.a] == ["A", "xylophonist", "plays", ",", "loudly", "."]
    a, b = (model.encode(text)[0] for text in (first, second))
    pieces = np.array(model.tokenizer(first).word_ids())
    expected = [definition.coverage(a[pieces == n], b) for n in range(6)]
    assert [word.coverage for word in found.a] == pytest.approx(expected, abs=1e-4)
    assert found.score == pytest.approx(definition.johnson(a, b), abs=1e-4)


def test_a_script_without_spaces_is_cut_where_its_tokens_are(model):
    found = model.explain("我的中文书 is good，日本語", "中国")
    assert [word.word for word in found.a] == [*"我的中文书", "is", "good", *"，日本語"]
    assert len({word.coverage for word in found.a[:5]}) > 2


def test_prompts_windows_and_blank_texts(model):
    text = "Rain fell on the quiet town. " * 60 + "Goodbye"
    found = SubspaceJohnson.attach(model, windows=True).explain(text, "rain", prompt="query: ")
    assert [word.word for word in found.a] == text.replace(".", " .").split()
    with pytest.warns(UserWarning, match="empty"):
        blank = model.explain("rain", "")
    assert (blank.score, blank.a[0].coverage, blank.b) == (0, 0, [])


@pytest.mark.slow
def test_the_command_colours_words_and_defuses_control_codes(command, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    code, out, _ = command("explain", "rain \x1b[2J", "sun")
    assert code == 0
    assert "\x1b[30;48;2;" in out
    assert "\x1b[2J" not in out


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
@pytest.mark.slow
def test_a_browser_shows_markup_as_text(command, tmp_path):
    from selenium import webdriver

    page = tmp_path / "page.html"
    assert command("explain", MARKUP, "naïve", "--output", page)[0] == 0
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-gpu", "disable-quic", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(page.as_uri())
        assert browser.title == "Word coverage"
        assert not browser.find_elements("css selector", "script, img, b")
        words = browser.find_elements("css selector", "ruby")
        assert len({word.value_of_css_property("background-color") for word in words}) > 2
        browser.execute_script("document.querySelectorAll('rt').forEach(rt => rt.remove())")
        assert browser.find_element("css selector", "p").get_attribute("textContent") == MARKUP
        assert command("explain", "naïve volcano", MARKUP, "--select", "--output", page)[0] == 0
        browser.get(page.as_uri())
        assert not browser.find_elements("css selector", "script, img, b")
        assert browser.find_elements("css selector", "p")[1].get_attribute("textContent") == MARKUP
        marks = browser.find_elements("css selector", "mark")
        assert [mark.text for mark in marks] == ["naïve", "volcano", "naïve"]
        assert len({mark.value_of_css_property("background-color") for mark in marks}) == 2
