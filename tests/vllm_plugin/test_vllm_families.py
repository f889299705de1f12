"""Today's families give transformers' logprobs, past their windows and original contexts."""

import pytest
import torch

from support.llama_models import load_reference, random_tokens, reference_logits, write_model
from support.serving import (
    PROMPTS,
    RANKS,
    STEPS,
    all_logprobs,
    generate,
    greedy,
    in_engine,
    logprob_error,
    logprob_rows,
)

NEW_TOKENS = 16  # enough for some steps to be replayed
ORIGINAL = {"original_max_position_embeddings": 15}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 20.0} | ORIGINAL
LONG_ROPE = ORIGINAL | {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "partial_rotary_factor": 0.5,
    "short_factor": [1.0, 1.5, 2.0],
    "long_factor": [1.2, 3.0, 9.0],
}
GROUPED = {
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "moe_intermediate_size": 38,
    "routed_scaling_factor": 1.5,
    "first_k_dense_replace": 1,
}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 8,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 10,
    "head_dim": 16,
}
FAMILIES = {
    "gemma3_text": {
        "sliding_window": 20,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {"hidden_size": 72, "sliding_window": 20, "rope_parameters": LONG_ROPE} | ORIGINAL,
    "granite": {"embedding_multiplier": 3.0, "residual_multiplier": 0.4, "logits_scaling": 2.0},
    "smollm3": {"no_rope_layers": [1, 0], "rope_parameters": YARN},
    "olmo2": {},
    "glm4_moe": GROUPED | {"use_qk_norm": True, "attention_bias": True},
    "gpt_oss": {
        "num_local_experts": 6,
        "num_experts_per_tok": 2,
        "sliding_window": 20,
        "rms_norm_eps": 1e-5,
        "rope_parameters": YARN | {"beta_fast": 2.0, "beta_slow": 0.2, "truncate": False},
    },
    "deepseek_v3": GROUPED
    | {
        "num_key_value_heads": 6,
        "q_lora_rank": 20,
        "kv_lora_rank": 512,
        "qk_rope_head_dim": 64,
        "head_dim": 64,
        "qk_nope_head_dim": 14,
        "v_head_dim": 10,
        "rms_norm_eps": 1e-6,  # transformers' latent norms know no other
        "rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 0.7},
        "spread": 0.1,
    },
    "qwen3_next": LINEAR
    | {
        "num_experts": 6,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 38,
        "shared_expert_intermediate_size": 22,
    },
    "qwen3_5_text": LINEAR,
    "bloom": {},  # has ALiBi and layer norms
}
ATTENTION = dict.fromkeys(["rotary_embedding", "reshape_and_cache_flash"], 2)
DELTA_RULE = dict.fromkeys([*ATTENTION, "causal_conv1d", "gated_delta_rule", "gated_rms_norm"], 1)
# In each step of two layers. `norms` counts both kinds of RMS norm.
CALLS = {
    "gemma3_text": ATTENTION | {"linear": 8, "norms": 13},
    "phi3": ATTENTION | {"linear": 8, "norms": 5},
    "granite": ATTENTION | {"linear": 8, "norms": 5},
    "smollm3": ATTENTION | {"linear": 8, "norms": 5, "rotary_embedding": 1},
    "olmo2": ATTENTION | {"linear": 8, "norms": 9},
    "glm4_moe": ATTENTION | {"linear": 9, "norms": 9, "grouped_topk": 1, "grouped_linear": 2},
    "gpt_oss": ATTENTION | {"linear": 6, "norms": 5, "swigluoai_and_mul": 2, "grouped_linear": 4},
    "deepseek_v3": ATTENTION | {"linear": 11, "norms": 9, "grouped_topk": 1, "matmul": 4},
    "qwen3_next": DELTA_RULE | {"linear": 13, "norms": 7, "grouped_linear": 4},
    "qwen3_5_text": DELTA_RULE | {"linear": 9, "norms": 7},
    "bloom": {"reshape_and_cache_flash": 2, "linear": 8, "layer_norm": 6},
}
LEFT_TO_TORCH = {"granite": "the logits' cap or scale"}


def write_family(folder, family, **settings):
    return write_model(folder, family, **FAMILIES[family] | settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_logprobs_and_calls(tmp_path, monkeypatch, family):
    log = tmp_path / "log"
    monkeypatch.setattr("hotops.vllm._worker.logger.info", lambda *p: log.write_text(p[0] % p[1:]))

    def work(engine):
        results, (calls,) = all_logprobs(engine, PROMPTS, NEW_TOKENS)
        return results, calls, engine.apply_model(lambda model: len(model.forward._graphs))

    folder = write_family(tmp_path, family)
    results, calls, graphs = in_engine(folder, work, max_model_len=128, **STEPS)
    # vLLM's BLOOM has the exact GELU, and transformers' the approximate one.
    assert logprob_error(results, load_reference(tmp_path)) < (1e-4 if family == "bloom" else 2e-5)

    steps = calls["unpack_rows"]
    calls["norms"] = calls.get("rms_norm", 0) + calls.get("fused_add_rms_norm", 0)
    calls["linear"] -= calls["log_softmax"]  # the vocabulary's, for new tokens and for prompts
    assert {name: calls[name] / steps for name in CALLS[family]} == CALLS[family]
    assert calls["flash_attn_varlen_func"] == calls["reshape_and_cache_flash"]
    left = LEFT_TO_TORCH.get(family, "none")
    assert log.read_text() == f"Layers that run on torch and not on hotops: {left}"
    assert graphs == [1]


@pytest.mark.parametrize(
    ("family", "settings", "operator"),
    [
        ("olmo2", {}, "rotary_embedding"),  # its norms span both ranks' heads
        ("gpt_oss", {}, "swigluoai_and_mul"),
        ("deepseek_v3", {"q_lora_rank": None, "n_group": 1, "topk_group": 1}, "topk_sigmoid"),
        ("qwen3_next", {}, "gated_delta_rule"),
    ],
)
def test_two_ranks(tmp_path, family, settings, operator):
    folder, options = write_family(tmp_path, family, **settings), STEPS | RANKS["tensor"]
    results, calls = in_engine(folder, lambda engine: all_logprobs(engine, PROMPTS, 3), **options)
    assert logprob_error(results, load_reference(folder)) < 2e-5
    assert calls[0][operator] == calls[1][operator] > 3


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("deepseek_v3", {"num_gpu_blocks_override": 6}),
        ("qwen3_next", {"num_gpu_blocks_override": 11, "prefix_match_unit": 8}),
        ("qwen3_next", {"num_gpu_blocks_override": 9, "enable_prefix_caching": False}),
    ],
)
def test_prefix_hits_preemption_and_reused_blocks(tmp_path, family, options):
    long = random_tokens(90)
    rounds = [[long[:75]], [long], [random_tokens(20 + seed, seed) for seed in range(1, 7)]]

    def work(engine):
        settings = greedy(NEW_TOKENS, logprobs=-1, detokenize=False)
        replies = [reply for each in rounds for reply in generate(engine, each, settings)[0]]
        metrics = {metric.name: metric for metric in engine.get_metrics()}
        return replies, metrics["vllm:num_preemptions"].value

    options = STEPS | options | {"max_model_len": 128, "disable_log_stats": False}
    replies, preemptions = in_engine(write_family(tmp_path, family), work, **options)
    assert preemptions > 0
    assert (replies[1].num_cached_tokens >= 64) == options.get("enable_prefix_caching", True)
    assert_replies_match(replies, load_reference(tmp_path))


