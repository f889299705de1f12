#include "schemas/copy.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/transfer.h"

namespace hotops::cpu {
namespace {

struct Copy : Transfer {
  explicit Copy(const ops::Copy::Spec& spec) : Transfer(spec.out, spec.src) {}
  void run(const ops::Copy::Args& args) const { Transfer::run(args.out, args.src); }
};

const Registration<ops::Copy, Copy> registration(backend());

}  // namespace
}  // namespace hotops::cpu
