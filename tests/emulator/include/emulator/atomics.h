#pragma once

#include <type_traits>

// A thread is interrupted only at a barrier, so plain operations are atomic. Each has only the
// integer types that CUDA gives it.
namespace emulator {

template <class T>
constexpr bool kIsAtomic =
    std::is_same_v<T, int> || std::is_same_v<T, unsigned> || std::is_same_v<T, unsigned long long>;

template <class T>
using Atomic = std::enable_if_t<kIsAtomic<T>, T>;

}  // namespace emulator

template <class T>
T atomicExch(T* address, emulator::Atomic<T> value) {
  const T old = *address;
  *address = value;
  return old;
}

template <class T>
T atomicAdd(T* address, emulator::Atomic<T> value) {
  return atomicExch(address, *address + value);
}

template <class T>
T atomicMin(T* address, emulator::Atomic<T> value) {
  return atomicExch(address, value < *address ? value : *address);
}

template <class T>
T atomicMax(T* address, emulator::Atomic<T> value) {
  return atomicExch(address, value > *address ? value : *address);
}

template <class T>
T atomicAnd(T* address, emulator::Atomic<T> value) {
  return atomicExch(address, *address & value);
}

template <class T>
T atomicOr(T* address, emulator::Atomic<T> value) {
  return atomicExch(address, *address | value);
}

template <class T>
T atomicCAS(T* address, emulator::Atomic<T> expected, emulator::Atomic<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}

inline unsigned atomicInc(unsigned* address, unsigned limit) {
  return atomicExch(address, *address >= limit ? 0 : *address + 1);
}

inline void __threadfence() {}
inline void __threadfence_block() {}
