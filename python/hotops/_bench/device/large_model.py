"""A whole model of Llama-3-8B's shape in bfloat16, with random weights, through the runner."""

import json
import math
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import hotops
from hotops._bench.device.kernels import Streamed
from hotops._bench.device.suite import Suite
from hotops._bench.harness.arrays import Array, float64_of, repeating
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.report import Row, Target, announce
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Workload
from hotops.llama import Model
from hotops.llama._files import WEIGHT_INDEX, require

NAME = "llama-3-8b"
_SIZES = {  # the real ones, and those of a quick run
    "vocab_size": (128256, 96),
    "hidden_size": (4096, 64),
    "intermediate_size": (14336, 96),
    "num_hidden_layers": (32, 2),
    "num_attention_heads": (32, 4),
    "num_key_value_heads": (8, 1),
}
_CONTEXT, _TOKEN = 8192, 7
_EMBEDDING = "model.embed_tokens.weight"
# Of the logits' spread. Rounding to 16 bits stays far below it, and a wrong layer far above.
_LARGEST_ERROR = 0.1


def rows(suite: Suite) -> list[Row]:
    """No rows, but a note, where the disk or the device has no room for it."""
    site, quick = suite.site, suite.report.quick
    weights = _Weights({name: sizes[quick] for name, sizes in _SIZES.items()})
    with tempfile.TemporaryDirectory(prefix="hotops-") as folder:
        try:
            if shutil.disk_usage(folder)[2] < 1.1 * weights.stored_bytes:
                raise MemoryError("the disk of TMPDIR is too full")
            hotops.empty(int(1.2 * weights.stored_bytes), "uint8", site.device)
        except MemoryError as lack:
            needed = f"{weights.stored_bytes / 2**30:.0f} GiB"
            suite.report.notes.append(f"{NAME} is left out, as its weights take {needed}: {lack}")
            return []
        announce("writing and loading the weights")
        weights.save(Path(folder))
        model = Model(folder, device=site.device, dtype="bfloat16", max_batch=1)

    length = 4 if quick else 512
    expected = weights.logits()
    for logits in model.prefill([[_TOKEN] * length]), model.decode([_TOKEN]):
        error = np.std(float64_of(logits)[0] - expected) / np.std(expected)
        if not error <= _LARGEST_ERROR:
            raise BenchError(f"{NAME} gave a wrong result: its logits are off by {error:.0%}")

    prompts = [np.random.default_rng(0).integers(len(expected), size=length).tolist()]
    prefill = site.device_time(lambda: model.prefill(prompts))
    seconds = statistics.median(prefill(1) for _ in range(1 if quick else 7))
    steps = model.generate(prompts, -1, stop_tokens=())
    for _ in range(3):  # the prompt, and the steps that record a replay
        next(steps)
    decoding = Workload({"decode": lambda: next(steps)}, lambda what, tokens: None)
    case = Streamed(lambda tensors: decoding, weights.decoded_bytes, Target(">=", 0.75))
    return [
        suite.kernels.streamed_row(f"{NAME}/decode", case),
        Row(f"{NAME}/prefill", seconds / length, "-", None, None, "figure"),
    ]


class _Weights:
    """All layers have the same values, so the host holds only one."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self._sizes, self._layers = sizes, sizes["num_hidden_layers"]
        hidden, inner = sizes["hidden_size"], sizes["intermediate_size"]
        self._head_size = hidden // sizes["num_attention_heads"]
        keys = self._head_size * sizes["num_key_value_heads"]
        shapes = {
            **{f"self_attn.{name}": (hidden, hidden) for name in "qo"},
            **{f"self_attn.{name}": (keys, hidden) for name in "kv"},
            **{f"mlp.{name}": (inner, hidden) for name in ("gate", "up")},
            "mlp.down": (hidden, inner),
        }
        self._matrices = {name: _matrix(seed, *shapes[name]) for seed, name in enumerate(shapes)}
        self._table = _matrix(len(shapes), sizes["vocab_size"], hidden)
        in_layers = self._layers * sum(matrix.size for matrix in self._matrices.values())
        self.decoded_bytes = 2 * (in_layers + self._table.size)
        self.stored_bytes = self.decoded_bytes + 2 * self._table.size

    def save(self, folder: Path) -> None:
        bfloat16, files = require("ml_dtypes").bfloat16, require("safetensors.numpy")
        ones = np.ones(self._sizes["hidden_size"], bfloat16)
        layer = {f"{name}_proj": matrix.astype(bfloat16) for name, matrix in self._matrices.items()}
        layer |= {"input_layernorm": ones, "post_attention_layernorm": ones}
        table = self._table.astype(bfloat16)
        shards: list[dict[str, Any]] = [
            {_EMBEDDING: table, "model.norm.weight": ones},
            {"lm_head.weight": table},
            *(
                {f"model.layers.{index}.{name}.weight": values for name, values in layer.items()}
                for index in range(self._layers)
            ),
        ]
        places: dict[str, str] = {}
        for number, shard in enumerate(shards):
            files.save_file(shard, str(folder / f"{number}.safetensors"))
            places |= dict.fromkeys(shard, f"{number}.safetensors")
        (folder / WEIGHT_INDEX).write_text(json.dumps({"weight_map": places}))
        settings = {"max_position_embeddings": _CONTEXT, "rms_norm_eps": references.EPS}
        config = {"model_type": "llama", "tie_word_embeddings": False, **settings, **self._sizes}
        (folder / "config.json").write_text(json.dumps(config))

    def logits(self) -> Array:
        """After any number of the same token, since attention then averages equal values."""
        matrices, x = self._matrices, self._table[_TOKEN]
        ones = np.ones_like(x)
        for _ in range(self._layers):
            values = (matrices["self_attn.v"] @ references.rms_norm(x, ones)).reshape(
                -1, self._head_size
            )
            x = x + matrices["self_attn.o"] @ values.repeat(x.size // values.size, 0).ravel()
            normal = references.rms_norm(x, ones)
            both = np.concatenate([matrices["mlp.gate"] @ normal, matrices["mlp.up"] @ normal])
            x = x + matrices["mlp.down"] @ references.silu_and_mul(both)
        return np.asarray(self._table @ references.rms_norm(x, ones))


def _matrix(seed: int, outputs: int, inputs: int) -> Array:
    """Scaled by a power of two, to keep the size of an input and the bits of the values."""
    values = repeating(seed, outputs, inputs)
    values *= 2.0 ** -round(math.log2(inputs) / 2)
    return values
