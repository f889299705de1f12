"""Sentence embeddings with all-MiniLM-L6-v2, a BERT encoder: ranks sentences against the first.

    python examples/sentence_embeddings.py "A cat sleeps." "Prices fell." "The kitten naps."

The sentences lie end to end in one ragged batch, so no work goes to padding. It needs the `llm`
extra.
"""

import json
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import hotops

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # where sentence-transformers cuts a text for this model
Array = NDArray[Any]


class Encoder:
    def __init__(self) -> None:
        self.config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
        self.weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)

    def look_up(self, indices: Array, name: str) -> Any:
        return hotops.embedding(indices, self.weights[f"embeddings.{name}_embeddings.weight"])

    def linear(self, x: Array, name: str) -> Any:
        return hotops.linear(x, self.weights[f"{name}.weight"], bias=self.weights[f"{name}.bias"])

    def add_and_norm(self, x: Array, other: Array, name: str) -> Any:
        weight, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        eps = self.config["layer_norm_eps"]
        return hotops.layer_norm(hotops.add(x, other), weight.shape, weight, bias, eps)

    def embed(self, sentences: list[str]) -> Array:
        """A row of length 1 for each sentence, so that the product of two is their cosine."""
        encoded = [each.ids for each in self.tokenizer.encode_batch(sentences)]
        lengths = [len(ids) for ids in encoded]
        tokens, starts, longest = np.concatenate(encoded), np.cumsum([0, *lengths]), max(lengths)
        positions = np.concatenate([np.arange(length) for length in lengths])

        x = hotops.add(self.look_up(tokens, "word"), self.look_up(positions, "position"))
        x = self.add_and_norm(x, self.look_up(np.zeros_like(tokens), "token_type"), "embeddings")
        heads = (len(tokens), self.config["num_attention_heads"], -1)
        for index in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            q, k, v = (
                self.linear(x, f"{layer}.attention.self.{name}").reshape(heads)
                for name in ("query", "key", "value")
            )
            h = hotops.flash_attn_varlen_func(q, k, v, starts, starts, longest, longest)
            h = self.linear(h.reshape(x.shape), f"{layer}.attention.output.dense")
            x = self.add_and_norm(x, h, f"{layer}.attention.output")
            h = hotops.gelu(self.linear(x, f"{layer}.intermediate.dense"))
            x = self.add_and_norm(x, self.linear(h, f"{layer}.output.dense"), f"{layer}.output")

        means: Array = np.stack([hotops.mean(x[start:end], 0) for start, end in pairwise(starts)])
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        return means


def main(sentences: list[str]) -> None:
    vectors = Encoder().embed(sentences)
    cosines = hotops.matmul(vectors, vectors[0])
    for cosine, sentence in sorted(zip(cosines, sentences, strict=True), reverse=True):
        print(f"{cosine:6.3f}  {sentence}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["A cat sleeps.", "Prices fell.", "The kitten naps."])
