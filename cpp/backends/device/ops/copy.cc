#include "schemas/copy.h"
#include "backends/device/backend.h"
#include "backends/device/host_transfer.h"

namespace hotops::device {
namespace {

class Copy {
 public:
  static constexpr bool kTakesFloat64 = true;

  explicit Copy(const ops::Copy::Spec& spec) {
    if (spec.src.device == spec.out.device) {
      within_device_.emplace(spec.out, spec.src);
    } else {
      with_host_ = std::make_unique<HostTransfer>(spec.out, spec.src);
    }
  }

  void run(const ops::Copy::Args& args) const {
    if (within_device_) return within_device_->run(args.out, args.src, args.stream);
    with_host_->run(args.out, args.src, args.non_blocking, args.stream);
  }
  bool is_long() const { return !within_device_; }
  bool leaves_host_in_use(const ops::Copy::Args& args) const {
    return with_host_ && args.non_blocking;
  }

 private:
  std::optional<Transfer> within_device_;
  std::unique_ptr<HostTransfer> with_host_;
};

const DeviceRegistration<ops::Copy, Copy> registration;

}  // namespace
}  // namespace hotops::device
