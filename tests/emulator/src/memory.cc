#include <cstring>
#include <vector>

#include "capture.h"
#include "execution.h"
#include "heap.h"
#include "state.h"
#include "streams.h"

namespace emulator {
namespace {

heap::Allocation* reserve(int device, size_t bytes) {
  return is_due(Failure::kAllocation) ? nullptr : heap::reserve(device, bytes);
}

heap::Allocation* starting_at(void* address) {
  heap::Allocation* allocation = heap::find(address, 0);
  return allocation && allocation->data == address ? allocation : nullptr;
}

// For work in a stream, which may find that the allocation has gone.
heap::Allocation& still_at(void* address) {
  heap::Allocation* allocation = starting_at(address);
  if (allocation == nullptr) fault(Status::kIllegalAddress, "memory was freed ahead of its stream");
  return *allocation;
}

void copy_now(void* to, const void* from, size_t bytes) {
  for (const void* address : {static_cast<const void*>(to), from}) {
    if (heap::is_device_address(address)) heap::open(address, heap::kAnyDevice);
  }
  std::memcpy(to, from, bytes);
  // The next kernel must not inherit access to another device.
  Execution::close_memory();
}

bool is_valid_copy(const char* to, const char* from, size_t bytes, CopyKind kind) {
  const bool to_device = heap::is_device_address(to), from_device = heap::is_device_address(from);
  const auto actual = static_cast<CopyKind>(2 * from_device + to_device);
  return (kind == actual || kind == CopyKind::kInferred) && to != nullptr && from != nullptr &&
         (!to_device || heap::find(to, bytes)) && (!from_device || heap::find(from, bytes)) &&
         (to + bytes <= from || from + bytes <= to);
}

}  // namespace

Status allocate(void** address, size_t bytes) {
  return api_call([&] {
    *address = nullptr;
    if (const Status status = refuse_unsafe_call(); failed(status) || bytes == 0) return status;
    heap::Allocation* allocation = reserve(current_device(), bytes);
    if (allocation == nullptr) return Status::kOutOfMemory;
    heap::renew(*allocation);
    heap::close_all();
    *address = allocation->data;
    return Status::kSuccess;
  });
}

Status release(void* address) {
  return api_call([&] {
    if (const Status status = refuse_unsafe_call(); failed(status) || !address) return status;
    const heap::Allocation* allocation = starting_at(address);
    if (allocation == nullptr) return Status::kInvalidValue;
    // Like CUDA's, it waits for the device unless the memory came from a stream.
    const Status status = allocation->made_in_stream ? Status::kSuccess : drain(allocation->device);
    if (heap::Allocation* remaining = starting_at(address)) heap::remove(*remaining);
    return status;
  });
}

Status release_at_once(void* address) {
  return api_call([&] {
    if (const Status status = refuse_unsafe_call(); failed(status) || !address) return status;
    heap::Allocation* allocation = starting_at(address);
    if (allocation == nullptr) return Status::kInvalidValue;
    heap::remove(*allocation);
    return Status::kSuccess;
  });
}

Status allocate_in_stream(void** address, size_t bytes, void* handle) {
  return api_call([&] {
    *address = nullptr;
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    Status status = stream->capture ? Status::kSuccess : refuse_unsafe_call();
    if (failed(status) || bytes == 0) return status;
    heap::Allocation* allocation = reserve(stream->device, bytes);
    if (allocation == nullptr) return Status::kOutOfMemory;
    status = push(*stream, [data = allocation->data] {
      if (still_at(data).live) fault(Status::kInvalidValue, "a graph did not free its allocation");
      heap::renew(still_at(data));
    });
    if (failed(status)) {
      heap::remove(*allocation);
      return status;
    }
    *address = allocation->data;
    allocation->made_in_stream = true;
    if (stream->capture) {
      allocation->graph = stream->capture->graph.get();
      stream->capture->graph->allocations.push_back(*address);
    }
    return status;
  });
}

Status release_in_stream(void* address, void* handle) {
  return api_call([&] {
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    const Status status = stream->capture ? Status::kSuccess : refuse_unsafe_call();
    if (failed(status) || address == nullptr) return status;
    const heap::Allocation* allocation = starting_at(address);
    if (allocation == nullptr) return Status::kInvalidValue;
    if (stream->capture && allocation->graph == nullptr) return Status::kInvalidValue;
    return push(*stream, [address] {
      Execution::close_memory();
      heap::Allocation& freed = still_at(address);
      freed.live = false;
      if (freed.graph == nullptr) heap::remove(freed);
    });
  });
}

Status copy(void* to, const void* from, size_t bytes, CopyKind kind, void* handle) {
  return api_call([&] {
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    if (bytes == 0) return Status::kSuccess;
    const auto* source = static_cast<const char*>(from);
    if (!is_valid_copy(static_cast<char*>(to), source, bytes, kind)) return Status::kInvalidValue;
    state().counters[stream->device].copies += 1;
    if (heap::is_device_address(from) || stream->capture) {
      return push(*stream, [=] { copy_now(to, from, bytes); });
    }
    // Pageable memory is staged before the call returns; a graph keeps only its address.
    return push(*stream, [to, staged = std::vector(source, source + bytes)] {
      copy_now(to, staged.data(), staged.size());
    });
  });
}

Status set_bytes(void* to, int value, size_t bytes, void* handle) {
  return api_call([&] {
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    if (bytes == 0) return Status::kSuccess;
    if (heap::find(to, bytes) == nullptr) return Status::kInvalidValue;
    return push(*stream, [=] { std::memset(to, value, bytes); });
  });
}

bool is_device_range(const void* address, size_t bytes) {
  const std::lock_guard lock(state().mutex);
  const heap::Allocation* allocation = heap::find(address, bytes);
  return allocation != nullptr && allocation->device == current_device();
}

}  // namespace emulator
