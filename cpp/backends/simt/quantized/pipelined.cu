// Products on tensor cores, whose operands come to shared memory a few steps ahead.
//
// The weights are the instruction's left operand, so that it wastes little on few rows. Each warp
// has 32 rows of the weight to itself, and all the rows of the tile. A block's warps lie side by
// side, and where that gives too few blocks also behind each other, taking the steps in turn.

#include "backends/simt/quantized/product_kernels.h"

#include "backends/simt/device/dialect.cuh"

#if HOTOPS_HAS_TENSOR_CORES
#include "backends/simt/quantized/pieces.cuh"
#include "backends/simt/quantized/pipelined_weights.cuh"
#endif

namespace hotops::simt::quantized {

#if HOTOPS_HAS_TENSOR_CORES

namespace {

template <class T, class Weights, int kRows>
class PipelinedTile {
 public:
  __device__ __forceinline__ PipelinedTile(const ProductParams& p, const Task& task)
      : p_(p),
        task_(task),
        place_(warp() & ((1 << p.across_log2) - 1)),
        depth_(warp() >> p.across_log2),
        first_column_(((task.column_tile << p.across_log2) + place_) *
                      columns_for(p, kWarpWeights)) {}

  __device__ __forceinline__ void run(const char* (&lines)[kRows]) {
    for (int line = threadIdx.x; line < task_.rows.count; line += blockDim.x) {
      lines[line] = task_.input(p_, line);
    }
    __syncthreads();
    add_steps(lines);
#pragma unroll 1
    for (int first = 0; first < task_.rows.count; first += kFinishedRows) finish_rows(first);
  }

 private:
  static constexpr int kChunks = Weights::kChunks, kLineBytes = kChunks * kPackBytes;
  static constexpr int kBands = kGroups / 2, kTiles = kRows / 8;

  __device__ static int warp() { return threadIdx.x / kCrew; }

  // Among those of its depth.
  __device__ unsigned thread() const { return threadIdx.x & ((kCrew << p_.across_log2) - 1); }

  __device__ __forceinline__ void add_steps(const char* const (&lines)[kRows]) {
    const Weights weights(p_, task_, first_column_);
    const bool has_columns = first_column_ < p_.columns;
    const int steps = static_cast<int>(ceil_div(2 * task_.pieces(p_), kChunks));
    const int ahead = (p_.stages - 1) << p_.deep_log2;
    // A stage has the inputs for each depth, and then the weights of each warp.
    const auto in_inputs = [&](int line, int chunk) {
      return opaque(depth_ * p_.input_bytes + place_of_chunk<kChunks>(line, chunk));
    };
    const int copied_inputs = in_inputs(thread() / kChunks, thread() % kChunks);
    const int own_inputs = in_inputs(crew_lane() / 4, crew_lane() % 4 * (kChunks / 4));
    const int own_weights = opaque((p_.input_bytes << p_.deep_log2) + warp() * p_.weight_bytes);
    int filled = 0;  // the stage to copy to. The next is the one to read
#pragma unroll 1
    for (int first = -ahead; first < steps; first += 1 << p_.deep_log2) {
      if (first >= 0) {
        wait_for_stage();
        __syncthreads();
      }
      const int step = first + depth_;
      if (step + ahead < steps) {
        char* const stage = dynamic_shared() + filled * p_.stage_bytes;
        copy_inputs(stage + copied_inputs, lines, step + ahead);
        if (has_columns) weights.copy(stage + own_weights, step + ahead);
      }
      commit_copies();
      filled = filled + 1 == p_.stages ? 0 : filled + 1;
      if (first < 0 || step >= steps || !has_columns) continue;
      const int inputs = filled * p_.stage_bytes + own_inputs;
      weights.read(dynamic_shared() + filled * p_.stage_bytes + own_weights,
                   [&](int index, const Octets& octets) { multiply(inputs, index, octets); });
    }
  }

  __device__ __forceinline__ void wait_for_stage() const {
    static_assert(kFewestStages == 2 && kMostStages == 4);
    if (p_.stages == 4) {
      wait_for_copies<2>();
    } else if (p_.stages == 3) {
      wait_for_copies<1>();
    } else {
      wait_for_copies<0>();
    }
  }

  // The warps of a depth share the work. Lines past the task's last keep whatever they held, which
  // reaches only their own sums.
  __device__ __forceinline__ void copy_inputs(char* to, const char* const (&lines)[kRows],
                                              unsigned step) const {
    const int stride = kCrew / kChunks << p_.across_log2;
    const int64_t at = int64_t{step} * kLineBytes + threadIdx.x % kChunks * kPackBytes;
    const bool exists = at < p_.pieces * kPieceValues * 2;
#pragma unroll 1
    for (int line = thread() / kChunks; line < task_.rows.count; line += stride) {
      copy_async(to, lines[line] + at, exists);
      to += stride * kLineBytes;
    }
  }

