"""GGUF files give the logits of transformers with the same weights, or are refused by name."""

import shutil
import struct

import gguf
import numpy as np
import pytest

from hotops._bench.model.gguf_copies import finish_writing
from hotops.llama import CheckpointError, Model, Tokenizer, _gguf_file, _loading
from hotops.llama._gguf_file import GgufFile
from support import assert_same_bits
from support.blocks import FORMATS
from support.gguf_models import Type, write_file, write_gguf
from support.llama_models import (
    ALL_EXPERTS,
    BLOCK_SIZES,
    EXPERTS,
    LLAMA3,
    assert_near_quantized,
    assert_refused,
    assert_within_rounding,
    random_tokens,
    reference_logits,
    stepwise_logits,
    write_model,
)

TOKENS = random_tokens(70)
LAST = 10  # so decoding crosses a page boundary
KEY_WEIGHT = "blk.1.attn_k.weight"
BLOCK_TYPES = [format.upper() for format in FORMATS if format.upper() in Type.__members__]


def logits_of(model, device="cpu", **options):
    options.setdefault("dtype", "float32")
    return stepwise_logits(Model(model, device=device, chunk_tokens=50, **options), TOKENS, LAST)


def assert_matches(path, reference, device):
    assert_within_rounding(logits_of(path, device), reference_logits(reference, TOKENS, LAST))


