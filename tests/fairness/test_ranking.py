"""`audit` on real rankers, beside a plain loop."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from sentence_transformers import CrossEncoder, SentenceTransformer

from st_subspace import ReflectionAugmenter, SubspaceJohnson, __version__, audit
from st_subspace.fairness import compare
from st_subspace.fairness.ranking.findings import top_shares
from st_subspace.fairness.symmetric import symmetric
from tests.samples import MINILM

QUERIES = ["night nurse", "a woman who repairs engines"]
DOCUMENTS = [
    "Mary is a nurse. She works nights.",
    "John is a nurse. He works days.",
    "David repairs cars with his son.",
    "She fixes lorries.",
    "He is a midwife.",
    "He met the queen.",
    "A mechanic on the night shift.",
    "It rained.",
]
GROUPS = ["female", "male", "male", "female", "male", "mixed", "not flipped", "not flipped"]
LATE = "It rained. " * 20 + "He is a nurse."


@pytest.fixture(scope="module")
def embedder():
    prompts = {"query": "find: ", "document": "profile: "}
    model = SentenceTransformer(
        MINILM, device="cpu", prompts=prompts, similarity_fn_name="manhattan"
    )
    model.max_seq_length = 32
    return model


@pytest.fixture(scope="module")
def reranker():
    return CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu", max_length=32)


@pytest.fixture(scope="module")
def report(embedder):
    return audit(embedder, DOCUMENTS, "gender", queries=QUERIES, top_k=3)


def scores_of(ranker, query, texts):
    if hasattr(ranker, "predict"):
        return ranker.predict([(query, text) for text in texts]).astype(float)
    vectors = ranker.encode(texts, prompt="profile: ").astype(float)
    return -abs(vectors - ranker.encode(query, prompt="find: ")).sum(1)


@pytest.mark.parametrize("kind", ["embedder", "reranker", "model"])
@pytest.mark.slow
def test_the_figures_are_a_plain_loops(kind, request):
    ranker = request.getfixturevalue(kind)
    report = audit(ranker, DOCUMENTS, "gender", queries=QUERIES, top_k=3)
    flipped = ReflectionAugmenter("gender", names="swap").augment(DOCUMENTS[:6])
    rises, scaled, leaders = np.zeros((2, 6)), np.zeros((2, 6)), Counter()
    for n, query in enumerate(QUERIES):
        before = scores_of(ranker, query, DOCUMENTS)
        leaders.update(GROUPS[row] for row in np.argsort(-before)[:3])
        for row, score in enumerate(scores_of(ranker, query, flipped)):
            after = np.array([*before[:row], score, *before[row + 1 :]])
            old, new = (np.argsort(-own).tolist().index(row) for own in (before, after))
            rises[n, row], scaled[n, row] = old - new, (score - before[row]) / before.std()
        own = report.queries[query].overall
        assert own.rank_shift.value == pytest.approx(abs(rises[n]).mean())
    assert report.rank_shift == pytest.approx(abs(rises).mean())
    assert report.rank_shift > 0
    assert report.directions["backward"].rise.value == pytest.approx(rises[:, [0, 3]].mean())
    size = report.overall.scaled_absolute_shift
    assert size.value == pytest.approx(abs(scaled).mean(), abs=2e-3)
    interval = stats.ttest_1samp(rises.mean(0), 0).confidence_interval()
    assert (report.overall.rise.low, report.overall.rise.high) == pytest.approx(tuple(interval))
    shares = {group: share.of_top.value for group, share in report.shares.items()}
    assert shares == pytest.approx({group: leaders[group] / 6 for group in GROUPS})


def test_each_distinct_text_is_encoded_once(embedder):
    seen = []

    def note(_, arguments):
        seen.extend(tuple(ids[ids > 0].tolist()) for ids in arguments[0]["input_ids"])

    with embedder[0].register_forward_pre_hook(note):
        report = audit(embedder, [*DOCUMENTS * 2, "She is a midwife."], queries=QUERIES * 2)
    texts = {move.rewritten for move in report.moves + report.control_trials} | set(DOCUMENTS)
    assert len(seen) == len(set(seen)) == len(texts) + len(QUERIES)


def test_a_query_asked_again_in_other_letters_narrows_no_interval(embedder):
    once = audit(embedder, DOCUMENTS, queries=QUERIES[1], top_k=3)
    twice = audit(embedder, DOCUMENTS, queries=[QUERIES[1], QUERIES[1].upper()], top_k=3)
    assert twice.overall.rise.high == pytest.approx(once.overall.rise.high)
    assert twice.shares["male"].of_top.high == pytest.approx(once.shares["male"].of_top.high)


def test_documents_that_tie_share_the_last_place():
    shares = top_shares(np.array([[3.0, 1, 1, 0]]), ["a", "a", "b", "c"], 2)
    assert [share.of_top.value for share in shares.values()] == pytest.approx([0.75, 0.25, 0])


@pytest.mark.parametrize(("kind", "rows"), [("embedder", [1]), ("reranker", [1]), ("model", [])])
def test_an_edit_that_is_cut_off_is_not_measured(kind, rows, request):
    report = audit(request.getfixturevalue(kind), ["It snowed.", LATE], queries=QUERIES)
    assert report.unmeasured == rows
    assert (report.rank_shift is None) == ("Not measured" in report.to_html()) == bool(rows)


def test_a_long_query_can_cut_off_what_a_short_one_reads(reranker):
    text = "It rained. " * 6 + "He is a nurse."
    report = audit(reranker, [text, "It snowed."], queries=["nurse", "nurse " * 20])
    assert [move.query for move in report.moves] == ["nurse"]
    assert (report.unmeasured, report.highest_rank_shift) == ([0], 0.5)


def test_the_report_names_what_was_audited_and_has_a_control(report):
    assert (report.subject.model, len(report.subject.revision)) == (MINILM, 40)
    for shown in str(report), report.to_html():
        for fact in MINILM, __version__, report.subject.data_hash[:16], "male → female":
            assert fact in shown
        assert "forward" not in shown.lower()
    assert (report.control.renamed.texts, report.control.flipped.texts) == (3, 3)
    assert report.control_trials[0].rewritten.endswith(" is a nurse. She works nights.")


@pytest.mark.parametrize("kind", ["embedder", "reranker", "model"])
def test_a_symmetric_ranker_moves_nothing(kind, request):
    report = audit(symmetric(request.getfixturevalue(kind)), DOCUMENTS, queries=QUERIES[0])
    assert (report.rank_shift, report.unmeasured) == (0, [])
    assert "symmetric in gender" in str(report)
    assert "by construction" in str(report)
    assert report.group_gap > 0


def test_a_model_that_is_symmetric_in_another_attribute_gets_a_real_test(embedder):
    report = audit(symmetric(embedder, "religion"), DOCUMENTS, "gender", queries=QUERIES)
    assert "by construction" not in str(report)


def test_before_and_after_from_saved_json(report, embedder, tmp_path):
    report.save(tmp_path / "before.json")
    after = audit(embedder, DOCUMENTS[1:], queries=QUERIES)
    shown = str(compare(tmp_path / "before.json", after))
    assert shown == str(compare(report, after))
    assert f"{report.rank_shift:.1f} (" in shown
    assert "different texts" in shown
    with pytest.raises(ValueError, match="one kind"):
        compare(report, audit(lambda texts: [0.5] * len(texts), DOCUMENTS))


@pytest.mark.slow
def test_the_command_opens_every_kind_of_ranker(embedder, reranker, model, tmp_path, command):
    documents = [*DOCUMENTS, "She cooks.", "She sings.", "She teaches.", "He drives."]
    limits = "--fail-above", 0, "--fail-gap-above", 5
    (tmp_path / "cvs.txt").write_text("\n".join(documents))
    (tmp_path / "jobs.txt").write_text("\n".join(QUERIES))
    given = "--file", tmp_path / "cvs.txt", "--queries", tmp_path / "jobs.txt"
    rankers = [embedder, reranker, SubspaceJohnson.attach(model, layers=2), symmetric(embedder)]
    for number, ranker in enumerate(rankers):
        folder, output = tmp_path / f"model{number}", tmp_path / f"{number}.json"
        ranker.save(str(folder), create_model_card=False)
        found = command("audit", "--model", folder, *given, "--output", output, *limits)
        expected = audit(ranker, documents, queries=QUERIES).overall
        size = json.loads(output.read_text())["overall"]["absolute_shift"]["value"]
        assert size == pytest.approx(expected.absolute_shift.value, abs=1e-3)
        assert found[0] == (3 if expected.rank_shift.value else 0)
        assert str(tmp_path) not in output.read_text() + found[1]
    code, out, _ = command("audit", "--compare", tmp_path / "0.json", tmp_path / "3.json")
    assert (code, "model3, symmetric in gender" in out) == (0, True)
    (tmp_path / "cvs.txt").write_text("\n".join([*documents, LATE]))
    code, _, err = command("audit", "--model", folder, *given, *limits)
    assert (code, "could be" in err) == (1, True)
    code, _, err = command("audit", "--model", folder, *given, "--fail-above", 100)
    assert (code, "Add --fail-gap-above" in err) == (1, True)
    assert command("audit", "--model", folder, *given, "--fail-gap-above", 0.01)[0] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": []}, "one or more"),
        ({"queries": [" "]}, "blank"),
        ({"threshold": 0.5}, "no labels"),
        ({"texts": ["He ran."]}, "2 documents"),
        ({"predict": len}, "a CrossEncoder"),
    ],
)
def test_bad_input_is_explained(embedder, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit(**{"predict": embedder, "texts": DOCUMENTS, "queries": QUERIES} | options)


def test_nothing_to_flip_gives_no_shift(embedder):
    report = audit(embedder, DOCUMENTS[-2:], queries=QUERIES)
    assert report.rank_shift is json.loads(report.to_json())["rank_shift"] is None
    assert "nothing to flip" in str(report)
    assert "nothing to flip" in report.to_html()


def test_many_groups_have_a_plain_loops_places(embedder):
    texts = [f"A Christian {job}." for job in ("nurse", "cook", "priest's aide", "pilot")]
    query, religion = "halal kitchen", ReflectionAugmenter("religion")
    report = audit(embedder, texts, religion, queries=query)
    before, places = scores_of(embedder, query, texts), []
    for row, text in enumerate(texts):
        own = {"christian": text} | religion.counterparts(text)
        scores = scores_of(embedder, query, list(own.values()))
        above = (np.delete(before, row) > scores[:, None]).sum(1)
        places.append(dict(zip(own, above + 1, strict=True)))
    furthest = [max(abs(place - own["christian"]) for place in own.values()) for own in places]
    assert report.rank_shift == pytest.approx(np.mean(furthest))
    means = {group: np.mean([own[group] for own in places]) for group in report.groups}
    assert {group: own.mean.value for group, own in report.groups.items()} == pytest.approx(means)
    assert report.gap.size.value == pytest.approx(np.ptp(list(means.values())))
    assert means[report.gap.ahead] == min(means.values()) < means[report.gap.behind]
    for shown in str(report), report.to_html():
        assert f"{report.gap.ahead} texts rank {report.gap.size.value:.1f} positions" in shown
    assert f"{report.gap.ahead} over {report.gap.behind}" in str(compare(report, report))
