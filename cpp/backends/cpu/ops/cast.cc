#include "schemas/cast.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/transfer.h"

namespace hotops::cpu {
namespace {

struct Cast : Transfer {
  explicit Cast(const ops::Cast::Spec& spec) : Transfer(spec.out, spec.input) {}
  void run(const ops::Cast::Args& args) const { Transfer::run(args.out, args.input); }
};

const Registration<ops::Cast, Cast> registration(backend());

}  // namespace
}  // namespace hotops::cpu