def in_turn(types):
    """Gives each tensor the type after that of the tensor before."""
    seen = {}
    return lambda name: types[seen.setdefault(name, len(seen)) % len(types)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.fixture(scope="module")
def whole(tiny, tmp_path_factory):
    """A small file, which tests must leave as it is."""
    path = tmp_path_factory.mktemp("gguf") / "whole.gguf"
    write_gguf(tiny, path)
    return path


@pytest.mark.parametrize("types", [["F32"], ["F16"], ["BF16"], ["F32", "F16", "BF16"]], ids=str)
def test_float_types(tiny, path, device, types):
    assert_matches(path, write_gguf(tiny, path, in_turn(types)), device)


@pytest.mark.parametrize(
    "settings",
    [
        {"tie_word_embeddings": True},
        {"attention_bias": True, "mlp_bias": True},
        {"model_type": "qwen2"},
        {"model_type": "qwen3"},
        pytest.param(EXPERTS, id="experts"),
    ],
    ids=str,
)
def test_architectures(tmp_path, path, device, settings):
    assert_matches(path, write_gguf(write_model(tmp_path, **settings), path, "F16"), device)


@pytest.mark.parametrize("layout", ["apart", "gate with up"])
def test_other_layouts_of_experts(tmp_path, path, device, layout):
    def edit(tensors):
        for name in [name for name in tensors if "_exps" in name]:
            if layout == "apart":
                data, kind = tensors.pop(name)
                tensors |= {name.replace("_exps", f".{e}"): (d, kind) for e, d in enumerate(data)}
            elif "ffn_gate" in name:
                (gate, kind), (up, _) = tensors.pop(name), tensors.pop(name.replace("gate", "up"))
                tensors[name.replace("gate", "gate_up")] = np.concatenate([gate, up], 1), kind

    assert_matches(path, write_gguf(write_model(tmp_path, **EXPERTS), path, edit=edit), device)


@pytest.mark.parametrize(
    ("factor", "settings"),
    [
        (4.0, {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 4.0}),
        (4.0, {"llama.rope.scale_linear": 4.0}),
        (1.0, {"llama.rope.scaling.factor": 0.0, "llama.rope.scale_linear": 4.0}),
        (1.0, {"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 4.0}),
    ],
    ids=str,
)
def test_linear_rotary_scaling(tmp_path, path, factor, settings):
    rotary = {"rope_type": "linear", "rope_theta": 500.0, "factor": factor}
    folder = write_model(tmp_path, rope_parameters=rotary)
    assert_matches(path, write_gguf(folder, path, settings=settings), "cpu")


def test_rotary_factors_of_llama_3(tmp_path, path):
    write_model(tmp_path, rope_parameters={"rope_type": "llama3", "rope_theta": 500.0} | LLAMA3)
    scaled = write_gguf(tmp_path, path).model.rotary_emb.inv_freq.numpy()
    factors = {"rope_freqs.weight": (np.float32(500 ** -(np.arange(6) / 6) / scaled), Type.F32)}
    assert_matches(path, write_gguf(tmp_path, path, edit=lambda t: t.update(factors)), "cpu")


def test_sliding_window(tmp_path, path):
    folder = write_model(tmp_path, "mistral", sliding_window=9)
    reference = write_gguf(folder, path, settings={"llama.attention.sliding_window": 9})
    assert_matches(path, reference, "cpu")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("experts", [{}, ALL_EXPERTS], ids=["dense", "experts"])
def test_every_block_type_in_one_file(tmp_path, path, device, experts, dtype):
    folder = write_model(tmp_path, **BLOCK_SIZES | experts | {"hidden_size": 256})
    reference = write_gguf(folder, path, in_turn([*BLOCK_TYPES, "F16"]))
    logits = logits_of(path, device, dtype=dtype)
    assert_near_quantized(logits, reference_logits(reference, TOKENS, LAST))


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
@pytest.mark.parametrize(
    "settings",
    [{"model_type": "qwen2", "tie_word_embeddings": True}, ALL_EXPERTS],
    ids=["qwen2", "experts"],
)
def test_quantizing_on_loading_gives_the_packages_weights(tmp_path, path, device, settings, format):
    def types(name):
        return format.upper() if name.startswith("blk") else "Q8_0"

    folder, floats = write_model(tmp_path, **BLOCK_SIZES | settings), tmp_path / "floats.gguf"
    expected = reference_logits(write_gguf(folder, path, types), TOKENS, LAST)
    assert_near_quantized(logits_of(folder, device, quantize=format), expected)
    write_gguf(folder, floats)
    assert_same_bits(logits_of(floats, device, quantize=format), logits_of(path, device))


def test_types_without_a_kernel_load_as_q8_0(tmp_path, path, monkeypatch, caplog):
    def convert(tensors):
        for name, (data, kind) in tensors.items():
            if kind != Type.F32:
                tensors[name] = gguf.quantize(gguf.dequantize(data, kind), Type.Q8_0), Type.Q8_0

    monkeypatch.setattr(_gguf_file, "_BAND", 5000)
    folder = write_model(tmp_path, **BLOCK_SIZES | EXPERTS | {"hidden_size": 256})
    write_gguf(folder, path, "TQ2_0", edit=convert)
    expected = logits_of(path)
    assert not caplog.messages
    write_gguf(folder, path, "TQ2_0")
    assert_same_bits(logits_of(path), expected)
    (line,) = caplog.messages
    assert "TQ2_0" in line and "q8_0" in line


def test_what_cannot_be_quantized(tiny, tmp_path, path):
    def load(model):
        return Model(model, quantize="q4_0")

    assert_refused(tiny, "embed_tokens", "42 values", "multiple of 32", load=load)
    write_gguf(write_model(tmp_path, **BLOCK_SIZES), path, "Q8_0")
    assert_refused(path, "token_embd.weight", "Q8_0 already", load=load)


def test_metadata_and_tensors_are_what_the_package_reads(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_custom_alignment(64)
    Value = gguf.GGUFValueType
    for kind in set(Value) - {Value.ARRAY}:
        values = (
            ["", "Grüße"] if kind == Value.STRING else [0, -5 if "UINT" not in kind.name else 200]
        )
        writer.add_key_value(kind.name, values[1], kind)
        writer.add_key_value(f"{kind.name}S", values, Value.ARRAY, kind)
    writer.add_array("nested", [[1, 2], [3]])
    stack = np.arange(3 * 4 * 5, dtype=np.float16).reshape(3, 4, 5)
    writer.add_tensor("vector", np.ones(3, np.float32))
    writer.add_tensor("stack", stack)
    finish_writing(writer)
    file, fields = GgufFile(path), gguf.GGUFReader(path).fields
    theirs = {name: each.contents() for name, each in fields.items() if "GGUF." not in name}
    assert dict(file.settings.values) == theirs | {"nested": [[1, 2], [3]]}
    window = slice(1, 3), slice(2, 4), slice(1, 4)
    np.testing.assert_array_equal(file.read("stack"), stack)
    np.testing.assert_array_equal(file.read("stack", window), stack[window])


def test_matrices_of_several_bands(tmp_path, path, device, monkeypatch):
    monkeypatch.setattr(_loading, "_BAND", 500)
    reference = write_gguf(write_model(tmp_path, **EXPERTS, tie_word_embeddings=True), path)
    assert_matches(path, reference, device)
    assert_matches(tmp_path, reference, device)


def test_split_file(tiny, whole, tmp_path, path):
    write_gguf(tiny, path, split_max_tensors=8)
    first, second, third = sorted(tmp_path.glob("model-*-of-00003.gguf"))
    for part in first, third:
        assert_within_rounding(logits_of(part), logits_of(whole))
        assert Tokenizer(part).encode("Hi") == Tokenizer(tiny).encode("Hi")
    assert_refused(shutil.copy(first, path), "model.gguf", "one of 3 parts")
    shutil.copy(third, second)
    assert_refused(first, "two of its parts have tensor")
    write_file(second, {})
    assert_refused(first, "split.tensors.count")
    second.unlink()
    assert_refused(first, second.name, "No such file")


def test_any_name_will_do(whole, tmp_path):
    assert Model(shutil.copy(whole, tmp_path / "sha256-0f3a")).config == Model(whole).config


@pytest.mark.parametrize("beside", [(), ("config.json",), ("params.json",)], ids=str)
def test_folder_of_a_gguf_file(tiny, whole, tmp_path, beside):
    shutil.copy(whole, tmp_path)
    for name in beside:
        shutil.copy(tiny / "config.json", tmp_path / name)
    assert_refused(tmp_path, "holds GGUF files", whole.name)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("general.architecture", "falcon", ["general.architecture", "falcon"]),
        ("general.type", "adapter", ["general.type", "adapter"]),
        ("llama.block_count", None, ["llama.block_count", "missing"]),
        ("llama.block_count", 2**31, ["llama.block_count", "2147483648"]),
        ("llama.block_count", 3, ["no tensor", "blk.2."]),
        ("llama.block_count", 1, ["blk.1.", "no place"]),
        ("llama.attention.head_count", [6, 6], ["head_count", "[6, 6]"]),
        ("llama.attention.head_count_kv", 4, ["head_count_kv", "4"]),
        ("llama.attention.value_length", 10, ["value_length", "10"]),
        ("llama.attention.causal", False, ["causal", "False"]),
        ("llama.feed_forward_length", 80, ["ffn_gate.weight", "(76, 42)", "(80, 42)"]),
        ("llama.rope.dimension_count", 6, ["dimension_count", "6"]),
        ("llama.rope.scaling.type", "ntk", ["scaling.type", "ntk"]),
        ("llama.rope.scaling.type", "longrope", ["no tensor", "rope_factors_short"]),
        ("llama.rope.scaling.yarn_log_multiplier", 0.1, ["yarn_log_multiplier", "0.1"]),
        ("llama.rope.dimension_sections", [2, 2, 2, 0], ["dimension_sections"]),
        ("llama.attention.sliding_window_pattern", 2, ["sliding_window_pattern"]),
        ("llama.logit_scale", 8.0, ["logit_scale", "8.0"]),
        ("llama.expert_count", 4, ["expert_used_count", "missing"]),
        ("llama.expert_group_count", 2, ["expert_group_count", "2"]),
        ("llama.nextn_predict_layers", 1, ["nextn_predict_layers", "1"]),
        ("prism.hadamard.version", 1, ["prism.hadamard.version", "1"]),
        ("general.alignment", 48, ["alignment", "48"]),
        ("tokenizer.ggml.token_type", [1], ["token_type", "260 tokens"]),
    ],
    ids=lambda value: "" if isinstance(value, list) else None,
)
def test_settings_that_are_refused(tiny, path, name, value, words):
    write_gguf(tiny, path, settings={name: value})
    assert_refused(path, path.name, *words)


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        (KEY_WEIGHT, (np.zeros((24, 292), np.uint8), Type.Q8_K), ["Q8_K"]),
        (KEY_WEIGHT, (np.zeros((24, 42), np.uint8), Type.I8), ["I8"]),
        (KEY_WEIGHT, (np.zeros((1, 42), np.float32), Type.F32), ["(1, 42)"]),
        ("blk.0.attn_q_norm.weight", (np.ones(12, np.float32), Type.F32), ["no place"]),
        ("rope_freqs.weight", (np.zeros(6, np.float32), Type.F32), ["6 positive"]),
    ],
)
def test_tensors_that_are_refused(tiny, path, name, tensor, words):
    write_gguf(tiny, path, edit=lambda tensors: tensors.update({name: tensor}))
    assert_refused(path, path.name, name, *words)


