"""SmolLM2-135M-Instruct in float32 gives transformers' greedy tokens, however it is scheduled."""

import pytest
import transformers

from support.checkpoints import SMALL_MODEL
from support.llama_models import reference_logits
from support.serving import generate, greedy, in_engine, small_reference

LAYERS = 30
BLOCK = 32
TEXT = (
    "The lighthouse stood on a rock two miles from the harbour. Every evening its keeper climbed "
    "the hundred and twelve steps, trimmed the wick, wound the clockwork and wrote the weather in "
    "a green book. In the winter of 1887 a storm cut him off for nineteen days, and when the boat "
    "came at last, the crew found that he had used the time to teach himself geometry, from a book "
    "that a passenger had left behind. Asked whether he had been afraid, he said that"
)


@pytest.fixture(scope="module")
def words():
    return transformers.AutoTokenizer.from_pretrained(SMALL_MODEL).encode(TEXT)


@pytest.fixture(scope="module")
def runs(words):
    """Replies and counts of calls, by case."""

    def work(engine):
        mixed = [words[index : index + 2 + index * 7 % 23] for index in range(31)]
        limits = [greedy(2 + index % 7) for index in range(32)]
        # Each starts in one block and grows into a second, and the cache has no room for that.
        crowd = [words[index : index + BLOCK - 2] for index in range(14)]
        cases = {
            "alone": generate(engine, [words], greedy(16)),
            "prefix": generate(engine, [words[:-9]], greedy(16)),
            "mixed": generate(engine, [*mixed, words[3:]], limits),
        }
        before = preemptions(engine)
        cases["preempted"] = generate(engine, crowd, greedy(8))
        return cases, preemptions(engine) - before

    def preemptions(engine):
        return next(m.value for m in engine.get_metrics() if m.name == "vllm:num_preemptions")

    options = {"num_gpu_blocks_override": 20, "max_model_len": 256, "disable_log_stats": False}
    return in_engine(SMALL_MODEL, work, max_num_batched_tokens=96, **options)


@pytest.fixture(scope="module")
def reference():
    return small_reference()


@pytest.mark.parametrize(
    ("case", "count"), [("alone", 1), ("prefix", 1), ("mixed", 32), ("preempted", 14)]
)
def test_greedy_tokens(runs, reference, case, count):
    replies, (calls,) = runs[0][case]
    assert len(replies) == count
    for reply in replies:
        tokens = list(reply.outputs[0].token_ids)
        logits = reference_logits(reference, reply.prompt_token_ids + tokens[:-1], len(tokens))
        assert tokens == logits.argmax(-1).tolist()

    steps = calls["top_k_top_p_sampling_from_logits"]
    for name in "rotary_embedding", "reshape_and_cache_flash", "flash_attn_varlen_func":
        assert calls[name] == LAYERS * steps
    assert calls["rms_norm"] + calls["fused_add_rms_norm"] == (2 * LAYERS + 1) * steps
    assert calls["linear"] == (4 * LAYERS + 1) * steps


def test_the_cases_are_what_they_say(runs, words):
    cases, preemptions = runs
    assert len(words) > 96  # more than one step's
    assert [cases[name][0][0].num_cached_tokens for name in ("alone", "prefix")] == [0, 2 * BLOCK]
    assert preemptions > 0
