"""Each family gives transformers' logits, from a folder and from a GGUF file."""

import functools
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers

import hotops
from hotops.llama import Model, _engine
from support.gguf_models import write_gguf
from support.llama_models import (
    CONTEXT,
    FAMILIES,
    SIZES,
    YARN,
    assert_refused,
    assert_within_rounding,
    edit_json,
    edit_tensors,
    load_reference,
    random_tokens,
    reference_logits,
    rms_error,
    stepwise_logits,
    write_model,
)

TOKENS = random_tokens(70)
LAST = 10  # so decoding crosses a page, and the original context of LongRoPE


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(
        lambda family: write_model(tmp_path_factory.mktemp(family), family, **FAMILIES[family])
    )


def assert_matches(model, reference):
    """With LongRoPE a logit depends on the length of the pass, so there is one for each side."""
    expected = [reference_logits(reference, TOKENS[:end], n) for end, n in [(64, 4), (70, 6)]]
    found = stepwise_logits(Model(model, chunk_tokens=50), TOKENS, LAST)
    assert_within_rounding(found, torch.cat(expected))


@pytest.mark.parametrize("family", FAMILIES)
def test_folder_and_gguf_file(folder_of, tmp_path, family):
    reference = write_gguf(folder_of(family), path := tmp_path / "model.gguf")
    assert_matches(folder_of(family), reference)
    assert_matches(path, reference)


@pytest.mark.parametrize("family", FAMILIES)
def test_on_a_device(folder_of, accelerator, family):
    folder, tokens = folder_of(family), TOKENS[:13]
    model = Model(folder, device=accelerator.device, cache_tokens=64, chunk_tokens=16)
    expected = reference_logits(load_reference(folder), tokens, 3)
    assert_within_rounding(stepwise_logits(model, tokens, 3), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_16_bits_are_as_close_as_transformers_with_no_cast_in_a_layer(
    tmp_path, monkeypatch, family
):
    every = {"n_routed_experts": 3, "n_group": 1, "topk_group": 1}, {"num_experts_per_tok": 5}
    all_experts = every[family != "glm4_moe"] if "num_experts_per_tok" in FAMILIES[family] else {}
    folder = write_model(tmp_path, family, torch.bfloat16, **FAMILIES[family] | all_experts)
    tokens, dtypes = TOKENS[:30], (torch.float32, torch.bfloat16)
    exact, theirs = (reference_logits(load_reference(folder, d), tokens, 30) for d in dtypes)
    model = Model(folder, dtype="bfloat16")
    assert 0 < rms_error(stepwise_logits(model, tokens, 30), exact) <= rms_error(theirs, exact)

    casts, cast = Counter(), hotops.cast
    monkeypatch.setattr(hotops, "cast", lambda x, out: casts.update([x.dtype]) or cast(x, out))
    model.prefill([tokens])
    assert casts == {"float32": 2 * 2 if family == "olmo2" else 1}  # its parts read the stream


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("qwen3_moe", {"norm_topk_prob": False, "use_sliding_window": True, "sliding_window": 9}),
        ("qwen3_moe", {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]}),
        ("gemma2", {"query_pre_attn_scalar": 30, "attention_bias": True, "rope_parameters": YARN}),
        ("gemma2", {"attn_logit_softcapping": None, "final_logit_softcapping": None}),
        ("gemma3_text", {"sliding_window": CONTEXT, "tie_word_embeddings": False}),
        ("phi3", {"sliding_window": None, "rope_parameters": None}),
        ("granite", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
        (
            "smollm3",
            {"no_rope_layers": [0, 1, 0, 1], "use_sliding_window": True, "sliding_window": 9},
        ),
        ("olmo2", {"attention_bias": True, "rope_parameters": YARN}),
        (
            "glm4_moe",
            {"n_group": 1, "topk_group": 1, "norm_topk_prob": False, "use_qk_norm": False},
        ),
        ("glm4_moe", {"first_k_dense_replace": 0, "rope_parameters": YARN}),
        ("gpt_oss", {"swiglu_limit": 1.5, "swiglu_alpha": 1.0, "attention_bias": False}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else value,
)
def test_other_settings(tmp_path, family, settings):
    write_model(tmp_path, family, **FAMILIES[family] | settings)
    assert_matches(tmp_path, load_reference(tmp_path))


@pytest.mark.parametrize("family", ["qwen3_moe", "glm4_moe"])
def test_stacked_experts(folder_of, tmp_path, family):
    reference = load_reference(folder_of(family))
    reference.save_pretrained(tmp_path, save_original_format=False)
    assert b"experts.gate_up_proj" in (tmp_path / "model.safetensors").read_bytes()
    assert_matches(tmp_path, reference)


def test_the_layer_that_predicts_a_further_token_is_left_out(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("glm4_moe"), tmp_path / "model")
    reference = write_gguf(
        folder_of("glm4_moe"),
        path := tmp_path / "model.gguf",
        settings={"glm4moe.block_count": 4, "glm4moe.nextn_predict_layers": 1},
        edit=lambda t: t.update({"blk.3.nextn.enorm.weight": t["output_norm.weight"]}),
    )
    assert_matches(path, reference)
    edit_tensors(folder, lambda t: t.update({"model.layers.3.enorm.weight": torch.ones(42)}))
    edit_json(folder / "config.json", drop=["num_mtp_layers"], num_nextn_predict_layers=1)
    assert_matches(folder, reference)
    edit_json(folder / "config.json", num_nextn_predict_layers=0)
    assert_refused(folder, "model.layers.3.enorm", "no place")


@pytest.mark.parametrize("as_published", [True, False])
def test_gemma_3_that_also_takes_images(folder_of, tmp_path, as_published):
    vision = {"hidden_size": 8, "intermediate_size": 8, "image_size": 14, "patch_size": 14}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    text = SIZES | FAMILIES["gemma3_text"] | {"final_logit_softcapping": None}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=1, eos_token_id=[1, 106]
    )
    reference = transformers.Gemma3ForConditionalGeneration(config).eval()
    weights = load_reference(folder_of("gemma3_text")).model.state_dict()
    reference.model.language_model.load_state_dict(weights)
    reference.save_pretrained(tmp_path, save_original_format=as_published)
    (tmp_path / "generation_config.json").unlink()
    assert_matches(tmp_path, reference)
    assert Model(tmp_path).config.eos_tokens == (1, 106)


