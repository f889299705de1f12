#include "streams.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "capture.h"
#include "execution.h"
#include "state.h"

namespace emulator {
namespace {

constexpr uintptr_t kLegacyHandle = 1, kPerThreadHandle = 2, kHandleStep = 0x1000;

using DeviceStreams = std::array<std::shared_ptr<Stream>, kDevices>;

struct Streams {
  std::vector<std::shared_ptr<Stream>> all;
  std::map<uintptr_t, std::shared_ptr<Stream>> by_handle;
  DeviceStreams legacy;
  unsigned long long last_id;
};

std::shared_ptr<Stream> make_stream(int device) {
  Streams& streams = forever<Streams>();
  std::erase_if(streams.all,
                [](const auto& old) { return old.use_count() == 1 && old->queue.empty(); });
  const auto stream = std::make_shared<Stream>();
  stream->device = device;
  stream->id = ++streams.last_id;
  return streams.all.emplace_back(stream);
}

Stream* legacy_stream(int device) {
  auto& stream = forever<Streams>().legacy[device];
  if (!stream) (stream = make_stream(device))->is_legacy = true;
  return stream.get();
}

Stream* per_thread_stream(int device) {
  // Not owned by the thread, whose other destructors may still use it.
  thread_local DeviceStreams* const streams = new DeviceStreams;
  auto& stream = (*streams)[device];
  if (!stream) stream = make_stream(device);
  return stream.get();
}

// Runs no more than the mark needs, so that work which nothing waits for stays undone.
void run_to(const Mark& mark, Execution& execution) {
  Stream& stream = *mark.stream;
  while (stream.done < mark.count) {
    const Stream::Item& item = stream.queue.front();
    for (const Mark& earlier : item.after) run_to(earlier, execution);
    if (item.work) execution.run(stream.device, item.work);
    stream.queue.pop_front();
    stream.done += 1;
  }
}

Status finish_wait(int device) {
  state().counters[device].waits += 1;
  return std::exchange(state().faults[device], Status::kSuccess);
}

}  // namespace

Stream* find_stream(void* handle) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  if (number <= kLegacyHandle) return legacy_stream(current_device());
  if (number == kPerThreadHandle) return per_thread_stream(current_device());
  const auto& by_handle = forever<Streams>().by_handle;
  const auto found = by_handle.find(number);
  return found == by_handle.end() ? nullptr : found->second.get();
}

const std::vector<std::shared_ptr<Stream>>& all_streams() { return forever<Streams>().all; }

Status push(Stream& stream, std::function<void()> work, Mark after) {
  if (stream.capture) return stream.capture->add(stream, std::move(work));
  if (const Status status = refuse_legacy_in_capture(stream); failed(status)) return status;
  Stream::Item item = {{}, std::move(work)};
  if (after.stream) item.after.push_back(std::move(after));
  for (const auto& other : all_streams()) {
    const bool takes_turns = other->device == stream.device && other->is_blocking &&
                             stream.is_blocking && other->is_legacy != stream.is_legacy;
    if (takes_turns && !other->queue.empty()) item.after.push_back(other->end());
  }
  stream.queue.push_back(std::move(item));
  return Status::kSuccess;
}

Status push_launch(void* handle, std::function<void()> work) {
  Stream* stream = find_stream(handle);
  if (stream == nullptr || stream->device != current_device()) return Status::kInvalidHandle;
  if (is_due(Failure::kLaunch)) return Status::kOutOfResources;
  if (const Status status = push(*stream, std::move(work)); failed(status)) return status;
  stream->launches += 1;
  state().counters[stream->device].launches += 1;
  return Status::kSuccess;
}

Status enqueue(void* stream, std::function<void()> work) {
  return api_call([&] { return push_launch(stream, std::move(work)); });
}

Status drain(int device) {
  // The newest stream goes first, since a consumer is usually newer than its producer.
  for (auto stream = all_streams().rbegin(); stream != all_streams().rend(); ++stream) {
    if ((*stream)->device != device || (*stream)->queue.empty()) continue;
    Execution execution;
    run_to((*stream)->end(), execution);
  }
  return finish_wait(device);
}

Status synchronize_device() {
  return api_call([] {
    for (const auto& stream : all_streams()) {
      if (stream->device == current_device() && stream->capture) return stream->capture->refuse();
    }
    const Status status = refuse_unsafe_call();
    return failed(status) ? status : drain(current_device());
  });
}

Status synchronize_stream(void* handle) {
  return api_call([&] {
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    if (stream->capture) return stream->capture->refuse();
    if (const Status status = push(*stream, {}); failed(status)) return status;
    if (const Status status = refuse_unsafe_call(); failed(status)) return status;
    {
      Execution execution;
      run_to(stream->end(), execution);
    }
    return finish_wait(stream->device);
  });
}

Status create_stream(void** handle, bool blocking) {
  return api_call([&] {
    // As with a real allocator, a new stream may get the handle of a destroyed one.
    auto& by_handle = forever<Streams>().by_handle;
    uintptr_t number = kHandleStep;
    while (by_handle.contains(number)) number += kHandleStep;
    (by_handle[number] = make_stream(current_device()))->is_blocking = blocking;
    *handle = reinterpret_cast<void*>(number);
    return Status::kSuccess;
  });
}

Status destroy_stream(void* handle) {
  return api_call([&] {
    const bool found = forever<Streams>().by_handle.erase(reinterpret_cast<uintptr_t>(handle));
    return found ? Status::kSuccess : Status::kInvalidHandle;
  });
}

Status stream_id(void* handle, unsigned long long* id) {
  return api_call([&] {
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    if (stream->capture) return stream->capture->refuse();
    *id = stream->id;
    return Status::kSuccess;
  });
}

}  // namespace emulator
