"""Builders and checks for operator tests. A typical test:

@pytest.mark.operator("mul")
@given(shape=shapes(), layout=layouts(), out_layout=layouts(writable=True))
def test_square(target, shape, layout, out_layout):
    x = target.input(random_values(shape, torch.float16), layout)
    out = target.output(shape, torch.float16, out_layout)
    target.call(hotops.mul, x, x, out=out)  # also checks guards, and that `x` is unchanged
    assert_close(out.read(), x.exact * x.exact)
"""

from support.checkpoints import SMALL_MODEL, fetch_checkpoint
from support.devices import DeviceTensor, empty_on, to_device
from support.dtypes import FLOATS, INDICES, INTEGERS, dtype_name, random_values
from support.frameworks import Duck, ExportOnly, to_numpy, to_torch
from support.layouts import (
    CONTIGUOUS,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    Layout,
    broadcastable_to,
    layouts,
    shapes,
)
from support.placed import Placed
from support.processes import run_python
from support.targets import Target, class_of
from support.tolerances import assert_close, assert_same_bits

__all__ = [
    "CONTIGUOUS",
    "FLOATS",
    "INDICES",
    "INTEGERS",
    "LAYOUTS",
    "SMALL_MODEL",
    "WRITABLE_LAYOUTS",
    "DeviceTensor",
    "Duck",
    "ExportOnly",
    "Layout",
    "Placed",
    "Target",
    "assert_close",
    "assert_same_bits",
    "broadcastable_to",
    "class_of",
    "dtype_name",
    "empty_on",
    "fetch_checkpoint",
    "layouts",
    "random_values",
    "run_python",
    "shapes",
    "to_device",
    "to_numpy",
    "to_torch",
]
