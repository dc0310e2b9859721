"""What test_distributed.py runs on a real local Ray. It leaves its findings in the folder."""

import json
import os
import runpy
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pyarrow as pa
import ray

from st_subspace import ReflectionAugmenter
from st_subspace.distributed import Score, augment_dataset, encode_dataset, score_dataset

folder = Path(sys.argv[1])


class Doomed(Score):
    """Notes each load of the model. One worker is killed in the middle of a batch."""

    def __init__(self, *arguments):
        import torch

        torch.cuda.is_available = lambda: True  # as on a node whose GPU is another worker's
        super().__init__(*arguments)
        with (folder / "loads").open("a") as loads:
            print(os.getpid(), file=loads)

    def __call__(self, batch):
        result = super().__call__(batch)
        if 20 in batch["id"].to_pylist() and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result


ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=200_000_000)
rows = ray.data.from_items(json.loads((folder / "rows.json").read_text()), override_num_blocks=12)
augmenter = ReflectionAugmenter("gender", probability=0.7)
jobs = {
    "scored": score_dataset(rows, folder / "model", workers=1, batch_size=4),
    "augmented": augment_dataset(
        rows, augmenter, "sentence1", batch_size=4, keep_original=True, edits_column="edits"
    ),
    "limited": augment_dataset(rows, augmenter, "sentence1", workers=1, drop_unchanged=True).limit(
        5
    ),
    "survived": rows.map_batches(
        Doomed,
        fn_constructor_args=[folder / "model"],
        compute=ray.data.ActorPoolStrategy(size=2),
        batch_format="pyarrow",
        batch_size=4,
    ),
}
(folder / "found.json").write_text(json.dumps({name: job.take_all() for name, job in jobs.items()}))
encoded = encode_dataset(rows, folder / "model", "sentence1", workers=1, batch_size=16).take_all()
(folder / "spans.json").write_text(json.dumps({row["id"]: row["spans"].hex() for row in encoded}))
awkward = ray.data.from_arrow(pa.ipc.open_stream(folder / "awkward.arrow").read_all())
options = {"keep_original": True, "label_map": {"size": {"low": "high"}}}
awkward = augment_dataset(awkward, ReflectionAugmenter(), workers=1, batch_size=30, **options)
kept = pa.concat_tables(ray.get(awkward.to_arrow_refs()))
with pa.ipc.new_stream(folder / "kept.arrow", kept.schema) as writer:
    writer.write_table(kept)
with (folder / "example.txt").open("w") as output, redirect_stdout(output):
    runpy.run_path(folder / "example.py")
ray.shutdown()
