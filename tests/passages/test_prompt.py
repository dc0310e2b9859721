import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tests.samples import LEFT, RIGHT

LAPTOP = "Report a lost laptop to the help desk."
QUERY = "Who do I tell about a lost laptop?"
PRICES = [("plan", "price"), ("Basic", "5 euros"), ("Family", "9 euros"), ("Studio", "20 euros")]


def prompt(model, query, text, budget=300, **options):
    return model.select(query, [text], max_tokens=budget, **options).to_prompt(["a"])


def test_the_citation_is_that_of_the_text_and_a_source_is_named_once(model):
    text = f"# Rules\n\n## Leave\nStaff get 25 days of leave.\n## Equipment\n{LAPTOP}\n"
    assert prompt(model, QUERY, text) == f"[a, line 6: Rules > Equipment]\n{LAPTOP}"
    assert model.rank(QUERY, [text], 1, True)[0]["headings"] == ["Rules", "Equipment"]
    assert prompt(model, f"{QUERY} How many days of leave do I get?", text) == (
        f"[a, line 4: Rules > Leave]\nStaff get 25 days of leave.\n\n[line 6: Equipment]\n{LAPTOP}"
    )


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("| {} | {} |", "|------------|------------|\n"),
        ("{:12} {}", None),
        ("{},{}", ""),
        ("{}\t{}", ""),
    ],
)
@pytest.mark.slow
def test_rows_come_with_their_header_once(model, row, rule):
    others = [(f"Add-on {n}", f"{n} cents") for n in range(60)]
    header, *rows = (row.format(*cells) for cells in [*PRICES[:2], *others, *PRICES[2:]])
    border = "============ ========"  # of a table in reStructuredText
    lines = (
        [border, header, border, *rows, border]
        if rule is None
        else [f"{header}\n{rule}{rows[0]}", *rows[1:]]
    )
    markup = "rst" if rule is None else None
    written = prompt(model, "What do Basic and Studio cost?", "\n".join(lines), 70, markup=markup)
    assert [written.count(line) for line in (header, rows[0], rows[-1])] == [1, 1, 1]
    assert written.index(header) < written.index(rows[0]) < written.index(rows[-1])


@pytest.mark.parametrize(
    "text",
    [
        f"---\ntitle: lost laptop\n---\n\n{LAPTOP}",
        f"+++\ntitle = 'lost laptop'\n+++\n{LAPTOP}",
        f"<!-- Who to tell about a lost laptop -->\n\n{LAPTOP}\n\n[lost laptop]: /lost-laptop",
        f".. _lost-laptop:\n\n{LAPTOP}\n\n.. image:: lost-laptop.png\n   :alt: a lost laptop",
        f".. Who to tell about a lost laptop\n\n{LAPTOP}\n\n.. toctree::\n\n   lost-laptop",
    ],
)
def test_what_a_reader_does_not_see_is_no_answer(model, text):
    assert prompt(model, QUERY, text).split("\n")[1:] == [LAPTOP]


@pytest.mark.filterwarnings("ignore:.*empty")
def test_a_text_of_only_front_matter_is_blank(model):
    texts = ["---\ntitle: lost laptop\n---\n"]
    assert model.select(QUERY, texts, spans=model.encode_spans(texts)) == []


def test_markup_is_given_or_remembered(model):
    text = f"# TODO\nnote: {LAPTOP}"
    spans = model.encode_spans([text, text], markup=["a.yaml", None]).to_bytes()
    for options in ({"markup": ["code", "markdown"]}, {"spans": spans}):
        hits = model.rank(QUERY, [text, text], return_documents=True, **options)
        assert {hit["corpus_id"]: hit["headings"] for hit in hits} == {0: [], 1: ["TODO"]}
    assert "TODO]" not in prompt(model, QUERY, text, markup="yaml")
    with pytest.raises(ValueError, match="one for each document"):
        model.select(QUERY, [text] * 3, markup=["code", "code"])


def test_a_long_heading_or_name_does_not_crowd_out_the_answer(model):
    text = f"# {'Rules for all staff ' * 400}\n\n{LAPTOP}"
    written = prompt(model, QUERY, text, 50)
    assert LAPTOP in written
    assert len(model.tokenizer.tokenize(written)) <= 50
    assert model.select(QUERY, [LAPTOP], max_tokens=12).to_prompt(["folder/" * 30]) == LAPTOP


def test_the_weakest_sentence_goes_first_and_the_hits_stay(model):
    texts = [LAPTOP, "A laptop has a battery."]
    hits = model.select(f"{QUERY} Has it a battery?", texts, max_tokens=20)
    assert (len(hits), hits.tokens) == (2, 15)
    assert hits.to_prompt(["a", "b"]).count("[") == 1
    assert texts[hits[0]["corpus_id"]] in hits.to_prompt(["a", "b"])
    assert pickle.loads(pickle.dumps(hits)).to_prompt() == hits.to_prompt()
    del hits[0]
    assert texts[hits[0]["corpus_id"]] in hits.to_prompt(["a", "b"])


BLOCKS = [
    *LEFT,
    *RIGHT,
    "\n\n## A long heading of a part\n",
    "\n\n",
    "\n| a | b |\n|--|--|\n| man | 1 |\n",
]


@settings(max_examples=25)
@given(
    texts=st.lists(st.lists(st.sampled_from(BLOCKS), min_size=1), min_size=1, max_size=3),
    budget=st.integers(1, 90),
    counter=st.sampled_from([None, len, str.split]),
)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_no_prompt_exceeds_its_budget(model, texts, budget, counter):
    texts = [" ".join([LEFT[0], *blocks]) for blocks in texts]
    hits = model.select(LEFT[0], texts, max_tokens=budget, count_tokens=counter)
    cut = {None: model.tokenizer.tokenize, len: list}.get(counter, counter)
    assert len(cut(hits.to_prompt())) <= budget
    assert bool(hits.to_prompt()) == bool(hits)


@pytest.mark.parametrize(
    "text",
    [
        f"---\n# Laptops\n{LAPTOP}\n\n---\n# Leave\nStaff get 25 days.\n",
        f"Kit\n====\n\nDesks are cleaned daily.\n\n.. deprecated:: 2.0 {LAPTOP}\n",
        f"# Kit\n## {LAPTOP}\n## Leave\nStaff get 25 days.\n",
        f"{'What if I lose my laptop? ' * 3}\n{'=' * 78}\n\n{LAPTOP}\n",
    ],
)
def test_what_a_reader_sees_can_be_the_answer(model, text):
    written = prompt(model, QUERY, text, 60)
    assert LAPTOP in written
    assert "25 days" not in written
    assert "====" not in written


def test_each_of_several_questions_is_answered(model):
    answers = [
        LAPTOP,
        "Parking costs two euros.",
        "Staff get 25 days of leave.",
        "The canteen opens at noon.",
    ]
    others = [f"A lost laptop of type {n} is locked by the help desk." for n in range(15)]
    query = f"{QUERY} What does parking cost? How much leave do I get? When does the canteen open?"
    written = model.select(query, answers + others, max_tokens=90).to_prompt()
    assert [answer in written for answer in answers] == [True] * 4


def test_a_tokenizer_that_truncates_or_pads_still_counts_right(model):
    counter = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    counter.enable_truncation(16)
    counter.enable_padding(length=16)
    texts = [f"{LAPTOP} Desk {n}." for n in range(9)]
    written = model.select(QUERY, texts, max_tokens=50, count_tokens=counter).to_prompt()
    assert 25 < len(model.tokenizer.tokenize(written)) <= 50
