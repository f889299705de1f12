// Many rows, in float32 on any vendor.
//
// Both products go through two square buffers, a chunk of the head at a time, so that any head size
// fits in 48 KB, and dtypes matter only in filling them. Each thread keeps a patch of 8 rows by 4
// keys or columns in registers.

#include "backends/simt/attention/results.cuh"
#include "backends/simt/device/async_copy.cuh"

namespace hotops::simt::attention {
namespace {

constexpr int kSide = 64;          // rows, keys in a step, and columns in a chunk
constexpr int kPitch = kSide + 4;  // puts eight consecutive lines in different banks
constexpr int kPatchRows = 8;
constexpr int kAcross = kSide / 4;  // threads that share their rows
static_assert(kSide / kPatchRows * kAcross == kThreads);

constexpr int blocks_per_processor(int chunks) { return chunks <= 2 ? 3 : 2; }

using Square = float[kSide][kPitch];
using Patch = float[kPatchRows][4];

struct Shared {
  alignas(16) Square left;   // queries by row, then weights by key
  alignas(16) Square right;  // keys, then values
  float factors[kSide];
  Tally tallies[kSide];
  int64_t query_offsets[kSide];
  RowOffsets<kSide> offsets;
  Task task;
};

__device__ __forceinline__ void store_eight(float* to, const Words& pack, bool is_bfloat16) {
#pragma unroll
  for (int first = 0; first < 8; first += 4) {
    Floats four;
#pragma unroll
    for (int i = 0; i < 4; ++i) four.items[i] = element_of(pack, first + i, is_bfloat16);
    four.store(to + first);
  }
}

// The caller then waits for copies, since float32 needs no registers on its way.
__device__ __forceinline__ void stage(Square& to, const Source& from, DType dtype, int first_column,
                                      const int64_t* offsets) {
  constexpr int kInFlight = 4;
  const int per_line = from.width * kSide / kPackBytes, lines = kThreads / per_line;
  const int place = threadIdx.x % per_line * kPackBytes, column = place / from.width;
  if (from.width == 4 && from.is_packed) {
    const int at = first_column * 4 + place;
#pragma unroll 4
    for (int line = threadIdx.x / per_line; line < kSide; line += lines) {
      const bool has = from.has(offsets[line], at);
      copy_async(&to[line][column], from.data + (has ? offsets[line] + at : 0), has);
    }
    return commit_copies();
  }
#pragma unroll 1
  for (int line = threadIdx.x / per_line; line < kSide; line += kInFlight * lines) {
    Words packs[kInFlight];
    from.load(packs, first_column * from.width + place, [&](int i) {
      return line + i * lines < kSide ? offsets[line + i * lines] : kAbsent;
    });
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t* const words = packs[i].items;
      float* const floats = to[0] + (line + i * lines) * kPitch + column;
      if (from.width == 4) {
        packs[i].store(floats);
      } else if (from.width == 2) {
        store_eight(floats, packs[i], dtype == DType::kBFloat16);
      } else if (i < kSide * kSide / kPackBytes / kThreads) {
        store_eight(floats, widen({{words[0], words[1]}}, dtype), false);
        store_eight(floats + 8, widen({{words[2], words[3]}}, dtype), false);
      }
    }
  }
}

// Sums kChunks of kSide columns of the values, from `first_column` on.
template <int kChunks>
class Tiler {
 public:
  __device__ __forceinline__ Tiler(const Params& p, Shared& shared, int first_column)
      : p_(p),
        shared_(shared),
        task_(shared.task),
        first_column_(first_column),
        thread_(threadIdx.x),
        first_row_(thread_ / kAcross * kPatchRows),
        across_(thread_ % kAcross) {}

  __device__ __forceinline__ void run() {
    if (thread_ < kSide) {
      shared_.tallies[thread_] = {kHidden, 0};
      shared_.query_offsets[thread_] = query_offset(p_, task_, thread_);
    }
    for (int64_t slot = task_.context.begin; slot < task_.context.end; slot += kSide) {
      if (thread_ < kSide) {
        shared_.offsets.set(p_.plan, thread_,
                            place_of(p_.plan, p_.given, task_.context, slot + thread_),
                            shared_.task);
      }
      find_scores();
      if (changes_scores(p_) || may_hide(task_, slot, kSide)) adjust_scores(slot);
      if (thread_ < task_.rows) {
        shared_.factors[thread_] =
            weigh<kSide>(&shared_.left[0][thread_], kPitch, shared_.tallies[thread_]);
      }
      add_values(static_cast<int>(lesser(kSide, task_.context.end - slot)));
    }
    write();
  }

 private:
  __device__ __forceinline__ bool has_rows() const { return first_row_ < task_.rows; }

