"""The step that builds hotops, and installs it where the machine's own packages stay untouched."""

import importlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata, util
from pathlib import Path

from card_check import requirements
from card_check.layout import ROOT, Check

# The CMake variable, and a card's capability as its value.
_ARCHITECTURES = {
    "nvidia": ("CMAKE_CUDA_ARCHITECTURES", "{}{}-real"),
    "moore": ("HOTOPS_MOORE_ARCHITECTURES", "mp_{}{}"),
}
_BUILD_WHEEL = """
import sys
sys.path.insert(0, "build_backend")
import hotops_build
hotops_build.build_wheel(sys.argv[1], dict(word.split("=", 1) for word in sys.argv[2:]))
"""


class Overlay:
    """A virtual environment that sees this Python's packages, and adds only what they lack."""

    def __init__(self, folder, wheels):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        self._source = ["--no-index", f"--find-links={wheels}"] if wheels else []
        # `system_site_packages` would pass over a virtual environment, where torch often is.
        shared = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
        own = sysconfig.get_path("purelib", "posix_prefix", vars={"base": str(folder)})
        lines = [f"import site; site.addsitedir({path!r})\n" for path in shared]
        Path(own, "machine.pth").write_text("".join(lines))

    def run(self, *words):
        print("+", shlex.join(map(str, [self.python, *words])), flush=True)
        # The programs of the machine's packages, such as ninja, stay beside its Python.
        scripts = [str(self.python.parent), sysconfig.get_path("scripts")]
        path = os.pathsep.join([*scripts, os.environ["PATH"]])
        subprocess.run([self.python, *words], cwd=ROOT, env=os.environ | {"PATH": path}, check=True)

    def install(self, *words):
        options = "--quiet", "--no-compile", "--no-warn-conflicts", "--disable-pip-version-check"
        self.run("-m", "pip", "install", *options, *self._source, *words)

    def try_to_install(self, *words):
        try:
            self.install(*words)
        except subprocess.CalledProcessError:
            print(f"Going on without installing {words[0]}.", flush=True)


def torch_module_for(check):
    """Such as torch.cuda, if torch has the card."""
    if check.emulated or not util.find_spec("torch"):
        return None
    torch = importlib.import_module("torch")
    if util.find_spec(f"torch_{check.device}"):  # a vendor's plug-in
        importlib.import_module(f"torch_{check.device}")
    cards = getattr(torch, check.device, None)
    return cards if cards and cards.is_available() else None


def build_settings(check, cards):
    settings = {"preset": check.vendor, "build-dir": check.cmake_folder}
    variable, form = _ARCHITECTURES.get(check.vendor, (None, None))
    if check.emulated:
        settings |= {"preset": "emulated", "cmake.define.HOTOPS_EMULATED_VENDORS": check.vendor}
    elif check.vendor == "nvidia" and "CUDAARCHS" in os.environ:
        settings[f"cmake.define.{variable}"] = os.environ["CUDAARCHS"]  # CMake reads it only once
    elif variable and cards:
        found = {form.format(*cards.get_device_capability(n)) for n in range(cards.device_count())}
        settings[f"cmake.define.{variable}"] = ";".join(sorted(found))
    return [f"{name}={value}" for name, value in settings.items()]


def install_test_packages(check, overlay, cards):
    # An older torch cannot use a newer NumPy.
    kept = [f"numpy=={metadata.version('numpy')}"] if util.find_spec("numpy") else []
    torch = [] if util.find_spec("torch") else [requirements.TORCH]
    overlay.install(*requirements.TESTS, *kept, *torch)
    overlay.try_to_install(requirements.MODEL_FOLDERS, *kept)
    if check.vendor == "nvidia" and cards and not util.find_spec("cupy"):
        major = importlib.import_module("torch").version.cuda.partition(".")[0]
        overlay.try_to_install(f"cupy-cuda{major}x", *kept)


def build(check, wheels=None):
    built = check.folder / "dist"
    for stale in check.environment, built:
        shutil.rmtree(stale, ignore_errors=True)
    tests, cards = Overlay(check.environment, wheels), torch_module_for(check)
    install_test_packages(check, tests, cards)
    # Apart from the tests' packages, since the build needs NumPy 2 whichever torch needs.
    tools = Overlay(check.folder / "tools", wheels)
    tools.install(*requirements.BUILD)
    tools.try_to_install(requirements.CMAKE)
    tools.run("-c", _BUILD_WHEEL, built, *build_settings(check, cards))
    tests.install("--no-deps", "--ignore-installed", *built.glob("*.whl"))


if __name__ == "__main__":
    try:
        build(Check.from_words(*sys.argv[1:4]), *sys.argv[4:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
