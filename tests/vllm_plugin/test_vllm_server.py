"""`python -m hotops serve`, through the `openai` client."""

import asyncio
import json
import math
import os
import random
import time
from pathlib import Path

import openai
import pytest
import torch
import transformers

from support.checkpoints import SMALL_MODEL
from support.llama_models import random_tokens, reference_logits, write_model
from support.serving import serving, small_reference

# The client says so of completions, which vLLM serves.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
COUNTING = "one, two, three, four,"


@pytest.fixture(scope="module")
def reference():
    return small_reference()


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)


class TestChatServer:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, users_environment):
        with serving(SMALL_MODEL, "--dtype=float32", environment=users_environment) as server:
            yield server

    @pytest.fixture
    def chat(self, server):
        defaults = {"model": SMALL_MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 12}
        return lambda **options: server.client.chat.completions.create(**defaults | options)

    @pytest.fixture
    def complete(self, server):
        defaults = {"model": SMALL_MODEL, "prompt": COUNTING, "temperature": 0, "max_tokens": 8}
        return lambda **options: server.client.completions.create(**defaults | options).choices[0]

    def test_chat(self, server, chat):
        with server.counting() as calls:
            reply = chat()
        assert reply.choices[0].message.content.startswith("The capital of France is Paris")
        steps = reply.usage.completion_tokens
        assert calls["top_k_top_p_sampling_from_logits"] == steps
        assert (calls["flash_attn_varlen_func"], calls["linear"]) == (30 * steps, 121 * steps)

    def test_streaming(self, chat):
        pieces = [chunk.choices[0].delta.content or "" for chunk in chat(stream=True)]
        assert len(pieces) > 2
        assert "".join(pieces) == chat().choices[0].message.content

    def test_stop_strings(self, complete):
        whole, stopped = complete(), complete(stop=["seven", "never said"])
        assert "seven" in whole.text
        assert (stopped.text, stopped.finish_reason) == (whole.text.partition("seven")[0], "stop")

    def test_logprobs(self, complete, reference, tokenizer):
        # The bias changes the token, and not what is reported of the model.
        found = complete(logprobs=3, max_tokens=1, logit_bias={"1000": 100}).logprobs
        expected = reference_logits(reference, tokenizer.encode(COUNTING), 1)[0].log_softmax(0)
        tokens = [1000, *expected.topk(3).indices.tolist()]
        assert found.tokens == [tokenizer.decode(1000)]
        listed = {tokenizer.decode(token): expected[token].item() for token in tokens}
        assert found.top_logprobs[0] == pytest.approx(listed, abs=1e-3)

    def test_seeds(self, server, complete):
        options = {"temperature": 1.5, "top_p": 0.95, "prompt": "Once"}
        first, again, other = (complete(seed=seed, **options).text for seed in (1, 1, 2))
        assert first == again != other
        options["prompt"] = ["Another prompt", "Once"]
        batch = server.client.completions.create(model=SMALL_MODEL, max_tokens=8, seed=1, **options)
        assert batch.choices[1].text == first

    @pytest.mark.parametrize("cut", [{"top_k": 1}, {"min_p": 1.0}, {"top_p": 1e-6}])
    def test_a_tight_cut_is_greedy(self, complete, cut):
        assert complete(temperature=2, extra_body=cut).text == complete().text

    def test_penalties(self, server, complete, reference, tokenizer):
        extra = {"repetition_penalty": 1.3, "return_token_ids": True}
        with server.counting() as calls:
            reply = complete(frequency_penalty=1.5, presence_penalty=0.7, extra_body=extra)
        assert calls["apply_penalties"] == len(reply.token_ids)
        assert reply.text != complete().text
        prompt, tokens = tokenizer.encode(COUNTING), reply.token_ids
        for step, logits in enumerate(
            reference_logits(reference, prompt + tokens[:-1], len(tokens))
        ):
            seen = prompt + tokens[:step]
            logits[seen] = torch.where(logits[seen] > 0, logits[seen] / 1.3, logits[seen] * 1.3)
            counts = torch.tensor(tokens[:step]).long().bincount(minlength=len(logits))
            assert (logits - 1.5 * counts - 0.7 * (counts > 0)).argmax() == tokens[step]

    def test_allowed_tokens_and_min_tokens(self, complete, tokenizer):
        end = tokenizer.eos_token_id
        extra = {"allowed_token_ids": [end, 1000], "min_tokens": 3, "return_token_ids": True}
        reply = complete(logit_bias={str(end): 100}, extra_body=extra)
        assert reply.token_ids == [1000, 1000, 1000, end]

    def test_json_schema(self, chat):
        schema = {
            "type": "object",
            "properties": {"city": {"enum": ["Paris", "Rome"]}, "is_large": {"type": "boolean"}},
            "required": ["city", "is_large"],
            "additionalProperties": False,
        }
        format = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
        found = json.loads(chat(response_format=format, max_tokens=60).choices[0].message.content)
        assert found.keys() == {"city", "is_large"}
        assert (found["city"], type(found["is_large"])) == ("Paris", bool)

    def test_a_cancelled_request_stops(self, server, chat):
        with server.counting() as calls:
            with chat(stream=True, max_tokens=4000, extra_body={"ignore_eos": True}) as stream:
                next(stream), next(stream)
            assert chat(max_tokens=4).usage.completion_tokens == 4
            while server.metric("num_requests_running"):
                time.sleep(0.1)
        assert calls["top_k_top_p_sampling_from_logits"] < 1000

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"prompt": "word " * 9000}, "maximum context length"),
            ({"prompt": [49152]}, "out of vocabulary"),
            ({"logit_bias": dict.fromkeys(map(str, range(1025)), 1)}, "at most 1024"),
            ({"extra_body": {"allowed_token_ids": list(range(1025))}}, "at most 1024"),
            ({"extra_body": {"stop_token_ids": list(range(200)), "min_tokens": 1}}, "at most 128"),
        ],
    )
    def test_a_bad_request_gets_400_and_the_server_goes_on(self, complete, options, message):
        with pytest.raises(openai.BadRequestError, match=message):
            complete(**options)
        assert complete(max_tokens=1).text == " five"

    def test_a_request_with_no_token_left_fails_alone(self, complete, tokenizer):
        extra = {"allowed_token_ids": [tokenizer.eos_token_id], "min_tokens": 2}
        with pytest.raises(openai.InternalServerError, match="no token to draw"):
            complete(temperature=0.5, extra_body=extra)
        assert complete(max_tokens=1).text == " five"

    def test_defaults_are_safe(self, server):
        assert server.assert_on_loopback() >= 1
        assert not Path(os.environ["VLLM_CONFIG_ROOT"], "usage_stats.json").exists()
        assert max(process.memory_info().rss for process in server.processes()) < 3 * 2**30


