#pragma once

#include <array>
#include <span>
#include <utility>

#include "backends/cpu/threads.h"
#include "core/operand.h"

namespace hotops::cpu {

// A rough estimate of a call's time on one thread, from which its use of threads follows.
struct Effort {
  double nanoseconds = 0;

  bool is_long() const { return nanoseconds > 20'000; }
  // Less than this does not repay the waking of a thread, or the moving of its data.
  int threads() const { return threads_for(nanoseconds, 4'000); }
};

// Steps through an index space that a few tensors share, merging axes where all of them allow it.
class Walk {
 public:
  static constexpr int kMaxTensors = 4;
  using Offsets = std::array<int64_t, kMaxTensors>;
  struct Axis {
    int64_t length;
    Offsets strides;
  };

  // Each position is a step. They come in row-major order.
  static Walk over_positions(const Shape& shape, std::span<const Shape> strides);
  // Each step is a run of at most `longest` elements. They come in the first tensor's memory order.
  static Walk over_runs(const Shape& shape, std::span<const Shape> strides, int64_t longest);

  int64_t steps() const { return steps_; }
  int64_t longest_run() const { return longest_run_; }
  int64_t stride_in_run(int tensor) const { return run_.strides[tensor]; }

  // Calls `body(offsets, run_length, step)` for the steps from `begin` to `end`.
  template <class Body>
  void visit(int64_t begin, int64_t end, const Body& body) const {
    int64_t position[kMaxRank + 1] = {};
    Offsets offsets{};
    for (int64_t axis = 0, rest = begin; rest != 0; rest /= axes_[axis++].length) {
      position[axis] = rest % axes_[axis].length;
      advance(offsets, axes_[axis], position[axis]);
    }
    for (int64_t step = begin; step < end; ++step) {
      const bool is_cut = longest_run_ != run_.length;  // then the first axis counts the pieces
      body(offsets,
           is_cut ? lesser(longest_run_, run_.length - position[0] * longest_run_) : longest_run_,
           step);
      for (int axis = 0; axis < rank_; ++axis) {
        if (++position[axis] < axes_[axis].length) {
          advance(offsets, axes_[axis], 1);
          break;
        }
        advance(offsets, axes_[axis], 1 - std::exchange(position[axis], 0));
      }
    }
  }

  // Calls `body(begin, end, worker)` for ranges that cover the steps.
  template <class Body>
  void share(int threads, const Body& body) const {
    constexpr int kRangesPerThread = 8;
    if (threads == 1) return body(0, steps_, 0);
    const int64_t size = ceil_div(steps_, threads * kRangesPerThread);
    parallel_for(ceil_div(steps_, size), threads, [&](int64_t task, int worker) {
      body(task * size, lesser(steps_, (task + 1) * size), worker);
    });
  }

 private:
  Walk(const Shape& shape, std::span<const Shape> strides, bool in_memory_order);

  static void advance(Offsets& offsets, const Axis& axis, int64_t count) {
    for (int i = 0; i < kMaxTensors; ++i) offsets[i] += count * axis.strides[i];
  }

  int64_t steps_;
  int64_t longest_run_ = 1;
  Axis run_{1, {}};
  int rank_ = 0;
  Axis axes_[kMaxRank];  // innermost first
};

}  // namespace hotops::cpu
