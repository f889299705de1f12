// Checks products with blocks, packed and not, on every instruction set, with and without its byte
// dot product and AMX. The Python tests check what the blocks mean, but reach only the machine's
// best dot product.

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "backends/cpu/isa.h"
#include "backends/cpu/packed/product.h"
#include "backends/cpu/quantized/product.h"
#include "backends/cpu/threads.h"
#include "check.h"
#include "guarded.h"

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

  cpu::WeightForm form(cpu::Features hidden) const { return {DType::kUInt8, format, n, k, hidden}; }

  // The last `rows` rows. `weight` is the blocks, or their packed form.
  std::vector<float> multiply(int64_t rows, const Guarded& weight, bool is_packed,
                              cpu::Features hidden) const {
    const ops::Product product{.m = rows,
                               .n = n,
                               .k = k,
                               .a = {DType::kFloat32, rows == 1 ? 0 : k, 1},
                               .b = {DType::kUInt8, 1, n == 1 ? 0 : row_bytes()},
                               .c = {},
                               .out = {DType::kFloat32, rows == 1 ? 0 : n, n == 1 ? 0 : 1}};
    std::vector<float> out(rows * n, NAN);
    const float* const a = input.data() + (m - rows) * k;
    if (is_packed) {
      const cpu::PackedProduct packed(product, form(hidden));
      if (cpu::has_features(cpu::feature::kAmxStandIn)) {
        CHECK_EQ(std::strstr(packed.name(), "amx") != nullptr,
                 rows >= 16 && layout_of(format).code_kind != ops::CodeKind::kFloat8);
      }
      packed.run(a, weight.get(), nullptr, nullptr, out.data());
    } else {
      cpu::QuantizedProduct(product, format, hidden)
          .run(a, weight.get(), nullptr, nullptr, out.data());
    }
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
    const ops::BlockLayout layout = layout_of(format);
    uint8_t* const bytes = test.blocks.data() + block;
    for (ops::BlockPart part : {layout.scale, layout.offset, layout.zero_point}) {
      if (part.bits == 8) bytes[part.at] = 120 + generator() % 4;
      if (part.bits > 8)
        bytes[part.at + part.bits / 8 - 1] =
            (part.bits == 16 ? 0x30 | (generator() & 0x83) : 0x3c | (generator() & 0x80));
    }
    // Only the first block of every other column keeps its NaN.
    if (layout.code_kind != ops::CodeKind::kFloat8 || block % (2 * test.row_bytes()) == 0) continue;
    for (int i = layout.low.at; i < layout.bytes; ++i) bytes[i] -= (bytes[i] & 127) == 127;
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
      const double found = out[row * test.n + column];
      CHECK(std::isfinite(sum) ? std::abs(found - sum) <= 2e-6 * size
                               : found == sum || (std::isnan(found) && std::isnan(sum)));
    }
  }
}

void check_same_bits(const std::vector<float>& last_rows, const std::vector<float>& whole) {
  const float* expected = whole.data() + whole.size() - last_rows.size();
  for (const float& found : last_rows) {
    CHECK(std::isnan(found) ? std::isnan(*expected) : std::memcmp(&found, expected, 4) == 0);
    ++expected;
  }
}

void check_kernels(const Case& test, const Guarded& blocks, cpu::Features hidden,
                   const std::vector<float>& whole) {
  const Guarded packed(cpu::packed_bytes(test.form(hidden))), unpacked(test.blocks.size());
  cpu::pack_weight(test.form(hidden), blocks.get(), test.row_bytes(), 1, packed.get());
  cpu::unpack_rows(test.form(hidden), packed.get(), 0, test.n, unpacked.get());
  CHECK(std::memcmp(unpacked.get(), blocks.get(), test.blocks.size()) == 0);
  for (int64_t rows : {int64_t{1}, test.m}) {
    check_same_bits(test.multiply(rows, blocks, false, hidden), whole);
    check_same_bits(test.multiply(rows, packed, true, hidden), whole);
  }
}

void check_case(const Case& test) {
  const Guarded blocks(test.blocks);
  for (cpu::Isa isa : cpu::kAllIsas) {
    if (!cpu::is_supported(isa)) continue;
    cpu::set_active_isa(isa);
    cpu::set_thread_count(1);
    const std::vector<float> whole = test.multiply(test.m, blocks, false, isa.byte_dot_product);
    check_values(test, whole);
    cpu::set_thread_count(3);
    using enum cpu::MatrixUnit;
    for (cpu::MatrixUnit unit : {kNone, kAmx, kStandIn}) {
      if (!cpu::is_supported(isa, unit) || (unit != kNone && test.m < 16)) continue;
      cpu::set_active_isa(isa, unit);
      check_kernels(test, blocks, isa.byte_dot_product, whole);
      if (cpu::has_byte_dot_product(isa)) check_kernels(test, blocks, 0, whole);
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

void many_rows_and_stretches() {
  for_each_format([](BlockFormat format) {
    for (int64_t rows : {15, 18, 33}) check_case(make_case(format, rows, 37, 1280, false));
    check_case(make_case(format, 16, 3, block_length(format), false));
    check_case(make_case(format, 133, 19, 256, false));
  });
}

void infinities_in_some_rows() {
  for_each_format([](BlockFormat format) {
    Case test = make_case(format, 19, 35, 512, false);
    for (int64_t row : {2, 17, 18, 18}) {
      test.input[row * test.k + generator() % test.k] = row % 2 == 0 ? INFINITY : -INFINITY;
    }
    check_case(test);
  });
}

void the_largest_sums() {
  for_each_format([](BlockFormat format) { check_case(make_case(format, 18, 4, 256, true)); });
}

}  // namespace

int main() {
  return check::run({TEST(any_number_of_rows_columns_and_blocks), TEST(work_for_several_threads),
                     TEST(many_rows_and_stretches), TEST(infinities_in_some_rows),
                     TEST(the_largest_sums)});
}
