"""YaRN, LongRoPE, and a prompt that goes on from what the cache holds."""

import pytest
import torch

import hotops
from hotops.llama import Model
from support import to_torch
from support.gguf_models import write_gguf
from support.llama_models import (
    LONG_ROPE,
    YARN,
    assert_within_rounding,
    load_reference,
    random_tokens,
    reference_logits,
    stepwise_logits,
    write_model,
)

TOKENS = random_tokens(140)
SHORT = 70  # the original context, which is not the end of a page


@pytest.fixture(scope="module")
def long_rope(tmp_path_factory):
    rotary = LONG_ROPE | {"original_max_position_embeddings": SHORT}
    folder = write_model(tmp_path_factory.mktemp("long"), rope_parameters=rotary)
    return folder, load_reference(folder)


@pytest.fixture
def embedded(monkeypatch):
    """How many tokens each forward pass has had, but for those that were replayed."""
    counts, unpack = [], hotops.unpack_rows
    monkeypatch.setattr(hotops, "unpack_rows", lambda t, *a: counts.append(len(t)) or unpack(t, *a))
    return counts


def assert_last(logits, reference, *sequences):
    expected = torch.cat([reference_logits(reference, tokens, 1) for tokens in sequences])
    assert_within_rounding(to_torch(logits), expected)


@pytest.mark.parametrize(
    ("rotary", "is_in_gguf"),
    [
        (YARN, True),
        (YARN | {"truncate": False, "beta_fast": 3.0, "beta_slow": 0.5}, True),
        (YARN | {"attention_factor": 1.1}, True),
        (YARN | {"mscale": 0.7, "mscale_all_dim": 0.2}, False),
        (LONG_ROPE, True),
        (LONG_ROPE | {"factor": 2.0}, True),
        (LONG_ROPE | {"attention_factor": 0.9}, True),
    ],
    ids=lambda value: " ".join(list(value)[3:]) if isinstance(value, dict) else "",
)
def test_scalings(tmp_path, rotary, is_in_gguf):
    folder, path = write_model(tmp_path, rope_parameters=rotary), tmp_path / "model.gguf"
    expected = reference_logits(write_gguf(folder, path), TOKENS, 3)
    for model in [folder, path][: 1 + is_in_gguf]:
        assert_within_rounding(stepwise_logits(Model(model, chunk_tokens=50), TOKENS, 3), expected)


def test_yarn_lengthens_a_context_that_was_left_as_it_was(tmp_path):
    folder = write_model(tmp_path, rope_parameters=YARN, max_position_embeddings=32)
    expected = reference_logits(write_gguf(folder, path := tmp_path / "m.gguf"), TOKENS, 2)
    for model in Model(folder), Model(path):
        assert model.config.context_length == 300
        assert_within_rounding(stepwise_logits(model, TOKENS, 2), expected)


def test_each_sequence_of_a_batch_takes_its_own_factors(long_rope, device):
    folder, reference = long_rope
    model = Model(folder, device=device, chunk_tokens=50, cache_tokens=7 * 64)
    sequences = [random_tokens(length, seed=length) for length in (SHORT - 2, 3, SHORT + 1, SHORT)]
    assert_last(model.prefill(sequences), reference, *sequences)
    for step in range(4):
        tokens = [step, step + 10, step + 20, None if step == 0 else step + 30]
        for sequence, token in zip(sequences, tokens, strict=True):
            sequence += [token] * (token is not None)
        count = 3 if step == 0 else 4
        assert_last(model.decode(tokens)[:count], reference, *sequences[:count])


def test_an_interrupt_while_a_sequence_is_computed_again(long_rope, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder, reference = long_rope
    model = Model(folder, chunk_tokens=50)
    for goes_on in True, False:
        model.prefill([TOKENS[:SHORT]])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(hotops, "copy", interrupt)  # after the first chunk
            model.decode([TOKENS[SHORT]])
        assert model.lengths == (SHORT,)
        if goes_on:
            assert_last(model.decode([TOKENS[SHORT]]), reference, TOKENS[: SHORT + 1])
        else:
            assert_last(model.prefill([TOKENS[:60]], reuse_cache=True), reference, TOKENS[:60])


def test_a_prompt_reuses_the_start_that_the_cache_holds(tiny, device, embedded):
    model, reference = Model(tiny, device=device, cache_tokens=192), load_reference(tiny)
    model.prefill([TOKENS[:62]], reuse_cache=True)
    for token in TOKENS[62:66]:
        model.decode([token])
    for prompt, new in [
        (TOKENS, 140 - 66),
        (TOKENS, 1),
        (TOKENS[:64] + [256] * 3, 3),
        ([257, *TOKENS[1:9]], 9),
    ]:
        embedded.clear()
        assert_last(model.prefill([prompt], reuse_cache=True), reference, prompt)
        assert (embedded, model.lengths) == ([new], (len(prompt),))


def test_what_is_not_reused(long_rope, embedded):
    folder, reference = long_rope
    model, short, long = Model(folder), TOKENS[:SHORT], TOKENS[: SHORT + 1]
    for before, prompts, reuse in [
        ([short], [short], False),
        ([[5], short], [short], True),
        ([short], [short, [5]], True),
        ([short], [long], True),
        ([long], [short], True),
    ]:
        model.prefill(before)
        embedded.clear()
        assert_last(model.prefill(prompts, reuse_cache=reuse), reference, *prompts)
        assert embedded == [sum(map(len, prompts))]
