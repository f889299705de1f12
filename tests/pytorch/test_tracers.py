"""Whatever watches torch's operators sees a plain call, or the call raises."""

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import hotops
from support import assert_same_bits, random_values
from support.threads import on_new_thread
from support.torch_routes import asked_through  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class FunctionLog(TorchFunctionMode):
    seen = ()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen += (str(function),)
        return function(*args, **(kwargs or {}))


class DispatchLog(TorchDispatchMode):
    seen = ()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen += (str(function),)
        return function(*args, **(kwargs or {}))


TRACERS = {
    "jit": lambda f, x: torch.jit.trace(f, x, check_trace=False),
    "make_fx": lambda f, x: make_fx(f)(x),
    "pre-dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
}
tracers = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)


def allocating(x):
    return hotops.relu(x) + x


def writing(x):
    y = torch.zeros_like(x)
    hotops.relu(x, y)
    return y + x


def updating(x):
    y, residual = x.relu(), x.clone()
    hotops.fused_add_rms_norm(y, residual)
    return residual


@tracers
@pytest.mark.parametrize("function", [allocating, writing, updating])
def test_a_trace_computes_on_new_input(trace, function):
    traced, x = trace(function, random_values((2, 3))), random_values((2, 3), seed=1)
    assert_same_bits(traced(x), x.relu() + x)


def replaying():
    x = torch.ones(3)
    with hotops.record() as graph:
        y = hotops.relu(x)
    return lambda new: (x.copy_(new), graph.replay(), y + 0)[-1]


UNTRACEABLE = {
    "class": lambda: hotops.Relu(torch.ones(3)),
    "wrapping": lambda: lambda x: torch.from_dlpack(hotops.relu(hotops.from_dlpack(x))),
    "mixed": lambda: lambda x: hotops.add(x, np.ones(3, np.float32)),
    "replay": replaying,
}


@tracers
@pytest.mark.parametrize("make", UNTRACEABLE.values(), ids=UNTRACEABLE)
def test_what_no_tracer_can_see_raises(trace, make):
    function = make()
    with pytest.raises((RuntimeError, TypeError), match=r"cannot (see|be traced)"):
        trace(lambda x: function(x), torch.ones(3))


@pytest.mark.parametrize("log", [FunctionLog, DispatchLog])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_mode_sees_its_own_threads_calls_once(log, mode):
    x = random_values((2, 3))
    with mode(), log() as logged:
        y = hotops.relu(x)
        on_new_thread(lambda: hotops.Silu(x)(x))
    assert [name for name in logged.seen if "hotops" in name] == ["hotops.relu.default"]
    assert_same_bits(y, x.relu())


def test_a_default_device_is_no_tracer():
    x = random_values((2, 3))
    with torch.device("meta"):
        y = hotops.Relu(x)(x)
    assert_same_bits(y, x.relu())


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_and_functionalize():
    x = random_values((2, 3))
    assert_same_bits(torch.vmap(allocating)(x), x.relu() + x)
    assert_same_bits(torch.func.functionalize(allocating)(x), x.relu() + x)
