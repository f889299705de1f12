"""The vendors' presets find their SDKs, or say what to set. The SDKs here are empty shells."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SDK_VARIABLES = ("CUDA", "COREX", "MACA", "MUSA")
# The variable, the compiler, its first options, and the libraries.
SDKS = {
    "iluvatar": (
        "COREX_HOME",
        "bin/clang++",
        "-x ivcore --cuda-gpu-arch=ivcore11 --cuda-gpu-arch=ivcore20 --cuda-path={sdk}",
        ["cudart", "cublas"],
    ),
    "metax": (
        "MACA_PATH",
        "mxgpu_llvm/bin/mxcc",
        "-x maca --maca-path={sdk}",
        ["mcruntime", "mcblas"],
    ),
    "moore": (
        "MUSA_HOME",
        "bin/mcc",
        "-x musa --offload-arch=mp_22 --offload-arch=mp_31",
        ["musa", "musart", "mublas"],
    ),
}


def run(*command, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(SDK_VARIABLES)}
    return subprocess.run(
        command, cwd=ROOT, env=environment | variables, capture_output=True, text=True
    )


def configure(preset, folder, *settings, **variables):
    settings += ("-DHOTOPS_PYTHON=OFF", f"-DPython_EXECUTABLE={sys.executable}")
    return run("cmake", "--preset", preset, "-B", folder, "-G", "Ninja", *settings, **variables)


@pytest.mark.parametrize(
    ("preset", "variable"), [("nvidia", "CUDA_HOME"), *((k, v[0]) for k, v in SDKS.items())]
)
def test_without_its_sdk_a_preset_says_what_to_set(tmp_path, preset, variable):
    failed = configure(preset, tmp_path / "build", **{variable: str(tmp_path)})
    assert failed.returncode != 0
    assert f"Set {variable} to the folder" in " ".join(failed.stderr.split())


@pytest.mark.parametrize("preset", SDKS)
def test_kernels_go_to_the_vendors_compiler_and_its_libraries_are_linked(tmp_path, preset):
    variable, compiler, dialect, libraries = SDKS[preset]
    sdk, build = tmp_path / "sdk", tmp_path / "build"
    files = [sdk / compiler, *(sdk / "lib" / f"lib{name}.so" for name in libraries)]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    if preset == "moore":
        refusal = " ".join(configure(preset, build, MUSA_HOME=str(sdk)).stderr.split())
        assert "needs MUSA 4 or later" in refusal
        (sdk / "lib/libmusart.so").write_bytes(b"\x7fELF\0\0musaStreamIsCapturing\0")
    configured = configure(preset, build, **{variable: str(sdk)})
    assert configured.returncode == 0, configured.stderr

    commands = run("ninja", "-C", build, "-t", "commands", f"hotops_{preset}").stdout.splitlines()
    start = f"{files[0]} {dialect.format(sdk=sdk)} "
    kernels = [command for command in commands if start in command]
    assert len(kernels) == len(list((ROOT / "cpp/backends/simt").rglob("*.cu"))) > 0
    assert all(f"-I{ROOT}/cpp/backends/{preset} " in command for command in kernels)
    assert all(f"-l{name}" in commands[-1] or f"lib{name}.so" in commands[-1] for name in libraries)

    configure(preset, build, f"-DHOTOPS_{preset.upper()}_ARCHITECTURES=own", **{variable: str(sdk)})
    commands = run("ninja", "-C", build, "-t", "commands", f"hotops_{preset}").stdout
    assert re.findall(r"-arch=(\w+)", commands) == ["own"] * len(kernels)


def test_an_old_host_compiler_is_named(tmp_path):
    compiler = tmp_path / "old++"
    compiler.write_text('#!/bin/sh\nexec c++ "$@" -std=c++17\n')
    compiler.chmod(0o755)
    refusal = " ".join(configure("cpu", tmp_path / "build", CXX=str(compiler)).stderr.split())
    assert f"needs the C++20 of GCC 11 or later, which {compiler} " in refusal


@pytest.mark.parametrize("operators", [["opapi"], ["opapi_math", "opapi_nn", "opapi_transformer"]])
def test_ascend_needs_the_operator_package_and_links_its_libraries(tmp_path, operators):
    sdk, build = tmp_path / "sdk", tmp_path / "build"
    libraries = ["ascendcl", "nnopbase", *operators]

    def configure_with(*files):
        for name in files:
            (sdk / name).parent.mkdir(parents=True, exist_ok=True)
            (sdk / name).touch()
        return configure("ascend", build, ASCEND_HOME_PATH=str(sdk))

    assert "Set ASCEND_HOME_PATH to the folder" in " ".join(configure_with().stderr.split())
    assert "needs CANN 8.5 or later" in " ".join(configure_with("include/acl/acl.h").stderr.split())
    (sdk / "include/acl/acl_rt.h").write_text("aclError aclrtFreeWithDevSync(void* devPtr);\n")
    assert "operator package" in " ".join(configure_with().stderr.split())
    files = ["include/aclnnop/aclnn_add.h", *(f"lib64/lib{name}.so" for name in libraries)]
    configured = configure_with(*files)
    assert configured.returncode == 0, configured.stderr
    link = run("ninja", "-C", build, "-t", "commands", "hotops_ascend").stdout.splitlines()[-1]
    assert all(f"-l{name}" in link or f"lib{name}.so" in link for name in libraries)


def test_cambricon_needs_cnnl_2_and_links_its_libraries(tmp_path):
    sdk, build = tmp_path / "sdk", tmp_path / "build"
    header, libraries = sdk / "include/cnnl.h", ["cnrt", "cnnl", "cnnl_extra"]

    def refusal():
        configured = configure("cambricon", build, NEUWARE_HOME=str(sdk))
        return " ".join(configured.stderr.split()) if configured.returncode else None

    assert "Set NEUWARE_HOME to the folder" in refusal()
    for folder in "include", "lib64":
        (sdk / folder).mkdir(parents=True)
    header.write_text("#define CNNL_MAJOR 1\n")
    assert "needs CNNL 2" in refusal()
    header.write_text("#define CNNL_MAJOR 2\n")
    for name in libraries:
        (sdk / f"lib64/lib{name}.so").touch()
    assert refusal() is None
    link = run("ninja", "-C", build, "-t", "commands", "hotops_cambricon").stdout.splitlines()[-1]
    assert all(f"-l{name}" in link or f"lib{name}.so" in link for name in libraries)
