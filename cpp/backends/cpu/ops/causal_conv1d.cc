#include "schemas/causal_conv1d.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/linear_attention/batch.h"
#include "backends/cpu/linear_attention/kernels.h"
#include "backends/cpu/rows/float_row.h"
#include "backends/cpu/workspace.h"
#include "ops/linear_attention.h"

namespace hotops::cpu {
namespace {

using Args = ops::CausalConv1d::Args;

// A task takes one block of channels through all the tokens.
struct Block {
  int64_t group, first, count;
};

// A tensor whose rows run along the last axis of channels.
struct ChannelRows : FloatRow {
  ChannelRows(const Operand& tensor, int64_t channels, int leading, int trailing)
      : ChannelRows(tensor.dtype, channels, {tensor, channels, trailing, leading}) {}
  ChannelRows(DType dtype, int64_t channels, const ops::SplitStrides& own)
      : FloatRow(dtype, own.inner, channels), strides(own) {}

  int64_t at(const Block& block, int64_t first, int64_t last = 0) const {
    return first * strides.first + block.group * strides.outer + block.first * strides.inner +
           last * strides.last;
  }

  ops::SplitStrides strides;
};

class CausalConv1d {
 public:
  explicit CausalConv1d(const ops::CausalConv1d::Spec& spec)
      : groups_(spec.input.rank() == 3 ? spec.input.shape[1] : 1),
        channels_(spec.input.shape[-1]),
        width_(spec.weight.shape[-1]),
        applies_silu_(spec.activation == "silu"),
        batch_(spec),
        input_(spec.input, channels_, 1, 0),
        weight_(spec.weight, channels_, 0, 1),
        bias_(spec.bias, channels_, 0, 0),
        states_(spec.states, channels_, 1, 1),
        out_(spec.out, channels_, 1, 0),
        dense_weight_(spec.weight.dtype, 1, 0),
        effort_{(0.3 + 0.05 * width_) * groups_ * channels_ *
                (spec.input.shape[0] + batch_.size() + 3.0)} {}

  void run(const Args& args) const {
    constexpr int64_t kLeastBlock = 64, kLargestBlock = 1024;
    const auto sequences = batch_.read(args.cu_seqlens, args.state_indices, args.has_initial_state);
    const int threads = effort_.threads();
    const int64_t least_blocks = greater(ceil_div(channels_, kLargestBlock), threads / groups_);
    const int64_t size = round_up(ceil_div(channels_, least_blocks), kLeastBlock);
    const int64_t blocks = ceil_div(channels_, size);
    // An odd number of cache lines, so that the rows do not share the cache's sets.
    const int64_t pitch = size + 16;
    const int64_t worker_bytes =
        (2 * width_ + 2) * pitch * sizeof(float) + round_up(width_ * sizeof(float*), 64);
    std::byte* const memory = workspace(worker_bytes, threads);
    parallel_for(groups_ * blocks, threads, [&](int64_t task, int worker) {
      const int64_t first = task % blocks * size;
      run_block(args, sequences, {task / blocks, first, lesser(size, channels_ - first)}, pitch,
                reinterpret_cast<float*>(memory + worker * worker_bytes));
    });
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  void run_block(const Args& args, StatefulBatch::Sequences sequences, const Block& block,
                 int64_t pitch, float* scratch) const {
    const int64_t count = block.count, kept = width_ - 1;
    float *const weights = scratch, *const ring = weights + width_ * pitch;
    float *const bias = ring + width_ * pitch, *const result = bias + pitch;
    auto** const window = reinterpret_cast<const float**>(result + pitch);
    // Most of a decode step's time would go to gathering the usual weight a tap at a time.
    if (width_ == 4 && weight_.strides.inner == 4 && weight_.strides.last == 1) {
      dense_weight_.load(ring, args.weight, weight_.at(block, 0), 4 * count);
      split_four_taps_(weights, pitch, ring, count);
    } else {
      for (int64_t tap = 0; tap < width_; ++tap) {
        weight_.load(weights + tap * pitch, args.weight, weight_.at(block, 0, tap), count);
      }
    }
    if (args.bias) {
      bias_.load(bias, args.bias, bias_.at(block, 0), count);
    } else {
      std::fill_n(bias, count, 0.0f);
    }
    batch_.for_each_other_token(
        sequences, [&](int64_t token) { out_.clear(args.out, out_.at(block, token), count); });

    for (const StatefulBatch::Sequence& sequence : sequences) {
      for (int64_t tap = 0; tap < kept; ++tap) {
        float* const row = ring + tap * pitch;
        if (sequence.has_state) {
          states_.load(row, args.states, states_.at(block, sequence.slot, tap), count);
        } else {
          std::fill_n(row, count, 0.0f);
        }
        window[tap] = row;
      }
      for (int64_t token = sequence.begin, spare = kept; token < sequence.end; ++token) {
        window[kept] =
            input_.view(ring + spare * pitch, args.input, input_.at(block, token), count);
        out_.produce(result, args.out, out_.at(block, token), count, [&](float* to) {
          sum_taps_(to, window, weights, pitch, bias, width_, count, applies_silu_);
        });
        std::copy(window + 1, window + width_, window);
        spare = spare == kept ? 0 : spare + 1;
      }
      for (int64_t tap = 0; tap < kept; ++tap) {
        states_.store(args.states, states_.at(block, sequence.slot, tap), window[tap], count);
      }
    }
  }

  int64_t groups_, channels_, width_;
  bool applies_silu_;
  StatefulBatch batch_;
  ChannelRows input_, weight_, bias_, states_, out_;
  FloatRow dense_weight_;
  Effort effort_;
  decltype(&baseline::split_four_taps) split_four_taps_ = HOTOPS_FOR_ACTIVE_ISA(split_four_taps);
  decltype(&baseline::sum_taps) sum_taps_ = HOTOPS_FOR_ACTIVE_ISA(sum_taps);
};

const Registration<ops::CausalConv1d, CausalConv1d> registration(backend());

}  // namespace
}  // namespace hotops::cpu
