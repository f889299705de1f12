#pragma once

// The part of Cambricon's runtime that hotops calls. Only the names and signatures are the
// vendor's.

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

enum cnrtRet_t : int {
  cnrtSuccess = 0,
  cnrtErrorNotReady = 1,
  cnrtErrorArgsInvalid = 100006,
  cnrtErrorNotSupport = 100050,
  cnrtErrorNoMem = 100100,
  cnrtErrorCndrvFuncCall = 632015,
};

enum cnrtMemTransDir_t { cnrtMemcpyHostToDev, cnrtMemcpyDevToDev, cnrtMemcpyDevToHost };

enum cnrtQueueCaptureMode {
  cnrtQueueCaptureModeGlobal,
  cnrtQueueCaptureModeThreadLocal,
  cnrtQueueCaptureModeRelaxed,
};

enum cnrtQueueCaptureStatus {
  cnrtQueueCaptureStatusNone,
  cnrtQueueCaptureStatusActive,
  cnrtQueueCaptureStatusInvalidated,
};

enum { CNRT_NOTIFIER_DISABLE_TIMING_ALL = 4 };
enum { cnrtTaskTopoUserObjectMove = 1 };

using cnrtQueue_t = struct cnrtQueue*;
using cnrtNotifier_t = struct cnrtNotifier*;
using cnrtTaskTopo_t = struct cnrtTaskTopo*;
using cnrtTaskTopoNode_t = struct cnrtTaskTopoNode*;
using cnrtTaskTopoEntity_t = struct cnrtTaskTopoEntity*;
using cnrtUserObject_t = struct cnrtUserObject*;

#define cnrtQueuePerThread ((cnrtQueue_t)1)

cnrtRet_t cnrtGetLastError();
const char* cnrtGetErrorStr(cnrtRet_t error);

cnrtRet_t cnrtGetDeviceCount(unsigned* count);
cnrtRet_t cnrtGetDevice(int* device);
cnrtRet_t cnrtSetDevice(int device);
cnrtRet_t cnrtSyncDevice();

cnrtRet_t cnrtMalloc(void** address, size_t bytes);
cnrtRet_t cnrtFree(void* address);
cnrtRet_t cnrtMemcpyAsync_V2(void* to, void* from, size_t bytes, cnrtQueue_t queue,
                             cnrtMemTransDir_t direction);

cnrtRet_t cnrtQueueCreate(cnrtQueue_t* queue);
cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue);
cnrtRet_t cnrtQueueSync(cnrtQueue_t queue);

cnrtRet_t cnrtNotifierCreateWithFlags(cnrtNotifier_t* notifier, unsigned flags);
cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier);
cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue);
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier);
cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned flags);

cnrtRet_t cnrtThreadExchangeQueueCaptureMode(cnrtQueueCaptureMode* mode);
cnrtRet_t cnrtQueueIsCapturing(cnrtQueue_t queue, cnrtQueueCaptureStatus* status);
cnrtRet_t cnrtQueueGetCaptureInfo(cnrtQueue_t queue, cnrtQueueCaptureStatus* status, uint64_t* id,
                                  cnrtTaskTopo_t* tasks, const cnrtTaskTopoNode_t** dependencies,
                                  size_t* count);
cnrtRet_t cnrtUserObjectCreate(cnrtUserObject_t* object, void* data, void (*destroy)(void*),
                               unsigned references, unsigned flags);
cnrtRet_t cnrtTaskTopoAcquireUserObject(cnrtTaskTopo_t tasks, cnrtUserObject_t object,
                                        unsigned count, unsigned flags);
cnrtRet_t cnrtQueueBeginCapture(cnrtQueue_t queue, cnrtQueueCaptureMode mode);
cnrtRet_t cnrtQueueEndCapture(cnrtQueue_t queue, cnrtTaskTopo_t* tasks);
cnrtRet_t cnrtTaskTopoInstantiate(cnrtTaskTopoEntity_t* entity, cnrtTaskTopo_t tasks,
                                  cnrtTaskTopoNode_t* failed, char* log, size_t log_bytes);
cnrtRet_t cnrtTaskTopoDestroy(cnrtTaskTopo_t tasks);
cnrtRet_t cnrtTaskTopoEntityInvoke(cnrtTaskTopoEntity_t entity, cnrtQueue_t queue);
cnrtRet_t cnrtTaskTopoEntityDestroy(cnrtTaskTopoEntity_t entity);

}  // extern "C"
#pragma GCC visibility pop
