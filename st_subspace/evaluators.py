"""sentence-transformers' ("stock") evaluators, with the same names and arguments, for our score.

They report the stock metrics, and give a plain SentenceTransformer the stock figures. A stock
similarity that is asked for, such as `main_similarity=SimilarityFunction.COSINE`, is computed from
the encoder's pooled vectors and reported beside our score, which stays the primary metric.

A SubspaceJohnson gets no credit for a tie between a right and a wrong answer. Ties are common with
it, since a text without a known word scores 0 with every other.
"""

import copy
import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import pearsonr, spearmanr
from sentence_transformers import SentenceTransformer, SimilarityFunction
from sentence_transformers.sentence_transformer import evaluation as stock
from sentence_transformers.sentence_transformer.evaluation import SequentialEvaluator
from sklearn.metrics import (
    average_precision_score,
    matthews_corrcoef,
    ndcg_score,
    precision_recall_curve,
)

from st_subspace.model.johnson import SCORE_NAME, SubspaceJohnson
from st_subspace.notices import warn_once
from st_subspace.texts import as_texts, in_batches
from st_subspace.util import STOCK_SCORES, paraphrase_mining, semantic_search

__all__ = [
    "BinaryClassificationEvaluator",
    "EmbeddingSimilarityEvaluator",
    "InformationRetrievalEvaluator",
    "ParaphraseMiningEvaluator",
    "RerankingEvaluator",
    "SequentialEvaluator",
    "SimilarityFunction",
    "TranslationEvaluator",
    "TripletEvaluator",
]

Metrics = dict[str, float]
_TEXTS_AT_ONCE = 4096  # bounds the memory that token vectors take
_TIE = 2e-6  # copies of a text in different batches can score this far apart
_DISTANCES = "euclidean", "manhattan"


class _JohnsonMixin:
    """Makes a stock evaluator score a SubspaceJohnson with the subclass's `_measure`.

    List it before the stock class, which holds the data and evaluates all other models.
    """

    _primary: str
    name: str
    csv_file: str
    write_csv: bool

    def __call__(
        self: Any,
        model: SentenceTransformer,
        output_path: str | None = None,
        epoch: int = -1,
        steps: int = -1,
    ) -> Metrics:
        """Evaluate the model and return its metrics, also writing a CSV in `output_path`."""
        if isinstance(model, SubspaceJohnson):
            with warn_once():
                metrics = {key: float(value) for key, value in self._measure(model).items()}
            self.primary_metric = self._primary
            metrics = self.prefix_name_to_metrics(metrics, self.name)
            self.store_metrics_in_model_card_data(model, metrics, epoch, steps)
        else:
            evaluator = _working_copy(self)
            metrics = super(_JohnsonMixin, evaluator).__call__(model, None, epoch, steps)  # type: ignore[misc]
            self.primary_metric = evaluator.primary_metric
        if output_path is not None and self.write_csv:
            prefix = f"{self.name}_" if self.name else ""
            row = {key.removeprefix(prefix): value for key, value in metrics.items()}
            _append_row(Path(output_path, self.csv_file), {"epoch": epoch, "steps": steps, **row})
        return metrics

    def _encoding(self: Any) -> dict[str, Any]:
        """Return the evaluator's settings that are arguments of `encode`."""
        names = "batch_size", "show_progress_bar", "truncate_dim", "precision"
        return {name: getattr(self, name, None) for name in names}

    def _pair_scores(
        self: Any,
        model: SubspaceJohnson,
        first: list[str],
        *others: list[str],
        search: bool = False,
    ) -> dict[str, np.ndarray]:
        """Score each text of `first` against the same row of every other column.

        Return a (len(others), len(first)) array for each similarity's name. With `search`, `first`
        is encoded as queries and the others as documents.
        """
        names = dict.fromkeys([SCORE_NAME, *self.similarity_fn_names])
        scores = {name: np.empty((len(others), len(first))) for name in names}
        roles = ("query", "document") if search else ("", "")
        for start in range(0, len(first), _TEXTS_AT_ONCE):
            rows = slice(start, start + _TEXTS_AT_ONCE)
            left = model.encode_tokens(first[rows], roles[0], **self._encoding())  # type: ignore[arg-type]
            for column, texts in enumerate(others):
                right = model.encode_tokens(texts[rows], roles[1], **self._encoding())  # type: ignore[arg-type]
                for name in names:
                    scores[name][column, rows] = _pairwise_scores(model, name, left, right).cpu()
        return scores


