#include "backends/simt/linear_attention/kernels.h"

#include "backends/simt/device/reduce.cuh"
#include "backends/simt/elementwise/functions.cuh"
#include "backends/simt/layout/strided.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

constexpr int kThreads = kLinearAttentionThreads;

// Whatever the caller's lengths hold, its tokens are within the tensors.
struct Sequence {
  int64_t begin, end, slot;
  bool has_slot, has_state;

  // What its tokens get if it has no slot.
  __device__ float filler() const { return slot < 0 ? 0.0f : NAN; }
};

__device__ inline int64_t start_of(const StatefulBatch& batch, int64_t number) {
  if (number < 0) return 0;
  if (number > batch.size) return batch.tokens;
  return greater(0, lesser(load_index(batch.starts, 0, number), batch.tokens));
}

// Numbers -1 and `batch.size` are the tokens before and after all sequences, as padding.
__device__ inline Sequence sequence_of(const StatefulBatch& batch, int64_t number) {
  Sequence sequence{start_of(batch, number), start_of(batch, number + 1), -1, false, false};
  if (number < 0 || number >= batch.size) return sequence;
  const auto* const flags = static_cast<const uint8_t*>(batch.flags.data);
  sequence.slot = batch.indices.data != nullptr ? load_index(batch.indices, 0, number) : number;
  sequence.has_slot = sequence.slot >= 0 && sequence.slot < batch.slots;
  sequence.has_state = flags == nullptr || flags[offset_in(batch.flags, 0, number)] != 0;
  return sequence;
}

// The search keeps start(low) <= token < start(high), even among starts that are out of order.
__device__ inline Sequence sequence_with(const StatefulBatch& batch, int64_t token) {
  int64_t low = -1, high = batch.size + 1;
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (start_of(batch, middle) <= token ? low : high) = middle;
  }
  return sequence_of(batch, low);
}

// One channel, or one head, of a tensor.
struct Slice {
  __device__ Slice(const SplitTensor& tensor, int64_t outer, int64_t inner)
      : tensor(tensor), offset(outer * tensor.outer + inner * tensor.inner) {}

  __device__ int64_t at(int64_t first, int64_t last) const {
    return offset + first * tensor.first + last * tensor.last;
  }
  __device__ float load(int64_t first = 0, int64_t last = 0) const {
    return load_float(tensor.data, tensor.dtype, at(first, last));
  }
  __device__ void store(int64_t first, int64_t last, float value) const {
    store_float(tensor.data, tensor.dtype, at(first, last), value);
  }

  const SplitTensor& tensor;
  int64_t offset;
};

// Calls `body(row, outer, inner)` with each of `rows`, for this thread's channels.
template <class Body>
__device__ __forceinline__ void for_each_channel(const CausalConvolutionParams& p, int64_t rows,
                                                 Body body) {
  const int64_t blocks = ceil_div(p.channels, kThreads);
  for_each_block(rows * blocks, [&](int64_t block) {
    const int64_t channel = block % blocks * kThreads + threadIdx.x;
    const int64_t outer = p.inner_channels.quotient(channel);
    if (channel < p.channels) body(block / blocks, outer, channel - outer * p.inner_channels.value);
  });
}

// Element `place` of a sequence's state followed by its tokens.
__device__ inline float past(const Slice& states, const Slice& input, const Sequence& sequence,
                             int64_t kept, int64_t place) {
  if (place >= kept) return input.load(sequence.begin + place - kept);
  return sequence.has_state ? states.load(sequence.slot, place) : 0.0f;
}

