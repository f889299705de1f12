#pragma once

// The calls that every vendor has. Its header has defined these, and included blas_types.h:
//   EMULATED_BLAS(name), EMULATED_BLAS_CONSTANT(name), EMULATED_BLAS_TYPE(name)  its prefixes
//   EMULATED_BLAS_HAS_SETTINGS  whether it has SetMathMode, SetWorkspace and GetStatusString
//   emulator::blas::supports(gemm)  what it refuses beyond the rules of all

#include "emulator/gemm.h"

using EMULATED_BLAS(Handle_t) = emulator::blas::Handle*;

enum EMULATED_BLAS(Operation_t) { EMULATED_BLAS_CONSTANT(OP_N), EMULATED_BLAS_CONSTANT(OP_T) };

enum EMULATED_BLAS(GemmAlgo_t) {
  EMULATED_BLAS_CONSTANT(GEMM_DEFAULT) = -1,
  EMULATED_BLAS_CONSTANT(GEMM_DEFAULT_TENSOR_OP) = 99,
};

inline auto EMULATED_BLAS(Create)(EMULATED_BLAS(Handle_t) * handle) {
  using namespace emulator::blas;
  return status_of(create(handle, EMULATED_BLAS_HAS_SETTINGS, EMULATED_BLAS_HAS_SETTINGS));
}

inline auto EMULATED_BLAS(SetStream)(EMULATED_BLAS(Handle_t) handle, EMULATED(Stream_t) stream) {
  return emulator::blas::status_of(set_stream(handle, stream));
}

#if EMULATED_BLAS_HAS_SETTINGS
enum EMULATED_BLAS(Math_t) {
  EMULATED_BLAS_CONSTANT(DEFAULT_MATH) = 0,
  EMULATED_BLAS_CONSTANT(MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) = 16,
};

inline auto EMULATED_BLAS(SetMathMode)(EMULATED_BLAS(Handle_t) handle, EMULATED_BLAS(Math_t) mode) {
  const bool is_allowed = mode == EMULATED_BLAS_CONSTANT(DEFAULT_MATH);
  return emulator::blas::status_of(set_narrow_reduction(handle, is_allowed));
}

inline auto EMULATED_BLAS(SetWorkspace)(EMULATED_BLAS(Handle_t) handle, void* workspace,
                                        size_t bytes) {
  return emulator::blas::status_of(set_workspace(handle, workspace, bytes));
}
#endif

inline auto EMULATED_BLAS(GemmStridedBatchedEx)(
    EMULATED_BLAS(Handle_t) handle, EMULATED_BLAS(Operation_t) op_a,
    EMULATED_BLAS(Operation_t) op_b, int m, int n, int k, const void* alpha,  //
    const void* a, EMULATED(DataType_t) a_type, int lda, long long a_stride,  //
    const void* b, EMULATED(DataType_t) b_type, int ldb, long long b_stride,  //
    const void* beta, void* c, EMULATED(DataType_t) c_type, int ldc, long long c_stride, int batch,
    EMULATED_BLAS_COMPUTE compute, EMULATED_BLAS(GemmAlgo_t) algorithm) {
  using namespace emulator::blas;
  const bool transposes_a = op_a == EMULATED_BLAS_CONSTANT(OP_T);
  const bool transposes_b = op_b == EMULATED_BLAS_CONSTANT(OP_T);
  const Matrix result{c, type_of(c_type), m, n, ldc, c_stride};
  Gemm gemm{transposes_a,
            transposes_b,
            {a, type_of(a_type), transposes_a ? k : m, transposes_a ? m : k, lda, a_stride},
            {b, type_of(b_type), transposes_b ? n : k, transposes_b ? k : n, ldb, b_stride},
            result,
            result,
            batch,
            arithmetic_of(compute),
            alpha,
            beta};
  if (algorithm == EMULATED_BLAS_CONSTANT(GEMM_DEFAULT_TENSOR_OP) &&
      gemm.arithmetic == Arithmetic::kFloat32) {
    gemm.arithmetic = Arithmetic::kFloat16Factors;
  }
  return status_of(supports(gemm) ? submit(handle, gemm) : Result::kNotSupported);
}
