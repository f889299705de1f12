#include "emulator/gemm.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "emulator/narrow_floats.h"
#include "emulator/work.h"

namespace emulator::blas {
namespace {

// Where a library that lays work along a grid's second and third axes gives up.
constexpr int64_t kMaxBatch = 65535;
constexpr int64_t kMaxSide = 65535 * 32;

constexpr int64_t kLanes = 16;
constexpr int64_t kLeastSplitDepth = 1024;

float load(const void* data, Type type, int64_t index) {
  if (type == Type::kFloat32) return static_cast<const float*>(data)[index];
  const uint16_t bits = static_cast<const uint16_t*>(data)[index];
  return type == Type::kFloat16 ? widen_f16(bits) : widen_bf16(bits);
}

void store(const void* data, Type type, int64_t index, float value) {
  void* const written = const_cast<void*>(data);
  if (type == Type::kFloat32) {
    static_cast<float*>(written)[index] = value;
  } else {
    static_cast<uint16_t*>(written)[index] =
        type == Type::kFloat16 ? round_to_f16(value) : round_to_bf16(value);
  }
}

float rounded(float value, Type type) {
  if (type == Type::kFloat32) return value;
  return type == Type::kFloat16 ? widen_f16(round_to_f16(value)) : widen_bf16(round_to_bf16(value));
}

int64_t index_of(const Matrix& matrix, int64_t item, int64_t row, int64_t column) {
  return item * matrix.batch_stride + column * matrix.leading + row;
}

bool is_aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

bool is_on_device(const Matrix& matrix, int64_t batch) {
  if (matrix.rows == 0 || matrix.columns == 0 || batch == 0) return true;
  const int64_t last = index_of(matrix, batch - 1, matrix.rows - 1, matrix.columns - 1);
  return is_aligned(matrix.data, size_of(matrix.type)) &&
         is_device_range(matrix.data, (last + 1) * size_of(matrix.type));
}

class Multiplication {
 public:
  explicit Multiplication(const Gemm& gemm)
      : gemm_(gemm),
        depth_(gemm.transposes_a ? gemm.a.rows : gemm.a.columns),
        alpha_(scalar(gemm.alpha)),
        beta_(scalar(gemm.beta)),
        // A library has other kernels for misaligned matrices, which sum in another order.
        is_backwards_(!is_aligned(gemm.a.data, 16) || !is_aligned(gemm.b.data, 16) ||
                      !is_aligned(gemm.d.data, 16)) {}

  bool reads_c() const { return beta_ != 0; }

  void operator()() const {
    use_workspace();
    const Matrix &c = gemm_.c, &d = gemm_.d;
    std::vector<float> row(depth_), columns(depth_ * d.columns);
    for (int64_t item = 0; item < gemm_.batch; ++item) {
      for (int64_t j = 0; j < d.columns; ++j) {
        gather(columns.data() + j * depth_, gemm_.b, item, j, !gemm_.transposes_b);
      }
      for (int64_t i = 0; i < d.rows; ++i) {
        gather(row.data(), gemm_.a, item, i, gemm_.transposes_a);
        for (int64_t j = 0; j < d.columns; ++j) {
          float value = alpha_ * sum(row.data(), columns.data() + j * depth_);
          if (reads_c()) value += beta_ * load(c.data, c.type, index_of(c, item, i, j));
          if (gemm_.bias != nullptr) value += load(gemm_.bias, d.type, i);
          store(d.data, d.type, index_of(d, item, i, j), value);
        }
      }
    }
  }

 private:
  float scalar(const void* value) const {
    return load(value, gemm_.arithmetic == Arithmetic::kFloat16 ? Type::kFloat16 : Type::kFloat32,
                0);
  }

  // Its two ends, which is enough to spoil whatever else was given the same memory.
  void use_workspace() const {
    const size_t bytes = std::min<size_t>(gemm_.workspace_bytes, 4096);
    if (bytes == 0) return;
    std::memset(gemm_.workspace, 0xff, bytes);
    std::memset(static_cast<char*>(gemm_.workspace) + gemm_.workspace_bytes - bytes, 0xff, bytes);
  }