def test_a_hit_within_a_block_copies_keys_that_are_longer_than_a_state(tmp_path):
    def work(engine):
        settings = greedy(NEW_TOKENS, logprobs=-1, detokenize=False)
        return [generate(engine, [long[:length]], settings)[0][0] for length in (61, 90)]

    long, kinds = random_tokens(90), ["full_attention", "linear_attention"]
    folder = write_family(tmp_path, "qwen3_5_text", layer_types=kinds, spread=0.1)
    replies = in_engine(folder, work, max_model_len=128, prefix_match_unit=8, **STEPS)
    assert replies[1].num_cached_tokens == 56
    assert_replies_match(replies, load_reference(folder))


def assert_replies_match(replies, reference):
    for reply in replies:
        (output,) = reply.outputs
        tokens = reply.prompt_token_ids + output.token_ids[:-1]
        expected = reference_logits(reference, tokens, NEW_TOKENS).log_softmax(-1)
        found = logprob_rows(output.logprobs)
        assert (torch.tensor(found) - expected).abs().max() < 2e-5 * expected.abs().max()


@pytest.mark.parametrize(
    ("family", "settings", "options"),
    [
        ("granite", {"head_dim": 576, "attention_multiplier": 0.02}, {"kv_cache_dtype": "fp8"}),
        ("qwen3_5_text", {}, {"kv_cache_dtype": "fp8_e5m2"}),  # beside states of float32
    ],
)
def test_a_float8_cache(tmp_path, family, settings, options):
    folder = write_family(tmp_path, family, **settings)
    results, _ = in_engine(folder, lambda e: all_logprobs(e, PROMPTS, 3), **STEPS | options)
    reference = load_reference(folder)
    exact = logprob_error(results, reference)
    round_keys_and_values(reference, options["kv_cache_dtype"])
    assert logprob_error(results, reference) < exact / 5


def round_keys_and_values(reference, kind):
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import sdpa_mask

    dtype = torch.float8_e5m2 if kind == "fp8_e5m2" else torch.float8_e4m3fn

    def attend(module, query, key, value, *args, **kwargs):
        key, value = (each.to(dtype).float() for each in (key, value))
        return sdpa_attention_forward(module, query, key, value, *args, **kwargs)

    AttentionInterface.register(kind, attend)
    AttentionMaskInterface.register(kind, sdpa_mask)
    reference.set_attn_implementation(kind)