class EmbeddingSimilarityEvaluator(_JohnsonMixin, stock.EmbeddingSimilarityEvaluator):
    """Pearson and Spearman correlation between the model's scores and the given ones."""

    _primary = f"spearman_{SCORE_NAME}"

    def __init__(
        self,
        sentences1: Iterable[str],
        sentences2: Iterable[str],
        scores: Iterable[float],
        *arguments: Any,
        **options: Any,
    ) -> None:
        texts = as_texts(sentences1, "sentences1"), as_texts(sentences2, "sentences2")
        super().__init__(*_checked_lengths(*texts, list(scores)), *arguments, **options)

    def _measure(self, model: SubspaceJohnson) -> Metrics:
        """Return the Pearson and Spearman correlations with the gold scores."""
        metrics = {}
        for name, (predicted,) in self._pair_scores(
            model, self.sentences1, self.sentences2
        ).items():
            metrics[f"pearson_{name}"] = pearsonr(self.scores, predicted).statistic
            metrics[f"spearman_{name}"] = spearmanr(self.scores, predicted).statistic
        return metrics


class TripletEvaluator(_JohnsonMixin, stock.TripletEvaluator):
    """How often an anchor scores more than `margin` higher with its positive than its negative."""

    _primary = f"{SCORE_NAME}_accuracy"

    def __init__(
        self,
        anchors: Iterable[str],
        positives: Iterable[str],
        negatives: Iterable[str],
        *arguments: Any,
        **options: Any,
    ) -> None:
        columns = {"anchors": anchors, "positives": positives, "negatives": negatives}
        texts = (as_texts(column, name) for name, column in columns.items())
        super().__init__(*_checked_lengths(*texts), *arguments, **options)

    def _measure(self, model: SubspaceJohnson) -> Metrics:
        """Return the share of triplets whose positive beats the negative by the margin."""
        scores = self._pair_scores(model, self.anchors, self.positives, self.negatives, search=True)
        metrics = {}
        for name, (positive, negative) in scores.items():
            margin = self.margin.get(name, self.margin["cosine"])
            metrics[f"{name}_accuracy"] = np.mean(positive > negative + margin + _TIE)
        return metrics


class BinaryClassificationEvaluator(_JohnsonMixin, stock.BinaryClassificationEvaluator):
    """Average precision, and accuracy and F1 at their best thresholds, for labels of 0 and 1."""

    _primary = f"{SCORE_NAME}_ap"

    def __init__(
        self,
        sentences1: Iterable[str],
        sentences2: Iterable[str],
        labels: Iterable[int],
        *arguments: Any,
        **options: Any,
    ) -> None:
        texts = as_texts(sentences1, "sentences1"), as_texts(sentences2, "sentences2")
        labels = list(labels)
        if invalid := set(labels) - {0, 1}:
            raise ValueError(f"Labels must be 0 or 1, but include {invalid.pop()!r}.")
        super().__init__(*_checked_lengths(*texts, labels), *arguments, **options)

    def _measure(self, model: SubspaceJohnson) -> Metrics:
        """Return the classification metrics at the best thresholds, and average precision."""
        labels = np.asarray(self.labels)
        metrics: Metrics = {}
        for name, (scores,) in self._pair_scores(model, self.sentences1, self.sentences2).items():
            accuracy, accuracy_threshold = self.find_best_acc_and_threshold(scores, labels, True)
            f1, precision, recall, threshold = self.find_best_f1_and_threshold(scores, labels, True)
            sign = -1 if name in _DISTANCES else 1
            metrics |= {
                f"{name}_accuracy": accuracy,
                f"{name}_accuracy_threshold": sign * accuracy_threshold,
                f"{name}_f1": f1,
                f"{name}_f1_threshold": sign * threshold,
                f"{name}_precision": precision,
                f"{name}_recall": recall,
                f"{name}_ap": average_precision_score(labels, scores),
                f"{name}_mcc": matthews_corrcoef(labels, scores >= threshold),
            }
        return metrics


