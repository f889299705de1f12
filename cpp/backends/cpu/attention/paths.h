#pragma once

// The two ways through a sequence. `attention::Kernels` says what each function does.

#include "backends/cpu/attention/rows.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

// Each lane is a query, so the softmax needs no sum across lanes and keys need no transposing.
template <class W>
struct TilePath {
  static constexpr int kPanelVectors = 3;
  static constexpr int kPanelRows = kPanelVectors * kLanes<W>;

  static void attend(const Sequence& sequence, int64_t group, Range rows, std::byte* scratch);
  static int64_t scratch_bytes(const AttentionPlan& plan, int64_t rows);
};

// Lanes run along a head, so keys and values are read where they lie, once for a whole group.
template <class W>
struct DecodePath {
  static void attend(const Sequence& sequence, Range groups, Range slots, std::byte* states,
                     std::byte* scratch);
  static void finish(const Sequence& sequence, Range groups, std::byte* states, int64_t pieces,
                     int64_t piece_stride);
  static int64_t scratch_bytes(const AttentionPlan& plan, int64_t groups, int64_t rows);
};

}  // namespace hotops::cpu::HOTOPS_ISA::attending
