"""A whole Llama of random weights against float64, with no need of transformers or a download."""

import gguf
import pytest
import torch

from hotops.llama import Model
from support import random_values, to_torch
from support.emulator import loaded_emulator

# Heads of 64 take the tensor cores, and the longer prompt spans several chunks and pages.
LAYERS, HEADS, KV_HEADS, HEAD_SIZE, INNER, VOCAB = 4, 8, 2, 64, 1408, 1000
PROMPTS, STEPS, CHUNK = (300, 37), 24, 128
if loaded_emulator():
    LAYERS, HEADS, KV_HEADS, INNER, VOCAB = 2, 2, 1, 96, 50
    PROMPTS, STEPS, CHUNK = (11, 3), 3, 8
WIDTH, EPS, THETA = HEADS * HEAD_SIZE, 1e-5, 500.0

SETTINGS = {
    "context_length": 512,
    "embedding_length": WIDTH,
    "feed_forward_length": INNER,
    "block_count": LAYERS,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.layer_norm_rms_epsilon": EPS,
    "rope.freq_base": THETA,
}
LAYER_SHAPES = {
    "attn_norm": (WIDTH,),
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (KV_HEADS * HEAD_SIZE, WIDTH),
    "attn_v": (KV_HEADS * HEAD_SIZE, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_norm": (WIDTH,),
    "ffn_gate": (INNER, WIDTH),
    "ffn_up": (INNER, WIDTH),
    "ffn_down": (WIDTH, INNER),
}
SHAPES = {
    **{"token_embd": (VOCAB, WIDTH), "output_norm": (WIDTH,), "output": (VOCAB, WIDTH)},
    **{f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in LAYER_SHAPES.items()},
}


def write_model(path, stored):
    """Gives the weights as the file has them."""
    writer, weights = gguf.GGUFWriter(path, "llama"), {}
    for name, value in SETTINGS.items():
        (writer.add_uint32 if type(value) is int else writer.add_float32)(f"llama.{name}", value)
    for seed, (name, shape) in enumerate(SHAPES.items()):
        values = random_values(shape, seed=seed)
        values = values / shape[1] ** 0.5 if len(shape) == 2 else 1 + values / 5
        kind = gguf.GGMLQuantizationType[stored if len(shape) == 2 else "F32"]
        data = gguf.quantize(values.numpy(), kind)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
        weights[name] = torch.tensor(gguf.dequantize(data, kind), dtype=torch.float64)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return weights


def exact_logits(weights, tokens):
    """After each token, from one pass without a cache."""
    frequencies = THETA ** -(torch.arange(0, HEAD_SIZE, 2).double() / HEAD_SIZE)
    turns = torch.exp(1j * torch.outer(torch.arange(len(tokens)).double(), frequencies))
    future = torch.ones(len(tokens), len(tokens), dtype=torch.bool).triu(1)

    def normed(x, name):
        return x / (x.square().mean(-1, keepdim=True) + EPS).sqrt() * weights[name]

    def heads(x, name):
        split = (x @ weights[name].T).unflatten(1, (-1, HEAD_SIZE)).transpose(0, 1)
        return split.repeat_interleave(HEADS // len(split), 0)

    def rotated(x):  # in a GGUF file of this architecture, neighbours are the pairs
        pairs = torch.view_as_complex(x.contiguous().unflatten(2, (-1, 2)))
        return torch.view_as_real(pairs * turns).flatten(2)

    x = weights["token_embd"][tokens]
    for layer in (f"blk.{n}." for n in range(LAYERS)):
        q, k, v = (heads(normed(x, layer + "attn_norm"), f"{layer}attn_{part}") for part in "qkv")
        scores = (rotated(q) @ rotated(k).mT / HEAD_SIZE**0.5).masked_fill(future, -torch.inf)
        x = (
            x
            + (scores.softmax(-1) @ v).transpose(0, 1).flatten(1) @ weights[layer + "attn_output"].T
        )
        hidden = normed(x, layer + "ffn_norm")
        gate, up = (hidden @ weights[f"{layer}ffn_{part}"].T for part in ("gate", "up"))
        x = x + (gate * gate.sigmoid() * up) @ weights[layer + "ffn_down"].T
    return normed(x, "output_norm") @ weights["output"].T


@pytest.mark.parametrize(
    ("stored", "dtype", "allowed"),
    [
        ("F32", "float32", 1e-4),
        ("F16", "float16", 8e-3),
        ("BF16", "bfloat16", 4e-2),
        ("Q4_0", "float32", 6e-2),  # the inputs of its products may be rounded to 8 bits
        ("Q8_0", "float16", 6e-2),
    ],
)
def test_a_batch_is_prefilled_and_decoded(accelerator, tmp_path, stored, dtype, allowed):
    weights = write_model(tmp_path / "model.gguf", stored)
    model = Model(
        tmp_path / "model.gguf",
        device=accelerator.device,
        dtype=dtype,
        max_batch=len(PROMPTS),
        chunk_tokens=CHUNK,
    )
    texts = [(random_values([n + STEPS], torch.int64, seed=n) % VOCAB).tolist() for n in PROMPTS]

    found = [to_torch(model.prefill([text[:-STEPS] for text in texts])).clone()]
    for step in range(-STEPS, 0):
        found.append(to_torch(model.decode([text[step] for text in texts])).clone())

    expected = torch.stack([exact_logits(weights, text)[-STEPS - 1 :] for text in texts], 1)
    errors = (torch.stack(found) - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.max() < allowed, errors
