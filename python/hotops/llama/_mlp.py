"""The second block of a layer: one MLP, or a few of several experts for each token."""

import hotops
from hotops import Tensor
from hotops.llama._config import Config
from hotops.llama._projection import project, project_by_expert
from hotops.llama._weights import Layer


class Mlp:
    def __init__(self, inner: int, rows: int, dtype: str, device: str) -> None:
        self._gate_up = hotops.empty((rows, 2 * inner), dtype, device)
        self._gated = hotops.empty((rows, inner), dtype, device)

    def apply(self, layer: Layer, hidden: Tensor, wide: Tensor) -> None:
        """Replaces `hidden` with the result. `wide` is the same input in float32."""
        gate_up, gated = self._gate_up[: len(hidden)], self._gated[: len(hidden)]
        project(hidden, layer.gate_up, gate_up)
        hotops.silu_and_mul(gate_up, gated)
        project(gated, layer.down, hidden)


class Experts(Mlp):
    """Routing stays on the device, and no shape depends on it, so a step can be replayed."""

    def __init__(self, config: Config, inner: int, rows: int, dtype: str, device: str) -> None:
        self._experts, self._chosen = config.experts, config.experts_per_token
        super().__init__(inner, rows * self._chosen, dtype, device)
        self._logits = hotops.empty((rows, self._experts), "float32", device)
        self._shares = hotops.empty((rows, self._chosen), "float32", device)
        self._indices = hotops.empty((3, rows, self._chosen), "int32", device)
        self._offsets = hotops.empty((self._experts + 1,), "int32", device)
        self._copies = hotops.empty((rows * self._chosen, config.hidden_size), dtype, device)

    def apply(self, layer: Layer, hidden: Tensor, wide: Tensor) -> None:
        rows, offsets = len(hidden), self._offsets
        logits, shares = self._logits[:rows], self._shares[:rows]
        chosen, unused, places = self._indices[:, :rows]
        copies, gate_up, gated = (
            buffer[: rows * self._chosen] for buffer in (self._copies, self._gate_up, self._gated)
        )
        project(wide, layer.router, logits)
        hotops.topk_softmax(logits, None, None, True, shares, chosen, unused)
        hotops.moe_permute(hidden, chosen, self._experts, copies, offsets, places)
        project_by_expert(copies, offsets, layer.gate_up, gate_up)
        hotops.silu_and_mul(gate_up, gated)
        project_by_expert(gated, offsets, layer.down, copies)
        hotops.moe_unpermute(copies, places, shares, hidden)
