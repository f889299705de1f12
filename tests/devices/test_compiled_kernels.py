"""What nvcc makes of the hot kernels, in the library that the `nvcc` stage has built."""

import os
import re
import subprocess
from collections import defaultdict
from importlib.metadata import files
from pathlib import Path

import pytest

import hotops

TENSOR_CORES = r"HMMA\.16816\.F32"
FRAGMENT_LOAD = r"LDSM\.16\.M88\.4"
ASYNC_COPY = r"LDGSTS\.E\.BYPASS\S*\.128"
WIDE_LOAD = r"LDG\.E\S*\.128"
# A pattern for names as C++ spells them, less namespaces, and the instructions that those need.
HOT_KERNELS = {
    "attend_on_tensor_cores<.*, ManyRows<": [TENSOR_CORES, FRAGMENT_LOAD, ASYNC_COPY],
    "attend_on_tensor_cores<.*, FewRows<": [TENSOR_CORES, FRAGMENT_LOAD, ASYNC_COPY],
    "attend_on_tensor_cores<.*, WideHeads<": [TENSOR_CORES, FRAGMENT_LOAD, ASYNC_COPY],
    "attend_tiles<": [WIDE_LOAD],
    "decode<(float|Half|BFloat16),": [WIDE_LOAD],
    "decode<unsigned char,": [r"LDG\.E\S*\.64"],
}
each_kernel = pytest.mark.parametrize("pattern", HOT_KERNELS)
each_architecture = pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def wheels_program(name):
    return next(file.locate() for file in files(f"nvidia-cuda-{name}") if file.name == name)


def dump(library, *options):
    """What cuobjdump says of each function, by architecture and symbol."""
    environment = os.environ | {"NVDISASM_PATH": str(wheels_program("nvdisasm").parent)}
    text = output_of(wheels_program("cuobjdump"), *options, library, env=environment)
    found = defaultdict(dict)
    for code in text.split("Fatbin elf code:")[1:]:
        _, *parts = re.split(r"Function (?:: )?(\w+)", code.partition("Fatbin ptx code:")[0])
        found[re.search(r"arch = (\w+)", code)[1]] |= zip(parts[::2], parts[1::2], strict=True)
    return found


class Library:
    def __init__(self, path):
        self.resources = dump(path, "--dump-resource-usage")
        symbols = sorted(set().union(*self.resources.values()))
        spelled = output_of("c++filt", input="\n".join(symbols))
        names = re.sub(r"(\w+|\(anonymous namespace\))::|(?m:^void )", "", spelled).splitlines()
        self.names = dict(zip(symbols, names, strict=True))
        hot = {symbol for pattern in HOT_KERNELS for symbol in self.matching(pattern)}
        self.code = dump(path, "--dump-sass", "--function", ",".join(hot))

    def matching(self, pattern):
        return {symbol: name for symbol, name in self.names.items() if re.match(pattern, name)}


@pytest.fixture(scope="module")
def library(request):
    if request.config.getoption("built") != "nvidia":
        pytest.skip("needs --built=nvidia")
    return Library(next(Path(hotops.__file__).parent.rglob("libhotops_nvidia.so")))


@each_architecture
@each_kernel
def test_a_hot_kernel_has_its_instructions(library, pattern, architecture):
    kernels = library.matching(pattern)
    assert kernels
    for symbol, name in kernels.items():
        code = library.code[architecture][symbol]
        missing = [each for each in HOT_KERNELS[pattern] if not re.search(each, code)]
        assert not missing, name


@each_architecture
@each_kernel
def test_a_hot_kernel_spills_no_registers(library, pattern, architecture):
    kernels = library.matching(pattern)
    assert kernels
    for symbol, name in kernels.items():
        usage = dict(re.findall(r"(\w+):(\d+)", library.resources[architecture][symbol]))
        assert (usage["STACK"], usage["LOCAL"]) == ("0", "0"), name
