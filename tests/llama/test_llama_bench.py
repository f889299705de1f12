"""`python -m hotops bench model`, on a small random model. Nothing here judges a speed."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
import torch

from hotops import _cli
from hotops._bench.harness.errors import BenchError
from hotops._bench.model import llama_cpp, on_gguf, race
from hotops.llama._checkpoint import Checkpoint
from support.gguf_models import write_gguf
from support.llama_models import BLOCK_SIZES, VOCAB, edit_json, write_model

# Stands in for llama-bench. Its best settings differ by phase, and take 8 ms.
FAKE_LLAMA_BENCH = """
import json, sys
if len(sys.argv) == 2:
    sys.exit(print({"--help": "--load-mode", "--list-devices": "BLAS: MKL"}[sys.argv[1]]))
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
assert open(options["--model"], "rb").read(4) == b"GGUF" and options["--threads"] == "1"
lengths = [options[name] for name in ("--n-prompt", "--n-depth", "--n-gen")]
best = {"8 0 0": [True, "0", "auto", "mmap"], "0 8 4": [False, "1", "none", "none"]}
brain_float = options["--model"].endswith("bfloat16.gguf")
chosen = [brain_float, options["--flash-attn"], options["--device"], options["--load-mode"]]
is_best = chosen == best[" ".join(lengths)]
result = {"avg_ns": 8e6 if is_best else 9e9, "build_number": 7, "build_commit": "abc"}
print(json.dumps([result]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("bfloat16"), dtype=torch.bfloat16)


@pytest.fixture
def bench(folder, capsys):
    def run(*words):
        common = ["bench", "model", "--model", str(folder), "--threads", "1"]
        return _cli.main([*common, *words]), *capsys.readouterr()

    return run


@pytest.fixture
def install_llama_bench(tmp_path, monkeypatch):
    pytest.importorskip("gguf")
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(code):
        (tmp_path / "llama-bench").write_text(f"#!{sys.executable} -S\n{code}")
        (tmp_path / "llama-bench").chmod(0o755)

    return install


def test_every_row_with_each_peer_at_its_best(bench, install_llama_bench):
    install_llama_bench(FAKE_LLAMA_BENCH)
    cores = os.sched_getaffinity(0)
    status, out, err = bench("--quick", "--json")
    assert status == 0, err
    report = json.loads(out)
    rows = {row["name"]: row for row in report["rows"]}
    assert list(rows) == bench("--list")[1].split()[: 6 if len(cores) > 1 else 5]
    assert all(row["hotops"] > 0 and row["met"] is None for row in rows.values())
    assert rows["prefill/llama.cpp"]["against"] == "llama.cpp bfloat16, BLAS, mmap"
    assert rows["prefill/llama.cpp"]["baseline"] == pytest.approx(0.008 / 8)
    assert rows["decode/llama.cpp"]["against"] == "llama.cpp float16, flash attention"
    assert rows["decode/llama.cpp"]["baseline"] == pytest.approx(0.008 / 4)
    assert report["machine"]["versions"]["llama.cpp"] == "build 7 (abc)"
    # Two layers and the head, but not the embedding, of which one row is read.
    weight_bytes = 2 * 42 * (2 * (72 + 24 + 24 + 72 + 3 * 76) + VOCAB)
    seconds = rows["decode/transformers"]["hotops"]
    assert rows["decode/bandwidth"]["hotops"] == pytest.approx(weight_bytes / seconds)
    assert 0 < rows["decode/bandwidth"]["result"] <= 1
    assert os.sched_getaffinity(0) == cores


def test_gguf_file_is_raced_as_it_is(bench, install_llama_bench, tmp_path):
    install_llama_bench(FAKE_LLAMA_BENCH)
    path = tmp_path / "model.gguf"
    write_gguf(write_model(tmp_path / "model", **BLOCK_SIZES), path, "Q8_0")
    status, out, err = bench("--quick", "--json", "--model", str(path))
    assert status == 0, err
    rows = {row["name"]: row for row in json.loads(out)["rows"]}
    assert list(rows) == bench("--list", "--model", str(path))[1].split()
    assert rows["decode/llama.cpp"]["against"] == "llama.cpp q8_0, flash attention"
    weight_bytes = 96 * (2 * (256 + 64 + 64 + 256 + 3 * 256) + VOCAB) // 32 * 34
    seconds = rows["decode/llama.cpp"]["hotops"]
    assert rows["decode/bandwidth"]["hotops"] == pytest.approx(weight_bytes / seconds)
    assert rows["peak-memory"]["hotops"] > path.stat().st_size


def test_table_says_which_peer_is_missing(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, out, _ = bench("--quick", "--only", "decode/llama", "--only", "bandwidth")
    assert status == 0
    assert "decode/bandwidth " in out
    assert "llama-bench is not on the PATH: decode/llama.cpp" in out
    status, out, err = bench("--quick", "--only", "llama.cpp")
    assert (status, out) == (2, "")
    assert "llama-bench is not on the PATH" in err


@pytest.mark.parametrize(
    ("code", "message"),
    [("raise SystemExit('no model')", "llama-bench failed: no model"), ("print(1)", "cannot read")],
)
def test_failing_llama_bench(bench, install_llama_bench, code, message):
    install_llama_bench(code)
    status, _, err = bench("--quick", "--only", "decode/llama.cpp")
    assert status == 2
    assert message in err


@pytest.mark.skipif(not shutil.which("llama-bench"), reason="llama-bench is not on the PATH")
def test_real_llama_bench_loads_the_file(bench, checkpoint):
    pytest.importorskip("gguf")
    status, out, err = bench("--quick", "--only", "decode/llama.cpp", "--model", str(checkpoint))
    assert status == 0, err
    assert "decode/llama.cpp " in out


def test_gguf_file_holds_the_checkpoint(folder, tmp_path):
    gguf = pytest.importorskip("gguf")
    llama_cpp.write_gguf(folder, "bfloat16", tmp_path / "model.gguf")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "model.gguf").tensors}
    checkpoint, down = Checkpoint(folder), tensors["blk.1.ffn_down.weight"]
    assert len(tensors) == len(checkpoint.names)
    expected = checkpoint.read("model.layers.1.mlp.down_proj.weight").astype(np.float32)
    np.testing.assert_array_equal(gguf.dequantize(down.data, down.tensor_type), expected)


def test_context_too_short(bench, editable):
    edit_json(editable / "config.json", max_position_embeddings=300)
    status, _, err = bench("--model", str(editable))
    assert status == 2
    assert "context length" in err


@pytest.mark.parametrize(
    ("dtype", "wrong"), [("float32", 1.01), ("bfloat16", 1.1), ("bfloat16", float("nan"))]
)
def test_wrong_logits_are_noticed(dtype, wrong):
    theirs = {("transformers", "float32"): [1.0, 2.0], ("transformers", "bfloat16"): [1.01, 2.0]}
    race.check_logits(theirs | {("hotops", dtype): [1.0001, 2.0]})
    with pytest.raises(BenchError, match=f"hotops in {dtype}"):
        race.check_logits(theirs | {("hotops", dtype): [wrong, 2.0]})


@pytest.mark.parametrize("wrong", [1.5, float("nan")])
def test_wrong_quantized_logits_are_noticed(wrong):
    on_gguf.check_logits([1.01, 3.0], [1.0, 3.0])
    with pytest.raises(BenchError, match="dequantized"):
        on_gguf.check_logits([wrong, 3.0], [1.0, 3.0])
