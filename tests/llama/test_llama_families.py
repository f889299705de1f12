"""A new family needs no change outside its own file, and the engine knows none."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

import hotops
from hotops.llama import Model, _config, _engine
from hotops.llama._families.llama import Llama
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, attention, mlp, rotary
from support.llama_models import (
    assert_within_rounding,
    load_reference,
    random_tokens,
    reference_logits,
    stepwise_logits,
    write_model,
)


class Fused(Llama):
    model_type = "phi3"
    names = NAMES | {
        "q+k+v": ("self_attn.qkv_proj.weight", "attn_qkv.weight"),
        "gate+up": ("mlp.gate_up_proj.weight", "ffn_up.weight"),
    }


def scale(layer, stream, factor):
    number = layer.later(lambda: hotops.fill(hotops.empty((), "float32"), factor))
    return lambda state: hotops.mul(getattr(state, stream), number.value, getattr(state, stream))


@dataclass(frozen=True, kw_only=True)
class Scaled(Llama):
    model_type = "granite"
    embedding_multiplier: float
    residual_multiplier: float
    attention_multiplier: float

    @classmethod
    def read_own(cls, settings):
        return {name: settings.positive(name) for name in SCALES}

    def block(self, layer):
        return [
            *[scale(layer, "residual", self.embedding_multiplier)] * (layer.index == 0),
            Norm(layer, "attention_norm"),
            attention(layer, rotary(layer), softmax_scale=self.attention_multiplier),
            scale(layer, "wide", self.residual_multiplier),
            Norm(layer, "mlp_norm"),
            mlp(layer),
            scale(layer, "wide", self.residual_multiplier),
        ]

    def edit_logits(self, logits):
        hotops.add(logits, logits, out=logits)


SCALES = {"embedding_multiplier": 3.0, "residual_multiplier": 0.4, "attention_multiplier": 0.1}


@pytest.mark.parametrize(
    ("family", "settings"),
    [(Fused, {"pad_token_id": 0}), (Scaled, SCALES | {"logits_scaling": 0.5})],
    ids=["fused tensors", "own settings and parts"],
)
def test_a_new_family_gives_transformers_logits(tmp_path, monkeypatch, family, settings):
    monkeypatch.setattr(_config, "FAMILIES", [family])
    tokens = random_tokens(70)
    reference = load_reference(write_model(tmp_path, family.model_type, **settings))
    logits = stepwise_logits(Model(tmp_path, chunk_tokens=50), tokens, 10)
    assert_within_rounding(logits, reference_logits(reference, tokens, 10))


def test_the_engine_imports_nothing_of_a_model():
    engine = {"_engine", "_cache", "_paging", "_recording", "_sampler", "_mirror", "_ranks"}
    for name in engine:
        source = Path(_engine.__file__).with_name(f"{name}.py").read_text()
        assert set(re.findall(r"from hotops\.llama\.(\w+)", source)) <= engine
