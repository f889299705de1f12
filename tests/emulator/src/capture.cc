#include "capture.h"

#include <utility>

#include "heap.h"
#include "state.h"

namespace emulator {
namespace {

thread_local CaptureMode mode_of_thread = CaptureMode::kGlobal;

using Graphs = std::map<void*, std::shared_ptr<Graph>>;

Capture* capture_that_blocks(const Stream& stream) {
  if (!stream.is_legacy) return nullptr;
  for (const auto& other : all_streams()) {
    if (other->capture && other->is_blocking && other->device == stream.device) {
      return other->capture.get();
    }
  }
  return nullptr;
}

}  // namespace

Graph::~Graph() {
  for (const UserObject& object : objects) object.destroy(object.data);
  for (void* address : allocations) {
    if (heap::Allocation* allocation = heap::find(address, 0)) heap::remove(*allocation);
  }
}

Status Capture::add(const Stream& stream, std::function<void()> work) {
  if (!is_valid) return Status::kCaptureInvalidated;
  seen[&stream].insert(graph->nodes.size());
  graph->nodes.push_back(std::move(work));
  return Status::kSuccess;
}

Status Capture::refuse(Status status) {
  is_valid = false;
  return status;
}

Status refuse_unsafe_call() {
  Status status = Status::kSuccess;
  if (mode_of_thread == CaptureMode::kRelaxed) return status;
  for (const auto& stream : all_streams()) {
    Capture* capture = stream->capture.get();
    if (capture == nullptr || capture->mode == CaptureMode::kRelaxed) continue;
    const bool both_global =
        capture->mode == CaptureMode::kGlobal && mode_of_thread == capture->mode;
    if (both_global || capture->thread == std::this_thread::get_id()) status = capture->refuse();
  }
  return status;
}

Status refuse_legacy_in_capture(const Stream& stream) {
  Capture* capture = capture_that_blocks(stream);
  return capture ? capture->refuse(Status::kCaptureImplicit) : Status::kSuccess;
}

CaptureMode exchange_capture_mode(CaptureMode mode) { return std::exchange(mode_of_thread, mode); }

Status capture_status(void* handle, CaptureStatus* status) {
  return api_call([&] {
    const Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    if (capture_that_blocks(*stream)) return Status::kCaptureImplicit;
    *status = !stream->capture            ? CaptureStatus::kNone
              : stream->capture->is_valid ? CaptureStatus::kActive
                                          : CaptureStatus::kInvalidated;
    return Status::kSuccess;
  });
}

Status describe_capture(void* handle, CaptureStatus* status, uint64_t* id, void** graph) {
  const Status result = capture_status(handle, status);
  if (failed(result) || *status != CaptureStatus::kActive) return result;
  return api_call([&] {
    const Capture& capture = *find_stream(handle)->capture;
    *id = capture.id;
    *graph = capture.graph.get();
    return Status::kSuccess;
  });
}

Status give_to_graph(void* graph, UserObject object) {
  return api_call([&] {
    for (const auto& stream : all_streams()) {
      if (!stream->capture || stream->capture->graph.get() != graph) continue;
      stream->capture->graph->objects.push_back(object);
      return Status::kSuccess;
    }
    return Status::kInvalidHandle;
  });
}

Status begin_capture(void* handle, CaptureMode mode) {
  return api_call([&] {
    Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    if (stream->is_legacy) return Status::kCaptureUnsupported;
    if (stream->capture) return Status::kIllegalState;
    static uint64_t last_id = 0;
    stream->capture = std::make_shared<Capture>(Capture{stream, mode, ++last_id});
    return Status::kSuccess;
  });
}

Status end_capture(void* handle, void** graph_handle) {
  return api_call([&] {
    const Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    const std::shared_ptr<Capture> capture = stream->capture;
    if (!capture) return Status::kIllegalState;
    if (capture->origin != stream) return capture->refuse(Status::kCaptureUnmatched);
    if (capture->mode != CaptureMode::kRelaxed && capture->thread != std::this_thread::get_id()) {
      return capture->refuse(Status::kCaptureWrongThread);
    }
    for (const auto& member : all_streams()) {
      if (member->capture == capture) member->capture = nullptr;
    }
    const std::shared_ptr<Graph> graph = std::move(capture->graph);
    if (!capture->is_valid) return Status::kCaptureInvalidated;
    if (capture->seen[stream].size() != graph->nodes.size()) return Status::kCaptureUnjoined;
    forever<Graphs>()[*graph_handle = graph.get()] = graph;
    return Status::kSuccess;
  });
}

Status share_graph(void** shared, void* graph_handle) {
  return api_call([&] {
    const auto found = forever<Graphs>().find(graph_handle);
    if (found == forever<Graphs>().end()) return Status::kInvalidHandle;
    *shared = static_cast<char*>(graph_handle) + 1;
    const bool is_first = forever<Graphs>().emplace(*shared, found->second).second;
    return is_first ? Status::kSuccess : Status::kInvalidValue;
  });
}

Status launch_graph(void* graph_handle, void* handle) {
  return api_call([&] {
    const auto found = forever<Graphs>().find(graph_handle);
    Stream* stream = find_stream(handle);
    if (stream == nullptr || found == forever<Graphs>().end()) return Status::kInvalidHandle;
    if (stream->capture) return stream->capture->refuse();
    return push(*stream, [graph = found->second] {
      for (const auto& node : graph->nodes) node();
    });
  });
}

Status destroy_graph(void* graph) {
  return api_call(
      [&] { return forever<Graphs>().erase(graph) ? Status::kSuccess : Status::kInvalidHandle; });
}

}  // namespace emulator