class RerankingEvaluator(stock.RerankingEvaluator):
    """MAP, MRR and nDCG of each query's candidates, ordered by the model's similarity."""

    def compute_metrics(self, model: SentenceTransformer) -> Metrics:
        """Return the mean MAP, MRR and NDCG, using the stock code for other model types."""
        if not isinstance(model, SubspaceJohnson):
            return super().compute_metrics(model)
        samples_at_once = _TEXTS_AT_ONCE if self.use_batched_encoding else 1
        batches = in_batches(
            self.samples,
            samples_at_once,
            _TEXTS_AT_ONCE,
            lambda sample: len(sample["positive"]) + len(sample["negative"]),
        )
        with warn_once():
            rows = [row for samples in batches for row in self._measure(model, samples)]
        return {
            name: float(np.mean([row[name] for row in rows])) for name in ("map", "mrr", "ndcg")
        }

    def _measure(self, model: SubspaceJohnson, samples: list[Any]) -> Iterator[Metrics]:
        """Yield the MAP, MRR and nDCG of each sample."""
        is_stock = self.similarity_fct is None or self.similarity_fct in STOCK_SCORES
        similarity = model.similarity if is_stock else self.similarity_fct
        texts = [text for sample in samples for text in (*sample["positive"], *sample["negative"])]
        queries = _encode_unpadded(self, model, [sample["query"] for sample in samples], "query")
        candidates = iter(_encode_unpadded(self, model, texts, "document"))
        for sample, query in zip(samples, queries, strict=True):
            labels = np.repeat([True, False], [len(sample["positive"]), len(sample["negative"])])
            raw_scores = similarity(query, list(islice(candidates, len(labels))))
            scores = _merge_ties(np.array(raw_scores.flatten().tolist()))
            rank = 1 + np.sum(scores[~labels] >= scores[labels].max())
            yield {
                "map": average_precision_score(labels, scores),
                "mrr": 1 / rank if rank <= self.at_k else 0,
                "ndcg": ndcg_score([labels], [scores], k=self.at_k),
            }


