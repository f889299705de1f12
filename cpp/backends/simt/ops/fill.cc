#include "schemas/fill.h"
#include "backends/device/conversion_on_host.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/fill.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/layout/units.h"

namespace hotops::simt {
namespace {

class Fill {
 public:
  static constexpr bool kTakesFloat64 = true;

  explicit Fill(const ops::Fill::Spec& spec)
      : launch_(fill_kernel(), kUnitThreads), value_is_on_host_(spec.value.device == kHost) {
    const Operand& out = spec.out;
    const int element = size_of(out.dtype);
    const Axes axes = Axes::in_memory_order(out.shape, {byte_strides(out, out.rank())});
    const bool has_runs = magnitude(axes[0].strides[0]) == element;
    params_.conversion = Conversion::between(out.dtype, spec.value.dtype);
    params_.run_bytes = has_runs ? axes[0].size * element : element;
    params_.runs = (has_runs ? axes.without(0) : axes).map<1>();
    if (axes[0].strides[0] < 0) lowest_ = element - params_.run_bytes;
    const int aligned =
        has_runs ? axes.run_alignment(0, alignment_after(out.alignment, lowest_)) : element;
    const int most_skew = FillParams::kWindowBytes - aligned;
    params_.windows =
        Divisor::of(ceil_div(most_skew + params_.run_bytes, FillParams::kWindowBytes));
  }

  void run(const ops::Fill::Args& args) const {
    FillParams params = params_;
    params.out = static_cast<char*>(args.out) + lowest_;
    if (args.value.number || value_is_on_host_) {
      const auto [to, from] = params.conversion;
      params.bits = bits_as(to.dtype, args.value, from.dtype);
    } else {
      params.value = static_cast<const char*>(args.value.data);
    }
    launch_(blocks_for_units(params.runs.count * params.windows.value), args.stream, params);
  }

 private:
  Launch<FillParams> launch_;
  bool value_is_on_host_;
  int64_t lowest_ = 0;
  FillParams params_{};
};

const DeviceRegistration<ops::Fill, Fill> registration;

}  // namespace
}  // namespace hotops::simt
