#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/device/runtime.h"
#include "backends/library/primitives.h"

namespace hotops::library {

// A number that is fixed when a program is composed, or is one of those that each run brings.
struct Scalar {
  Scalar(double constant = 0) : constant(constant) {}
  static Scalar of_run(int index) {
    Scalar scalar;
    scalar.index = index;
    return scalar;
  }

  double constant;
  int index = -1;
};
using Scalars = std::array<Scalar, 2>;

struct Location {
  static constexpr int kWorkspace = -1;

  int slot;        // among the addresses of a run, or kWorkspace
  int64_t offset;  // in bytes
};

struct Instruction {
  Call call;
  std::vector<Location> locations;
  Scalars scalars;
};

// A list of vendor calls, with the steps that its runs have made of them. One thread runs it at a
// time. The steps outlive it until their work is done.
class Program {
 public:
  Program(std::vector<Instruction> instructions, int64_t workspace_bytes);
  Program(const Program&) = delete;
  ~Program();

  void run(std::span<void* const> addresses, std::span<const double> numbers, void* stream);

 private:
  struct Steps;

  void prepare(std::span<const double> numbers, void* stream);
  void submit(std::span<void* const> addresses, void* stream);

  std::vector<Instruction> instructions_;
  int64_t workspace_bytes_;
  Scratch::Sizes scratch_sizes_ = {};
  Steps* steps_;
};

}  // namespace hotops::library
