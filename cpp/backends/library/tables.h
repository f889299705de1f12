#pragma once

// Reads and writes by indices that are on the device, and that nobody has checked.

#include <vector>

#include "backends/library/composer.h"

namespace hotops::library {

// An int32 or int64 tensor as int32. A value that does not fit, or is negative, stays negative.
Value narrowed(const Value& indices);

// Indices into one axis of a table.
struct Index {
  // From int32 or int64 `indices` of any value.
  static Index into(int64_t length, const Value& indices);

  Value is_valid;
  Value safe;  // int32, and 0 where it is not valid
};

// `table[indices]`, for a table of any strides, which is not copied. An empty one reads as zeros.
Value gather(const Value& table, const Value& safe_indices);

// `table[indices...] = entries`, only where `is_valid`.
class Scatter {
 public:
  // The indices, one for each leading axis of a table, broadcast to the shape of `is_valid`.
  Scatter(const std::vector<Value>& safe_indices, const Value& is_valid);

  // `entries` has the shape of `is_valid`, and then the table's other axes.
  void store(const Value& table, const Value& entries) const;

 private:
  Value sources_, has_any_;
  std::vector<Value> indices_;
};

}  // namespace hotops::library
