"""threadpoolctl sees and limits the CPU's threads."""

import pytest

from support.processes import run_python


@pytest.mark.parametrize("order", ["hotops, threadpoolctl", "threadpoolctl, hotops"])
def test_whichever_is_imported_first(order):
    finished = run_python(
        f"""
        import {order}
        (info,) = [i for i in threadpoolctl.threadpool_info() if i["user_api"] == "hotops"]
        print(info["num_threads"], info["version"] == hotops.__version__)
        for limit, api in (1, None), (2, "hotops"), (1, "blas"), (5000, "hotops"):
            with threadpoolctl.threadpool_limits(limit, api):
                print(hotops.get_num_threads())
        print(hotops.get_num_threads())
        """,
        HOTOPS_NUM_THREADS="3",
    )
    assert finished.stdout.split() == ["3", "True", "1", "2", "3", "1024", "3"]


def test_it_is_not_needed():
    run_python("import sys; sys.modules['threadpoolctl'] = None; import hotops")
