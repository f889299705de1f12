#include "schemas/cast.h"
#include "backends/device/backend.h"
#include "backends/device/transfer.h"

namespace hotops::device {
namespace {

struct Cast : Transfer {
  static constexpr bool kTakesFloat64 = true;

  explicit Cast(const ops::Cast::Spec& spec) : Transfer(spec.out, spec.input) {}
  void run(const ops::Cast::Args& args) const { Transfer::run(args.out, args.input, args.stream); }
};

const DeviceRegistration<ops::Cast, Cast> registration;

}  // namespace
}  // namespace hotops::device
