"""Gathers the weights and buffers that parts ask for, and makes them once all sizes are checked."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import hotops
from hotops import Tensor
from hotops._formats import block_length
from hotops.llama._cache import KvCache
from hotops.llama._files import CheckpointError
from hotops.llama._loading import Matrix, Source, Stack, Window, are_same_matrix, load_stacks
from hotops.llama._names import Names
from hotops.llama._paging import PAGE_SIZE
from hotops.llama._ranks import OneRank
from hotops.llama._sharding import Axis, whole
from hotops.llama._sizes import Config

Value = TypeVar("Value")

# Every logit carries the rounding error of the vocabulary's matrices, so they keep 8 bits.
_VOCABULARY_FORMAT = "q8_0"


class Later(Generic[Value]):
    value: Value  # once the model is loaded


Projection = Later[list[Matrix]]  # one matrix, unless its windows differ in format


def plain_weight(projection: Projection) -> Tensor:
    return cast(Tensor, projection.value[0].weight)


@dataclass
class Builder:
    source: Source
    names: Names
    config: Config
    ranks: OneRank
    dtype: str
    quantize: str | None
    rows: int  # the most tokens in a step
    pages: int
    cache: KvCache
    progress: Callable[[float], object] | None
    index: int | None = None  # of the layer whose tensors the roles name
    _stacks: dict[Projection, Stack] = field(default_factory=dict)
    _promised: dict[Hashable, tuple[Later[Any], Callable[[], object]]] = field(default_factory=dict)
    _blocks: dict[str, int] = field(default_factory=dict)
    _scratches: dict[int, Tensor] = field(default_factory=dict)

    @property
    def number(self) -> int:
        """Of the layer."""
        return self.index or 0

    @property
    def longest(self) -> int:
        return min(self.config.context_length, self.pages * PAGE_SIZE)

    @property
    def is_quantized(self) -> bool:
        """Once the weights are loaded."""
        return any(matrix.format for projection in self._stacks for matrix in projection.value)

    def later(self, make: Callable[[], Value], key: Hashable = None) -> Later[Value]:
        """Calls `make` after all that was asked for earlier is there, and once for each `key`."""
        return self._promised.setdefault(key or make, (Later(), make))[0]

    def empty(self, name: str, shape: tuple[int, ...], dtype: str) -> Later[Tensor]:
        """One tensor for all the layers that ask for it."""
        key = name, shape, dtype
        return self.later(lambda: hotops.empty(shape, dtype, self.ranks.device), key)

    def buffer(self, name: str, *shape: int, dtype: str | None = None) -> Later[Tensor]:
        """Has `shape` for each token."""
        return self.empty(name, (self.rows, *shape), dtype or self.dtype)

    def copies(self, name: str, width: int) -> Later[Tensor]:
        """Has a row for each expert that each token goes to."""
        return self.empty(name, (self.rows * self.config.experts_per_token, width), self.dtype)

    def vector(self, role: str, size: int | Axis) -> Later[Tensor]:
        stack = self.stack({role: size if isinstance(size, Axis) else whole(size)}, None, "float32")
        return self.later(lambda: plain_weight(stack))

    def norm_weight(self, role: str, size: int) -> Later[Tensor]:
        weight, offset = self.vector(role, size), self.config.norm_offset
        return self.later(lambda: hotops.add(weight.value, offset)) if offset else weight

    def projection(
        self,
        outputs: Mapping[str, Axis],
        inputs: Axis,
        bias: bool = False,
        experts: int = 0,
        *,
        may_quantize: bool = True,
        alternates: bool = False,  # the roles take turns, row by row
    ) -> Projection:
        quantize = self.quantize if may_quantize else None
        form: dict[str, Any] = {"experts": experts, "alternates": alternates}
        stack = self.stack(outputs, inputs, self.dtype, quantize, scratch=self._scratch, **form)
        biases = self.stack(outputs, None, self.dtype, is_bias=True, **form) if bias else None
        if not biases or inputs.share.start:  # of ranks that sum their results, the first adds it
            return stack
        return self.later(
            lambda: [m._replace(bias=plain_weight(biases)[..., m.columns]) for m in stack.value]
        )

    def vocabulary(self, rows: Axis) -> tuple[Projection, Projection]:
        """Gives the embedding table, and `rows` of the head."""
        # A tied matrix may be stored under either name, or both. If they differ, both count.
        stored = [self.names.of(role) for role in ("embedding", "head") if self.names.has(role)]
        is_tied = self.config.tied_embeddings and (
            len(stored) < 2 or are_same_matrix(self.source, *stored)
        )
        form = whole(self.config.hidden_size), self.dtype, self.quantize and _VOCABULARY_FORMAT
        role = "head" if is_tied and self.names.has("head") else "embedding"
        # A packed weight has no views, so a table of which the head is only a part stays plain.
        is_head = is_tied and len(rows.share) == rows.size
        table = self.stack({role: whole(rows.size)}, *form, is_packed=is_head)
        if is_head:
            return table, table
        if not is_tied:
            return table, self.stack({"head": rows}, *form)
        mine = slice(rows.share.start, rows.share.stop)
        return table, self.later(
            lambda: [table.value[0]._replace(weight=plain_weight(table)[mine])]
        )

    def stack(
        self,
        outputs: Mapping[str, Axis],
        inputs: Axis | None,
        dtype: str,
        quantize: str | None = None,
        experts: int = 0,
        is_bias: bool = False,
        is_packed: bool = True,  # if it is a matrix
        **options: Any,  # of `Stack`
    ) -> Projection:
        """Joins this rank's rows of the roles in `outputs`. "a+b" is a tensor with those of two."""
        joints = (role for role in self.names.table if set(role.split("+")) == set(outputs))
        joint = next((role for role in joints if self.names.has(role, self.index)), None)
        windows = []
        for role, (_, share) in outputs.items():
            members = (joint or role).split("+")
            sizes = [outputs[member].size for member in members]
            start = sum(sizes[: members.index(role)])
            name = self.names.of(joint or role, self.index)
            if is_bias:
                name = name.replace("weight", "bias") if "weight" in name else f"{name}_bias"
            shape: tuple[int, ...] = (sum(sizes), inputs.size) if inputs else (sum(sizes),)
            if "{expert}" in name:  # a damaged file may claim more experts than it has tensors
                each = range(min(experts, len(self.source.names)))
                names = tuple(name.format(expert=expert) for expert in each)
            else:
                names, shape = (name,), (experts, *shape) if experts else shape
            rows = range(start + share.start, start + share.stop)
            windows.append(Window(names, shape, rows, inputs.share if inputs else None))
        stack = Stack(
            windows, dtype, quantize, experts, is_packed and inputs is not None, **options
        )
        self._stacks[projection := Projection()] = stack
        return projection

    def block_of(self, role: str) -> int:
        """The ranks must divide the inputs of this role's matrices at multiples of this."""
        if role not in self._blocks:
            names = (self.names.of(role, i).format(expert=0) for i in range(self.config.layers))
            stored = (self.source.describe(name)[0] for name in names if name in self.source.names)
            self._blocks[role] = math.lcm(*(block_length(self.quantize or f) for f in stored))
        return self._blocks[role]

    def load(self) -> None:
        source, stacks = self.source, list(self._stacks.values())
        used = {name for stack in stacks for window in stack.windows for name in window.names}
        if used <= source.names:
            self._refuse_others(used)
        loaded = load_stacks(source, stacks, self.ranks.device, self.progress)
        for projection, matrices in zip(self._stacks, loaded, strict=True):
            projection.value = matrices
        for later, make in self._promised.values():
            later.value = make()
        self._promised.clear()  # the cycles of both would keep the file open
        self._stacks.clear()

    def _refuse_others(self, used: set[str]) -> None:
        """An extra bias or norm means another architecture, which would run and give nonsense."""
        source, config = self.source, self.config
        spare = range(config.layers, config.layers + config.spare_layers)
        for name in self.names.left_over(used, spare):
            # AutoGPTQ gives every module a bias, of zeros where it had none.
            if not (config.quantization and name.endswith(".bias")) or source.read(name).any():
                raise CheckpointError(f"{source.path}: tensor '{name}' has no place in the model")

    def _scratch(self, width: int) -> Tensor:
        if width not in self._scratches:
            self._scratches[width] = hotops.empty((self.rows, width), self.dtype, self.ranks.device)
        return self._scratches[width]
