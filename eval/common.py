"""Data, timing and printing for the scripts in this folder."""

import argparse
import json
import statistics
import time
from itertools import chain
from pathlib import Path

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
BERT = "google-bert/bert-base-uncased"
STS7 = ["STS12", "STS13", "STS14", "STS15", "STS16", "STSBenchmark", "SICK-R"]


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    return arguments


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def sts(data, task, split="test"):
    rows = read_rows(data / "sts" / task / f"{split}.jsonl")
    return tuple([row[key] for row in rows] for key in ("sentence1", "sentence2", "score"))


def race(jobs, rounds, finish=lambda: None):
    """Median seconds for each job. They take turns, so that a busy machine slows them alike."""
    seconds = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            finish()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
