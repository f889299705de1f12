#include "schemas/gated_delta_rule.h"

#include <algorithm>
#include <cfloat>

#include "backends/cpu/backend.h"
#include "backends/cpu/linear_attention/batch.h"
#include "backends/cpu/linear_attention/kernels.h"
#include "backends/cpu/rows/float_row.h"
#include "backends/cpu/workspace.h"
#include "ops/linear_attention.h"

namespace hotops::cpu {
namespace {

using Args = ops::GatedDeltaRule::Args;

// How many tokens a task prepares at a time.
constexpr int64_t kChunk = 32;

struct Head {
  int64_t key_head, member;
};

// A tensor that has a row for each token and head.
struct HeadRows : FloatRow {
  HeadRows(const Operand& tensor, int64_t group)
      : FloatRow(tensor.dtype, tensor.strides[-1], tensor.shape[-1]), strides(tensor, group, 1) {}

  int64_t at(int64_t token, Head head) const {
    return token * strides.first + head.key_head * strides.outer + head.member * strides.inner;
  }

  ops::SplitStrides strides;
};

// One that has a number for each, read along the tokens. Parameters are the same for all tokens.
struct HeadNumbers : FloatRow {
  HeadNumbers(const Operand& tensor, int64_t group)
      : FloatRow(tensor.dtype, tensor.rank() > 1 ? tensor.strides[0] : 1,
                 tensor.rank() > 1 ? tensor.shape[0] : 1),
        strides(tensor, group, 0, tensor.rank() > 1) {}

  void read(float* to, const void* tensor, Head head, int64_t token = 0, int64_t count = 1) const {
    load(to, tensor,
         token * strides.first + head.key_head * strides.outer + head.member * strides.inner,
         count);
  }

  ops::SplitStrides strides;
};

float decay_of(float rate, float step) {
  const float decay = std::exp(-rate * (step > 20 ? step : std::log1p(std::exp(step))));
  return decay < FLT_MIN ? 0 : decay;
}

class GatedDeltaRule {
 public:
  explicit GatedDeltaRule(const ops::GatedDeltaRule::Spec& spec)
      : heads_(spec.states.shape[1]),
        group_(heads_ / spec.q.shape[1]),
        value_size_(spec.states.shape[2]),
        key_size_(spec.states.shape[3]),
        rows_(round_up(value_size_, kDeltaRowStep)),
        columns_(round_up(key_size_, kDeltaKeyStep)),
        batch_(spec),
        q_(spec.q, 1),
        k_(spec.k, 1),
        v_(spec.v, group_),
        out_(spec.out, group_),
        a_(spec.a, group_),
        b_(spec.b, group_),
        log_rates_(spec.A_log_5, group_),
        step_biases_(spec.dt_bias, group_),
        state_rows_(spec.states.dtype, spec.states.strides[3], key_size_),
        state_strides_(spec.states.strides),
        works_in_place_(state_rows_.is_plain() && rows_ == value_size_ && columns_ == key_size_),
        worker_floats_(kChunk * (2 * columns_ + rows_) + (works_in_place_ ? 0 : rows_ * columns_)),
        effort_{(100 + 0.08 * rows_ * columns_) * heads_ * (spec.q.shape[0] + batch_.size())} {}

