"""Where vendors' forks of torch differ from it."""

import sys


def plugin_device_type() -> str | None:
    """The type of device that a fork has added. Torch 2.0 cannot be asked."""
    bindings = getattr(sys.modules.get("torch"), "_C", None)
    ask = getattr(bindings, "_get_privateuse1_backend_name", None)
    return None if ask is None else str(ask())


def expect_stored_whole(device: object, dtype: object) -> None:
    """torch_mlu keeps some 64-bit dtypes in 32 bits, and still gives their names and sizes."""
    if getattr(device, "type", None) != "mlu":
        return
    name = str(dtype).rpartition(".")[2]
    if name == "float64" or (name == "int64" and sys.modules["torch"].__version__ < "2.1"):
        raise TypeError(f"torch_mlu stores {name} in 32 bits, expected {name[:-2]}32")
