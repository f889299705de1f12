#include <cmath>
#include <cstring>
#include <numbers>

#include "emulator/arithmetic.h"
#include "emulator/work.h"

namespace emulator::library {
namespace {

// Calls `body` with a value of the type to compute in.
void in_type_of(bool is_real, auto body) { is_real ? body(double{}) : body(int64_t{}); }

double add(double a, double b) { return a + b; }
double multiply(double a, double b) { return a * b; }
int64_t add(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + b; }
int64_t multiply(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * b; }

double floor_divide(double a, double b) { return std::floor(a / b); }
int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) fault(Status::kLaunchFailure, "divided an integer by zero");
  if (b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class T>
T apply(Binary operation, T a, T b) {
  using enum Binary;
  switch (operation) {
    case kAdd:
      return add(a, b);
    case kSubtract:
      return add(a, multiply(b, T{-1}));
    case kMultiply:
      return multiply(a, b);
    case kDivide:
      return static_cast<T>(static_cast<double>(a) / static_cast<double>(b));
    case kFloorDivide:
      return floor_divide(a, b);
    case kRemainder:
      return apply(kSubtract, a, multiply(floor_divide(a, b), b));
    case kMaximum:
      return a != a || a > b ? a : b;
    case kMinimum:
      return a != a || a < b ? a : b;
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    case kGreater:
      return a > b;
    case kGreaterEqual:
      return a >= b;
    case kXor:
      return static_cast<T>(static_cast<int64_t>(a) ^ static_cast<int64_t>(b));
    case kAnd:
      return a != 0 && b != 0;
    default:
      return a != 0 || b != 0;
  }
}

double apply(Unary operation, double x) {
  using enum Unary;
  using std::numbers::pi, std::numbers::sqrt2;
  switch (operation) {
    case kExp:
      return std::exp(x);
    case kLog:
      return std::log(x);
    case kSqrt:
      return std::sqrt(x);
    case kRsqrt:
      return 1 / std::sqrt(x);
    case kTanh:
      return std::tanh(x);
    case kErf:
      return std::erf(x);
    case kRelu:
      return x < 0 ? 0 : x;
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kSilu:
      return x / (1 + std::exp(-x));
    case kGelu:
      return x / 2 * std::erfc(-x / sqrt2);
    default:
      return x / (1 + std::exp(-2 * std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
  }
}

}  // namespace

void copy(const Tensor& out, const Tensor& x) {
  const Tensor wide = x.broadcast(out.shape);
  if (out.type == x.type) return assign(out, bytes_of(wide));
  if (x.type == Type::kUInt64 && is_float(out.type)) return assign(out, values_of<double>(wide));
  in_type_of(is_float(x.type), [&]<class T>(T) { assign(out, values_of<T>(wide)); });
}

void fill(const Tensor& out, Number value) {
  uint64_t element = 0;
  const Tensor one{out.type, {}, {}, &element};
  if (is_float(out.type) || out.type == Type::kBool) {
    assign(one, std::vector{static_cast<double>(value)});
  } else {
    assign(one, std::vector{static_cast<int64_t>(value < 0x1p63L ? value : value - 0x1p64L)});
  }
  copy(out, one);
}

void arange(const Tensor& out, Number start, Number step) {
  in_type_of(is_float(out.type), [&]<class T>(T) {
    std::vector<T> values(out.count());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(start + i * step);
    assign(out, values);
  });
}

void select(const Tensor& out, const Tensor& condition, const Tensor& yes, const Tensor& no) {
  const std::vector<std::byte> is_yes = bytes_of(condition.broadcast(out.shape));
  const std::vector<std::byte> chosen = bytes_of(yes.broadcast(out.shape));
  std::vector<std::byte> bytes = bytes_of(no.broadcast(out.shape));
  const size_t size = size_of(out.type);
  for (size_t i = 0; i < is_yes.size(); ++i) {
    if (is_yes[i] != std::byte{0}) std::memcpy(&bytes[i * size], &chosen[i * size], size);
  }
  assign(out, bytes);
}

void unary(Unary operation, const Tensor& out, const Tensor& x) {
  std::vector<double> values = values_of<double>(x.broadcast(out.shape));
  for (double& value : values) value = apply(operation, value);
  assign(out, values);
}

void binary(Binary operation, const Tensor& out, const Tensor& a, const Tensor& b, Number a_factor,
            Number b_factor) {
  in_type_of(is_float(a.type) || is_float(b.type) || operation == Binary::kDivide, [&]<class T>(T) {
    std::vector<T> values = values_of<T>(a.broadcast(out.shape));
    const std::vector<T> others = values_of<T>(b.broadcast(out.shape));
    const auto first = static_cast<T>(a_factor), second = static_cast<T>(b_factor);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = apply(operation, multiply(first, values[i]), multiply(second, others[i]));
    }
    assign(out, values);
  });
}

}  // namespace emulator::library
