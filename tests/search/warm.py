"""The server that forks the doomed writers imports this, so that they have little left to load."""

import torch

from st_subspace import SubspaceJohnson
from tests.search import doomed, small  # noqa: F401

torch.set_num_threads(1)
SubspaceJohnson(small.TINY, device="cpu").rank("cat", ["a red cat"])
