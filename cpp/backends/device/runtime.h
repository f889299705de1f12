#pragma once

// The vendor's runtime, without its names. Each function acts on the current device, and throws
// with the vendor's message.

#include <cstddef>
#include <cstdint>

namespace hotops::device {

// Only for a vendor's own files: the rest are compiled once for all.
#ifdef HOTOPS_EMULATED
constexpr bool kIsEmulated = true;
#else
constexpr bool kIsEmulated = false;
#endif

struct Vendor {
  const char* name;
  const char* device_name;
  int device_type;  // a DLDeviceType
  bool is_emulated;
};
const Vendor& vendor();

// Throws if there is no driver or no device.
int device_count();
int current_device();

// Makes a device current while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int restored_ = -1;
};

// Both are safe beside a capture. Releasing waits for the device.
std::byte* allocate(int64_t bytes);
void release(std::byte* memory) noexcept;

bool has_ordered_allocator();
// In the order of `stream` where the device has such an allocator, and else as above.
std::byte* allocate(int64_t bytes, void* stream);
void release(std::byte* memory, void* stream) noexcept;

enum class Direction { kToDevice, kToHost, kWithinDevice };
void copy_bytes(void* to, const void* from, int64_t bytes, Direction direction, void* stream);

bool is_capturing(void* stream);
void wait_for(void* stream);
void wait_for_device();

// It does not take turns with the default stream.
void* create_stream();
void destroy_stream(void* stream) noexcept;

// Other threads may do as they like meanwhile.
void begin_capture(void* stream);
// Gives a graph that is ready to launch. The capture ends even if this throws.
void* end_capture(void* stream);
void launch_graph(void* graph, void* stream);
void destroy_graph(void* graph) noexcept;

// The end of the work that a stream has now.
class Event {
 public:
  explicit Event(void* stream);
  Event(const Event&) = delete;
  ~Event();

  // Moves it to the end of the work that `stream` has now.
  void record(void* stream);
  // Makes later work on `stream` follow it. The host does not wait.
  void hold_back(void* stream) const;
  bool is_pending() const;

 private:
  void* handle_;
};

// Tells streams apart, which their handles do not: one handle names each thread's own stream, and
// a new stream may get the handle of one that is still draining.
uint64_t identity_of(void* stream);

// While it lives, this thread may allocate without spoiling a capture, its own or another's.
class BesideCapture {
 public:
  BesideCapture();
  BesideCapture(const BesideCapture&) = delete;
  ~BesideCapture();

 private:
  int mode_;
};

// Submits the least work that the vendor allows, `count` times, to the default stream. Each family
// of back ends defines it.
void launch_bare(int count);

}  // namespace hotops::device
