"""Byte-pair encoding, which both kinds of GGUF tokenizer use."""

import heapq
from collections.abc import Callable

Rank = Callable[[str, str], float | None]


def merge(word: str, rank: Rank) -> list[str]:
    """Starts from characters, and keeps joining the neighbours of lowest rank, leftmost first.

    Neighbours whose rank is None do not join.
    """
    size = len(word)
    # By the place where a piece starts. One that was joined to the piece before it ends at 0.
    ends, previous = list(range(1, size + 1)), list(range(-1, size))
    waiting: list[tuple[float, int, int]] = []

    def offer(start: int) -> None:
        if start >= 0 and (middle := ends[start]) < size:
            found = rank(word[start:middle], word[middle : ends[middle]])
            if found is not None:
                heapq.heappush(waiting, (found, start, ends[middle]))

    for start in range(size - 1):
        offer(start)
    while waiting:
        _, start, end = heapq.heappop(waiting)
        middle = ends[start]
        if 0 < middle < size and ends[middle] == end:
            ends[start], ends[middle], previous[end] = end, 0, start
            offer(previous[start])
            offer(start)
    return [word[start:end] for start, end in enumerate(ends) if end]
