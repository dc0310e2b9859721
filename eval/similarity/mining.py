"""`paraphrase_mining` beside the stock function with cosine, each in a process of its own."""

import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from sentence_transformers import SentenceTransformer
from sentence_transformers import util as stock

from eval.common import MINILM, parser, print_table, sts
from st_subspace import SubspaceJohnson, util
from st_subspace.benchmark.names import STS7


def sentences(data, count, split):
    """Distinct ones. When they run out, the first half of one is joined to the rest of another."""
    tasks = STS7 if split == "test" else ["STSBenchmark"]
    pool = sorted({text for task in tasks for side in sts(data, task, split)[:2] for text in side})
    generator = random.Random(0)
    distinct = dict.fromkeys(generator.sample(pool, min(count, len(pool))))
    while len(distinct) < count:
        a, b = (text.split() for text in generator.sample(pool, 2))
        distinct[" ".join(a[: len(a) // 2] + b[len(b) // 2 :])] = None
    return list(distinct)


def mine(method, texts, layers):
    """The best 1,000 pairs, the processor's seconds, and the MB above the loaded model."""
    kind = SentenceTransformer if method == "stock" else SubspaceJohnson
    model = kind(MINILM, config_kwargs={"num_hidden_layers": layers})
    model.encode(texts[:64])
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    if method == "stock":
        pairs = stock.paraphrase_mining(model, texts, top_k=10)
    else:
        pairs = util.paraphrase_mining(model, texts, top_k=10, exhaustive=method == "exhaustive")
    seconds = time.process_time() - start
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return {(i, j) for _, i, j in pairs[:1000]}, seconds, memory


def alone(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(mine, *arguments).result()


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[10_000])
    arguments.add_argument("--methods", nargs="+", default=["stock", "ours", "exhaustive"])
    arguments.add_argument("--layers", type=int, default=6, help="of MiniLM")
    arguments.add_argument("--split", default="test", help="train, to choose settings")
    options = arguments.parse_args()
    for size in options.sizes:
        texts = sentences(options.data, size, options.split)
        by_method = {method: alone(method, texts, options.layers) for method in options.methods}
        best = by_method.get("exhaustive", [set()])[0]
        rows = (
            [method, seconds, memory, len(pairs & best) / 10 if best else ""]
            for method, (pairs, seconds, memory) in by_method.items()
        )
        print_table([f"{size:,} sentences", "seconds", "MB", "% of the exhaustive 1,000"], rows)
