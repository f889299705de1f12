"""Which heads, MLP features and tokens of the vocabulary a rank computes."""

import math
from typing import NamedTuple

from hotops.llama._config import Config


class Shard(NamedTuple):
    heads: range
    kv_heads: range
    inner: range  # of the MLP, or of every expert
    vocab: range
    is_first: bool  # adds the biases of the results that the ranks sum
    is_whole: bool


def choose_shard(config: Config, rank: int, ranks: int, head_block: int, inner_block: int) -> Shard:
    """A shard's attention and MLP results must be whole blocks of the weights that follow."""
    group = config.heads // config.kv_heads
    least_heads = head_block // math.gcd(head_block, config.head_size)
    # Every rank works out every share, so that all of them refuse a model or none does.
    attention = [
        _attention_share(config.kv_heads, group, least_heads, r, ranks) for r in range(ranks)
    ]
    if not all(heads for heads, _ in attention):
        blocks = f", with blocks that span {least_heads} heads," * (least_heads > 1)
        raise ValueError(
            f"{config.heads} heads on {config.kv_heads} KV heads{blocks} cannot be shared among "
            f"{ranks} ranks"
        )
    for what, total, unit in [
        ("an MLP", config.intermediate_size, inner_block),
        ("a vocabulary", config.vocab_size, 1),
    ]:
        if not _share(total, unit, ranks - 1, ranks):
            blocks = f", in blocks of {unit}," * (unit > 1)
            raise ValueError(f"{what} of {total}{blocks} cannot be shared among {ranks} ranks")
    return Shard(
        *attention[rank],
        inner=_share(config.intermediate_size, inner_block, rank, ranks),
        vocab=_share(config.vocab_size, 1, rank, ranks),
        is_first=rank == 0,
        is_whole=ranks == 1,
    )


def _attention_share(
    kv_heads: int, group: int, least_heads: int, rank: int, ranks: int
) -> tuple[range, range]:
    """Gives a rank's heads, which are none if there are too few, and their KV heads."""
    if ranks <= kv_heads:
        mine = _share(kv_heads, least_heads // math.gcd(least_heads, group), rank, ranks)
        return range(mine.start * group, mine.stop * group), mine
    # Several ranks keep the same KV head, and each takes some of its queries.
    teams = [_share(ranks, 1, kv_head, kv_heads) for kv_head in range(kv_heads)]
    kv_head = next(index for index, team in enumerate(teams) if rank in team)
    team, first = teams[kv_head], kv_head * group
    mine = (
        range(0) if group % least_heads else _share(group, least_heads, rank - team[0], len(team))
    )
    return range(first + mine.start, first + mine.stop), range(kv_head, kv_head + 1)


def _share(total: int, unit: int, rank: int, ranks: int) -> range:
    """Deals out whole units as evenly as can be. The first ranks take what is left over."""
    each, extra = divmod(-(-total // unit), ranks)
    start, stop = ((r * each + min(r, extra)) * unit for r in (rank, rank + 1))
    return range(min(start, total), min(stop, total))
