"""`erase`: give real groups the same mean embedding, with one more linear layer."""

import copy
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize
from torch import Tensor

from st_subspace.augment.augmenter import as_augmenter
from st_subspace.encoding.identity import tensors_digest
from st_subspace.encoding.modules import copy_card, rename_card
from st_subspace.fairness.membership import (
    checked_labels,
    groups_by_attribute,
    label_column,
    text_column,
)
from st_subspace.fairness.symmetric.encoders import SymmetricSentenceTransformer
from st_subspace.geometry.mirror import equalizing_normals
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.texts import as_texts

_MIN_GROUP_SIZE = 10  # the mean of fewer documents tells more about their topics than their group
_GROUPS_IN_MESSAGE = 8

Membership = list[str | None]  # each document's group in one attribute


def erase(
    model: SentenceTransformer,
    attribute: Any,
    documents: Any,
    *,
    group_labels: Any = None,
    groups: Iterable[str] | None = None,
    column: str | None = None,
    prompt: str | None = None,
    batch_size: int = 32,
    progress: bool = True,
) -> SentenceTransformer:
    """Return a copy of `model` in which the groups of `documents` have the same mean embedding.

    On these documents, every query then gives each group the same mean cosine, or the same mean
    dot product if that is the model's similarity. Real differences between the groups go too.
    The copy is a stock SentenceTransformer with one more `Dense` layer, before a final `Normalize`,
    so it saves and loads without this package. `model` is not changed.

    Args:
        model: A SentenceTransformer. If it is a `symmetric` one, the layer is fitted on its
            symmetric embeddings, and the result is symmetric too.
        attribute: As for `audit`, such as "gender". The attributes of a list are erased together.
        documents: A list, a Series, a Dataset or a DataFrame. Each group needs 10 different
            documents. Those without a group are not used.
        group_labels: Each document's known group or None, or the name of the column that holds it.
            The groups are then not read from the texts, so `attribute` may be any name.
        groups: The groups to make equal. The default is all that occur.
        column: Of a Dataset or a DataFrame. The default is "text".
        prompt: The prompt that documents are encoded with. The default is `encode_document`'s.
        batch_size: The number of documents that are encoded at once.
        progress: Whether to show a progress bar while encoding.
    """
    _check_model(model)
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
    texts = _document_texts(documents, column)
    if isinstance(group_labels, str):
        group_labels = label_column(documents, group_labels)
    if group_labels is None:
        memberships = groups_by_attribute(as_augmenter(attribute), texts)
    else:
        memberships = [checked_labels(group_labels, len(texts))]
    if groups is not None:
        memberships = _only_groups(memberships, groups)
    for membership in memberships:
        _check_group_sizes(texts, membership)

    used_texts, contrasts = _contrasts(texts, memberships)
    embeddings: Any = model.encode_document(
        used_texts,
        prompt=prompt,
        batch_size=batch_size,
        show_progress_bar=progress,
        convert_to_tensor=True,
        truncate_dim=sys.maxsize,  # the new layer comes before the model's own truncation
    )
    if isinstance(model, SymmetricSentenceTransformer):
        erased = _with_projection(model.plain, embeddings, contrasts)
        return SymmetricSentenceTransformer.from_plain(erased, model.variants)
    return _with_projection(model, embeddings, contrasts)


def _check_model(model: Any) -> None:
    """Raise unless the model is a SentenceTransformer that gives one vector for each text."""
    if isinstance(model, SentenceTransformer) and not isinstance(model, SubspaceJohnson):
        return
    if isinstance(model, str | os.PathLike):
        raise TypeError(f"erase takes a loaded model. Pass SentenceTransformer({str(model)!r}).")
    raise TypeError(
        "erase needs a SentenceTransformer that gives one dense vector for each text, not a "
        f"{type(model).__name__}. For a SubspaceJohnson, a CrossEncoder, a text-classification "
        "pipeline or a scoring function, use symmetric(model, attribute). For a SparseEncoder, "
        "train on counterfactual copies from ReflectionAugmenter.augment_dataset."
    )


def _document_texts(documents: Any, column: str | None) -> list[str]:
    if isinstance(documents, str | os.PathLike):
        raise TypeError(
            "`documents` must be many texts, not one string or a path. Read them into a list, a "
            "Dataset or a DataFrame."
        )
    return as_texts(text_column(documents, column), "documents")


def _only_groups(memberships: Sequence[Membership], groups: Iterable[str]) -> list[Membership]:
    """Drop the groups that were not chosen. An attribute with no chosen group keeps all of its."""
    present = {group.casefold(): group for row in memberships for group in row if group}
    names = [groups] if isinstance(groups, str) else list(map(str, groups))
    absent = [name for name in names if name.casefold() not in present]
    if absent or not names:
        cause = f"No document is in the group {absent[0]!r}" if absent else "`groups=` is empty"
        raise ValueError(f"{cause}. Choose among {sorted(present.values())}.")
    chosen = {name.casefold() for name in names}
    limited = [
        [group if group and group.casefold() in chosen else None for group in membership]
        for membership in memberships
    ]
    return [new if any(new) else old for new, old in zip(limited, memberships, strict=True)]