  void gather(float* terms, const Matrix& matrix, int64_t item, int64_t line,
              bool is_column) const {
    const int64_t first =
        is_column ? index_of(matrix, item, 0, line) : index_of(matrix, item, line, 0);
    const int64_t step = is_column ? 1 : matrix.leading;
    for (int64_t i = 0; i < depth_; ++i)
      terms[i] = load(matrix.data, matrix.type, first + i * step);
    if (is_backwards_) std::reverse(terms, terms + depth_);
    if (matrix.type != Type::kFloat32 || gemm_.arithmetic == Arithmetic::kFloat32) return;
    for (float* term = terms; term != terms + depth_; ++term) {
      *term = gemm_.arithmetic == Arithmetic::kTf32Factors
                  ? bit_cast<float>(bit_cast<uint32_t>(*term) & ~0x1fffu)
                  : rounded(*term, Type::kFloat16);
    }
  }

  float sum(const float* x, const float* y) const {
    if (gemm_.arithmetic == Arithmetic::kFloat16) {
      float total = 0;
      for (int64_t i = 0; i < depth_; ++i) total = rounded(total + x[i] * y[i], Type::kFloat16);
      return total;
    }
    if (!gemm_.allows_narrow_reduction || depth_ < kLeastSplitDepth) return dot(x, y, depth_);
    const int64_t half = depth_ / 2;
    return rounded(dot(x, y, half), gemm_.d.type) +
           rounded(dot(x + half, y + half, depth_ - half), gemm_.d.type);
  }

  static float dot(const float* x, const float* y, int64_t count) {
    float total = 0;
    int64_t done = 0;
    if (count >= kLanes) {
      float lanes[kLanes] = {};
      for (; done + kLanes <= count; done += kLanes) {
        for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += x[done + lane] * y[done + lane];
      }
      for (float lane : lanes) total += lane;
    }
    for (; done < count; ++done) total += x[done] * y[done];
    return total;
  }

  Gemm gemm_;
  int64_t depth_;
  float alpha_, beta_;
  bool is_backwards_;
};

}  // namespace

size_t size_of(Type type) { return type == Type::kFloat32 ? 4 : 2; }

Result check_shapes(const Gemm& gemm) {
  const Matrix &a = gemm.a, &b = gemm.b, &c = gemm.c, &d = gemm.d;
  for (const Matrix& matrix : {a, b, c, d}) {
    if (matrix.rows < 0 || matrix.columns < 0 || matrix.batch_stride < 0 ||
        matrix.leading < std::max<int64_t>(matrix.rows, 1)) {
      return Result::kInvalidValue;
    }
  }
  const auto [m, k] =
      gemm.transposes_a ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
  const auto b_shape =
      gemm.transposes_b ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
  if (b_shape != std::pair(k, d.columns) || m != d.rows || c.rows != m || c.columns != d.columns ||
      gemm.batch < 0 || (gemm.batch > 1 && d.batch_stride == 0)) {
    return Result::kInvalidValue;
  }
  const bool has_known_types =
      a.type == b.type && c.type == d.type &&
      (gemm.arithmetic == Arithmetic::kFloat16 ? a.type == Type::kFloat16 && d.type == a.type
                                               : d.type == a.type || d.type == Type::kFloat32);
  const bool fits = gemm.batch <= kMaxBatch && d.rows <= kMaxSide && d.columns <= kMaxSide;
  return has_known_types && fits ? Result::kSuccess : Result::kNotSupported;
}

Result submit(const Gemm& gemm, void* stream) {
  if (const Result result = check_shapes(gemm); result != Result::kSuccess) return result;
  if (gemm.alpha == nullptr || gemm.beta == nullptr) return Result::kInvalidValue;
  const Multiplication work(gemm);
  const bool can_reach_all =
      is_on_device(gemm.a, gemm.batch) && is_on_device(gemm.b, gemm.batch) &&
      is_on_device(gemm.d, gemm.batch) && (!work.reads_c() || is_on_device(gemm.c, gemm.batch)) &&
      (gemm.bias == nullptr || is_on_device({gemm.bias, gemm.d.type, gemm.d.rows, 1, 0, 0}, 1)) &&
      (gemm.workspace_bytes == 0 ||
       (is_aligned(gemm.workspace, 256) && is_device_range(gemm.workspace, gemm.workspace_bytes)));
  if (!can_reach_all) return Result::kInvalidValue;
  if (should_fail(Failure::kBlas)) return Result::kFailed;
  return enqueue(stream, work) == Status::kSuccess ? Result::kSuccess : Result::kFailed;
}

}  // namespace emulator::blas