def test_gemma_3_with_its_first_settings(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("gemma3_text"), tmp_path / "model")
    first = {"rope_theta": 900, "rope_local_base_freq": 50, "sliding_window_pattern": 3}
    scaling = {"rope_type": "linear", "factor": 8.0}
    edit_json(
        folder / "config.json", ["rope_parameters", "layer_types"], rope_scaling=scaling, **first
    )
    assert_matches(folder, load_reference(folder))


@pytest.mark.parametrize(
    ("family", "settings", "keys"),
    [
        ("gpt_oss", {}, ["gpt-oss.rope.scaling.yarn_truncate"]),
        ("gemma2", {"final_logit_softcapping": 30.0}, ["gemma2.final_logit_softcapping"]),
    ],
)
def test_keys_that_older_gguf_files_lack(tmp_path, family, settings, keys):
    folder, path = write_model(tmp_path, family, **FAMILIES[family] | settings), tmp_path / "m.gguf"
    assert_matches(path, write_gguf(folder, path, settings=dict.fromkeys(keys)))


def test_gguf_file_of_gemma_2_with_27_billion_weights(tmp_path):
    """Only its count of layers tells that it scales queries by its hidden size."""
    settings = {"num_hidden_layers": 46, "query_pre_attn_scalar": 7, "spread": 0.1}
    folder = write_model(tmp_path, "gemma2", **FAMILIES["gemma2"] | settings)
    assert_matches(path := tmp_path / "model.gguf", write_gguf(folder, path))


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("gemma3_text", "gemma3.attn_logit_softcapping", 50.0),
        ("olmo2", "olmo2.attention.sliding_window", 9),
        ("granite", "granite.rope.scaling.finetuned", False),
        ("glm4_moe", "glm4moe.expert_gating_func", 1),
        ("glm4_moe", "glm4moe.nextn_predict_layers", 3),
        ("phi3", "phi3.rope.dimension_count", 5),
        ("smollm3", "smollm3.attention.rope_pattern", [True]),
    ],
)
def test_gguf_settings_that_are_refused(folder_of, tmp_path, family, key, value):
    write_gguf(folder_of(family), path := tmp_path / "model.gguf", settings={key: value})
    assert_refused(path, key)


def test_the_engine_imports_nothing_of_a_model():
    engine = {"_engine", "_cache", "_paging", "_recording", "_sampler", "_mirror", "_ranks"}
    for name in engine:
        source = Path(_engine.__file__).with_name(f"{name}.py").read_text()
        assert set(re.findall(r"from hotops\.llama\.(\w+)", source)) <= engine
