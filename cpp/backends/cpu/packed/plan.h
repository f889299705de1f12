#pragma once

// What a family of kernels gives the driver, which prepares the rows of `a` once, hands ranges of
// columns to threads, and takes the kernel's sums through the epilogue.

#include "backends/cpu/packed/epilogue.h"
#include "backends/cpu/packed/weight.h"
#include "ops/blocks.h"

namespace hotops::cpu::packed {

struct Plan;

// A layout of panels. Kernels that share one must give a row the same bits.
struct Packing {
  int32_t panel_columns;
  bool (*holds)(const WeightForm&);
  int64_t (*panel_bytes)(const WeightForm&);
  // The source is `panel_columns` dense rows of the weight, `stride` bytes apart.
  void (*pack_panel)(const WeightForm&, const std::byte* source, int64_t stride, std::byte* panel);
  void (*unpack_row)(const WeightForm&, const std::byte* panel, int64_t column, std::byte* row);
};

// A kernel that plans may choose. A weight gets the packing of the first in its family's list that
// the machine can run and that holds it. A plan takes the first with that packing that suits it.
struct KernelDescriptor {
  const char* name;
  Features features = 0;  // beyond those of the instruction set that it is compiled for
  struct {
    int32_t rows, columns;
  } tile;                  // rows are prepared in groups of so many; the columns are a panel's
  const Packing* packing;  // null if it reads the weight as the caller has it
  bool (*suits)(const Plan&) = nullptr;  // null suits any
  void (*prepare)(Plan&);                // fills in the kernel's part of the plan
};

// The sums that one call of a kernel makes, over all of k.
struct Task {
  const std::byte* a;         // the rows where they lie
  const std::byte* prepared;  // and their groups, one after another
  int64_t rows;
  const std::byte* panels;  // the thread's next task most likely goes on where these end
  int64_t columns;          // the kernel may write sums to the end of the last panel
  std::byte* sums;          // float32, or float64 for such a weight
  int64_t sums_stride;      // in bytes; rows are aligned to 64
};

struct Plan {
  const KernelDescriptor* descriptor;
  WeightForm form;
  int64_t m;  // the most rows of one matrix. Those of experts are data, and may be far fewer
  int64_t n, k;
  product::Matrix a;
  product::Matrix b;    // of a weight that is not packed
  int64_t panel_bytes;  // from one panel to the next
  product::Epilogue epilogue;
  void (*apply_epilogue)(const product::Epilogue&, const product::Corner&, const product::RawSums&);

  // The kernel's part. Scratch belongs to the thread, and keeps nothing from call to call.

  // Takes one group of up to `tile.rows` rows. It is null if the kernel reads `a` where it lies.
  void (*prepare_rows)(const Plan&, const std::byte* a, int64_t rows, std::byte* prepared,
                       std::byte* scratch);
  void (*multiply)(const Plan&, const Task&, std::byte* scratch);
  int64_t prepared_row_bytes;  // each group, even a short one, gets `tile.rows` times this
  int64_t scratch_bytes;
  int64_t most_rows, most_columns;  // of a task, in whole tiles
  int64_t most_streamed_rows;       // so few are read as streams, in tasks of any width
  int64_t depth;                    // for the kernel's own use
  // Rough times on one thread: to prepare a row, to read a column, and for each sum.
  float row_nanoseconds, column_nanoseconds, sum_nanoseconds;
};

// Memory delivers several long streams faster than one: by up to a third on Zen 3.
constexpr int kStreams = 4;

// Cuts `count` panels into equally long streams, and the few left over into one each. Calls
// `visit(first, streams, apart)` for those that are read side by side.
template <class Visit>
static void for_each_set_of_streams(int64_t count, Visit visit) {
  const int64_t length = count / kStreams;
  for (int64_t first = 0; first < length; ++first) visit(first, kStreams, length);
  if (count % kStreams != 0) visit(length * kStreams, count % kStreams, 1);
}

// A family's kernels, best first. For each packing, the last suits any plan.
using KernelList = const KernelDescriptor* const*;

// Null for an empty weight.
const Packing* packing_of(const WeightForm& form);
KernelList kernels_for(const WeightForm& form);
bool can_run(const KernelDescriptor& kernel, const WeightForm& form);

// Of one output, in the source.
static constexpr int64_t row_bytes_of(const WeightForm& form) {
  if (form.dtype != DType::kUInt8) return form.inputs * size_of(form.dtype);
  return form.inputs / block_length(form.format) * block_bytes(form.format);
}

}  // namespace hotops::cpu::packed

namespace hotops::cpu {

HOTOPS_DECLARE_PER_ISA(packed::KernelList packed_float_kernels())
HOTOPS_DECLARE_PER_ISA(packed::KernelList packed_block_kernels())

}  // namespace hotops::cpu
