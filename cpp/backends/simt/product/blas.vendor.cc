#include "backends/simt/product/blas_call.h"

#include "backends/device/thread_handles.h"
#include "backends/simt/product/blas_names.h"

#if HOTOPS_HAS_CUBLAS_LT
#include "backends/nvidia/product/cublas_lt.h"
#endif

namespace hotops::simt::product {
namespace {

// Remembers what it was last told, since calls mostly repeat it.
class Handle {
 public:
  HOTOPS_BLAS(Handle_t) get() {
    if (handle_ == nullptr) create();
    return handle_;
  }

  void bind(void* stream, [[maybe_unused]] std::byte* scratch, [[maybe_unused]] int64_t bytes) {
    constexpr const char* kAction = "give its BLAS a stream";
    if (stream != stream_) {
      scratch_bytes_ = kUnset;  // SetStream goes back to the library's own workspace
      check(HOTOPS_BLAS(SetStream)(get(), static_cast<HOTOPS_RUNTIME(Stream_t)>(stream)), kAction);
      stream_ = stream;
    }
#if HOTOPS_BLAS_TAKES_WORKSPACE
    if (scratch != scratch_ || bytes != scratch_bytes_) {
      check(HOTOPS_BLAS(SetWorkspace)(get(), scratch, bytes), kAction);
      scratch_ = scratch;
      scratch_bytes_ = bytes;
    }
#endif
  }

 private:
  static constexpr int64_t kUnset = -1;

  void create() {
    constexpr const char* kAction = "start its BLAS";
    const BesideCapture beside;
    HOTOPS_BLAS(Handle_t) created = nullptr;
    check(HOTOPS_BLAS(Create)(&created), kAction);
    check(keep_partial_sums_wide(created), kAction);
    handle_ = created;
  }

  HOTOPS_BLAS(Handle_t) handle_ = nullptr;
  void* stream_ = nullptr;
  std::byte* scratch_ = nullptr;
  int64_t scratch_bytes_ = kUnset;
};

using Handles = device::ThreadHandles<Handle>;

class Gemm final : public Step {
 public:
  explicit Gemm(const BlasCall& call) : call_(call), device_(current_device()) {
    if (HOTOPS_BLAS_TAKES_WORKSPACE) scratch_bytes_ = blas_scratch_bytes(call);
    Handles::of(device_).get();  // so that it fails before anything is written
  }

  void run(const Arguments& given, std::byte* scratch) const override {
    Handle& handle = Handles::of(device_);
    handle.bind(given.stream, scratch, scratch_bytes_);
    const BlasCall::Matrix &left = call_.left, &right = call_.right, &out = call_.out;
    check(HOTOPS_BLAS(GemmStridedBatchedEx)(
              handle.get(), blas_operation(left.is_transposed), blas_operation(right.is_transposed),
              call_.m, call_.n, call_.k, &given.alpha,  //
              given.data[left.tensor], blas_type(left.dtype), left.leading, left.batch_stride,
              given.data[right.tensor], blas_type(right.dtype), right.leading, right.batch_stride,
              &given.beta, given.data[kOut], blas_type(out.dtype), out.leading, out.batch_stride,
              call_.batch, kBlasComputeType, blas_algorithm(left.dtype)),
          "multiply matrices");
  }

 private:
  BlasCall call_;
  int device_;
};

}  // namespace

OwnedStep vendor_blas(const BlasCall& call) {
  return call.has_bias ? nullptr : std::make_unique<Gemm>(call);
}

std::span<const Library> libraries() {
#if HOTOPS_HAS_CUBLAS_LT
  static constexpr Library kAll[] = {vendor_blas, cublas_lt};
#else
  static constexpr Library kAll[] = {vendor_blas};
#endif
  return kAll;
}

bool blas_takes(DType dtype, DType result) {
  if (dtype == DType::kBFloat16) return result == dtype || kBlasGivesFloatFromBFloat16;
  return dtype != DType::kFloat16 || kBlasTakesHalf;
}

DType blas_result_dtype(DType dtype) {
  return dtype == DType::kFloat16 && !kBlasSumsHalfResultsInFloat ? DType::kFloat32 : dtype;
}

int64_t blas_scratch_bytes(const BlasCall& call) {
  // Scratch serves to split deep sums. With less than this, cuBLAS may fail for want of memory.
  constexpr int kSmallSide = 128, kLeastBytes = 16 << 10;
  if (call.m <= kSmallSide && call.n <= kSmallSide && call.k <= kSmallSide) return kLeastBytes;
  return device_limits().generation >= 9 ? 32 << 20 : 4 << 20;  // as cuBLAS's manual advises
}

}  // namespace hotops::simt::product
