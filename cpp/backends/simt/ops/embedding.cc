#include "schemas/embedding.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/row_lookup.h"

namespace hotops::simt {
namespace {

constexpr uint64_t kNans = ~uint64_t{0};  // in every float type

struct Embedding : RowLookup {
  explicit Embedding(const ops::Embedding::Spec& spec)
      : RowLookup(spec.out, spec.weight, spec.input, kNans) {}

  void run(const ops::Embedding::Args& args) const {
    RowLookup::run(args.out, args.weight, args.input, args.stream);
  }
};

const DeviceRegistration<ops::Embedding, Embedding> registration;

}  // namespace
}  // namespace hotops::simt
