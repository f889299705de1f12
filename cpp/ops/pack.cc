#include "ops/pack.h"

#include "core/backend.h"
#include "core/dlpack_view.h"
#include "core/overlap.h"
#include "core/weight_memory.h"
#include "ops/checks.h"

namespace hotops {
namespace {

PackedAs checked_contents(const Operand& weight, std::optional<std::string_view> format) {
  if (weight.is_packed()) refuse_packed(weight.name);
  if (weight.rank() != 2 && weight.rank() != 3) ops::refuse_shape(weight, "rank 2 or 3");
  if (format && format != "float") {
    const ops::BlockFormat known = ops::block_format(*format);
    ops::unpacked_length(weight, *format);
    return ops::packed_as(known);
  }
  if (!is_float(weight.dtype))
    ops::refuse_dtype(weight, "a float of 16 to 64 bits, or uint8 with a 'format'");
  return PackedAs::kFloats;
}

// Both directions wait for the stream, so that the source may go and any stream may use the result.
const Backend& backend_to_wait_on(const Operand& weight, void* stream) {
  const Backend& backend = backend_for(weight.device, weight.name);
  if (stream != nullptr && !backend.has_streams()) {
    fail(ErrorKind::kValue, "'stream' is ", reinterpret_cast<intptr_t>(stream),
         ", expected None or 0 on the ", backend.name(), " back end");
  }
  if (backend.is_capturing(weight.device, stream)) {
    fail(ErrorKind::kRuntime, "the stream is capturing, expected one that can be waited for");
  }
  return backend;
}

}  // namespace

PackedWeight ops::pack(const Operand& weight, const void* data,
                       std::optional<std::string_view> format, void* stream) {
  Operand packed({"weight"}, Layout{});
  packed.packing = checked_contents(weight, format);
  packed.device = weight.device;
  packed.describe_new(weight.dtype, weight.shape);
  const Backend& backend = backend_to_wait_on(weight, stream);
  const int64_t bytes = packed.empty() ? 0 : backend.packed_bytes(packed);
  const auto memory =
      packed.device == kHost ? allocate_weight(bytes) : backend.allocate(packed.device, bytes);
  const auto contents = std::make_shared<const PackedWeight::Contents>(
      PackedWeight::Contents{packed.layout(), memory, bytes});
  if (!packed.empty()) backend.pack(packed, contents->memory.get(), weight, data, stream);
  backend.wait_for(packed.device, stream);
  return PackedWeight(contents);
}

void ops::unpack(const PackedWeight& weight, const Operand& out, void* data, void* stream) {
  const Operand packed({"self"}, weight.contents().layout);
  expect_dtype(out, packed.dtype);
  expect_shape(out, packed.shape);
  if (out.device != packed.device) {
    fail(ErrorKind::kValue, out.name, " is on ", out.device, ", expected ", packed.device);
  }
  expect_distinct_elements(out);
  const Backend& backend = backend_to_wait_on(packed, stream);
  if (out.empty()) return;
  const void* const from = weight.contents().memory.get();
  if (out.strides == packed.strides && out.alignment == kFullyAligned) {
    backend.unpack(packed, from, data, stream);
  } else {
    const auto dense = backend.lend_workspace(packed.device, packed.extent.end, stream);
    backend.unpack(packed, from, dense.get(), stream);
    backend.copy(out, data, packed, dense.get(), stream);
  }
  backend.wait_for(packed.device, stream);
}

PackedWeight pack(const DLTensor& weight, std::string_view format, void* stream) {
  return named("pack", [&] {
    Layout layout;
    const void* data = read_dlpack(weight, {"weight"}, layout);
    return ops::pack({{"weight"}, layout}, data,
                     format.empty() ? std::nullopt : std::optional(format), stream);
  });
}

void PackedWeight::unpack(const DLTensor& out, void* stream) const {
  named("unpack", [&] {
    Layout layout;
    void* data = read_dlpack(out, {"out"}, layout);
    ops::unpack(*this, {{"out"}, layout}, data, stream);
  });
}

std::span<const int64_t> PackedWeight::shape() const {
  return {contents_->layout.shape, static_cast<size_t>(contents_->layout.rank())};
}

DLDataType PackedWeight::dtype() const { return to_dlpack(contents_->layout.dtype()); }

DLDevice PackedWeight::device() const {
  const Device own = contents_->layout.device();
  return {static_cast<DLDeviceType>(own.type), own.id};
}

std::string_view PackedWeight::format() const {
  const auto known = ops::format_of(contents_->layout.packing());
  return known ? ops::kBlockFormatNames[static_cast<int>(*known)] : "";
}

int64_t PackedWeight::nbytes() const { return contents_->bytes; }

}  // namespace hotops