  void run(const Args& args) const {
    const auto sequences = batch_.read(args.cu_seqlens, args.state_indices, args.has_initial_state);
    const int64_t count = std::ssize(sequences);
    const int threads = static_cast<int>(lesser(effort_.threads(), greater(count * heads_, 1)));
    auto* const memory =
        reinterpret_cast<float*>(workspace(worker_floats_ * sizeof(float), threads));
    batch_.for_each_other_token(sequences, [&](int64_t token) {
      for (int64_t head = 0; head < heads_; ++head) {
        out_.clear(args.out, out_.at(token, {head / group_, head % group_}), value_size_);
      }
    });
    // Each thread starts with some heads of every sequence, which is a fair share of any batch.
    parallel_for(count * heads_, threads, [&](int64_t task, int worker) {
      run_head(args, sequences[task % count], task / count, memory + worker * worker_floats_);
    });
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  void run_head(const Args& args, const StatefulBatch::Sequence& sequence, int64_t number,
                float* scratch) const {
    const Head head{number / group_, number % group_};
    float *const queries = scratch, *const keys = queries + kChunk * columns_;
    float *const values = keys + kChunk * columns_, *const copy = values + kChunk * rows_;
    if (rows_ != value_size_ || columns_ != key_size_) std::fill_n(scratch, worker_floats_, 0.0f);

    const int64_t home = sequence.slot * state_strides_[0] + number * state_strides_[1];
    float* const state = works_in_place_ ? static_cast<float*>(args.states) + home : copy;
    const int64_t row_stride = works_in_place_ ? state_strides_[2] : columns_;
    if (!sequence.has_state) {
      for (int64_t row = 0; row < value_size_; ++row) {
        std::fill_n(state + row * row_stride, key_size_, 0.0f);
      }
    } else if (!works_in_place_) {
      for_each_run_of_state([&](int64_t in_copy, int64_t offset, int64_t length) {
        state_rows_.load(copy + in_copy, args.states, home + offset, length);
      });
    }

    float log_rate, step_bias, decays[kChunk], betas[kChunk];
    log_rates_.read(&log_rate, args.A_log_5, head);
    step_biases_.read(&step_bias, args.dt_bias, head);
    const float rate = std::exp(log_rate), scale = ops::delta_scale(args.scale, key_size_);
    for (int64_t first = sequence.begin; first < sequence.end; first += kChunk) {
      const int64_t count = lesser(kChunk, sequence.end - first);
      a_.read(decays, args.a, head, first, count);
      b_.read(betas, args.b, head, first, count);
      // In a loop of their own, the misses of many tokens overlap.
      for (int64_t i = 0; i < count; ++i) {
        q_.load(queries + i * columns_, args.q, q_.at(first + i, {head.key_head, 0}), key_size_);
        k_.load(keys + i * columns_, args.k, k_.at(first + i, {head.key_head, 0}), key_size_);
        v_.load(values + i * rows_, args.v, v_.at(first + i, head), value_size_);
      }
      for (int64_t i = 0; i < count; ++i) {
        normalize_(queries + i * columns_, key_size_, scale);
        normalize_(keys + i * columns_, key_size_, 1);
        decays[i] = decay_of(rate, decays[i] + step_bias);
        betas[i] = 1 / (1 + std::exp(-betas[i]));
      }
      apply_({state, rows_, row_stride, columns_, count, queries, keys, decays, betas, values});
      for (int64_t i = 0; i < count; ++i) {
        out_.store(args.out, out_.at(first + i, head), values + i * rows_, value_size_);
      }
    }

    if (works_in_place_) return;
    for_each_run_of_state([&](int64_t in_copy, int64_t offset, int64_t length) {
      state_rows_.store(args.states, home + offset, copy + in_copy, length);
    });
  }

  template <class Body>
  void for_each_run_of_state(Body body) const {
    if (columns_ == key_size_ && state_strides_[2] == key_size_ * state_strides_[3]) {
      return body(0, 0, value_size_ * key_size_);
    }
    for (int64_t row = 0; row < value_size_; ++row) {
      body(row * columns_, row * state_strides_[2], key_size_);
    }
  }

  int64_t heads_, group_, value_size_, key_size_;
  int64_t rows_, columns_;  // of a state as the kernel takes it
  StatefulBatch batch_;
  HeadRows q_, k_, v_, out_;
  HeadNumbers a_, b_, log_rates_, step_biases_;
  FloatRow state_rows_;
  Shape state_strides_;
  bool works_in_place_;
  int64_t worker_floats_;
  Effort effort_;
  decltype(&baseline::apply_delta_rule) apply_ = HOTOPS_FOR_ACTIVE_ISA(apply_delta_rule);
  decltype(&baseline::normalize_head) normalize_ = HOTOPS_FOR_ACTIVE_ISA(normalize_head);
};

const Registration<ops::GatedDeltaRule, GatedDeltaRule> registration(backend());

}  // namespace
}  // namespace hotops::cpu
