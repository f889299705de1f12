"""The runner on an accelerator, against itself on the CPU."""

import pytest
import torch

from hotops import _cli
from hotops.llama import Model
from support.llama_models import assert_within_rounding, random_tokens, stepwise_logits, write_model


def test_it_gives_the_cpus_logits(tiny, accelerator):
    found, expected = (
        stepwise_logits(Model(tiny, device=device, chunk_tokens=50), random_tokens(140), 20)
        for device in (accelerator.device, "cpu")
    )
    assert_within_rounding(found, expected)


@pytest.mark.parametrize(
    ("model_type", "stored", "options", "expected"),
    [
        ("llama", torch.float32, {}, "float32"),
        ("llama", torch.float16, {}, "float16"),
        ("llama", torch.bfloat16, {}, "bfloat16"),
        ("llama", torch.bfloat16, {"cache_dtype": "float16"}, "float32"),
        ("gemma2", torch.float16, {}, "bfloat16"),
    ],
    ids=str,
)
def test_the_default_dtype(accelerator, tmp_path, model_type, stored, options, expected):
    folder = write_model(tmp_path, model_type, stored, num_hidden_layers=1)
    assert Model(folder, device=accelerator.device, cache_tokens=64, **options).dtype == expected
    assert Model(folder, cache_tokens=64, **options).dtype == "float32"


def test_half_precision_beyond_the_first_recording(accelerator, tmp_path):
    """These sizes suit the vendors' fused attention and rotation."""
    folder = write_model(tmp_path, num_hidden_layers=1, head_dim=32)
    found, expected = (
        stepwise_logits(Model(folder, device=device, dtype="float16"), random_tokens(259), 6)
        for device in (accelerator.device, "cpu")
    )
    assert (found - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("sampling", [[], ["--temperature=0.8", "--top-k=20", "--seed=1"]], ids=str)
def test_generate_writes_the_cpus_text(tiny, accelerator, capsys, sampling):
    texts = []
    own = accelerator.device.partition(":")[0]
    # A composed back end has random numbers of its own, so it can only repeat itself.
    for device in own, own if sampling and accelerator.is_composed else "cpu":
        words = ["generate", "Hello", "--raw", f"--model={tiny}", "--max-tokens=12", *sampling]
        assert _cli.main([*words, f"--device={device}"]) == 0
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1] != "\n"
