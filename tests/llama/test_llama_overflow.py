"""A number beyond the range of its type is an error that names the cause, and never a token."""

from functools import partial

import numpy as np
import pytest
import torch

from hotops.llama import Model
from hotops.llama._loading import find_overflow
from support import to_numpy, to_torch
from support.gguf_models import write_gguf
from support.llama_models import (
    BLOCK_SIZES,
    assert_refused,
    assert_within_rounding,
    edit_tensors,
    write_model,
)

UP = "model.layers.0.mlp.up_proj.weight"


def set_value(folder, name, index, value):
    edit_tensors(folder, lambda tensors: tensors[name].__setitem__(index, value))


@pytest.mark.parametrize("sampling", [{}, {"top_k": 5}], ids=["greedy", "sampled"])
def test_activations_beyond_float16(editable, device, sampling):
    def enlarge(tensors):
        for name in UP, UP.replace("up_", "gate_"):
            tensors[name] *= 300

    edit_tensors(editable, enlarge)
    load = partial(Model, editable, device=device, cache_tokens=64)
    with pytest.raises(RuntimeError, match=r"prompt 0 are not finite.*float16.*'bfloat16'"):
        next(load(dtype="float16").generate([[1, 2, 3]], **sampling))
    assert len(list(load(dtype="bfloat16").generate([[1, 2, 3]], 2, stop_tokens=()))) == 2


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_one_logit_that_is_not_finite(editable, device, value):
    set_value(editable, "lm_head.weight", (-1, 0), value)
    with pytest.raises(RuntimeError, match="not finite: a weight is NaN or infinite"):
        Model(editable, device=device, cache_tokens=64).prefill([[1]])


def test_a_step_that_goes_bad_does_not_count(tiny, editable, device):
    """Token 0 is also what a row of padding computes."""
    set_value(editable, "model.embed_tokens.weight", 0, torch.nan)
    model, clean = (Model(f, device=device, cache_tokens=128) for f in (editable, tiny))
    model.prefill([[1], [2]])
    for _ in range(2):  # as the step is recorded, and as it is replayed
        with pytest.raises(RuntimeError, match="prompt 1 are not finite"):
            model.decode([3, 0])
    assert to_torch(model.decode([4, None]))[0].isfinite().all()
    expected = to_torch(clean.prefill([[1, 4, 5], [2, 6]]))
    assert_within_rounding(to_torch(model.decode([5, 6])), expected)


def test_generation_that_goes_bad_later(tiny, editable, device):
    tokens = [token for (token,) in Model(tiny).generate([[7]], 3, stop_tokens=())]
    assert tokens[2] not in [7, *tokens[:2]]
    set_value(editable, "model.embed_tokens.weight", tokens[2], torch.inf)
    steps = Model(editable, device=device, cache_tokens=64).generate([[7]], stop_tokens=())
    assert [next(steps)[0] for _ in tokens] == tokens
    with pytest.raises(RuntimeError, match="not finite"):
        next(steps)


@pytest.mark.parametrize(
    ("name", "value", "options", "format"),
    [
        (UP, -7e4, {"dtype": "float16"}, "float16"),
        (UP.replace("weight", "bias"), 7e4, {"dtype": "float16"}, "float16"),
        (UP, 3.4e38, {"dtype": "bfloat16"}, "bfloat16"),
        (UP, 6e5, {"quantize": "q4_0"}, "q4_0"),
        ("lm_head.weight", 9e6, {"quantize": "q4_0"}, "q8_0"),
    ],
)
def test_weight_that_its_new_type_cannot_hold(tmp_path, name, value, options, format):
    set_value(write_model(tmp_path, **BLOCK_SIZES, mlp_bias=True), name, -1, value)
    load = partial(Model, **options)
    assert_refused(tmp_path, f"cannot make {format}", name, "magnitude", load=load)
    write_gguf(tmp_path, tmp_path / "model.gguf")
    assert_refused(tmp_path / "model.gguf", f"cannot make {format}", "magnitude", load=load)
    Model(tmp_path)


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("format", "near"), [("float16", 65520), ("bfloat16", 3.3961775e38)])
def test_refused_weights_are_those_that_would_overflow(stored, format, near):
    middle = torch.tensor(min(near, torch.finfo(stored).max), dtype=stored)
    bits = middle.view(torch.int32 if stored == torch.float32 else torch.int16)
    for step in range(-3, 4):
        row = torch.zeros(32, dtype=stored)
        row[5] = -(bits + step).view(stored)
        kept = row.to(getattr(torch, format))
        overflows = bool(row.isfinite().all() and not kept.isfinite().all())
        row[:2] = torch.tensor([np.nan, np.inf])  # which must hide no finite value
        assert (find_overflow(to_numpy(row), format) is not None) == overflows, row[5]
