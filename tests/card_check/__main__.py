"""The arguments of `sh tests/run VENDOR`."""

import argparse
import signal
import sys
from pathlib import Path

from card_check.layout import ROOT, VENDORS, WHEELS, Check
from card_check.runner import Runner
from card_check.stages import STAGES


def parse(words):
    parser = argparse.ArgumentParser(prog="sh tests/run", description="Checks hotops on a card.")
    parser.add_argument("vendor", choices=VENDORS)
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(STAGES)} (default: all)")
    parser.add_argument(
        "--wheels",
        type=Path,
        default=WHEELS if WHEELS.is_dir() else None,
        metavar="FOLDER",
        help="install from here alone (default: build/wheels if it exists, or else pip's index)",
    )
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for the report and the logs")
    parser.add_argument(
        "--minutes", type=float, default=60, help="the limit for each stage (default: %(default)s)"
    )
    parser.add_argument("--emulated", action="store_true", help="rehearse on the emulated SDK")
    arguments = parser.parse_intermixed_args(words)
    if unknown := [stage for stage in arguments.stages if stage not in STAGES]:
        parser.error(f"unknown stage '{unknown[0]}'; choose from {', '.join(STAGES)}")
    if arguments.wheels and not arguments.wheels.is_dir():
        parser.error(f"{arguments.wheels} is no folder; fill it with: sh tests/run wheels")
    if not arguments.minutes > 0:
        parser.error(f"--minutes is {arguments.minutes:g}, expected more than 0")
    return arguments


def main(words):
    arguments = parse(words)
    name = arguments.vendor + "-emulated" * arguments.emulated
    check = Check(arguments.vendor, arguments.emulated, ROOT / "build" / "card" / name)
    runner = Runner(
        check,
        wheels=arguments.wheels and arguments.wheels.resolve(),
        out=arguments.out or check.results,
        minutes=arguments.minutes,
    )
    stages = [stage for stage in STAGES if stage in (arguments.stages or STAGES)]
    return 0 if runner.run(stages) else 1


if __name__ == "__main__":
    # Also SIGINT, which a shell's background job would ignore and pass on to its steps ignored.
    for stopping in signal.SIGINT, signal.SIGTERM:
        signal.signal(stopping, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
