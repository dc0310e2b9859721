import re
from pathlib import Path

import torch

import st_subspace
from st_subspace.geometry.seeding import seeded


def test_seeded_numbers_repeat_and_leave_the_generator_alone():
    before = torch.get_rng_state()
    with seeded(3):
        numbers = torch.rand(4)
    assert torch.equal(numbers, torch.rand(4, generator=torch.Generator().manual_seed(3)))
    assert torch.equal(torch.get_rng_state(), before)


def test_no_module_uses_a_call_that_goes_wrong_only_on_an_accelerator():
    """The first reseeds every GPU, and the second fails on MPS. Neither shows on a CPU."""
    calls = re.compile(r"torch\.manual_seed\(|\.to\([^(),]+, torch\.float64\)")
    sources = Path(st_subspace.__file__).parent.rglob("*.py")
    assert not [path.name for path in sources if calls.search(path.read_text("utf-8"))]
