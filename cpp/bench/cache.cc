// The plan cache alone, on the keys that _bench/workloads/scenarios.py gives to `gemm`.

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/owning_key_cache.h"
#include "core/call_key.h"
#include "core/plan_cache.h"

namespace hotops::bench {
namespace {

constexpr int64_t kSide = 16;
constexpr int kOperator = 0;

struct Scenario {
  const char* name;
  int keys;
  int strides_per_tensor;
  uint64_t CacheInfo::* counter;  // what every call must count as
};

// Cycling through more than twice the limit outlasts even a second chance, so each key is new.
constexpr Scenario kScenarios[] = {{"repeated", 1, 1, &CacheInfo::hot_hits},
                                   {"alternating", 2, 2, &CacheInfo::hot_hits},
                                   {"64-warm", 64, 4, &CacheInfo::table_hits},
                                   {"new", 13 * 13 * 13, 13, &CacheInfo::misses}};
static_assert(kScenarios[3].keys > 2 * CacheControl::kDefaultLimit);

struct RowStrides {
  int32_t a, b, out;

  bool operator==(const RowStrides&) const = default;
};

std::vector<RowStrides> keys_of(const Scenario& scenario) {
  const int base = scenario.strides_per_tensor;
  const auto stride = [&](int digits) { return static_cast<int32_t>(kSide * (1 + digits % base)); };
  std::vector<RowStrides> keys;
  for (int key = 0; key < scenario.keys; ++key) {
    keys.push_back({stride(key), stride(key / base), stride(key / base / base)});
  }
  return keys;
}

// Calls one cache with a scenario's keys in turn. A plan is only the strides that it was made
// for, so planning costs nothing and a wrong plan shows.
template <class Cache>
class Caller {
 public:
  Caller(Cache& cache, const Scenario& scenario) : cache_(cache), keys_(keys_of(scenario)) {
    for (const int slot : {kA, kB, kOut}) {
      layouts_[slot].set_head(DType::kFloat32, 2, kFullyAligned, kHost);
      layouts_[slot].set_axis(0, kSide, kSide);
      layouts_[slot].set_axis(1, kSide, 1);
    }
  }

  [[gnu::noinline]] double seconds_per_call(int64_t calls) {
    const RowStrides* key = keys_.data() + next_;
    const RowStrides* const end = keys_.data() + keys_.size();
    const double start = seconds_now();
    for (int64_t call = 0; call < calls; ++call) {
      layouts_[kA].strides[0] = key->a;
      layouts_[kB].strides[0] = key->b;
      layouts_[kOut].strides[0] = key->out;
      // As after intake, the compiler knows nothing of the layouts.
      asm volatile("" : : "r"(layouts_), "r"(settings_) : "memory");
      const Signature signature{0, kSlots, kSettings, layouts_, settings_};
      const auto plan = cache_.get(kOperator, signature, [key] { return *key; });
      if (*plan != *key) throw std::runtime_error("a cache returned another key's plan");
      if (++key == end) key = keys_.data();
    }
    const double seconds = seconds_now() - start;
    next_ = key - keys_.data();
    return seconds / static_cast<double>(calls);
  }

  void take_turn(const CacheEffort& effort, std::vector<double>& samples) {
    seconds_per_call(effort.warm_up_calls);
    for (int64_t sample = 0; sample < effort.samples; ++sample) {
      samples.push_back(seconds_per_call(effort.calls_per_sample));
    }
  }

 private:
  static constexpr int kA = 0, kB = 1, kOut = 3, kSlots = 4;  // slot 2 is the absent `c`
  static constexpr int kSettings = 2;                         // trans_a and trans_b

  Cache& cache_;
  std::vector<RowStrides> keys_;
  ptrdiff_t next_ = 0;
  Layout layouts_[kSlots] = {};
  int64_t settings_[kSettings] = {};
};

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

void print_scenario(const Scenario& scenario, const CacheEffort& effort) {
  const CacheControl control;
  PlanCache<CallKey, RowStrides> plan_cache(control);
  OwningKeyCache<RowStrides> owning_key_cache(control.limit());
  Caller ours(plan_cache, scenario);
  Caller theirs(owning_key_cache, scenario);
  ours.seconds_per_call(scenario.keys);
  theirs.seconds_per_call(scenario.keys);

  const uint64_t counted_before = plan_cache.info().*scenario.counter;
  std::vector<double> our_samples, their_samples;
  for (int64_t round = 0; round < effort.rounds; ++round) {
    ours.take_turn(effort, our_samples);
    theirs.take_turn(effort, their_samples);
    theirs.take_turn(effort, their_samples);
    ours.take_turn(effort, our_samples);
  }
  const uint64_t calls =
      2 * effort.rounds * (effort.warm_up_calls + effort.samples * effort.calls_per_sample);
  if (plan_cache.info().*scenario.counter - counted_before != calls) {
    throw std::runtime_error(std::string("the counters do not fit the scenario ") + scenario.name);
  }
  std::printf(R"("%s": {"plan_cache": %.6g, "owning_key": %.6g})", scenario.name,
              median(our_samples), median(their_samples));
}

}  // namespace

void print_cache_times(const CacheEffort& effort) {
  const char* separator = "{";
  for (const Scenario& scenario : kScenarios) {
    std::fputs(separator, stdout);
    print_scenario(scenario, effort);
    separator = ", ";
  }
  std::puts("}");
}

}  // namespace hotops::bench
