// Checks products with blocks on every instruction set, with and without its byte dot product.
// The Python tests check what the blocks mean, but reach only the machine's best dot product.

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "backends/cpu/isa.h"
#include "backends/cpu/quantized/product.h"
#include "backends/cpu/threads.h"
#include "check.h"

namespace {

using hotops::DType;
using hotops::ops::BlockFormat;
namespace cpu = hotops::cpu;
namespace ops = hotops::ops;

std::mt19937 generator(31);

struct Case {
  BlockFormat format;
  int64_t m, n, k;
  std::vector<float> input;
  std::vector<uint8_t> blocks;

  int64_t row_bytes() const { return k / block_length(format) * block_bytes(format); }

  double weight(int64_t column, int64_t i) const {
    const int length = block_length(format);
    const uint8_t* block = blocks.data() + column * row_bytes() + i / length * block_bytes(format);
    return value_at(format, block, i % length);
  }

  std::vector<float> multiply(int64_t rows, bool may_fuse) const {
    const ops::Product product{.m = rows,
                               .n = n,
                               .k = k,
                               .a = {DType::kFloat32, rows == 1 ? 0 : k, 1},
                               .b = {DType::kUInt8, 1, n == 1 ? 0 : row_bytes()},
                               .c = {},
                               .out = {DType::kFloat32, rows == 1 ? 0 : n, n == 1 ? 0 : 1}};
    std::vector<float> out(rows * n, NAN);
    cpu::QuantizedProduct(product, format, may_fuse)
        .run(input.data(), blocks.data(), nullptr, out.data());
    return out;
  }
};

// The input is one that rounding to 8 bits leaves as it is. `extreme` makes the largest sums.
Case make_case(BlockFormat format, int64_t m, int64_t n, int64_t k, bool extreme) {
  Case test{format, m, n, k, std::vector<float>(m * k), {}};
  for (int64_t i = 0; i < m * k; ++i) {
    const int code =
        extreme || i % 32 == i / 32 % 32 ? 127 : static_cast<int>(generator() % 255) - 127;
    test.input[i] = std::ldexp(i / k % 2 == 0 ? code : -code, static_cast<int>(i / 32 % 3));
  }
  test.blocks.resize(n * test.row_bytes());
  for (size_t i = 0; i < test.blocks.size(); ++i) {
    constexpr uint8_t kExtremes[] = {0, 127, 128, 255};
    test.blocks[i] = extreme ? kExtremes[i / test.row_bytes() % 4] : generator();
  }
  for (size_t block = 0; block < test.blocks.size(); block += block_bytes(format)) {
    for (ops::BlockPart half : {layout_of(format).scale, layout_of(format).offset}) {
      if (half.bits != 0) test.blocks[block + half.at + 1] = 0x30 | (generator() & 0x83);
    }
  }
  return test;
}

void check_values(const Case& test, const std::vector<float>& out) {
  std::vector<double> weights(test.k);
  for (int64_t column = 0; column < test.n; ++column) {
    for (int64_t i = 0; i < test.k; ++i) weights[i] = test.weight(column, i);
    for (int64_t row = 0; row < test.m; ++row) {
      double sum = 0, size = 0;
      for (int64_t i = 0; i < test.k; ++i) {
        const double term = weights[i] * test.input[row * test.k + i];
        sum += term;
        size += std::abs(term);
      }
      CHECK(std::abs(out[row * test.n + column] - sum) <= 2e-6 * size);
    }
  }
}

void check_case(const Case& test) {
  for (cpu::Isa isa : cpu::kAllIsas) {
    if (!cpu::is_supported(isa)) continue;
    cpu::set_active_isa(isa);
    cpu::set_thread_count(1);
    const std::vector<float> whole = test.multiply(test.m, false);
    check_values(test, whole);
    cpu::set_thread_count(3);
    for (bool may_fuse : {false, true}) {
      for (int64_t rows : {int64_t{1}, test.m}) {
        const std::vector<float> some = test.multiply(rows, may_fuse);
        CHECK(std::memcmp(some.data(), whole.data(), some.size() * sizeof(float)) == 0);
      }
    }
  }
}

template <class Check>
void for_each_format(Check check) {
  for (int format = 0; format < ops::kBlockFormatCount; ++format) {
    check(static_cast<BlockFormat>(format));
  }
}

void any_number_of_rows_columns_and_blocks() {
  for_each_format([](BlockFormat format) {
    for (int64_t size = 1; size <= 9; ++size) {
      check_case(
          make_case(format, 10 - size, 1 + generator() % 70, size * block_length(format), false));
    }
  });
}

void work_for_several_threads() {
  for_each_format([](BlockFormat format) { check_case(make_case(format, 5, 531, 768, false)); });
}

void the_largest_sums() {
  for_each_format([](BlockFormat format) { check_case(make_case(format, 6, 4, 256, true)); });
}

}  // namespace

int main() {
  return check::run({TEST(any_number_of_rows_columns_and_blocks), TEST(work_for_several_threads),
                     TEST(the_largest_sums)});
}
