// Every field of a call's signature is in its key, and nothing else is.

#include "core/call_key.h"

#include <cstring>
#include <functional>
#include <set>
#include <vector>

#include "check.h"
#include "core/shape.h"

namespace {

using namespace hotops;

struct Tensor {
  DType dtype = DType::kFloat32;
  int alignment = kFullyAligned;
  Device device{kDLCUDA, 0};
  Shape shape{3, 1, 5};
  Shape strides{5, 5, 1};
};

struct Call {
  int implementation = 0;
  std::vector<Tensor> tensors{{}, {}, {.dtype = DType::kNone}, {}};
  std::vector<int64_t> settings{0, 1};
  int litter = 0;  // fills the parts of a layout that mean nothing
  std::vector<Layout> layouts{};

  Signature signature() {
    layouts.resize(tensors.size());
    for (size_t slot = 0; slot < tensors.size(); ++slot) {
      const Tensor& tensor = tensors[slot];
      Layout& layout = layouts[slot];
      std::memset(&layout, litter, sizeof layout);
      layout.head = 0;
      if (tensor.dtype == DType::kNone) continue;
      layout.set_head(tensor.dtype, tensor.shape.rank(), tensor.alignment, tensor.device);
      for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
        layout.set_axis(axis, tensor.shape[axis], tensor.strides[axis]);
      }
    }
    return {implementation, static_cast<int>(layouts.size()), static_cast<int>(settings.size()),
            layouts.data(), settings.data()};
  }
};

// The hash need not differ, but one that ignored a field would put its keys in one chain.
void expect_key(bool same, const std::function<void(Call&)>& change, int line) {
  Call original, changed;
  change(changed);
  const Signature a = original.signature(), b = changed.signature();
  CHECK(CallKey(a).matches(a) && CallKey(b).matches(b));
  if (CallKey(a).matches(b) != same || CallKey(b).matches(a) != same ||
      (CallKey::hash_of(a) == CallKey::hash_of(b)) != same) {
    check::report(__FILE__, line, same ? "the key changed" : "the key did not change");
  }
}
#define CHANGES_KEY(...) expect_key(false, [&](Call& call) { __VA_ARGS__; }, __LINE__)
#define KEEPS_KEY(...) expect_key(true, [&](Call& call) { __VA_ARGS__; }, __LINE__)

void every_field_of_every_tensor_counts() {
  for (int slot : {0, 1, 3}) {
    CHANGES_KEY(call.tensors[slot].dtype = DType::kInt32);
    CHANGES_KEY(call.tensors[slot].alignment = 3);
    CHANGES_KEY(call.tensors[slot].alignment = kNoMemory);
    CHANGES_KEY(call.tensors[slot].device.type = kDLROCM);
    CHANGES_KEY(call.tensors[slot].device.id = 1);
    CHANGES_KEY(call.tensors[slot].device.id = 256);
    CHANGES_KEY(call.tensors[slot].shape.push_back(1), call.tensors[slot].strides.push_back(1));
    for (int axis : {0, 2}) {
      for (int64_t step : {int64_t{1}, int64_t{1} << 32}) {
        CHANGES_KEY(call.tensors[slot].shape[axis] += step);
        CHANGES_KEY(call.tensors[slot].strides[axis] += step);
      }
      CHANGES_KEY(call.tensors[slot].strides[axis] *= -1);
    }
  }
}

void so_do_implementation_presence_and_settings() {
  CHANGES_KEY(call.implementation = 1);
  CHANGES_KEY(call.implementation = -1);
  CHANGES_KEY(call.tensors[2] = {.shape = {}, .strides = {}});
  CHANGES_KEY(std::swap(call.tensors[1], call.tensors[2]));
  CHANGES_KEY(call.settings[0] = 1);
  CHANGES_KEY(call.settings[1] = int64_t{1} << 40 | 1);
  CHANGES_KEY(std::swap(call.settings[0], call.settings[1]));
}

// Under the address sanitizer this also shows that a match never reads past a shorter key.
void lists_of_different_lengths_differ() {
  for (int count : {0, 3, 5, 40}) CHANGES_KEY(call.tensors.resize(count));
}

void what_cannot_matter_is_left_out() {
  KEEPS_KEY(call.tensors[0].strides[1] = 77);
  KEEPS_KEY(call.litter = 0xab);
}

void a_key_owns_its_words() {
  Call call;
  call.tensors.resize(40);
  const CallKey key(call.signature());
  call.tensors.back().shape[0] = 9;
  CHECK(!key.matches(call.signature()));
  call.tensors.back().shape[0] = 3;
  CHECK(key.matches(call.signature()));
}

void alignment_classes_stop_at_16_bytes() {
  const auto class_of = [](uintptr_t address) {
    return alignment_class(reinterpret_cast<const void*>(address));
  };
  for (int bit = 0; bit < 12; ++bit) CHECK_EQ(class_of(0x10000 + (1 << bit)), std::min(bit, 4));
  CHECK_EQ(class_of(0), kNoMemory);
  CHECK_EQ(class_of(0x18), kNoMemory);
}

// Thrown at random, 4096 keys fill 2589 of 4096 buckets.
void growing_lengths_spread_over_the_buckets() {
  for (int64_t step : {1, 64, 4096}) {
    std::set<uint64_t> buckets;
    Call call;
    for (int64_t length = 2; length < 4098; ++length) {
      for (Tensor& tensor : call.tensors) tensor.shape[0] = length * step;
      buckets.insert(CallKey::hash_of(call.signature()) % 4096);
    }
    CHECK(buckets.size() > 2400);
  }
}

}  // namespace

int main() {
  return check::run({
      TEST(every_field_of_every_tensor_counts),
      TEST(so_do_implementation_presence_and_settings),
      TEST(lists_of_different_lengths_differ),
      TEST(what_cannot_matter_is_left_out),
      TEST(a_key_owns_its_words),
      TEST(alignment_classes_stop_at_16_bytes),
      TEST(growing_lengths_spread_over_the_buckets),
  });
}