class InformationRetrievalEvaluator(stock.InformationRetrievalEvaluator):
    """The stock metrics of a search. A stock score function stands for the model's similarity."""

    def __call__(self: Any, model: SentenceTransformer, *arguments: Any, **options: Any) -> Metrics:
        """Evaluate retrieval, replacing stock scores with a SubspaceJohnson's own similarity."""
        evaluator = _working_copy(self)
        score_functions = (self.score_functions or {}).values()
        if isinstance(model, SubspaceJohnson) and all(
            score in STOCK_SCORES for score in score_functions
        ):
            evaluator.main_score_function = None
            if score_functions:  # keep the first function's CSV columns, renamed for our score
                old_prefix = f"{self.score_function_names[0]}-"
                headers = [name for name in self.csv_headers if name.startswith(old_prefix)]
                evaluator.csv_headers[2:] = [
                    name.replace(old_prefix, f"{SCORE_NAME}-") for name in headers
                ]
                evaluator.score_functions = {SCORE_NAME: model.similarity}
                evaluator.score_function_names = [SCORE_NAME]
        evaluator.primary_metric = None
        metrics = stock.InformationRetrievalEvaluator.__call__(
            evaluator, model, *arguments, **options
        )
        self.primary_metric = evaluator.primary_metric
        return metrics

    def compute_all_metrics(
        self: Any, model: SentenceTransformer, *arguments: Any, **options: Any
    ) -> Any:
        """Run the stock search on at most 4,096 documents at a time, counting ties as losses."""
        evaluator = _working_copy(self)
        if isinstance(model, SubspaceJohnson):
            evaluator.corpus_chunk_size = min(self.corpus_chunk_size, _TEXTS_AT_ONCE)
            evaluator.score_functions = {
                name: evaluator._losing_ties(score) for name, score in self.score_functions.items()
            }
        with warn_once():
            return stock.InformationRetrievalEvaluator.compute_all_metrics(
                evaluator, model, *arguments, **options
            )

    def embed_inputs(
        self,
        model: SentenceTransformer,
        sentences: Any,
        encode_fn_name: str | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        **options: Any,
    ) -> Any:
        """Encode the texts, as unpadded token embeddings if the model is a SubspaceJohnson."""
        options |= {"prompt_name": prompt_name, "prompt": prompt}
        if isinstance(model, SubspaceJohnson):
            return _encode_unpadded(self, model, sentences, encode_fn_name, **options)
        return super().embed_inputs(model, sentences, encode_fn_name, **options)

    def _losing_ties(self, similarity: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        """Wrap `similarity` for one pass over the corpus, so that relevant documents lose ties.

        The stock code breaks ties by id, which gives a perfect result if relevant ids sort first.
        """
        remaining_ids = iter(self.corpus_ids)

        def score_chunk(queries: Any, documents: Any) -> torch.Tensor:
            scores = similarity(queries, documents).cpu().double().clone()
            chunk_ids = islice(remaining_ids, scores.shape[1])
            columns = {corpus_id: column for column, corpus_id in enumerate(chunk_ids)}
            for row, query_id in enumerate(self.queries_ids):
                relevant = columns.keys() & self.relevant_docs[query_id]
                scores[row, [columns[corpus_id] for corpus_id in relevant]] -= _TIE
            return scores

        return score_chunk


class TranslationEvaluator(_JohnsonMixin, stock.TranslationEvaluator):
    """How often a sentence's best match is its translation, in each direction."""

    _primary = "mean_accuracy"

    def __init__(
        self,
        source_sentences: Iterable[str],
        target_sentences: Iterable[str],
        *arguments: Any,
        **options: Any,
    ) -> None:
        sources = as_texts(source_sentences, "source_sentences")
        targets = as_texts(target_sentences, "target_sentences")
        super().__init__(*_checked_lengths(sources, targets), *arguments, **options)

    def _measure(self, model: SubspaceJohnson) -> Metrics:
        """Return the accuracy of finding the translation in each direction, and their mean."""
        sources = _encode_unpadded(self, model, self.source_sentences, None)
        targets = _encode_unpadded(self, model, self.target_sentences, None)
        forward = self._accuracy(sources, targets, self.target_sentences)
        backward = self._accuracy(targets, sources, self.source_sentences)
        metrics = {"src2trg_accuracy": forward, "trg2src_accuracy": backward}
        return metrics | {"mean_accuracy": (forward + backward) / 2}

    def _accuracy(self, queries: Any, corpus: Any, translations: list[str]) -> float:
        """Return the share of queries whose translation is the best match, with no tie."""
        # A sentence that occurs twice must not tie with itself.
        tokens_by_text = dict(zip(translations, corpus, strict=True))
        texts, tokens = list(tokens_by_text), list(tokens_by_text.values())
        results = semantic_search(queries, tokens, query_chunk_size=1000, top_k=2)
        errors = 0
        for row, (translation, hits) in enumerate(zip(translations, results, strict=True)):
            tied = [hit for hit in hits if hit["score"] >= hits[0]["score"] - _TIE]
            best = [texts[int(hit["corpus_id"])] for hit in tied]
            if best != [translation]:
                errors += 1
                if self.print_wrong_matches:
                    print(f"Row {row}: found {best} in place of {translation!r}")
        return 1 - errors / len(translations)


class ParaphraseMiningEvaluator(_JohnsonMixin, stock.ParaphraseMiningEvaluator):
    """How well `paraphrase_mining` finds the given duplicates."""

    _primary = "average_precision"

    def _measure(self, model: SubspaceJohnson) -> Metrics:
        """Mine pairs and return their metrics, counting unmined duplicates as misses."""
        options = {"max_pairs": self.max_pairs, "top_k": self.top_k} | self._encoding()
        del options["precision"]
        pairs = paraphrase_mining(model, self.sentences, **options)
        scores = np.array([score for score, _, _ in pairs])
        labels = [self._are_duplicates(self.ids[i], self.ids[j]) for _, i, j in pairs]
        if not any(labels):
            return dict.fromkeys(("average_precision", "f1", "precision", "recall", "threshold"), 0)
        # Duplicates that are in no text's top_k were never mined, and count as missed.
        mined_share = sum(labels) / self.total_num_duplicates
        precision, recall, thresholds = precision_recall_curve(labels, scores)
        # Order by falling threshold, without the last point, which has no threshold.
        precision, recall = precision[-2::-1], mined_share * recall[-2::-1]
        f1 = 2 * precision * recall / (precision + recall).clip(1e-12)
        best = int(f1.argmax())
        return {
            "average_precision": mined_share * average_precision_score(labels, scores),
            "f1": f1[best],
            "precision": precision[best],
            "recall": recall[best],
            "threshold": thresholds[::-1][best : best + 2].mean(),
        }

    def _are_duplicates(self, first_id: str, second_id: str) -> bool:
        duplicates = self.duplicates
        return bool(
            duplicates.get(first_id, {}).get(second_id)
            or duplicates.get(second_id, {}).get(first_id)
        )


def _checked_lengths(*columns: list[Any]) -> Sequence[list[Any]]:
    """Return the columns, or raise a ValueError if they are empty or differ in length."""
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise ValueError(
            f"The lists must be equally long and not empty, but have lengths {lengths}."
        )
    return columns


def _pairwise_scores(
    model: SubspaceJohnson, name: str, left: list[Any], right: list[Any]
) -> torch.Tensor:
    """Score pairs of encoded texts: by tokens for our score, and by pooled vectors for others."""
    if name == SCORE_NAME:
        return model.similarity_pairwise(
            [text.tokens for text in left], [text.tokens for text in right]
        )
    left_pooled = torch.stack([text.pooled[: model.pooled_dim] for text in left])
    right_pooled = torch.stack([text.pooled[: model.pooled_dim] for text in right])
    return SimilarityFunction.to_similarity_pairwise_fn(name)(left_pooled, right_pooled)


def _encode_unpadded(
    evaluator: Any, model: SubspaceJohnson, texts: list[str], role: str | None, **options: Any
) -> list[torch.Tensor]:
    """Encode to a list, because in a padded array one long text would widen all the others."""
    encode = getattr(model, f"encode_{role}", model.encode)
    names = "batch_size", "show_progress_bar", "truncate_dim"
    settings = {name: getattr(evaluator, name) for name in names}
    return encode(texts, convert_to_numpy=False, **settings | options)


def _merge_ties(scores: np.ndarray) -> np.ndarray:
    """Replace scores by whole numbers in the same order, which are equal for tied scores."""
    order = scores.argsort()
    levels = np.zeros(len(scores), dtype=int)
    levels[order[1:]] = np.cumsum(np.diff(scores[order]) > _TIE)
    return levels


def _working_copy(evaluator: Any) -> Any:
    """Return a copy to run, since a stock evaluator keeps the similarity of its first model."""
    duplicate = copy.copy(evaluator)
    duplicate.csv_headers = list(evaluator.csv_headers)
    return duplicate


def _append_row(path: Path, row: Metrics) -> None:
    """Append the metrics to a CSV file, with a new header if they differ from the last header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", newline="", encoding="utf-8") as file:
        file.seek(0)
        headers = [line for line in csv.reader(file) if line[:1] == ["epoch"]]
        writer = csv.writer(file)
        if not headers or headers[-1] != list(row):
            writer.writerow(row)
        writer.writerow(row.values())
