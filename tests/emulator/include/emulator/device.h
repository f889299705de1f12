#pragma once

// What a vendor's compiler builds in, so that a kernel compiles as plain C++.

#include <cstdint>
#include <type_traits>

#include "emulated_vendor.h"
#include "emulator/atomics.h"
#include "emulator/math.h"
#include "emulator/qualifiers.h"
#include "emulator/threads.h"
#include "emulator/vectors.h"

#define threadIdx (static_cast<const ::emulator::Extent&>(::emulator::position.thread))
#define blockIdx (static_cast<const ::emulator::Extent&>(::emulator::position.block))
#define blockDim (static_cast<const ::emulator::Extent&>(::emulator::position.threads))
#define gridDim (static_cast<const ::emulator::Extent&>(::emulator::position.blocks))

inline void __syncthreads(emulator::Site site = emulator::Site::here()) {
  emulator::block_barrier(site);
}

inline void __syncwarp(emulator::Site site = emulator::Site::here()) {
  emulator::meet_in_warp(emulator::kAllLanes, nullptr, nullptr, site);
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

// A vendor whose masks cannot be trusted to cover a warp gets nothing that takes one.
#ifdef EMULATED_MASK

namespace emulator {

template <class T>
T shuffled(EMULATED_MASK mask, T value, unsigned source_lane, const Site& site) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "widen the value to shuffle it");
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static_assert(std::is_arithmetic_v<T>);
  return bit_cast<T>(static_cast<Bits>(shuffle(mask, bit_cast<Bits>(value), source_lane, site)));
}

inline unsigned lane() { return position.thread.x % kWarpSize; }

}  // namespace emulator

inline void __syncwarp(EMULATED_MASK mask, emulator::Site site = emulator::Site::here()) {
  emulator::meet_in_warp(mask, nullptr, nullptr, site);
}

template <class T>
T __shfl_sync(EMULATED_MASK mask, T value, int source, unsigned width = emulator::kWarpSize,
              emulator::Site site = emulator::Site::here()) {
  const unsigned first = emulator::lane() & ~(width - 1);
  return emulator::shuffled(mask, value, first + (source & (width - 1)), site);
}

template <class T>
T __shfl_xor_sync(EMULATED_MASK mask, T value, int flip, unsigned width = emulator::kWarpSize,
                  emulator::Site site = emulator::Site::here()) {
  const unsigned lane = emulator::lane(), source = lane ^ flip;
  return emulator::shuffled(mask, value, source > (lane | (width - 1)) ? lane : source, site);
}

template <class T>
T __shfl_up_sync(EMULATED_MASK mask, T value, unsigned delta, unsigned width = emulator::kWarpSize,
                 emulator::Site site = emulator::Site::here()) {
  const unsigned lane = emulator::lane();
  return emulator::shuffled(mask, value, (lane & (width - 1)) < delta ? lane : lane - delta, site);
}

template <class T>
T __shfl_down_sync(EMULATED_MASK mask, T value, unsigned delta,
                   unsigned width = emulator::kWarpSize,
                   emulator::Site site = emulator::Site::here()) {
  const unsigned lane = emulator::lane(), source = lane + delta;
  return emulator::shuffled(mask, value, source > (lane | (width - 1)) ? lane : source, site);
}

#endif
