#include <map>
#include <memory>

#include "capture.h"
#include "state.h"
#include "streams.h"

namespace emulator {
namespace {

// Once recorded, it marks either queued work or nodes of a capture.
struct Event {
  int device;
  Mark mark = {};
  std::shared_ptr<Capture> capture = {};
  std::set<size_t> nodes = {};
};

using Events = std::map<void*, std::unique_ptr<Event>>;

Event* find_event(void* handle) {
  return forever<Events>().contains(handle) ? static_cast<Event*>(handle) : nullptr;
}

// The stream joins the capture that the event was recorded in.
Status join(Stream& stream, const Event& event) {
  Capture& capture = *event.capture;
  if (!capture.graph) return Status::kInvalidValue;
  if (stream.is_legacy) return capture.refuse(Status::kCaptureImplicit);
  if (stream.capture && stream.capture != event.capture) {
    return stream.capture->refuse(capture.refuse(Status::kCaptureMerge));
  }
  stream.capture = event.capture;
  capture.seen[&stream].insert(event.nodes.begin(), event.nodes.end());
  return Status::kSuccess;
}

}  // namespace

Status create_event(void** handle) {
  return api_call([&] {
    auto event = std::make_unique<Event>(Event{current_device()});
    state().counters[event->device].live_events += 1;
    *handle = event.get();
    forever<Events>()[*handle] = std::move(event);
    return Status::kSuccess;
  });
}

Status destroy_event(void* handle) {
  return api_call([&] {
    const Event* event = find_event(handle);
    if (event == nullptr) return Status::kInvalidHandle;
    state().counters[event->device].live_events -= 1;
    forever<Events>().erase(handle);
    return Status::kSuccess;
  });
}

Status record_event(void* event_handle, void* handle) {
  return api_call([&] {
    Event* event = find_event(event_handle);
    Stream* stream = find_stream(handle);
    if (!event || !stream || event->device != stream->device) return Status::kInvalidHandle;
    if (const auto& capture = stream->capture) {
      *event = {event->device, {}, capture, capture->seen[stream]};
      return capture->is_valid ? Status::kSuccess : Status::kCaptureInvalidated;
    }
    const Status status = push(*stream, {});
    if (!failed(status)) *event = {event->device, stream->end()};
    return status;
  });
}

Status query_event(void* handle) {
  return api_call([&] {
    const Event* event = find_event(handle);
    if (event == nullptr) return Status::kInvalidHandle;
    if (event->capture) return event->capture->refuse();
    if (const Status status = refuse_unsafe_call(); failed(status)) return status;
    const Mark& mark = event->mark;
    return mark.stream && mark.stream->done < mark.count ? Status::kNotReady : Status::kSuccess;
  });
}

Status wait_for_event(void* handle, void* event_handle) {
  return api_call([&] {
    const Event* event = find_event(event_handle);
    Stream* stream = find_stream(handle);
    if (!event || !stream) return Status::kInvalidHandle;
    if (event->capture) return join(*stream, *event);
    if (!event->mark.stream) return Status::kSuccess;
    if (stream->capture) return stream->capture->refuse(Status::kCaptureIsolation);
    return push(*stream, {}, event->mark);
  });
}

}  // namespace emulator
