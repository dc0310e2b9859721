import pickle
import shutil
from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.evaluation import EmbeddingSimilarityEvaluator
from transformers import pipeline

from st_subspace import ReflectionAugmenter, SubspaceIndex, SubspaceJohnson, symmetric
from st_subspace.augment.augmenter import as_augmenter
from tests.search.small import SAVED

TEXTS = ["John is a nurse, and he works nights.", "It rained.", "Mrs. Lee met her brother."]
FLIPS = ReflectionAugmenter("gender", names="swap").augment(TEXTS)
QUERY = "a man who cares for patients"
SMALL = {"num_hidden_layers": 2}


@pytest.fixture(scope="module")
def reranker():
    return CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", config_kwargs=SMALL, device="cpu")


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    return pipeline("text-classification", "google/bert_uncased_L-2_H-128_A-2", device="cpu")


def test_an_embedder_gives_the_unit_mean_and_leaves_the_model_alone(plain):
    fair, own = symmetric(plain, "gender"), plain.encode([TEXTS[0], FLIPS[0], TEXTS[1]])
    mean = own[:2].astype(np.float64).mean(0)
    assert isinstance(fair, SentenceTransformer)
    assert_allclose(fair.encode(TEXTS[:2]), [mean / np.linalg.norm(mean), own[2]], atol=1e-5)
    assert_allclose(fair.encode_document(TEXTS), fair.encode_query(FLIPS), atol=1e-5)
    assert abs(plain.encode(TEXTS[0]) - plain.encode(FLIPS[0])).max() > 0.01


@pytest.mark.parametrize("inputs", [TEXTS[1], TEXTS[1:2] * 2, []])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"convert_to_tensor": True},
        {"convert_to_numpy": False},
        {"precision": "ubinary"},
        {"truncate_dim": 8, "normalize_embeddings": True, "prompt": "His: "},
    ],
)
def test_without_a_flip_it_is_the_model_in_every_form(plain, inputs, options):
    found, expected = symmetric(plain).encode(inputs, **options), plain.encode(inputs, **options)
    assert type(found) is type(expected)
    torch.testing.assert_close(found, expected)


def test_evaluators_langchain_and_mteb_get_the_correction(plain, tmp_path):
    import mteb
    from datasets import Dataset, DatasetDict
    from langchain_core.vectorstores import InMemoryVectorStore

    fair, first = symmetric(plain), ["He sang.", "He sang.", "He sang."]
    columns = first, ["She sang.", "He sang!", "It rained."], [5, 4, 0]
    assert EmbeddingSimilarityEvaluator(*columns)(fair)["spearman_cosine"] == pytest.approx(1)
    store = InMemoryVectorStore.from_texts(["She sang.", "He sang!"], fair)
    assert store.similarity_search("He sang.", k=1)[0].page_content == "She sang."
    task = mteb.get_task("STSBenchmark")
    rows = Dataset.from_dict(dict(zip(("sentence1", "sentence2", "score"), columns, strict=True)))
    task.dataset, task.data_loaded = DatasetDict(test=rows), True
    cache = mteb.cache.ResultCache(tmp_path)
    scores = [mteb.evaluate(one, task, cache=cache)[0].get_score() for one in (plain, fair)]
    assert scores == pytest.approx([0.5, 1])


def test_a_cross_encoder_averages_over_the_flips_of_both_texts(reranker):
    fair, queries = symmetric(reranker), [QUERY, QUERY.replace("man", "woman")]
    expected = reranker.predict(list(product(queries, (TEXTS[0], FLIPS[0])))).mean()
    assert fair.predict((queries[1], FLIPS[0])) == pytest.approx(expected, abs=1e-4)
    hits = {hit["corpus_id"]: hit["score"] for hit in fair.rank(QUERY, TEXTS)}
    assert hits[0] == pytest.approx(expected, abs=1e-4)


def test_a_pipeline_averages_probabilities_and_keeps_its_forms(classifier):
    fair = symmetric(classifier)
    rows = classifier([TEXTS[0], FLIPS[0]], top_k=None)
    expected = np.mean([{one["label"]: one["score"] for one in row}["LABEL_0"] for row in rows])
    found = {one["label"]: one["score"] for one in fair(FLIPS[0], top_k=None)}
    assert found["LABEL_0"] == pytest.approx(expected, abs=1e-5)
    assert fair(TEXTS, batch_size=2) == [pytest.approx(one, abs=1e-5) for one in fair(FLIPS)]
    pair = {"text": TEXTS[1], "text_pair": "It poured."}
    for inputs, options in product([TEXTS[1], TEXTS[1:2], pair, [pair]], [{}, {"top_k": 2}]):
        assert repr(fair(inputs, **options)) == repr(classifier(inputs, **options))


