"""Batching, chunking, paging and the generation loop, on a small random model."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from hotops.llama import Model, Tokenizer, _folder_tokenizer
from support import assert_same_bits, to_torch
from support.emulator import loaded_emulator
from support.llama_models import (
    CONTEXT,
    EOS,
    TURN,
    VOCAB,
    assert_within_rounding,
    columns,
    edit_json,
    load_reference,
    random_tokens,
    reference_logits,
)

PROMPTS = [random_tokens(length, seed=length) for length in (70, 1, 33)]


@pytest.fixture(scope="module")
def reference(tiny):
    return load_reference(tiny)


@pytest.fixture(scope="module")
def model(tiny, device):
    return Model(tiny, device=device, max_batch=4, cache_tokens=1024)


def generated(model, prompts, max_tokens, **options):
    return columns(model.generate(prompts, max_tokens, **{"stop_tokens": ()} | options))


@settings(max_examples=6 if loaded_emulator() else 25)
@given(
    lengths=st.lists(st.sampled_from([1, 2, 17, 62, 63, 64, 65, 127, 150]), min_size=1, max_size=5),
    chunk=st.sampled_from([1, 7, 64, 100, 512]),
    data=st.data(),
)
def test_each_sequence_of_a_batch_gets_its_own_logits(
    tiny, reference, device, lengths, chunk, data
):
    model = Model(tiny, device=device, chunk_tokens=chunk, max_batch=5, cache_tokens=1024)
    model.prefill([random_tokens(200, seed=1)] * 3)  # leaves stale pages behind
    sequences = [random_tokens(length, seed) for seed, length in enumerate(lengths)]
    rows = [[row] for row in to_torch(model.prefill(sequences))]
    for _ in range(4):
        tokens = [data.draw(st.integers(0, VOCAB - 1) | st.none()) for _ in sequences]
        for index, row in enumerate(to_torch(model.decode(tokens))):
            if tokens[index] is not None:
                sequences[index].append(tokens[index])
                rows[index].append(row)
    for sequence, found in zip(sequences, rows, strict=True):
        expected = reference_logits(reference, sequence, len(found))
        assert_within_rounding(torch.stack(found), expected)


def test_greedy_batch_gives_transformers_tokens(model, reference):
    for prompt, tokens in zip(PROMPTS, generated(model, PROMPTS, 64), strict=True):
        assert tokens == reference_logits(reference, prompt + tokens[:-1], 64).argmax(-1).tolist()


@pytest.mark.cpu_only("the threads are the CPU's")
def test_same_bits_on_any_number_of_threads(model):
    results = []
    for threads in (1, 3):
        hotops.set_num_threads(threads)
        model.prefill([random_tokens(CONTEXT - 1), *PROMPTS])
        results.append(to_torch(model.decode([1, 2, 3, 4])))
    assert_same_bits(*results)


@pytest.mark.parametrize(
    ("lengths", "dtype", "samples"),
    [
        ([5], "float32", True),
        ([5], "bfloat16", False),
        ([5, 64, 200], "float32", False),
        ([200, 5], "bfloat16", True),
    ],
    ids=str,
)
@pytest.mark.shared_code("no back end has a say in a key")
def test_no_cache_miss_after_the_first_decoded_token(tiny, device, lengths, dtype, samples):
    """The sequences cross pages, and in a batch they reach the context's end one by one."""
    sampling = {"temperature": 0.8, "top_k": 40, "top_p": 0.9} if samples else {}
    model = Model(tiny, device=device, dtype=dtype)
    hotops.clear_cache()
    steps = model.generate(list(map(random_tokens, lengths)), 999, stop_tokens=(), **sampling)
    next(steps), next(steps)
    before = hotops.cache_info()
    assert len(list(steps)) == CONTEXT - 5 - 1
    assert hotops.cache_info().misses == before.misses
    assert hotops.cache_info().table_hits > before.table_hits


