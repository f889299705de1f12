#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

#include "emulator/arithmetic.h"
#include "emulator/work.h"

namespace emulator::library {
namespace {

Tensor with_last(const Tensor& tensor, int axis) { return tensor.swapped(axis, tensor.rank() - 1); }

// Gives `body` each row of `x` along the axis, and room for the same row of `out`.
template <class In, class Out = In, class Body>
void map_rows(const Tensor& out, const Tensor& x, int axis, Body body) {
  if (out.count() == 0) return;
  const std::vector<In> values = values_of<In>(with_last(x, axis));
  std::vector<Out> results(out.count());
  const size_t read = x.shape[axis], written = out.shape[axis];
  for (size_t row = 0; row < results.size() / written; ++row) {
    body(std::span(values).subspan(row * read, read),
         std::span(results).subspan(row * written, written));
  }
  assign(with_last(out, axis), results);
}

template <class Body>
void map_numbers(const Tensor& out, const Tensor& x, int axis, Body body) {
  is_float(x.type) ? map_rows<double>(out, x, axis, body) : map_rows<int64_t>(out, x, axis, body);
}

constexpr auto is_below = [](auto a, auto b) { return a < b || (a == a && b != b); };

// The positions of the first of each row, in order.
void rank(const Tensor& out, const Tensor& x, int axis, bool largest) {
  std::vector<int64_t> order(x.shape[axis]);
  const auto body = [&](auto row, auto first) {
    if (first.size() == 1 && largest) {
      first[0] = std::max_element(row.begin(), row.end(), is_below) - row.begin();
      return;
    }
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return largest ? is_below(row[b], row[a]) : is_below(row[a], row[b]);
    });
    std::copy_n(order.begin(), first.size(), first.begin());
  };
  is_float(x.type) ? map_rows<double, int64_t>(out, x, axis, body)
                   : map_rows<int64_t>(out, x, axis, body);
}

std::vector<int64_t> checked_indices(const Tensor& index, int64_t extent) {
  std::vector<int64_t> indices = values_of<int64_t>(index);
  for (const int64_t each : indices) {
    if (each >= 0 && each < extent) continue;
    fault(Status::kIllegalAddress,
          "index " + std::to_string(each) + " is outside an axis of " + std::to_string(extent));
  }
  return indices;
}

}  // namespace

void softmax(const Tensor& out, const Tensor& x, int axis) {
  map_rows<double>(out, x, axis, [](auto row, auto shares) {
    const double top = *std::max_element(row.begin(), row.end(), is_below);
    double total = 0;
    for (size_t i = 0; i < row.size(); ++i) total += shares[i] = std::exp(row[i] - top);
    for (double& share : shares) share /= total;
  });
}

void cumsum(const Tensor& out, const Tensor& x, int axis) {
  map_numbers(out, x, axis,
              [](auto row, auto sums) { std::partial_sum(row.begin(), row.end(), sums.begin()); });
}

void top_k(const Tensor& values, const Tensor& indices, const Tensor& x, int axis, bool largest) {
  rank(indices, x, axis, largest);
  gather(values, x, axis, indices);
}

void total(const Tensor& out, const Tensor& x, int axis) {
  map_rows<double>(out, x, axis, [](auto row, auto sum) {
    sum[0] = std::accumulate(row.begin(), row.end(), 0.0);
  });
}

void maximum(const Tensor& out, const Tensor& x, int axis) {
  map_numbers(out, x, axis, [](auto row, auto top) {
    top[0] = *std::max_element(row.begin(), row.end(), is_below);
  });
}

void normalize(const Tensor& out, const Tensor& x, const Norm& norm) {
  const auto optional_values = [](const std::optional<Tensor>& tensor) {
    return tensor ? values_of<double>(*tensor) : std::vector<double>();
  };
  const std::vector<double> weight = optional_values(norm.weight),
                            bias = optional_values(norm.bias);
  std::vector<double> means, factors;
  map_rows<double>(out, x, x.rank() - 1, [&](auto row, auto results) {
    const auto length = static_cast<double>(row.size());
    const double mean =
        norm.subtracts_mean ? std::accumulate(row.begin(), row.end(), 0.0) / length : 0;
    double squares = 0;
    for (const double value : row) squares += (value - mean) * (value - mean);
    // A device's sum is a float, which overflows.
    const double factor = 1 / std::sqrt(static_cast<float>(squares) / length + norm.eps);
    for (size_t i = 0; i < row.size(); ++i) {
      results[i] = (row[i] - mean) * factor * (norm.weight ? weight[i] : 1);
      if (norm.bias) results[i] += bias[i];
    }
    means.push_back(mean);
    factors.push_back(factor);
  });
  if (norm.mean) assign(*norm.mean, means);
  if (norm.inverse_deviation) assign(*norm.inverse_deviation, factors);
}

void index_select(const Tensor& out, const Tensor& x, int axis, const Tensor& index) {
  int64_t i = 0;
  for (const int64_t from : checked_indices(index, x.shape[axis])) {
    assign(out.sliced(axis, i++), bytes_of(x.sliced(axis, from)));
  }
}

void index_copy(const Tensor& out, const Tensor& x, int axis, const Tensor& index) {
  int64_t i = 0;
  for (const int64_t to : checked_indices(index, out.shape[axis])) {
    assign(out.sliced(axis, to), bytes_of(x.sliced(axis, i++)));
  }
}

void gather(const Tensor& out, const Tensor& x, int axis, const Tensor& index) {
  const size_t size = size_of(x.type), read = x.shape[axis], written = out.shape[axis];
  const std::vector<int64_t> indices = checked_indices(with_last(index, axis), read);
  Tensor rows = x;
  rows.shape = out.shape;
  rows.shape[axis] = read;
  const std::vector<std::byte> from = bytes_of(with_last(rows, axis));
  std::vector<std::byte> to(indices.size() * size);
  for (size_t i = 0; i < indices.size(); ++i) {
    std::memcpy(&to[i * size], &from[(i / written * read + indices[i]) * size], size);
  }
  assign(with_last(out, axis), to);
}

}  // namespace emulator::library
