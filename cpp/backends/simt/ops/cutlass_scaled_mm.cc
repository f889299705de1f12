#include "schemas/cutlass_scaled_mm.h"

#include <optional>

#include "backends/device/transfer.h"
#include "backends/simt/kernels/scaled.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/product/product.h"
#include "ops/make_product.h"

namespace hotops::simt {
namespace {

using Op = ops::CutlassScaledMm;

// Of `b` at a time. Whole sixteens of columns keep every panel as aligned as the first.
constexpr int64_t kPanelElements = 1 << 24, kColumnStep = 16;

// Float16 holds every value of each factor.
Operand widened(Operand matrix) {
  matrix.describe_new(DType::kFloat16, matrix.shape);
  return matrix;
}

// Widens some columns of `b`, and has the vendor's library make their sums.
struct Panel {
  Panel(const Operand& a, const Operand& weight, const Operand& sums)
      : Panel(a, weight, widened(weight), sums) {}
  Panel(const Operand& a, const Operand& weight, const Operand& wide, const Operand& sums)
      : bytes(wide.extent.end),
        widen(wide, weight),
        multiply(product::libraries()[0], {ops::make_linear_product(a, wide, ops::kAbsent, sums),
                                           {&a, &wide, nullptr, &sums}}) {}

  int64_t bytes;
  device::Transfer widen;
  product::Product multiply;
};

class CutlassScaledMm {
 public:
  explicit CutlassScaledMm(const Op::Spec& spec)
      : n_(spec.out.shape[1]),
        width_(lesser(round_up(kPanelElements / greater(spec.a.shape[1], 1) + 1, kColumnStep), n_)),
        column_stride_(spec.b.strides[1]),
        widen_a_(widened(spec.a), spec.a),
        scale_(scale_kernel(), kUnitThreads),
        params_{nullptr,
                Strided::of(spec.scale_a),
                Strided::of(spec.scale_b),
                Strided::of(spec.bias),
                Strided::of(spec.out),
                spec.out.shape.count(),
                Divisor::of(n_)} {
    const Operand a = widened(spec.a);
    Operand weight = ops::with_last_two_swapped(spec.b), sums = spec.out;
    sums.describe_new(DType::kFloat32, sums.shape);
    a_bytes_ = a.extent.end;
    const auto plan = [&](std::optional<Panel>& panel, int64_t width) {
      weight.shape[0] = sums.shape[1] = width;
      if (width == 1) weight.strides[0] = sums.strides[1] = 0;
      panel.emplace(a, weight, sums);
    };
    plan(whole_, width_);
    if (n_ % width_ != 0) plan(last_, n_ % width_);
  }

  void run(const Op::Args& args) const {
    const Workspace a(a_bytes_, args.stream), b(whole_->bytes, args.stream);
    const Workspace workspace(params_.count * size_of(DType::kFloat32), args.stream);
    auto* const sums = reinterpret_cast<float*>(workspace.data());
    widen_a_.run(a.data(), args.a, args.stream);
    for (int64_t first = 0; first < n_; first += width_) {
      const Panel& panel = first + width_ <= n_ ? *whole_ : *last_;
      panel.widen.run(b.data(), static_cast<const char*>(args.b) + first * column_stride_,
                      args.stream);
      panel.multiply.run({a.data(), b.data(), nullptr, sums + first, 1, 0, args.stream});
    }
    ScaleParams p = params_;
    p.sums = sums;
    p.row_scales.bind(args.scale_a);
    p.column_scales.bind(args.scale_b);
    p.bias.bind(args.bias);
    p.out.bind(args.out);
    scale_(blocks_for_units(p.count), args.stream, p);
  }

 private:
  int64_t n_, width_, column_stride_, a_bytes_;
  device::Transfer widen_a_;
  std::optional<Panel> whole_, last_;
  Launch<ScaleParams> scale_;
  ScaleParams params_;
};

const DeviceRegistration<Op, CutlassScaledMm> registration;

}  // namespace
}  // namespace hotops::simt
