#pragma once

#include <cstring>

#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {

// The plan of `embedding`, and of `unpack_rows` for a weight that is not packed.
class RowLookup {
 public:
  explicit RowLookup(const auto& spec)
      : weight_stride_(byte_strides(spec.weight, 2)[0]),
        row_bytes_(spec.out.shape[-1] * size_of(spec.out.dtype)),
        indices_(spec.input, 0, spec.weight.shape[0]),
        weight_row_(spec.weight, 1, spec.out.dtype),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput}}, 0.3, weight_row_.scratch_bytes())) {}

  void run(const auto& args) const {
    const int64_t* const indices = indices_.take(args.input);
    loop_.run({args.out}, [&](const Row& row) {
      const std::byte* source =
          static_cast<const std::byte*>(args.weight) + indices[row.index] * weight_stride_;
      std::memcpy(row.data[0], weight_row_.read(source, row.length, row.scratch), row_bytes_);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  int64_t weight_stride_, row_bytes_;
  IndexSnapshot indices_;
  Staging weight_row_;
  RowLoop loop_;
};

}  // namespace hotops::cpu
