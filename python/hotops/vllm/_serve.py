"""`python -m hotops serve`: vLLM's own command, with the plugin turned on."""

import os
import sys
from collections.abc import Sequence

from hotops.vllm import check_version


def serve(words: Sequence[str]) -> int:
    check_version()
    os.environ["HOTOPS_VLLM"] = "1"
    # Either of these would make vLLM pass the plugin over.
    os.environ.pop("VLLM_TARGET_DEVICE", None)
    if "VLLM_PLUGINS" in os.environ:
        os.environ["VLLM_PLUGINS"] += ",hotops"
    from vllm.entrypoints.cli.main import main

    sys.argv = ["vllm", "serve", *words]
    main()
    return 0
