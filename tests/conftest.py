import pytest
from hypothesis import settings

from hdfast._native import kernels

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(params=kernels.supported_instruction_sets())
def simd(request):
    """Runs a test on each instruction set that the machine has."""
    before = kernels.instruction_set()
    kernels.use_instruction_set(request.param)
    yield request.param
    kernels.use_instruction_set(before)
