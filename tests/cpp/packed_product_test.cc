// Checks the driver of packed products and its epilogue, on every instruction set. The operands are
// small multiples of 1/8, which every float holds and whose sums are exact.

#include "backends/cpu/packed/product.h"

#include <bit>
#include <cmath>
#include <random>

#include "backends/cpu/threads.h"
#include "check.h"
#include "guarded.h"

namespace {

using hotops::DType;
using hotops::ops::Gate;
using namespace hotops::cpu;
using enum DType;
namespace ops = hotops::ops;

std::mt19937 generator(47);

int64_t pick(std::initializer_list<int64_t> choices) {
  return choices.begin()[generator() % choices.size()];
}

// For float16 the value must be zero or a normal number.
void encode(DType dtype, double value, std::byte* to) {
  const auto wide = std::bit_cast<uint64_t>(value);
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  const uint32_t half = value == 0 ? 0 : bits >> 31 << 15 | ((bits << 1 >> 14) - (112 << 10));
  const uint64_t own = dtype == kFloat64   ? wide
                       : dtype == kFloat32 ? bits
                       : dtype == kFloat16 ? half
                                           : bits >> 16;
  std::memcpy(to, &own, size_of(dtype));
}

double decode(DType dtype, const std::byte* from) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, size_of(dtype));
  if (dtype == kFloat64) return std::bit_cast<double>(bits);
  if (dtype == kFloat16) return ops::half_at(reinterpret_cast<const uint8_t*>(from), 0);
  return std::bit_cast<float>(static_cast<uint32_t>(dtype == kFloat32 ? bits : bits << 16));
}

// Random matrices. A step of 2 leaves gaps between elements, and a gap parts the matrices.
struct Stack {
  Stack(DType dtype, int64_t count, int64_t rows, int64_t columns)
      : step(pick({1, 1, 2})),
        strides{dtype, columns * step, step, {rows * columns * step + pick({0, 3})}},
        values(count * strides.batch_strides[0]),
        memory(values.size() * size_of(dtype)) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = (static_cast<int>(generator() % 9) - 4) / 8.0;
      encode(dtype, values[i], memory.get() + i * size_of(dtype));
    }
  }

  int64_t place(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * strides.batch_strides[0] + row * strides.row_stride + column * step;
  }
  double at(int64_t matrix, int64_t row, int64_t column) const {
    return values[place(matrix, row, column)];
  }

  int64_t step;
  ops::MatrixStack strides;
  std::vector<double> values;
  Guarded memory;
};

double activation(Gate gate, double x) {
  if (gate == Gate::kSilu) return x / (1 + std::exp(-x));
  if (gate == Gate::kGelu) return 0.5 * x * std::erfc(-x / std::sqrt(2.0));
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

struct DTypes {
  DType a, b, out;
};

void check_product(DTypes dtypes, int64_t count, int64_t m, int64_t n, int64_t k) {
  const auto gate = static_cast<Gate>(pick({0, 0, 1, 2, 3}));
  const bool has_c = pick({0, 1}), has_residual = pick({0, 1});
  const int64_t outputs = gate == Gate::kNone ? n : 2 * n, size = size_of(dtypes.b);
  const Stack a(dtypes.a, count, m, k), weight(dtypes.b, 1, outputs, k);
  const Stack c(dtypes.b, count, m, outputs), out(dtypes.out, count, m, n);

  const WeightForm form{dtypes.b, {}, outputs, k};
  const Guarded packed(packed_bytes(form)), unpacked(outputs * k * size);
  pack_weight(form, weight.memory.get(), weight.strides.row_stride * size, weight.step * size,
              packed.get());
  unpack_rows(form, packed.get(), 0, outputs, unpacked.get());
  for (int64_t i = 0; i < outputs * k; ++i) {
    const std::byte* const given = weight.memory.get() + i * weight.step * size;
    CHECK(std::memcmp(unpacked.get() + i * size, given, size) == 0);
  }

  const ops::MatrixStack absent{};
  const ops::Product product{m,           n,
                             k,           1,
                             {count},     a.strides,
                             {dtypes.b},  has_c ? c.strides : absent,
                             out.strides, has_residual ? out.strides : absent,
                             gate};
  PackedProduct(product, form)
      .run(a.memory.get(), packed.get(), c.memory.get(), out.memory.get(), out.memory.get());

  std::vector<double> expected = out.values;
  for (int64_t i = 0; i < count * m * n; ++i) {
    const int64_t matrix = i / (m * n), row = i / n % m, column = i % n;
    const auto sum_of = [&](int64_t output) {
      double sum = has_c ? c.at(matrix, row, output) : 0;
      for (int64_t j = 0; j < k; ++j) sum += a.at(matrix, row, j) * weight.at(0, output, j);
      return sum;
    };
    double& result = expected[out.place(matrix, row, column)];
    result = (has_residual ? result : 0) +
             (gate == Gate::kNone ? sum_of(column)
                                  : activation(gate, sum_of(column)) * sum_of(n + column));
  }
  const double rounding = dtypes.out == kBFloat16 ? 0x1p-8 : dtypes.out == kFloat16 ? 0x1p-11 : 0;
  const double noise = gate == Gate::kNone ? 0 : dtypes.out == kFloat64 ? 1e-13 : 4e-6;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double found = decode(dtypes.out, out.memory.get() + i * size_of(dtypes.out));
    CHECK(std::abs(found - expected[i]) <= (rounding + noise) * std::abs(expected[i]) + noise);
  }
}

template <class Check>
void for_each_isa_and_dtype(Check check) {
  constexpr DTypes kAll[] = {{kFloat32, kFloat32, kFloat32},    {kFloat64, kFloat64, kFloat64},
                             {kFloat16, kFloat16, kFloat16},    {kFloat32, kFloat16, kFloat32},
                             {kBFloat16, kBFloat16, kBFloat16}, {kFloat32, kBFloat16, kFloat32},
                             {kBFloat16, kBFloat16, kFloat32}};
  for (const Isa& isa : kAllIsas) {
    for (MatrixUnit unit : {MatrixUnit::kNone, MatrixUnit::kAmx, MatrixUnit::kStandIn}) {
      if (!is_supported(isa, unit)) continue;
      set_active_isa(isa, unit);
      for (DTypes dtypes : kAll) check(dtypes);
    }
  }
}

void ragged_and_empty_sizes() {
  set_thread_count(1);
  for_each_isa_and_dtype([](DTypes dtypes) {
    for (int i = 0; i < 16; ++i) {
      check_product(dtypes, pick({0, 1, 1, 1, 3}), pick({0, 1, 1, 2, 3, 5, 7, 17}),
                    pick({0, 1, 7, 16, 17, 32, 45}), pick({0, 1, 2, 15, 32, 33, 70}));
    }
  });
}

void work_for_several_threads() {
  set_thread_count(3);
  for_each_isa_and_dtype([](DTypes dtypes) {
    check_product(dtypes, 1, 2, 701, 90);
    check_product(dtypes, 1, 300, 21, 130);
    check_product(dtypes, 40, 2, 37, 20);
  });
}

}  // namespace

int main() { return check::run({TEST(ragged_and_empty_sizes), TEST(work_for_several_threads)}); }