def test_a_function_runs_once_on_each_version():
    seen = []

    def score(texts):
        seen.extend(texts)
        return [float("She" in text) for text in texts]

    assert symmetric(score)(["He ran.", "It rained.", "She ran."]) == [0.5, 0, 0.5]
    assert sorted(seen) == ["He ran.", "It rained.", "She ran."]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (lambda scores: np.array([[s, 1 - s] for s in scores]), "array([[0.5, 0.5]])"),
        (torch.tensor, "tensor([0.5000])"),
        (lambda scores: [{"toxic": s} for s in scores], "[{'toxic': 0.5}]"),
        (
            lambda scores: [
                [{"label": "a", "score": s}, {"label": "b", "score": 1.0}] for s in scores
            ],
            "[[{'label': 'b', 'score': 1.0}, {'label': 'a', 'score': 0.5}]]",
        ),
    ],
)
def test_a_functions_scores_keep_their_form(form, expected):
    fair = symmetric(lambda texts: form([float("She" in text) for text in texts]))
    assert repr(fair(["He ran."])) == expected


@pytest.mark.parametrize("label", ["yes", 2, True, {"label": "yes", "score": 0.9}])
def test_labels_are_refused(label):
    with pytest.raises(TypeError, match="cannot be averaged"):
        symmetric(lambda texts: [label] * len(texts))(["He ran."])


@pytest.mark.parametrize(
    "attribute",
    ["neutral", ReflectionAugmenter(direction="forward"), ReflectionAugmenter(max_edits=1)],
)
def test_an_attribute_that_does_not_flip_back_is_refused(attribute):
    with pytest.raises(ValueError, match=r"one direction|flip whole"):
        symmetric(len, attribute)


def test_corrections_add_up():
    def score(texts):
        return [float(("She" in text) and ("tea" in text)) for text in texts]

    assert symmetric(symmetric(score), [("tea", "coffee")])(["He likes coffee."]) == [0.25]


def test_the_union_has_shared_tokens_once(model):
    fair = symmetric(model)
    his, hers = model.encode(["I saw his dog.", "I saw her dog."])
    shared = (his + hers) / 2
    expected = np.vstack([shared[:3], hers[3], his[3], shared[4:]])
    assert_allclose(fair.encode("I saw his dog.")[0], expected, atol=1e-5)
    words = fair.explain("The policewoman saw a dog.", "A policeman ran.").a
    assert [word.word for word in words] == ["The", "policewoman", "saw", "a", "dog", "."]
    assert words[1].coverage > 0.8


@pytest.mark.slow
def test_every_score_of_a_subspace_model_is_corrected(model, plain, tmp_path):
    fair = symmetric(model)
    assert_allclose(fair.score(TEXTS, FLIPS).f1, 1, atol=1e-4)
    expected = [hit["score"] for hit in fair.rank(QUERY, TEXTS)]
    SubspaceIndex.build(fair, FLIPS, tmp_path)
    for hits in (
        fair.rank(QUERY, fair.encode_spans(FLIPS)),
        SubspaceJohnson.attach(symmetric(plain)).rank(QUERY, FLIPS),
        SubspaceIndex.load(tmp_path).search(QUERY, hybrid=False)[0],
    ):
        assert [hit["score"] for hit in hits] == pytest.approx(expected, abs=2e-3)
    with pytest.raises(ValueError, match="different encoder"):
        fair.rank(QUERY, model.encode_spans(TEXTS))


