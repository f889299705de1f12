#include <algorithm>
#include <cmath>

#include "emulator/arithmetic.h"
#include "emulator/bit_cast.h"

namespace emulator::library {
namespace {

constexpr int64_t kLanes = 16;

std::vector<float> floats_of(const Tensor& tensor, bool cuts_to_tf32 = false) {
  std::vector<float> floats(tensor.count());
  if (tensor.type == Type::kFloat32) {
    assign({tensor.type, tensor.shape, dense_strides(tensor.shape), floats.data()},
           bytes_of(tensor));
  } else {
    std::ranges::copy(values_of<double>(tensor), floats.begin());
  }
  if (!cuts_to_tf32) return floats;
  for (float& value : floats) value = bit_cast<float>(bit_cast<uint32_t>(value) & ~0x1fffu);
  return floats;
}

float dot(const float* x, const float* y, int64_t count) {
  float total = 0;
  int64_t done = 0;
  if (count >= kLanes) {
    float lanes[kLanes] = {};
    for (; done + kLanes <= count; done += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += x[done + lane] * y[done + lane];
    }
    for (const float lane : lanes) total += lane;
  }
  for (; done < count; ++done) total += x[done] * y[done];
  return total;
}

// Gives it the leading axes of `out`.
Tensor batched_like(const Tensor& out, const Tensor& matrices) {
  Sizes shape = out.shape;
  std::copy_n(matrices.shape.rbegin(), 2, shape.rbegin());
  return matrices.broadcast(shape);
}

}  // namespace

void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Product& product) {
  if (out.count() == 0) return;
  const int last = out.rank() - 1;
  const int64_t rows = out.shape[last - 1], columns = out.shape[last], depth = a.shape.back();
  const bool cuts = product.cuts_factors_to_tf32 && a.type == Type::kFloat32;
  const std::vector<float> left = floats_of(batched_like(out, a), cuts);
  const std::vector<float> right = floats_of(batched_like(out, b).swapped(last - 1, last), cuts);
  const bool reads_c = product.c && product.beta != 0;
  std::vector<double> results = reads_c ? values_of<double>(product.c->broadcast(out.shape))
                                        : std::vector<double>(out.count());
  for (int64_t row = 0; row < out.count() / columns; ++row) {
    const float* matrix = right.data() + row / rows * columns * depth;
    for (int64_t column = 0; column < columns; ++column) {
      double& result = results[row * columns + column];
      const double term = dot(left.data() + row * depth, matrix + column * depth, depth);
      result = reads_c ? product.alpha * term + product.beta * result : product.alpha * term;
    }
  }
  assign(out, results);
}

void attend(const Tensor& out, const Tensor& q, const Tensor& k, const Tensor& v, double scale,
            std::optional<int64_t> diagonal) {
  const int64_t queries = q.shape[0], keys = k.shape[0], size = q.shape[2], wide = v.shape[2];
  std::vector<float> shares(keys);
  for (int64_t head = 0; head < q.shape[1]; ++head) {
    const int64_t shared = head / (q.shape[1] / k.shape[1]);
    const std::vector<float> query = floats_of(q.sliced(1, head));
    const std::vector<float> key = floats_of(k.sliced(1, shared));
    const std::vector<float> value = floats_of(v.sliced(1, shared).swapped(0, 2));
    std::vector<double> results;
    for (int64_t i = 0; i < queries; ++i) {
      const int64_t seen = diagonal ? std::clamp<int64_t>(i + *diagonal + 1, 0, keys) : keys;
      float top = -INFINITY;
      for (int64_t j = 0; j < seen; ++j) {
        shares[j] = static_cast<float>(scale * dot(&query[i * size], &key[j * size], size));
        top = std::max(top, shares[j]);
      }
      double total = 0;
      for (int64_t j = 0; j < seen; ++j) total += shares[j] = std::exp(shares[j] - top);
      for (int64_t d = 0; d < wide; ++d) {
        results.push_back(dot(shares.data(), value.data() + d * keys, seen) / total);
      }
    }
    assign(out.sliced(1, head), results);
  }
}

}  // namespace emulator::library
