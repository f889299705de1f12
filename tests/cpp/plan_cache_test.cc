// The plan cache's policy and lifetimes, with keys and plans that count what is done to them.

#include "core/plan_cache.h"

#include <latch>
#include <stdexcept>
#include <thread>

#include "check.h"

namespace {

using hotops::CacheControl;

thread_local int keys_built = 0;
thread_local int comparisons = 0;
thread_local int live_plans = 0;

// `kHashes` is how many different hashes there are: with 1, every key collides.
template <uint64_t kHashes>
struct MatchingKey {
  explicit MatchingKey(int probe) : value(probe) { ++keys_built; }
  bool matches(int probe) const { return ++comparisons, value == probe; }
  static uint64_t hash_of(int probe) { return probe % kHashes * 0x9e3779b97f4a7c15 >> 17; }
  int value;
};
using Key = MatchingKey<1 << 30>;
using CollidingKey = MatchingKey<1>;

struct KeyWithoutMatcher {
  explicit KeyWithoutMatcher(int probe) : value(probe) { ++keys_built; }
  bool operator==(const KeyWithoutMatcher&) const = default;
  uint64_t hash() const { return value; }
  int value;
};
static_assert(hotops::HasMatcher<Key, int> && !hotops::HasMatcher<KeyWithoutMatcher, int>);

struct FakePlan {
  explicit FakePlan(int id) : id(id) { ++live_plans; }
  FakePlan(const FakePlan&) = delete;
  ~FakePlan() { --live_plans; }
  int id;
};

template <class K>
using Cache = hotops::PlanCache<K, FakePlan>;

template <class K>
auto lease(Cache<K>& cache, int key, int op = 0) {
  return cache.get(op, key, [&] { return FakePlan(1000 * key + op); });
}

// Looks each key up, and spells what happened: h for a hot hit, t for a table hit, m for a miss.
template <class K>
std::string trace(Cache<K>& cache, std::initializer_list<int> keys, int op = 0) {
  std::string letters;
  for (int key : keys) {
    const hotops::CacheInfo before = cache.info();
    const int id = lease(cache, key, op)->id;
    CHECK_EQ(id, 1000 * key + op);
    const hotops::CacheInfo after = cache.info();
    letters.append(after.hot_hits - before.hot_hits, 'h');
    letters.append(after.table_hits - before.table_hits, 't');
    letters.append(after.misses - before.misses, 'm');
  }
  return letters;
}

template <class K>
void two_slots_stand_before_the_table() {
  CacheControl control;
  Cache<K> cache(control);
  CHECK_EQ(trace(cache, {1, 1, 2, 1, 2, 1}), "mhmhhh");
  CHECK_EQ(trace(cache, {3, 2, 1, 3, 2}), "mtttt");
  CHECK_EQ(cache.info().size, 3);
}

void a_hit_in_the_second_slot_promotes_it() {
  CacheControl control;
  Cache<Key> cache(control);
  CHECK_EQ(trace(cache, {1, 2, 1}), "mmh");
  comparisons = 0;
  CHECK_EQ(trace(cache, {1}), "h");
  CHECK_EQ(comparisons, 1);
  CHECK_EQ(trace(cache, {3, 1, 2}), "mht");
}

template <class K>
void operators_share_nothing() {
  CacheControl control;
  Cache<K> cache(control);
  CHECK_EQ(trace(cache, {1, 2}, 0), "mm");
  CHECK_EQ(trace(cache, {1, 2, 3, 1}, hotops::kOperatorPlaces - 1), "mmmt");
  CHECK_EQ(trace(cache, {1, 2}, 0), "hh");
}

template <class K, int kKeysBuilt>
void keys_built_by_three_hits() {
  CacheControl control;
  Cache<K> cache(control);
  trace(cache, {1, 2, 3});
  keys_built = 0;
  CHECK_EQ(trace(cache, {3, 2, 1}), "hht");
  CHECK_EQ(keys_built, kKeysBuilt);
}

void a_throwing_constructor_leaves_no_trace() {
  CacheControl control;
  control.set_limit(2);
  Cache<Key> cache(control);
  trace(cache, {1, 2});
  CHECK(check::throws<std::domain_error>(
      [&] { cache.get(0, 3, []() -> FakePlan { throw std::domain_error("bad call"); }); }));
  CHECK_EQ(cache.info().misses, 3);
  CHECK_EQ(cache.info().evictions, 0);
  CHECK_EQ(live_plans, 2);
  CHECK_EQ(trace(cache, {1, 2, 3}), "hhm");
}

template <class K>
void reentry_with_the_same_key_leaves_one_entry() {
  CacheControl control;
  Cache<K> cache(control);
  {
    const auto outer = cache.get(0, 7, [&] {
      CHECK_EQ(trace(cache, {7, 7}), "mh");
      return FakePlan(-1);
    });
    CHECK_EQ(outer->id, -1);
  }
  CHECK_EQ(cache.info().size, 1);
  CHECK_EQ(live_plans, 1);
  CHECK_EQ(trace(cache, {7}), "h");
}

template <int kLimit>
void reentry_with_other_keys_may_rehash_and_evict() {
  CacheControl control;
  control.set_limit(kLimit);
  Cache<Key> cache(control);
  cache.get(0, 7, [&] {
    for (int key = 100; key < 400; ++key) CHECK_EQ(trace(cache, {key}), "m");
    return FakePlan(7000);
  });
  CHECK_EQ(trace(cache, {7, 399, 398, 397, 7}), "hhttt");
  CHECK_EQ(live_plans, std::min(kLimit, 301));
}

void a_plan_begun_before_a_clear_is_not_kept() {
  CacheControl control;
  Cache<Key> cache(control);
  const auto stale = cache.get(0, 7, [&] {
    std::thread([&] { control.clear(); }).join();
    return FakePlan(-1);
  });
  CHECK_EQ(stale->id, -1);
  CHECK_EQ(trace(cache, {7}), "m");
}

template <class K>
void rehashing_keeps_entries_and_slots() {
  CacheControl control;
  Cache<K> cache(control);
  const FakePlan* first = &*lease(cache, 0, 1);
  for (int key = 0; key < 600; ++key) CHECK_EQ(trace(cache, {key}), "m");
  for (int key = 0; key < 600; ++key) CHECK_EQ(trace(cache, {key}), "t");
  CHECK_EQ(trace(cache, {0}, 1), "h");
  CHECK(&*lease(cache, 0, 1) == first);
}

template <class K>
void the_oldest_goes_unless_it_had_a_hit() {
  CacheControl control;
  control.set_limit(3);
  Cache<K> cache(control);
  CHECK_EQ(trace(cache, {1, 2, 3, 1, 4}), "mmmtm");
  CHECK_EQ(cache.info().evictions, 1);
  CHECK_EQ(trace(cache, {1, 3, 4, 2}), "httm");
  CHECK_EQ(live_plans, 3);
}

void evicting_a_hot_entry_empties_its_slot() {
  CacheControl control;
  control.set_limit(2);
  Cache<Key> cache(control);
  CHECK_EQ(trace(cache, {1, 2}, 0), "mm");
  CHECK_EQ(trace(cache, {1, 2}, 1), "mm");  // pushes out both slots of operator 0
  CHECK_EQ(trace(cache, {2, 1}, 0), "mm");
  // Both have had hits, so the older goes although it is in the first slot.
  CHECK_EQ(trace(cache, {1, 2}, 0), "hh");
  CHECK_EQ(trace(cache, {1}, 1), "m");
  CHECK_EQ(trace(cache, {1, 2}, 0), "hm");
}

void a_running_plan_outlives_eviction_clearing_and_the_cache() {
  CacheControl control;
  control.set_limit(1);
  auto cache = std::make_unique<Cache<Key>>(control);
  {
    const auto evicted = lease(*cache, 1);
    const auto cleared = lease(*cache, 2);
    control.clear();
    const auto orphaned = lease(*cache, 3);
    CHECK_EQ(cache->info().size, 1);
    cache.reset();
    CHECK_EQ(live_plans, 3);
    CHECK(evicted->id == 1000 && cleared->id == 2000 && orphaned->id == 3000);
  }
  CHECK_EQ(live_plans, 0);
}

void lowering_the_limit_evicts_and_zero_keeps_nothing() {
  CacheControl control;
  Cache<Key> cache(control);
  trace(cache, {1, 2, 3, 4});
  control.set_limit(2);
  CHECK_EQ(trace(cache, {3, 4}), "hh");
  CHECK_EQ(cache.info().evictions, 2);
  control.set_limit(0);
  CHECK_EQ(trace(cache, {4, 4}), "mm");
  CHECK_EQ(live_plans, 0);
}

void clearing_from_another_thread_reaches_only_that_operator() {
  CacheControl control;
  Cache<Key> cache(control);
  trace(cache, {1, 2, 3}, 0);
  trace(cache, {1, 2, 3}, 1);
  std::thread([&] { control.clear(1); }).join();
  CHECK_EQ(trace(cache, {3, 2, 1}, 1), "mmm");
  CHECK_EQ(trace(cache, {3, 2, 1}, 0), "hht");
  CHECK_EQ(cache.info().evictions, 0);
}

void threads_run_plans_while_another_clears_and_resizes() {
  CacheControl control;
  std::atomic<int> running{3};
  std::latch start(4);
  const auto use_cache = [&] {
    Cache<Key> cache(control);
    start.arrive_and_wait();
    for (int step = 0; step < 30000; ++step) {
      const int key = step * step % 11, op = step % 3;
      const auto held = lease(cache, key, op);
      lease(cache, key + 1, op);
      CHECK_EQ(held->id, 1000 * key + op);
    }
    const hotops::CacheInfo info = cache.info();
    CHECK_EQ(info.hot_hits + info.table_hits + info.misses, 60000);
    CHECK_EQ(info.size, live_plans);
    --running;
  };
  std::thread users[] = {std::thread(use_cache), std::thread(use_cache), std::thread(use_cache)};
  start.arrive_and_wait();
  for (int round = 0; running > 0; ++round) {
    round % 2 == 0 ? control.clear(round % 3) : control.set_limit(round % 9);
    std::this_thread::yield();
  }
  for (std::thread& user : users) user.join();
}

void no_plan_is_left() { CHECK_EQ(live_plans, 0); }

}  // namespace

