"""Decoding replays a recorded step, which gives the bits of calling the operators one by one."""

import pytest

import hotops
from hotops.llama import Model, _engine
from support import assert_same_bits, to_torch
from support.llama_models import BLOCK_SIZES, EXPERTS, random_tokens, write_model


class EagerStep:
    def __init__(self, run, add_up):
        self.replay = lambda: run(add_up)
        self.replay()


def decoded_logits(model):
    """The batches cross a page, outgrow the recorded bound on lengths, and come back."""
    found = []
    for lengths in [62, 3], [253], [5, 2]:
        model.prefill([random_tokens(length, seed=length) for length in lengths])
        for step in range(5):
            tokens = [step + 1, None if step == 2 else step + 9][: len(lengths)]
            found.append(to_torch(model.decode(tokens)))
    return found


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"model_type": "qwen3"}, {"dtype": "float16"}),
        (EXPERTS, {}),
        (BLOCK_SIZES, {"quantize": "q4_0"}),
    ],
    ids=["llama", "float16", "experts", "quantized"],
)
def test_replay_equals_eager(tmp_path, device, monkeypatch, settings, options):
    write_model(tmp_path, **settings)
    replayed = decoded_logits(Model(tmp_path, device=device, cache_tokens=512, **options))
    monkeypatch.setattr(_engine, "RecordedStep", EagerStep)
    eager = decoded_logits(Model(tmp_path, device=device, cache_tokens=512, **options))
    for found, expected in zip(replayed, eager, strict=True):
        assert_same_bits(found, expected)


def test_a_decoded_token_calls_no_operator_of_a_layer(tiny, device, monkeypatch):
    steps = Model(tiny, device=device, cache_tokens=128).generate([[7]], 80, stop_tokens=())
    next(steps), next(steps)
    monkeypatch.delattr(hotops, "linear")
    assert len(list(steps)) == 78


def test_batch_sizes_beyond_those_that_are_kept(tiny):
    sizes = [*range(1, _engine._MOST_RECORDED_STEPS + 3), 1]
    model = Model(tiny, max_batch=max(sizes))
    runs = [list(model.generate([[7]] * size, 4, stop_tokens=())) for size in sizes]
    assert runs == [[step * size for step in runs[0]] for size in sizes]
    assert len(model._engine._recorded) == _engine._MOST_RECORDED_STEPS


def test_a_step_that_failed_is_not_replayed(tiny, monkeypatch):
    model = Model(tiny)
    expected = list(Model(tiny).generate([[7]], 5))
    model.prefill([[7]])
    with monkeypatch.context() as patch, pytest.raises(AttributeError, match="rms_norm"):
        patch.delattr(hotops, "rms_norm")
        model.decode([1])
    assert list(model.generate([[7]], 5)) == expected
