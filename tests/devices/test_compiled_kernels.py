"""What nvcc makes of the hot kernels, in the library that the `nvcc` stage has built."""

import re
import subprocess
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple

import pytest

import hotops

TENSOR_CORES = r"HMMA\.16816\.F32"
FRAGMENT_LOAD = r"LDSM\.16\.M88\.4"
ASYNC_COPY = r"LDGSTS\.E\.BYPASS\S*\.128"
WIDE_LOAD = r"LDG\.E\S*\.128"
# A pattern for names as C++ spells them, less namespaces, and the instructions that those need.
HOT_KERNELS = {
    "attend_on_tensor_cores<ManyRows<": [TENSOR_CORES, FRAGMENT_LOAD, ASYNC_COPY],
    "attend_on_tensor_cores<FewRows<": [TENSOR_CORES, FRAGMENT_LOAD, ASYNC_COPY],
    "attend_on_tensor_cores<WideHeads<": [TENSOR_CORES, FRAGMENT_LOAD, ASYNC_COPY],
    "attend_tiles<": [WIDE_LOAD, ASYNC_COPY],
    "decode<(float|Half|BFloat16),": [WIDE_LOAD],
    "decode<unsigned char,": [r"LDG\.E\S*\.64"],
    "multiply_pipelined<": [TENSOR_CORES, ASYNC_COPY, r"LDS\.128"],
    "multiply_on_tensor_cores<": [TENSOR_CORES, FRAGMENT_LOAD],
    "multiply_packed_rows<": [WIDE_LOAD],
}
each_kernel = pytest.mark.parametrize("pattern", HOT_KERNELS)


class Kernel(NamedTuple):
    name: str
    usage: dict
    code: str


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def run_tool(name, *arguments, **options):
    program = next(file.locate() for file in files(f"nvidia-cuda-{name}") if file.name == name)
    return output_of(program, *arguments, **options)


def sections(heading, text):
    _, *parts = re.split(heading, text)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def kernels_in(cubin):
    """Only a file with a hot kernel is disassembled, which is slow."""
    usages = sections(r"Function (\w+):", run_tool("cuobjdump", "--dump-resource-usage", cubin))
    spelled = output_of("c++filt", input="\n".join(usages))
    names = re.sub(r"(\w+|\(anonymous namespace\))::|(?m:^void )", "", spelled).splitlines()
    if not any(re.match(pattern, name) for pattern in HOT_KERNELS for name in names):
        return []
    listing = run_tool("nvdisasm", "--print-code", "--no-dataflow", cubin)
    code = sections(r"\n\.text\.(\w+):", listing)
    return [
        Kernel(name, dict(re.findall(r"(\w+):(\d+)", usage)), code[symbol])
        for name, (symbol, usage) in zip(names, usages.items(), strict=True)
    ]


@pytest.fixture(scope="module", params=["sm_80", "sm_90"])
def compiled(request, tmp_path_factory):
    if request.config.getoption("built") != "nvidia":
        pytest.skip("needs --built=nvidia")
    library = Path(hotops.__file__).with_name("libhotops_nvidia.so")
    folder = tmp_path_factory.mktemp(request.param)
    run_tool("cuobjdump", "--extract-elf", "all", library, cwd=folder)
    return [each for cubin in folder.glob(f"*.{request.param}.cubin") for each in kernels_in(cubin)]


@pytest.fixture
def kernels(compiled, pattern):
    found = [kernel for kernel in compiled if re.match(pattern, kernel.name)]
    assert found
    return found


@each_kernel
def test_a_hot_kernel_has_its_instructions(kernels, pattern):
    needs = [(kernel, each) for kernel in kernels for each in HOT_KERNELS[pattern]]
    assert [(kernel.name, each) for kernel, each in needs if not re.search(each, kernel.code)] == []


@each_kernel
def test_a_hot_kernel_spills_no_registers(kernels):
    local_bytes = {k.name: int(k.usage["STACK"]) + int(k.usage["LOCAL"]) for k in kernels}
    assert local_bytes == dict.fromkeys(local_bytes, 0)
