"""The kernel against its peers, on MiniLM's tokens of the STSBenchmark test split."""

import multiprocessing
import resource
from importlib.util import find_spec

import torch
from sentence_transformers import SentenceTransformer, util
from torch.nn.utils.rnn import pad_sequence

from eval.common import MINILM, parser, print_table, race, sts
from st_subspace import SubspaceJohnson, subspace_johnson, subspace_johnson_pairwise


def one_svd_a_pair(first, second):
    def coverage(tokens, span):
        _, singular, basis = torch.linalg.svd(span, full_matrices=False)
        basis = basis[singular > 1e-6 * singular[0]]
        return (tokens @ basis.T).norm(dim=1).sum() / tokens.norm(dim=1).sum()

    return torch.stack(
        [coverage(a, b) + coverage(b, a) for a, b in zip(first, second, strict=True)]
    )


def bare_product(first, second):
    """All real tokens against all, in cache-sized blocks written to one buffer."""
    a, b = torch.cat(first), torch.cat(second)
    size = 1024 if a.device.type == "cpu" else 16384
    buffer = a.new_empty(size * size)

    def multiply():
        for x in a.split(size):
            for y in b.split(size):
                torch.mm(x, y.T, out=buffer[: len(x) * len(y)].view(len(x), len(y)))

    return multiply


def timings(texts, device, rounds):
    plain = SentenceTransformer(MINILM, device=device)
    model = SubspaceJohnson.attach(plain)
    a, b = (model.encode(side, convert_to_numpy=False) for side in texts)
    races = {
        f"{len(a)} pairs": {
            "ours": lambda: subspace_johnson_pairwise(a, b),
            "one SVD a pair": lambda: one_svd_a_pair(a, b),
            "`maxsim_pairwise`": lambda: util.maxsim_pairwise(a, b),
        },
        "1000 × 1000": {
            "ours": lambda: subspace_johnson(a[:1000], b[:1000]),
            "the bare product": bare_product(a[:1000], b[:1000]),
            "`maxsim`": lambda: util.maxsim(a[:1000], b[:1000]),
        },
        "texts to pair scores": {
            "ours": lambda: model.similarity_pairwise(*map(model.encode, texts)),
            "cosine": lambda: plain.similarity_pairwise(*map(plain.encode, texts)),
        },
    }
    if find_spec("bert_score"):
        from bert_score import BERTScorer

        scorer = BERTScorer(MINILM, num_layers=model.depth, device=device)
        races["texts to precision, recall and F1"] = {
            "ours": lambda: model.score(*texts),
            "bert-score": lambda: scorer.score(*texts),
        }
    finish = torch.cuda.synchronize if device.startswith("cuda") else lambda: None
    for job, runners in races.items():
        seconds = race(runners, rounds, finish)
        ours = seconds.pop("ours")
        for peer, theirs in seconds.items():
            yield job, peer, f"{ours:.3f}", f"{theirs:.3f}", ours / theirs, theirs / ours


def extra_megabytes(texts, device):
    """Peak memory of 3000 × 3000 above the inputs and the result. Run it in a new process."""
    model = SubspaceJohnson(MINILM, device=device)
    a, b = (model.encode((side * 3)[:3000], convert_to_numpy=False) for side in texts)
    a, b = (pad_sequence(side, batch_first=True) for side in (a, b))
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = subspace_johnson(a, b)
        return (torch.cuda.max_memory_allocated() - before - result.nbytes) / 1e6
    with open("/proc/self/statm") as file:  # noqa: PTH123
        before = int(file.read().split()[1]) * resource.getpagesize()
    result = subspace_johnson(a, b)
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before - result.nbytes
    ) / 1e6


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--device", default="cpu")
    arguments.add_argument("--rounds", type=int, default=5)
    options = arguments.parse_args()
    texts = sts(options.data, "STSBenchmark")[:2]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(f"3000 × 3000: {pool.apply(extra_megabytes, (texts, options.device)):.0f} MB\n")
        pool.close()
        pool.join()
    header = ["job", "peer", "ours, s", "peer, s", "ours ÷ peer", "peer ÷ ours"]
    print_table(header, timings(texts, options.device, options.rounds))
