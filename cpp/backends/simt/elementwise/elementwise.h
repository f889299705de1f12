#pragma once

#include <variant>

#include "backends/simt/elementwise/kernels.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "core/operand.h"

namespace hotops::simt {

// One launch that computes each element of `out` from those of one or two broadcast inputs.
class Elementwise {
 public:
  // The shape comes from `out`. An operation of one input takes it twice.
  Elementwise(Operation operation, const Operand& out, const Operand& input, const Operand& other);

  void run(const ElementwiseArgs& args, void* stream) const {
    std::visit(
        [&](const auto& path) {
          auto params = path.params;
          params.args = args;
          path.launch(blocks_for_units(params.units.count), stream, params);
        },
        path_);
  }

 private:
  template <class Params>
  struct Path {
    Launch<Params> launch;
    Params params;
  };

  std::variant<Path<PackedElementwise>, Path<StridedElementwise>> path_;
};

// The plan of an operator that takes `input` and gives `out`.
template <class Op>
struct Activation : Elementwise {
  Activation(Operation operation, const typename Op::Spec& spec)
      : Elementwise(operation, spec.out, spec.input, spec.input) {}

  void run(const typename Op::Args& args) const {
    Elementwise::run({args.out, args.input, args.input, 0, 0}, args.stream);
  }
};

}  // namespace hotops::simt
