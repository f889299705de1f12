"""The index arithmetic of a step, for which vLLM's runner has compiled code.

The signatures are vLLM's. Tables have a row for each of the runner's slots, `slots` names the slot
of each request in the batch, and `starts` where its tokens start. There are no draft tokens.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]


def _places(slots: Tensor, starts: Tensor, computed: Tensor) -> tuple[Indices, Indices]:
    """Gives the slot and the position of each token of the batch."""
    bounds, own = starts.numpy(), slots.numpy()
    lengths = bounds[1:] - bounds[:-1]
    shifts = computed.numpy()[own] - bounds[:-1]
    return own.repeat(lengths), np.arange(bounds[-1]) + shifts.repeat(lengths)


def prepare_prefill_inputs(
    input_ids: Tensor,
    next_prefill_tokens: Tensor,  # only speculation reads them
    slots: Tensor,
    starts: Tensor,
    all_tokens: Tensor,
    prefill_lengths: Tensor,
    computed: Tensor,
) -> None:
    rows, positions = _places(slots, starts, computed)
    input_ids.numpy()[: len(rows)] = all_tokens.numpy()[rows, positions]


def prepare_pos_seq_lens(
    slots: Tensor, starts: Tensor, computed: Tensor, positions: Tensor, lengths: Tensor
) -> None:
    _, places = _places(slots, starts, computed)
    positions.numpy()[: len(places)] = places
    lengths.numpy()[: len(slots)] = places[starts.numpy()[1:] - 1] + 1


def prepare_mrope_positions(
    out: Tensor,
    of_prompts: Tensor,  # a row for each slot and axis
    shifts: Tensor,  # an image takes fewer positions than tokens
    slots: Tensor,
    starts: Tensor,
    prefill_lengths: Tensor,
    computed: Tensor,
) -> None:
    rows, places = _places(slots, starts, computed)
    known = of_prompts.numpy().reshape(len(shifts), len(out), -1)[rows, :, places].T
    is_known = places < prefill_lengths.numpy()[rows]
    out.numpy()[:, : len(rows)] = np.where(is_known, known, places + shifts.numpy()[rows])


def combine_sampled_and_draft_tokens(
    input_ids: Tensor,
    slots: Tensor,
    last_sampled: Tensor,
    starts: Tensor,
    lengths: Tensor,
    prefill_lengths: Tensor,
    *_: object,
) -> Tensor:
    """Gives the index of each request's last token."""
    own, lasts = slots.numpy(), starts.numpy()[1:].astype(np.int64) - 1
    decodes = lengths.numpy() > prefill_lengths.numpy()[own]
    input_ids.numpy()[lasts[decodes]] = last_sampled.numpy()[own[decodes], 0]
    return torch.from_numpy(lasts)


def post_update(
    slots: Tensor,  # -1 for a request that has ended meanwhile
    computed: Tensor,
    last_sampled: Tensor,
    bin_counts: None,
    sampled: Tensor,
    sampled_counts: Tensor,
    rejected_counts: Tensor,
    starts: Tensor | None,
    all_tokens: Tensor,
    totals: Tensor,
) -> None:
    own = slots.numpy()
    is_live = own >= 0
    if starts is not None:
        computed.numpy()[own[is_live]] += np.diff(starts.numpy())[is_live]
    grows = is_live & (sampled_counts.numpy() > 0)
    rows, tokens = own[grows], sampled.numpy()[grows, 0]
    last_sampled.numpy()[rows, 0] = tokens
    all_tokens.numpy()[rows, totals.numpy()[rows]] = tokens
    totals.numpy()[rows] += 1


def gather_block_table(table: Tensor, out: Tensor, slots: Tensor, *_: object) -> None:
    """Entries past a request's blocks are stale, and attention does not read them."""
    out.numpy()[: len(slots)] = table.numpy()[slots.numpy()]


def compute_slot_mapping(
    table: Tensor,
    out: Tensor,
    slots: Tensor,
    starts: Tensor,
    positions: Tensor,
    block_size: int,
    is_enabled: bool,
    padding: int,
) -> None:
    rows = slots.numpy().repeat(np.diff(starts.numpy()))
    blocks, offsets = np.divmod(positions.numpy()[: len(rows)], block_size)
    places = table.numpy()[rows, blocks].astype(np.int64) * block_size + offsets
    out.numpy()[: len(rows)] = places if is_enabled else padding


def get_prompt_logprobs_token_ids(
    count: int, starts: Tensor, slots: Tensor, computed: Tensor, all_tokens: Tensor
) -> Tensor:
    """Gives the token after each of the batch. What follows a request's last is not used."""
    rows, positions = _places(slots, starts, computed)
    following = np.minimum(positions + 1, all_tokens.shape[1] - 1)
    return torch.from_numpy(all_tokens.numpy()[rows, following].astype(np.int64))
