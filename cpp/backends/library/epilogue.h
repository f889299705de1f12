#pragma once

#include "backends/library/arithmetic.h"
#include "ops/epilogue.h"

namespace hotops::library {

inline Value gated(const Value& sums, ops::Gate gate) {
  if (gate == ops::Gate::kNone) return sums;
  const int64_t columns = sums.shape[-1] / 2;
  const Primitive activation = gate == ops::Gate::kSilu   ? Primitive::kSilu
                               : gate == ops::Gate::kGelu ? Primitive::kGelu
                                                          : Primitive::kGeluTanh;
  return map(DType::kFloat32, activation, {sums.sliced(-1, 0, columns)}) *
         sums.sliced(-1, columns, columns);
}

// From float32 sums that have their bias.
inline void finish(const ops::Epilogue& epilogue, const Value& sums) {
  Composer& composer = *sums.composer;
  const Value result = gated(sums, epilogue.gate);
  assign(composer[epilogue.out],
         *epilogue.residual ? result + composer[*epilogue.residual] : result);
}

}  // namespace hotops::library
