#include "schemas/fill.h"
#include "backends/device/conversion_on_host.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/fill_launch.h"

namespace hotops::simt {
namespace {

class Fill {
 public:
  static constexpr bool kTakesFloat64 = true;

  explicit Fill(const ops::Fill::Spec& spec)
      : fill_(spec.out, spec.value.dtype),
        dtype_(spec.out.dtype),
        value_dtype_(spec.value.dtype),
        value_is_on_host_(spec.value.device == kHost) {}

  void run(const ops::Fill::Args& args) const {
    if (!args.value.number && !value_is_on_host_)
      return fill_.run(args.out, 0, args.value.data, args.stream);
    fill_.run(args.out, bits_as(dtype_, args.value, value_dtype_), nullptr, args.stream);
  }

 private:
  FillLaunch fill_;
  DType dtype_, value_dtype_;
  bool value_is_on_host_;
};

const DeviceRegistration<ops::Fill, Fill> registration;

}  // namespace
}  // namespace hotops::simt
