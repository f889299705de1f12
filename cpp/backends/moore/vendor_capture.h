#pragma once

#include <musa_runtime_api.h>

// The headers declare more than a release's library may define.
#pragma weak musaUserObjectCreate
#pragma weak musaGraphRetainUserObject

namespace hotops::simt {

inline musaError_t describe_capture(musaStream_t stream, musaStreamCaptureStatus* status,
                                    unsigned long long* id, musaGraph_t* graph) {
  return musaStreamGetCaptureInfo_v2(stream, status, id, graph, nullptr, nullptr);
}

}  // namespace hotops::simt