def test_decoding_allocates_no_tensor(model, monkeypatch):
    steps = model.generate(PROMPTS, 80, stop_tokens=())
    next(steps)
    monkeypatch.delattr(hotops, "empty")
    assert len(list(steps)) == 79


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
def test_any_of_several_eos_tokens_ends_its_own_sequence(model, editable, device, file):
    endless = generated(model, PROMPTS, 20)
    eos = [endless[0][9], endless[1][4]]
    (editable / "generation_config.json").unlink()
    edit_json(editable / file, eos_token_id=eos)
    expected = [
        tokens[: min([tokens.index(token) + 1 for token in eos if token in tokens], default=20)]
        for tokens in endless
    ]
    assert len(set(map(len, expected))) > 1
    assert columns(Model(editable, device=device).generate(PROMPTS, 20)) == expected


def test_one_eos_token(model):
    assert model.config.eos_tokens == (EOS,)


def test_the_tokenizers_end_token_ends_a_sequence_too(editable):
    edit_json(editable / "generation_config.json", eos_token_id=[EOS, VOCAB])
    edit_json(editable / "tokenizer_config.json", eos_token="<turn>")
    assert Model(editable).config.eos_tokens == (EOS, TURN)
    (editable / "tokenizer.json").unlink()
    assert Model(editable).config.eos_tokens == (EOS,)


def test_a_tokenizer_in_use_is_not_loaded_again_unless_its_files_change(editable, monkeypatch):
    edit_json(editable / "tokenizer_config.json", eos_token="<turn>")
    tokenizer = Tokenizer(editable)
    with monkeypatch.context() as patch:
        patch.delattr(_folder_tokenizer, "_load")
        assert Model(editable).config.eos_tokens == (EOS, *tokenizer.eos_tokens) == (EOS, TURN)
    edit_json(editable / "tokenizer_config.json", eos_token="</s>")
    assert Model(editable).config.eos_tokens == (EOS,)


def test_generation_ends_with_the_context(model):
    prompts = [random_tokens(CONTEXT), random_tokens(CONTEXT - 3), [7]]
    assert list(map(len, generated(model, prompts, 6))) == [1, 4, 6]
    assert list(map(len, generated(model, prompts[:2], -1))) == [1, 4]


def test_sampling_follows_the_seed(model):
    def sample(seed):
        return generated(model, [[7], [7]], 30, temperature=2.0, seed=seed)

    first = sample(1)
    assert first == sample(1) != sample(2)
    assert first[0] != first[1]
    assert sample(None) != sample(None)


@pytest.mark.parametrize(
    "options",
    [{"temperature": 5, "top_k": 1}, {"temperature": 5, "top_p": 1e-6}, {"temperature": 1e-40}],
    ids=str,
)
def test_narrowest_sampling_is_greedy(model, options):
    assert generated(model, PROMPTS, 12, **options) == generated(model, PROMPTS, 12)


@pytest.mark.parametrize("options", [{}, {"top_k": 40}, {"top_p": 0.9}], ids=str)
def test_a_sampling_option_alone_samples_at_temperature_1(model, options):
    greedy = generated(model, PROMPTS, 12)
    seeded = generated(model, PROMPTS, 12, seed=1, **options)
    assert seeded == generated(model, PROMPTS, 12, seed=1, temperature=1, **options) != greedy
    assert generated(model, PROMPTS, 12, **options or {"seed": -1}) not in (greedy, seeded)
    assert generated(model, PROMPTS, 12, seed=1, temperature=0, **options) == greedy


@pytest.mark.parametrize("top_k", [0, -1, np.int64(VOCAB), 2**70])
def test_top_k_that_cuts_nothing(model, top_k):
    uncut = generated(model, PROMPTS, 8, seed=1)
    assert generated(model, PROMPTS, 8, seed=1, top_k=top_k) == uncut


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("stop_tokens", ["</s>"], TypeError),
        ("stop_tokens", "", TypeError),
        ("stop_tokens", b"\n", TypeError),
        ("stop_tokens", [[1, 2]], TypeError),
        ("stop_tokens", [None], TypeError),
        ("stop_tokens", 2, TypeError),
        ("stop_tokens", [VOCAB], ValueError),
        ("top_k", 0.9, TypeError),
        ("seed", 1.5, TypeError),
        ("top_p", "0.9", TypeError),
    ],
    ids=str,
)
def test_options_that_could_have_no_effect(model, name, value, error):
    with pytest.raises(error, match=f"'{name}'"):
        model.generate([[1]], temperature=0, **{name: value})


