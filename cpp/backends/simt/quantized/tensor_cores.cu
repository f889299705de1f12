// Experts of blocks that are not packed, which are too little aligned for asynchronous copies.

#include "backends/simt/quantized/pieces.cuh"
#include "backends/simt/quantized/tiles.cuh"

#if HOTOPS_HAS_TENSOR_CORES
#include "backends/simt/device/opaque.cuh"
#include "tensor_core.cuh"
#endif

namespace hotops::simt::quantized {

#if HOTOPS_HAS_TENSOR_CORES

namespace {

// Each warp has a square of the tile. Of each 16 x 8 fragment, a lane holds columns 2 * (lane % 4)
// and the next, in rows lane / 4 and 8 below.
constexpr int kSquare = 32;
[[maybe_unused]] constexpr int kSquaresAcross = kWideTileColumns / kSquare;  // not before sm_80
// In a step, a thread brings one piece of a row, and one of each of two columns.
constexpr int kStepPieces = kTileThreads / kTileRows, kStepValues = kStepPieces * kPieceValues;
constexpr int kOwnColumns = kWideTileColumns / kTileRows;
constexpr int kPitch = kStepValues + 8;  // puts eight consecutive lines in different banks

struct alignas(kPackBytes) Operands {
  uint16_t inputs[kTileRows][kPitch], weights[kWideTileColumns][kPitch];
};

template <class T>
class TensorCoreTile {
  struct Rounded {
    Pack<uint32_t> octets[2];
  };

 public:
  __device__ __forceinline__ TensorCoreTile(const ProductParams& p, const Task& task,
                                            Operands& shared)
      : p_(p), task_(task), shared_(shared), input_line_(task.input(p, line())) {}

  // The next step loads while this one is multiplied.
  __device__ __forceinline__ void run() {
    for (int64_t first = -kStepPieces; first < task_.pieces(p_); first += kStepPieces) {
      if (first >= 0) share();
      fetch(first + kStepPieces + threadIdx.x % kStepPieces);
      if (first >= 0 && square_row() < task_.rows.count) multiply();
    }
    write();
  }

 private:
  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int line() { return threadIdx.x / kStepPieces; }
  __device__ static int square_row() { return threadIdx.x / kWarp / kSquaresAcross * kSquare; }
  __device__ static int square_column() { return threadIdx.x / kWarp % kSquaresAcross * kSquare; }
  __device__ int64_t first_column() const { return task_.column_tile * kWideTileColumns; }

  __device__ __forceinline__ Rounded load(const char* line, int64_t piece) const {
    const int gap = p_.storage.gap;
    const T* const first = reinterpret_cast<const T*>(line) + start_of(piece, gap);
    return {{Pack<uint32_t>::load(first), Pack<uint32_t>::load(first + gap)}};
  }

  __device__ __forceinline__ static Rounded round(const PieceValues& values) {
    Rounded rounded;
#pragma unroll
    for (int i = 0; i < kPieceValues; i += 2) {
      const float* const pair = &values.octets[i / kOctet].items[i % kOctet];
      rounded.octets[i / kOctet].items[i % kOctet / 2] = ptx::round_pair<T>(pair[0], pair[1]);
    }
    return rounded;
  }

  __device__ __forceinline__ void fetch(int64_t piece) {
    input_ = {};
#pragma unroll
    for (Rounded& weight : weights_) weight = {};
    if (piece >= task_.pieces(p_)) return;
    input_ = load(input_line_, piece);
    // With two copies of every format's code, or their places worked out ahead, it would spill.
    static_assert(kOwnColumns == 2);
#pragma unroll 1
    for (int i = 0; i < kOwnColumns; ++i) {
      const char* const own = task_.weights(p_, first_column() + i * kTileRows + line());
      weights_[0] = weights_[1];
      weights_[1] = round(unpack_piece(own, p_.storage.format, piece + opaque(0)));
    }
  }

  __device__ __forceinline__ void share() {
    __syncthreads();
#pragma unroll
    for (int octet = 0; octet < 2; ++octet) {
      const int place = threadIdx.x % kStepPieces * kPieceValues + octet * kOctet;
      input_.octets[octet].store(&shared_.inputs[line()][place]);
#pragma unroll
      for (int i = 0; i < kOwnColumns; ++i) {
        weights_[i].octets[octet].store(&shared_.weights[i * kTileRows + line()][place]);
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ void multiply() {
    const uint16_t* const inputs = &shared_.inputs[square_row() + lane() % 16][lane() / 16 * 8];
    const uint16_t* const weights =
        &shared_.weights[square_column() + lane() / 16 * 8 + lane() % 8][lane() / 8 % 2 * 8];
#pragma unroll
    for (int term = 0; term < kStepValues; term += 16) {
      uint32_t a[kSquare / 16][4];
#pragma unroll
      for (int band = 0; band < kSquare / 16; ++band) {
        ptx::ldmatrix_x4(a[band], inputs + band * 16 * kPitch + term);
      }
#pragma unroll
      for (int column = 0; column < kSquare; column += 16) {
        uint32_t b[4];
        ptx::ldmatrix_x4(b, weights + column * kPitch + term);
#pragma unroll
        for (int band = 0; band < kSquare / 16; ++band) {
          ptx::mma<T>(sums_[band][column / 8], a[band], {b[0], b[1]});
          ptx::mma<T>(sums_[band][column / 8 + 1], a[band], {b[2], b[3]});
        }
      }
    }
  }

  __device__ __forceinline__ void write() const {
    const int64_t own_column = first_column() + square_column() + lane() % 4 * 2;
#pragma unroll
    for (int own_row = 0; own_row < kSquare / 8; ++own_row) {
      const int row = square_row() + own_row * 8 + lane() / 4;
      if (row >= task_.rows.count) break;
      const RowPlaces at = p_.rows(task_.row(row));
#pragma unroll
      for (int i = 0; i < kSquare / 4; ++i) {
        store_result(p_, task_, at, own_column + i / 2 * 8 + i % 2,
                     sums_[own_row / 2][i / 2][own_row % 2 * 2 + i % 2]);
      }
    }
  }

  const ProductParams& p_;
  const Task& task_;
  Operands& shared_;
  const char* input_line_;
  Rounded input_, weights_[kOwnColumns];
  float sums_[kSquare / 16][kSquare / 8][4] = {};
};

template <class T>
__global__ void __launch_bounds__(kTileThreads, 2) multiply_on_tensor_cores(const ProductParams p) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  __trap();
#else
  __shared__ Operands shared;
  for_each_task<kTileThreads>(p,
                              [&](const Task& task) { TensorCoreTile<T>(p, task, shared).run(); });
#endif
}

}  // namespace

Kernel<ProductParams> tensor_core_kernel(DType dtype) {
  return kernel_of(dtype == DType::kFloat16 ? multiply_on_tensor_cores<Half>
                                            : multiply_on_tensor_cores<BFloat16>);
}

#else

Kernel<ProductParams> tensor_core_kernel(DType) { return {}; }

#endif

}  // namespace hotops::simt::quantized
