"""A real checkpoint as quantized GGUF files."""

import re
import shutil
import subprocess
import sys

import gguf
import numpy as np
import pytest
import torch

from hotops.llama import Model, Tokenizer
from support import run_python, to_torch
from support.gguf_models import gguf_weights, interleaving, llama_cpp_tool, write_gguf
from support.llama_models import columns, load_reference, reference_logits

QUESTION = "What is the capital of France?"
TEXT = """The ferry leaves the island twice a day, once at seven in the morning and once at four in
the afternoon. In winter it often carries nobody but the postman and a few crates of milk. The
captain, who has made the crossing for thirty years, says that he can tell from the colour of the
water whether the wind will rise before he is back. Visitors come in summer to see the birds, which
nest on the northern cliffs in such numbers that the rock looks white from the sea. There is one
shop, one school with eleven pupils, and a doctor who calls on Thursdays. When the council proposed
a bridge, the islanders held a meeting in the school and voted against it. A bridge, they said,
would bring cars, and cars would need roads, and before long the place would be like anywhere else.
The engineers went home, and the money was spent on a new roof for the library instead. A computer
stores numbers with a limited number of digits, so every sum that it works out is slightly wrong.
Most of the time the errors cancel, but a careful programmer checks that they do."""


def perplexity(logits, tokens):
    """Of `tokens`, each of which follows its row of `logits`."""
    return torch.nn.functional.cross_entropy(logits, torch.tensor(tokens)).exp().item()


def write_quantized(checkpoint, path, mixture):
    """With llama.cpp's tool, or without it as far as the gguf package can."""
    if mixture != "Q4_K_M" and not shutil.which("llama-quantize"):
        write_gguf(checkpoint, path, lambda name: "Q8_0" if "token_embd" in name else mixture)
        return
    tool, floats = llama_cpp_tool("llama-quantize"), path.with_name("floats.gguf")
    write_gguf(checkpoint, floats, "BF16")
    subprocess.run([tool, floats, path, mixture], capture_output=True, check=True)
    floats.unlink()


def dequantized_reference(checkpoint, path):
    reference = load_reference(checkpoint)
    weights = gguf_weights(reference)
    for tensor in gguf.GGUFReader(path).tensors:
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        if tensor.name.split(".")[-2] in ("attn_q", "attn_k"):
            values = values[np.argsort(interleaving(len(values), reference.config.head_dim))]
        weights.pop(tensor.name).copy_(torch.tensor(values))
    assert not weights
    return reference


@pytest.mark.parametrize("mixture", ["Q8_0", "Q4_0", "Q4_K_M"])
def test_perplexity_of_quantized_files(checkpoint, tmp_path, record_property, mixture):
    path = tmp_path / "quantized.gguf"
    write_quantized(checkpoint, path, mixture)
    model, tokenizer = Model(path, cache_tokens=2048), Tokenizer(path)
    prompt = tokenizer.encode_chat([{"role": "user", "content": QUESTION}])
    (reply,) = columns(model.generate([prompt], 30))
    assert "Paris" in tokenizer.decode(reply)

    # Rounding the activations moves one pass's perplexity by 0.5% either way, so this takes eight.
    tokens = tokenizer.encode(TEXT.replace("\n", " "))
    texts = [tokens[start : start + 160] for start in range(0, 64, 8)]
    scored = [token for text in texts for token in text[16:]]  # the others go through prefill
    reference = dequantized_reference(checkpoint, path)
    floats = torch.cat([reference_logits(reference, text[:-1], 144) for text in texts])
    steps = [model.prefill([text[:16] for text in texts])]
    steps += [model.decode([text[place] for text in texts]) for place in range(16, 159)]
    found = perplexity(torch.stack(list(map(to_torch, steps)), 1).flatten(0, 1), scored)
    expected = perplexity(floats, scored)
    record_property("perplexities", (found, expected))
    assert found == pytest.approx(expected, rel=0.01)
    assert expected < 50
    path.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_answer_and_peak_memory(checkpoint, tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(checkpoint, path, "Q8_0")
    code = f"""
        import sys
        from hotops import _cli
        assert _cli.main(["generate", {QUESTION!r}, "--model", {str(path)!r}]) == 0
        assert "torch" not in sys.modules
        print(open("/proc/self/status").read())
    """
    printed = run_python(code, HOTOPS_BACKEND_PATH="").stdout
    assert printed.startswith("The capital of France is Paris.")  # to go on or not is a near tie
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", printed)[1]) * 1024
    kv_cache = 320 * 30 * 2 * 3 * 64 * 2  # tokens, layers, keys and values, heads, size, bytes
    assert peak <= 1.15 * path.stat().st_size + kv_cache + 150 * 2**20
    path.unlink()
