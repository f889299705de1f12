"""The host's bookkeeping for a paged KV cache: which page and slot each token goes to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import hotops
from hotops import Tensor

PAGE_SIZE = 64  # tokens


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


class Step(NamedTuple):
    """One forward pass over new tokens of several sequences, laid end to end."""

    tokens: Tensor
    positions: Tensor
    slots: Tensor
    query_starts: Tensor  # running totals of each sequence's new tokens
    key_starts: Tensor  # and of all its tokens
    page_table: Tensor
    longest_query: int
    longest_key: int


class PagedBatch:
    """A batch of growing sequences, which take pages from one pool as they need them."""

    def __init__(self, pages: int, max_batch: int, max_rows: int, device: str) -> None:
        self.lengths: list[int] = []
        self._pages = pages
        self._pages_taken = 0
        # The five lists of a step share a buffer, so that one copy takes them to the device.
        self._host_lists = np.zeros((5, max(max_rows, max_batch + 1)), np.int32)
        self._host_table = np.zeros((max_batch, pages), np.int32)
        self._lists = hotops.empty(self._host_lists.shape, "int32", device)
        self._table = hotops.empty(self._host_table.shape, "int32", device)
        self._views: dict[tuple[int, int], tuple[Tensor, ...]] = {}

    def restart(self, sequences: int) -> None:
        self.lengths = [0] * sequences
        self._pages_taken = 0

    def check_room(self, lengths: Sequence[int]) -> None:
        needed = sum(map(pages_for, lengths))
        if needed > self._pages:
            raise ValueError(
                f"the batch needs {needed * PAGE_SIZE} tokens of KV cache, in pages of "
                f"{PAGE_SIZE}, but 'cache_tokens' gives {self._pages * PAGE_SIZE}"
            )

    def append(self, pieces: Sequence[Sequence[int] | None]) -> Step:
        """Adds a piece to each sequence. None stands for one row of padding, which is not kept."""
        tokens, positions, slots, query_starts, key_starts = self._host_lists
        pages_before = self._pages_taken
        row = keys = longest_query = longest_key = 0
        for sequence, piece in enumerate(pieces):
            if piece is None:
                tokens[row], positions[row], slots[row] = 0, 0, -1
                row += 1
            for token in piece or ():
                tokens[row], positions[row] = token, self.lengths[sequence]
                slots[row] = self._take_slot(sequence)
                row += 1
            visible = self.lengths[sequence] if piece else 0
            keys += visible
            query_starts[sequence + 1], key_starts[sequence + 1] = row, keys
            longest_query = max(longest_query, 1 if piece is None else len(piece))
            longest_key = max(longest_key, visible)

        hotops.copy(self._host_lists, self._lists)
        if self._pages_taken > pages_before:
            hotops.copy(self._host_table, self._table)
        return Step._make((*self._device_views(row, len(pieces)), longest_query, longest_key))

    def _take_slot(self, sequence: int) -> int:
        column, offset = divmod(self.lengths[sequence], PAGE_SIZE)
        if offset == 0:
            self._host_table[sequence, column] = self._pages_taken
            self._pages_taken += 1
        self.lengths[sequence] += 1
        return self._host_table.item(sequence, column) * PAGE_SIZE + offset

    def _device_views(self, rows: int, sequences: int) -> tuple[Tensor, ...]:
        # The table keeps its full width, so that a new page changes no layout and needs no plan.
        if (rows, sequences) not in self._views:
            sizes = rows, rows, rows, sequences + 1, sequences + 1
            lists = [self._lists[index, :size] for index, size in enumerate(sizes)]
            self._views[rows, sequences] = (*lists, self._table[:sequences])
        return self._views[rows, sequences]