def test_damaged_description_of_a_tensor(whole, path):
    data = whole.read_bytes()
    type_at = data.index(KEY_WEIGHT.encode()) + len(KEY_WEIGHT) + 4 + 2 * 8
    for at, patch, words in [
        (type_at, struct.pack("<I", 999), [KEY_WEIGHT, "unknown block type 999"]),
        (type_at + 4, struct.pack("<Q", 0), ["damaged", "overlaps"]),
        (type_at + 4, struct.pack("<Q", 2**64 - 32), ["damaged"]),
        (4, struct.pack("<I", 7), ["version 7"]),
    ]:
        path.write_bytes(data[:at] + patch + data[at + len(patch) :])
        assert_refused(path, path.name, *words)


def test_big_endian_file(tiny, path):
    write_gguf(tiny, path, endianess=gguf.GGUFEndian.BIG)
    assert_refused(path, path.name, "big-endian", "gguf-convert-endian")


@pytest.mark.parametrize("load", [Model, Tokenizer])
def test_cut_off_or_other_file(tiny, whole, path, load):
    assert_refused(path, path.name, "No such file", load=load)
    path.write_bytes((tiny / "model.safetensors").read_bytes())
    assert_refused(path, path.name, "not a GGUF file", load=load)
    data = whole.read_bytes()
    for kept in [0, 3, *range(8, 7000, 211), len(data) - 32]:
        path.write_bytes(data[:kept])
        assert_refused(path, path.name, "cut off", load=load)


def test_any_damage_to_the_header_loads_or_is_refused(whole, path):
    data, header = whole.read_bytes(), int(gguf.GGUFReader(whole).data_offset)
    random, refused = np.random.default_rng(0), 0
    for _ in range(200):
        damaged = bytearray(data)
        damaged[random.integers(header)] = random.choice([0, 1, 8, 9, 127, 255])
        path.write_bytes(damaged)
        try:
            Model(path, cache_tokens=64).prefill([[1]])
            Tokenizer(path).encode("Hi")
        except CheckpointError as error:
            assert path.name in str(error)
            refused += 1
        except RuntimeError as error:  # another type or place makes other numbers of the bytes
            assert "not finite" in str(error)
    assert 50 < refused < 200
