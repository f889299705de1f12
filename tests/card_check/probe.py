"""The step that describes the machine, and fails unless hotops and torch can both use the card."""

import shutil
import subprocess
import sys
from pathlib import Path

import hotops
from card_check.layout import VENDORS, Check, write_whole
from hotops._bench.device.site import Site
from hotops._bench.harness.machine import describe_machine

_PEERS = ["numpy", "torch", "torch_musa", "torch_mlu", "torch_npu", "transformers"]


def open_site(check):
    if not Path(hotops.__file__).is_relative_to(check.environment):
        raise RuntimeError(f"{hotops.__file__} hides the build that is to be checked")
    site = Site(check.device)
    if (site.backend, site.is_emulated) != (check.vendor, check.emulated):
        raise RuntimeError(f"the device is {site.title}")
    return site


def require_torch(site):
    """Or else the tests with its tensors would skip, and the check would pass."""
    if site.peer is None:
        raise RuntimeError("torch cannot use the card: install a build of it for this driver")
    try:
        site.peer.torch.ones(2, device=site.device).sum().item()
    except RuntimeError as error:  # such as a build with no kernels for this card
        raise RuntimeError(f"torch cannot use the card: {error}") from error


def vendor_status(check):
    command = VENDORS[check.vendor].status_command.split()
    if check.emulated or not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def probe(check):
    machine, status = describe_machine(hotops.get_num_threads(), _PEERS), vendor_status(check)
    try:
        site = open_site(check)
        machine = machine._replace(device=site.title)
        if not check.emulated:
            require_torch(site)
    finally:
        write_whole(check.folder / "machine.txt", f"{machine}\n{status}")
        print(machine, flush=True)


if __name__ == "__main__":
    try:
        probe(Check.from_words(*sys.argv[1:]))
    except RuntimeError as error:
        sys.exit(str(error))
