"""The choice of experts, and the lists that are made from it, at DeepSeek-V3's sizes."""

from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, check_close, float64_of
from hotops._bench.harness.errors import BenchError
from hotops._bench.workloads.base import Forms, Tensors, Workload

CHOSEN, _GROUPS, _KEPT_GROUPS, _FACTOR, _BLOCK = 8, 8, 4, 2.5, 16


def _logits(tokens: int, experts: int) -> Array:
    """Exact in bfloat16, and distinct within a row of up to 256."""
    rng = np.random.default_rng(1)
    return np.stack([rng.permutation(experts) - experts // 2 for _ in range(tokens)]) / 32


def router(
    tensors: Tensors, library: str, dtype: str, tokens: int, experts: int, *, name: str
) -> Workload:
    torch, is_grouped = tensors.torch, name == "grouped_topk"
    values = _logits(tokens, experts).astype(np.float32)
    offsets = np.random.default_rng(2).uniform(0, 0.1, experts).astype(np.float32)
    x, bias = tensors.holding(values, dtype), tensors.holding(offsets, "float32")
    weights = tensors.unwritten((tokens, CHOSEN), "float32")
    chosen, places = (hotops.empty((tokens, CHOSEN), "int32", tensors.device) for _ in range(2))

    def in_torch() -> Any:
        scores = x.float().sigmoid()
        merit = scores + bias
        if is_grouped:
            groups = merit.view(tokens, _GROUPS, -1)
            worst = (
                groups.topk(2).values.sum(-1).topk(_GROUPS - _KEPT_GROUPS, largest=False).indices
            )
            groups.scatter_(1, worst[..., None].expand(-1, -1, groups.shape[2]), -torch.inf)
        picked = scores.gather(1, merit.topk(CHOSEN).indices)
        return (picked.div_(picked.sum(-1, keepdim=True)).mul_(_FACTOR),)

    ours: Forms = {
        "topk_sigmoid": lambda: hotops.topk_sigmoid(
            x, bias, None, True, _FACTOR, weights, chosen, places
        ),
        "grouped_topk": lambda: hotops.grouped_topk(
            x, bias, _GROUPS, _KEPT_GROUPS, CHOSEN, True, _FACTOR, 1, weights, chosen
        ),
    }
    scores = 1 / (1 + np.exp(-float64_of(values)))
    merit = (scores + offsets).reshape(tokens, _GROUPS, -1)
    if is_grouped:
        ranks = np.sort(merit)[..., -2:].sum(-1).argsort().argsort()
        merit[ranks < _GROUPS - _KEPT_GROUPS] = -np.inf
    picked = np.take_along_axis(scores, (-merit).reshape(tokens, -1).argsort()[:, :CHOSEN], 1)
    expected = np.sort(picked / picked.sum(-1, keepdims=True) * _FACTOR)

    def check(what: str, result: Any) -> None:
        check_close(what, np.sort(float64_of(result[0])), expected, "float32")

    return Workload({"topk": in_torch} if library == "torch" else {name: ours[name]}, check)


def expert_lists(
    tensors: Tensors, library: str, tokens: int, experts: int, *, name: str
) -> Workload:
    torch, count = tensors.torch, tokens * CHOSEN
    values = _logits(tokens, experts).argsort()[:, :CHOSEN].astype(np.int32)
    ids, order = torch.tensor(values), values.flatten().argsort(kind="stable")
    lists = hotops.moe_align_block_size(ids, None, experts, _BLOCK)
    tables = hotops.get_cutlass_moe_mm_data(ids, experts, 2048, 7168)
    for table in (*lists, *tables):
        table.zero_()
    every, length = torch.arange(count), len(lists[0])

    def align_in_torch() -> Any:
        owners, sources = ids.flatten().sort(stable=True)
        counts = owners.bincount(minlength=experts)
        blocks = (counts + (_BLOCK - 1)) // _BLOCK
        padding = blocks * _BLOCK - counts
        places = every + (padding.cumsum(0) - padding)[owners]
        return torch.full((length,), count).scatter_(0, places, sources), torch.repeat_interleave(
            blocks
        )

    def permute_in_torch() -> Any:
        owners, sources = ids.flatten().sort(stable=True)
        offsets = owners.bincount(minlength=experts).cumsum(0)
        return offsets, sources // CHOSEN, torch.empty_like(sources).scatter_(0, sources, every)

    def check(what: str, result: Any) -> None:
        if name == "moe_align_block_size":
            is_right = np.array_equal(result[0][result[0] < count], order)
        else:
            is_right = np.array_equal(result[-1], order.argsort())
        if not is_right:
            raise BenchError(f"{what} gave a wrong result")

    forms: dict[tuple[str, str], Any] = {
        ("moe_align_block_size", "hotops"): lambda: hotops.moe_align_block_size(
            ids, None, experts, _BLOCK, *lists
        ),
        ("get_cutlass_moe_mm_data", "hotops"): lambda: hotops.get_cutlass_moe_mm_data(
            ids, experts, 2048, 7168, True, *tables
        ),
        ("moe_align_block_size", "torch"): align_in_torch,
        ("get_cutlass_moe_mm_data", "torch"): permute_in_torch,
    }
    return Workload({"sort": forms[name, library]}, check)
