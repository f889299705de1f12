#include "backends/library/composer.h"

#include <algorithm>
#include <bit>

#include "backends/library/primitives.h"

namespace hotops::library {
namespace {

// Beyond any device, and far from overflow.
constexpr double kMostBytes = 0x1p46;

Call call_of(Primitive primitive, std::span<const Value> values) {
  Call call{primitive, {}};
  for (const Value& value : values) {
    Shape strides = row_major_strides(value.shape);
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (value.shape[axis] != 1) strides[axis] = value.strides[axis];
    }
    call.tensors.push_back({value.dtype, value.shape, strides});
  }
  return call;
}

}  // namespace

bool takes(Primitive primitive, std::span<const Value> values) {
  const int64_t least_stride = primitive == Primitive::kCopy ? 0 : 1;
  const Call call = call_of(primitive, values);
  const auto is_valid = [&](const Tensor& x) {
    return std::ranges::min(x.strides) >= least_stride;
  };
  return std::ranges::all_of(call.tensors, is_valid) && takes(call);
}

Value Composer::operator[](const Operand& operand) {
  const auto slot = static_cast<int>(&operand - operands_.data());
  const bool is_out = slot < 64 && (in_place_ >> slot & 1) != 0;
  return {this, operand.dtype, operand.shape, operand.strides, is_out ? out_ : slot};
}

Value Composer::extra(DType dtype, const Shape& shape, int64_t offset) {
  return {this, dtype, shape, dense_strides(shape), static_cast<int>(operands_.size()), offset};
}

Value Composer::temporary(DType dtype, const Shape& shape) {
  double bytes = size_of(dtype);
  for (int64_t length : shape) bytes *= static_cast<double>(length);
  if (bytes > kMostBytes) throw OutOfMemory(join({"it needs ", bytes, " bytes of workspace"}));
  temporaries_.push_back({room_for(static_cast<int64_t>(bytes))});
  return {this, dtype, shape, dense_strides(shape), ~static_cast<int>(temporaries_.size() - 1)};
}

Value Composer::constant(DType dtype, Scalar value) {
  Value& known = constants_[{dtype, std::bit_cast<uint64_t>(value.constant), value.index}];
  if (!known) {
    known = temporary(dtype, {});
    append(Primitive::kFill, std::array{known.unsqueezed(0)}, {value});
  }
  return known;
}

void Composer::append(Primitive primitive, std::span<const Value> values, const Scalars& scalars) {
  std::vector<Location> locations;
  for (const Value& value : values) {
    if (value.memory < 0) temporaries_[~value.memory].last_use = instructions_.size();
    locations.push_back({value.memory, value.offset});
  }
  instructions_.push_back({call_of(primitive, values), std::move(locations), scalars});
}

// Each takes the lowest gap that is free from its first use to its last.
int64_t Composer::place_temporaries() {
  std::map<int64_t, const Temporary*> live;
  int64_t most = 0;
  for (size_t now = 0; now < instructions_.size(); ++now) {
    std::erase_if(live, [now](const auto& entry) { return entry.second->last_use < now; });
    for (Location& location : instructions_[now].locations) {
      if (location.slot >= 0) continue;
      Temporary& temporary = temporaries_[~location.slot];
      if (temporary.offset < 0) {
        temporary.offset = 0;
        for (const auto& [begin, other] : live) {
          if (temporary.offset + temporary.bytes <= begin) break;
          temporary.offset = begin + other->bytes;
        }
        live.emplace(temporary.offset, &temporary);
        most = greater(most, temporary.offset + temporary.bytes);
      }
      location = {Location::kWorkspace, temporary.offset + location.offset};
    }
  }
  return most;
}

std::unique_ptr<Program> Composer::finish() {
  const int64_t bytes = place_temporaries();
  return std::make_unique<Program>(std::move(instructions_), bytes);
}

}  // namespace hotops::library
