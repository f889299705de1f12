#pragma once

#include <map>
#include <memory>

#include "backends/library/program.h"
#include "backends/library/value.h"
#include "core/operand.h"

namespace hotops::library {

// Collects the calls of a program, and lays out its temporaries.
class Composer {
 public:
  // The operands whose bits are set in `in_place` are at the address of the one in slot `out`.
  Composer(std::span<const Operand> operands, int out, uint64_t in_place)
      : operands_(operands), out_(out), in_place_(in_place) {}

  // One of the operands, or an absent value for an absent one.
  Value operator[](const Operand& operand);
  // In the memory that a run brings beside its operands.
  Value extra(DType dtype, const Shape& shape, int64_t offset = 0);
  // Row-major and uninitialised.
  Value temporary(DType dtype, const Shape& shape);
  // A float32 or int32 with no axes.
  Value constant(DType dtype, Scalar value);

  // For a call that the vendor takes as it stands.
  void append(Primitive primitive, std::span<const Value> values, const Scalars& scalars = {});

  std::unique_ptr<Program> finish();

 private:
  struct Temporary {
    int64_t bytes;
    size_t last_use = 0;
    int64_t offset = -1;
  };

  int64_t place_temporaries();

  std::span<const Operand> operands_;
  int out_;
  uint64_t in_place_;
  std::vector<Temporary> temporaries_;  // number i has the memory ~i
  std::map<std::tuple<DType, uint64_t, int>, Value> constants_;
  std::vector<Instruction> instructions_;
};

// Whether the vendor takes the call as it stands.
bool takes(Primitive primitive, std::span<const Value> values);

}  // namespace hotops::library
