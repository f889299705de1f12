// The public C++ functions, which have no GIL to lean on.

#include <algorithm>
#include <cmath>
#include <latch>
#include <thread>
#include <vector>

#include "backends/cpu/threads.h"
#include "check.h"
#include "core/dispatch.h"
#include "hotops/hotops.h"

namespace {

using hotops::ErrorKind;

// Its elements are small integers, so sums of products are exact in any order. It owns exactly
// its elements, so the address sanitizer sees any access beyond them.
struct Matrix {
  Matrix(int64_t rows, int64_t columns, int seed = 0)
      : shape{rows, columns}, values(rows * columns) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = (i * i / 3 + i + seed) % 7 - 3.0f;
  }

  operator DLTensor() const {
    return {const_cast<float*>(values.data()), {kDLCPU, 0}, 2, {kDLFloat, 32, 1},
            const_cast<int64_t*>(shape),       nullptr,     0};
  }
  float& at(int64_t row, int64_t column) { return values[row * shape[1] + column]; }
  float at(int64_t row, int64_t column) const { return values[row * shape[1] + column]; }

  int64_t shape[2];
  std::vector<float> values;
};

Matrix product_of(const Matrix& a, const Matrix& b) {
  Matrix product(a.shape[0], b.shape[1]);
  for (int64_t row = 0; row < a.shape[0]; ++row) {
    for (int64_t column = 0; column < b.shape[1]; ++column) {
      float sum = 0;
      for (int64_t k = 0; k < a.shape[1]; ++k) sum += a.at(row, k) * b.at(k, column);
      product.at(row, column) = sum;
    }
  }
  return product;
}

template <class Call>
void expect_error(ErrorKind kind, const std::string& start, Call call) {
  try {
    call();
    check::report(__FILE__, __LINE__, "no error, expected " + start);
  } catch (const hotops::Error& error) {
    CHECK(error.kind() == kind);
    CHECK_EQ(std::string(error.what()).substr(0, start.size()), start);
  }
}

void gemm_takes_its_options() {
  const Matrix a(5, 7, 1), b(7, 3, 2), c(5, 3, 3), product = product_of(a, b);
  const DLTensor addend = c;
  for (int implementation : {0, 1}) {
    Matrix out(5, 3);
    hotops::gemm(a, b, out,
                 {.c = &addend, .alpha = 2, .beta = -1, .implementation_index = implementation});
    for (int i = 0; i < 15; ++i) CHECK_EQ(out.values[i], 2 * product.values[i] - c.values[i]);
  }
}

void strides_and_byte_offsets_are_honoured() {
  const Matrix a(3, 4, 1), b(3, 4, 2);
  Matrix out(3, 4);
  int64_t backwards[] = {-4, -1};
  DLTensor reversed = b;
  reversed.strides = backwards;
  reversed.byte_offset = 11 * sizeof(float);
  hotops::add(a, reversed, out, {.alpha = 0.5});
  for (int i = 0; i < 12; ++i) CHECK_EQ(out.values[i], a.values[i] + 0.5f * b.values[11 - i]);
}

void cat_takes_a_list_of_any_length() {
  const Matrix piece(2, 3, 1);
  for (int count : {1, 15, 16, 50}) {
    Matrix out(2, 3 * count);
    hotops::cat(std::vector<DLTensor>(count, piece), out, {.dim = 1});
    for (int i = 0; i < 3 * count; ++i) CHECK_EQ(out.at(1, i), piece.at(1, i % 3));
  }
}

void row_operators_stay_within_rows_of_any_width() {
  for (int64_t width = 1; width <= 70; ++width) {
    const Matrix x(2, 2 * width, 1), scales(1, width, 2);
    DLTensor weight = scales;
    weight.ndim = 1;
    ++weight.shape;
    Matrix gated(2, width), normed(2, width);
    hotops::silu_and_mul(x, gated);
    hotops::rms_norm(gated, weight, normed, {.eps = 0.5});
    double squares = 0;
    for (int64_t i = 0; i < width; ++i) squares += gated.at(1, i) * gated.at(1, i);
    for (int64_t i = 0; i < width; ++i) {
      const double gate = x.at(1, i), norm = std::sqrt(squares / width + 0.5);
      CHECK(std::abs(gated.at(1, i) - gate / (1 + std::exp(-gate)) * x.at(1, width + i)) < 1e-5);
      CHECK(std::abs(normed.at(1, i) - gated.at(1, i) / norm * scales.values[i]) < 1e-5);
    }
  }
}

void an_output_may_be_an_input() {
  Matrix a(20, 20, 1);
  const Matrix expected = product_of(a, a);
  hotops::gemm(a, a, a);
  CHECK(a.values == expected.values);
}