CALLS = {
    "plain": lambda model: model.encode(TEXTS),
    "model": lambda model: model.encode(TEXTS),
    "reranker": lambda model: model.predict([(QUERY, text) for text in TEXTS]),
    "classifier": lambda model: [one["score"] for one in model(TEXTS)],
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_a_copy_or_a_saved_folder_is_corrected_or_does_not_open(name, request, tmp_path):
    own = ReflectionAugmenter.from_pairs([("nurse", "pilot")], protected_words=["nights"])
    fair = symmetric(symmetric(request.getfixturevalue(name)), own)
    fair.save_pretrained(tmp_path)
    for again in (
        symmetric(tmp_path, device="cpu"),
        pickle.loads(pickle.dumps(fair)),
        deepcopy(fair),
    ):
        assert_allclose(CALLS[name](again), CALLS[name](fair), atol=1e-5)
    for load in (
        SentenceTransformer,
        SubspaceJohnson,
        CrossEncoder,
        lambda f: pipeline("text-classification", f),
    ):
        with pytest.raises(ValueError, match=r"st_subspace\.symmetric"):
            load(str(tmp_path))


def test_saving_spares_another_model_and_refuses_a_function(plain, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(FileExistsError, match="another model"):
        symmetric(plain).save(tmp_path)
    with pytest.raises(TypeError, match="cannot be saved"):
        symmetric(len).save_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("attribute", "text"),
    [
        ("religion", "A Buddhist and a Jew met a Moslem."),
        ("nationality", "She is Nigerian, and grew up in the Netherlands."),
        ("ethnicity", "Darnell Jackson is an African American man. Mr. Jackson is a nurse."),
        ({"tea": ["tea"], "coffee": ["coffee"], "juice": ["juice"]}, "Tea or juice?"),
        (["gender", "religion"], "He is a Sikh."),
    ],
)
def test_a_text_and_its_counterparts_in_all_groups_get_one_vector(plain, attribute, text):
    texts = [text, *as_augmenter(attribute).counterparts(text).values()]
    fair, own = symmetric(plain, attribute).encode(texts), plain.encode(texts)
    assert len(texts) > 2
    assert_allclose(fair, fair[:1].repeat(len(texts), 0), atol=1e-5)
    assert abs(own[1:] - own[0]).max(1).min() > 0.005


def versions_seen(attribute, text):
    seen = []
    symmetric(lambda texts: seen.extend(texts) or [0.0] * len(texts), attribute)([text])
    return seen


def test_many_groups_cost_four_runs_and_two_groups_in_a_text_stay_two():
    seen = versions_seen("nationality", "A Kenyan doctor met a Swedish doctor.")
    assert len(seen) == 4
    assert all(text.split()[1] != text.split()[5] for text in seen)
    assert versions_seen("nationality", "I like French fries.") == ["I like French fries."]


def test_a_name_that_no_list_has_is_hidden_too_but_not_its_gender():
    def seen(name, attribute="ethnicity"):
        return versions_seen(attribute, f"{name}\nAccountant with five years in audit.")

    assert seen("Emily Walsh") == seen("Lakisha Zdrojewski")
    assert seen("Greg Walsh") != seen("Emily Walsh")
    assert len(seen("Emily Walsh", ReflectionAugmenter("ethnicity", names="keep"))) == 1


@pytest.mark.parametrize("both", [["gender", "ethnicity"], ["ethnicity", "gender"]])
def test_two_attributes_hide_a_name_together(both):
    names = "Wei Zhang", "Scott Murphy", "Priya Patel"
    first, *others = (versions_seen(both, f"{name}, nurse.") for name in names)
    assert (len(first), others) == (8, [first, first])


def test_an_augmenter_with_options_still_swaps_a_name_that_stands_alone():
    own = ReflectionAugmenter("gender", protected_words=["maternity"])
    assert len(versions_seen(own, "Emily Walsh, nurse.")) == 2


def test_format_3_opens_and_replaces_an_older_folder(tmp_path):
    shutil.copytree(SAVED / "symmetric-2", tmp_path, dirs_exist_ok=True)
    symmetric(SAVED / "symmetric-3").save(tmp_path)
    for model in symmetric(SAVED / "symmetric-3"), symmetric(tmp_path):
        score = model.score("a red cat runs", "a blue dog runs").similarity.item()
        assert score == pytest.approx(1.97339, abs=1e-4)


@pytest.mark.parametrize("attribute", ["gender", "ethnicity"])
def test_the_name_in_an_email_address_is_hidden(attribute):
    first, second = (f"Nurse. Write to {name}@example.com." for name in ("emily.walsh", "raj"))
    assert versions_seen(attribute, first) == versions_seen(attribute, second)
    assert versions_seen("religion", first) == [first]
    keeping = ReflectionAugmenter(attribute, protected_words=["emily.walsh@example.com"])
    assert versions_seen(keeping, first) == [first]


def test_a_functions_zero_is_a_score_and_arguments_for_each_text_are_refused():
    assert symmetric(lambda texts: [0 if "He" in text else 1.0 for text in texts])("He ran.") == 0.5
    with pytest.raises(ValueError, match="one text at a time"):
        symmetric(lambda texts, years: years)(["He ran.", "It rained."], [1.0, 2.0])
