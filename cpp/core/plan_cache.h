#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/profile.h"
#include "core/schema.h"
#include "hotops/cache.h"

namespace hotops {

// What any thread may ask of every thread's cache. Each obeys before its next lookup.
class CacheControl {
 public:
  static constexpr uint64_t kDefaultLimit = 1024;

  void set_limit(uint64_t limit) {
    limit_.store(limit);
    epoch_.fetch_add(1);
  }
  void clear(int op) {
    generations_[op].fetch_add(1);
    epoch_.fetch_add(1);
  }
  void clear() {
    for (int op = 0; op < kOperatorPlaces; ++op) clear(op);
  }

  uint64_t epoch() const { return epoch_.load(std::memory_order_acquire); }
  uint64_t limit() const { return limit_.load(); }
  uint64_t generation(int op) const { return generations_[op].load(); }

 private:
  std::atomic<uint64_t> epoch_{1};
  std::atomic<uint64_t> limit_{kDefaultLimit};
  std::atomic<uint64_t> generations_[kOperatorPlaces] = {};
};

// A key that can be compared with, and hashed from, a call's arguments where they lie.
template <class Key, class Probe>
concept HasMatcher = requires(const Key& key, const Probe& probe) {
  { key.matches(probe) } -> std::same_as<bool>;
  { Key::hash_of(probe) } -> std::same_as<uint64_t>;
};

// One thread's plans: two hot slots per operator in front of a bounded hash table. Eviction is
// oldest first, with a second chance for an entry that has had a hit.
//
// A Key is built from a probe. One without a matcher needs `==` and `hash()` instead.
template <class Key, class Value>
class PlanCache {
  struct Entry;
  struct Release {
    void operator()(Entry* entry) const {
      if (--entry->holders == 0) [[unlikely]] {
        destroy(entry);
      }
    }
  };
  using Holder = std::unique_ptr<Entry, Release>;

 public:
  // Keeps a value alive while it runs, whatever happens to the cache. It stays on its thread.
  class Lease {
   public:
    const Value& operator*() const { return holder_->value; }
    const Value* operator->() const { return &holder_->value; }

   private:
    friend PlanCache;
    explicit Lease(Entry* entry) : holder_(entry) { ++entry->holders; }
    Holder holder_;
  };

  explicit PlanCache(const CacheControl& control) : control_(control), buckets_(kFirstBuckets) {}
  PlanCache(const PlanCache&) = delete;
  ~PlanCache() {
    while (oldest_ != nullptr) remove(pop_oldest());
  }

  // `make()` builds the Value on a miss. It may throw, and may use the cache.
  template <class Probe, class Make>
  [[gnu::always_inline]] Lease get(int op, const Probe& probe, const Make& make) {
    // Slow paths get copies of the probe. If its address escaped, the compiler would forget its
    // constants, and matching would take twice as long.
    const Found found = in_range(
        Range::kCacheLookup,
        [this, op, probe]() __attribute__((always_inline)) { return find(op, searchable(probe)); });
    if (found.entry != nullptr) [[likely]] {
      return Lease(found.entry);
    }
    return construct(op, probe, found.hash, make);
  }

  [[gnu::always_inline]] void obey_control() {
    if (control_.epoch() != epoch_) [[unlikely]] {
      catch_up();
    }
  }

  CacheInfo info() {
    obey_control();
    return info_;
  }

 private:
  static constexpr size_t kFirstBuckets = 64;

  struct Entry {
    Entry* next_in_bucket = nullptr;
    uint64_t hash;
    int op;
    int holders = 0;
    bool was_hit = false;
    Key key;
    Value value;
    Entry* newer = nullptr;
    uint64_t generation;

    template <class Probe, class Make>
    Entry(int op, const Probe& probe, uint64_t hash, const Make& make, uint64_t generation)
        : hash(hash), op(op), key(probe), value(make()), generation(generation) {}
  };

  template <class Probe>
  struct InPlace {
    const Probe& probe;
    [[gnu::always_inline]] bool matches(const Key& key) const { return key.matches(probe); }
    [[gnu::always_inline]] uint64_t hash() const { return Key::hash_of(probe); }
  };
  struct Built {
    Key built;
    bool matches(const Key& key) const { return key == built; }
    uint64_t hash() const { return built.hash(); }
  };

  template <class Probe>
  [[gnu::always_inline]] static auto searchable(const Probe& probe) {
    if constexpr (HasMatcher<Key, Probe>) {
      return InPlace<Probe>{probe};
    } else {
      return Built{Key(probe)};
    }
  }

