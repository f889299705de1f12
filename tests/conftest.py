"""Fixtures and settings that every test shares; `support` has the builders and checks."""

import os

import hypothesis
import pytest
import torch

# A checkout with an accelerator must not lose its memory to JAX, which only feeds CPU arrays here.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# On a busy machine torch's spinning workers make the references several times slower.
torch.set_num_threads(1)
pytest.register_assert_rewrite("support")

import hotops  # noqa: E402
from hotops import _native  # noqa: E402
from support.checkpoints import (  # noqa: E402
    SMALL_MODEL,
    fetch_checkpoint,
    pytest_terminal_summary,  # noqa: F401
)
from support.emulator import loaded_emulator  # noqa: E402
from support.selection import MARKERS, applies, is_for_backend, missing_operator  # noqa: E402
from support.targets import targets_of  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    print_blob=True,
    # The fixtures used with `given` only select settings, so examples may share them.
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", help="run only the tests of this accelerator back end")
    parser.addoption("--built", help="a back end that this install must hold, with a driver or not")


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if name := config.getoption("backend"):
        status = hotops.backends().get(name)
        if status is None or not status.loaded:
            reason = status.reason if status else "this build does not have it"
            raise pytest.UsageError(f"the {name} back end is not loaded: {reason}")


def pytest_collection_modifyitems(config, items):
    backend = config.getoption("backend")
    kept, dropped = [], []
    for item in items:
        is_kept = applies(item) and (backend is None or is_for_backend(item, backend))
        (kept if is_kept else dropped).append(item)
        if is_kept and (operator := missing_operator(item)):
            item.add_marker(pytest.mark.skip(f"the support table lists {operator} as missing"))
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("operator")
        targets = targets_of(marker.args[0] if marker else None)
        metafunc.parametrize("target", targets, ids=str, indirect=True)


@pytest.fixture
def target(request):
    """Runs a test once per device, implementation and CPU instruction set.

    The implementations are those of the operator in `@pytest.mark.operator(name)`, else only 0.
    """
    chosen = request.param
    previous = _native.cpu_isa()
    _native.set_cpu_isa(chosen.isa or previous)
    yield chosen
    _native.set_cpu_isa(previous)


@pytest.fixture(params=sorted({each.device for each in targets_of()}), scope="session")
def device(request):
    """Runs a test once per kind of device, such as "cpu" and "cuda"."""
    return request.param


@pytest.fixture
def accelerator():
    """The `Target` of the loaded accelerator back end, emulated or not."""
    for each in targets_of():
        if not each.is_cpu:
            return each
    pytest.skip("no accelerator back end is loaded")


@pytest.fixture
def emulator():
    """The `Emulator` under the loaded back end."""
    return loaded_emulator() or pytest.skip("no emulated back end is loaded")


@pytest.fixture(autouse=True)
def finish_emulated_work():
    """Fails a test whose kernels faulted, even if it never waited for them."""
    yield
    if loaded_emulator():
        loaded_emulator().end_test()


@pytest.fixture(autouse=True)
def restore_settings():
    """Lets any test change the thread count and the cache limit."""
    threads, limit = hotops.get_num_threads(), hotops.cache_info().limit
    yield
    if hotops.get_num_threads() != threads:
        hotops.set_num_threads(threads)
    if hotops.cache_info().limit != limit:
        hotops.set_cache_limit(limit)


@pytest.fixture(scope="session")
def checkpoint():
    """The folder of a small real Llama checkpoint, downloaded on first use."""
    return fetch_checkpoint(SMALL_MODEL)
