// The overlap solver against listing every byte.

#include "core/overlap.h"

#include <algorithm>
#include <random>
#include <vector>

#include "check.h"

namespace {

using namespace hotops;

std::mt19937_64 generator(31415);

int64_t between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(generator() % (high - low + 1));
}

Operand tensor_of(DType dtype, const Shape& shape, const Shape& strides) {
  Layout layout{};
  layout.set_head(dtype, shape.rank(), kFullyAligned, kHost);
  for (int axis = 0; axis < shape.rank(); ++axis) layout.set_axis(axis, shape[axis], strides[axis]);
  return Operand({"tensor"}, layout);
}

Operand random_tensor(int max_rank) {
  constexpr DType kTypes[] = {DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kFloat64};
  Shape shape, strides;
  for (int64_t axes = between(0, max_rank); axes > 0; --axes) {
    shape.push_back(between(0, 40) == 0 ? 0 : between(1, 4));
    strides.push_back(between(-20, 20));
  }
  return tensor_of(kTypes[between(0, 3)], shape, strides);
}

// Sorted, and with a byte once for each element that holds it.
std::vector<int64_t> bytes_of(const Operand& tensor) {
  std::vector<int64_t> bytes;
  const int element = size_of(tensor.dtype);
  for (int64_t flat = 0; flat < tensor.shape.count(); ++flat) {
    int64_t offset = 0, rest = flat;
    for (int axis = 0; axis < tensor.rank(); rest /= tensor.shape[axis++]) {
      offset += rest % tensor.shape[axis] * tensor.strides[axis];
    }
    for (int byte = 0; byte < element; ++byte) bytes.push_back(offset * element + byte);
  }
  std::ranges::sort(bytes);
  return bytes;
}

Overlap answer(bool yes) { return yes ? Overlap::kYes : Overlap::kNo; }

void extents_and_self_overlap_match_brute_force() {
  int overlapping = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    const Operand tensor = random_tensor(5);
    const std::vector<int64_t> bytes = bytes_of(tensor);
    const bool repeats = std::ranges::adjacent_find(bytes) != bytes.end();
    CHECK(self_overlap(tensor) == answer(repeats));
    CHECK_EQ(tensor.empty(), bytes.empty());
    if (!bytes.empty()) {
      CHECK(tensor.extent.begin == bytes.front() && tensor.extent.end == bytes.back() + 1);
    }
    overlapping += repeats;
  }
  CHECK(overlapping > 1000 && overlapping < 9000);
}

void overlap_matches_brute_force() {
  int shared = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const Operand a = random_tensor(3), b = random_tensor(3);
    const std::vector<int64_t> in_a = bytes_of(a), in_b = bytes_of(b);
    const int64_t lowest = a.extent.begin - b.extent.end, highest = a.extent.end - b.extent.begin;
    for (int64_t distance : {lowest, lowest + 1, highest - 1, highest, between(lowest, highest),
                             between(lowest, highest), between(lowest, highest)}) {
      const bool meets = std::ranges::any_of(
          in_b, [&](int64_t byte) { return std::ranges::binary_search(in_a, byte + distance); });
      CHECK(overlap(a, b, distance) == answer(meets));
      CHECK(overlap(b, a, -distance) == answer(meets));
      shared += meets;
    }
  }
  CHECK(shared > 9000 && shared < 19000);
}

// Too large to list: slices of a fused projection of a million tokens.
void large_interleaved_slices_are_decided() {
  const Operand q = tensor_of(DType::kBFloat16, {1 << 20, 32, 128}, {6144, 128, 1});
  const Operand k = tensor_of(DType::kBFloat16, {1 << 20, 8, 128}, {6144, 128, 1});
  CHECK(self_overlap(q) == Overlap::kNo);
  CHECK(overlap(q, k, 2 * 4096) == Overlap::kNo);
  CHECK(overlap(q, k, 2 * 5120) == Overlap::kNo);
  CHECK(overlap(q, k, 2 * 4095) == Overlap::kYes);
  CHECK(overlap(q, k, 2 * 5121) == Overlap::kYes);
  const Operand evens = tensor_of(DType::kFloat32, {int64_t{1} << 40}, {2});
  CHECK(overlap(evens, evens, 4) == Overlap::kNo);
  CHECK(overlap(evens, evens, 8) == Overlap::kYes);
}

// The search may give up on these, but must end, and never deny an overlap that is there.
void hard_strides_never_give_a_false_no() {
  for (int trial = 0; trial < 4; ++trial) {
    Shape shape, strides;
    int64_t inside = 0;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      shape.push_back(50);
      strides.push_back(between(int64_t{1} << 44, int64_t{1} << 45));
      inside += between(10, 39) * strides[axis];
    }
    const Operand tangle = tensor_of(DType::kInt8, shape, strides);
    CHECK(overlap(tangle, tensor_of(DType::kInt8, {}, {}), inside) != Overlap::kNo);
  }
}

}  // namespace

int main() {
  return check::run({
      TEST(extents_and_self_overlap_match_brute_force),
      TEST(overlap_matches_brute_force),
      TEST(large_interleaved_slices_are_decided),
      TEST(hard_strides_never_give_a_false_no),
  });
}
