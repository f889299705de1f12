"""What the plan cache's counters must be, from the documented policy alone."""

from collections import Counter, defaultdict

import hotops

COUNTERS = ("hot_hits", "table_hits", "misses", "evictions")


def counted(action):
    """The counters that `action()` raises, and by how much."""
    before = hotops.cache_info()._asdict()
    action()
    after = hotops.cache_info()._asdict()
    return {name: after[name] - before[name] for name in COUNTERS if after[name] != before[name]}


class CacheModel:
    """Starts as an empty cache with the counters of `info`. A key's first item is its operator."""

    def __init__(self, info):
        self.limit = info.limit
        self._counts = Counter({name: getattr(info, name) for name in COUNTERS})
        self._had_hit = {}  # by key, oldest first
        self._slots = defaultdict(list)

    def info(self):
        return {**self._counts, "size": len(self._had_hit), "limit": self.limit}

    def look_up(self, key, plannable):
        slots = self._slots[key[0]]
        if key in self._had_hit:
            self._counts["hot_hits" if key in slots else "table_hits"] += 1
            self._had_hit[key] = True
        else:
            self._counts["misses"] += 1
            if not plannable or self.limit == 0:
                return
            self._evict_down_to(self.limit - 1)
            self._had_hit[key] = False
        slots[:] = [key, *(other for other in slots if other != key)][:2]

    def clear(self, operator=None):
        for key in [key for key in self._had_hit if operator in (None, key[0])]:
            self._remove(key)

    def set_limit(self, limit):
        self.limit = limit
        self._evict_down_to(limit)

    def _evict_down_to(self, size):
        while len(self._had_hit) > size:
            oldest = next(iter(self._had_hit))
            if self._had_hit[oldest]:
                del self._had_hit[oldest]
                self._had_hit[oldest] = False
            else:
                self._counts["evictions"] += 1
                self._remove(oldest)

    def _remove(self, key):
        del self._had_hit[key]
        if key in self._slots[key[0]]:
            self._slots[key[0]].remove(key)
