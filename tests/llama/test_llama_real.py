"""A real checkpoint against transformers."""

import pytest
import torch
import transformers

import hotops
from hotops.llama import Model, Tokenizer
from support import to_torch
from support.llama_models import (
    assert_within_rounding,
    columns,
    load_reference,
    reference_logits,
    rms_error,
    stepwise_logits,
)

pytestmark = pytest.mark.not_emulated("a real model is too slow there")
MESSAGES = [{"role": "user", "content": "Tell me a long story about a lighthouse keeper."}]
COMPARED = 16  # positions


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    return Tokenizer(checkpoint)


@pytest.fixture(scope="module")
def model(checkpoint, device):
    return Model(checkpoint, device=device, dtype="float32", cache_tokens=1024, chunk_tokens=48)


@pytest.fixture(scope="module")
def story(checkpoint, tokenizer):
    """A prompt, float32 transformers' 64 greedy tokens, and its logits after the last few."""
    prompt = tokenizer.encode_chat(MESSAGES)
    reference = load_reference(checkpoint)
    whole = reference.generate(torch.tensor([prompt]), max_new_tokens=64, do_sample=False)
    tokens = whole[0].tolist()
    return prompt, tokens[len(prompt) :], reference_logits(reference, tokens, COMPARED)


@pytest.fixture(scope="module")
def transformers_bfloat16(checkpoint, story):
    prompt, reply, _ = story
    return reference_logits(load_reference(checkpoint, torch.bfloat16), prompt + reply, COMPARED)


def test_tokens_are_those_of_transformers(checkpoint, tokenizer):
    theirs = transformers.AutoTokenizer.from_pretrained(checkpoint)
    chat = theirs.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=True)
    assert tokenizer.encode_chat(MESSAGES) == chat["input_ids"]
    text = " Grüße aus 東京 🙂\n\tx = 1"
    assert tokenizer.encode(text) == theirs.encode(text)
    assert "".join(tokenizer.stream(tokenizer.encode(text))) == text


def test_greedy_decoding_gives_the_same_64_tokens_without_a_miss(model, story):
    prompt, reply, _ = story
    steps = model.generate([prompt], 64)
    first = [next(steps), next(steps)]
    misses = hotops.cache_info().misses
    assert columns([*first, *steps]) == [reply]
    assert len(reply) == 64
    assert hotops.cache_info().misses == misses


def test_float32_logits_differ_only_by_rounding(model, story):
    prompt, reply, exact = story
    assert_within_rounding(stepwise_logits(model, prompt + reply, COMPARED), exact)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_logits_are_as_close_as_transformers_bfloat16(
    checkpoint, device, story, transformers_bfloat16, dtype
):
    prompt, reply, exact = story
    model = Model(checkpoint, device=device, dtype=dtype, cache_tokens=256)
    logits = stepwise_logits(model, prompt + reply, COMPARED)
    assert rms_error(logits, exact) <= rms_error(transformers_bfloat16, exact)


def test_a_batch_gives_each_prompt_the_logits_it_gets_alone(model, tokenizer, story):
    prompt, reply, _ = story
    sequences = [tokenizer.encode("Hello there, my"), prompt + reply[:25], reply[:20]]
    alone = torch.stack([stepwise_logits(model, tokens, 3) for tokens in sequences])
    steps = [to_torch(model.prefill([tokens[:-2] for tokens in sequences]))]
    steps += [to_torch(model.decode([s[at] for s in sequences])) for at in (-2, -1)]
    assert_within_rounding(torch.stack(steps, dim=1), alone)
