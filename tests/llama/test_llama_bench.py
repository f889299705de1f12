"""`python -m hotops bench model`, on a small random model. Nothing here judges a speed."""

import json
import os
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import torch

from hotops import _cli
from hotops._bench.harness.errors import BenchError
from hotops._bench.model import gguf_copies, on_gguf, race
from hotops.llama._checkpoint import Checkpoint
from support.gguf_models import write_gguf
from support.llama_models import BLOCK_SIZES, VOCAB, edit_json, write_model

# Stand-ins for the programs of two builds. The best settings differ by phase, and take 8 ms.
FAKE_START = """
import json, sys
words = sys.argv[1:]
if words[0] in HELP:
    sys.exit(print(HELP[words[0]]))
flags = {word for word in words if word in FLAGS}
words = [word for word in words if word not in flags]
options = dict(zip(words[::2], words[1::2], strict=True))
assert open(options["-m"], "rb").read(4) == b"GGUF" and options["-t"] == "1"
print(*sys.argv[1:], file=open(sys.argv[0] + ".calls", "a"))
"""
FAKE_LLAMA_BENCH = f"""
HELP = {{"--help": "-d, --device --load-mode --list-devices --no-warmup", "--list-devices": "BLAS"}}
FLAGS = ["--no-warmup"]
{FAKE_START}
brain_float = options["-m"].endswith("bfloat16.gguf")
chosen = [brain_float, options["-fa"], options.get("--device"), options["--load-mode"]]
best = [True, "0", None, "mmap"] if options["-n"] == "0" else [False, "1", "none", "none"]
result = dict(avg_ns=8e6 if chosen == best else 9e9, build_number=7, build_commit="abc")
print(json.dumps([result | dict(avg_ns=1)] * options["-p"].count(",") + [result], indent=2))
"""
FAKE_BATCHED_BENCH = f"""
HELP = FLAGS = []
{FAKE_START}
speed = 500 if options["-fa"] == "0" else 100
print("|    PP |     TG |    B | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s | T s | S t/s |")
print("|%6s | %6s | %4s |" % (options["-npp"], options["-ntg"], options["-npl"]), end="")
print("   96 | 0.100 | 9000.00 | 0.200 | %8.2f | 0.300 | 8000.00 |" % speed)
"""
# A fork that has no depth, prints notes among its results, and is faster where it repacks.
FAKE_FORK_BENCH = f"""
HELP, FLAGS = {{"--help": "-gp <pp,tg> --mmap -rtr, --warmup"}}, []
{FAKE_START}
assert not {{"-d", "--device", "--load-mode"}} & set(options)
is_best = options["-rtr"] == options["-fa"] == "1" and "-gp" in options
print("[", "=== Repacked 9 tensors", sep="\\n")
print(json.dumps(dict(avg_ns=4e6 if is_best else 9e9, build_number=1, build_commit="def")), "]")
"""
FAKE_FORK_BATCHED_BENCH = f"""
HELP, FLAGS = [], ["-rtr", "--no-mmap"]
{FAKE_START}
open("llama.log", "w")
print("| 8 | 4 | 8 | 96 | 0.1 | 9.0 | 0.2 | %.2f |" % (100 + 150 * len(flags)), file=sys.stderr)
"""


def write_program(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable} -S\n{code}")
    path.chmod(0o755)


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

    return partial(write_program, tmp_path / "llama-bench")


def test_every_row_with_each_peer_at_its_best(bench, install_llama_bench):
    install_llama_bench(FAKE_LLAMA_BENCH)
    cores = os.sched_getaffinity(0)
    status, out, err = bench("--quick", "--json")
    assert status == 0, err
    report = json.loads(out)
    rows = {row["name"]: row for row in report["rows"]}
    assert list(rows) == bench("--list")[1].split()[: 6 if len(cores) > 1 else 5]
    assert all(row["hotops"] > 0 and row["met"] is None for row in rows.values())
    assert rows["prefill/llama.cpp"]["against"] == "llama.cpp bfloat16 fa=0,mmap=1,blas=1"
    assert rows["prefill/llama.cpp"]["baseline"] == pytest.approx(0.008 / 8)
    assert rows["decode/llama.cpp"]["against"] == "llama.cpp float16 fa=1,mmap=0,blas=0"
    assert rows["decode/llama.cpp"]["baseline"] == pytest.approx(0.008 / 4)
    assert report["machine"]["versions"]["llama.cpp"] == "build 7 (abc)"
    # Two layers and the head, but not the embedding, of which one row is read.
    weight_bytes = 2 * 42 * (2 * (72 + 24 + 24 + 72 + 3 * 76) + VOCAB)
    seconds = rows["decode/transformers"]["hotops"]
    assert rows["decode/bandwidth"]["hotops"] == pytest.approx(weight_bytes / seconds)
    assert 0 < rows["decode/bandwidth"]["result"] <= 1
    assert os.sched_getaffinity(0) == cores


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("quantized"), **BLOCK_SIZES)
    write_gguf(folder, folder / "model.gguf", "Q8_0")
    return folder / "model.gguf"


