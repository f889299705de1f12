"""The arguments that `bench model` and `bench serve` have: peers, their settings, and rounds."""

import argparse
from pathlib import Path
from typing import NamedTuple

SWITCHES = ("fa", "mmap", "blas", "rtr")


class Peer(NamedTuple):
    folder: Path  # of a build's programs
    fixed: dict[str, bool]  # its other switches are tried both ways


class Options(NamedTuple):
    peers: list[Peer]
    rounds: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        type=_peer,
        metavar="FOLDER[,SWITCH=0|1...]",
        help="a folder with llama-bench, from llama.cpp or a fork; may be repeated (default: the "
        f"one on the PATH). Of {', '.join(SWITCHES)}, those not given are tried on and off",
    )
    parser.add_argument(
        "--rounds",
        type=_rounds,
        default=5,
        metavar="N",
        help="how often the best settings are timed on the CPU (default: %(default)s)",
    )


def _peer(text: str) -> Peer:
    words, fixed = text.split(","), {}
    while len(words) > 1 and "=" in words[-1]:
        name, _, value = (word := words.pop()).partition("=")
        if name not in SWITCHES or value not in ("0", "1"):
            raise argparse.ArgumentTypeError(
                f"got '{word}', expected one of {', '.join(SWITCHES)}, with =0 or =1"
            )
        fixed[name] = value == "1"
    folder = Path(",".join(words)).expanduser().absolute()
    if not (folder / "llama-bench").is_file():
        raise argparse.ArgumentTypeError(f"{folder} is not a folder that has llama-bench")
    return Peer(folder, fixed)


def _rounds(text: str) -> int:
    if not (text.isdecimal() and int(text) >= 1):
        raise argparse.ArgumentTypeError(f"got '{text}', expected at least 1")
    return int(text)
