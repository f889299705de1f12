"""Autograd's side of `torch.ops.hotops.*`, which compilers must be able to trace."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from hotops._torch_gradients import HotopsResult, raise_for_gradient, refuse_gradients
from hotops._torch_rules import is_differentiated
from hotops.torch._checks import expect_writable, tensors_in
from hotops.torch._inductor import skip_unit_axes_in_copies
from hotops.torch._signature import Arguments, Signature, output_names, written_names


class TraceableResult(HotopsResult):
    """A compiler traces the backward pass along with the forward, so only running it may raise."""

    @staticmethod
    def forward(
        ctx: Any, written: torch.Tensor, operator: str, *sources: torch.Tensor
    ) -> torch.Tensor:
        ctx.inputs = [(each.shape, each.dtype, each.device) for each in (written, *sources)]
        return HotopsResult.forward(ctx, written, operator)

    @staticmethod
    def backward(ctx: Any, *gradient: torch.Tensor) -> Any:
        first, *rest = (
            torch.ops.hotops._missing_gradient(*gradient, *described, ctx.operator)
            for described in ctx.inputs
        )
        return first, None, *rest


def register(library: Any) -> None:
    library.define(
        "_missing_gradient(Tensor of_result, SymInt[] shape, ScalarType dtype, Device device, "
        "str operator) -> Tensor"
    )
    library.impl(
        "_missing_gradient", lambda *args: raise_for_gradient(args[-1]), "CompositeExplicitAutograd"
    )
    torch.library.register_fake(
        "hotops::_missing_gradient",
        lambda _, shape, dtype, device, operator: torch.empty(shape, dtype=dtype, device=device),
        lib=library,
    )


def may_be_differentiated(positional: Sequence[Any], keywords: Arguments) -> bool:
    return forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and torch._C._any_requires_grad(*positional, **keywords)
    )


def compute_refusing_gradients(
    signature: Signature, arguments: Arguments, compute: Callable[[], Any]
) -> Any:
    tensors = [
        (p, tensor)
        for p, _, tensor in tensors_in(signature, arguments)
        if isinstance(tensor, torch.Tensor)
    ]
    answer = is_differentiated([tensor for _, tensor in tensors])
    if isinstance(answer, str):
        raise RuntimeError(f"{signature.name}: {answer}")
    if not answer:
        return compute()
    if torch._C._functorch.peek_interpreter_stack() is not None:
        raise_for_gradient(signature.name)
    written = written_names(signature, arguments)
    for name in written:
        expect_writable(signature, name, arguments[name])
        if any(isinstance(size, torch.SymInt) for size in getattr(arguments[name], "shape", ())):
            skip_unit_axes_in_copies()
    result = compute()
    given = [arguments.get(name) for name in output_names(signature)]
    made = result if isinstance(result, tuple) else (result,)
    refuse_gradients(
        signature.name,
        read=[tensor for p, tensor in tensors if p.role != "output"],
        updated=[tensor for p, tensor in tensors if p.role == "updated" and p.name in written],
        outputs=[*given, *(each for each in made if not any(each is own for own in given))],
        history=TraceableResult,
    )
    return result
