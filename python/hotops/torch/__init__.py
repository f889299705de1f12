"""hotops inside PyTorch.

Importing this registers `torch.ops.hotops.*`, lets torch's tracers follow plain calls, and adds the
implementation `hotops.TORCH_IMPLEMENTATION`.
"""

from hotops import _native
from hotops.torch import _fallback, _library
from hotops.torch._patch import patch, unpatch

__all__ = ["patch", "unpatch"]

_library.register()
_native.set_fallback(_fallback)
