"""The benchmarks on an accelerator, at small sizes. Nothing here judges a speed."""

import json
import re

import pytest
import torch

import hotops
from hotops import _cli
from hotops._bench.device import kernels, large_model, model, suite
from hotops._bench.device.site import Site
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import is_installed
from hotops._bench.workloads.base import Tensors


@pytest.fixture
def bench(accelerator, capsys):
    def run(benchmark, *words):
        status = _cli.main(["bench", benchmark, "--device", accelerator.device, "--quick", *words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def site(accelerator):
    """Where torch lacks the device, its CPU stands in as the peer."""
    site = Site(accelerator.device)
    site.peer = site.peer or Tensors("cpu", torch)
    return site


def test_one_run_has_every_row_and_target(site):
    report = suite.measure(site, "all", [], quick=True)
    rows = {row.name: row for row in report.rows}
    assert list(rows) == suite.row_names(site, "all", quick=True)
    peerless = [] if is_installed("transformers") else [n for n in rows if "expert-layer" in n]
    refusals = [note for note in report.notes if "torch" in note]
    assert all(re.search("expert-layer|by (cudnn|efficient) attention", note) for note in refusals)
    assert [name for name in rows if rows[name].baseline is None] == [
        "calls/gemm/time",
        "cache/repeated",
        *peerless,
    ]
    for prefix, target, against in [
        ("calls/gemm/time", ("<=", 5e-6), "-"),
        ("calls/gemm/torch", (">=", 1.5), "torch.mm"),
        ("calls/add", ("<=", 0.6e-6), "bare launch"),
        ("calls/rms_norm", ("<=", 0.6e-6), "bare launch"),
        ("calls/explicit-implementation/0", None, "gemm"),
        *((f"cache/{name}", None, "repeated") for name in ("alternating", "64-warm", "new")),
        *((f"kernels/{name}/", (">=", 0.85), "copy") for name in ("add", "rms_norm")),
        ("kernels/decode-attention/", (">=", 0.85), "copy"),
        ("kernels/gemm/", (">=", 0.98), "torch mm"),
        ("kernels/prefill-attention/", (">=", 0.9), " attention"),
        *((f"kernels/packed-linear/q4_k/16x256/{rows}", (">=", 0.85), "copy") for rows in (1, 16)),
        ("kernels/packed-linear/q4_k/16x256/17", (">=", 0.85), "torch"),
        ("kernels/expert-prefill/", (">=", 0.85), "torch bmm"),
        ("kernels/sampling/", None, "multinomial"),
    ]:
        is_whole = prefix in rows
        found = [rows[prefix]] if is_whole else [rows[n] for n in rows if n.startswith(prefix)]
        assert {row.target for row in found} == {target}
        assert all(against in row.against for row in found)
    assert ("calls/explicit-implementation/1" in rows) == (site.backend == "nvidia")


def test_a_full_run_credits_a_kernel_with_its_bytes(site, monkeypatch):
    monkeypatch.setattr(kernels, "_matrix_shape", lambda quick: {"rows": 4, "width": 100})
    monkeypatch.setattr(site, "device_time", lambda call: lambda calls: calls * 1e-3)
    row = kernels.Kernels(site, [], quick=False).row("kernels/add/float32")
    assert (row.hotops, row.baseline) == pytest.approx((3 * 1600e3, 2 * 800e3))


def test_under_emulation_hotops_is_timed_alone_and_not_judged(bench, emulator):
    status, out, err = bench("all", "--json", "--only", "gemm/t", "--only", "gemm/float32")
    assert status == 0, err
    report = json.loads(out)
    assert "emulated" in report["machine"]["device"]
    assert "meaningless" in report["notes"][0]
    assert "timed without" in report["notes"][1]
    assert [(row["baseline"], row["met"]) for row in report["rows"]] == [(None, None)] * 3
    assert "meaningless" in bench("calls", "--only", "gemm/t")[1]


def test_each_benchmark_lists_its_own_part(bench):
    parts = [bench(name, "--list")[1] for name in ("calls", "cache", "kernels")]
    assert all(parts)
    assert "".join(parts) == bench("all", "--list")[1]


@pytest.mark.parametrize(
    "operator, row",
    [
        ("gemm", "calls/gemm/time"),
        ("gemm", "cache/repeated"),
        ("gemm", "kernels/gemm/float16"),
        ("fused_add_rms_norm", "kernels/fused"),
        ("flash_attn_with_kvcache", "kernels/decode-attention"),
        ("quantized_linear", "kernels/quantized_linear"),
        ("grouped_linear", "kernels/expert-layer"),
        ("flash_attn_with_kvcache", "kernels/decode-attention/latent"),
        ("quantized_linear", "kernels/packed-linear/q4_k/*/16"),
        ("quantized_linear", "kernels/packed-linear/q4_k/*/17"),
        ("grouped_linear", "kernels/expert-prefill"),
        ("top_k_top_p_sampling_from_logits", "kernels/sampling"),
    ],
)
def test_a_result_that_was_not_computed_stops_the_run(bench, site, monkeypatch, operator, row):
    if not site.has_operator(operator):
        pytest.skip(f"the back end has no {operator}")
    monkeypatch.setattr(hotops, operator, lambda *args, **named: named.get("out", args[-1]))
    status, out, err = bench("all", "--only", row)
    assert (status, out) == (2, "")
    assert "wrong result" in err.splitlines()[-1]


def test_a_peer_that_cannot_run_is_noted(site, monkeypatch):
    def refuse(*args, **options):
        raise RuntimeError("No available kernel.")

    monkeypatch.setattr(torch, "mm", refuse)
    report = suite.measure(site, "kernels", ["gemm/float32"], quick=True)
    assert report.rows[0].baseline is None
    assert report.notes[-1].endswith("No available kernel.")


def test_bare_launches_reach_the_runtime(site, emulator):
    site.launch_bare(1)
    assert emulator.counted(lambda: site.launch_bare(7)) == {"launches": 7}
    assert emulator.counted(site.wait) == {"waits": 1}
    emulator.fail("launch")
    with pytest.raises(BenchError, match=r"could not (launch|fill)"):
        site.launch_bare(1)


@pytest.mark.skipif(not is_installed("transformers"), reason="it reads the model's settings")
def test_the_large_model_is_checked_and_left_out_without_room(site, monkeypatch):
    run = suite.Suite(site, "all", quick=True)
    decode, prefill = large_model.rows(run)
    assert (decode.target, decode.measure, prefill.measure) == ((">=", 0.75), "share", "figure")
    monkeypatch.setattr(
        hotops, "flash_attn_varlen_func", lambda *_, out, **__: hotops.fill(out, 0, out)
    )
    with pytest.raises(BenchError, match="wrong result"):
        large_model.rows(run)
    monkeypatch.setattr(large_model.shutil, "disk_usage", lambda path: (0, 0, 0))
    assert large_model.rows(run) == []
    assert "TMPDIR" in run.report.notes[-1]


def test_a_model_is_checked_against_transformers(site, bench, tmp_path):
    from support.llama_models import write_model  # the other tests run without transformers

    folder = str(write_model(tmp_path, dtype=torch.bfloat16))
    report = model.measure(site, folder, [], quick=True)
    assert [row.name for row in report.rows if row.ratio > 0] == model.ROWS
    assert "hotops' logits were checked against transformers'." in report.notes
    status, out, err = bench("model", "--model", folder, "--only", "decode")
    assert status == 0, err
    assert "decode/transformers" in out