  __device__ __forceinline__ void find_scores() {
    const int size = static_cast<int>(p_.plan.key_size);
    Patch scores = {};
    for (int first = 0; first < size; first += kSide) {
      __syncthreads();
      stage(shared_.left, queries_of(p_, task_, p_.plan.query_width), p_.plan.query.dtype, first,
            shared_.query_offsets);
      stage(shared_.right, keys_of(p_, task_, p_.plan.cache_width), p_.plan.key.dtype, first,
            shared_.offsets.keys);
      wait_for_copies<0>();
      __syncthreads();
      if (has_rows()) multiply_keys(scores, size - first < kSide ? size - first : kSide);
    }
    __syncthreads();
#pragma unroll
    for (int key = 0; key < 4; ++key) {
#pragma unroll
      for (int first = 0; first < kPatchRows; first += 4) {
        Floats four;
#pragma unroll
        for (int i = 0; i < 4; ++i) four.items[i] = scores[first + i][key] * task_.scale;
        four.store(&shared_.left[key * kAcross + across_][first_row_ + first]);
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ void multiply_keys(Patch& scores, int columns) const {
#pragma unroll 1
    for (int column = 0; column < columns; column += 4) {
      Floats keys[4];
#pragma unroll
      for (int key = 0; key < 4; ++key) {
        keys[key] = Floats::load(&shared_.right[key * kAcross + across_][column]);
      }
#pragma unroll
      for (int row = 0; row < kPatchRows; ++row) {
        const Floats query = Floats::load(&shared_.left[first_row_ + row][column]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
#pragma unroll
          for (int key = 0; key < 4; ++key) {
            scores[row][key] = fmaf(query.items[i], keys[key].items[i], scores[row][key]);
          }
        }
      }
    }
  }

  __device__ __forceinline__ void adjust_scores(int64_t first_slot) {
    constexpr int kBatch = 8;
    const int row = thread_ % kSide;
    const Sight sight(p_, task_, row, first_slot);
#pragma unroll 1
    for (int key = thread_ / kSide * kBatch; key < kSide; key += kThreads / kSide * kBatch) {
      float scores[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) scores[i] = shared_.left[key + i][row];
      sight.adjust(scores, [=](int i) { return key + i; });
#pragma unroll
      for (int i = 0; i < kBatch; ++i) shared_.left[key + i][row] = scores[i];
    }
    __syncthreads();
  }

  // The chunks take turns in the first one's registers, so that loops over them can stay rolled.
  template <class Visit>
  __device__ __forceinline__ void each_chunk(Visit visit) {
#pragma unroll 1
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int column = first_column_ + chunk * kSide;
      if (is_written(p_, column)) visit(sums_[0], column);
#pragma unroll
      for (int i = 0; i < kPatchRows * 4; ++i) {
        const float first = sums_[0][i / 4][i % 4];
#pragma unroll
        for (int next = 1; next < kChunks; ++next) {
          sums_[next - 1][i / 4][i % 4] = sums_[next][i / 4][i % 4];
        }
        sums_[kChunks - 1][i / 4][i % 4] = first;
      }
    }
  }

  __device__ __forceinline__ void add_values(int keys) {
    each_chunk([&](Patch& sums, int column) {
      if (column > first_column_) __syncthreads();
      stage(shared_.right, values_of(p_, task_, p_.plan.cache_width), p_.plan.value.dtype, column,
            shared_.offsets.values);
      wait_for_copies<0>();
      __syncthreads();
      if (has_rows() && is_written(p_, column + across_ * 4)) add_chunk(sums, keys);
    });
  }

  // A step is summed apart, which keeps the rounding error of a long context small.
  __device__ __forceinline__ void add_chunk(Patch& sums, int keys) const {
    Patch added = {};
#pragma unroll 2
    for (int key = 0; key < keys; ++key) {
      const Floats value = Floats::load(&shared_.right[key][across_ * 4]);
#pragma unroll
      for (int first = 0; first < kPatchRows; first += 4) {
        const Floats weights = Floats::load(&shared_.left[key][first_row_ + first]);
#pragma unroll
        for (int i = 0; i < 4; ++i) add_if_seen(added[first + i], weights.items[i], value.items);
      }
    }
#pragma unroll
    for (int row = 0; row < kPatchRows; ++row) {
      const float factor = shared_.factors[first_row_ + row];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[row][i] = fmaf(sums[row][i], factor, added[row][i]);
    }
  }

  // Through shared memory, where a loop can index the rows.
  __device__ __forceinline__ void write() {
    __syncthreads();
    each_chunk([&](const Patch& patch, int column) {
#pragma unroll
      for (int row = 0; row < kPatchRows; ++row) {
        const float* const sums = patch[row];
        Floats{{sums[0], sums[1], sums[2], sums[3]}}.store(
            &shared_.right[first_row_ + row][across_ * 4]);
      }
#pragma unroll 1
      for (int row = first_row_; row < first_row_ + kPatchRows; ++row) {
        write_state(p_, task_, row, column + across_ * 4,
                    {Floats::load(&shared_.right[row][across_ * 4]), shared_.tallies[row]});
      }
    });
    __syncthreads();
  }

  const Params& p_;
  Shared& shared_;
  const Task& task_;
  const int first_column_, thread_, first_row_, across_;
  Patch sums_[kChunks] = {};
};

// Values that are wider than its chunks take several rounds, each of which finds the scores anew.
template <int kChunks>
__global__ void __launch_bounds__(kThreads, blocks_per_processor(kChunks))
    attend_tiles(const Params p) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block, p.tiling.pieces, shared.task);
    if (shared.task.rows == 0) continue;
    for (int column = 0; is_written(p, column); column += kChunks * kSide) {
      Tiler<kChunks>(p, shared, column).run();
    }
  }
}

template <int kChunks>
Path path_for() {
  static_assert(sizeof(Shared) <= 48 << 10);
  return {kernel_of(attend_tiles<kChunks>), kThreads, sizeof(Shared), kSide, kSide,
          blocks_per_processor(kChunks)};
}

}  // namespace

Path tiles_path(const Description& plan) {
  return plan.value_size <= 2 * kSide ? path_for<2>() : path_for<4>();
}

}  // namespace hotops::simt::attention
