#pragma once

// For files that see the vendor's headers.

#include "backends/simt/runtime.h"
#include "core/failure.h"
#include "vendor_blas.h"
#include "vendor_runtime.h"

namespace hotops::simt::product {

using BlasStatus = HOTOPS_BLAS(Status_t);

[[noreturn, gnu::cold]] inline void raise(BlasStatus status, const char* action) {
  // A launch that failed inside the library would be blamed on our next one.
  static_cast<void>(HOTOPS_RUNTIME(GetLastError)());
  const std::string message =
      join({"the ", vendor().name, " back end could not ", action, ": ", blas_status_text(status)});
  if (status == kBlasOutOfMemory) throw OutOfMemory(message);
  throw Error(ErrorKind::kRuntime, message);
}

inline void check(BlasStatus status, const char* action) {
  if (status != HOTOPS_BLAS_CONSTANT(STATUS_SUCCESS)) raise(status, action);
}

inline auto blas_type(DType dtype) {
  return dtype == DType::kFloat16    ? HOTOPS_BLAS_TYPE(16F)
         : dtype == DType::kBFloat16 ? HOTOPS_BLAS_TYPE(16BF)
                                     : HOTOPS_BLAS_TYPE(32F);
}

inline auto blas_operation(bool is_transposed) {
  return is_transposed ? HOTOPS_BLAS_CONSTANT(OP_T) : HOTOPS_BLAS_CONSTANT(OP_N);
}

}  // namespace hotops::simt::product
