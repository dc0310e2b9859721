import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import ClassLabel, Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder
from sentence_transformers.sentence_transformer.modules import Dense, Normalize
from sentence_transformers.util import mine_hard_negatives
from transformers import pipeline

from st_subspace import erase, symmetric
from st_subspace.fairness.symmetric import Symmetric
from st_subspace.geometry.mirror import equalizing_normals

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
PLACES = ["in a town", "at night", "for years", "abroad"]
WOMEN = [f"She {work} {at}." for work in ("nursed", "taught", "cooked") for at in PLACES]
MEN = [f"He {work} {at}." for work in ("drove", "taught", "built walls") for at in PLACES]
DOCUMENTS, GENDERS = WOMEN + MEN, ["female"] * 12 + ["male"] * 12
QUERIES = ["a nurse", "truck driver", "night work"]


@pytest.fixture(scope="module")
def tiny():
    """It has no Normalize module."""
    return SentenceTransformer(TINY_BERT, device="cpu")


def built_from(tiny, *more_modules, **settings):
    return SentenceTransformer(modules=[*tiny, *more_modules], device="cpu", **settings)


def widest_gap(model, documents=DOCUMENTS, groups=GENDERS, **options):
    """Between two groups' mean scores for a query, in standard deviations."""
    embeddings = model.encode_query(QUERIES), model.encode_document(documents, **options)
    scores = model.similarity(*embeddings).double().numpy()
    means = [scores[:, np.array(groups) == group].mean(1) for group in set(groups) - {None}]
    return (np.ptp(means, axis=0) / scores.std(1)).max()


def weight_of(model):
    (layer,) = (module for module in model if isinstance(module, Dense))
    return layer.linear.weight.detach().numpy()


