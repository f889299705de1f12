#include <cnrt.h>

#include <cstdint>

#include "emulator/graph_objects.h"
#include "emulator/objects.h"
#include "emulator/work.h"
#include "queues.h"

using namespace emulator;
using cambricon::stream_of;

namespace {

// Those that hotops tells apart have the vendor's names, and the rest keep the emulator's numbers.
cnrtRet_t result_of(Status status) {
  if (status == Status::kNotReady) return cnrtErrorNotReady;
  if (status == Status::kInvalidValue) return cnrtErrorArgsInvalid;
  return status == Status::kOutOfMemory ? cnrtErrorNoMem : static_cast<cnrtRet_t>(status);
}

struct Graph {
  ~Graph() { destroy_graph(handle); }
  void* handle;
};

// Only the second can run, and it outlives the first.
struct TaskTopo : library::Object {
  std::shared_ptr<Graph> graph;
};
struct Entity : library::Object {
  std::shared_ptr<Graph> graph;
};

template <class Holder, class Handle>
cnrtRet_t hold(Handle* handle, std::shared_ptr<Graph> graph) {
  const auto holder = std::make_shared<Holder>();
  holder->graph = std::move(graph);
  *handle = static_cast<Handle>(library::adopt(holder));
  return cnrtSuccess;
}

}  // namespace

void* cambricon::stream_of(cnrtQueue_t queue) {
  const auto number = reinterpret_cast<uintptr_t>(queue);
  return reinterpret_cast<void*>(number == 1 || number == 2 ? 3 - number : number);
}

cnrtRet_t cnrtGetLastError() { return result_of(take_last_error()); }

const char* cnrtGetErrorStr(cnrtRet_t error) {
  return describe(error == cnrtErrorNotReady      ? Status::kNotReady
                  : error == cnrtErrorArgsInvalid ? Status::kInvalidValue
                  : error == cnrtErrorNoMem       ? Status::kOutOfMemory
                  : error == cnrtErrorNotSupport  ? Status::kNotSupported
                                                  : static_cast<Status>(error));
}

cnrtRet_t cnrtGetDeviceCount(unsigned* count) {
  *count = kDevices;
  return cnrtSuccess;
}

cnrtRet_t cnrtGetDevice(int* device) {
  *device = current_device();
  return cnrtSuccess;
}

cnrtRet_t cnrtSetDevice(int device) { return result_of(set_device(device)); }
cnrtRet_t cnrtSyncDevice() { return result_of(synchronize_device()); }

cnrtRet_t cnrtMalloc(void** address, size_t bytes) {
  return bytes == 0 ? cnrtErrorArgsInvalid : result_of(allocate(address, bytes));
}

cnrtRet_t cnrtFree(void* address) { return result_of(release_at_once(address)); }

cnrtRet_t cnrtMemcpyAsync_V2(void* to, void* from, size_t bytes, cnrtQueue_t queue,
                             cnrtMemTransDir_t direction) {
  const CopyKind kind = direction == cnrtMemcpyHostToDev   ? CopyKind::kHostToDevice
                        : direction == cnrtMemcpyDevToHost ? CopyKind::kDeviceToHost
                                                           : CopyKind::kDeviceToDevice;
  return result_of(copy(to, from, bytes, kind, stream_of(queue)));
}

cnrtRet_t cnrtQueueCreate(cnrtQueue_t* queue) {
  void* made = nullptr;
  const Status status = create_stream(&made, false);
  *queue = static_cast<cnrtQueue_t>(made);
  return result_of(status);
}

cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue) { return result_of(destroy_stream(queue)); }
cnrtRet_t cnrtQueueSync(cnrtQueue_t queue) {
  return result_of(synchronize_stream(stream_of(queue)));
}

cnrtRet_t cnrtNotifierCreateWithFlags(cnrtNotifier_t* notifier, unsigned) {
  void* made = nullptr;
  const Status status = create_event(&made);
  *notifier = static_cast<cnrtNotifier_t>(made);
  return result_of(status);
}

cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier) {
  return result_of(destroy_event(notifier));
}
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier) { return result_of(query_event(notifier)); }

cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue) {
  return result_of(record_event(notifier, stream_of(queue)));
}

cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned) {
  return result_of(wait_for_event(stream_of(queue), notifier));
}

cnrtRet_t cnrtThreadExchangeQueueCaptureMode(cnrtQueueCaptureMode* mode) {
  *mode = static_cast<cnrtQueueCaptureMode>(exchange_capture_mode(static_cast<CaptureMode>(*mode)));
  return cnrtSuccess;
}

cnrtRet_t cnrtQueueIsCapturing(cnrtQueue_t queue, cnrtQueueCaptureStatus* status) {
  CaptureStatus found{};
  const Status result = capture_status(stream_of(queue), &found);
  *status = static_cast<cnrtQueueCaptureStatus>(found);
  return result_of(result);
}

cnrtRet_t cnrtQueueGetCaptureInfo(cnrtQueue_t queue, cnrtQueueCaptureStatus* status, uint64_t* id,
                                  cnrtTaskTopo_t* tasks, const cnrtTaskTopoNode_t**, size_t*) {
  CaptureStatus found{};
  void* graph = nullptr;
  const Status result = describe_capture(stream_of(queue), &found, id, &graph);
  *status = static_cast<cnrtQueueCaptureStatus>(found);
  *tasks = static_cast<cnrtTaskTopo_t>(graph);
  return result_of(result);
}

cnrtRet_t cnrtUserObjectCreate(cnrtUserObject_t* object, void* data, void (*destroy)(void*),
                               unsigned references, unsigned flags) {
  if (references != 1 || flags != 1) return cnrtErrorArgsInvalid;
  *object = reinterpret_cast<cnrtUserObject_t>(new UserObject{destroy, data});
  return cnrtSuccess;
}

cnrtRet_t cnrtTaskTopoAcquireUserObject(cnrtTaskTopo_t tasks, cnrtUserObject_t object,
                                        unsigned count, unsigned flags) {
  return result_of(move_to_graph(tasks, reinterpret_cast<UserObject*>(object), count, flags));
}

cnrtRet_t cnrtQueueBeginCapture(cnrtQueue_t queue, cnrtQueueCaptureMode mode) {
  if (mode == cnrtQueueCaptureModeThreadLocal) return cnrtErrorNotSupport;
  return result_of(begin_capture(stream_of(queue), static_cast<CaptureMode>(mode)));
}

cnrtRet_t cnrtQueueEndCapture(cnrtQueue_t queue, cnrtTaskTopo_t* tasks) {
  void* graph = nullptr;
  const Status status = end_capture(stream_of(queue), &graph);
  if (status != Status::kSuccess) return result_of(status);
  return hold<TaskTopo>(tasks, std::shared_ptr<Graph>(new Graph{graph}));
}

cnrtRet_t cnrtTaskTopoInstantiate(cnrtTaskTopoEntity_t* entity, cnrtTaskTopo_t tasks,
                                  cnrtTaskTopoNode_t*, char*, size_t) {
  const auto found = library::find<TaskTopo>(tasks);
  return found ? hold<Entity>(entity, found->graph) : cnrtErrorArgsInvalid;
}

cnrtRet_t cnrtTaskTopoDestroy(cnrtTaskTopo_t tasks) {
  return library::destroy<TaskTopo>(tasks) ? cnrtSuccess : cnrtErrorArgsInvalid;
}

cnrtRet_t cnrtTaskTopoEntityInvoke(cnrtTaskTopoEntity_t entity, cnrtQueue_t queue) {
  const auto found = library::find<Entity>(entity);
  if (!found) return cnrtErrorArgsInvalid;
  return result_of(launch_graph(found->graph->handle, stream_of(queue)));
}

cnrtRet_t cnrtTaskTopoEntityDestroy(cnrtTaskTopoEntity_t entity) {
  return library::destroy<Entity>(entity) ? cnrtSuccess : cnrtErrorArgsInvalid;
}
