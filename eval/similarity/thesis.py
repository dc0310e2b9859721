"""The thesis's Tables 4.8 and 4.9, and the harness's speed beside a stock mteb run."""

import tempfile
from pathlib import Path
from statistics import mean

import mteb
import torch
from datasets import Dataset, DatasetDict
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from eval.common import BERT, MINILM, glove, parser, print_table, race, read_rows, sts
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.data.sentences import read_pairs
from st_subspace.benchmark.methods.sentences import METHODS
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import correlations
from st_subspace.benchmark.names import STS7
from st_subspace.benchmark.runner import Runner
from st_subspace.benchmark.wrapper import MtebModel, with_main_score
from st_subspace.encoding.encoded import Encoded


def spearmans(model, data, tasks, methods, split="test"):
    """By method, for each task."""
    if isinstance(model, SubspaceJohnson):  # the thesis has no windows
        model = SubspaceJohnson.attach(model, span_tokens=None)
    runner, by_method = Runner(TokenStore(model, 64)), {method: [] for method in methods}
    for task in tasks:
        pairs = read_pairs(data / "sts" / task / f"{split}.jsonl")
        for method in methods:
            by_method[method].append(
                100 * correlations(pairs.gold, runner.values(pairs, method))["spearman"]
            )
    return by_method


def padding(data):
    """BERT's token baselines if padding counts as words, in SentEval's sorted batches of 128."""
    encoder, tokenizer = AutoModel.from_pretrained(BERT), AutoTokenizer.from_pretrained(BERT)
    rows = sorted(
        zip(*sts(data, "STSBenchmark"), strict=True),
        key=lambda row: [len(text.split()) for text in row[:2]],
    )
    first, second, gold = zip(*rows, strict=True)

    @torch.no_grad()
    def encode(texts):
        for start in range(0, len(texts), 128):
            batch = tokenizer(list(texts[start : start + 128]), padding=True, return_tensors="pt")
            yield from (
                Encoded("", t, None, None, t[0]) for t in encoder(**batch).last_hidden_state
            )

    sides = list(encode(first)), list(encode(second))
    store, rows = TokenStore(SubspaceJohnson.attach(encoder, tokenizer)), []
    for method in ("subspace-johnson", "dynamax", "wmd", "wrd"):
        scores = METHODS[method](store, *sides)
        rows.append((method, 100 * correlations(gold, scores)["spearman"]))
    print_table(["BERT, with padding left in", "STSBenchmark"], rows)


def overhead(data):
    path, plain = data / "sts/STSBenchmark/test.jsonl", SentenceTransformer(MINILM)
    model, task = SubspaceJohnson.attach(plain), mteb.get_task("STSBenchmark")
    task.dataset, task.data_loaded = DatasetDict(test=Dataset.from_list(read_rows(path))), True

    def command():
        with tempfile.TemporaryDirectory() as cache:
            list(
                Runner(TokenStore(model), Path(cache)).run(
                    "", read_pairs(path), ["subspace-johnson", "cosine"]
                )
            )

    options = {"cache": None, "show_progress_bar": False}
    jobs = {
        "stock": lambda: mteb.evaluate(plain, task, **options),
        "`MtebModel`": lambda: mteb.evaluate(MtebModel(model), with_main_score(task), **options),
        "`eval`, with its bootstrap": command,
    }
    seconds = race(jobs, 2)
    stock = seconds.pop("stock")
    print_table(
        ["cosine and SubspaceJohnson by", "time ÷ stock cosine"],
        ((n, s / stock) for n, s in seconds.items()),
    )


def table(name, by_method):
    print_table([name, *STS7, "STS-7"], ([m, *row, mean(row)] for m, row in by_method.items()))


def bert(data):
    left_out = ("mean-cosine", "rank", "precision", "recall", "f1")
    table(
        "BERT",
        spearmans(SubspaceJohnson(BERT), data, STS7, [m for m in METHODS if m not in left_out]),
    )


def static(data):
    methods = ["subspace-johnson", "cosine", "dynamax", "wmd", "wrd"]
    table("GloVe 6B 50d", spearmans(glove(), data, STS7, methods))


def ablation(data):
    methods = ["subspace-johnson", "unweighted"]
    by_method = spearmans(SubspaceJohnson(BERT), data, ["STSBenchmark"], methods, "validation")
    print_table(["BERT", "STSBenchmark, validation"], ([m, *v] for m, v in by_method.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bert, static, ablation, padding, overhead)}
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    for name in options.parts:
        parts[name](options.data)
