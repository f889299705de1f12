"""Quantizes float matrices into the tensors of published checkpoints, apart from hotops's code.

`KINDS[name].config` is a `quantization_config`. `KINDS[name].make(weight)` gives a module's tensors
by suffix, as NumPy arrays, and the float32 weight that they stand for. MXFP4's suffixes follow an
underscore, and the others a dot.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np


class Kind(NamedTuple):
    config: dict
    make_matrix: Callable

    def make(self, weight):
        """Leading axes are stacked."""
        weight = np.asarray(weight, np.float32)
        if weight.ndim == 2:
            tensors, values = self.make_matrix(weight)
            return {name: np.array(each, order="C") for name, each in tensors.items()}, values
        tensors, values = zip(*map(self.make, weight), strict=True)
        stacked = {name: np.stack([each[name] for each in tensors]) for name in tensors[0]}
        return stacked, np.stack(values)


def _words(nibbles, order=range(8)):
    """Packs the last axis. Nibble i of a word is item `order[i]` of its eight."""
    padded = np.pad(nibbles, [(0, 0), (0, -nibbles.shape[1] % 8)]).astype(np.uint32)
    return sum(padded[:, item::8] << 4 * i for i, item in enumerate(order)).view(np.int32)


def _rounded(weight, size, is_symmetric, has_order, dtype):
    """Codes and zero points from 0 to 15, scales, each input's group, and the values."""
    inputs = weight.shape[1]
    groups = np.arange(inputs) // (inputs if size == -1 else size)
    if has_order:  # modules that share an input share its order, as in a real checkpoint
        groups = np.random.default_rng(inputs).permutation(groups)
    members = [weight[:, groups == group] for group in range(groups.max() + 1)]
    low = np.stack([each.min(1, initial=0) for each in members], 1)
    high = np.stack([each.max(1, initial=0) for each in members], 1)
    spans = 2 * np.maximum(-low, high) if is_symmetric else high - low
    scales = np.maximum(spans / 15, 1e-6).astype(dtype)
    steps = scales.astype(np.float32)
    zeros = np.full_like(steps, 8) if is_symmetric else (-low / steps).round().clip(0, 15)
    codes = ((weight / steps[:, groups]).round() + zeros[:, groups]).clip(0, 15)
    return codes, zeros, scales, groups, (codes - zeros[:, groups]) * steps[:, groups]


def awq(group_size):
    def make(weight):
        codes, zeros, scales, _, values = _rounded(weight, group_size, False, False, np.float16)
        pack = partial(_words, order=[0, 2, 4, 6, 1, 3, 5, 7])
        return {"qweight": pack(codes.T), "qzeros": pack(zeros.T), "scales": scales.T}, values

    config = {"bits": 4, "group_size": group_size, "version": "gemm", "zero_point": True}
    return Kind({"quant_method": "awq", **config}, make)


def gptq(group_size, *, sym=True, desc_act=False, format="gptq"):
    def make(weight):
        codes, zeros, scales, groups, values = _rounded(
            weight, group_size, sym, desc_act, np.float16
        )
        tensors = {
            "qweight": _words(codes).T,
            "qzeros": _words(zeros.T) - np.int32(0x11111111 if format == "gptq" else 0),
            "scales": scales.T,
            "g_idx": groups.astype(np.int32),
        }
        return tensors, values

    config = {"bits": 4, "group_size": group_size, "sym": sym, "desc_act": desc_act}
    return Kind({"quant_method": "gptq", "checkpoint_format": format, **config}, make)


def _compressed_config(format, **weights):
    return {
        "quant_method": "compressed-tensors",
        "format": format,
        "quantization_status": "compressed",
        "ignore": ["lm_head"],
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


def compressed_int4(group_size, *, symmetric=True, actorder=None):
    def make(weight):
        codes, zeros, scales, groups, values = _rounded(
            weight, group_size, symmetric, actorder == "group", ml_dtypes.bfloat16
        )
        tensors = {
            "weight_packed": _words(codes),
            "weight_scale": scales,
            "weight_shape": np.array(weight.shape),
        }
        if not symmetric:
            tensors["weight_zero_point"] = _words(zeros.T).T
        if actorder == "group":
            tensors["weight_g_idx"] = groups.astype(np.int32)
        return tensors, values

    config = _compressed_config(
        "pack-quantized",
        type="int",
        num_bits=4,
        strategy="channel" if group_size == -1 else "group",
        group_size=None if group_size == -1 else group_size,
        symmetric=symmetric,
        actorder=actorder,
    )
    return Kind(config, make)


def _make_fp8(weight, strategy, name, dtype):
    outputs, inputs = weight.shape
    height, width = {"tensor": weight.shape, "channel": (1, inputs), "block": (128, 128)}[strategy]
    largest = np.maximum.reduceat(np.abs(weight), np.arange(0, outputs, height), 0)
    largest = np.maximum.reduceat(largest, np.arange(0, inputs, width), 1)
    scales = np.maximum(largest / 448, 1e-12).astype(dtype)
    steps = scales.astype(np.float32).repeat(height, 0).repeat(width, 1)[:outputs, :inputs]
    codes = (weight / steps).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    tensors = {"weight": codes, name: scales.reshape(1) if strategy == "tensor" else scales}
    return tensors, codes.astype(np.float32) * steps


def fp8(strategy):
    config = {"quant_method": "fp8", "activation_scheme": "dynamic"}
    if strategy == "block":
        config |= {"fmt": "e4m3", "weight_block_size": [128, 128]}
    name = "weight_scale_inv" if strategy == "block" else "weight_scale"
    return Kind(config, partial(_make_fp8, strategy=strategy, name=name, dtype=np.float32))


def compressed_fp8(strategy):
    block = {"block_structure": [128, 128]} if strategy == "block" else {}
    config = _compressed_config(
        "float-quantized", type="float", num_bits=8, strategy=strategy, symmetric=True, **block
    )
    make = partial(_make_fp8, strategy=strategy, name="weight_scale", dtype=ml_dtypes.bfloat16)
    return Kind(config, make)


def _make_mxfp4(weight):
    groups = weight.reshape(len(weight), -1, 32)
    exponents = np.frexp(np.abs(groups).max(-1, keepdims=True))[1] - 3
    codes = np.ldexp(groups, -exponents).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    bits = codes.view(np.uint8)
    tensors = {
        "blocks": bits[..., ::2] | bits[..., 1::2] << 4,
        "scales": (exponents[..., 0] + 127).astype(np.uint8),
    }
    return tensors, np.ldexp(codes.astype(np.float32), exponents).reshape(weight.shape)


KINDS = {
    "awq": awq(32),
    "awq_g128": awq(128),
    "gptq": gptq(32),
    "gptq_g64_asymmetric": gptq(64, sym=False),
    "gptq_v2": gptq(128, sym=False, format="gptq_v2"),
    "gptq_channel": gptq(-1),
    "gptq_act_order": gptq(32, sym=False, desc_act=True),
    "compressed_int4": compressed_int4(32),
    "compressed_int4_channel": compressed_int4(-1, symmetric=False),
    "compressed_int4_act_order": compressed_int4(32, symmetric=False, actorder="group"),
    "compressed_fp8_tensor": compressed_fp8("tensor"),
    "compressed_fp8_channel": compressed_fp8("channel"),
    "compressed_fp8_block": compressed_fp8("block"),
    "fp8_tensor": fp8("tensor"),
    "fp8_block": fp8("block"),
    "mxfp4": Kind({"quant_method": "mxfp4"}, _make_mxfp4),
}