void errors_have_a_kind_and_write_nothing() {
  const Matrix a(2, 3), untouched(2, 3, 5);
  Matrix out = untouched;
  DLTensor integers = a, elsewhere = a, hollow = a;
  integers.dtype.code = kDLInt;
  elsewhere.device = {kDLMetal, 0};
  hollow.data = nullptr;
  expect_error(ErrorKind::kValue, "gemm: 'b'", [&] { hotops::gemm(a, a, out); });
  expect_error(ErrorKind::kType, "add: 'other'", [&] { hotops::add(a, integers, out); });
  expect_error(ErrorKind::kValue, "add: 'other'", [&] { hotops::add(a, hollow, out); });
  expect_error(ErrorKind::kValue, "cat: 'tensors'", [&] { hotops::cat({}, out); });
  expect_error(ErrorKind::kValue, "add: 'stream'",
               [&] { hotops::add(a, a, out, {.stream = &out}); });
  expect_error(ErrorKind::kValue, "add: 'implementation_index'",
               [&] { hotops::add(a, a, out, {.implementation_index = 99}); });
  expect_error(ErrorKind::kNotImplemented, "add: 'input'",
               [&] { hotops::add(elsewhere, elsewhere, elsewhere); });
  CHECK(out.values == untouched.values);
}

void threads_call_while_another_clears() {
  struct Problem {
    Matrix a, b, expected;
  };
  std::vector<Problem> problems;
  for (int64_t rows : {1, 4, 16, 17, 150}) {
    const Matrix a(rows, rows + 60, 1), b(rows + 60, rows + 20, 2);
    problems.push_back({a, b, product_of(a, b)});
  }
  std::atomic<int> running{4};
  std::latch start(running + 1);
  const auto call = [&](int first) {
    start.arrive_and_wait();
    for (int step = first; step < first + 60; ++step) {
      const Problem& problem = problems[step / 2 % problems.size()];
      Matrix out(problem.expected.shape[0], problem.expected.shape[1]);
      hotops::gemm(problem.a, problem.b, out);
      hotops::add(out, problem.expected, out, {.alpha = int64_t{-1}});
      CHECK_EQ(std::ranges::count(out.values, 0.0f), out.values.size());
    }
    const hotops::CacheInfo info = hotops::call_cache().info();
    CHECK_EQ(info.hot_hits + info.table_hits + info.misses, 120);
    --running;
  };
  std::vector<std::thread> callers;
  for (int first : {0, 3, 6, 9}) callers.emplace_back(call, first);
  start.arrive_and_wait();
  for (int round = 0; running > 0; ++round) {
    hotops::cpu::set_thread_count(1 + round % 3);
    round % 8 == 0 ? hotops::clear_cache() : hotops::cache_control.set_limit(round % 8 * 2 - 2);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  for (std::thread& caller : callers) caller.join();
}

void expect_a_correct_product() {
  const Matrix a(70, 70, 1);
  Matrix out(70, 70);
  hotops::gemm(a, a, out);
  CHECK(out.values == product_of(a, a).values);
}

void a_packed_weight_outlives_its_source() {
  const Matrix x(5, 7, 1), weight(19, 7, 2);
  const hotops::PackedWeight packed = hotops::pack(Matrix(weight));
  CHECK(std::ranges::equal(packed.shape(), weight.shape));
  CHECK(packed.format().empty());
  Matrix expected(5, 19, 3), out = expected, unpacked(19, 7);
  const DLTensor residual = out;
  hotops::linear(x, weight, expected, {.residual = &residual});
  hotops::linear(x, packed, out, {.residual = &residual});
  CHECK(out.values == expected.values);

  int64_t by_columns[] = {1, 19};
  DLTensor transposed = unpacked;
  transposed.strides = by_columns;
  packed.unpack(transposed);
  for (int i = 0; i < 19 * 7; ++i) CHECK_EQ(unpacked.values[i], weight.at(i % 19, i / 19));
  expect_error(ErrorKind::kValue, "unpack: 'out' has shape (5, 19)", [&] { packed.unpack(out); });
  expect_error(ErrorKind::kType, "pack: 'weight' has dtype", [&] { hotops::pack(weight, "q8_0"); });
}

void a_thread_may_call_while_it_ends() {
  static bool called = false;
  struct Late {
    ~Late() {
      expect_a_correct_product();
      called = true;
    }
  };
  std::thread([] {
    thread_local Late late;  // older than the thread's cache and workspace, so it dies later
    expect_a_correct_product();
  }).join();
  CHECK(called);
}

}  // namespace

int main() {
  return check::run({
      TEST(gemm_takes_its_options),
      TEST(strides_and_byte_offsets_are_honoured),
      TEST(cat_takes_a_list_of_any_length),
      TEST(row_operators_stay_within_rows_of_any_width),
      TEST(an_output_may_be_an_input),
      TEST(errors_have_a_kind_and_write_nothing),
      TEST(a_packed_weight_outlives_its_source),
      TEST(threads_call_while_another_clears),
      TEST(a_thread_may_call_while_it_ends),
  });
}
