"""An English tokenizer gives one token for every word that it does not know."""

import pytest
import torch

from st_subspace import SubspaceJohnson
from st_subspace.util import paraphrase_mining
from tests import definition
from tests.encoding.kinds import KINDS

FOOD, RAIN = "ฉันชอบกินข้าวผัดมาก", "วันนี้ฝนตกหนักที่กรุงเทพ"
pytestmark = pytest.mark.filterwarnings("ignore:.* without a known word")


def similarity(model, first, second):
    return model.similarity(model.encode(first), model.encode(second)).item()


@pytest.mark.parametrize("kind", ["transformer", "template", "static"])
@pytest.mark.parametrize("ending", ["", ".", " (🙂)!"])
@pytest.mark.slow
def test_a_text_without_a_known_word_scores_like_an_empty_one(kind, ending):
    model = SubspaceJohnson.attach(KINDS[kind]())
    with pytest.warns(UserWarning, match="without a known word"):
        assert similarity(model, FOOD + ending, RAIN + ending) == 0
    assert similarity(model, FOOD + ending, "It rained" + ending) == 0
    assert model.rank("It rained" + ending, [FOOD + ending])[0]["score"] == 0


def test_punctuation_alone_is_still_scored(model):
    assert similarity(model, "?!", "?!") == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize("prompt", [None, "query: "])
def test_an_unknown_word_matches_only_itself(model, prompt):
    texts = [f"Note: {FOOD} {FOOD}ๆ", f"note : {FOOD}  {FOOD}ๆ", f"Note: {RAIN} {RAIN}ๆ"]
    tokens = model.encode(texts, prompt=prompt, convert_to_numpy=False)
    _, same, other = model.similarity(tokens[:1], tokens)[0].tolist()
    assert same == pytest.approx(2, abs=1e-4)
    assert other < 1.6
    assert other == pytest.approx(definition.johnson(tokens[0], tokens[2]), abs=1e-4)


def test_mining_reports_no_duplicates_among_texts_in_an_unknown_script(model):
    texts = [FOOD, RAIN, "我的猫咪喜欢睡觉", "我的电脑昨晚坏掉", "It rained.", "it rained."]
    pairs = [sorted(pair) for score, *pair in paraphrase_mining(model, texts) if score > 1.5]
    assert pairs == [[4, 5]]


def test_a_loss_sees_the_same_tokens_as_encode(model):
    texts = [f"Note: {FOOD}", RAIN]
    with torch.no_grad():
        first, second = model(model.preprocess(texts))["sentence_embedding"]
    expected = model.encode(texts[0], convert_to_numpy=False)
    assert torch.allclose(first, expected, atol=1e-4)
    assert not second.any()
