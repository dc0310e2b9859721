from hashlib import sha256

import torch

from st_subspace.encoding.identity import tensors_digest
from st_subspace.files.cache import digest


def test_a_digest_follows_every_change_of_the_weights():
    weights = torch.arange(10_000.0)
    for last in (1, 2, 1):
        weights.numpy()[-1] = last  # torch itself does not notice this write
        assert tensors_digest([weights]) == digest([sha256(weights.numpy().tobytes()).hexdigest()])
