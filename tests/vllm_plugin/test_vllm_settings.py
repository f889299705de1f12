"""What the plugin refuses, and what it tells vLLM of a GGUF file."""

import pytest
import tokenizers
import transformers
from vllm import EngineArgs, SamplingParams
from vllm.exceptions import VLLMValidationError

from hotops.llama import Tokenizer
from support.checkpoints import SMALL_MODEL
from support.gguf_models import tokenizer_settings, write_gguf
from support.llama_models import SIZES, edit_json, edit_tensors, write_model
from support.serving import MERGES, all_logprobs, generate, greedy, in_engine, logprob_error

TEXTS = ["", "ab abc  cab", " In 1887, it's été 灯\n\n", "a</s> b<|im_end|>c<s>"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"))


REFUSED_OPTIONS = {
    "LoRA": {"enable_lora": True},
    "speculative": {"speculative_config": {"method": "ngram", "num_speculative_tokens": 2}},
    "data parallelism": {"data_parallel_size": 2},
    "offloaded weights": {"cpu_offload_gb": 1},
    "KV transfer or offloading": {"kv_offloading_size": 1},
    "weight transfer": {"weight_transfer_config": {"backend": "nccl"}},
    "a KV cache of several dtypes": {"kv_cache_dtype": "fp8", "kv_cache_dtype_skip_layers": ["0"]},
    "a int8_per_token_head KV cache": {"kv_cache_dtype": "int8_per_token_head"},
    "a float16 KV cache under bfloat16": {"kv_cache_dtype": "float16", "dtype": "bfloat16"},
    "fp8 weights": {"quantization": "fp8"},  # to be made of floats
    "quantized weights with --load-format dummy": {"quantization": "q8_0", "load_format": "dummy"},
}
GPT_OSS = {"model_type": "gpt_oss", "rms_norm_eps": 1e-5}
REFUSED_MODELS = {
    "state-space layers": {"model_type": "mamba2", "hidden_size": 48, "num_heads": 8},
    "encoder-decoder models": {"is_encoder_decoder": True},
    "Qwen3 with a window on only some layers": {
        **{"model_type": "qwen3", "use_sliding_window": True},
        **{"sliding_window": 20, "max_window_layers": 1},
    },
    "sparse attention": {"model_type": "deepseek_v3", "index_topk": 8},
    "DeepSeek without rope_interleave": {"model_type": "deepseek_v3", "rope_interleave": False},
    "gpt-oss with other layer_types": GPT_OSS | {"layer_types": ["full_attention"] * 2},
    "gpt-oss with a swiglu_limit": GPT_OSS | {"swiglu_limit": 5.0},
    "these gptq weights.*bits=8": {"quantization_config": {"quant_method": "gptq", "bits": 8}},
    "torchao weights": {"quantization_config": {"quant_method": "torchao"}},
}


@pytest.mark.parametrize("name", REFUSED_OPTIONS | REFUSED_MODELS)
def test_a_feature_is_refused_by_name(tmp_path, name):
    settings = {"model_type": "llama"} | SIZES | REFUSED_MODELS.get(name, {})
    config = transformers.AutoConfig.for_model(**settings)
    config.architectures = [type(config).__name__.replace("Config", "ForCausalLM")]
    config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=f"hotops cannot serve {name}"):
        EngineArgs(str(tmp_path), **REFUSED_OPTIONS.get(name, {})).create_engine_config()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"head_dim": 640}, {}, "cannot serve attention heads of 640 elements"),
        ({}, {"quantization": "q8_0"}, "cannot make q8_0 of model.layers"),
        ({}, {"kv_cache_memory_bytes": 2**50}, "bytes are free"),
    ],
)
def test_a_model_is_refused_as_it_loads(tmp_path, settings, options, message):
    with pytest.raises(RuntimeError, match=message):
        in_engine(write_model(tmp_path, **settings), print, **options)


