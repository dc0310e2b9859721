"""Users' text stays text in every form of a report."""

import json
import os
import re
import shutil

import pytest

from st_subspace import audit
from st_subspace.fairness import compare

MARKUP = 'He wrote <script>document.title="x"</script> <img src=x> & <b>naïve</b>'
LABEL = '"><b>yes</b>'


def predict(texts):
    scores = [0.9 if text.startswith("She") else 0.2 for text in texts]
    return [{LABEL: score, "no": 1 - score} for score in scores]


def test_control_codes_and_broken_characters_are_shown_and_saved(tmp_path):
    text = "He saw \x1b[2J\n and \ud83d."
    report = audit(predict, [text])
    assert r"[He→She] saw \x1b[2J\n and \ud83d." in str(report)
    report.save(tmp_path / "report.html")
    report.save(tmp_path / "report.json")
    assert "<del>He</del><ins>She</ins>" in (tmp_path / "report.html").read_text("utf-8")
    (worst,) = json.loads((tmp_path / "report.json").read_text())["worst"]
    assert worst["text"] == text
    assert worst["edits"] == [
        {"start": 0, "end": 2, "old": "He", "new": "She", "source": "grammar"}
    ]


def test_groups_and_queries_stay_text_in_every_report(plain):
    hostile = "<b>&\x1b[2J\n{{ 7 * 7 }}"
    texts, labels = ["He sang.", "She sang.", "She ran."], [hostile, hostile, "other"]
    for report in (
        audit(
            lambda batch: [{hostile: len(t) / 10, "z": 0.1} for t in batch],
            texts,
            group_labels=labels,
        ),
        audit(plain, texts, queries=[hostile, "song"], group_labels=labels, top_k=1),
    ):
        for shown in report, compare(report, report):
            assert r"<b>&\x1b[2J\n{{ 7 * 7 }}" in str(shown)
            assert "&lt;b&gt;&amp;" in shown.to_html()
            assert not re.search("\x1b|&amp;|&lt;|&#", str(shown))
            assert not re.search("\x1b|<b>|&amp;lt;", shown.to_html())


def test_spaces_and_joiners_are_shown_as_they_are():
    rest = " paid 5\u00a0kr for a\u200cb."
    assert rest in str(audit(predict, ["He" + rest]))


def test_json_of_the_first_release_is_compared_and_other_files_are_refused(tmp_path):
    report, path = audit(predict, ["He sang."]), tmp_path / "old.json"
    record = json.loads(report.to_json())
    kept = "total flipped flip_rate label overall directions pairs worst".split()
    path.write_text(json.dumps({key: record[key] for key in kept}))
    assert "does not name its data" in compare(path, report).to_html()
    for content, message in (
        ("[]", "not an audit"),
        ("{}", "not an audit"),
        ('{"format": 3}', "newer"),
    ):
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            compare(path, report)


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
@pytest.mark.slow
def test_a_browser_draws_the_plot_and_shows_markup_as_text(tmp_path, plain):
    from selenium import webdriver

    page = tmp_path / "page.html"
    audit(predict, [MARKUP, "She sang.", "The king sang."], label=LABEL).save(page)
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-gpu", "disable-quic", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.get(page.as_uri())
        assert browser.title == "Audit"
        assert not browser.find_elements("css selector", "script, img, b, link, [src], [href]")
        assert LABEL in browser.find_element("css selector", "figcaption").text
        rose, fell, stayed = (dot.rect for dot in browser.find_elements("css selector", "circle"))
        assert rose["x"] == stayed["x"] < fell["x"]
        assert rose["y"] < stayed["y"] == fell["y"]
        assert [mark.text for mark in browser.find_elements("css selector", "ins")] == ["She", "He"]
        browser.execute_script("document.querySelectorAll('ins').forEach(mark => mark.remove())")
        assert browser.find_element("css selector", "li p").get_attribute("textContent") == MARKUP

        ranking = audit(plain, [MARKUP, "She sang.", "He sang."], queries=[MARKUP, "a woman"])
        for report, dots in (ranking, 6), (compare(ranking, ranking), 10):
            report.save(page)
            browser.get(page.as_uri())
            assert not browser.find_elements("css selector", "script, img, b, link, [src], [href]")
            assert MARKUP in browser.find_element("css selector", "body").text
            assert len(browser.find_elements("css selector", "circle")) == dots