  struct Found {
    Entry* entry;
    uint64_t hash;  // only when there is no entry
  };

  template <class Search>
  [[gnu::always_inline]] Found find(int op, const Search& search) {
    obey_control();
    Entry* entry = slots_[op][0];
    if (entry != nullptr && search.matches(entry->key)) {
      ++info_.hot_hits;
    } else if (entry = slots_[op][1]; entry != nullptr && search.matches(entry->key)) {
      ++info_.hot_hits;
      make_hottest(op, entry);
    } else {
      const uint64_t hash = search.hash();
      entry = find_in_table(op, search, hash);
      if (entry == nullptr) return {nullptr, hash};
      ++info_.table_hits;
      make_hottest(op, entry);
    }
    entry->was_hit = true;
    return {entry, 0};
  }

  template <class Search>
  [[gnu::always_inline]] Entry* find_in_table(int op, const Search& search, uint64_t hash) {
    for (Entry* entry = bucket(hash); entry != nullptr; entry = entry->next_in_bucket) {
      if (entry->hash == hash && entry->op == op && search.matches(entry->key)) return entry;
    }
    return nullptr;
  }

  template <class Probe, class Make>
  [[gnu::noinline]] Lease construct(int op, Probe probe, uint64_t hash, Make make) {
    return in_range(Range::kCacheConstruct, [&] {
      const uint64_t misses = ++info_.misses;
      Entry* entry = new Entry(op, probe, hash, make, control_.generation(op));
      Lease lease(entry);
      obey_control();
      if (info_.limit == 0 || entry->generation != control_.generation(op)) return lease;
      // If `make` came back in with this same key, the entry that it left stands.
      if (info_.misses != misses && find_in_table(op, searchable(probe), hash)) return lease;
      insert(entry);
      return lease;
    });
  }

  void insert(Entry* entry) {
    while (info_.size >= info_.limit) evict();
    if (info_.size >= buckets_.size() / 4) rehash(buckets_.size() * 2);
    ++entry->holders;
    ++info_.size;
    link(entry);
    push_newest(entry);
    make_hottest(entry->op, entry);
  }

  void evict() {
    while (std::exchange(oldest_->was_hit, false)) push_newest(pop_oldest());
    ++info_.evictions;
    remove(pop_oldest());
  }

  // `entry` has left the age queue.
  void remove(Entry* entry) {
    Entry** link = &bucket(entry->hash);
    while (*link != entry) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    Entry** slots = slots_[entry->op];
    if (slots[0] == entry) slots[0] = std::exchange(slots[1], nullptr);
    if (slots[1] == entry) slots[1] = nullptr;
    --info_.size;
    Release()(entry);
  }

  void rehash(size_t count) {
    buckets_ = std::vector<Entry*>(count);
    mask_ = count - 1;
    for (Entry* entry = oldest_; entry != nullptr; entry = entry->newer) link(entry);
  }

  [[gnu::noinline]] void catch_up() {
    epoch_ = control_.epoch();
    info_.limit = control_.limit();
    for (uint64_t left = info_.size; left > 0; --left) {
      Entry* entry = pop_oldest();
      entry->generation == control_.generation(entry->op) ? push_newest(entry) : remove(entry);
    }
    while (info_.size > info_.limit) evict();
  }

  [[gnu::noinline]] static void destroy(Entry* entry) { delete entry; }

  Entry*& bucket(uint64_t hash) { return buckets_[hash & mask_]; }
  void link(Entry* entry) { entry->next_in_bucket = std::exchange(bucket(entry->hash), entry); }
  void make_hottest(int op, Entry* entry) { slots_[op][1] = std::exchange(slots_[op][0], entry); }

  Entry* pop_oldest() { return std::exchange(oldest_, oldest_->newer); }
  void push_newest(Entry* entry) {
    entry->newer = nullptr;
    (oldest_ == nullptr ? oldest_ : newest_->newer) = entry;
    newest_ = entry;
  }

  const CacheControl& control_;
  uint64_t epoch_ = 0;
  CacheInfo info_;
  std::vector<Entry*> buckets_;
  size_t mask_ = kFirstBuckets - 1;
  Entry* oldest_ = nullptr;
  Entry* newest_ = nullptr;
  Entry* slots_[kOperatorPlaces][2] = {};
};

}  // namespace hotops
