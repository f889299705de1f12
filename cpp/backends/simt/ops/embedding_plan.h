#pragma once

#include "backends/simt/kernels/row_lookup.h"

namespace hotops::simt {

// The plan of `embedding`, and of `unpack_rows` for all but packed blocks.
struct EmbeddingPlan : RowLookup {
  static constexpr uint64_t kNans = ~uint64_t{0};  // in every float type

  explicit EmbeddingPlan(const auto& spec) : RowLookup(spec.out, spec.weight, spec.input, kNans) {}

  void run(const auto& args) const {
    RowLookup::run(args.out, args.weight, args.input, args.stream);
  }
};

}  // namespace hotops::simt
