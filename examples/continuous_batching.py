"""Continuous batching over a paged KV cache, with SmolLM2-135M-Instruct and greedy decoding.

    python examples/continuous_batching.py "What is a tensor?" "Name a colour."

Each step packs pieces of prompts and single decoded tokens into one ragged batch. A request joins
as soon as the cache has pages for it, and returns them when it ends. It needs the `llm` extra.
"""

import json
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (lets safetensors read bfloat16 into NumPy)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

import hotops
from hotops.llama import Tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGE = 16  # tokens
Array = NDArray[Any]


@dataclass(eq=False)
class Request:
    tokens: list[int]  # the prompt, and then the reply so far
    max_length: int  # of both together
    cached: int = 0  # how many of the tokens have their keys and values in the cache
    pages: list[int] = field(default_factory=list)

    @property
    def pages_needed(self) -> int:
        return -(-self.max_length // PAGE)


class Model:
    """Packed bfloat16 weights, with float32 activations and cache."""

    def __init__(self, pages: int) -> None:
        self.config = config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
        stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
        self.weights: dict[str, Any] = {}
        while stored:  # each plain matrix is freed as soon as it is packed
            name, array = stored.popitem()
            weight = hotops.pack(array) if array.ndim == 2 else array
            self.weights[name.removeprefix("model.")] = weight
        self.pages, self.context = pages, min(pages * PAGE, config["max_position_embeddings"])
        self.head_size = size = config["hidden_size"] // config["num_attention_heads"]
        layers, kv_heads = config["num_hidden_layers"], config["num_key_value_heads"]
        self.cache = np.zeros((layers, 2, pages, PAGE, kv_heads, size), np.float32)
        frequencies = config["rope_theta"] ** (-np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(self.context), frequencies)
        self.cos_sin = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)

    def linear(self, x: Array, name: str, **options: Any) -> Any:
        return hotops.linear(x, self.weights[f"{name}.weight"], **options)

    def norm(self, x: Array, name: str) -> Any:
        return hotops.rms_norm(x, self.weights[f"{name}.weight"], self.config["rms_norm_eps"])

    def forward(self, batch: list[tuple[Request, range]]) -> Any:
        """Caches each request's tokens at these positions, and gives the logits after its last."""
        tokens = np.array([request.tokens[i] for request, span in batch for i in span])
        positions = np.array([i for _, span in batch for i in span])
        slots = np.array([r.pages[i // PAGE] * PAGE + i % PAGE for r, span in batch for i in span])
        queries, keys = [len(span) for _, span in batch], [span.stop for _, span in batch]
        query_starts, key_starts = np.cumsum([0, *queries]), np.cumsum([0, *keys])
        table = np.zeros((len(batch), self.pages), np.int32)
        for row, (request, _) in zip(table, batch, strict=True):
            row[: len(request.pages)] = request.pages

        x = np.empty((len(tokens), self.config["hidden_size"]), np.float32)
        hotops.unpack_rows(tokens, self.weights["embed_tokens.weight"], out=x)
        for index, (k_cache, v_cache) in enumerate(self.cache):
            layer, heads = f"layers.{index}", (len(tokens), -1, self.head_size)
            h = self.norm(x, f"{layer}.input_layernorm")
            q, k, v = (self.linear(h, f"{layer}.self_attn.{n}_proj").reshape(heads) for n in "qkv")
            hotops.rotary_embedding(positions, q, k, self.cos_sin, self.head_size, is_neox=True)
            hotops.reshape_and_cache_flash(
                k, v, slots, kv_cache_dtype="auto", key_cache=k_cache, value_cache=v_cache
            )
            h = hotops.flash_attn_varlen_func(
                q,
                k_cache,
                v_cache,
                query_starts,
                key_starts,
                block_table=table,
                max_seqlen_q=max(queries),
                max_seqlen_k=max(keys),
                causal=True,
            )
            self.linear(h.reshape(x.shape), f"{layer}.self_attn.o_proj", residual=x, out=x)

            h = self.norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (self.linear(h, f"{layer}.mlp.{n}_proj") for n in ("gate", "up"))
            h = hotops.mul(hotops.silu(gate), up)
            self.linear(h, f"{layer}.mlp.down_proj", residual=x, out=x)
        return self.linear(self.norm(x[query_starts[1:] - 1], "norm"), "embed_tokens")


class Engine:
    """First come, first served. A request reserves all its pages, so none is ever preempted."""

    def __init__(self, model: Model, step_tokens: int) -> None:
        self.model, self.step_tokens = model, step_tokens
        self.free_pages = list(range(model.pages))
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []

    def submit(self, prompt: list[int], max_tokens: int) -> Request:
        """Queues a request, before the first step or between any two."""
        request = Request(list(prompt), len(prompt) + max_tokens)
        if not 0 < len(prompt) < request.max_length <= self.model.context:
            raise ValueError(
                f"a prompt of {len(prompt)} tokens and a reply of {max_tokens}: "
                f"expected at least 1 of each, and at most {self.model.context} in all"
            )
        self.waiting.append(request)
        return request

    def step(self) -> None:
        while self.waiting and self.waiting[0].pages_needed <= len(self.free_pages):
            request = self.waiting.popleft()
            request.pages = [self.free_pages.pop() for _ in range(request.pages_needed)]
            self.running.append(request)

        # The oldest go first, so a long new prompt is cut up rather than stalling their replies.
        batch, room = [], self.step_tokens
        for request in self.running:
            if count := min(len(request.tokens) - request.cached, room):
                batch.append((request, range(request.cached, request.cached + count)))
                room -= count
        if not batch:
            return

        chosen = hotops.argmax(self.model.forward(batch), dim=-1).tolist()
        for (request, span), token in zip(batch, chosen, strict=True):
            request.cached = span.stop
            if request.cached < len(request.tokens):
                continue  # more of its prompt is to come
            request.tokens.append(token)
            is_full = len(request.tokens) == request.max_length
            if is_full or token == self.model.config["eos_token_id"]:
                self.running.remove(request)
                self.free_pages += request.pages


def main(questions: list[str]) -> None:
    tokenizer, engine = Tokenizer(MODEL), Engine(Model(pages=64), step_tokens=128)
    prompts = [tokenizer.encode_chat([{"role": "user", "content": text}]) for text in questions]
    requests = [engine.submit(prompt, max_tokens=48) for prompt in prompts]
    while engine.waiting or engine.running:
        engine.step()
    for question, prompt, request in zip(questions, prompts, requests, strict=True):
        print(f"> {question}\n{tokenizer.decode(request.tokens[len(prompt) :])}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["What is a tensor?", "What is the capital of France?"])
