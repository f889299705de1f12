"""Reports the memory that torch's operators fill on this thread."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hotops._torch_rules import hide_from_dynamo
from hotops._watchers import Contents, Listener

_C: Any = torch._C
_PICKING_VIEWS = ("narrow", "select", "slice")
_FACTORIES = {
    **dict.fromkeys(
        ["empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"], Contents.BLANK
    ),
    **dict.fromkeys(["arange", "eye", "full", "ones", "zeros"], Contents.CONSTANT),
    **dict.fromkeys(["full_like", "ones_like", "zeros_like"], Contents.CONSTANT),
    **dict.fromkeys(["new_full", "new_ones", "new_zeros"], Contents.CONSTANT),
}


class Watcher(TorchDispatchMode):
    """It is not entered as a context, which would set flags that every thread shares."""

    lets_hotops_pass = True
    supports_higher_order_operators = True

    def __init__(self, listener: Listener) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._listener: Listener | None = listener
        self._scalars_read: set[type] = set()

    def start(self) -> None:
        _C._push_on_torch_dispatch_stack(self)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import the compiler, for seconds

    def close(self) -> None:
        """One that is under another mode, or on another thread, stays there and does nothing."""
        self._listener = None
        while depth := _C._len_torch_dispatch_stack():
            top = _C._get_dispatch_stack_at(depth - 1)
            if not isinstance(top, Watcher) or top._listener is not None:
                break
            _C._pop_torch_dispatch_stack(None)

    def __torch_dispatch__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if self._listener is None or function.namespace == "hotops":
            return result
        name = function.__name__.partition(".")[0]
        if name in ("item", "_local_scalar_dense"):
            self._scalars_read.add(type(result))
        contents = _FACTORIES.get(name, Contents.COMPUTED)
        # From then on, any number may have come out of a tensor.
        if contents is Contents.CONSTANT and self._scalars_read:
            contents = Contents.COMPUTED
        is_picked = name in _PICKING_VIEWS and int in self._scalars_read
        given = {_storage(tensor) for tensor in _plain_tensors([*args, *kwargs.values()])}
        for tensor in _plain_tensors([result]):
            # `torch.tensor` and `from_numpy` both lift. Only the first has memory of its own.
            is_lifted = name == "lift_fresh" and tensor.untyped_storage().resizable()
            if is_lifted or is_picked or _storage(tensor) not in given:
                _report(self._listener, tensor, contents)
        for tensor in _plain_tensors(_written(function, args, kwargs)):
            _report(self._listener, tensor, Contents.COMPUTED)
        return result


hide_from_dynamo(Watcher.__torch_dispatch__)


def _written(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    if not isinstance(function, torch._ops.OpOverload):
        return []
    if function.namespace == "c10d":  # the collectives do not declare their writes
        return [args[0]] if args and function._opname.endswith("_") else []
    if torch.Tag.inplace_view in function.tags or function._opname == "record_stream":
        return []
    return [
        args[place] if place < len(args) else kwargs.get(parameter.name)
        for place, parameter in enumerate(function._schema.arguments)
        if parameter.alias_info is not None and parameter.alias_info.is_write
    ]


def _plain_tensors(values: Sequence[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _plain_tensors(value)
        elif (
            isinstance(value, torch.Tensor)
            and value.layout == torch.strided
            and not (value.is_meta or value.is_nested)
            and not _C._dispatch_keys(value).has(_C.DispatchKey.Python)
        ):
            yield value


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _report(listener: Listener, tensor: torch.Tensor, contents: Contents) -> None:
    listener(
        tensor.data_ptr(), tensor.element_size(), tensor.shape, tensor.stride(), contents.value
    )
