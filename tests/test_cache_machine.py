"""A state machine that mixes calls with everything that could make a cached plan stale."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import hotops
from support import (
    WRITABLE_LAYOUTS,
    DeviceTensor,
    Duck,
    ExportOnly,
    Layout,
    Placed,
    assert_close,
    assert_same_bits,
    class_of,
    random_values,
    to_device,
    to_numpy,
    to_torch,
)
from support.cache_model import COUNTERS, CacheModel
from support.devices import devices_of
from support.emulator import loaded_emulator
from support.threads import on_new_thread

OPERATORS = ("gemm", "add", "mul", "cat", "rms_norm")
# Few choices, so that keys recur and often differ in one field only.
sides = st.sampled_from([4, 4, 4, 1, 9])
dtypes = st.sampled_from([torch.float32, torch.float32, torch.bfloat16, torch.float16])
operand_layouts = st.sampled_from(
    [Layout(), Layout(), Layout(offset=1), Layout(innermost=(-2,)), Layout(broadcast=(-2,))]
)
routes = st.sampled_from(["torch", "numpy", "reversed numpy", "export", "duck", "hotops"])
picks = st.integers(0, 7)


def key_of(tensor):
    if isinstance(tensor, torch.Tensor | DeviceTensor):
        address, strides = tensor.data_ptr(), tensor.stride()
    elif isinstance(tensor, np.ndarray):
        address, strides = tensor.ctypes.data, [s // tensor.itemsize for s in tensor.strides]
    else:
        return None
    axes = tuple((n, 0 if n == 1 else s) for n, s in zip(tensor.shape, strides, strict=True))
    dtype = str(tensor.dtype).removeprefix("torch.")
    return device_of(tensor), dtype, axes, min(address & -address, 16)


def device_of(tensor):
    return "cpu" if isinstance(tensor, np.ndarray) else str(tensor.device)


class Operand:
    """A tensor or NumPy array that lives across calls, and the route it takes into them."""

    def __init__(self, tensor, route):
        if "numpy" in route and device_of(tensor) != "cpu":
            route = "torch"
        self.route = route
        self.tensor = to_numpy(tensor) if "numpy" in route else tensor
        if route == "reversed numpy":
            self.tensor = self.tensor[..., ::-1]
        self._duck = Duck(tensor)

    def present(self):
        if self.route == "duck":
            self._duck.__init__(self.tensor)  # the same object, with today's metadata
            return self._duck
        if self.route == "export" and isinstance(self.tensor, DeviceTensor):
            return ExportOnly(hotops.from_dlpack(self.tensor))
        wrap = {"export": ExportOnly, "hotops": hotops.from_dlpack}.get(self.route)
        return wrap(self.tensor) if wrap else self.tensor


@dataclass
class Call:
    operator: str
    operands: list
    settings: dict
    implementation: int | None
    out_layout: Layout | None

    def run(self, number, out, **keywords):
        tensors = [operand.present() for operand in self.operands]
        if self.operator in ("gemm", "add", "rms_norm"):
            keywords["eps" if self.operator == "rms_norm" else "alpha"] = number
        keywords |= dict(self.settings, out=out, implementation_index=self.implementation)
        if self.operator == "gemm" and len(tensors) == 3:
            keywords["c"] = tensors.pop()
        arguments = [tensors] if self.operator == "cat" else tensors
        return getattr(hotops, self.operator)(*arguments, **keywords)

    def key(self, out):
        tensors = tuple(key_of(operand.tensor) for operand in self.operands)
        return self.operator, self.implementation or 0, tensors, key_of(out), str(self.settings)

    def reference(self, number, magnitude=False):
        """The result in float64, or None if the operands do not fit together."""
        if len({device_of(operand.tensor) for operand in self.operands}) > 1:
            return None
        values = [to_torch(operand.tensor) for operand in self.operands]
        if self.operator != "rms_norm" and len({value.dtype for value in values}) > 1:
            return None
        x, *rest = (value.double().abs() if magnitude else value.double() for value in values)
        try:
            return self._evaluate(x, rest, number)
        except (RuntimeError, IndexError):
            return None

    def _evaluate(self, x, rest, number):
        if self.operator == "cat":
            return torch.cat([x, *rest], self.settings["dim"])
        y = rest[0]
        if self.operator == "rms_norm":
            return torch.nn.functional.rms_norm(x, x.shape[-1:], y, number)
        if self.operator != "gemm":
            return x + number * y if self.operator == "add" else x * y
        if min(x.ndim, y.ndim) < 2:
            return None
        product = number * x @ (y.mT if self.settings["trans_b"] else y)
        return product + rest[1].expand_as(product) if rest[1:] else product


class CacheMachine(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        hotops.clear_cache()
        self.devices = devices_of(kind)
        self.products = hotops.Gemm.active_implementation_indices(kind)
        self.emulator = None if kind == "cpu" else loaded_emulator()
        self.calls, self.seed = [], 0
        self.model = None

    @initialize(limit=st.sampled_from([1024, 6, 3]), data=st.data())
    def start(self, limit, data):
        hotops.set_cache_limit(limit)
        self.model = CacheModel(hotops.cache_info())
        self.new_call(data)

    def values(self, shape, dtype, device="cpu"):
        self.seed += 1
        return to_device(random_values(shape, dtype, self.seed), device)

    def earlier(self, pick):
        return self.calls[-1 - pick % len(self.calls)]

    def check(self, call, number=1.0, failure=None):
        expected = call.reference(number)
        dtype = to_torch(call.operands[0].tensor).dtype
        device, outs = device_of(call.operands[0].tensor), [None, None]
        if call.out_layout is not None:
            shape = (4, 4) if expected is None else expected.shape
            outs = [Placed(shape, dtype, call.out_layout, device) for _ in outs]
        out, twin = (placed and placed.tensor for placed in outs)
        self.model.look_up(call.key(out), plannable=expected is not None)
        if expected is None or failure:
            errors = (TypeError, ValueError)
            if expected is not None and failure == "launch":
                errors = RuntimeError
                self.emulator.fail("launch")
            with pytest.raises(errors, match=f"^{call.operator}: "):
                call.run(number, out, stream=64 if failure == "stream" else None)
            if out is not None:
                outs[0].assert_unchanged()
            return
        result = call.run(number, out)
        assert_same_bits(result, on_new_thread(partial(call.run, number, twin)))
        assert_close(result, expected, magnitude=call.reference(number, magnitude=True))
        if out is not None:
            outs[0].assert_guards_intact()

    @rule(data=st.data())
    def new_call(self, data):
        draw = data.draw
        operator, dtype = draw(st.sampled_from(OPERATORS)), draw(dtypes)
        m, n = draw(sides), draw(sides)
        shapes, attributes, implementations = [(m, n), (m, n)], {}, [None, 0]
        if operator == "gemm":
            attributes, implementations = {"trans_b": draw(st.booleans())}, [None, *self.products]
            shapes = [(m, n), (n, n), (m, n)][: draw(st.integers(2, 3))]
        elif operator == "cat":
            attributes, shapes = (
                {"dim": draw(st.integers(0, 1))},
                [(m, n)] * draw(st.integers(1, 3)),
            )
        elif operator == "rms_norm" or draw(st.booleans()):
            shapes = [(m, n), (n,)]
        device = draw(st.sampled_from(self.devices))
        placed = [
            Placed.holding(self.values(s, dtype), draw(operand_layouts), device) for s in shapes
        ]
        out_layouts = [None, *(WRITABLE_LAYOUTS[name] for name in ("contiguous", "transposed"))]
        self.calls.append(
            Call(
                operator,
                [Operand(each.tensor, draw(routes)) for each in placed],
                attributes,
                draw(st.sampled_from(implementations)),
                draw(st.sampled_from(out_layouts)),
            )
        )
        self.check(self.calls[-1])

    @rule(sequence=st.lists(picks, min_size=1, max_size=5), number=st.sampled_from([1.0, 0.5]))
    def repeat_calls(self, sequence, number):
        for pick in sequence:
            self.check(self.earlier(pick), number)

    @rule(pick=picks)
    def cycle_through_more_keys_than_are_hot(self, pick):
        for layout in [None, Layout(), Layout(padding=1, offset=1)] * 2:
            self.check(replace(self.earlier(pick), out_layout=layout))

    @rule(pick=picks, change=st.sampled_from(["operator", "implementation", "setting", "presence"]))
    def vary_a_call(self, pick, change):
        original = self.earlier(pick)
        call = Call(**vars(original))
        if change == "operator" and call.operator in ("add", "mul", "rms_norm"):
            call.operator = {"add": "mul", "mul": "add", "rms_norm": "mul"}[call.operator]
        elif change == "implementation" and call.operator == "gemm":
            call.implementation = 0 if call.implementation else self.products[-1]
        elif change == "setting":
            call.settings = {name: type(old)(not old) for name, old in call.settings.items()}
        else:
            call.out_layout = Layout() if call.out_layout is None else None
        self.calls.append(call)
        self.check(call)

    @precondition(lambda self: len(self.devices) > 1)
    @rule(pick=picks, moved=st.sampled_from([3, 3, 1]))
    def call_on_the_other_device(self, pick, moved):
        """Keeps all else of the first few operands, so that only their device is new."""
        call = Call(**vars(self.earlier(pick)))
        call.operands = list(call.operands)
        for index, operand in enumerate(call.operands[:moved]):
            old = operand.tensor
            (other,) = set(self.devices) - {device_of(old)}
            memory = self.values((800,), old.dtype, other)
            twin = memory.as_strided(old.shape, old.stride(), old.storage_offset())
            call.operands[index] = Operand(twin, operand.route)
        self.calls.append(call)
        self.check(call)

    @rule(pick=picks, rows=st.sampled_from([slice(None, 3), slice(-3, None)]))
    def call_on_fewer_rows(self, pick, rows):
        """Keeps the strides, so that only the shape, and perhaps the alignment, is new."""
        call = Call(**vars(self.earlier(pick)))
        call.operands = [copy.copy(operand) for operand in call.operands]
        for operand in call.operands[:1] if call.operator == "gemm" else call.operands:
            operand.tensor = operand.tensor[rows if operand.tensor.ndim > 1 else slice(None)]
        self.check(call)

    @rule(pick=picks, which=picks, how=st.sampled_from(["t_", "resize_", "set_", "data"]), n=sides)
    def change_metadata_in_place(self, pick, which, how, n):
        call = self.earlier(pick)
        tensor = call.operands[which % len(call.operands)].tensor
        if isinstance(tensor, np.ndarray):
            if tensor.flags.c_contiguous:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", DeprecationWarning)
                    tensor.shape = (1, tensor.size) if how == "data" else tensor.shape[::-1]
        elif isinstance(tensor, DeviceTensor):
            fresh = self.values((n, tensor.shape[-1]), tensor.dtype, tensor.device)
            vars(tensor).update(vars(tensor.t() if how == "t_" else fresh))
        elif how == "t_":
            tensor.t_()
        elif how == "resize_":
            values = self.values((n, tensor.shape[-1]), tensor.dtype)
            tensor.set_(tensor.new_empty(1)).resize_(values.shape).copy_(values)
        elif how == "set_":
            storage = self.values((400,), tensor.dtype, device_of(tensor)).untyped_storage()
            tensor.set_(storage, n, tensor.shape, (30, 2)[-tensor.ndim :])
        else:
            dtype = torch.float16 if n == 4 else torch.float32
            tensor.data = self.values(tensor.shape, dtype, device_of(tensor))
        self.check(call)

    @rule(pick=picks, dtype=dtypes, transposed=st.booleans(), route=routes)
    def free_and_allocate_again(self, pick, dtype, transposed, route):
        call = self.earlier(pick)
        for operand in call.operands:
            shape, device = operand.tensor.shape, device_of(operand.tensor)
            vars(operand).clear()
            fresh = self.values(shape[::-1] if transposed else shape, dtype, device)
            operand.__init__(fresh.t() if transposed else fresh, route)
        self.check(call)

    @rule(pick=picks)
    def reuse_an_address_for_another_dtype(self, pick):
        call = self.earlier(pick)
        other = {torch.float16: torch.bfloat16, torch.bfloat16: torch.float16}
        for operand in call.operands:
            if not isinstance(operand.tensor, np.ndarray) and operand.tensor.dtype in other:
                operand.tensor = operand.tensor.view(other[operand.tensor.dtype])
                # The old bits would be out of range in the new type.
                for index in np.ndindex(*operand.tensor.shape):
                    operand.tensor[index] = (sum(index) + self.seed) % 7 - 2.5
        self.check(call)

    @precondition(lambda self: self.emulator or self.devices == ("cpu",))
    @rule(pick=picks)
    def fail_after_the_lookup(self, pick):
        self.check(self.earlier(pick), failure="launch" if self.emulator else "stream")

    @rule(pick=picks)
    def fail_before_the_lookup(self, pick):
        with pytest.raises(TypeError, match="'out'"):
            self.earlier(pick).run(1.0, "not a tensor")

    @rule(operator=st.sampled_from([None, *OPERATORS]), from_afar=st.booleans())
    def clear(self, operator, from_afar):
        action = class_of(operator).clear_cache if operator else hotops.clear_cache
        on_new_thread(action) if from_afar else action()
        self.model.clear(operator)

    @rule(limit=st.sampled_from([3, 5, 2, 1, 0, 1024]))
    def set_limit(self, limit):
        hotops.set_cache_limit(limit)
        self.model.set_limit(limit)

    @invariant()
    def counters_match_the_model(self):
        assert hotops.cache_info()._asdict() == self.model.info()


def test_results_and_counters_survive_any_history(device):
    before = hotops.cache_info()
    examples = 80 if device == "cpu" else 30
    run_state_machine_as_test(
        lambda: CacheMachine(device),
        settings=settings(max_examples=examples, stateful_step_count=40),
    )
    after = hotops.cache_info()
    reached = {name: getattr(after, name) - getattr(before, name) for name in COUNTERS}
    assert min(reached.values()) > 50, f"the machine hardly used part of the cache: {reached}"
