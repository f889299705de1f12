"""Small random models give transformers' logprobs, on one rank and on two."""

import pytest
import vllm

from support.llama_models import (
    load_reference,
    reference_logits,
    write_model,
)
from support.serving import (
    PROMPTS,
    RANKS,
    STEPS,
    all_logprobs,
    generate,
    in_engine,
    logprob_error,
)

WINDOW = {"sliding_window": 20}
FAMILIES = {
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {},
    "qwen3_moe": {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 38},
    "mixtral": {"num_local_experts": 5, "num_experts_per_tok": 2} | WINDOW,
    "gemma2": {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 20} | WINDOW,
}
NEW_TOKENS = 6
LAYER_CALLS = ["rotary_embedding", "reshape_and_cache_flash", "flash_attn_varlen_func"]


def run(model, **options):
    return in_engine(model, lambda e: all_logprobs(e, PROMPTS, NEW_TOKENS), **STEPS | options)


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_logprobs_and_calls(tmp_path, family, ranks):
    folder = write_model(tmp_path, family, **FAMILIES[family])
    results, calls_by_rank = run(folder, **RANKS[ranks])
    assert logprob_error(results, load_reference(folder)) < 2e-5

    assert len(calls_by_rank) == (1 if ranks == "one" else 2)
    has_experts = family in ("qwen3_moe", "mixtral")
    for calls in calls_by_rank:
        layers = calls["flash_attn_varlen_func"]  # over all steps
        assert layers >= NEW_TOKENS
        assert [calls[name] for name in LAYER_CALLS] == [layers] * 3
        norms = 4 if family in ("qwen3", "qwen3_moe", "gemma2") else 2
        assert calls.get("rms_norm", 0) + calls["fused_add_rms_norm"] >= norms * layers
        assert calls["linear"] >= (3 if has_experts else 4) * layers
        if has_experts:
            assert (calls["topk_softmax"], calls["grouped_linear"]) == (layers, 2 * layers)
    assert calls_by_rank[0]["unpack_rows"] >= NEW_TOKENS
    for name in "top_k_top_p_sampling_from_logits", "log_softmax", "topk":
        assert calls_by_rank[-1][name] >= NEW_TOKENS


def test_experts_spread_over_ranks(tmp_path):
    folder = write_model(tmp_path, "qwen3_moe", **FAMILIES["qwen3_moe"])
    results, _ = run(folder, tensor_parallel_size=2, enable_expert_parallel=True)
    assert logprob_error(results, load_reference(folder)) < 2e-5


def test_a_softmax_router_heeds_its_bias(tmp_path):
    experts = {"moe_num_experts": 6, "moe_k": 2, "moe_intermediate_size": 38}
    folder = write_model(tmp_path, "ernie4_5_moe", **experts)
    results, _ = run(folder)
    assert logprob_error(results, load_reference(folder)) < 2e-5


def test_processed_logprobs_show_the_cuts(tmp_path):
    folder, prompt = write_model(tmp_path), PROMPTS[0]
    settings = vllm.SamplingParams(temperature=0.5, top_k=3, max_tokens=1, logprobs=3)
    (reply,), _ = in_engine(
        folder, lambda e: generate(e, [prompt], settings), logprobs_mode="processed_logprobs"
    )
    logits, tokens = reference_logits(load_reference(folder), prompt, 1)[0].topk(3)
    expected = dict(zip(tokens.tolist(), (logits / 0.5).log_softmax(0).tolist(), strict=True))
    found = {token: each.logprob for token, each in reply.outputs[0].logprobs[0].items()}
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("family", "dtype"), [("llama", "bfloat16"), ("mixtral", "float16")])
def test_a_replayed_step_gives_the_same_bits(tmp_path, family, dtype):
    folder = write_model(tmp_path, family)

    def work(engine):
        results, _ = all_logprobs(engine, PROMPTS, 40)
        return results, engine.apply_model(lambda model: sorted(model.forward._graphs))

    (replayed, sizes), (eager, no_sizes) = (
        in_engine(folder, work, dtype=dtype, enforce_eager=flag) for flag in (False, True)
    )
    assert (3 in sizes[0], no_sizes) == (True, [[]])
    assert replayed == eager


def test_packed_weights_replace_the_floats(tmp_path):
    folder = write_model(tmp_path, "mixtral", tie_word_embeddings=True)

    def inspect(model):
        is_shared = model.lm_head.quant_method is model.model.embed_tokens.quant_method
        return is_shared, max(parameter.numel() for parameter in model.parameters())

    norm_size = 42
    assert in_engine(folder, lambda engine: engine.apply_model(inspect)) == [(True, norm_size)]
