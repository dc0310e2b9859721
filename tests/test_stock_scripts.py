"""Scripts as sentence-transformers' users write them. Only the imports are ours."""

import pytest
from datasets import Dataset

from tests.samples import LEFT, MINILM, QUESTIONS, RIGHT

IMPORTS = """
from st_subspace import SubspaceJohnson as SentenceTransformer
from st_subspace import evaluators as evaluation
from st_subspace import losses, util
"""
START = """
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers import SimilarityFunction

model = SentenceTransformer(MINILM)
"""
TRAIN = """
args = SentenceTransformerTrainingArguments(
    "runs", max_steps=2, eval_strategy="steps", eval_steps=2, save_strategy="no", report_to="none"
)
trainer = SentenceTransformerTrainer(model, args, data, data, loss=loss, evaluator=evaluator)
trainer.train()
model.save_pretrained("final")
metrics = evaluator(SentenceTransformer("final"))
result = metrics[evaluator.primary_metric]
"""
SCRIPTS = {
    "search": """
corpus = model.encode_document(QUESTIONS, convert_to_tensor=True)
query = model.encode_query("Where can I take piano lessons?", convert_to_tensor=True)
hits = util.semantic_search(query, corpus, top_k=4)[0]
best = model.similarity(query, corpus)[0].topk(4).indices
result = sorted(hit["corpus_id"] for hit in hits) == sorted(best.tolist()) == [0, 1, 2, 3]
""",
    "mining": """
pairs = util.paraphrase_mining(model, QUESTIONS)
result = all(QUESTIONS[i][-8:] == QUESTIONS[j][-8:] for score, i, j in pairs[:9])
""",
    "clustering": """
embeddings = model.encode(QUESTIONS, batch_size=64, convert_to_tensor=True)
result = list(map(len, util.community_detection(embeddings, min_community_size=3))) == [4, 3]
""",
    "STS training": """
data, loss = PAIRS, losses.CosineSimilarityLoss(model=model)
evaluator = evaluation.EmbeddingSimilarityEvaluator(
    sentences1=data["sentence1"], sentences2=data["sentence2"], scores=data["score"],
    main_similarity=SimilarityFunction.COSINE, name="dev",
)
"""
    + TRAIN
    + """result = result > 0.8 and metrics["dev_spearman_cosine"] > 0.8""",
    "NLI training": """
data, loss = TRIPLES, losses.MultipleNegativesRankingLoss(model)
evaluator = evaluation.TripletEvaluator(
    anchors=data["anchor"], positives=data["positive"], negatives=data["negative"], name="dev"
)
"""
    + TRAIN
    + "result = result == 1",
    "evaluation": """
anchors, positives, negatives = (list(TRIPLES[name]) for name in TRIPLES.column_names)
rows = zip(anchors, positives, negatives)
samples = [{"query": a, "positive": [b], "negative": [c]} for a, b, c in rows]
duplicates = [(n, n + 6) for n in range(6)]
evaluators = [
    evaluation.BinaryClassificationEvaluator(anchors * 2, positives + negatives, [1] * 6 + [0] * 6),
    evaluation.RerankingEvaluator(samples, name="candidates"),
    evaluation.TranslationEvaluator(anchors, positives),
    evaluation.ParaphraseMiningEvaluator(dict(enumerate(anchors + positives)), duplicates),
]
metrics = evaluation.SequentialEvaluator(evaluators)(model, output_path=".")
result = all(metrics[evaluator.primary_metric] > 0.99 for evaluator in evaluators)
""",
}
SIMILAR, OTHER = [f"{text} Really." for text in LEFT], RIGHT[2:] + RIGHT[:2]


@pytest.mark.parametrize("name", SCRIPTS)
def test_only_the_imports_change(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = {"sentence1": LEFT * 2, "sentence2": SIMILAR + OTHER, "score": [0.9] * 6 + [0.0] * 6}
    triples = {"anchor": LEFT, "positive": SIMILAR, "negative": OTHER}
    names = {"MINILM": MINILM, "QUESTIONS": QUESTIONS}
    names |= {"PAIRS": Dataset.from_dict(pairs), "TRIPLES": Dataset.from_dict(triples)}
    exec(IMPORTS + START + SCRIPTS[name], names)
    assert names["result"] is True
