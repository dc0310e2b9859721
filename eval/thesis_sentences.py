"""The thesis's Tables 4.8 and 4.9, and the harness's speed beside a stock mteb run."""

import tempfile
from pathlib import Path
from statistics import mean

import mteb
from datasets import Dataset, DatasetDict
from sentence_transformers import SentenceTransformer

from eval.common import BERT, MINILM, STS7, glove, parser, print_table, race, read_rows
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.encoded import TokenStore
from st_subspace.benchmark.runner import Runner
from st_subspace.benchmark.sentence_data import read_pairs
from st_subspace.benchmark.sentence_methods import METHODS
from st_subspace.benchmark.statistics import correlations
from st_subspace.benchmark.wrapper import MtebModel, with_main_score


def spearmans(model, data, tasks, methods, split="test"):
    """By method, for each task."""
    runner, found = Runner(TokenStore(model, 64)), {method: [] for method in methods}
    for task in tasks:
        pairs = read_pairs(data / "sts" / task / f"{split}.jsonl")
        for method in methods:
            found[method].append(
                100 * correlations(pairs.gold, runner.pair_scores(pairs, method))["spearman"]
            )
    return found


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


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    overhead(data)
    bert, static = (
        SubspaceJohnson(BERT, model_kwargs={"dtype": "bfloat16"}),
        ["subspace-johnson", "cosine", "dynamax", "wmd", "wrd"],
    )
    columns = {
        "BERT": spearmans(
            bert,
            data,
            STS7,
            [m for m in METHODS if m not in ("mean-cosine", "rank", "precision", "recall", "f1")],
        )
    }
    columns["GloVe 6B 50d"] = spearmans(glove(), data, STS7, static)
    print_table(
        ["vectors", "method", *STS7, "STS-7"],
        ([n, m, *v, mean(v)] for n, c in columns.items() for m, v in c.items()),
    )
    ablation = spearmans(
        bert, data, ["STSBenchmark"], ["subspace-johnson", "unweighted"], "validation"
    )
    print_table(["BERT", "STSBenchmark, validation"], ([m, *v] for m, v in ablation.items()))
