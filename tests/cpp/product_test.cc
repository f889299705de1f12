// Checks the CPU's matrix products against float64 loops, on every instruction set.

#include "backends/cpu/product/product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/isa.h"
#include "backends/cpu/packed/product.h"
#include "backends/cpu/threads.h"
#include "core/host_memory.h"

namespace {

using hotops::DType;
using hotops::size_of;
namespace cpu = hotops::cpu;
namespace ops = hotops::ops;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::byte kGuard{0xff};  // a NaN in every dtype

std::mt19937_64 generator(2718);

int64_t below(int64_t limit) { return static_cast<int64_t>(generator() % limit); }

template <class T>
T one_of(std::initializer_list<T> choices) {
  return choices.begin()[below(choices.size())];
}

template <class T>
T read_as(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

double decode(DType dtype, const std::byte* from) {
  if (dtype == DType::kFloat64) return read_as<double>(from);
  if (dtype == DType::kFloat32) return read_as<float>(from);
  const uint32_t bits = read_as<uint16_t>(from);
  if (dtype == DType::kBFloat16) return std::bit_cast<float>(bits << 16);
  const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? kInfinity : kNan)
                      : exponent == 0 ? fraction * 0x1p-24
                                      : (fraction + 1024) * 0x1p-25 * (1 << exponent);
  return bits & 0x8000 ? -size : size;
}

// Truncates. For float16 the value must be a normal number, an infinity or NaN.
void encode(DType dtype, double value, std::byte* to) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  uint16_t narrow = bits >> 16;
  if (dtype == DType::kFloat16) {
    const uint32_t size =
        std::isfinite(value) ? ((bits & 0x7fffffff) >> 13) - (112 << 10) : bits >> 13;
    narrow = (narrow & 0x8000) | (size & 0x7fff);
  }
  if (dtype == DType::kFloat64)
    std::memcpy(to, &value, sizeof value);
  else if (dtype == DType::kFloat32)
    std::memcpy(to, &bits, sizeof bits);
  else
    std::memcpy(to, &narrow, sizeof narrow);
}

double unit_roundoff(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x1p-11;
    case DType::kBFloat16:
      return 0x1p-8;
    case DType::kFloat32:
      return 0x1p-24;
    default:
      return 0x1p-53;
  }
}

using Axes = std::array<int64_t, 4>;  // two of the batch, rows, columns

enum class Order { kRows, kColumns, kPaddedRows, kPaddedColumns, kScattered };

Order any_order() { return static_cast<Order>(below(5)); }

Axes make_strides(const Axes& shape, Order order) {
  const bool by_columns = order == Order::kColumns || order == Order::kPaddedColumns ||
                          (order == Order::kScattered && below(2));
  const bool is_dense = order == Order::kRows || order == Order::kColumns;
  Axes strides{};
  int64_t stride = order == Order::kScattered ? 1 + below(3) : 1;
  for (int axis : {by_columns ? 2 : 3, by_columns ? 3 : 2, 1, 0}) {
    const bool may_reverse = order == Order::kScattered || (!is_dense && stride > 1);
    strides[axis] = shape[axis] == 1 ? 0 : may_reverse && below(3) == 0 ? -stride : stride;
    stride = stride * shape[axis] + (is_dense ? 0 : below(4));
  }
  return strides;
}

// Elements in a heap buffer that ends where they do, but for `margin` guard elements on each side.
// Gaps between them hold guards too.
class Operand {
 public:
  Operand(DType dtype, const Axes& shape, const Axes& strides, int64_t margin = 0)
      : dtype_(dtype), shape_(shape), strides_(strides) {
    if (std::ranges::count(shape, 0) > 0) return;
    int64_t lowest = 0, highest = 0;
    for (int axis = 0; axis < 4; ++axis) {
      (strides[axis] < 0 ? lowest : highest) += strides[axis] * (shape[axis] - 1);
    }
    bytes_.assign((highest - lowest + 1 + 2 * margin) * size_of(dtype), kGuard);
    origin_ = (margin - lowest) * size_of(dtype);
  }

  std::byte* data() { return bytes_.empty() ? nullptr : bytes_.data() + origin_; }
  const std::vector<std::byte>& bytes() const { return bytes_; }

