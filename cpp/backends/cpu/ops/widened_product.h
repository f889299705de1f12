#pragma once

#include <optional>

#include "backends/cpu/product/product.h"
#include "backends/cpu/rows/walk.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {

// A product of float32 rows with a weight that no kernel reads as it is. Its columns are widened a
// panel at a time, so that they are multiplied while they are in the cache.
class WidenedProduct {
 public:
  // No run has more than `most_rows`. `scratch_bytes` is what the widening of a column needs.
  WidenedProduct(int64_t most_rows, int64_t n, int64_t k, int64_t scratch_bytes)
      : most_rows_(most_rows), n_(n), k_(k), scratch_bytes_(round_up(scratch_bytes, 64)) {}

  struct Memory {
    float *rows, *sums, *panel;  // the first two are row-major
  };
  Memory memory() const {
    const double sizes[] = {1.0 * most_rows_ * k_, 1.0 * most_rows_ * n_,
                            1.0 * width_for(most_rows_) * k_};
    if (sizes[0] + sizes[1] + sizes[2] > 0x1p48) throw std::bad_alloc();
    const auto room = [&](int i) { return round_up(static_cast<int64_t>(sizes[i]), 16); };
    auto* const rows =
        reinterpret_cast<float*>(intermediate_memory(4 * (room(0) + room(1) + room(2))));
    return {rows, rows + room(0), rows + room(0) + room(1)};
  }

  // Makes the sums of the rows from `begin` to `end`. `widen(column, to, scratch)` must not throw.
  template <class Widen>
  void run(const Memory& memory, int64_t begin, int64_t end, const Widen& widen) const {
    const int64_t rows = end - begin, most = width_for(rows);
    std::optional<TunedProduct> product;
    for (int64_t first = 0; first < n_; first += most) {
      const int64_t width = lesser(most, n_ - first);
      if (first == 0 || width < most) product.emplace(product_of(rows, width));
      const int threads = Effort{kWideningNanoseconds * width * k_}.threads();
      std::byte* const scratch = workspace(scratch_bytes_, threads);
      parallel_for(k_ > 0 ? width : 0, threads, [&](int64_t column, int worker) {
        widen(first + column, memory.panel + column * k_, scratch + worker * scratch_bytes_);
      });
      product->run(memory.rows + begin * k_, memory.panel, nullptr,
                   memory.sums + begin * n_ + first, 1, 1);
    }
  }

  bool is_long() const {
    return Effort{(kWideningNanoseconds * k_ + 1) * n_ * most_rows_}.is_long();
  }

 private:
  static constexpr double kWideningNanoseconds = 0.1;
  static constexpr int64_t kCachedFloats = 1 << 16, kMostColumns = 1024;

  // Many rows are worth a wider panel than the cache holds, since each panel packs them again.
  int64_t width_for(int64_t rows) const {
    const int64_t wanted = greater(kCachedFloats / greater(k_, 1), lesser(8 * rows, kMostColumns));
    return lesser(round_up(greater(wanted, 1), 16), n_);
  }

  ops::Product product_of(int64_t rows, int64_t width) const {
    const auto matrix = [](int64_t rows, int64_t columns, int64_t row_stride,
                           int64_t column_stride) {
      return ops::MatrixStack{DType::kFloat32, rows > 1 ? row_stride : 0,
                              columns > 1 ? column_stride : 0};
    };
    return {.m = rows,
            .n = width,
            .k = k_,
            .a = matrix(rows, k_, k_, 1),
            .b = matrix(k_, width, 1, k_),
            .c = {},
            .out = matrix(rows, width, n_, 1)};
  }

  int64_t most_rows_, n_, k_, scratch_bytes_;
};

}  // namespace hotops::cpu
