"""hotops inside PyTorch.

Importing this registers `torch.ops.hotops.*`, lets torch's tracers follow plain calls, and adds the
implementation `hotops.TORCH_IMPLEMENTATION`.
"""

from hotops import _native
from hotops.torch import _fallback, _library

_library.register()
_native.set_fallback(_fallback)
