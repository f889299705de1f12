"""The forward pass. Prefill and decode are the same code on different numbers of rows."""

from dataclasses import replace

import hotops
from hotops import Tensor
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._paging import Step
from hotops.llama._parts import State, project
from hotops.llama._ranks import AddUp
from hotops.llama._sharding import share_features


class Transformer:
    """A family's blocks, between the embedding table and the vocabulary's projection."""

    def __init__(self, family: Family, model: Builder) -> None:
        self.hidden_size, self.vocab_size = family.hidden_size, family.vocab_size
        self.context_length, self.dtype = family.context_length, model.dtype
        self.short_context, self.cache = family.short_context, model.cache
        self._family, self._is_shared = family, model.ranks.count > 1
        self._vocabulary = share_features("a vocabulary", family.vocab_size, model.ranks)
        self._table, self._head = model.vocabulary(self._vocabulary)
        blocks = [family.block(replace(model, index=index)) for index in range(family.layers)]
        blocks = [family.beginning(model), *blocks, family.ending(model)]
        self._parts = [part for block in blocks for part in block]
        self._streams = [
            model.buffer("residual", self.hidden_size, dtype="float32"),
            model.buffer("hidden", self.hidden_size, dtype="float32"),
            model.buffer("hidden", self.hidden_size),
        ]
        model.load()
        table, format, *_ = self._table.value[0]
        shape = (model.rows, table.shape[1] if format else 0)
        self._table_rows = hotops.empty(shape, "uint8", model.ranks.device)

    def forward(self, step: Step, add_up: AddUp) -> Tensor:
        rows, (table, format, *_) = len(step.tokens), self._table.value[0]
        residual, wide, hidden = (stream.value[:rows] for stream in self._streams)
        hotops.unpack_rows(step.tokens, table, self._table_rows[:rows] if format else residual)
        if format:
            hotops.dequantize(self._table_rows[:rows], format, residual)
        state = State(step, add_up if self._is_shared else None, residual, hidden, wide)
        for part, state.next_part in zip(self._parts, [*self._parts[1:], None], strict=True):
            if len(state.wide):
                part(state)
        return state.wide

    def write_logits(self, states: Tensor, logits: Tensor, add_up: AddUp) -> None:
        if self._is_shared:
            # A sum with zeros gathers shares of any size, and is exact.
            share = self._vocabulary.share
            hotops.fill(logits, 0, logits)
            project(states, self._head, logits[:, share.start : share.stop])
            add_up(logits)
        else:
            project(states, self._head, logits)
        self._family.edit_logits(logits)
