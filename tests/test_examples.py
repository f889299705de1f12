"""The Python programs in examples/ against transformers. test_cpp_package.py builds the C++ one."""

import huggingface_hub
import pytest
import torch
import transformers

from examples import continuous_batching as batching
from examples import sentence_embeddings as embeddings
from support.checkpoints import fetch_checkpoint
from support.llama_models import assert_within_rounding, load_reference, reference_logits

pytestmark = pytest.mark.xdist_group("examples")


@pytest.fixture(autouse=True)
def stay_in_the_cache(monkeypatch):
    """The wider fixtures have fetched the models by now, or skipped."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def llama(checkpoint):
    return batching.Model(pages=6)


@pytest.fixture(scope="module")
def minilm():
    files = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    return fetch_checkpoint(embeddings.MODEL, files)


def test_requests_that_come_and_go_get_transformers_logits(llama, checkpoint, monkeypatch):
    steps, last_logits, forward = [], {}, llama.forward

    def noting(batch):
        logits = forward(batch)
        steps.append([len(span) for _, span in batch])
        for (request, _), row in zip(batch, logits, strict=True):
            last_logits[request] = torch.from_numpy(row)
        return logits

    monkeypatch.setattr(llama, "forward", noting)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    story = tokenizer.encode("Once upon a time, a keeper lived in a lighthouse by the sea. " * 3)
    work = [(story[:13], 8), (story[2:39], 3), (story[5:6], 5), (story[7:30], 4)]
    engine = batching.Engine(llama, step_tokens=20)
    requests = []
    for prompt, max_tokens in work:
        requests.append(engine.submit(prompt, max_tokens))
        engine.step()
    assert list(engine.waiting) == requests[-1:]  # it has to take another's pages
    while engine.waiting or engine.running:
        engine.step()

    assert [1, 19] in steps  # a decoded token beside a piece of a prompt
    assert max(map(sum, steps)) == 20
    assert sorted(engine.free_pages) == list(range(llama.pages))
    reference = load_reference(checkpoint)
    for (prompt, max_tokens), request in zip(work, requests, strict=True):
        expected = reference_logits(reference, request.tokens[:-1], max_tokens)
        assert request.tokens == prompt + expected.argmax(-1).tolist()
        assert_within_rounding(last_logits[request], expected[-1])


def test_a_request_that_could_never_end_is_refused(llama):
    engine = batching.Engine(llama, step_tokens=20)
    for length, max_tokens in [(0, 1), (1, 0), (90, 7)]:
        with pytest.raises(ValueError, match="at most 96 in all"):
            engine.submit([5] * length, max_tokens)
    assert not engine.waiting


def test_batching_prints_a_reply_up_to_its_end(checkpoint, capsys):
    batching.main(["What is the capital of France?"])
    expected = "> What is the capital of France?\nThe capital of France is Paris.\n"
    assert capsys.readouterr().out == expected


def test_embeddings_are_those_of_transformers(minilm):
    sentences = ["A cat sleeps.", "", "Où est le café? 猫", "The ship sailed on and on. " * 50]
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm)
    batch = tokenizer(sentences, padding=True, truncation=True, max_length=256, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(minilm)(**batch).last_hidden_state
    expected = torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))
    vectors = torch.from_numpy(embeddings.Encoder().embed(sentences))
    torch.testing.assert_close(vectors, expected, rtol=0, atol=5e-6)


def test_embeddings_rank_by_meaning(minilm, capsys):
    embeddings.main(["A cat sleeps.", "Prices fell.", "The kitten naps."])
    lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
    assert [text for _, text in lines] == ["A cat sleeps.", "The kitten naps.", "Prices fell."]
    assert lines[0][0] == "1.000"
