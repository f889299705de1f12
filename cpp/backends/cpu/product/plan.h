#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/arithmetic.h"
#include "core/dtype.h"

namespace hotops::cpu::product {

constexpr float kLongNanoseconds = 20'000;
// Threads get whole pages of scratch, so that no prefetcher pulls in what another core is writing.
constexpr int64_t kPageBytes = 4096;

// Strides count bytes. Along an axis of length 1 the stride is the size of an element.
struct Matrix {
  int64_t row_stride;
  int64_t column_stride;
  DType dtype;
};

struct BatchAxis {
  int64_t length;
  int64_t a_stride, b_stride, c_stride, out_stride;
};

// A rectangle of one output matrix, with the rows of `a` and the columns of `b` that make it.
struct Block {
  const std::byte* a;
  const std::byte* b;
  const std::byte* c;  // null without a second term
  std::byte* out;
  int64_t rows, columns;
  double alpha, beta;
  bool repeats_a = false;  // the last block to use this scratch had the same rows of `a`
};

struct ProductPlan;

using Entry = void (*)(const ProductPlan&, const void* a, const void* b, const void* c, void* out,
                       double alpha, double beta);

// The order in which a kernel sums may not depend on the block, since threads decide the blocks.
using Kernel = void (*)(const ProductPlan&, const Block&, std::byte* scratch);

// Which operands a kernel may copy into scratch, in the order and the type that it reads.
enum class Packing : uint8_t { kNone, kA, kAAndB };

// A kernel that plans may choose. `choose.isa.cc` lists them.
struct KernelDescriptor {
  const char* name;
  Features features = 0;  // beyond those of the instruction set that it is compiled for
  struct {
    int32_t rows, columns;
  } tile;  // blocks start at multiples of it
  Packing packing;
  bool (*suits)(const ProductPlan&);
  // Sets `kernel`, and changes what it must of a plan for one block with no scratch.
  void (*prepare)(ProductPlan&);
};

struct ProductPlan {
  Entry entry;
  int64_t m, n, k;
  Matrix a, b, out, c;
  float nanoseconds;   // a rough estimate, on one thread
  bool is_transposed;  // computed as out' = b' a', so `a` here is the caller's `b`
  int8_t batch_rank;

  const KernelDescriptor* descriptor;  // null if there is nothing to multiply
  Kernel kernel;
  int64_t scratch_bytes;         // for each thread
  int64_t most_rows;             // of a block
  int64_t most_columns;          // of a block
  int64_t depth;                 // how much of k a kernel takes at a time
  int32_t column_grain;          // blocks start at multiples of this
  int32_t least_shared_columns;  // threads cut rows rather than make blocks narrower than this

  int64_t batch_size;
  BatchAxis batch[kMaxRank];  // innermost first
};

static constexpr bool has_dense_rows(const Matrix& matrix) {
  return matrix.column_stride == size_of(matrix.dtype);
}
static constexpr bool has_dense_columns(const Matrix& matrix) {
  return matrix.row_stride == size_of(matrix.dtype);
}

template <class Byte>
static constexpr Byte* element_at(Byte* first, const Matrix& matrix, int64_t row, int64_t column) {
  return first + (row * matrix.row_stride + column * matrix.column_stride);
}

// Makes the plan compute the transposed product.
void transpose(ProductPlan& plan);

// Entries. The first gives all of one small matrix to the kernel, and the second cuts any product
// into blocks for the threads. The third writes beta * c.
constexpr int64_t kStackScratchBytes = 16 << 10;
void run_as_one_block(const ProductPlan&, const void* a, const void* b, const void* c, void* out,
                      double alpha, double beta);
void run_in_blocks(const ProductPlan&, const void* a, const void* b, const void* c, void* out,
                   double alpha, double beta);
void run_without_product(const ProductPlan&, const void* a, const void* b, const void* c, void* out,
                         double alpha, double beta);

}  // namespace hotops::cpu::product

namespace hotops::cpu {

// Fills in the entry, the kernel and its tiling, for a product whose output is not empty.
HOTOPS_DECLARE_PER_ISA(void choose_product_kernel(product::ProductPlan& plan))

// Writes beta * c, or zeros.
HOTOPS_DECLARE_PER_ISA(void write_second_term(const product::ProductPlan&, const product::Block&))

}  // namespace hotops::cpu