  void move_by_one_element() {
    if (bytes_.empty()) return;
    std::vector<std::byte> moved(bytes_.size() + size_of(dtype_), kGuard);
    std::ranges::copy(bytes_, moved.begin() + size_of(dtype_));
    bytes_ = std::move(moved);
    origin_ += size_of(dtype_);
  }

  ops::MatrixStack stack() const {
    return {dtype_, strides_[2], strides_[3], {strides_[0], strides_[1]}};
  }

  // In row-major order.
  template <class Visit>
  void for_each(Visit visit) {
    for (int64_t outer = 0; outer < shape_[0]; ++outer) {
      for (int64_t inner = 0; inner < shape_[1]; ++inner) {
        for (int64_t row = 0; row < shape_[2]; ++row) {
          const int64_t first = outer * strides_[0] + inner * strides_[1] + row * strides_[2];
          for (int64_t column = 0; column < shape_[3]; ++column) {
            visit(data() + (first + column * strides_[3]) * size_of(dtype_));
          }
        }
      }
    }
  }

  void randomize(bool with_non_finite) {
    const auto rarity = static_cast<int64_t>(bytes_.size()) / size_of(dtype_) / 2 + 2;
    for_each([&](std::byte* element) {
      const uint64_t bits = generator();
      double value = (0.01 + static_cast<double>(bits >> 11) * 0x1p-53) * (bits & 1 ? 1 : -1);
      if (with_non_finite && below(rarity) == 0) value = one_of({kNan, kInfinity, -kInfinity});
      encode(dtype_, value, element);
    });
  }

  std::vector<double> values() {
    std::vector<double> values;
    for_each([&](std::byte* element) { values.push_back(decode(dtype_, element)); });
    return values;
  }

  bool guards_are_intact() const {
    Operand erased = *this;
    erased.for_each([&](std::byte* element) { std::fill_n(element, size_of(dtype_), kGuard); });
    return std::ranges::all_of(erased.bytes_, [](std::byte byte) { return byte == kGuard; });
  }

 private:
  DType dtype_;
  Axes shape_, strides_;
  std::vector<std::byte> bytes_;
  int64_t origin_ = 0;
};

struct Case {
  int64_t m, n, k;
  DType a_dtype, b_dtype;
  Order a_order = Order::kRows, b_order = Order::kRows, out_order = Order::kRows;
  int64_t outer = 1, inner = 1;
  DType out_dtype = is_16_bit_float(a_dtype) && below(4) == 0 ? DType::kFloat32 : a_dtype;
};

struct Expected {
  std::vector<double> values, tolerances;

  bool matches(const std::vector<double>& actual) const {
    for (size_t i = 0; i < values.size(); ++i) {
      const bool is_close = std::isnan(values[i]) ? std::isnan(actual[i])
                            : std::isinf(values[i])
                                ? actual[i] == values[i]
                                : std::abs(actual[i] - values[i]) <= tolerances[i];
      if (!is_close) return false;
    }
    return true;
  }
};

// Allows for sums in float32 (or float64) and for one rounding to the output's dtype.
Expected compute_expected(const Case& test, const std::vector<double>& a,
                          const std::vector<double>& b, const std::vector<double>& c, double alpha,
                          double beta, bool has_equal_terms) {
  const double rounding = unit_roundoff(test.out_dtype);
  // The rounding errors of equal terms add up, where others mostly cancel.
  const double roundings = has_equal_terms ? test.k : 2 * std::sqrt(test.k);
  const double summing = std::min(rounding, 0x1p-24) * (4 + roundings);
  const double subnormal = test.out_dtype == DType::kFloat16 ? 0x1p-25 : 0;
  Expected expected;
  for (int64_t row = 0; row < test.outer * test.inner * test.m; ++row) {
    std::vector<double> sums(test.n), sizes(test.n);
    for (int64_t step = 0; step < test.k && alpha != 0; ++step) {
      const double factor = alpha * a[row * test.k + step];
      const double* b_row = b.data() + (row / test.m * test.k + step) * test.n;
      for (int64_t column = 0; column < test.n; ++column) {
        sums[column] += factor * b_row[column];
        sizes[column] += std::abs(factor * b_row[column]);
      }
    }
    for (int64_t column = 0; column < test.n; ++column) {
      const double term = c.empty() || beta == 0 ? 0 : beta * c[row * test.n + column];
      const double value = sums[column] + term;
      expected.values.push_back(value);
      expected.tolerances.push_back(rounding * std::abs(value) + subnormal +
                                    summing * (sizes[column] + std::abs(term)));
    }
  }
  return expected;
}

