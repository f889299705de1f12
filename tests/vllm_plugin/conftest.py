"""These tests need vLLM and the hub's models, and fail without them."""

import gc
import importlib
import os
import sys
import tempfile
from unittest import mock

import pytest

_SLOW_MODULES = [
    "hotops.vllm._worker",
    "vllm.entrypoints.llm",
    "vllm.entrypoints.cli.serve",
    "vllm.entrypoints.common.cli_args",
    "vllm.distributed.elastic_ep.elastic_execute",
    "vllm.v1.engine.core",
]
_CACHE = tempfile.TemporaryDirectory()
# Left to the plugin, whose defaults are under test.
for name in "VLLM_NO_USAGE_STATS", "VLLM_HOST_IP", "GLOO_SOCKET_IFNAME":
    os.environ.pop(name, None)
os.environ |= {
    "VLLM_CACHE_ROOT": _CACHE.name,
    "VLLM_CONFIG_ROOT": _CACHE.name,
    "VLLM_USAGE_STATS_SERVER": "http://127.0.0.1:9",  # in case the plugin fails to stop reports
    "VLLM_SERVER_DEV_MODE": "1",  # the route through which calls are counted
    "VLLM_WORKER_MULTIPROC_METHOD": "fork",
}
_USERS_ENVIRONMENT = dict(os.environ)
os.environ |= {"HOTOPS_VLLM": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


@pytest.fixture(scope="session")
def users_environment(pytestconfig):
    paths = [str(pytestconfig.rootpath / "tests"), os.environ.get("PYTHONPATH")]
    return _USERS_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@pytest.fixture(scope="session", autouse=True)
def warm_imports():
    """Imports what each fork would, and spares vLLM a new interpreter to look at each model."""
    from vllm import ModelRegistry
    from vllm.model_executor.layers.quantization import get_quantization_config
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    get_quantization_config("q8_0")  # imports all the others
    for module in _SLOW_MODULES:
        importlib.import_module(module)
    kinds = "Llama Qwen2 Qwen3 Qwen3Moe Mixtral Gemma2 Gemma3 Phi3 Granite SmolLM3 Olmo2 Glm4Moe"
    kinds += " GptOss DeepseekV3 Qwen3Next Qwen3_5 Qwen3_5Moe Mamba2 Bloom Ernie4_5_Moe"
    with_images = "Qwen2_5_VL", "Qwen3_5", "Gemma3"
    others = "BertModel", *(f"{kind}ForConditionalGeneration" for kind in with_images)
    # Qwen's newer models import torchvision, and PyPI's does not load beside torch's CPU build.
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torchvision.transforms.v2", mock.Mock())
        for name in *others, *(f"{kind}ForCausalLM" for kind in kinds.split()):
            ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())
    # An engine collects garbage nine times, and each would go through all of these modules.
    gc.freeze()
    gc.unfreeze = lambda: None
