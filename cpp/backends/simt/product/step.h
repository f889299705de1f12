#pragma once

#include <cstddef>
#include <memory>

#include "backends/simt/product/problem.h"

namespace hotops::simt::product {

struct Arguments {
  Arguments(const void* a, const void* b, const void* c, void* out, double alpha, double beta,
            void* stream)
      : data{const_cast<void*>(a), const_cast<void*>(b), const_cast<void*>(c), out},
        alpha(static_cast<float>(alpha)),
        beta(c != nullptr ? static_cast<float>(beta) : 0),
        stream(stream) {}

  PerTensor<void*> data;
  float alpha;
  float beta;  // 0 if `c` is not to be read
  void* stream;
};

// A way to compute a Problem. Some hand parts of it to other steps.
class Step {
 public:
  Step() = default;
  Step(const Step&) = delete;
  virtual ~Step() = default;

  // `scratch` has scratch_bytes(), and is aligned to kScratchAlignment.
  virtual void run(const Arguments& arguments, std::byte* scratch) const = 0;
  int64_t scratch_bytes() const { return scratch_bytes_; }

 protected:
  static constexpr int64_t kScratchAlignment = 256;

  int64_t scratch_bytes_ = 0;
};

using OwnedStep = std::unique_ptr<const Step>;

}  // namespace hotops::simt::product
