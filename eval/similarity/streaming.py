"""Time and peak memory of the commands, from 10,000 to 100,000 rows that all differ."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from eval.common import MINILM, parser, print_table, sts

SAVE_MODEL = """
import sys
from sentence_transformers import SentenceTransformer
_, name, layers, folder = sys.argv
SentenceTransformer(name, config_kwargs={"num_hidden_layers": int(layers)}).save(folder)
"""


def measure(*arguments):
    """Seconds and peak megabytes. A child starts with this process's peak, so that stays small."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("st-subspace"), *arguments]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_rows(path, pairs, count):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "other"])
        writer.writerows([f"{text} {n}" for text in pairs[n % len(pairs)]] for n in range(count))


def results(folder, pairs):
    model = "--model", folder / "model"
    commands = {
        "score": (*model, "--output", folder / "scored.csv"),
        "augment": ("--output", folder / "augmented.csv"),
        "index": (*model, "--output"),
    }
    for name, arguments in commands.items():
        measurements = []
        for count in (10_000, 100_000):
            write_rows(folder / "rows.csv", pairs, count)
            target = [folder / f"index-{count}"] * (name == "index")
            measurements.append(measure(name, "--file", folder / "rows.csv", *arguments, *target))
        (short, small), (long, large) = measurements
        yield name, short, long, long / short, small, large, large / small


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--layers", default="1", help="of MiniLM to keep; all 6 take longer")
    options = arguments.parse_args()
    pairs = list(zip(*sts(options.data, "STSBenchmark", "train")[:2], strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        subprocess.run(
            [sys.executable, "-c", SAVE_MODEL, MINILM, options.layers, model], check=True
        )
        header = ["command", "10k, s", "100k, s", "ratio", "10k, MB", "100k, MB", "ratio"]
        print_table(header, results(Path(scratch), pairs))
