"""From logits to tokens and logprobs. The tables are those of vLLM's sampler, by slot."""

import math
from typing import Any

import torch
from torch import Tensor
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.worker.cpu.logits_processors import LogitsContext
from vllm.v1.worker.cpu.logprob import compute_topk_scores
from vllm.v1.worker.cpu.sampler import CPUSampler

import hotops


class Sampler(CPUSampler):
    def __call__(self, logits: Tensor, input_batch: Any) -> Any:
        self._has_no_token: Tensor | None = None
        output = super().__call__(logits, input_batch)
        if self._has_no_token is not None:
            output.num_nans = self._has_no_token * output.num_sampled  # 0 within a prompt
        return output

    def add_request(self, req_idx: int, sampling_params: Any) -> None:
        # A tokenizer may have more tokens than its model, and vLLM would index the logits by them.
        if words := sampling_params.bad_words_token_ids:
            words[:] = [word for word in words if word[-1] < self.sampling_states.vocab_size]
        super().add_request(req_idx, sampling_params)

    def sample(
        self,
        logits: Tensor,
        slots: Tensor,
        idx_mapping: Tensor,
        idx_mapping_np: Any,
        positions: Tensor,
        input_ids: Tensor,
        expanded_local_pos: Tensor,
        seq_lens_upper_bound_np: Any,
        return_logprobs: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Gives the tokens, and the logits that they were drawn from."""
        batch = {
            "expanded_idx_mapping": slots,
            "idx_mapping": idx_mapping,
            "idx_mapping_np": idx_mapping_np,
            "pos": positions,
            "input_ids": input_ids,
            "expanded_local_pos": expanded_local_pos,
            "seq_lens_upper_bound_np": seq_lens_upper_bound_np,
        }
        states = self.sampling_states
        seeds, temperature = states.seeds[slots], states.temperature[slots]
        shows_cuts = return_logprobs and self.logprobs_mode.startswith("processed")
        if shows_cuts or self.return_sampling_mask:
            logits = self.apply_sampling_params(logits, **batch)
            return self._draw(logits, 0, 1.0, seeds, positions, temperature.sign(), 0.0), logits
        if self.needs_logits_processing[idx_mapping_np].any():
            if return_logprobs:
                logits = logits.clone()  # logprobs are of the model's own
            context = LogitsContext(**batch)
            for processor in self.logits_processors:
                logits = processor.apply(logits, context)
            self.thinking_budget_state.apply(logits, context)
        top_k, top_p, min_p = states.top_k[slots], states.top_p[slots], states.min_p[slots]
        return self._draw(logits, top_k, top_p, seeds, positions, temperature, min_p), logits

    def _draw(
        self,
        logits: Tensor,
        top_k: Any,
        top_p: Any,
        seeds: Tensor,
        positions: Tensor,
        temperature: Tensor,
        min_p: Any,
    ) -> Tensor:
        """A draw depends on its request's seed and position alone, and not on the batch."""
        tokens = torch.empty_like(positions)
        options: Any = {"seed": seeds, "offset": positions, "out": tokens}
        options |= {"temperature": temperature, "min_p": min_p}
        try:
            hotops.top_k_top_p_sampling_from_logits(logits, top_k, top_p, **options)
        except ValueError:
            # An exception would end every request. The scheduler drops these rows' tokens.
            self._has_no_token = ~logits.amax(1).isfinite()
            others = logits.masked_fill(self._has_no_token[:, None], 0)
            hotops.top_k_top_p_sampling_from_logits(others, top_k, top_p, **options)
        return tokens


def apply_penalties(penalties: Any, logits: Tensor, context: Any) -> Tensor:
    requests = penalties.req_states
    hotops.apply_penalties(
        logits,
        requests.all_token_ids,
        requests.prompt_len,
        requests.total_len,
        penalties.repetition_penalty,
        penalties.frequency_penalty,
        penalties.presence_penalty,
        context.expanded_idx_mapping,
    )
    return logits


def apply_logit_bias(
    logits: Tensor,
    slots: Tensor,
    positions: Tensor,
    allowed_counts: Tensor,
    allowed_tokens: Tensor,
    bias_counts: Tensor,
    biased_tokens: Tensor,
    biases: Tensor,
    min_lengths: Tensor,
    stop_counts: Tensor,
    has_grammar: Tensor,
    stop_tokens: Tensor,
    any_has_grammar: bool,
) -> None:
    """Applies `allowed_token_ids`, `logit_bias` and `min_tokens`, in that order."""
    for row in allowed_counts[slots].nonzero().flatten():
        tokens = allowed_tokens[slots[row], : allowed_counts[slots[row]]]
        kept = logits[row, tokens]
        logits[row].fill_(-math.inf)[tokens] = kept
    hotops.apply_logit_bias(logits, biased_tokens, biases, bias_counts, slots)
    is_early = (positions + 1 < min_lengths[slots]) & (stop_counts[slots] > 0)
    for row in is_early.nonzero().flatten():
        tokens = stop_tokens[slots[row], : stop_counts[slots[row]]]
        stops = logits[row, tokens]
        logits[row, tokens] = -math.inf
        if has_grammar[slots[row]] and logits[row].max() == -math.inf:
            logits[row, tokens] = stops  # a finished grammar allows nothing else


def top_logprobs(logits: Tensor, count: int, tokens: Tensor, *others: Any, **options: Any) -> Any:
    """Gives the logprobs of `tokens`, and after them those of the likeliest `count`."""
    if options.get("max_per_req_token_ids") or options.get("logits_mode"):
        return compute_topk_scores(logits, count, tokens, *others, **options)
    logprobs = hotops.log_softmax(logits, -1, torch.float32)
    _, likeliest = hotops.topk(logits, count)
    chosen = tokens.long().unsqueeze(1)
    listed = torch.cat([chosen, likeliest], 1)
    ranks = (logits >= logits.gather(1, chosen)).sum(1)
    return LogprobsTensors(listed, logprobs.gather(1, listed), ranks)
