"""Vision models give transformers' logprobs. In Qwen's, an image's tokens have 3 positions."""

import copy

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from support.llama_models import SIZES, random_tokens, write_byte_tokenizer
from support.serving import (
    PROMPTS,
    STEPS,
    all_logprobs,
    greedy,
    in_engine,
    logprob_error,
    logprob_rows,
)

MARKERS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
START, IMAGE, END, VIDEO = range(260, 264)
PATCH, DEPTH, NEW_TOKENS = 4, 2, 4
TEXT = SIZES | {"vocab_size": VIDEO + 1, "hidden_size": 72}
ROTARY = {"rope_type": "default", "rope_theta": 100.0}
VISION = {"hidden_size": 24, "intermediate_size": 38, "patch_size": PATCH}
QWEN_VISION = VISION | {"depth": DEPTH, "num_heads": 2, "out_hidden_size": 72}
QWEN_TOKENS = {
    **{"vision_start_token_id": START, "vision_end_token_id": END},
    **{"image_token_id": IMAGE, "video_token_id": VIDEO},
}
FAMILIES = {
    "qwen2_5_vl": {
        "text_config": TEXT | {"rope_parameters": ROTARY | {"mrope_section": [1, 2, 3]}},
        "vision_config": QWEN_VISION | {"window_size": 4 * PATCH, "fullatt_block_indexes": [1]},
        **QWEN_TOKENS,
    },
    "qwen3_5": {
        "text_config": {
            **TEXT,
            **{"layer_types": ["linear_attention", "full_attention"], "head_dim": 32},
            **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
            **{"linear_key_head_dim": 6, "linear_value_head_dim": 10},
            "rope_parameters": {
                **ROTARY,
                **{"mrope_section": [3, 3, 2], "mrope_interleaved": True},
                "partial_rotary_factor": 0.5,
            },
        },
        "vision_config": QWEN_VISION | {"num_position_embeddings": 16},
        **QWEN_TOKENS,
    },
    "gemma3": {
        "text_config": TEXT
        | {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]},
        "vision_config": VISION
        | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 4 * PATCH},
        "mm_tokens_per_image": 4,
    },
}


def write_family(folder, family):
    """Gives transformers' model and tokenizer."""
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(FAMILIES[family]))
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    for name, parameter in model.named_parameters():
        parameter.data.normal_(*(1, 0.2) if "norm" in name else (0, 0.2))
    model.save_pretrained(folder)
    write_byte_tokenizer(folder)
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(folder / "tokenizer.json"))
    tokenizer.add_tokens(MARKERS, special_tokens=True)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def without_videos(processor, pixels, tokenizer):
    """They would need torchvision."""

    class ImagesOnly(processor):
        def __init__(self, image_processor, tokenizer):
            super().__init__(image_processor, tokenizer)
            self.video_processor = image_processor

    return ImagesOnly(pixels, tokenizer)


@pytest.mark.parametrize(
    ("family", "kind", "info"),
    [
        ("qwen2_5_vl", "Qwen2_5_VLProcessor", "qwen2_5_vl.Qwen2_5_VLProcessingInfo"),
        ("qwen3_5", "Qwen3VLProcessor", "qwen3_vl.Qwen3VLProcessingInfo"),
    ],
)
def test_an_image(tmp_path, monkeypatch, family, kind, info):
    model, tokenizer = write_family(tmp_path, family)
    size = {"shortest_edge": 64, "longest_edge": 64 * 64}
    pixels = Qwen2VLImageProcessorPil(patch_size=PATCH, size=size)
    pixels.save_pretrained(tmp_path)
    processor = without_videos(getattr(transformers, kind), pixels, tokenizer)
    getter = f"vllm.model_executor.models.{info}.get_hf_processor"
    monkeypatch.setattr(getter, lambda self, **options: processor)

    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 56, 3), dtype="uint8"))
    prompt = [*random_tokens(5), START, IMAGE, END, *random_tokens(4, seed=1)]

    def work(engine):
        engine.collective_rpc("start_counting")
        request = {"prompt_token_ids": prompt, "multi_modal_data": {"image": image}}
        (reply,) = engine.generate(request, greedy(NEW_TOKENS, logprobs=-1, detokenize=False))
        return reply, engine.collective_rpc("stop_counting")

    reply, (calls,) = in_engine(tmp_path, work, limit_mm_per_prompt={"video": 0}, **STEPS)
    (output,) = reply.outputs
    tokens = torch.tensor([reply.prompt_token_ids + output.token_ids[:-1]])
    assert (tokens == IMAGE).sum() == 5 * 7  # more than a step's
    inputs = pixels(image, return_tensors="pt")
    with torch.no_grad():
        logits = model(tokens, mm_token_type_ids=(tokens == IMAGE).int(), **inputs).logits
    expected = logits[0, -NEW_TOKENS:].log_softmax(-1)
    found = logprob_rows(output.logprobs)
    assert (torch.tensor(found) - expected).abs().max() < 2e-5 * expected.abs().max()
    layers = 1 if family == "qwen3_5" else 2
    assert calls["rotary_embedding"] == calls["reshape_and_cache_flash"] > layers * NEW_TOKENS
    assert calls["flash_attn_varlen_func"] == calls["rotary_embedding"] + DEPTH
    assert calls["conv3d"] == 1


@pytest.mark.parametrize("family", ["qwen3_5", "gemma3"])
def test_text_alone_is_replayed(tmp_path, family):
    def work(engine):
        results, _ = all_logprobs(engine, PROMPTS, 16)
        return results, engine.apply_model(lambda model: len(model.forward._graphs))

    model, _ = write_family(tmp_path, family)
    results, graphs = in_engine(tmp_path, work, language_model_only=True, **STEPS)
    assert logprob_error(results, model) < 2e-5
    assert graphs == [1]


def test_the_refusal_of_gemmas_images_names_the_flag_for_text(tmp_path):
    write_family(tmp_path, "gemma3")
    with pytest.raises(RuntimeError, match=r"cannot serve images .*--language-model-only"):
        in_engine(tmp_path, lambda engine: None, **STEPS)
