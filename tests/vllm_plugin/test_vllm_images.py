"""A Qwen vision model gives transformers' logprobs for an image, whose tokens have 3 positions."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from support.llama_models import SIZES, random_tokens, write_byte_tokenizer
from support.serving import STEPS, greedy, in_engine

MARKERS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
START, IMAGE, END, VIDEO = range(260, 264)
PATCH, NEW_TOKENS = 4, 4
VISION = {
    "depth": 2,
    "hidden_size": 24,
    "intermediate_size": 38,
    "num_heads": 2,
    "out_hidden_size": 72,
    "patch_size": PATCH,
    "window_size": 4 * PATCH,
    "fullatt_block_indexes": [1],
}


class ImagesOnly(transformers.Qwen2_5_VLProcessor):
    """Its videos would need torchvision."""

    def __init__(self, image_processor, tokenizer):
        super().__init__(image_processor, tokenizer)
        self.video_processor = image_processor


@pytest.fixture
def model(tmp_path):
    rotary = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [1, 2, 3]}
    text = SIZES | {"vocab_size": VIDEO + 1, "hidden_size": 72, "rope_parameters": rotary}
    config = transformers.Qwen2_5_VLConfig(
        text_config=text,
        vision_config=VISION,
        vision_start_token_id=START,
        image_token_id=IMAGE,
        vision_end_token_id=END,
        video_token_id=VIDEO,
    )
    torch.manual_seed(0)
    model = transformers.Qwen2_5_VLForConditionalGeneration(config).eval()
    for name, parameter in model.named_parameters():
        parameter.data.normal_(*(1, 0.2) if "norm" in name else (0, 0.2))
    model.save_pretrained(tmp_path)
    return model


def test_an_image(tmp_path, monkeypatch, model):
    write_byte_tokenizer(tmp_path)
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(tmp_path / "tokenizer.json"))
    tokenizer.add_tokens(MARKERS, special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    size = {"shortest_edge": 64, "longest_edge": 64 * 64}
    pixels = Qwen2VLImageProcessorPil(patch_size=PATCH, size=size)
    pixels.save_pretrained(tmp_path)
    info = "vllm.model_executor.models.qwen2_5_vl.Qwen2_5_VLProcessingInfo"
    processor = ImagesOnly(pixels, tokenizer)
    monkeypatch.setattr(f"{info}.get_hf_processor", lambda self, **options: processor)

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
    found = [[step[token].logprob for token in range(len(step))] for step in output.logprobs]
    assert (torch.tensor(found) - expected).abs().max() < 2e-5 * expected.abs().max()
    assert calls["rotary_embedding"] == calls["reshape_and_cache_flash"] > 2 * NEW_TOKENS
    assert calls["flash_attn_varlen_func"] == calls["rotary_embedding"] + VISION["depth"]
    assert calls["conv3d"] == 1
