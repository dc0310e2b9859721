import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from st_subspace import SubspaceJohnson, subspace_johnson
from tests import definition
from tests.samples import LEFT, RIGHT


def tokens(model, texts):
    return [text.numpy() for text in model.encode(texts, convert_to_numpy=False)]


@pytest.mark.parametrize("softness", [0, 0.01])
def test_precision_and_recall_are_the_two_coverages(model, softness):
    model = SubspaceJohnson.attach(model, softness=softness)
    found, pairs = (
        model.score(LEFT, RIGHT),
        zip(tokens(model, LEFT), tokens(model, RIGHT), strict=True),
    )
    precision, recall = np.transpose(
        [[definition.coverage(*p, softness=softness) for p in ((a, b), (b, a))] for a, b in pairs]
    )
    expected = precision + recall, precision, recall, 2 * precision * recall / (precision + recall)
    assert_allclose(torch.stack(found), expected, atol=1e-4)


def test_the_best_reference_counts(model):
    found = model.score(LEFT[:2], [RIGHT, RIGHT[1]])
    assert_allclose(torch.stack(found), torch.stack(model.score(LEFT[:2], RIGHT[:2])), atol=1e-5)
    assert model.score(LEFT[0], RIGHT).f1.item() == pytest.approx(found.f1[0].item(), abs=1e-5)


@pytest.mark.parametrize("count", [1, 6])
def test_idf_follows_its_formula_and_is_finite(model, count):
    known = [set(ids) for ids in model.tokenizer(RIGHT[:count])["input_ids"]]
    a, b = tokens(model, [LEFT[0], RIGHT[0]])
    rarity = [
        math.log((count + 1) / (sum(token in ids for ids in known) + 1)) + 0.05
        for token in model.tokenizer(LEFT[0])["input_ids"]
    ]
    expected = definition.coverage(a, b, np.linalg.norm(a, axis=1) * rarity)
    found = model.score(LEFT[:count], RIGHT[:count], idf=True)
    assert found.precision[0] == pytest.approx(expected, abs=1e-4)
    assert torch.stack(found).isfinite().all()


def test_rescaling_moves_unrelated_texts_to_zero(model):
    assert abs(model.score(LEFT, RIGHT[1:] + RIGHT[:1], rescale=True).f1.mean()) < 0.1
    assert_allclose(model.score(LEFT, LEFT, rescale=True).f1, 1, atol=1e-4)
    halved = model.score(LEFT, RIGHT, rescale=0.5).recall
    assert_allclose(halved, 2 * model.score(LEFT, RIGHT).recall - 1, atol=1e-5)


def test_blank_and_bad_input(model):
    with pytest.warns(UserWarning, match="1 text is empty") as caught:
        assert not torch.stack(model.score([""], ["word"], idf=True)).any()
    assert len(caught) == 1
    assert model.score([], []).f1.shape == (0,)
    with pytest.raises(ValueError, match="6 candidates and 2 references"):
        model.score(LEFT, RIGHT[:2])
    with pytest.raises(ValueError, match="Row 1 of `references`"):
        model.score(LEFT[:2], ["a", None])


def test_a_blend_mixes_in_the_cosine(model, plain):
    blended = SubspaceJohnson.attach(model, blend=0.25)
    a, b = model.encode(LEFT), model.encode(RIGHT)
    cosines = plain.similarity(plain.encode(LEFT), plain.encode(RIGHT))
    expected = 0.75 * model.similarity(a, b) + 0.5 * cosines
    assert_allclose(blended.similarity(a, b), expected, atol=1e-4)
    assert_allclose(blended.score(LEFT, RIGHT).similarity, expected.diagonal(), atol=1e-4)


@pytest.mark.slow
def test_long_texts_do_not_saturate(model, shared_rows):
    reviews = (row["text"].split() for row in shared_rows("data/reviews/validation.jsonl"))
    texts = [" ".join(words[:170]) for words in reviews if len(words) >= 170][:12]
    model = SubspaceJohnson.attach(model)
    found = model.score(texts[:6] + texts[:1], texts[6:] + texts[:1]).f1
    assert (found[:6].mean() < 0.6, found[6]) == (True, pytest.approx(1, abs=1e-4))
    model.span_tokens = None
    assert model.score(texts[:6], texts[6:]).f1.mean() > 0.8


@pytest.mark.slow
def test_every_call_has_the_windows(model, tmp_path):
    texts = " ".join(LEFT + RIGHT[:2]), " ".join(RIGHT + LEFT[:4])
    a, b = model.encode(texts, convert_to_numpy=False)
    assert min(len(a), len(b)) > 48
    expected = definition.windowed_coverage(a, b), definition.windowed_coverage(b, a)
    scores, explained = model.score(*texts), model.explain(*texts)
    assert (scores.precision.item(), scores.recall.item()) == pytest.approx(expected, abs=1e-4)
    for found in (model.similarity(a, b), model.similarity_pairwise(a, b), explained.score):
        assert float(found) == pytest.approx(sum(expected), abs=1e-4)
    assert explained.a[1].coverage == pytest.approx(
        definition.windowed_coverage(a[2:3], b), abs=1e-4
    )
    SubspaceJohnson.attach(model, span_tokens=None).save_pretrained(tmp_path)
    for found in (SubspaceJohnson(tmp_path).similarity(a, b), subspace_johnson(a, b)):
        assert found.item() == pytest.approx(definition.johnson(a, b), abs=1e-4)


def test_windows_read_a_long_text_whole(model, recwarn):
    filler, ending = " ".join(RIGHT[1:] * 12), " The violinist tuned her instrument."
    whole = SubspaceJohnson.attach(model, windows=True)
    own = len(model.tokenizer(filler, add_special_tokens=False, verbose=False)["input_ids"])
    assert whole.encode(filler).shape[1] == own + 2 * 3
    without, within = whole.score([ending] * 2, [filler, filler + ending]).precision
    assert within > without + 0.05
    assert_allclose(whole.encode(LEFT), model.encode(LEFT), atol=1e-5)
    assert not [warning for warning in recwarn if "cut" in str(warning.message)]
