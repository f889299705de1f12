// Fragment layouts are those of the PTX ISA. There a lane's group is lane / 4, and it holds the
// elements 2 * (lane % 4) and the next of each run of 8, the first in a register's low half.

#include <bit>
#include <cstring>

#include "emulator/narrow_floats.h"
#include "emulator/ptx.h"
#include "launch.h"
#include "state.h"

namespace emulator {
namespace {

constexpr int kLanes = 32;

template <class Operands>
Operands& of_lane(void* const* operands, int lane) {
  if (operands[lane] == nullptr) {
    fault(Status::kLaunchFailure, "a tensor-core instruction needs all 32 lanes");
  }
  return *static_cast<Operands*>(operands[lane]);
}

struct Mma {
  float* d;
  const uint32_t *a, *b;
};

// Cards cut their sums toward zero, so the errors of a long one lean one way. An A100 does so after
// every eight products.
constexpr int kTermsPerCut = 8;

float add_toward_zero(float a, float b) {
  constexpr uint64_t kBitsOfFloat = ~uint64_t{0} << 29;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(double{a} + b) & kBitsOfFloat);
}

template <float (*widen)(uint16_t)>
void multiply(void* const* operands) {
  float a[16][16], b[16][8], d[16][8];
  for (int lane = 0; lane < kLanes; ++lane) {
    const Mma& mma = of_lane<Mma>(operands, lane);
    const int group = lane / 4, pair = lane % 4 * 2;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      a[group + (i & 2) * 4][pair + (i & 1) + (i & 4) * 2] = widen(mma.a[i / 2] >> i % 2 * 16);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      b[pair + (i & 1) + (i & 2) * 4][group] = widen(mma.b[i / 2] >> i % 2 * 16);
      d[group + (i & 2) * 4][pair + (i & 1)] = mma.d[i];
    }
  }
  for (int first = 0; first < 16; first += kTermsPerCut) {
    float added[16][8] = {};
    for (int k = first; k < first + kTermsPerCut; ++k) {
      for (int m = 0; m < 16; ++m) {
        for (int n = 0; n < 8; ++n) added[m][n] += a[m][k] * b[k][n];
      }
    }
    for (int m = 0; m < 16; ++m) {
      for (int n = 0; n < 8; ++n) d[m][n] = add_toward_zero(d[m][n], added[m][n]);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    float* result = of_lane<Mma>(operands, lane).d;
    for (int i = 0; i < 4; ++i) result[i] = d[lane / 4 + (i & 2) * 4][lane % 4 * 2 + (i & 1)];
  }
}

struct MatrixLoad {
  uint32_t* registers;
  uintptr_t address;
  uint16_t row[8];
};

// A card gives the right result, but reads such rows one after the other.
void forbid_bank_conflicts(void* const* operands) {
  for (int first = 0; first < kLanes; first += 8) {
    uintptr_t in_banks[8] = {};
    for (int lane = first; lane < first + 8; ++lane) {
      const uintptr_t address = of_lane<MatrixLoad>(operands, lane).address;
      uintptr_t& taken = in_banks[address / 16 % 8];
      if (taken != 0 && taken != address) {
        fault(Status::kLaunchFailure, "ldmatrix has a bank conflict");
      }
      taken = address;
    }
  }
}

// Lanes 8i to 8i + 7 name the rows of matrix i, which goes to register i.
template <bool kTransposed>
void distribute(void* const* operands) {
  forbid_bank_conflicts(operands);
  for (int lane = 0; lane < kLanes; ++lane) {
    uint32_t* registers = of_lane<MatrixLoad>(operands, lane).registers;
    const int group = lane / 4, pair = lane % 4 * 2;
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int i) -> uint32_t {
        const int row = kTransposed ? pair + i : group, column = kTransposed ? group : pair + i;
        return of_lane<MatrixLoad>(operands, 8 * matrix + row).row[column];
      };
      registers[matrix] = element(0) | element(1) << 16;
    }
  }
}

// The row is read before the lanes meet: the instruction does not order their earlier writes.
void load_matrices(Collective collective, uint32_t* registers, const void* row, const Site& site) {
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0) {
    fault(Status::kMisalignedAddress, "ldmatrix needs rows aligned to 16 bytes");
  }
  if (!is_shared_range(row, 16)) fault(Status::kIllegalAddress, "ldmatrix reads shared memory");
  MatrixLoad operands = {registers, reinterpret_cast<uintptr_t>(row), {}};
  std::memcpy(operands.row, row, 16);
  meet_in_warp(kAllLanes, collective, &operands, site);
}

}  // namespace
}  // namespace emulator

namespace hotops::simt::ptx {

using namespace emulator;

void mma_m16n8k16_f16(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2], Site site) {
  Mma operands = {d, a, b};
  meet_in_warp(kAllLanes, multiply<widen_f16>, &operands, site);
}

void mma_m16n8k16_bf16(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2], Site site) {
  Mma operands = {d, a, b};
  meet_in_warp(kAllLanes, multiply<widen_bf16>, &operands, site);
}

void ldmatrix_x4(uint32_t (&r)[4], const void* shared_row, Site site) {
  load_matrices(distribute<false>, r, shared_row, site);
}

void ldmatrix_x4_trans(uint32_t (&r)[4], const void* shared_row, Site site) {
  load_matrices(distribute<true>, r, shared_row, site);
}

}  // namespace hotops::simt::ptx
