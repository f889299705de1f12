#include "schemas/cutlass_scaled_mm.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/scaled.h"
#include "backends/cpu/ops/widened_product.h"
#include "backends/cpu/rows/transfer.h"

namespace hotops::cpu {
namespace {

using enum DType;

Operand widened(Operand matrix) {
  matrix.describe_new(kFloat32, matrix.shape);
  return matrix;
}

// One element stands for a whole row.
Operand as_row(Operand scale, int64_t length) {
  scale.strides = {scale.rank() > 0 ? scale.strides[-1] : 0};
  scale.shape = {length};
  return scale;
}

class CutlassScaledMm {
 public:
  explicit CutlassScaledMm(const ops::CutlassScaledMm::Spec& spec)
      : k_(spec.a.shape[1]),
        dtype_(spec.b.dtype),
        b_strides_(byte_strides(spec.b, 2)),
        scale_a_stride_(spec.scale_a.rank() > 0 ? spec.scale_a.strides[0] : 0),
        widen_a_(widened(spec.a), spec.a),
        convert_(HOTOPS_FOR_ACTIVE_ISA(converter)(kFloat32, dtype_)),
        column_(dtype_, k_, b_strides_[0], dtype_),
        product_(spec.a.shape[0], spec.b.shape[1], k_, column_.scratch_bytes()),
        scale_(HOTOPS_FOR_ACTIVE_ISA(scale_row_kernel)()),
        finish_(RowLoop::by_rows({{spec.out, Role::kOutput, 1, kFloat32},
                                  {as_row(spec.scale_b, spec.b.shape[1])},
                                  {spec.bias, Role::kInput, 1, kFloat32}},
                                 0.2)),
        rows_(spec.a.shape[0]) {}

  void run(const ops::CutlassScaledMm::Args& args) const {
    const WidenedProduct::Memory memory = product_.memory();
    if (k_ > 0) widen_a_.run(memory.rows, args.a);
    product_.run(memory, 0, rows_, [&](int64_t column, float* to, std::byte* scratch) {
      const std::byte* const from = static_cast<const std::byte*>(args.b) + column * b_strides_[1];
      convert_(to, kFloat32, column_.read(from, k_, scratch), dtype_, k_);
    });
    finish_.run({args.out, args.scale_b, args.bias}, [&](const Row& row) {
      scale_(static_cast<float*>(row.data[0]), memory.sums + row.index * row.length,
             static_cast<const float*>(args.scale_a)[row.index * scale_a_stride_],
             static_cast<const float*>(row.data[1]), static_cast<const float*>(row.data[2]),
             row.length);
    });
  }
  bool is_long() const { return product_.is_long(); }

 private:
  int64_t k_;
  DType dtype_;
  Shape b_strides_;
  int64_t scale_a_stride_;
  Transfer widen_a_;
  Converter convert_;
  Staging column_;
  WidenedProduct product_;
  ScaleRow scale_;
  RowLoop finish_;
  int64_t rows_;
};

const Registration<ops::CutlassScaledMm, CutlassScaledMm> registration(backend());

}  // namespace
}  // namespace hotops::cpu