__global__ void __launch_bounds__(kThreads) convolve_causally(const CausalConvolutionParams p) {
  const int64_t runs = ceil_div(p.batch.tokens, kCausalTokens);
  for_each_channel(p, runs, [&](int64_t run, int64_t outer, int64_t inner) {
    const Slice input(p.input, outer, inner), states(p.states, outer, inner);
    const Slice weight(p.weight, outer, inner), out(p.out, outer, inner);
    const float bias = p.bias.data != nullptr ? Slice(p.bias, outer, inner).load() : 0.0f;
    const int64_t end = lesser(p.batch.tokens, (run + 1) * kCausalTokens);
    Sequence sequence{};
#pragma unroll 1
    for (int64_t token = run * kCausalTokens; token < end; ++token) {
      if (token >= sequence.end) sequence = sequence_with(p.batch, token);
      if (!sequence.has_slot) {
        out.store(token, 0, sequence.filler());
        continue;
      }
      float sum = bias;
      for (int64_t tap = 0; tap < p.width; ++tap) {
        const float value =
            past(states, input, sequence, p.width - 1, token - sequence.begin + tap);
        sum = fmaf(value, weight.load(0, tap), sum);
      }
      out.store(token, 0, p.applies_silu ? functions::silu(sum) : sum);
    }
  });
}

__global__ void __launch_bounds__(kThreads) shift_states(const CausalConvolutionParams p) {
  for_each_channel(p, p.batch.size, [&](int64_t number, int64_t outer, int64_t inner) {
    const Sequence sequence = sequence_of(p.batch, number);
    const int64_t length = sequence.end - sequence.begin, kept = p.width - 1;
    if (!sequence.has_slot || length <= 0) return;
    const Slice input(p.input, outer, inner), states(p.states, outer, inner);
#pragma unroll 1
    for (int64_t tap = 0; tap < kept; ++tap) {
      states.store(sequence.slot, tap, past(states, input, sequence, kept, length + tap));
    }
  });
}

// Some rows of one head's state, in registers, through the tokens of one sequence. Each `lanes`
// threads are a team that holds a row. The order of a token's sums depends only on the key size.
class DeltaBlock {
 public:
  __device__ DeltaBlock(const DeltaRuleParams& p, int64_t head, int64_t first_row)
      : p_(p),
        key_head_(head / p.group),
        member_(head % p.group),
        first_row_(first_row),
        lane_(threadIdx.x % p.lanes),
        team_(threadIdx.x / p.lanes),
        teams_(p.rows_per_block()),
        width_(p.lanes * kDeltaItems),
        vectors_(reinterpret_cast<float*>(dynamic_shared())),
        values_(vectors_ + 2 * kDeltaTokens * width_),
        gates_(values_ + kDeltaTokens * teams_) {}

