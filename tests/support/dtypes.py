"""Element types, and seeded values of each."""

import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
INDICES = (torch.int32, torch.int64)
INTEGERS = (
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
)
_SIGNED_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def dtype_name(dtype):
    return str(dtype).removeprefix("torch.")


def as_bits(tensor):
    """The same memory as integers, which compare exactly and which every torch operator takes."""
    return tensor.view(_SIGNED_OF_SIZE[tensor.dtype.itemsize])


def random_values(shape, dtype=torch.float32, seed=0, scale=1.0):
    """A CPU tensor of normal floats times `scale`, or of integers over the dtype's whole range."""
    generator = torch.Generator().manual_seed(seed)
    shape = tuple(shape)
    if dtype.is_floating_point:
        return (torch.randn(shape, generator=generator, dtype=torch.float64) * scale).to(dtype)
    bits = torch.randint(-(2**63), 2**63 - 1, shape, generator=generator)
    if dtype == torch.bool:
        return bits > 0
    return bits.to(_SIGNED_OF_SIZE[dtype.itemsize]).view(dtype)
