"""How a packed weight goes through torch's dispatcher, which takes only tensors.

Its token stands in its place, and the argument `packed` has its device, dtype and shape. So weights
of one form share a compiled graph, and no tensor's bytes are ever taken for a packed layout.
"""

from __future__ import annotations

import torch

from hotops._packing import BY_TOKEN, PREPARATIONS, PackedWeight
from hotops.torch._signature import Arguments, Signature


def register() -> None:
    # So that packing is one graph break, with no warning.
    untraced = torch.compiler.disable(PackedWeight.__init__)  # type: ignore[no-untyped-call]
    PackedWeight.__init__ = untraced  # type: ignore[method-assign]
    PREPARATIONS.append(_prepare)
    for weight in list(BY_TOKEN.values()):
        _prepare(weight)


def _prepare(weight: PackedWeight) -> None:
    """In inference mode, Dynamo fails its own guard on a NumPy array. So it gets a plain tensor."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch.inference_mode(False),
    ):
        weight._token_for_dynamo = torch.from_numpy(weight._token)


def as_token(name: str, weight: PackedWeight) -> Arguments:
    """Dynamo traces this."""
    is_compiling = torch.compiler.is_dynamo_compiling()
    token = weight._token_for_dynamo if is_compiling else torch.from_numpy(weight._token)
    return {name: token, "packed": weight._form}


def with_packed_weight(signature: Signature, arguments: Arguments) -> Arguments:
    """With the weight in its token's place."""
    if (form := arguments.pop("packed", None)) is None:
        return arguments
    name = _weight_name(signature)
    token = arguments[name]
    weight = BY_TOKEN.get(token.item()) if token.numel() == 1 else None
    if weight is None or weight._form != form:
        raise RuntimeError(
            f"{signature.name}: '{name}' stands for a packed weight that is gone. A traced graph "
            "does not keep one alive, or take it to another process"
        )
    return arguments | {name: weight}


def with_stand_in(signature: Signature, arguments: Arguments) -> Arguments:
    """For a fake kernel: with a tensor like the weight's source in its token's place."""
    if (form := arguments.get("packed")) is None:
        return arguments
    device, dtype, *shape = form.split()
    plain = torch.empty([int(n) for n in shape], dtype=getattr(torch, dtype), device=device)
    return arguments | {_weight_name(signature): plain}


def _weight_name(signature: Signature) -> str:
    return next(p.name for p in signature.parameters if p.may_be_packed)
