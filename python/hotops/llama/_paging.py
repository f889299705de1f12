"""The host's bookkeeping for a paged KV cache: which page and slot each token goes to."""

from collections.abc import Sequence
from itertools import starmap, takewhile
from operator import eq
from typing import NamedTuple

from hotops import Tensor
from hotops.llama._mirror import Mirror

PAGE_SIZE = 64  # tokens


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


class Step(NamedTuple):
    """One forward pass over new tokens of several sequences, laid end to end."""

    tokens: Tensor
    positions: Tensor  # rows of the rotary tables
    slots: Tensor
    query_starts: Tensor  # running totals of each sequence's new tokens
    key_starts: Tensor  # and of all its tokens
    kept_starts: Tensor  # and of its kept rows
    page_table: Tensor
    kept_rows: list[int]  # those that give logits, at most one of each sequence
    longest_query: int
    key_bound: int  # at least the longest sequence


class PagedBatch:
    """A batch of growing sequences, which take pages from one pool as they need them.

    The positions of a sequence that is longer than `short_context` start there, and not at 0.
    """

    def __init__(
        self, pages: int, max_batch: int, max_rows: int, short_context: int, device: str
    ) -> None:
        self.lengths: list[int] = []
        self._tokens: list[list[int]] = []
        self._first_positions: list[int] = []
        self._short_context = short_context
        self.committed_lengths: tuple[int, ...] = ()
        self._pages = pages
        self._pages_taken = self._pages_uploaded = 0
        # The six lists of a step share a buffer, so that one copy takes them to the device.
        self._lists = Mirror((6, max(max_rows, max_batch + 1)), "int32", device)
        self._table = Mirror((max_batch, pages), "int32", device)
        # Python writes to a memoryview several times as fast as to an array.
        self._host_lists = [row.data for row in self._lists.array]
        self._host_table = self._table.array.data

    def restart(self, prompts: Sequence[Sequence[int]], reuse: bool) -> list[list[int]]:
        """Gives the tokens of each prompt that are still to be appended."""
        kept = self._cached_start(prompts[0]) if reuse and len(prompts) == 1 else 0
        self.committed_lengths = ()
        self.lengths = [kept] * len(prompts)
        self._tokens = [list(prompt[:kept]) for prompt in prompts]
        self._first_positions = [self._first_position(len(prompt)) for prompt in prompts]
        self._pages_taken, self._pages_uploaded = pages_for(kept), 0
        return [list(prompt[kept:]) for prompt in prompts]

    def rewind_outgrown(self, tokens: Sequence[int | None]) -> list[list[int]]:
        """A sequence that `tokens` take past the short context starts again, in the same pages.

        Gives the tokens of each sequence that must be appended again first.
        """
        waiting: list[list[int]] = [[] for _ in tokens]
        for row, token in enumerate(tokens):
            if token is not None and self.lengths[row] == self._short_context:
                self.lengths[row], self._first_positions[row] = 0, self._short_context
                waiting[row] += self._tokens[row]
        return waiting

    def commit(self) -> None:
        """Notes that the cache holds every token that was appended."""
        self.committed_lengths = tuple(self.lengths)

    def roll_back(self) -> None:
        """Forgets the tokens since the last `commit`, whose pages were the last to be taken."""
        self.lengths = list(self.committed_lengths)
        self._tokens = [tokens[:n] for tokens, n in zip(self._tokens, self.lengths, strict=False)]
        self._pages_taken, self._pages_uploaded = sum(map(pages_for, self.lengths)), 0

    def check_room(self, lengths: Sequence[int]) -> None:
        needed = sum(map(pages_for, lengths))
        if needed > self._pages:
            raise ValueError(
                f"the batch needs {needed * PAGE_SIZE} tokens of KV cache, in pages of "
                f"{PAGE_SIZE}, but 'cache_tokens' gives {self._pages * PAGE_SIZE}"
            )

    def routine_room(self) -> int:
        """How many more tokens every sequence takes with no new page, `decode_shape` or rewind."""
        short = [self._short_context - n for n in self.lengths if n <= self._short_context]
        return min(short + [-length % PAGE_SIZE for length in self.lengths])

    def append_pieces(self, pieces: Sequence[Sequence[int]], are_last: Sequence[bool]) -> Step:
        """Adds a piece to each sequence, and keeps the final row of those that are its last."""
        query_starts, key_starts, kept_starts = self._host_lists[3:]
        row, keys, kept_rows = 0, 0, []
        for sequence, (piece, is_last) in enumerate(zip(pieces, are_last, strict=True)):
            for token in piece:
                self._write_row(row, sequence, token)
                row += 1
            if piece:
                keys += self.lengths[sequence]
                kept_rows += [row - 1] * is_last
            query_starts[sequence + 1], key_starts[sequence + 1] = row, keys
            kept_starts[sequence + 1] = len(kept_rows)
        self._upload()
        return self._step(row, kept_rows, max(map(len, pieces)), max(self.lengths))

    def append_tokens(self, tokens: Sequence[int | None]) -> None:
        """Adds a token to each sequence, for `decode_step`. None stands for a row of padding."""
        host_tokens, positions, slots, query_starts, key_starts, _ = self._host_lists
        keys = 0
        for row, token in enumerate(tokens):
            if token is None:
                host_tokens[row], positions[row], slots[row] = 0, 0, -1
            else:
                self._write_row(row, row, token)
                keys += self.lengths[row]
            query_starts[row + 1], key_starts[row + 1] = row + 1, keys
        self._upload()

    def decode_shape(self) -> tuple[int, int]:
        """All that `decode_step` depends on: the batch, and a bound that seldom changes."""
        power_of_two = 1 << (max(self.lengths) - 1).bit_length()
        return len(self.lengths), min(max(power_of_two, 4 * PAGE_SIZE), self._pages * PAGE_SIZE)

    def decode_step(self) -> Step:
        rows, key_bound = self.decode_shape()
        return self._step(rows, list(range(rows)), 1, key_bound)

    def _first_position(self, length: int) -> int:
        return self._short_context if length > self._short_context else 0

    def _cached_start(self, prompt: Sequence[int]) -> int:
        """How many of its tokens the last batch's only sequence has keys for, but for the last."""
        if len(self.committed_lengths) != 1:
            return 0
        (length,) = self.committed_lengths
        # A rewind that was interrupted leaves the two disagreeing.
        firsts = {self._first_positions[0], *map(self._first_position, (length, len(prompt)))}
        pairs = zip(self._tokens[0], prompt[:-1], strict=False)
        return sum(1 for _ in takewhile(bool, starmap(eq, pairs))) if len(firsts) == 1 else 0

    def _write_row(self, row: int, sequence: int, token: int) -> None:
        lists, position = self._host_lists, self.lengths[sequence]
        column, offset = divmod(position, PAGE_SIZE)
        if position == len(tokens := self._tokens[sequence]):  # and is not a rewound one
            tokens.append(token)
            if offset == 0:
                self._host_table[sequence, column] = self._pages_taken
                self._pages_taken += 1
        lists[0][row], lists[1][row] = token, self._first_positions[sequence] + position
        lists[2][row] = self._host_table[sequence, column] * PAGE_SIZE + offset
        self.lengths[sequence] = position + 1

    def _upload(self) -> None:
        self._lists.upload()
        if self._pages_uploaded < self._pages_taken:
            self._table.upload()
            self._pages_uploaded = self._pages_taken

    def _step(self, rows: int, kept_rows: list[int], longest_query: int, key_bound: int) -> Step:
        sequences = len(self.lengths)
        sizes = [rows] * 3 + [sequences + 1] * 3
        lists = [self._lists.tensor[index, :size] for index, size in enumerate(sizes)]
        # The table keeps its full width, so that a new page changes no layout and needs no plan.
        table = self._table.tensor[:sequences]
        return Step._make((*lists, table, kept_rows, longest_query, key_bound))