def test_stop_tokens_may_be_a_tensor(model):
    (endless,) = generated(model, [[7]], 8)
    assert generated(model, [[7]], 8, stop_tokens=torch.tensor(endless[:1])) == [endless[:1]]


def test_each_step_draws_afresh(model):
    """At this temperature every token is as likely as any other, whatever the logits."""
    (tokens,) = generated(model, [[7]], 100, temperature=1e6, seed=3)
    assert len(set(tokens)) > 60


@pytest.mark.own_kernels("thousands of composed prefills take minutes under emulation")
def test_temperature_divides_the_logits(tiny, reference, device):
    draws = 2000
    model = Model(tiny, device=device, max_batch=draws, cache_tokens=64 * draws)
    tokens = next(model.generate([[7]] * draws, temperature=0.5, seed=0))
    chance, likeliest = (reference_logits(reference, [7], 1)[0] / 0.5).softmax(-1).max(-1)
    deviation = (draws * chance * (1 - chance)).sqrt()
    assert abs(tokens.count(likeliest) - draws * chance) < 4 * deviation


def test_prompts_may_be_numpy_arrays(model):
    assert generated(model, np.array([[3, 4], [5, 6]]), 3) == generated(model, [[3, 4], [5, 6]], 3)


@pytest.mark.parametrize(
    ("prompts", "error", "message"),
    [
        ([[1], [1] * (CONTEXT + 1)], ValueError, "prompt 1 .* 301 tokens.* context length of 300"),
        ([[1], []], ValueError, "prompt 1 is empty"),
        ([], ValueError, "0 prompts"),
        ([[1]] * 5, ValueError, "5 prompts.*max_batch"),
        ([[1] * CONTEXT] * 4, ValueError, "1280 tokens.*cache_tokens.*1024"),
        ([[VOCAB]], ValueError, "token 260 is outside"),
        ([[-1]], ValueError, "token -1 is outside"),
        ([1, 2], TypeError, "list of lists"),
        (["text"], TypeError, "list of lists"),
        ([[1.5]], TypeError, "list of lists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_prompts_leave_the_batch_as_it_was(model, reference, prompts, error, message):
    model.prefill([[1, 2]])
    for method in (model.prefill, model.generate):
        with pytest.raises(error, match=message):
            method(prompts)
    assert_within_rounding(to_torch(model.decode([3])), reference_logits(reference, [1, 2, 3], 1))


def test_bad_decode_steps(tiny, device):
    model = Model(tiny, device=device, cache_tokens=6 * 64)
    with pytest.raises(ValueError, match="prefill began 0"):
        model.decode([1])
    model.prefill([[1] * CONTEXT, [1] * 64])
    for tokens, message in [
        ([1], "1 tokens.*2 prompts"),
        ([1, None], "prompt 0 .* context length"),
        ([None, 1], "cache_tokens"),
        ([None, VOCAB], "outside the vocabulary"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.decode(tokens)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_tokens", 0),
        ("temperature", -1),
        ("temperature", float("nan")),
        ("top_k", -2),
        ("top_p", 0),
        ("top_p", 1.5),
        ("seed", -2),
        ("seed", 2**64),
    ],
)
def test_bad_generation_options(model, name, value):
    with pytest.raises(ValueError, match=f"'{name}' is {value}"):
        model.generate([[1]], **{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dtype", "int8"),
        ("quantize", "q4_k"),
        ("max_batch", 0),
        ("cache_tokens", 0),
        ("chunk_tokens", -1),
    ],
)
def test_bad_model_options(tiny, name, value):
    with pytest.raises(ValueError, match=f"'{name}' is {value!r}"):
        Model(tiny, **{name: value})


def test_a_generation_cannot_outlive_its_batch(model):
    first, second = model.generate([[1]], stop_tokens=()), model.generate([[2]], stop_tokens=())
    next(first), next(second)
    with pytest.raises(RuntimeError, match="mid-generation"):
        next(first)