int main() {
  return check::run({
      TEST(two_slots_stand_before_the_table<Key>),
      TEST(two_slots_stand_before_the_table<CollidingKey>),
      TEST(two_slots_stand_before_the_table<KeyWithoutMatcher>),
      TEST(a_hit_in_the_second_slot_promotes_it),
      TEST(operators_share_nothing<Key>),
      TEST(operators_share_nothing<KeyWithoutMatcher>),
      TEST((keys_built_by_three_hits<Key, 0>)),
      TEST((keys_built_by_three_hits<KeyWithoutMatcher, 3>)),
      TEST(a_throwing_constructor_leaves_no_trace),
      TEST(reentry_with_the_same_key_leaves_one_entry<Key>),
      TEST(reentry_with_the_same_key_leaves_one_entry<KeyWithoutMatcher>),
      TEST(reentry_with_other_keys_may_rehash_and_evict<1024>),
      TEST(reentry_with_other_keys_may_rehash_and_evict<4>),
      TEST(a_plan_begun_before_a_clear_is_not_kept),
      TEST(rehashing_keeps_entries_and_slots<Key>),
      TEST(rehashing_keeps_entries_and_slots<CollidingKey>),
      TEST(rehashing_keeps_entries_and_slots<KeyWithoutMatcher>),
      TEST(the_oldest_goes_unless_it_had_a_hit<Key>),
      TEST(the_oldest_goes_unless_it_had_a_hit<CollidingKey>),
      TEST(evicting_a_hot_entry_empties_its_slot),
      TEST(a_running_plan_outlives_eviction_clearing_and_the_cache),
      TEST(lowering_the_limit_evicts_and_zero_keeps_nothing),
      TEST(clearing_from_another_thread_reaches_only_that_operator),
      TEST(threads_run_plans_while_another_clears_and_resizes),
      TEST(no_plan_is_left),
  });
}