int failures = 0;

void report(const Case& test, const char* implementation, const char* problem) {
  ++failures;
  std::printf("%s, %s: %ldx%ld of m=%ld n=%ld k=%ld, dtypes %d %d, orders %d %d %d\n",
              implementation, problem, long{test.outer}, long{test.inner}, long{test.m},
              long{test.n}, long{test.k}, static_cast<int>(test.a_dtype),
              static_cast<int>(test.b_dtype), static_cast<int>(test.a_order),
              static_cast<int>(test.b_order), static_cast<int>(test.out_order));
}

Operand make_input(DType dtype, const Axes& shape, Order order, std::array<int, 4> broadcast_odds) {
  Axes stored = shape;
  for (int axis = 0; axis < 4; ++axis) {
    if (below(broadcast_odds[axis]) == 0) stored[axis] = 1;
  }
  Operand operand(dtype, shape, make_strides(stored, order));
  operand.randomize(below(6) == 0);
  return operand;
}

// The kernels that have been checked.
std::set<std::string> kernels;

// Only bfloat16 can use a matrix unit.
template <class Visit>
void for_each_isa(const Case& test, Visit visit) {
  using enum cpu::MatrixUnit;
  for (const cpu::Isa& isa : cpu::kAllIsas) {
    for (cpu::MatrixUnit unit : {kNone, kAmx, kStandIn}) {
      if (!cpu::is_supported(isa, unit) || (unit != kNone && test.a_dtype != DType::kBFloat16))
        continue;
      cpu::set_active_isa(isa, unit);
      visit();
    }
  }
}

// Draws what the case leaves open: the second term, the scales, broadcasting and the values.
void check(const Case& test) {
  const Axes out_shape{test.outer, test.inner, test.m, test.n};
  Operand a = make_input(test.a_dtype, {test.outer, test.inner, test.m, test.k}, test.a_order,
                         {5, 5, 40, 40});
  Operand b = make_input(test.b_dtype, {test.outer, test.inner, test.k, test.n}, test.b_order,
                         {2, 2, 40, 40});
  const DType c_dtype =
      test.out_dtype == DType::kFloat32
          ? one_of({DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kBFloat16})
          : test.a_dtype;
  Operand c = make_input(c_dtype, out_shape, one_of({Order::kRows, any_order()}), {2, 2, 2, 5});
  Operand blank(test.out_dtype, out_shape, make_strides(out_shape, test.out_order), below(2) * 17);
  const bool has_c = below(2), c_is_out = has_c && below(3) == 0;
  if (c_is_out) blank.randomize(below(6) == 0);
  const double alpha = below(20) == 0 ? 0 : one_of({1.0, -0.75}),
               beta = one_of({1.0, 1.0, -1.5, 0.0});

  ops::Product product{test.m,    test.n, test.k,       2, {test.outer, test.inner}, a.stack(),
                       b.stack(), {},     blank.stack()};
  Operand& term = c_is_out ? blank : c;
  if (has_c) product.c = term.stack();
  const Expected expected =
      compute_expected(test, a.values(), b.values(), has_c ? term.values() : std::vector<double>{},
                       alpha, beta, product.a.column_stride == 0 && product.b.row_stride == 0);
  const auto run = [&](const auto& plan) {
    Operand out = blank;
    const void* c_data = !has_c || beta == 0 ? nullptr : c_is_out ? out.data() : c.data();
    plan.run(a.data(), b.data(), c_data, out.data(), alpha, beta);
    return out;
  };
  const auto verify = [&](Operand& out, const char* implementation) {
    if (!expected.matches(out.values())) report(test, implementation, "wrong values");
    if (!out.guards_are_intact()) report(test, implementation, "wrote outside the output");
  };

  if (expected.values.size() * test.k < 100'000) {
    Operand out = run(cpu::ReferenceProduct(product));
    verify(out, "reference");
  }
  for_each_isa(test, [&] {
    const cpu::TunedProduct plan(product);
    kernels.insert(plan.name());
    cpu::set_thread_count(1);
    Operand alone = run(plan);
    verify(alone, plan.name());
    for (int threads : {2, 3}) {
      cpu::set_thread_count(threads);
      (threads == 2 ? a : b).move_by_one_element();
      if (run(plan).bytes() != alone.bytes()) {
        report(test, plan.name(), "threads or addresses change the bits");
      }
    }
  });
}

