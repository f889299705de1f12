"""The keys and values of every layer, in pages."""

import hotops
from hotops import Tensor


class KvCache:
    """Unless its dtype is given, it is float16 for a quantized model until that overflows."""

    dtype: str  # once it is allocated

    def __init__(self, activations: str, dtype: str | None) -> None:
        self._activations, self._given = activations, dtype

    def allocate(self, shape: tuple[int, ...], device: str, is_quantized: bool) -> None:
        """`shape` is layers, keys and values, pages, heads, a page's tokens, and the head size."""
        is_narrow = is_quantized and device.startswith("cpu") and self._activations == "float32"
        dtype = self._given or ("float16" if is_narrow else self._activations)
        self._use(hotops.empty(shape, dtype, device))

    @property
    def can_widen(self) -> bool:
        return self._given is None and self.dtype != self._activations

    def widen(self) -> None:
        hotops.cast(self._all, wide := hotops.empty(self._all.shape, self._activations))
        self._use(wide)

    def store(self, layer: int, k: Tensor, v: Tensor, slots: Tensor) -> list[Tensor]:
        """Gives the layer's keys and values. What float16 cannot hold reaches the logits as NaN."""
        keys, values = cache = self._layers[layer]
        hotops.reshape_and_cache_flash(k, v, slots, None, None, "auto", keys, values)
        return cache

    def _use(self, all: Tensor) -> None:
        # The operators index a page by token, then head. In memory the head comes first, so that
        # attention reads each head's keys as one run.
        layers = [[all[i, half].transpose(1, 2) for half in (0, 1)] for i in range(len(all))]
        self._all, self._layers, self.dtype = all, layers, all.dtype