def test_no_request_ends_the_engine(tmp_path):
    path = str(write_model(tmp_path) / "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.add_tokens([f"<extra{index}>" for index in range(200)])  # past the model's
    tokenizer.save(path)
    refused = [
        ("repetition_penalty", 1e-50),
        ("repetition_penalty", 1e39),
        ("seed", 2**63),
        ("max_tokens", 2**31),
    ]
    served = [
        {"repetition_penalty": 1e-30},
        {"repetition_penalty": 1e38, "logprobs": 0},
        {"top_p": 1e-50, "min_p": 1e-50, "top_k": 2**40, "seed": -(2**63), "n": 2},
        {"temperature": 1e-30},
        {"bad_words": ["<extra199>"]},
    ]

    def work(engine):
        for name, value in refused:
            with pytest.raises(VLLMValidationError, match=f"{name} is"):
                engine.generate("ab", SamplingParams(**{name: value}))
        with pytest.raises(VLLMValidationError, match="out of vocabulary"):
            engine.generate("ab<extra199>")
        settings = [SamplingParams(max_tokens=3, ignore_eos=True, **each) for each in served]
        settings.append(SamplingParams(logit_bias={1: float("nan")}, prompt_logprobs=1, logprobs=1))
        replies = engine.generate(["ab"] * len(settings), settings)
        return [(len(r.outputs[0].token_ids), r.outputs[0].finish_reason) for r in replies]

    assert in_engine(tmp_path, work) == [(3, "length")] * len(served) + [(0, "error")]


def test_a_key_that_overflows_a_gguf_files_cache_ends_only_its_request(tmp_path):
    """As an infinity, its negative score would hide the key from every query without a word."""
    rare, slowest_pair = 7, [5, 11]

    def enlarge_its_key(tensors):
        tensors["model.embed_tokens.weight"][:, 0] = 0
        tensors["model.embed_tokens.weight"][rare, 0] = 1
        q, k = (f"model.layers.0.self_attn.{name}_proj" for name in "qk")
        tensors[f"{k}.weight"][slowest_pair[0], 0] = 1e5
        tensors[f"{q}.weight"].view(6, 12, -1)[:, slowest_pair] = 0
        tensors[f"{q}.bias"].view(6, 12)[:, slowest_pair] = -1e-6

    edit_tensors(write_model(tmp_path, "qwen2"), enlarge_its_key)
    reference = write_gguf(tmp_path, path := tmp_path / "model.gguf", settings=MERGES)

    def work(engine):
        replies, _ = generate(engine, [[1, 2, 3, 4, 5, rare, 3], [1, 2, 3]], greedy(2))
        ends = [(len(r.outputs[0].token_ids), r.outputs[0].finish_reason) for r in replies]
        return ends, all_logprobs(engine, [[4, 5], [6]], 2)[0]  # in the same two blocks

    ends, later = in_engine(path, work, dtype="auto", num_gpu_blocks_override=3)
    assert ends == [(0, "error"), (2, "length")]
    assert logprob_error(later, reference) < 1e-3


def test_a_gguf_file_needs_no_suffix(tmp_path, folder):
    path = tmp_path / "sha256-0123"  # as Ollama names them
    write_gguf(folder, path, settings=MERGES)
    assert EngineArgs(str(path)).create_engine_config().model_config.hf_config.hidden_size == 42


def test_the_context_shrinks_to_the_cache(tmp_path):
    edit_json(write_model(tmp_path) / "config.json", max_position_embeddings=100_000)
    length = in_engine(
        tmp_path, lambda e: e.model_config.max_model_len, kv_cache_memory_bytes=2**20
    )
    assert 2000 < length < 2**20 / (2 * 2 * 2 * 12 * 4)


def sentencepiece_settings():
    pieces = ["▁", "a", "b", "c", "ab", "▁a", "▁ab", "bc", "▁▁", "▁c", "▁cab"]
    texts = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    settings = {
        "model": "llama",
        "tokens": texts,
        "token_type": [2, 3, 3] + [6] * 256 + [1] * len(pieces),
        "scores": [0.0] * 259 + [-float(index * 7 % 11) for index in range(len(pieces))],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return {f"tokenizer.ggml.{name}": value for name, value in settings.items()}


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_a_gguf_files_tokenizer_is_the_runners(tmp_path, folder, kind):
    if kind == "byte-level":
        transformers.AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(tmp_path)
        settings = tokenizer_settings(tmp_path)
    else:
        settings = sentencepiece_settings()
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}"
    path = tmp_path / "model.gguf"
    write_gguf(folder, path, settings=settings | {"tokenizer.chat_template": template})
    config = EngineArgs(str(path)).create_engine_config().model_config
    assert config.served_model_name == str(path)
    found, expected = transformers.AutoTokenizer.from_pretrained(config.tokenizer), Tokenizer(path)
    for text in TEXTS:
        assert found.encode(text) == (tokens := expected.encode(text))
        assert found.decode(tokens, skip_special_tokens=True) == expected.decode(tokens)
    messages = [{"role": "user", "content": "ab"}]
    assert found.apply_chat_template(messages, tokenize=False) == "user: ab"
