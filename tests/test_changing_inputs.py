"""Indices, lengths and logits that change while a CPU call runs."""

import threading
from contextlib import suppress

import numpy as np
import pytest

import hotops


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def calls(index):
    """Each with the argument that it begins to write early, and those that it indexes by."""
    yield "embedding", "out", ["input"], {
        "input": index([3, 0, 2, 1]), "weight": floats(4, 16), "out": floats(4, 16),
    }  # fmt: skip
    yield "rotary_embedding", "query", ["positions"], {
        "positions": index([3, 0, 2, 1]), "query": floats(4, 32), "cos_sin_cache": floats(4, 32),
        "head_size": 32, "is_neox": True,
    }  # fmt: skip
    yield "reshape_and_cache_flash", "key_cache", ["slot_mapping"], {
        "key": floats(3, 1, 16), "value": floats(3, 1, 8), "slot_mapping": index([0, 3, 1]),
        "kv_cache_dtype": "auto", "key_cache": floats(2, 2, 1, 16),
        "value_cache": floats(2, 2, 1, 8),
    }  # fmt: skip
    yield "moe_permute", "offsets", ["topk_indices"], {
        "input": floats(3, 8), "topk_indices": index([[1, 0], [0, 1], [0, 1]]), "experts": 5,
        "out": floats(6, 8), "offsets": index([0] * 6), "rows": index([[0, 0]] * 3),
    }  # fmt: skip
    yield "moe_unpermute", "out", ["rows"], {
        "input": floats(4, 16), "rows": index([[3, 0], [-1, 2]]), "topk_weights": floats(2, 2),
        "out": floats(2, 16),
    }  # fmt: skip
    yield "grouped_linear", "out", ["offsets"], {
        "input": floats(5, 8), "weights": floats(2, 16, 8), "offsets": index([0, 2, 4]),
        "out": floats(5, 16),
    }  # fmt: skip
    lengths = {
        "cache_seqlens": index([5, 0]), "cache_batch_idx": index([1, 0]),
        "cache_leftpad": index([1, 0]), "block_table": index([[0, 3], [2, 1]]),
    }  # fmt: skip
    yield "flash_attn_with_kvcache", "k_cache", list(lengths), lengths | {
        "q": floats(2, 1, 2, 16), "k_cache": floats(4, 4, 1, 16), "v_cache": floats(4, 4, 1, 16),
        "k": floats(2, 1, 1, 16), "v": floats(2, 1, 1, 16), "out": floats(2, 1, 2, 16),
    }  # fmt: skip
    lengths = {
        "cu_seqlens_q": index([0, 1, 21]), "cu_seqlens_k": index([0, 3, 10]),
        "block_table": index([[0, 3], [2, 1]]),
    }  # fmt: skip
    yield "flash_attn_varlen_func", "out", list(lengths), lengths | {
        "q": floats(22, 1, 16), "k": floats(4, 4, 1, 16), "v": floats(4, 4, 1, 16),
        "max_seqlen_q": 20, "max_seqlen_k": 8, "out": floats(22, 1, 16),
    }  # fmt: skip
    settings = {
        "indices": index([1, 0] * 8), "top_k": index([2] * 16), "top_p": np.full(16, 0.9, "f4"),
    }  # fmt: skip
    yield "top_k_top_p_sampling_from_logits", "out", list(settings), settings | {
        "logits": floats(2, 500), "seed": 1, "out": index([0] * 16),
    }  # fmt: skip


@pytest.mark.parametrize("is_replayed", [False, True], ids=["direct", "replayed"])
@pytest.mark.parametrize(
    "operator, written, name, arguments",
    [
        pytest.param(operator, written, name, arguments, id=f"{operator}-{name}-{dtype}")
        for dtype in ("int32", "int64")
        for operator, written, names, arguments in calls(lambda x, dtype=dtype: np.array(x, dtype))
        for name in names
    ],
)
def test_each_index_is_read_once(tmp_path, operator, written, name, arguments, is_replayed):
    """One file is mapped twice, so the call's own writes land on its indices, unseen by it."""
    expected, given = (
        {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in arguments.items()}
        for _ in range(2)
    )
    indices, path = arguments[name], tmp_path / "memory"
    path.write_bytes(arguments[written].tobytes())
    for key in (written, name):
        given[key] = np.memmap(path, arguments[key].dtype, "r+", shape=arguments[key].shape)
    given[name] = np.flip(given[name])  # the last to be used is the first to be overwritten
    given[name][...] = indices
    expected[written] = np.array(given[written])

    function = getattr(hotops, operator)
    if is_replayed:
        with hotops.record() as graph:
            function(**given)
        given[written][...] = expected[written]
        graph.replay()
    else:
        function(**given)
    function(**expected)
    assert not np.array_equal(given.pop(name), indices)
    for key, value in given.items():
        np.testing.assert_array_equal(value, expected[key], err_msg=key)


@pytest.mark.parametrize("top_k, top_p", [(1, 1.0), (2000, 0.5), (0, 0.5)])
def test_logits_that_another_thread_changes_give_tokens_or_an_error(top_k, top_p):
    rising = np.linspace(0, 3, 50_000, dtype=np.float32)
    logits, is_done = rising[None].copy(), threading.Event()
    states = [*[-rising, rising, rising * 100, rising - 1] * 20, np.nan, -np.inf]

    def change():
        while not is_done.is_set():
            for values in states:
                logits[0] = values

    changer = threading.Thread(target=change)
    changer.start()
    try:
        for seed in range(30):
            with suppress(ValueError):
                rows = np.zeros(16, np.int32)
                tokens = hotops.top_k_top_p_sampling_from_logits(
                    logits, top_k, top_p, rows, seed=seed
                )
                assert tokens.min() >= 0 and tokens.max() < len(rising)
    finally:
        is_done.set()
        changer.join()
