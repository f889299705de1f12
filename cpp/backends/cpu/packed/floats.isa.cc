// Products with packed floats. A panel holds, for each step along k, one element of each column.

#include "backends/cpu/packed/plan.h"
#include "backends/cpu/product/pack.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using packed::Plan, packed::Task;

constexpr int kPanelColumns = 2 * kLanes<float>;

void pack_panel(const WeightForm& form, const std::byte* source, int64_t stride, std::byte* panel) {
  visit_width(form.dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < form.inputs; ++i) {
      for (int column = 0; column < kPanelColumns; ++column) {
        as<T>(panel)[i * kPanelColumns + column] = as<T>(source + column * stride)[i];
      }
    }
  });
}

void unpack_row(const WeightForm& form, const std::byte* panel, int64_t column, std::byte* row) {
  visit_width(form.dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < form.inputs; ++i) {
      as<T>(row)[i] = as<T>(panel)[i * kPanelColumns + column];
    }
  });
}

template <class W>
void widen_rows(const Plan& plan, const std::byte* a, int64_t rows, std::byte* prepared,
                std::byte*) {
  pack_a(as<W>(prepared), plan.prepared_row_bytes / sizeof(W), {a, plan.a, rows, plan.k});
}

template <class T>
void multiply(const Plan& plan, const Task& task, std::byte*) {
  using W = Wide<T>;
  constexpr int kVectors = kPanelColumns / kLanes<T>;
  for (int64_t first = 0; first < task.columns; first += kPanelColumns) {
    const T* const panel = as<T>(task.panels) + first * plan.k;
    for (int64_t row = 0; row < task.rows; ++row) {
      const W* const factors = as<W>(task.prepared + row * plan.prepared_row_bytes);
      Vec<W> sums[kVectors] = {};
      for (int64_t i = 0; i < plan.k; ++i) {
        HOTOPS_UNROLL
        for (int j = 0; j < kVectors; ++j) {
          sums[j] = fma(splat(factors[i]), load(panel + (i * kVectors + j) * kLanes<T>), sums[j]);
        }
      }
      W* const to = as<W>(task.sums + row * task.sums_stride) + first;
      for (int j = 0; j < kVectors; ++j) store(to + j * kLanes<T>, sums[j]);
    }
  }
}

void prepare(Plan& plan) {
  visit_float(plan.form.dtype, [&]<class T>(T) {
    plan.prepare_rows = widen_rows<Wide<T>>;
    plan.multiply = multiply<T>;
    plan.prepared_row_bytes = round_up(plan.k * sizeof(Wide<T>), kCacheLineBytes);
  });
  plan.most_rows = 64;
  plan.most_columns = 4 * kPanelColumns;
  plan.row_nanoseconds = 0.03f * plan.prepared_row_bytes;
  plan.column_nanoseconds = 0.04f * packed::row_bytes_of(plan.form);
  plan.sum_nanoseconds = (0.5f / kVectorBytes) * plan.prepared_row_bytes;
}

constexpr packed::Packing kSteps = {
    .panel_columns = kPanelColumns,
    .holds = [](const WeightForm&) { return true; },
    .panel_bytes =
        [](const WeightForm& form) { return kPanelColumns * packed::row_bytes_of(form); },
    .pack_panel = pack_panel,
    .unpack_row = unpack_row};

constexpr packed::KernelDescriptor kPlain = {.name = HOTOPS_KERNEL_NAME("packed_floats"),
                                             .tile = {1, kPanelColumns},
                                             .packing = &kSteps,
                                             .prepare = prepare};

constexpr const packed::KernelDescriptor* kKernels[] = {&kPlain};

}  // namespace

packed::KernelList packed_float_kernels() { return kKernels; }

}  // namespace hotops::cpu::HOTOPS_ISA
