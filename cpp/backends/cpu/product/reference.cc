// Scalar conversions come from the baseline vector layer, which every machine runs.
#undef HOTOPS_ISA
#undef HOTOPS_ISA_HEADER
#define HOTOPS_ISA baseline
#define HOTOPS_ISA_HEADER "backends/cpu/simd/baseline.h"

#include "backends/cpu/product/product.h"
#include "backends/cpu/simd/vector.h"

namespace hotops::cpu {
namespace {

struct Offsets {
  int64_t a = 0, b = 0, c = 0, out = 0;
};

struct Arguments {
  const void *a, *b, *c;
  void* out;
  double alpha, beta;
};

double read(const void* data, DType dtype, int64_t index) {
  return visit_float(dtype, [&]<class T>(T) -> double {
    return baseline::widen(static_cast<const T*>(data)[index]);
  });
}

void write(void* data, DType dtype, int64_t index, double value) {
  visit_float(dtype, [&]<class T>(T) {
    static_cast<T*>(data)[index] = baseline::narrow<T>(static_cast<baseline::Wide<T>>(value));
  });
}

int64_t index_of(const ops::MatrixStack& matrix, int64_t row, int64_t column) {
  return row * matrix.row_stride + column * matrix.column_stride;
}

void multiply_matrix(const ops::Product& p, const Arguments& given, Offsets first) {
  for (int64_t row = 0; row < p.m; ++row) {
    for (int64_t column = 0; column < p.n; ++column) {
      double value = 0;
      if (given.alpha != 0 && p.k > 0) {
        for (int64_t i = 0; i < p.k; ++i) {
          value += read(given.a, p.a.dtype, first.a + index_of(p.a, row, i)) *
                   read(given.b, p.b.dtype, first.b + index_of(p.b, i, column));
        }
        value *= given.alpha;
      }
      if (p.c.dtype != DType::kNone && given.beta != 0) {
        value += given.beta * read(given.c, p.c.dtype, first.c + index_of(p.c, row, column));
      }
      write(given.out, p.out.dtype, first.out + index_of(p.out, row, column), value);
    }
  }
}

void multiply_batch(const ops::Product& p, const Arguments& given, int axis, Offsets first) {
  if (axis == p.batch_rank) return multiply_matrix(p, given, first);
  for (int64_t i = 0; i < p.batch_shape[axis]; ++i) {
    multiply_batch(p, given, axis + 1, first);
    first.a += p.a.batch_strides[axis];
    first.b += p.b.batch_strides[axis];
    first.c += p.c.batch_strides[axis];
    first.out += p.out.batch_strides[axis];
  }
}

double count_outputs(const ops::Product& p) {
  double count = static_cast<double>(p.m) * static_cast<double>(p.n);
  for (int axis = 0; axis < p.batch_rank; ++axis) count *= static_cast<double>(p.batch_shape[axis]);
  return count;
}

}  // namespace

void ReferenceProduct::run(const void* a, const void* b, const void* c, void* out, double alpha,
                           double beta) const {
  if (count_outputs(product_) > 0) multiply_batch(product_, {a, b, c, out, alpha, beta}, 0, {});
}

bool ReferenceProduct::is_long() const {
  constexpr double kNanosecondsPerTerm = 2;
  const double terms = count_outputs(product_) * (static_cast<double>(product_.k) + 1);
  return terms * kNanosecondsPerTerm > product::kLongNanoseconds;
}

}  // namespace hotops::cpu