// With a packed weight, any run of the rows must give the bits that it has among all of them.
void check_packed(const Case& test) {
  const Axes a_shape{1, 1, test.m, test.k}, b_shape{1, 1, test.k, test.n},
      out_shape{1, 1, test.m, test.n};
  Operand a(test.a_dtype, a_shape, make_strides(a_shape, test.a_order));
  Operand b(test.b_dtype, b_shape, make_strides(b_shape, test.b_order));
  a.randomize(below(3) == 0);
  b.randomize(below(3) == 0);
  const Operand blank(test.out_dtype, out_shape, make_strides(out_shape, Order::kRows));
  const Expected expected = compute_expected(test, a.values(), b.values(), {}, 1, 0, false);
  const cpu::WeightForm form{test.b_dtype, {}, test.n, test.k};
  for_each_isa(test, [&] {
    const auto packed = hotops::allocate_host(cpu::packed_bytes(form));
    std::fill_n(packed.get(), cpu::packed_bytes(form), kGuard);
    cpu::pack_weight(form, b.data(), b.stack().column_stride * size_of(test.b_dtype),
                     b.stack().row_stride * size_of(test.b_dtype), packed.get());
    const auto run = [&](Operand& out, int64_t first, int64_t rows) {
      const cpu::PackedProduct plan(
          {rows, test.n, test.k, 0, {}, a.stack(), b.stack(), {}, out.stack()}, form);
      cpu::set_thread_count(1 + below(3));
      plan.run(a.data() + first * a.stack().row_stride * size_of(test.a_dtype), packed.get(),
               nullptr, nullptr, out.data() + first * test.n * size_of(test.out_dtype));
      return plan.name();
    };
    Operand together = blank, apart = blank;
    const char* const name = run(together, 0, test.m);
    kernels.insert(name);
    if (!expected.matches(together.values())) report(test, name, "wrong values");
    for (int64_t first = 0, rows; first < test.m; first += rows) {
      rows = std::min(test.m - first, 1 + below(one_of({2, 8, 40})));
      run(apart, first, rows);
    }
    if (apart.bytes() != together.bytes()) report(test, name, "other rows change the bits");
  });
}

void check_packed_dtypes(DType a, DType b) {
  for (int i = 0; i < 25; ++i) {
    check_packed({1 + below(70), 1 + below(70), one_of<int64_t>({1, 2, 3, 5, 31, 32, 33, 64, 99}),
                  a, b, any_order(), any_order()});
  }
  // Several stretches of k, several parts of the rows, and several calls along the columns.
  check_packed({75, 37, 1100 + below(64), a, b, Order::kRows, Order::kColumns});
  check_packed({550, 18, 40, a, b, Order::kRows, Order::kColumns});
  check_packed({35, 290, 70, a, b, Order::kRows, Order::kColumns});
}

