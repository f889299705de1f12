"""The keys and values of every layer, in pages."""

import hotops
from hotops import Tensor

# A float32 times this is infinite if it would be as a float16.
_TO_THE_LIMIT = 2.0**128 / 65519


class KvCache:
    """Unless its dtype is given, it is float16 for a quantized model until that overflows."""

    dtype: str  # once it is allocated

    def __init__(self, activations: str, dtype: str | None) -> None:
        if dtype is not None and dtype != activations and activations != "float32":
            raise ValueError(
                f"'cache_dtype' is {dtype!r}, expected None or {activations!r} like 'dtype'"
            )
        self._activations, self._given = activations, dtype

    def allocate(self, shape: tuple[int, ...], device: str, is_quantized: bool) -> None:
        """`shape` is layers, keys and values, pages, heads, a page's tokens, and the head size."""
        self._factor = hotops.empty((), "float32", device)
        hotops.fill(self._factor, _TO_THE_LIMIT, self._factor)
        is_narrow = is_quantized and self._factor.device == "cpu" and self._activations == "float32"
        dtype = self._given or ("float16" if is_narrow else self._activations)
        self._use(hotops.empty(shape, dtype, device))

    @property
    def can_widen(self) -> bool:
        return self._given is None and self.dtype != self._activations

    def widen(self) -> None:
        hotops.cast(self._all, wide := hotops.empty(self._all.shape, self._activations))
        self._use(wide)

    def store(self, layer: int, k: Tensor, v: Tensor, slots: Tensor, spare: Tensor) -> list[Tensor]:
        """Gives the layer's keys and values. It may overwrite `k`, and `spare` of its shape."""
        keys, values = cache = self._layers[layer]
        if self.dtype == "float16":
            # Attention would skip a key whose score is -inf, but one of NaN reaches the logits.
            limited = k if k.dtype == "float16" else hotops.mul(k, self._factor, spare)
            hotops.add(k, limited, alpha=0, out=k)
        hotops.reshape_and_cache_flash(k, v, slots, None, None, "auto", keys, values)
        return cache

    def _use(self, all: Tensor) -> None:
        # The operators index a page by token, then head. In memory the head comes first, so that
        # attention reads each head's keys as one run.
        layers = [[all[i, half].transpose(1, 2) for half in (0, 1)] for i in range(len(all))]
        self._all, self._layers, self.dtype = all, layers, all.dtype
