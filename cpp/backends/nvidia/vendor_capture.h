#pragma once

#include <cuda_runtime_api.h>

namespace hotops::simt {

inline cudaError_t describe_capture(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                    unsigned long long* id, cudaGraph_t* graph) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph);
}

}  // namespace hotops::simt