void check_dtypes(DType a, DType b) {
  const auto edge = [] {
    return one_of<int64_t>({0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 65, 100});
  };
  const auto order = [] { return one_of({Order::kRows, any_order()}); };
  for (int i = 0; i < 250; ++i)
    check({edge(), edge(), edge(), a, b, order(), any_order(), order()});
  for (int i = 0; i < 60; ++i) {
    check({1 + below(12), 1 + below(20), below(20), a, b, order(), order(), order(), below(4),
           1 + below(5)});
  }
  for (int64_t k = 1; k <= 17; ++k) {
    for (int64_t n : {1, 2, 4, 7, 8, 16}) check({1 + below(17), n, k, a, b});
  }
  // Whole panels of every instruction set, with each height of the last tile.
  for (int64_t m = 1; m <= 13; ++m) {
    for (int64_t n : {16, 64, 128}) {
      check({m, n, 1 + below(22), a, b, one_of({Order::kRows, Order::kPaddedRows}), Order::kRows,
             one_of({Order::kRows, Order::kPaddedRows})});
    }
  }
  for (int64_t rows : {17, 22, 24, 25, 35, 48, 49}) {
    check({rows, 200 + below(20), 260 + below(20), a, b, order(), Order::kPaddedRows, order()});
    check({rows, 1 + below(20), 400 + below(64), a, b, order(), Order::kPaddedColumns, order()});
  }
  for (int64_t rows = 1; rows <= 13; ++rows) {
    for (Order weight : {Order::kPaddedRows, Order::kPaddedColumns}) {
      check({rows, 64 + below(100), 130 + below(200), a, b, order(), weight, order()});
      check({64 + below(100), rows, 130 + below(200), a, b, weight, order(), order()});
    }
  }
  // Weights too large for the cache, which groups of columns read in turns.
  for (int64_t rows : {1, 3, 7, 9, 13}) {
    check({rows, 200 + below(20), 1350 + below(64), a, b, order(),
           one_of({Order::kColumns, Order::kPaddedColumns}), order()});
  }
  // Weights that tiles read where they lie, as the rows of the transposed product.
  for (int64_t rows : {9, 16, 31, 50}) {
    check({rows, 8 * rows + below(40), one_of({288, 301}), a, b, order(),
           one_of({Order::kColumns, Order::kPaddedColumns}), order()});
  }
  check({16, 150, 1100, a, b, order(), Order::kColumns});
  // Large enough for several threads, and for several blocks along each axis.
  for (Order weight : {Order::kRows, Order::kColumns}) {
    check({1, 5, 66001, a, b, order(), weight});
    check({8, 7, 8301, a, b, order(), weight});
    check({2, 1601, 70, a, b, order(), weight});
    check({500, 64, 19, a, b, Order::kRows, weight});
    check({8, 99, 1601, a, b, order(), weight});
    check({7, 1000, 120, a, b, order(), weight});
    check({8, 4200, 9, a, b, order(), weight});
    check({weight == Order::kRows ? 26 : 50, 100, 2101, a, b, order(), weight, order()});
    check({100, 270, 260, a, b, order(), weight, order()});
    check({3000, 4, 4, a, b, Order::kRows, weight});
    check({5, 6, 7, a, b, Order::kRows, weight, Order::kRows, 30, 41});
    check({30, 70, 50, a, b, order(), weight, order(), 1, 3});
  }
}

}  // namespace

int main() {
  for (DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    check_dtypes(dtype, dtype);
    check_packed_dtypes(dtype, dtype);
    if (!is_16_bit_float(dtype)) continue;
    check_dtypes(DType::kFloat32, dtype);
    check_packed_dtypes(DType::kFloat32, dtype);
  }
  check({1100, 17, 1100, DType::kFloat32, DType::kFloat32});
  // A thread keeps its packed rows from block to block, but only if they hold all of k.
  for (int64_t k : {800, 4200}) {
    check({32, 400, k, DType::kFloat32, DType::kBFloat16, Order::kRows, Order::kColumns});
  }
  // Several blocks of rows and several stretches for AMX, with a weight in place and copied.
  check({10, 1100, 64, DType::kBFloat16, DType::kBFloat16, Order::kRows, Order::kColumns});
  check({9, 80, 4200, DType::kBFloat16, DType::kBFloat16, Order::kRows, Order::kColumns});
  check({530, 20, 530, DType::kBFloat16, DType::kBFloat16, Order::kColumns, Order::kColumns});
  check({40, 400, 550, DType::kBFloat16, DType::kBFloat16});
  for (const std::string& name : kernels) std::printf("%s\n", name.c_str());
  failures +=
      !kernels.contains("tiles_amx_stand_in") + !kernels.contains("packed_floats_amx_stand_in");
  std::printf("%d failures\n", failures);
  return failures == 0 ? 0 : 1;
}
