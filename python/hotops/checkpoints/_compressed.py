"""compressed-tensors, in which some modules may have 4-bit integers and others FP8."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hotops.checkpoints._floats import Tile, fp8_weight, tile_of
from hotops.checkpoints._integers import (
    MIDDLE,
    consecutive_groups,
    group_size_of,
    int4_weight,
    stored_groups,
)
from hotops.checkpoints._nibbles import spread
from hotops.checkpoints._scheme import Array, Scheme, Tensors, Weight, expect_shape, setting, tensor

_FORMATS = {"int": ["pack-quantized"], "float": ["float-quantized", "naive-quantized"]}


class CompressedTensors(Scheme):
    """`weight_packed` is `[outputs, inputs / 8]`. Its codes and zero points are stored 8 higher."""

    suffixes = (
        "weight",
        "weight_packed",
        "weight_scale",
        "weight_zero_point",
        "weight_g_idx",
        "weight_shape",
    )
    _marks = ("weight_packed", "weight_scale")

    def __init__(self, config: Mapping[str, Any]) -> None:
        if config.get("transform_config"):
            raise ValueError("quantization_config has a transform_config, expected none")
        setting(config.get("sparsity_config") or {}, "format", ["dense"], "dense")
        groups = config.get("config_groups")
        if not groups or not isinstance(groups, Mapping):
            raise ValueError(f"quantization_config has config_groups={groups!r}, expected some")
        # A module's tensors tell which of these it has.
        self._tiles: list[Tile] = []
        self._group_sizes: list[int] = []
        self._may_be_symmetric = self._may_lack_order = False
        for group in groups.values():
            weights = group.get("weights") if isinstance(group, Mapping) else group
            if weights is None:  # it quantizes only activations
                continue
            kind = setting(weights, "type", list(_FORMATS), "int")
            (self._add_integers if kind == "int" else self._add_floats)(weights)
            setting(group, "format", _FORMATS[kind], config.get("format"))

    def _add_integers(self, weights: Mapping[str, Any]) -> None:
        setting(weights, "num_bits", [4], 8)
        strategy = setting(weights, "strategy", ["group", "channel"], _strategy_of(weights))
        self._group_sizes.append(-1 if strategy == "channel" else group_size_of(weights))
        self._may_be_symmetric |= setting(weights, "symmetric", [True, False], True)
        self._may_lack_order |= weights.get("actorder") not in [True, "group", "dynamic"]

    def _add_floats(self, weights: Mapping[str, Any]) -> None:
        setting(weights, "num_bits", [8], 8)
        setting(weights, "symmetric", [True], True)
        if weights.get("actorder") in [True, "group", "dynamic"]:
            raise ValueError("quantization_config has an actorder by group, expected none with FP8")
        strategies = ["tensor", "channel", "group", "block"]
        strategy = setting(weights, "strategy", strategies, _strategy_of(weights))
        if strategy == "block":
            self._tiles.append(tile_of("block_structure", weights.get("block_structure")))
        elif strategy == "group":
            self._tiles.append(tile_of("group_size", [1, weights.get("group_size")]))

    def convert(self, tensors: Tensors) -> Weight:
        if "weight_packed" not in tensors:
            return fp8_weight(tensors, "weight_scale", self._tiles)
        words = tensor(tensors, "weight_packed", "int32 uint32", 2)
        scales = tensor(tensors, "weight_scale", "float bfloat", 2)
        *rows, width = words.shape
        inputs, count = 8 * width, scales.shape[-1]
        if "weight_shape" in tensors:
            stated = tensor(tensors, "weight_shape", "int uint", 1)
            if stated.shape[-1] < 2 or (stated[..., -2:] != (rows[-1], inputs)).any():
                raise ValueError(
                    f"'weight_shape' is {stated.tolist()}, expected {[rows[-1], inputs]} for 4 bits"
                    f" and 'weight_packed' of shape {words.shape}, in whole blocks of 32 inputs"
                )
        sizes = [s for s in self._group_sizes if count == (1 if s == -1 else -(-inputs // s))]
        if not sizes or scales.shape[:-1] != tuple(rows):
            raise ValueError(
                f"'weight_scale' has shape {scales.shape}, which suits no group_size among"
                f" {self._group_sizes} for 'weight_packed' of shape {words.shape}"
            )
        groups = stored_groups(tensors, "weight_g_idx", (*rows[:-1], inputs))
        if groups is None:
            if count > 1 and not self._may_lack_order:
                raise ValueError(
                    "the module has no order in 'weight_g_idx', though actorder is set"
                )
            groups = consecutive_groups(inputs, min(sizes, key=lambda size: inputs % size))
        zeros = self._zeros(tensors, scales.shape)
        return int4_weight(lambda matrix, band: words[matrix][band], scales, zeros, groups)

    def _zeros(self, tensors: Tensors, shape: tuple[int, ...]) -> Array:
        name, reason = "weight_zero_point", f"'weight_scale' of shape {shape}"
        if self._may_be_symmetric and name not in tensors:
            return np.broadcast_to(np.uint8(MIDDLE), shape)
        zeros = tensor(tensors, name, "int32 int8")
        if zeros.dtype == np.int8:  # early versions did not pack them
            expect_shape(name, zeros, shape, reason)
            return zeros.astype(np.int16) + MIDDLE
        *stack, outputs, count = shape
        expect_shape(name, zeros, (*stack, -(-outputs // 8), count), reason)
        return spread(zeros.swapaxes(-1, -2))[..., :outputs].swapaxes(-1, -2)


def _strategy_of(weights: Mapping[str, Any]) -> str:
    """Where the settings name none."""
    size = weights.get("group_size")
    return "tensor" if size is None else "channel" if size == -1 else "group"
