#include "block.h"

#include <algorithm>
#include <cstring>

#include "context.h"
#include "state.h"

namespace emulator {

namespace {

constexpr int kMaxWarpSize = 128;
constexpr size_t kStackBytes = size_t{256} << 10, kGuardBytes = size_t{64} << 10;
constexpr size_t kSlotBytes = kGuardBytes + kStackBytes;

enum class Stage { kReady, kAtWarpBarrier, kAtBlockBarrier, kReturned };

struct Fiber {
  Context context;
  // What runs when this one stops.
  Fiber* next;
  unsigned thread;
  Stage stage;
  // Of the barrier that it waits at.
  const Site* site;
  Collective collective;
  void* operands;
  Lanes lanes;
};

Fiber fibers[kMaxThreads];
Fiber scheduler;
Fiber* running = &scheduler;
unsigned started_fibers = 0;
void (*thread_body)() = nullptr;

[[gnu::always_inline]] inline void stop_at(Stage stage) {
  Fiber& self = *running;
  self.stage = stage;
  running = self.next;
  position.thread.x = running->thread;
  self.context.switch_to(running->context);
}

// A fiber outlives its thread, and serves the same index of the next block.
void serve_threads() {
  while (true) {
    thread_body();
    stop_at(Stage::kReturned);
  }
}

void start_fiber(unsigned thread) {
  const Range stack = {fiber_stacks.begin + thread * kSlotBytes + kGuardBytes, kStackBytes};
  stack.allow_access();
  fibers[thread].thread = thread;
  // Staggered, or the tops of all stacks would compete for the same cache sets.
  fibers[thread].context.start(serve_threads, stack.begin, stack.size - thread % 128 * 448);
}

bool is_same(const Site& a, const Site& b) {
  return a.line == b.line && (a.file == b.file || std::strcmp(a.file, b.file) == 0);
}

std::string describe(const Fiber& fiber) {
  const std::string thread = "thread " + std::to_string(fiber.thread);
  return thread +
         (fiber.stage == Stage::kReturned ? " has returned" : " waits at " + describe(*fiber.site));
}

[[noreturn]] void diverged(const Fiber& a, const Fiber& b) {
  fault(Status::kLaunchFailure, "divergent barrier: " + describe(a) + ", but " + describe(b));
}

class Warp {
 public:
  Warp(unsigned first, bool descending)
      : lanes_(fibers + first),
        size_(std::min<int>(kTraits.warp_size, position.threads.x - first)),
        descending_(descending) {}

  // Until each lane has returned or waits for the block.
  void run() {
    for (int lane = 0; lane < size_; ++lane) lanes_[lane].stage = Stage::kReady;
    do run_ready_lanes();
    while (release_a_meeting());
  }

 private:
  void run_ready_lanes() {
    Fiber* first = &scheduler;
    for (int step = 0; step < size_; ++step) {
      Fiber& fiber = lanes_[descending_ ? step : size_ - 1 - step];
      if (fiber.stage != Stage::kReady) continue;
      fiber.next = first;
      first = &fiber;
    }
    scheduler.next = first;
    stop_at(Stage::kReady);
  }

  // A lane that `waiting` needs and that is elsewhere. Without one, `operands` are the meeting's.
  const Fiber* find_absentee(const Fiber& waiting, void** operands) const {
    Lanes mask = waiting.lanes;
    for (int lane = 0; lane < size_; ++lane, mask >>= 1) {
      const Fiber& other = lanes_[lane];
      operands[lane] = nullptr;
      if (!(mask & 1) || other.stage == Stage::kReturned) continue;
      if (other.stage != Stage::kAtWarpBarrier || other.lanes != waiting.lanes ||
          other.collective != waiting.collective || !is_same(*other.site, *waiting.site)) {
        return &other;
      }
      operands[lane] = other.operands;
    }
    return nullptr;
  }

  bool release_a_meeting() {
    void* operands[kMaxWarpSize];
    const Fiber *stuck = nullptr, *absentee = nullptr;
    for (int lane = 0; lane < size_; ++lane) {
      const Fiber& waiting = lanes_[lane];
      if (waiting.stage != Stage::kAtWarpBarrier) continue;
      if (!(waiting.lanes >> lane & 1)) {
        fault(Status::kLaunchFailure, describe(waiting) + " with a mask that leaves it out");
      }
      stuck = &waiting;
      if ((absentee = find_absentee(waiting, operands))) continue;
      std::fill(operands + size_, operands + kTraits.warp_size, nullptr);
      if (waiting.collective) waiting.collective(operands);
      Lanes mask = waiting.lanes;
      for (int member = 0; member < size_; ++member, mask >>= 1) {
        Stage& stage = lanes_[member].stage;
        if ((mask & 1) && stage == Stage::kAtWarpBarrier) stage = Stage::kReady;
      }
      return true;
    }
    if (stuck) diverged(*stuck, *absentee);
    return false;
  }

  Fiber* lanes_;
  int size_;
  bool descending_;
};

struct Shuffle {
  uint64_t value, result;
  unsigned source;
};

// What is read from a lane that takes no part is undefined.
void exchange(void* const* operands) {
  for (int lane = 0; lane < kTraits.warp_size; ++lane) {
    auto* reader = static_cast<Shuffle*>(operands[lane]);
    if (reader == nullptr) continue;
    const auto* source = static_cast<const Shuffle*>(operands[reader->source]);
    reader->result = source ? source->value : ~uint64_t{0};
  }
}

}  // namespace

Position position;
const Range fiber_stacks = Range::reserve(kMaxThreads * kSlotBytes);

std::string describe(const Site& site) { return site.file + (":" + std::to_string(site.line)); }

void run_block(void (*run_thread)(), bool descending) {
  const unsigned threads = position.threads.x, width = kTraits.warp_size;
  const unsigned warps = (threads + width - 1) / width;
  while (started_fibers < threads) start_fiber(started_fibers++);
  thread_body = run_thread;
  const Fiber& first = fibers[0];
  do {
    for (unsigned step = 0; step < warps; ++step) {
      Warp((descending ? warps - 1 - step : step) * width, descending).run();
    }
    for (const Fiber* other = fibers + 1; other < fibers + threads; ++other) {
      if (other->stage != first.stage ||
          (first.stage == Stage::kAtBlockBarrier && !is_same(*other->site, *first.site))) {
        diverged(first, *other);
      }
    }
  } while (first.stage != Stage::kReturned);
  thread_body = nullptr;
}

std::string abandon_block() {
  if (thread_body == nullptr) return "";
  std::string place = "block " + std::to_string(position.block.x);
  if (running != &scheduler) place += ", thread " + std::to_string(running->thread);
  thread_body = nullptr;
  running = &scheduler;
  started_fibers = 0;
  return place + ": ";
}

void block_barrier(const Site& site) {
  running->site = &site;
  stop_at(Stage::kAtBlockBarrier);
}

void meet_in_warp(Lanes lanes, Collective collective, void* operands, const Site& site) {
  running->lanes = lanes;
  running->collective = collective;
  running->operands = operands;
  running->site = &site;
  stop_at(Stage::kAtWarpBarrier);
}

uint64_t shuffle(Lanes lanes, uint64_t value, unsigned source_lane, const Site& site) {
  Shuffle operands = {value, 0, source_lane & (kTraits.warp_size - 1)};
  meet_in_warp(lanes, exchange, &operands, site);
  return operands.result;
}

}  // namespace emulator
