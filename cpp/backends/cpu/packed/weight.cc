#include "backends/cpu/packed/weight.h"

#include <cstring>
#include <new>

#include "backends/cpu/packed/plan.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

using packed::Packing;

constexpr int64_t kAlignment = 64;
constexpr double kLeastBytesPerThread = 64 << 10;

// Copies rows of any strides, and pads them with rows of zeros to a whole panel.
void copy_densely(const WeightForm& form, const std::byte* source, int64_t row_stride,
                  int64_t column_stride, int64_t rows, int64_t panel_columns, std::byte* to) {
  const int64_t bytes = packed::row_bytes_of(form);
  visit_width(form.dtype, [&]<class T>(T) {
    constexpr int64_t kSize = sizeof(T);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < bytes / kSize; ++i) {
        std::memcpy(to + row * bytes + i * kSize, source + row * row_stride + i * column_stride,
                    kSize);
      }
    }
  });
  std::memset(to + rows * bytes, 0, (panel_columns - rows) * bytes);
}

}  // namespace

packed::KernelList packed::kernels_for(const WeightForm& form) {
  return form.dtype == DType::kUInt8 ? HOTOPS_FOR_ACTIVE_ISA(packed_block_kernels)()
                                     : HOTOPS_FOR_ACTIVE_ISA(packed_float_kernels)();
}

bool packed::can_run(const KernelDescriptor& kernel, const WeightForm& form) {
  return (kernel.features & form.hidden) == 0 && has_features(kernel.features);
}

const Packing* packed::packing_of(const WeightForm& form) {
  if (form.outputs == 0 || form.inputs == 0) return nullptr;
  KernelList kernel = kernels_for(form);
  while (!((*kernel)->packing->holds(form) && can_run(**kernel, form))) ++kernel;
  return (*kernel)->packing;
}

int64_t packed_bytes(const WeightForm& form) {
  // A broadcast source may be of any size.
  if (1.0 * form.outputs * form.inputs > 0x1p50) throw std::bad_alloc();
  const Packing* const packing = packed::packing_of(form);
  if (packing == nullptr) return 0;
  return round_up(ceil_div(form.outputs, packing->panel_columns) * packing->panel_bytes(form),
                  kAlignment);
}

void pack_weight(const WeightForm& form, const std::byte* source, int64_t row_stride,
                 int64_t column_stride, std::byte* packed) {
  const Packing* const packing = packed::packing_of(form);
  if (packing == nullptr) return;
  const int64_t columns = packing->panel_columns, panels = ceil_div(form.outputs, columns);
  const int64_t panel_bytes = packing->panel_bytes(form), row_bytes = packed::row_bytes_of(form);
  const bool is_dense = column_stride == size_of(form.dtype);
  const int threads = threads_for(1.0 * panels * panel_bytes, kLeastBytesPerThread);
  const int64_t share = round_up(columns * row_bytes, kAlignment);
  // Of a dense source only the last panel can need a copy.
  std::byte* const spare = workspace(share, is_dense ? 1 : threads);
  parallel_for(panels, threads, [&](int64_t panel, int worker) {
    const std::byte* const first = source + panel * columns * row_stride;
    const int64_t rows = lesser(columns, form.outputs - panel * columns);
    std::byte* const to = packed + panel * panel_bytes;
    if (is_dense && rows == columns) return packing->pack_panel(form, first, row_stride, to);
    std::byte* const copy = spare + (is_dense ? 0 : worker * share);
    copy_densely(form, first, row_stride, column_stride, rows, columns, copy);
    packing->pack_panel(form, copy, row_bytes, to);
  });
  std::memset(packed + panels * panel_bytes, 0, packed_bytes(form) - panels * panel_bytes);
}

void unpack_rows(const WeightForm& form, const std::byte* packed, int64_t first, int64_t count,
                 std::byte* rows) {
  const Packing* const packing = packed::packing_of(form);
  if (packing == nullptr) return;
  const int64_t columns = packing->panel_columns, panel_bytes = packing->panel_bytes(form);
  const int64_t row_bytes = packed::row_bytes_of(form);
  const int threads = threads_for(1.0 * count * row_bytes, kLeastBytesPerThread);
  parallel_for(count, threads, [&](int64_t i, int) {
    const int64_t row = first + i;
    packing->unpack_row(form, packed + row / columns * panel_bytes, row % columns,
                        rows + i * row_bytes);
  });
}

}  // namespace hotops::cpu