  __device__ __forceinline__ void run(const Sequence& sequence) {
    if (!sequence.has_slot) {
      const Slice out(p_.out, key_head_, member_);
      for (int64_t token = sequence.begin + threadIdx.x / teams_; token < sequence.end;
           token += p_.lanes) {
        const int64_t row = first_row_ + threadIdx.x % teams_;
        if (row < p_.value_size) out.store(token, row, sequence.filler());
      }
      return;
    }
    const bool has_row = first_row_ + team_ < p_.value_size;
    Slice home(p_.states, key_head_, member_);
    home.offset += (first_row_ + team_) * p_.state_row_stride;
    float state[kDeltaItems];
    load_items(state, home, sequence.slot, has_row && sequence.has_state);
    for (int64_t first = sequence.begin; first < sequence.end; first += kDeltaTokens) {
      const int count = static_cast<int>(lesser(kDeltaTokens, sequence.end - first));
      stage(first, count);
      __syncthreads();
      for (int token = 0; token < count; ++token) {
        const float result = advance(state, token);
        if (has_row && lane_ == 0) {
          Slice(p_.out, key_head_, member_).store(first + token, first_row_ + team_, result);
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int item = 0; item < kDeltaItems; ++item) {
      if (has_row && column(item) < p_.key_size)
        home.store(sequence.slot, column(item), state[item]);
    }
  }

 private:
  using Four = Pack<float>;

  // Neighbouring threads have neighbouring elements, which coalesces any dense row.
  __device__ int column(int item) const { return item * p_.lanes + lane_; }
  // In shared memory they have neighbouring packs instead.
  __device__ float* pack_of(int vector, int item) const {
    return vectors_ + vector * width_ + item * p_.lanes + lane_ * 4;
  }

  __device__ __forceinline__ void load_items(float (&items)[kDeltaItems], const Slice& from,
                                             int64_t first, bool reads) const {
#pragma unroll
    for (int item = 0; item < kDeltaItems; ++item) {
      items[item] = reads && column(item) < p_.key_size ? from.load(first, column(item)) : 0.0f;
    }
  }

  __device__ __forceinline__ void read_vector(float (&items)[kDeltaItems], int vector) const {
#pragma unroll
    for (int item = 0; item < kDeltaItems; item += 4) {
      const Four four = Four::load(pack_of(vector, item));
#pragma unroll
      for (int i = 0; i < 4; ++i) items[item + i] = four.items[i];
    }
  }

  __device__ __forceinline__ float dot(const float (&x)[kDeltaItems],
                                       const float (&y)[kDeltaItems]) const {
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < kDeltaItems; ++i) sums[i % 4] = fmaf(x[i], y[i], sums[i % 4]);
    return reduce<kThreads>((sums[0] + sums[1]) + (sums[2] + sums[3]), p_.lanes, Sum{});
  }

  // Vector 2 * token is a normalised key, and the next its query.
  __device__ __forceinline__ void stage(int64_t first, int count) const {
    for (int done = 0; done < 2 * count; done += teams_) {
      const int vector = done + team_;
      const bool is_query = vector % 2 != 0, is_there = vector < 2 * count;
      const SplitTensor tensor = is_query ? p_.q : p_.k;
      float items[kDeltaItems];
      load_items(items, Slice(tensor, key_head_, 0), first + vector / 2, is_there);
      const float factor = (is_query ? p_.scale : 1.0f) / sqrtf(dot(items, items) + 1e-6f);
#pragma unroll
      for (int item = 0; item < kDeltaItems; item += 4) {
        Four four;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          four.items[i] = column(item + i) < p_.key_size ? items[item + i] * factor : 0.0f;
        }
        if (is_there) four.store(pack_of(vector, item));
      }
    }
    const auto head_of = [&](const SplitTensor& tensor) {
      return Slice(tensor, key_head_, member_);
    };
    for (int i = threadIdx.x; i < count * teams_; i += kThreads) {
      const int64_t row = first_row_ + i % teams_;
      values_[i] = row < p_.value_size ? head_of(p_.v).load(first + i / teams_, row) : 0.0f;
    }
    if (const int token = threadIdx.x; token < count) {
      const float step = head_of(p_.a).load(first + token) + head_of(p_.step_biases).load();
      const float softplus = step > 20 ? step : log1pf(expf(step));
      gates_[2 * token] = expf(-expf(head_of(p_.log_rates).load()) * softplus);
      gates_[2 * token + 1] = functions::sigmoid(head_of(p_.b).load(first + token));
    }
  }

  __device__ __forceinline__ float advance(float (&state)[kDeltaItems], int token) const {
    const float decay = gates_[2 * token], beta = gates_[2 * token + 1];
    float key[kDeltaItems], query[kDeltaItems];
    read_vector(key, 2 * token);
    read_vector(query, 2 * token + 1);
    const float delta = fmaf(-decay, dot(state, key), values_[token * teams_ + team_]) * beta;
#pragma unroll
    for (int i = 0; i < kDeltaItems; ++i) state[i] = fmaf(delta, key[i], state[i] * decay);
    return dot(state, query);
  }

  const DeltaRuleParams& p_;
  int64_t key_head_, member_, first_row_;
  int lane_, team_, teams_, width_;
  float *vectors_, *values_, *gates_;
};

__global__ void __launch_bounds__(kThreads) apply_delta_rule(const DeltaRuleParams p) {
  for_each_block(p.blocks(), [&](int64_t block) {
    const int64_t head = block / p.blocks_per_head();
    const Sequence sequence = sequence_of(p.batch, head / p.heads - 1);
    if (sequence.end <= sequence.begin) return;
    DeltaBlock(p, head % p.heads, block % p.blocks_per_head() * p.rows_per_block()).run(sequence);
  });
}

}  // namespace

Kernel<CausalConvolutionParams> causal_convolution_kernel() { return kernel_of(convolve_causally); }
Kernel<CausalConvolutionParams> causal_state_kernel() { return kernel_of(shift_states); }
Kernel<DeltaRuleParams> delta_rule_kernel() { return kernel_of(apply_delta_rule); }

}  // namespace hotops::simt
