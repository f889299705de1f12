#pragma once

#include <variant>

#include "backends/simt/elementwise/kernels.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "ops/families.h"

namespace hotops::simt {

// The plan of every member of a family: one launch.
class Elementwise {
 public:
  explicit Elementwise(const ops::FormulaSpec& spec);

  void run(const ops::FormulaArgs& args) const {
    std::visit(
        [&](const auto& path) {
          auto params = path.params;
          params.args = {args.out, args.x, static_cast<const char*>(args.y) + y_offset_,
                         static_cast<float>(args.number.real),
                         static_cast<uint64_t>(args.number.integer)};
          path.launch(blocks_for_units(params.units.count), args.stream, params);
        },
        path_);
  }

 private:
  template <class Params>
  struct Path {
    Launch<Params> launch;
    Params params;
  };

  int64_t y_offset_;
  std::variant<Path<PackedElementwise>, Path<StridedElementwise>> path_;
};

}  // namespace hotops::simt
