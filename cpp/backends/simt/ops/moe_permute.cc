#include "schemas/moe_permute.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/expert_sort_launch.h"
#include "backends/simt/kernels/row_lookup.h"

namespace hotops::simt {
namespace {

Operand tokens_of_rows(const ops::MoePermute::Spec& spec) {
  Operand tokens = spec.rows;
  tokens.describe_new(DType::kInt64, spec.out.shape.first(1));
  return tokens;
}

class MoePermute {
 public:
  explicit MoePermute(const ops::MoePermute::Spec& spec)
      : sort_(spec.topk_indices, spec.experts),
        lookup_(spec.out, spec.input, tokens_of_rows(spec), 0) {
    sort_.params.offsets = Strided::of(spec.offsets);
    sort_.params.rows = Strided::of(spec.rows);
  }

  void run(const ops::MoePermute::Args& args) const {
    SortParams p = sort_.params;
    p.choices.bind(args.topk_indices);
    p.offsets.bind(args.offsets);
    p.rows.bind(args.rows);
    sort_.run(p, args.stream, [&](const SortedChoices& sorted) {
      lookup_.run(args.out, args.input, sorted.sources, args.stream);
    });
  }

 private:
  ExpertSort sort_;
  RowLookup lookup_;
};

const DeviceRegistration<ops::MoePermute, MoePermute> registration;

}  // namespace
}  // namespace hotops::simt
