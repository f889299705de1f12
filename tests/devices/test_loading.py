"""How accelerator back ends are found, and what happens when one cannot load."""

import json
import shutil

import numpy as np
import pytest

import hotops
from support import run_python

REPORT = """
    import json, numpy as np, hotops
    mapped = "libhotops_" in open("/proc/self/maps").read()
    works = hotops.relu(np.array([-1.0, 2.0])).tolist() == [0, 2]
    mapped |= "libhotops_" in open("/proc/self/maps").read()
    print(json.dumps({"mapped": mapped, "cpu works": works, **hotops.backends()}))
"""


def report(**environment):
    return json.loads(run_python(REPORT, **environment).stdout)


def test_an_install_holds_no_emulated_back_end():
    found = report(HOTOPS_BACKEND_PATH="")
    assert not any(status[2] for status in found.values() if isinstance(status, list))


def test_no_driver_is_opened_until_it_is_needed(emulator, accelerator):
    found = report()
    assert (found["mapped"], found["cpu works"]) == (False, True)
    assert found[accelerator.backend] == [True, None, True]


@pytest.mark.parametrize("contents", [None, b"not a library"])
def test_a_library_that_cannot_be_opened_says_why(tmp_path, contents):
    path = tmp_path / "libhotops_broken.so"
    if contents:
        path.write_bytes(contents)
    found = report(HOTOPS_BACKEND_PATH=str(path))
    assert found["cpu works"]
    assert found["broken"][0] is False
    assert str(path) in found["broken"][1]


def test_a_second_claim_to_a_device_type_is_refused(emulator, accelerator, tmp_path):
    twin = shutil.copy(emulator.path, tmp_path / "libhotops_twin.so")
    found = report(HOTOPS_BACKEND_PATH=f"{emulator.path}:{twin}")
    assert found[accelerator.backend][0] is True
    assert found["twin"][0] is False
    assert "already drives" in found["twin"][1]


def test_a_real_back_end_links_and_loads_or_lacks_only_its_driver(request):
    name = request.config.getoption("built") or pytest.skip("needs --built=NAME")
    status = hotops.backends()[name]
    assert not status.emulated
    assert hotops.add(np.ones(2), np.ones(2)).tolist() == [2, 2]
    if status.loaded:
        assert hotops.Gemm.active_implementation_indices(name)
        return
    assert "could not find a device: " in status.reason
    assert hotops.Gemm.active_implementation_indices(name) == []
    with pytest.raises(NotImplementedError) as raised:
        hotops.empty(1, "float32", "musa" if name == "moore" else "cuda")
    assert status.reason in str(raised.value)
