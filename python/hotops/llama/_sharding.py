"""Which heads, MLP features and tokens of the vocabulary a rank computes."""

import math
from typing import NamedTuple

from hotops.llama._ranks import OneRank
from hotops.llama._sizes import Config


class Axis(NamedTuple):
    size: int
    share: range  # this rank's


def whole(size: int) -> Axis:
    return Axis(size, range(size))


def share_heads(config: Config, ranks: OneRank, block: int) -> tuple[Axis, Axis]:
    """Gives the features of the queries, in whole blocks of the next weight, and of the keys."""
    size, group = config.head_size, config.heads // config.kv_heads
    least = block // math.gcd(block, size)
    # Every rank works out every share, so that all of them refuse a model or none does.
    shares = [
        _attention_share(config.kv_heads, group, least, r, ranks.count) for r in range(ranks.count)
    ]
    if not all(heads for heads, _ in shares):
        blocks = f", with blocks that span {least} heads," * (least > 1)
        raise ValueError(
            f"{config.heads} heads on {config.kv_heads} KV heads{blocks} cannot be shared among "
            f"{ranks.count} ranks"
        )
    q, kv = (range(heads.start * size, heads.stop * size) for heads in shares[ranks.rank])
    return Axis(config.heads * size, q), Axis(config.kv_heads * size, kv)


def share_features(what: str, size: int, ranks: OneRank, block: int = 1) -> Axis:
    if not _share(size, block, ranks.count - 1, ranks.count):
        blocks = f", in blocks of {block}," * (block > 1)
        raise ValueError(f"{what} of {size}{blocks} cannot be shared among {ranks.count} ranks")
    return Axis(size, _share(size, block, ranks.rank, ranks.count))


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
