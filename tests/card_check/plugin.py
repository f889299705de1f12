"""What pytest does differently in the check of a card."""

import json
import os
from collections import defaultdict

import pytest

from card_check.requirements import OPTIONAL_MODULES

_FAILED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="a file that gets a line of JSON as each test ends")
    parser.addoption("--cases", type=int, help="the most cases of a test, for each operator")
    parser.addoption(
        "--no-guards", action="store_true", help="let tensors end where their allocations do"
    )


def pytest_configure(config):
    import hypothesis

    from support import placed

    # Shrinking one failure can take half of a stage's time.
    phases = hypothesis.Phase.explicit, hypothesis.Phase.generate
    hypothesis.settings.register_profile("card", hypothesis.settings.default, phases=phases)
    hypothesis.settings.load_profile("card")
    if config.getoption("no_guards"):
        placed.GUARD_BYTES = 0
    if config.getoption("outcomes") and not _is_worker(config):
        config.pluginmanager.register(_OutcomeWriter(config.getoption("outcomes")))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not (most := config.getoption("cases")):
        return
    groups = defaultdict(list)
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        groups[item.nodeid.partition("[")[0], str(parameters.get("operator"))].append(item)
    # From the first to the last, which is often the largest or has the last dtype.
    kept = {
        cases[step * (len(cases) - 1) // max(most - 1, 1)]
        for cases in groups.values()
        for step in range(most)
    }
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed:
        _skip_for_missing_module(report, report.call.excinfo, collector, f"{collector.nodeid} ")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        _skip_for_missing_module(report, call.excinfo, item)
    if report.failed:
        item.stash[_FAILED] = True
    return report


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """A kernel's fault spoils the device for its whole process, so xdist gets to start another."""
    if _FAILED in item.stash and _is_worker(item.config) and not _device_works(item.config):
        os._exit(1)


def _device_works(config):
    import torch

    from card_check.layout import VENDORS
    from support import to_device

    try:
        to_device(torch.ones(1), VENDORS[config.getoption("backend")].device).cpu()
    except RuntimeError:
        return False
    return True


def _skip_for_missing_module(report, raised, node, prefix=""):
    error = raised and raised.value
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__
    if error and error.name in OPTIONAL_MODULES:
        report.outcome = "skipped"
        report.longrepr = str(node.path), 0, f"{prefix}needs {error.name}, which is not installed"


def _is_worker(config):
    return hasattr(config, "workerinput")


class _OutcomeWriter:
    """pytest gives its failures only at the end, which a run that is killed never reaches."""

    def __init__(self, path):
        self._path = path

    def pytest_collectreport(self, report):
        if not report.passed:
            self._write(report)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self._write(report)

    def _write(self, report):
        entry = {"test": report.nodeid, "outcome": report.outcome}
        if report.skipped:
            reason = getattr(report, "wasxfail", None) or report.longrepr[2]
            entry["message"] = reason.removeprefix("Skipped: ").partition("\n")[0][:200]
        elif report.failed:
            crash, text = getattr(report.longrepr, "reprcrash", None), report.longreprtext
            message = crash.message if crash else text.strip().rpartition("\n")[2]
            entry |= {"message": " ".join(message.split())[:200], "traceback": text[-3000:]}
        with open(self._path, "a") as file:
            print(json.dumps(entry), file=file)
