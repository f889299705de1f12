#pragma once

#include <memory>

// A library's handles, descriptors and executors. Tests count them through `Emulator.objects`.
namespace emulator::library {

struct Object {
  virtual ~Object() = default;
};

// No address is used twice, so a stale one is always noticed.
void* adopt(std::shared_ptr<Object> object);
std::shared_ptr<Object> find_object(const void* address);
void forget_object(const void* address);

// Null unless the address names a live object of this type.
template <class T>
std::shared_ptr<T> find(const void* address) {
  return std::dynamic_pointer_cast<T>(find_object(address));
}

// Callers ignore what a destructor returns, so destroying anything else also fails the test.
void report_bad_destruction();

template <class T>
bool destroy(const void* address) {
  const bool is_live = find<T>(address) != nullptr;
  is_live ? forget_object(address) : report_bad_destruction();
  return is_live;
}

}  // namespace emulator::library
