"""Importing hotops changes nothing that other code would notice."""

from support.processes import run_python


def test_the_interpreter_stays_as_it_was():
    run_python("""
        import builtins, gc, logging, os, signal, sys, warnings
        import numpy

        def state():
            return {
                "imports": [*sys.meta_path, *sys.path_hooks, *sys.path, sys.getdlopenflags()],
                "environment": dict(os.environ),
                "builtins": dict(vars(builtins)),
                "hooks": [sys.excepthook, sys.gettrace(), sys.getprofile(), *gc.callbacks],
                "signals": [signal.getsignal(number) for number in signal.valid_signals()],
                "threads": len(os.listdir("/proc/self/task")),
                "reports": [*warnings.filters, *logging.root.handlers, numpy.geterr()],
                "subnormals": sys.float_info.min / 2,
            }

        def changed_by(name):
            before = state()
            __import__(name)
            return [key for key, value in state().items() if value != before[key]]

        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
        assert not (changed := changed_by("hotops")), changed
        assert "torch" not in sys.modules

        import torch._dynamo  # what registers an operator for torch.compile imports it
        assert not (changed := changed_by("hotops.torch")), changed
        assert "transformers" not in sys.modules
        """)
