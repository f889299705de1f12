#include "emulator/gemm.h"
#include "emulator/work.h"

namespace emulator::blas {

struct Handle {
  int device;
  bool allows_narrow_reduction;
  bool needs_workspace;
  void* stream = nullptr;
  bool has_workspace = false;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

Result create(Handle** handle, bool reduces_narrowly, bool needs_workspace) {
  // A real one allocates, which a capture does not allow.
  void* resources = nullptr;
  if (const Status status = allocate(&resources, 256); status != Status::kSuccess) {
    return status == Status::kOutOfMemory ? Result::kOutOfMemory : Result::kNoHandle;
  }
  *handle = new Handle{current_device(), reduces_narrowly, needs_workspace};
  return Result::kSuccess;
}

Result set_stream(Handle* handle, void* stream) {
  if (handle == nullptr) return Result::kNoHandle;
  handle->stream = stream;
  handle->has_workspace = false;
  return Result::kSuccess;
}

Result set_workspace(Handle* handle, void* workspace, size_t bytes) {
  if (handle == nullptr) return Result::kNoHandle;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return Result::kInvalidValue;
  handle->has_workspace = true;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return Result::kSuccess;
}

Result set_narrow_reduction(Handle* handle, bool is_allowed) {
  if (handle == nullptr) return Result::kNoHandle;
  handle->allows_narrow_reduction = is_allowed;
  return Result::kSuccess;
}

Result submit(Handle* handle, Gemm gemm) {
  if (handle == nullptr) return Result::kNoHandle;
  if (handle->device != current_device()) return Result::kFailed;
  gemm.allows_narrow_reduction = handle->allows_narrow_reduction;
  if (handle->has_workspace) {
    // cuBLAS promises to do without more only from this size on.
    if (handle->workspace_bytes < 16 << 10) return Result::kOutOfMemory;
    gemm.workspace = handle->workspace;
    gemm.workspace_bytes = handle->workspace_bytes;
  } else if (handle->needs_workspace) {
    // The library finds its own, which a test sees as an allocation.
    void* own = nullptr;
    if (allocate_in_stream(&own, 256, handle->stream) != Status::kSuccess) {
      return Result::kOutOfMemory;
    }
    release_in_stream(own, handle->stream);
  }
  return submit(gemm, handle->stream);
}

}  // namespace emulator::blas