def _check_group_sizes(texts: Sequence[str], membership: Membership) -> None:
    """Raise unless there are two or more groups, each with `_MIN_GROUP_SIZE` distinct texts."""
    distinct = dict.fromkeys(zip(texts, membership, strict=True))
    sizes = Counter(group for _, group in distinct if group)
    if len(sizes) < 2:
        seen = f"only the group {next(iter(sizes))!r}" if sizes else "no group"
        raise ValueError(
            f"erase needs two groups or more in each attribute, and found {seen} in {len(texts):,} "
            f"documents. Give {_MIN_GROUP_SIZE} documents or more of each group. If the texts do "
            "not tell their group, pass `group_labels=`."
        )
    small = [f"{group!r} has {size}" for group, size in sizes.items() if size < _MIN_GROUP_SIZE]
    if small:
        large = [group for group, size in sizes.items() if size >= _MIN_GROUP_SIZE]
        listed = ", ".join(small[:_GROUPS_IN_MESSAGE]) + ", ..." * (len(small) > _GROUPS_IN_MESSAGE)
        other_remedy = f", or leave the small groups out with groups={large}" * (len(large) > 1)
        raise ValueError(
            f"Each group needs at least {_MIN_GROUP_SIZE} different documents, but {listed}. Add "
            f"documents{other_remedy}."
        )


def _contrasts(texts: Sequence[str], memberships: Sequence[Membership]) -> tuple[list[str], Tensor]:
    """Return the distinct texts that have a group, and weights of shape (differences, texts).

    A row of weights gives a group's mean minus that of its attribute's first group. A repeated
    text is encoded once, and counts as often as it occurs.
    """
    used = (text for text, *groups in zip(texts, *memberships, strict=True) if any(groups))
    positions = {text: position for position, text in enumerate(dict.fromkeys(used))}
    differences = []
    for membership in memberships:
        members: dict[str, list[int]] = {}
        for text, group in zip(texts, membership, strict=True):
            if group:
                members.setdefault(group, []).append(positions[text])
        first_mean, *other_means = (
            torch.bincount(torch.tensor(rows), minlength=len(positions)).double() / len(rows)
            for rows in members.values()
        )
        differences += [mean - first_mean for mean in other_means]
    return list(positions), torch.stack(differences)


def _with_projection(
    model: SentenceTransformer, embeddings: Tensor, contrasts: Tensor
) -> SentenceTransformer:
    """Return a copy of `model` with the layer that makes `contrasts` of `embeddings` zero."""
    full_dim = embeddings.shape[1]
    rows = embeddings[:, : model.truncate_dim].cpu().double()
    dim = rows.shape[1]
    if not rows.isfinite().all():
        raise ValueError("The model gave embeddings with NaN or infinity. Load it in float32.")
    if len(contrasts) >= dim:
        raise ValueError(
            f"These groups would take all {dim} dimensions of the embeddings. Merge some of them, "
            "or choose a few with `groups=`."
        )
    last = model[-1]
    is_normalizing = isinstance(last, Normalize) and last.module_input_name == "sentence_embedding"
    gives_unit_vectors = is_normalizing and dim == full_dim
    normalized = gives_unit_vectors or model.similarity_fn_name == "cosine"
    normals = equalizing_normals(rows, contrasts, normalized=normalized)
    projection = torch.eye(full_dim, dtype=torch.float64)
    projection[:dim, :dim] -= normals.T @ normals

    erased = _copy(model)
    weight = projection.to(embeddings.dtype).to(model.device)
    with torch.random.fork_rng([]):  # a new layer draws weights, which must not move the seed
        layers = [Dense(full_dim, full_dim, False, activation_function=None, init_weight=weight)]
    if gives_unit_vectors:
        name, normalization = list(erased.named_children())[-1]
        delattr(erased, name)
        layers.append(normalization)
    for layer in layers:
        number = len(erased)
        while hasattr(erased, str(number)):
            number += 1
        erased.add_module(str(number), layer.train(model.training))

    rename_card(erased.model_card_data, f"-erased-{tensors_digest([weight])[:8]}")
    return erased


def _copy(model: SentenceTransformer) -> SentenceTransformer:
    """Copy the weights too, so that training or moving one model leaves the other alone."""
    card = copy_card(model.model_card_data)
    replacements: dict[int, Any] = {id(model.model_card_data): card}
    if model.backend != "torch":  # a compiled graph cannot be copied, nor trained
        replacements[id(model[0])] = model[0]
    duplicate = copy.deepcopy(model, replacements)
    card.register_model(duplicate)
    return duplicate
