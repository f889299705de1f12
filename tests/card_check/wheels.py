"""`sh tests/run wheels`: fills a folder with what a check installs, for a machine with no index."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from card_check import requirements
from card_check.layout import WHEELS

MIB = 2**20
# With the sources, that is 64 MiB.
ROOM = 60 * MIB
# pip reads a requirement's marker for the Python that it runs on, not the one that it is told of.
_FOR_OLDER_PYTHONS = ["exceptiongroup", "tomli", "typing-extensions"]
_OLD_TAGS = ["manylinux2014", "manylinux2010", "manylinux1"]
_PLATFORMS = [*(f"manylinux_2_{minor}" for minor in range(28, 4, -1)), *_OLD_TAGS]


def download(folder, wanted, python, machine):
    """Gives the wheels of `wanted` and of all that they need."""
    versions = [f"--python-version={python}", *(f"--platform={p}_{machine}" for p in _PLATFORMS)]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    subprocess.run([*command, *versions, f"--dest={folder}", *wanted], check=True)
    return list(folder.iterdir())


def is_one_of(wheel, packages):
    """Each package is NAME or NAME==VERSION."""
    name, version = wheel.name.split("-")[:2]
    return any(
        _canonical(other) == _canonical(name) and wanted in ("", version)
        for other, _, wanted in (package.partition("==") for package in packages)
    )


def _canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def choose(needed, optional, have):
    """The needed wheels that the machine lacks, with the optional ones if all of those fit."""
    needed, everything = (
        list({wheel.name: wheel for wheel in wheels if not is_one_of(wheel, have)}.values())
        for wheels in (needed, needed + optional)
    )
    return everything if size_of(everything) <= ROOM else needed


def size_of(wheels):
    return sum(wheel.stat().st_size for wheel in wheels)


def replace_wheels(folder, chosen):
    """Those of an earlier fill go. Any that its owner put there stay."""
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / "filled.txt"
    for name in listing.read_text().split() if listing.exists() else ():
        (folder / name).unlink(missing_ok=True)
    for wheel in chosen:
        shutil.copy(wheel, folder)
    listing.write_text("\n".join(wheel.name for wheel in chosen))


def fill(folder, python, machine, have):
    tests = [*requirements.TESTS, *(package for package in have if package.startswith("numpy=="))]
    build = [*requirements.BUILD, requirements.CMAKE, *_FOR_OLDER_PYTHONS]
    with tempfile.TemporaryDirectory() as scratch:
        for_build, for_tests, optional = (
            download(Path(scratch, str(number)), wanted, python, machine)
            for number, wanted in enumerate([build, tests, [*tests, requirements.MODEL_FOLDERS]])
        )
        chosen = choose(for_build + for_tests, optional, have)
        replace_wheels(folder, chosen)
    held = list(folder.glob("*.whl"))
    print(f"{folder} holds {len(held)} wheels, {size_of(held) / MIB:.1f} MiB.")
    if not any(is_one_of(wheel, ["transformers"]) for wheel in held):
        print("transformers is left out. With --have cmake --have numpy there is room for it.")


def main():
    parser = argparse.ArgumentParser(
        prog="sh tests/run wheels", description="Fills a folder for checking a card offline."
    )
    default = "(default: %(default)s)"
    parser.add_argument("--wheels", type=Path, default=WHEELS, metavar="FOLDER", help=default)
    parser.add_argument(
        "--python", default=platform.python_version(), help=f"the card machine's version {default}"
    )
    parser.add_argument(
        "--machine", default=platform.machine(), help=f"its processor, as uname -m {default}"
    )
    parser.add_argument(
        "--have",
        action="append",
        default=[],
        metavar="NAME[==VERSION]",
        help="a package that it has, to leave out; may be repeated",
    )
    arguments = parser.parse_args()
    try:
        fill(arguments.wheels, arguments.python, arguments.machine, arguments.have)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()