@pytest.fixture
def builds(tmp_path):
    stock, fork = tmp_path / "stock/build/bin", tmp_path / "a,fork"
    write_program(stock / "llama-bench", FAKE_LLAMA_BENCH)
    write_program(stock / "llama-batched-bench", FAKE_BATCHED_BENCH)
    write_program(fork / "llama-bench", FAKE_FORK_BENCH)
    write_program(fork / "llama-batched-bench", FAKE_FORK_BATCHED_BENCH)
    return stock, fork


def calls_of(program):
    return program.with_suffix(".calls").read_text().splitlines()


def test_each_row_of_a_gguf_file_has_the_best_build(bench, quantized, builds, monkeypatch):
    monkeypatch.chdir(builds[0])
    words = "--model", str(quantized), "--peer", ".", "--peer", str(builds[1])
    status, out, err = bench("--quick", "--json", *words)
    assert status == 0, err
    report = json.loads(out)
    rows = {row["name"].removesuffix("/llama.cpp"): row for row in report["rows"]}
    assert [row["name"] for row in rows.values()] == bench("--list", *words)[1].split()
    for name, against, seconds in [
        ("prefill", "stock q8_0 fa=0,mmap=0,blas=0", 9 / 12),
        ("decode", "a,fork q8_0 fa=1,mmap=0,rtr=1", 0.004 / 4),
        ("decode-8-sequences", "stock q8_0 fa=0,mmap=0,blas=0", 1 / 500),
        ("decode-after-4096", "a,fork q8_0 fa=1,mmap=0,rtr=1", 0.004 / 4),
    ]:
        assert (rows[name]["against"], rows[name]["baseline"]) == (against, pytest.approx(seconds))
    assert any("a,fork 400.0 (q8_0 fa=0,mmap=0,rtr=1)" in note for note in report["notes"])
    assert sum("-gp 24,4" in call for call in calls_of(builds[1] / "llama-bench")) == 2
    assert report["machine"]["versions"]["a,fork"] == "build 1 (def)"
    weight_bytes = 96 * (2 * (256 + 64 + 64 + 256 + 3 * 256) + VOCAB) // 32 * 34
    seconds = rows["decode"]["hotops"]
    assert rows["decode/bandwidth"]["hotops"] == pytest.approx(weight_bytes / seconds)
    assert rows["peak-memory"]["hotops"] > quantized.stat().st_size
    assert rows["load"]["hotops"] > 0 < rows["load"]["baseline"]
    assert not os.path.exists("llama.log")


def test_rounds_and_fixed_settings_bound_the_runs(bench, quantized, builds):
    """Of the two settings that are left, the slow one has only the first round."""
    words = "--model", str(quantized), "--peer", f"{builds[1]},rtr=1", "--rounds", "3"
    status, out, err = bench(*words, "--only", "decode/llama", "--only", "4096")
    assert status == 0, err
    calls = calls_of(builds[1] / "llama-bench")
    assert ["-fa 1" in call for call in calls] == [False, True, True, True]
    assert all("-gp 16,32" in call and "-rtr 1" in call for call in calls)
    assert "context length is under the 4129 tokens needed: decode-after-4096/llama.cpp" in out


def test_a_build_that_cannot_run_batches(bench, quantized, builds):
    (builds[0] / "llama-batched-bench").unlink()
    status, _, err = bench("--model", str(quantized), "--peer", str(builds[0]), "--only", "8-seq")
    assert status == 2
    assert "stock has no llama-batched-bench" in err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--peer={},fa=2", "got 'fa=2', expected one of fa, mmap"),
        ("--peer={},flash=1", "got 'flash=1'"),
        ("--peer={}/..", "is not a folder that has llama-bench"),
        ("--rounds=0", "expected at least 1"),
    ],
)
def test_bad_options(bench, builds, capsys, option, message):
    with pytest.raises(SystemExit):
        bench(option.format(builds[0]))
    assert message in capsys.readouterr().err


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
    gguf_copies.write_gguf(folder, "bfloat16", tmp_path / "model.gguf")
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
    on_gguf.check_logits([2.01, 4.0], [1.0, 3.0])
    with pytest.raises(BenchError, match="dequantized"):
        on_gguf.check_logits([wrong, 3.0], [1.0, 3.0])
