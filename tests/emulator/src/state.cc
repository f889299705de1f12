#include "state.h"

#include <utility>

namespace emulator {
namespace {

thread_local Status last_error = Status::kSuccess;
thread_local int device_of_thread = 0;

}  // namespace

Status remember(Status status) {
  if (failed(status)) last_error = status;
  return status;
}

Status take_last_error() { return std::exchange(last_error, Status::kSuccess); }

int current_device() { return device_of_thread; }

Status check_device(int device) {
  return remember(device >= 0 && device < kDevices ? Status::kSuccess : Status::kInvalidDevice);
}

Status set_device(int device) {
  const Status status = check_device(device);
  if (!failed(status)) device_of_thread = device;
  return status;
}

bool is_due(Failure kind) {
  int& countdown = state().countdowns[static_cast<int>(kind)];
  return countdown > 0 && --countdown == 0;
}

bool should_fail(Failure kind) {
  const std::lock_guard lock(state().mutex);
  return is_due(kind);
}

const char* describe(Status status) {
  using enum Status;
  switch (status) {
    case kSuccess:
      return "no error";
    case kInvalidValue:
      return "invalid argument";
    case kOutOfMemory:
      return "out of memory";
    case kInvalidConfiguration:
      return "invalid configuration argument";
    case kInvalidDevice:
      return "invalid device ordinal";
    case kInvalidHandle:
      return "invalid resource handle";
    case kIllegalState:
      return "the operation cannot be performed in the present state";
    case kNotReady:
      return "device not ready";
    case kNotSupported:
      return "operation not supported";
    case kIllegalAddress:
      return "an illegal memory access was encountered";
    case kOutOfResources:
      return "too many resources requested for launch";
    case kMisalignedAddress:
      return "misaligned address";
    case kLaunchFailure:
      return "unspecified launch failure";
    case kCaptureUnsupported:
      return "operation not permitted when stream is capturing";
    case kCaptureInvalidated:
      return "operation failed due to a previous error during capture";
    case kCaptureMerge:
      return "operation would result in a merge of separate capture sequences";
    case kCaptureUnmatched:
      return "capture was not ended in the same stream as it began";
    case kCaptureUnjoined:
      return "capturing stream has unjoined work";
    case kCaptureIsolation:
      return "dependency created on uncaptured work in another stream";
    case kCaptureImplicit:
      return "operation would make the legacy stream depend on a capturing blocking stream";
    case kCaptureWrongThread:
      return "attempt to terminate a thread-local capture sequence from another thread";
  }
  return "unrecognized error code";
}

}  // namespace emulator
