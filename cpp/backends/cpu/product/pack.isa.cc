#include "backends/cpu/product/pack.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// Exchanges the off-diagonal squares of side `kSide` between two rows that are `kSide` apart.
template <int kSide, bool kIsUpper>
struct ExchangeSquares {
  static constexpr int of(int lane, int lanes) {
    const int own = lane & ~kSide;
    return (lane & kSide ? lanes : 0) + own + (kIsUpper ? 0 : kSide);
  }
};

template <int kSide, class V, int kCount>
HOTOPS_INLINE void transpose(V (&rows)[kCount]) {
  HOTOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (i & kSide) continue;
    const V upper = rows[i], lower = rows[i + kSide];
    rows[i] = shuffle<ExchangeSquares<kSide, true>>(upper, lower);
    rows[i + kSide] = shuffle<ExchangeSquares<kSide, false>>(upper, lower);
  }
  if constexpr (kSide > 1) transpose<kSide / 2>(rows);
}

// Both take `read(line, offset, count)`, which gives `count` units of a line and then zeros.

template <class Unit, class Read>
void copy_lines(Unit* to, int64_t stride, int64_t lines, int64_t length, Read read) {
  constexpr int kCount = kLanes<Unit>;
  for (int64_t line = 0; line < lines; ++line, to += stride) {
    int64_t offset = 0;
    for (; offset + kCount <= length; offset += kCount) {
      store(to + offset, read(line, offset, kCount));
    }
    if (offset < length) store(to + offset, read(line, offset, static_cast<int>(length - offset)));
  }
}

template <class Unit, class Read>
void transpose_lines(Unit* to, int64_t stride, int64_t lines, int64_t length, Read read) {
  constexpr int kCount = kLanes<Unit>;
  for (int64_t line = 0; line < lines; line += kCount) {
    for (int64_t offset = 0; offset < length; offset += kCount) {
      Unit* const corner = to + offset * stride + line;
      Vec<Unit> square[kCount];
      if (line + kCount <= lines && offset + kCount <= length) {
        HOTOPS_UNROLL
        for (int i = 0; i < kCount; ++i) square[i] = read(line + i, offset, kCount);
        transpose<kCount / 2>(square);
        HOTOPS_UNROLL
        for (int i = 0; i < kCount; ++i) store(corner + i * stride, square[i]);
      } else {
        Vec<Unit> edge[kCount];
        const int count = static_cast<int>(lesser(kCount, length - offset));
        for (int i = 0; i < kCount; ++i) {
          edge[i] = line + i < lines ? read(line + i, offset, count) : Vec<Unit>{};
        }
        transpose<kCount / 2>(edge);
        for (int i = 0; i < count; ++i) store(corner + i * stride, edge[i]);
      }
    }
  }
}

template <class T>
void pack_widened(Wide<T>* to, int64_t stride, const Region& from) {
  const std::byte* const first = from.first;
  const int64_t row_stride = from.matrix.row_stride, column_stride = from.matrix.column_stride;
  const auto dense_lines = [first](int64_t line_stride) {
    return [=](int64_t line, int64_t offset, int count) {
      const T* const elements = as<T>(first + line * line_stride) + offset;
      return count == kLanes<T> ? load(elements) : load(elements, count);
    };
  };
  if (has_dense_rows(from.matrix)) {
    copy_lines(to, stride, from.rows, from.columns, dense_lines(row_stride));
  } else if (has_dense_columns(from.matrix) && from.rows > 1) {
    transpose_lines(to, stride, from.columns, from.rows, dense_lines(column_stride));
  } else {
    copy_lines(to, stride, from.rows, from.columns, [=](int64_t row, int64_t column, int count) {
      return gather<T>(first + row * row_stride + column * column_stride, column_stride, count);
    });
  }
}

// `count` elements, of at most two for each lane.
HOTOPS_INLINE U32 load_pairs(const std::byte* from, int count) {
#if HOTOPS_HAS_PAIRED
  return Paired::load_pairs(from, count);
#else
  U32 pairs{};
  if (count == 2 * kLanes<uint32_t>) return load_units<uint32_t>(from);
  __builtin_memcpy(&pairs, from, count * sizeof(BFloat16));
  return pairs;
#endif
}

// A line is a row of `a` or a column of `b`. With `kLinesAreRows`, so it is in the packed copy.
template <bool kLinesAreRows>
void pack_pairs(uint32_t* to, int64_t stride, const std::byte* first, int64_t lines,
                int64_t line_stride, int64_t depth, int64_t depth_stride) {
  const int64_t pairs = ceil_div(depth, 2);
  if (depth_stride == sizeof(BFloat16)) {
    const auto read = [=](int64_t line, int64_t pair, int) {
      return load_pairs(first + line * line_stride + pair * sizeof(uint32_t),
                        static_cast<int>(lesser(2 * kLanes<uint32_t>, depth - 2 * pair)));
    };
    if constexpr (kLinesAreRows)
      return copy_lines(to, stride, lines, pairs, read);
    else
      return transpose_lines(to, stride, lines, pairs, read);
  }
  const auto read_step = [=](int64_t step, int64_t line, int count) {
    const std::byte* const from = first + step * depth_stride + line * line_stride;
    return bits_as<U32>(line_stride == sizeof(BFloat16)
                            ? load(as<BFloat16>(from), count)
                            : gather<BFloat16>(from, line_stride, count));
  };
  const auto read = [=](int64_t pair, int64_t line, int count) {
    const U32 low = read_step(2 * pair, line, count) >> 16;
    return 2 * pair + 1 < depth ? low | read_step(2 * pair + 1, line, count) : low;
  };
  if constexpr (kLinesAreRows)
    transpose_lines(to, stride, pairs, lines, read);
  else
    copy_lines(to, stride, pairs, lines, read);
}

}  // namespace

void pack_a(float* to, int64_t stride, const Region& from) {
  switch (from.matrix.dtype) {
    case DType::kFloat16:
      return pack_widened<Half>(to, stride, from);
    case DType::kBFloat16:
      return pack_widened<BFloat16>(to, stride, from);
    default:
      return pack_widened<float>(to, stride, from);
  }
}

void pack_a(double* to, int64_t stride, const Region& from) {
  pack_widened<double>(to, stride, from);
}

void pack_a(uint32_t* to, int64_t stride, const Region& from) {
  pack_pairs<true>(to, stride, from.first, from.rows, from.matrix.row_stride, from.columns,
                   from.matrix.column_stride);
}

void pack_b(uint32_t* to, int64_t stride, const Region& from) {
  pack_pairs<false>(to, stride, from.first, from.columns, from.matrix.column_stride, from.rows,
                    from.matrix.row_stride);
}

}  // namespace hotops::cpu::HOTOPS_ISA
