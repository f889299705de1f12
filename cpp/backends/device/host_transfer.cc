#include "backends/device/host_transfer.h"

#include <algorithm>
#include <numeric>

#include "backends/device/runtime.h"
#include "backends/device/strides.h"
#include "backends/device/workspace.h"
#include "core/backend.h"
#include "core/host_memory.h"

namespace hotops::device {
namespace {

int64_t span_bytes(const Operand& tensor) { return tensor.extent.end - tensor.extent.begin; }

// In the order of `other`, so that the device may have nothing left to do.
Operand without_gaps(Operand tensor, const Operand& other) {
  const Shape model = element_strides(other, tensor.rank());
  int order[kMaxRank];
  std::iota(order, order + kMaxRank, 0);
  const std::span axes(order, tensor.rank());
  std::ranges::reverse(axes);
  std::ranges::stable_sort(axes, {}, [&](int axis) { return magnitude(model[axis]); });
  int64_t stride = 1;
  for (int axis : axes) {
    tensor.strides[axis] = tensor.shape[axis] == 1 ? 0 : stride;
    stride *= tensor.shape[axis];
  }
  tensor.extent = {0, stride * size_of(tensor.dtype)};
  return tensor;
}

}  // namespace

HostTransfer::HostTransfer(const Operand& to, const Operand& from)
    : is_upload_(from.device == kHost),
      host_(is_upload_ ? without_repeats(from) : to),
      repacks_(span_bytes(host_) > host_.shape.count() * size_of(host_.dtype)),
      image_(repacks_ ? without_gaps(host_, is_upload_ ? to : from) : host_) {
  image_.alignment = static_cast<uint8_t>(alignment_after(kFullyAligned, image_.extent.begin));
  const Operand& device = is_upload_ ? to : from;
  if (device.dtype == image_.dtype &&
      element_strides(device, to.rank()) == element_strides(image_, to.rank())) {
    return;
  }
  on_device_ = is_upload_ ? Transfer(to, image_) : Transfer(image_, from);
}

void HostTransfer::run(void* to, const void* from, bool non_blocking, void* stream) const {
  // The host's buffer must outlive the copy, and a download is unpacked from it afterwards.
  const bool waits = !non_blocking || repacks_;
  if (waits && is_capturing(stream)) {
    if (repacks_) {
      fail(ErrorKind::kValue, host_.name, " is on the host with strides ", host_.strides,
           ", expected no gaps while the stream is capturing a graph");
    }
    fail(ErrorKind::kValue,
         "'non_blocking' is false, expected true while the stream is capturing a graph");
  }
  const int64_t bytes = span_bytes(image_), lowest = image_.extent.begin;
  const HostBuffer packed = repacks_ ? allocate_host(bytes) : nullptr;
  const Workspace workspace(on_device_ ? bytes : 0, stream);
  const std::byte* source = static_cast<const std::byte*>(from);
  std::byte* target = static_cast<std::byte*>(to);

  if (is_upload_) {
    if (repacks_) find_backend(kHost)->copy(image_, packed.get(), host_, from, nullptr);
    copy_bytes(on_device_ ? workspace.data() : target + lowest,
               repacks_ ? packed.get() : source + lowest, bytes, Direction::kToDevice, stream);
    // Before the launch, whose failure would free the buffer.
    if (repacks_) wait_for(stream);
    if (on_device_) on_device_->run(to, workspace.data() - lowest, stream);
    if (!non_blocking) wait_for(stream);
  } else {
    if (on_device_) on_device_->run(workspace.data() - lowest, from, stream);
    copy_bytes(repacks_ ? packed.get() : target + lowest,
               on_device_ ? workspace.data() : source + lowest, bytes, Direction::kToHost, stream);
    if (waits) wait_for(stream);
    if (repacks_) find_backend(kHost)->copy(host_, to, image_, packed.get(), nullptr);
  }
}

}  // namespace hotops::device
