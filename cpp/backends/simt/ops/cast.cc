#include "schemas/cast.h"
#include "backends/simt/backend.h"
#include "backends/simt/transfer/transfer.h"

namespace hotops::simt {
namespace {

struct Cast : Transfer {
  static constexpr bool kTakesFloat64 = true;

  explicit Cast(const ops::Cast::Spec& spec) : Transfer(spec.out, spec.input) {}
  void run(const ops::Cast::Args& args) const { Transfer::run(args.out, args.input, args.stream); }
};

const DeviceRegistration<ops::Cast, Cast> registration;

}  // namespace
}  // namespace hotops::simt
