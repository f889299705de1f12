// Many rows, in float32 on any vendor.
//
// Both products go through two square buffers, a chunk of the head at a time, so that any head size
// fits in 48 KB. Each thread keeps a patch of 8 rows by 4 keys or columns in registers.

#include "backends/simt/attention/results.cuh"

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
  RowOffsets<kSide> offsets;
  Task task;
};

template <class T, class OffsetOf>
__device__ __forceinline__ void stage(Square& to, const Source<T>& from, int first_column,
                                      OffsetOf offset_of_line) {
  constexpr int kPerLine = kSide / kPackSize<T>, kLines = kThreads / kPerLine, kInFlight = 4;
  const int column = threadIdx.x % kPerLine * kPackSize<T>;
#pragma unroll 1
  for (int line = threadIdx.x / kPerLine; line < kSide; line += kInFlight * kLines) {
    Words packs[kInFlight];
    from.load(packs, first_column + column,
              [&](int i) { return offset_of_line(line + i * kLines); });
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
      for (int first = 0; first < kPackSize<T>; first += 4) {
        Floats four;
#pragma unroll
        for (int j = 0; j < 4; ++j) four.items[j] = element_of<T>(packs[i], first + j);
        four.store(&to[line + i * kLines][column + first]);
      }
    }
  }
}

// kChunks of kSide cover the values' head size.
template <class T, int kChunks>
class Tiler {
 public:
  __device__ __forceinline__ Tiler(const Params& p, Shared& shared)
      : p_(p),
        shared_(shared),
        task_(shared.task),
        thread_(threadIdx.x),
        first_row_(thread_ / kAcross * kPatchRows),
        across_(thread_ % kAcross) {}

  __device__ __forceinline__ void run() {
    if (thread_ < kSide) shared_.tallies[thread_] = {kHidden, 0};
    for (int64_t slot = task_.context.begin; slot < task_.context.end; slot += kSide) {
      if (thread_ < kSide) {
        shared_.offsets.set<T>(p_.plan, thread_,
                               place_of(p_.plan, p_.given, task_.context, slot + thread_),
                               shared_.task);
      }
      find_scores();
      if (changes_scores(p_) || may_hide(p_, task_, slot)) adjust_scores(slot);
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

  template <class Q>
  __device__ __forceinline__ void stage_queries(int first_column) {
    stage(shared_.left, queries_of<Q>(p_, task_), first_column,
          [&](int row) { return query_offset<Q>(p_, task_, row); });
  }

  __device__ __forceinline__ void find_scores() {
    const int size = static_cast<int>(p_.plan.key_size);
    Patch scores = {};
    for (int first = 0; first < size; first += kSide) {
      __syncthreads();
      if (p_.plan.query.dtype == DType::kFloat32) {
        stage_queries<float>(first);
      } else {
        stage_queries<T>(first);
      }
      stage(shared_.right, keys_of<T>(p_, task_), first,
            [&](int key) { return shared_.offsets.keys[key]; });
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
        for (int i = 0; i < 4; ++i) four.items[i] = scores[first + i][key] * p_.given.scale;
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
      sight.adjust<T>(scores, [=](int i) { return key + i; });
#pragma unroll
      for (int i = 0; i < kBatch; ++i) shared_.left[key + i][row] = scores[i];
    }
    __syncthreads();
  }

  __device__ __forceinline__ void add_values(int keys) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if (!is_written(p_, chunk * kSide)) continue;
      if (chunk > 0) __syncthreads();
      stage(shared_.right, values_of<T>(p_, task_), chunk * kSide,
            [&](int key) { return shared_.offsets.values[key]; });
      __syncthreads();
      if (has_rows() && is_written(p_, chunk * kSide + across_ * 4)) add_chunk(sums_[chunk], keys);
    }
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
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
#pragma unroll
      for (int row = 0; row < kPatchRows; ++row) {
        const float* const sums = sums_[chunk][row];
        Floats{{sums[0], sums[1], sums[2], sums[3]}}.store(
            &shared_.right[first_row_ + row][across_ * 4]);
      }
#pragma unroll 1
      for (int row = first_row_; row < first_row_ + kPatchRows; ++row) {
        write_state<T>(p_, task_, row, chunk * kSide + across_ * 4,
                       {Floats::load(&shared_.right[row][across_ * 4]), shared_.tallies[row]});
      }
    }
  }

  const Params& p_;
  Shared& shared_;
  const Task& task_;
  const int thread_, first_row_, across_;
  Patch sums_[kChunks] = {};
};

template <class T, int kChunks>
__global__ void __launch_bounds__(kThreads, blocks_per_processor(kChunks))
    attend_tiles(const Params p) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block, p.tiling.pieces, shared.task);
    if (shared.task.rows > 0) Tiler<T, kChunks>(p, shared).run();
  }
}

template <class T, int kChunks>
Path path_for() {
  static_assert(sizeof(Shared) <= 48 << 10);
  return {kernel_of(attend_tiles<T, kChunks>), sizeof(Shared), kSide, kSide,
          blocks_per_processor(kChunks)};
}

}  // namespace

Path tiles_path(DType dtype, int size) {
  return visit_device_float(dtype, [=](auto type) {
    using T = decltype(type);
    return size <= 2 * kSide ? path_for<T, 2>() : path_for<T, 4>();
  });
}

}  // namespace hotops::simt::attention