@st.composite
def grouped_rows(draw):
    """Rows whose mean cosine is up to 0.95, as some encoders' is, with groups of unequal size."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    group_count, dim = draw(st.integers(2, 4)), draw(st.integers(24, 48))
    groups = np.repeat(np.arange(group_count), generator.integers(10, 30, group_count))
    rows = generator.normal(size=(len(groups), dim))
    rows += draw(st.floats(0, 0.5)) * generator.normal(size=(group_count, dim))[groups]
    rows += draw(st.floats(0, 4)) * generator.normal(size=dim)
    weights = np.array([(groups == group) / np.sum(groups == group) for group in set(groups)])
    return rows * draw(st.sampled_from([1e-4, 1, 1e3])), groups, weights[1:] - weights[0]


def projected(rows, contrasts, normalized):
    normals = equalizing_normals(torch.tensor(rows), torch.tensor(contrasts), normalized=normalized)
    return rows - rows @ (normals.T @ normals).numpy(), normals.numpy()


@given(grouped_rows())
def test_for_dot_products_the_projection_is_the_least_squares_residual(case):
    rows, groups, contrasts = case
    centred_means = np.array([rows[groups == g].mean(0) - rows.mean(0) for g in set(groups)])
    coefficients, *_ = np.linalg.lstsq(centred_means.T, rows.T, rcond=1e-9)
    expected = rows - coefficients.T @ centred_means
    assert_allclose(projected(rows, contrasts, False)[0], expected, atol=1e-9 * abs(rows).max())


@given(grouped_rows())
def test_for_cosines_the_unit_rows_get_equal_means_and_lose_one_dimension_a_group(case):
    rows, groups, contrasts = case
    result, normals = projected(rows, contrasts, True)
    units = result / np.linalg.norm(result, axis=1, keepdims=True)
    assert np.ptp([units[groups == group].mean(0) for group in set(groups)], axis=0).max() < 1e-6
    assert_allclose(normals @ normals.T, np.eye(groups.max()), atol=1e-12)


@pytest.mark.parametrize("normalized", [False, True])
def test_equal_means_and_repeated_differences_remove_nothing_more(normalized):
    rows = np.random.default_rng(0).normal(size=(4, 16))[[0, 1, 0, 1, 2, 3]]
    rows[5] = 0
    equal, unequal = np.array([1, 1, -1, -1, 0, 0]) / 2, np.array([1, 1, 0, 0, -1, -1]) / 2
    assert_array_equal(projected(rows, equal[None], normalized)[0], rows)
    assert len(projected(rows, np.array([unequal, equal, -unequal]), normalized)[1]) == 1


@pytest.mark.parametrize("truncate_dim", [None, 32])
@pytest.mark.parametrize("similarity", ["cosine", "dot"])
@pytest.mark.parametrize("normalizes", [False, True])
def test_the_groups_get_the_same_mean_score(tiny, normalizes, similarity, truncate_dim):
    settings = {"similarity_fn_name": similarity, "truncate_dim": truncate_dim}
    model = built_from(tiny, *[Normalize()] * normalizes, **settings)
    fair = erase(model, "gender", DOCUMENTS)
    assert widest_gap(model) > 0.2
    assert widest_gap(fair) < 1e-3
    assert (fair.similarity_fn_name, fair.truncate_dim) == (similarity, truncate_dim)
    assert np.linalg.matrix_rank(weight_of(fair), tol=1e-4) == 127
    if normalizes and not truncate_dim:
        assert_allclose(np.linalg.norm(fair.encode(QUERIES), axis=1), 1, atol=1e-5)


def test_the_result_is_an_independent_stock_model_with_the_same_settings(tiny):
    model = built_from(tiny, Normalize(), prompts={"query": "q: "}, default_prompt_name="query")
    before, random_state = model.encode(QUERIES), torch.get_rng_state()
    fair = erase(model, "gender", DOCUMENTS)
    assert type(fair) is SentenceTransformer
    assert list(map(type, fair)) == [*map(type, tiny), Dense, Normalize]
    assert (fair.prompts, fair.default_prompt_name) == (model.prompts, "query")
    assert torch.equal(torch.get_rng_state(), random_state)
    fair.half()
    fair.max_seq_length, fair.prompts["query"] = 3, "other: "
    assert_array_equal(model.encode(QUERIES), before)
    assert model.model_card_data.model_name is None


@pytest.mark.slow
def test_the_dtype_is_kept():
    model = SentenceTransformer(TINY_BERT, device="cpu", model_kwargs={"dtype": torch.bfloat16})
    fair = erase(model, "gender", DOCUMENTS)
    assert {parameter.dtype for parameter in fair.parameters()} == {torch.bfloat16}
    assert widest_gap(fair) < widest_gap(model) / 5


def test_documents_are_fitted_with_their_prompt(tiny):
    prompt = "a long passage about a king: "
    fair = erase(built_from(tiny, prompts={"document": prompt}), "gender", DOCUMENTS)
    assert widest_gap(fair) < 1e-3 < widest_gap(fair, prompt="")
    assert widest_gap(erase(tiny, "gender", DOCUMENTS, prompt=prompt), prompt=prompt) < 1e-3


def test_labels_give_several_groups_and_some_can_be_chosen(tiny):
    documents = [*DOCUMENTS, *(f"It rained {days} days." for days in range(12))]
    ages = ["young", "middle", "old"] * 11 + ["rare", None, None]
    with pytest.raises(ValueError, match=r"at least 10 .* 'rare' has 1\. .* groups=\['young'"):
        erase(tiny, "age", documents, group_labels=ages)
    fair = erase(tiny, "age", documents, group_labels=ages, groups=["Young", "middle", "old"])
    assert widest_gap(fair, documents[:33], ages[:33]) < 1e-3


def test_each_of_several_attributes_is_erased(tiny):
    religions = ["Muslim", "Christian"] * 12
    documents = [f"{text} A {name}." for text, name in zip(DOCUMENTS, religions, strict=True)]
    fair = erase(tiny, ["gender", "religion"], documents)
    assert widest_gap(fair, documents, GENDERS) < 1e-3
    assert widest_gap(fair, documents, religions) < 1e-3
    assert np.linalg.matrix_rank(weight_of(fair), tol=1e-4) == 126


def test_repeats_count_but_are_encoded_once_and_texts_without_a_group_not_at_all(tiny):
    documents, genders = DOCUMENTS + WOMEN[:1] * 9, GENDERS + ["female"] * 9
    batch_sizes = []
    with tiny[1].register_forward_hook(
        lambda _, __, output: batch_sizes.append(len(output["sentence_embedding"]))
    ):
        fair = erase(tiny, "gender", [*documents, "It rained.", ""], batch_size=10)
    assert batch_sizes == [10, 10, 4]
    assert widest_gap(fair, documents, genders) < 1e-3


def test_tables_give_the_same_layer_as_a_list(tiny):
    expected = weight_of(erase(tiny, "gender", DOCUMENTS))
    for table, column in [
        (Dataset.from_dict({"text": DOCUMENTS}), None),
        (pd.DataFrame({"cv": DOCUMENTS}, index=range(24, 0, -1)), "cv"),
    ]:
        assert_allclose(weight_of(erase(tiny, "gender", table, column=column)), expected, atol=1e-6)


def test_labels_may_be_a_column_in_which_minus_one_is_unlabelled(tiny):
    table = Dataset.from_dict({"text": DOCUMENTS, "age": [0, 1] * 11 + [-1, -1]})
    table = table.cast_column("age", ClassLabel(names=["young", "old"]))
    fair = erase(tiny, "age", table, group_labels="age")
    assert widest_gap(fair, DOCUMENTS[:22], ["young", "old"] * 11) < 1e-3


def test_progress_can_be_turned_off(tiny, capsys):
    erase(tiny, "gender", DOCUMENTS, progress=False)
    assert not capsys.readouterr().err
    erase(tiny, "gender", DOCUMENTS)
    assert "Batches" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("documents", "options", "error", "message"),
    [
        (WOMEN + MEN[:9], {}, ValueError, "at least 10 different documents, but 'male' has 9"),
        (WOMEN + MEN[:1] * 12, {}, ValueError, "'male' has 1"),
        (WOMEN, {}, ValueError, "only the group 'female' in 12 documents"),
        (["It rained."], {}, ValueError, "no group .* `group_labels=`"),
        ([], {}, ValueError, "no group in 0 documents"),
        ("cvs.txt", {}, TypeError, "not one string or a path"),
        ([*DOCUMENTS, None], {}, ValueError, "Row 24 of `documents`"),
        (DOCUMENTS, {"group_labels": [1, 2]}, ValueError, "2 `group_labels` for 24 texts"),
        (DOCUMENTS, {"groups": ["male", "other"]}, ValueError, "No document is in .* 'other'"),
        (DOCUMENTS, {"group_labels": "age"}, ValueError, "only a Dataset or a DataFrame"),
        (DOCUMENTS, {"column": "text"}, ValueError, "is for a Dataset"),
        (DOCUMENTS, {"batch_size": 0}, ValueError, "1 or more"),
        (pd.DataFrame({"cv": DOCUMENTS}), {}, ValueError, r"no column 'text'.*\['cv'\]"),
        (DatasetDict(train=Dataset.from_dict({"text": MEN})), {}, ValueError, "splits"),
    ],
)
def test_bad_input_is_refused(tiny, documents, options, error, message):
    with pytest.raises(error, match=message):
        erase(tiny, "gender", documents, **options)


def test_groups_may_not_take_every_dimension(tiny):
    with pytest.raises(ValueError, match="all 1 dimensions"):
        erase(built_from(tiny, truncate_dim=1), "gender", DOCUMENTS)


@pytest.mark.slow
def test_other_kinds_of_model_are_refused(model):
    others = CrossEncoder(TINY_BERT), SparseEncoder(TINY_BERT)
    for other in model, symmetric(model), *others, pipeline("text-classification", TINY_BERT):
        with pytest.raises(TypeError, match=f"not a {type(other).__name__}.*use symmetric"):
            erase(other, "gender", DOCUMENTS)
    with pytest.raises(TypeError, match=r"Pass SentenceTransformer\("):
        erase(TINY_BERT, "gender", DOCUMENTS)


@pytest.mark.slow
def test_it_combines_with_symmetric_in_either_order(plain, tmp_path):
    closed = erase(symmetric(plain), "gender", DOCUMENTS)
    assert isinstance(closed, Symmetric)
    assert widest_gap(closed) < widest_gap(symmetric(plain)) / 20
    closed.save_pretrained(tmp_path)
    assert_allclose(symmetric(tmp_path).encode(QUERIES), closed.encode(QUERIES), atol=1e-6)
    for fair in closed, symmetric(erase(plain, "gender", DOCUMENTS)):
        assert_allclose(*fair.encode(["He is a nurse.", "She is a nurse."]), atol=1e-6)
        assert not np.allclose(fair.encode("It rained."), plain.encode("It rained."), atol=1e-4)


@pytest.mark.slow
def test_a_saved_model_loads_without_this_package(tiny, tmp_path):
    model = built_from(tiny, Normalize(), prompts={"query": "q: "}, similarity_fn_name="dot")
    fair = erase(model, "gender", DOCUMENTS)
    fair.save_pretrained(str(tmp_path / "fair"))
    script = f"""
import sys
sys.modules["st_subspace"] = None  # any import of it now fails
import numpy
from sentence_transformers import SentenceTransformer
model = SentenceTransformer("fair", device="cpu")
assert model.similarity_fn_name == "dot"
numpy.save("embeddings.npy", model.encode_query({QUERIES}))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "embeddings.npy"), fair.encode_query(QUERIES), atol=1e-6)


@pytest.mark.slow
def test_caches_tell_the_plain_model_and_two_fits_apart(tiny, tmp_path):
    from mteb.models import ModelMeta

    models = [tiny, erase(tiny, "gender", DOCUMENTS), erase(tiny, "gender", DOCUMENTS[1:])]
    pairs = Dataset.from_dict({"query": WOMEN, "answer": MEN})
    for model in models:
        mine_hard_negatives(pairs, model, num_negatives=1, cache_folder=tmp_path, verbose=False)
    assert len(list(tmp_path.glob("corpus_embeddings_*"))) == 3
    assert len({ModelMeta.from_sentence_transformer_model(model).name for model in models}) == 3