  // A lane's octet of the inputs has the same terms as its octets of weights. The places of those
  // of its quarter differ from the `first` in their index's bits alone.
  __device__ __forceinline__ void multiply(int first, int index, const Octets& weights) {
    const char* const inputs = dynamic_shared() + (first ^ index * kPackBytes);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      // This also keeps the compiler from loading so far ahead that it spills.
      if (tile > 0 && tile * 8 % kSkippedRows == 0 && tile * 8 >= task_.rows.count) break;
      const auto b = Pack<uint32_t>::load(inputs + tile * 8 * kLineBytes);
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        const int band = i % kBands, pair = i / kBands * 2;
        const uint32_t* const upper = &weights.groups[2 * band].items[pair];
        const uint32_t* const lower = &weights.groups[2 * band + 1].items[pair];
        ptx::mma<T>(sums_[band][tile], {upper[0], lower[0], upper[1], lower[1]},
                    {b.items[pair], b.items[pair + 1]});
      }
    }
  }

  // The sums go through shared memory, where those of all depths meet in one order, and each lane
  // gets eight consecutive columns.
  __device__ __forceinline__ void finish_rows(int first_line) const {
    using Sheet = float[kFinishedRows][kFinishedPitch];
    Sheet* const sheets = reinterpret_cast<Sheet*>(dynamic_shared());
    __syncthreads();
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if (tile * 8 / kFinishedRows * kFinishedRows != first_line) continue;
#pragma unroll
      for (int i = 0; i < 4 * kBands; ++i) {
        sheets[warp()][tile * 8 % kFinishedRows + fragment_column(i % 4)]
              [i / 4 * 16 + fragment_row(i % 4)] = sums_[i / 4][tile][i % 4];
      }
    }
    __syncthreads();

    const int gated = p_.gate != ops::Gate::kNone;
#pragma unroll 1
    for (int item = depth_ * kCrew + crew_lane(); item < (kFinishedRows * kGroups >> gated);
         item += kCrew << p_.deep_log2) {
      const int line = (item << gated) / kGroups, group = (item << gated) % kGroups;
      const int64_t column = first_column_ + (group >> gated) * kOctet;
      if (first_line + line >= task_.rows.count || column >= p_.columns) continue;
      Octet sums{}, partners{};
#pragma unroll 1
      for (int depth = 0; depth < 1 << p_.deep_log2; ++depth) {
        const float* const part = &sheets[(depth << p_.across_log2) + place_][line][group * kOctet];
        add_octet(sums, part);
        if (gated) add_octet(partners, part + kOctet);
      }
      store(finish(p_, task_, first_line + line, column, sums.items, partners.items), column, sums);
    }
  }

  __device__ __forceinline__ static void add_octet(Octet& sums, const float* terms) {
    const Octet loaded = RawOctet<float>(reinterpret_cast<const char*>(terms)).values();
#pragma unroll
    for (int i = 0; i < kOctet; ++i) sums.items[i] += loaded.items[i];
  }

  __device__ __forceinline__ void store(int64_t at, int64_t column, const Octet& results) const {
    const bool is_wide = p_.out_dtype == DType::kFloat32;
    float* const wide = static_cast<float*>(p_.out);
    T* const narrow = static_cast<T*>(p_.out);
    if (p_.has_out_packs && column + kOctet <= p_.columns) {
      is_wide ? store_octet(wide + at, results) : store_octet(narrow + at, results);
      return;
    }
#pragma unroll
    for (int i = 0; i < kOctet; ++i, at += p_.out_stride) {
      if (column + i >= p_.columns) break;
      is_wide ? void(wide[at] = results.items[i])
              : void(narrow[at] = from_float<T>(results.items[i]));
    }
  }

  const ProductParams& p_;
  const Task& task_;
  const int place_, depth_;
  const int64_t first_column_;
  float sums_[kBands][kTiles][4] = {};
};

template <class T, class Weights, int kRows>
__global__ void __launch_bounds__(kMostWarps* kCrew, kRows == kLeastRows ? 2 : 1)
    multiply_pipelined(const ProductParams p) {
#if HOTOPS_USES_SM80
  __shared__ const char* lines[kRows];
  const Task task = task_of<kMostWarps * kCrew>(p, p.first_block + blockIdx.x);
  if (task.rows.count > 0) PipelinedTile<T, Weights, kRows>(p, task).run(lines);
#else
  __trap();
#endif
}

template <class T, class Weights>
Kernel<ProductParams> kernel_for(int rows) {
  return kernel_of(rows <= kLeastRows ? multiply_pipelined<T, Weights, kLeastRows>
                                      : multiply_pipelined<T, Weights, kMostRows>);
}

template <class T>
Kernel<ProductParams> kernel_for(bool is_packed, int rows) {
  return is_packed ? kernel_for<T, PackedWeights<T>>(rows) : kernel_for<T, FloatWeights>(rows);
}

}  // namespace

bool has_tensor_cores(DType dtype, int generation) {
  return is_16_bit_float(dtype) && ptx::can_run_on(generation);
}

Kernel<ProductParams> pipelined_kernel(DType dtype, bool is_packed, int tile_rows) {
  return dtype == DType::kFloat16 ? kernel_for<Half>(is_packed, tile_rows)
                                  : kernel_for<BFloat16>(is_packed, tile_rows);
}

#else

bool has_tensor_cores(DType, int) { return false; }
Kernel<ProductParams> pipelined_kernel(DType, bool, int) { return {}; }

#endif

}  // namespace hotops::simt::quantized
