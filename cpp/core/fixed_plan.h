#pragma once

#include <memory>
#include <vector>

#include "core/prepared_call.h"

namespace hotops {

// A plan that its user holds, outside the cache: it serves calls of one set of layouts.
class FixedPlan {
 public:
  struct Variant {
    Variant(const Schema& schema, const Signature& signature)
        : key(signature), prepared(schema, signature) {}

    CallKey key;
    PreparedCall prepared;
  };

  FixedPlan(const Schema& schema, const Signature& signature);

  int implementation() const { return implementation_; }
  const int64_t* settings() const { return settings_.data(); }
  const Variant& original() const { return original_; }

  // For a call that `original()` does not match. It may differ in alignment, or in which outputs
  // it brings; anything else throws. Not for two threads at once, though the result is.
  std::shared_ptr<const Variant> variant_for(const Signature& signature);

 private:
  void expect_same_attributes(const Signature& signature) const;

  const Schema& schema_;
  int implementation_;
  std::vector<int64_t> settings_;
  Variant original_;
  std::vector<std::shared_ptr<const Variant>> variants_;
};

}  // namespace hotops
