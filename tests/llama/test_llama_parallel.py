"""Tensor parallelism: several gloo processes on the loopback interface give one's results."""

import json
import os
import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hotops import _cli, _native
from hotops.llama import Model
from hotops.llama._sharding import share_features, share_heads
from support.gguf_models import write_gguf
from support.llama_models import (
    ALL_EXPERTS,
    BLOCK_SIZES,
    EXPERTS,
    FAMILIES,
    assert_near_quantized,
    assert_within_rounding,
    random_tokens,
    write_model,
    write_published,
)

PROMPTS = [random_tokens(62), [7]]
# What each rank runs, and this process too.
PROGRAM = f"""
import atexit, json, sys, weakref
import numpy as np
import hotops
from hotops.llama import Model

def logits(model):
    steps = [np.array(model.prefill({PROMPTS}))]
    return np.concatenate(steps + [np.array(model.decode([t, t + 1])) for t in range(5)])

def failure(call, argument):
    try:
        call(argument)
    except Exception as error:
        return repr(error)

def save():
    np.savez(f"{{sys.argv[2]}}/{{rank}}.npz", **results, has_group=group() is not None)

if __name__ == "__main__":
    atexit.register(save)  # which runs after the runner's own
    results = dict()
    for name, (path, options) in json.loads(sys.argv[1]).items():
        model = Model(path, tensor_parallel=True, chunk_tokens=40, **options)
        results[name] = logits(model)
    results["drawn"] = list(model.generate([[7]], 20, temperature=5, stop_tokens=()))
    model.prefill([[7]])
    hotops.linear, linear = None, hotops.linear
    results["failures"] = failure(model.prefill, [[7]])
    hotops.linear = linear
    results["failures"] += failure(model.prefill, [[7]])
    results["threads"] = hotops.get_num_threads()
    distributed = sys.modules["torch"].distributed
    rank, group = distributed.get_rank(), weakref.ref(distributed.group.WORLD)
"""
THREE_KV_HEADS = {"num_attention_heads": 9, "num_key_value_heads": 3}
SHARED_DIFFERENTLY = ["phi3", "olmo2", "glm4_moe", "gpt_oss"]
FLOAT_MODELS = {
    "uneven heads": THREE_KV_HEADS
    | {"hidden_size": 54, "tie_word_embeddings": True, "vocab_size": 261},
    "one KV head": {"num_attention_heads": 5, "num_key_value_heads": 1, "model_type": "qwen3"},
    "biases": {"attention_bias": True, "mlp_bias": True, "dtype": torch.bfloat16},
    "experts": EXPERTS,
    **{name: FAMILIES[name] | {"model_type": name} for name in SHARED_DIFFERENTLY},
}
QUANTIZED_MODELS = {
    "blocks": BLOCK_SIZES | THREE_KV_HEADS | {"hidden_size": 288, "intermediate_size": 160},
    "experts in blocks": BLOCK_SIZES | ALL_EXPERTS,
}


def torchrun(*words):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    unset = ("OMP_NUM_THREADS", "HOTOPS_NUM_THREADS")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    place = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *place, *words],
        env=environment | {"GLOO_SOCKET_IFNAME": loopback},
        capture_output=True,
        text=True,
        timeout=300,  # only so that a deadlock ends as a failure
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each model as a folder and as a GGUF file, with the options to load it."""
    cases = {}
    for name, settings_ in (FLOAT_MODELS | QUANTIZED_MODELS).items():
        folder = write_model(tmp_path_factory.mktemp("model"), **settings_)
        is_float = name in FLOAT_MODELS
        write_gguf(folder, folder / "model.gguf", "F16" if is_float else "Q4_0")
        cases[name] = str(folder), {} if is_float else {"quantize": "q8_0"}
        cases[f"{name}, GGUF"] = str(folder / "model.gguf"), {}
    for name, kind in ("qwen3_moe", "awq"), ("gpt_oss", "mxfp4"):
        write_published(folder := tmp_path_factory.mktemp("model"), kind, name)
        cases[kind] = str(folder), {}
    cases["float16"] = cases["biases"][0], {"dtype": "float16"}
    return cases


@pytest.fixture(scope="module")
def ranks(cases, tmp_path_factory):
    """What each of two ranks found."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "program.py").write_text(PROGRAM)
    torchrun(folder / "program.py", json.dumps(cases), folder)
    return [dict(np.load(folder / f"{rank}.npz")) for rank in range(2)]


