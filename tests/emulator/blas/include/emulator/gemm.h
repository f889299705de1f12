#pragma once

#include <cstddef>
#include <cstdint>

// BLAS under no vendor's names.
namespace emulator::blas {

enum class Result { kSuccess, kNoHandle, kOutOfMemory, kInvalidValue, kNotSupported, kFailed };

enum class Type { kFloat32, kFloat16, kBFloat16 };

enum class Arithmetic {
  kFloat32,
  kFloat16,         // sums, and alpha and beta, are float16
  kTf32Factors,     // float32 factors lose 13 bits
  kFloat16Factors,  // they are rounded to float16
};

// Column-major, and as stored.
struct Matrix {
  const void* data;
  Type type;
  int64_t rows, columns, leading, batch_stride;
};

// d = alpha * op(a) @ op(b) + beta * c + bias
struct Gemm {
  bool transposes_a, transposes_b;
  Matrix a, b, c, d;
  int64_t batch;
  Arithmetic arithmetic;
  const void *alpha, *beta;
  const void* bias = nullptr;
  // Lets the halves of a deep sum be rounded to the type of `d`.
  bool allows_narrow_reduction = false;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

size_t size_of(Type type);

// Checks all but the addresses.
Result check_shapes(const Gemm& gemm);
Result submit(const Gemm& gemm, void* stream);

struct Handle;

Result create(Handle** handle, bool reduces_narrowly, bool needs_workspace);
Result set_stream(Handle* handle, void* stream);
Result set_workspace(Handle* handle, void* workspace, size_t bytes);
Result set_narrow_reduction(Handle* handle, bool is_allowed);
Result submit(Handle* handle, Gemm gemm);

}  // namespace emulator::blas