def test_embeddings():
    texts = ["A cat sleeps on the mat.", "Stocks fell sharply on Monday, and bonds rose.", "Hi"]
    with serving(EMBEDDER, "--dtype=float32") as server, server.counting() as calls:
        found = server.client.embeddings.create(model=EMBEDDER, input=texts)
    tokenizer = transformers.AutoTokenizer.from_pretrained(EMBEDDER)
    reference = transformers.AutoModel.from_pretrained(EMBEDDER)
    for text, item in zip(texts, found.data, strict=True):
        mean = reference(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        expected = (mean / mean.norm()).detach()
        torch.testing.assert_close(torch.tensor(item.embedding), expected, rtol=0, atol=1e-5)
    layers = calls["flash_attn_varlen_func"]
    assert (calls["linear"], calls["gelu"]) == (4 * layers, layers)
    assert calls["layer_norm"] > 2 * layers >= 12


def test_two_ranks_stay_on_loopback(tmp_path):
    folder = write_model(tmp_path)
    with serving(folder, "--tensor-parallel-size=2") as server:
        reply = server.client.completions.create(model=str(folder), prompt=[1, 2], max_tokens=1)
        assert reply.usage.completion_tokens == 1
        assert server.assert_on_loopback() >= 3  # the API's, and gloo's for each rank


def test_2000_requests_lose_none_and_keep_memory(tmp_path):
    folder, choose = write_model(tmp_path), random.Random(0)

    async def send(url, count):
        client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

        async def one_after_another(share):
            for _ in range(share):
                length, most = math.ceil(250 ** choose.random()), choose.randint(1, 12)
                reply = await client.completions.create(
                    model=str(folder),
                    prompt=random_tokens(length, choose.randrange(500)),
                    max_tokens=most,
                    temperature=choose.choice([0, 1]),
                    extra_body={"ignore_eos": True},
                )
                assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (length, most)

        async with client:
            await asyncio.gather(*(one_after_another(count // 20) for _ in range(20)))

    with serving(folder, "--disable-uvicorn-access-log") as server:
        asyncio.run(send(server.url, 200))
        before = [process.memory_info().rss for process in server.processes()]
        asyncio.run(send(server.url, 1800))
        after = [process.memory_info().rss for process in server.processes()]
        assert server.metric("request_success_total") == 2000
    assert all(late < 1.05 * early for early, late in zip(before, after, strict=True))