def test_two_ranks_give_the_logits_of_one_process(cases, ranks):
    exec(PROGRAM, program := {"__name__": "program"})
    for name, (path, options) in cases.items():
        expected = torch.from_numpy(program["logits"](Model(path, chunk_tokens=40, **options)))
        # Another order of summation can change how an input is rounded to 8 or 16 bits.
        is_float32 = name.removesuffix(", GGUF") in FLOAT_MODELS
        check = assert_within_rounding if is_float32 else assert_near_quantized
        check(torch.from_numpy(ranks[0][name]), expected)
        np.testing.assert_array_equal(ranks[0][name], ranks[1][name])


def test_ranks_agree_on_tokens_drawn_without_a_seed(ranks):
    first, second = (rank["drawn"].ravel().tolist() for rank in ranks)
    assert first == second
    assert len(set(first)) > 10


def test_a_rank_whose_step_ended_early_does_not_go_on(ranks):
    """The others may be waiting in any of the step's sums."""
    for rank in ranks:
        assert re.match(r"TypeError.*RuntimeError.*out of step", str(rank["failures"]))


def test_the_group_and_so_its_threads_end_before_the_interpreter(ranks):
    assert not any(rank["has_group"] for rank in ranks)


def test_ranks_share_the_cores(ranks):
    assert [rank["threads"] for rank in ranks] == [max(1, _native.usable_cores() // 2)] * 2


def test_generate_prints_once(tiny, capsys):
    words = ["generate", "Hello", f"--model={tiny}", "--max-tokens=12", "--seed=1"]
    assert _cli.main(words) == 0
    done = torchrun("-m", "hotops", *words)
    assert done.stdout == capsys.readouterr().out
    assert [done.stderr.count(note) for note in ("no chat template", "decode: ")] == [1, 1]


def test_it_needs_a_launcher(tiny):
    with pytest.raises(ValueError, match="torchrun"):
        Model(tiny, tensor_parallel=True)


def shares(config, rank, count, head_block, inner_block):
    ranks = SimpleNamespace(rank=rank, count=count)
    axes = (
        *share_heads(config, ranks, head_block),
        share_features("an MLP", 1536, ranks, inner_block),
    )
    return [axis.share for axis in axes]


def sizes(heads, kv_heads, head_size=64):
    return SimpleNamespace(heads=heads, kv_heads=kv_heads, head_size=head_size)


@settings(max_examples=300)
@given(
    group=st.integers(1, 8),
    kv_heads=st.integers(1, 8),
    head_size=st.sampled_from([48, 64, 128]),
    block=st.sampled_from([1, 32, 256]),
    count=st.integers(1, 6),
)
def test_shards_cover_the_model_in_whole_blocks(group, kv_heads, head_size, block, count):
    config = sizes(group * kv_heads, kv_heads, head_size)
    try:
        shards = [shares(config, rank, count, block, block) for rank in range(count)]
    except ValueError:
        assert count > 1 and (head_size % block or count > config.heads)
        return
    assert [index for q, _, _ in shards for index in q] == list(range(config.heads * head_size))
    assert [index for _, _, inner in shards for index in inner] == list(range(1536))
    for q, kv, inner in shards:
        assert q.start % block == inner.start % block == 0
        heads, kv_heads = ([index // head_size for index in axis[::head_size]] for axis in (q, kv))
        each = len(heads) // len(kv_heads)
        assert [h // group for h in heads] == [h for h in kv_heads for _ in range(each)]


@pytest.mark.parametrize(
    ("count", "blocks", "message"),
    [
        (10, (1, 1), "9 heads on 3 KV heads cannot be shared among 10 ranks"),
        (2, (256, 1), "blocks that span 4 heads"),
        (7, (32, 256), "an MLP of 1536, in blocks of 256, cannot be shared among 7 ranks"),
    ],
)
def test_every_rank_refuses_what_cannot_be_shared(count, blocks, message):
    for rank in range(count):
        with pytest.raises(ValueError, match=message):
            shares(sizes(9, 3), rank, count, *blocks)
