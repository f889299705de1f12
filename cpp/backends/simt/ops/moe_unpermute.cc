#include "schemas/moe_unpermute.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/weighted_sum.h"

namespace hotops::simt {
namespace {

class MoeUnpermute {
 public:
  explicit MoeUnpermute(const ops::MoeUnpermute::Spec& spec)
      : sum_(spec.out, spec.input, spec.rows.shape[1]),
        rows_(Strided::of(spec.rows)),
        weights_(Strided::of(spec.topk_weights)) {}

  void run(const ops::MoeUnpermute::Args& args) const {
    Strided rows = rows_, weights = weights_;
    rows.bind(args.rows);
    weights.bind(args.topk_weights);
    sum_.run(args.out, args.input, args.stream, rows, weights);
  }

 private:
  WeightedSum sum_;
  Strided rows_, weights_;
};

const DeviceRegistration<ops::MoeUnpermute, MoeUnpermute> registration;

}  // namespace
}  // namespace hotops::simt
