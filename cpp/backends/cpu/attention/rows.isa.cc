#include "backends/cpu/attention/rows.h"

#include "backends/cpu/kernels/cache_rounding.h"
#include "ops/cache_rounding.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

template <class T, class W>
void read_as(W* to, int64_t stride, Tokens from, int64_t tokens, int64_t step, int64_t size) {
  const int64_t end = padded(size), dense = step == sizeof(T) ? size : 0;
  for (int64_t token = 0; token < tokens; ++token, to += stride) {
    const std::byte* const row = from.first + from.offsets[token];
    int64_t done = 0;
    if constexpr (std::is_same_v<Wide<T>, W>) {
#pragma GCC unroll 4
      for (; done < (dense & -kLanes<W>); done += kLanes<W>) {
        store(to + done, load(as<T>(row) + done));
      }
      for (; done < size; done += kLanes<W>) {
        T elements[kLanes<T>] = {};
        for (int i = 0; i < lesser(kLanes<T>, size - done); ++i) {
          elements[i] = *as<T>(row + (done + i) * step);
        }
        store(to + done, load(elements));
      }
      fill(to + done, end - done, W{0});
    } else {
      for (; done < end; ++done) to[done] = done < size ? *as<T>(row + done * step) : 0;
    }
  }
}

template <class T>
void write_as(std::byte* to, int64_t step, const Wide<T>* from, int64_t size, Wide<T> scale) {
  int64_t done = 0;
  for (const int64_t dense = step == sizeof(T) ? size & -kLanes<T> : 0; done < dense;
       done += kLanes<T>) {
    store(as<T>(to) + done, load(from + done) * scale);
  }
  for (; done < size; done += kLanes<T>) {
    T elements[kLanes<T>];
    store(elements, load(from + done) * scale);
    for (int i = 0; i < lesser(kLanes<T>, size - done); ++i) {
      *as<T>(to + (done + i) * step) = elements[i];
    }
  }
}

template <class W>
void write_row(std::byte* to, const ops::HeadStrides& strides, const W* from, int64_t size,
               W scale) {
  if constexpr (std::is_same_v<W, float>) {
    if (strides.dtype == DType::kFloat16) {
      return write_as<Half>(to, strides.element, from, size, scale);
    }
    if (strides.dtype == DType::kBFloat16) {
      return write_as<BFloat16>(to, strides.element, from, size, scale);
    }
  }
  write_as<W>(to, strides.element, from, size, scale);
}

template <class W>
void read_row(W* to, const std::byte* from, const ops::HeadStrides& strides, int64_t size) {
  const int64_t offset = 0;
  Rows<W>::read(to, 0, {from, &offset}, 1, strides, size);
}

void copy_bits(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
               int64_t size, DType dtype) {
  if (to_step == size_of(dtype) && from_step == to_step) {
    __builtin_memcpy(to, from, size * to_step);
    return;
  }
  visit_width(dtype, [=](auto bits) {
    for (int64_t i = 0; i < size; ++i) {
      __builtin_memcpy(to + i * to_step, from + i * from_step, sizeof bits);
    }
  });
}

void write_to_cache(std::byte* to, const ops::HeadStrides& strides, const float* row, int64_t size,
                    float scale) {
  const DType dtype = strides.dtype;
  if (dtype == DType::kFloat32) return write_row(to, strides, row, size, 1.0f);
  if (strides.element == size_of(dtype)) return narrow_for_cache(to, dtype, row, size, scale);
  alignas(Half) std::byte narrow[ops::kMaxHeadSize * sizeof(Half)];
  narrow_for_cache(narrow, dtype, row, size, scale);
  copy_bits(to, strides.element, narrow, size_of(dtype), size, dtype);
}

void copy_to_cache(std::byte* to, const ops::HeadStrides& to_strides, const std::byte* from,
                   const ops::HeadStrides& from_strides, int64_t size, float scale) {
  if (ops::is_cached_unchanged(from_strides.dtype, to_strides.dtype)) {
    return copy_bits(to, to_strides.element, from, from_strides.element, size, to_strides.dtype);
  }
  float row[ops::kMaxHeadSize];
  read_row(row, from, from_strides, size);
  write_to_cache(to, to_strides, row, size, scale);
}

// Of kRowGrain elements.
template <bool kIsE4M3>
HOTOPS_INLINE void widen_float8(Half* to, const std::byte* from) {
  using Halves = VectorOf<uint16_t, kRowGrain * sizeof(Half)>::Type;
#if HOTOPS_VECTOR_BYTES >= 32
  // GCC would widen each half of the vector apart.
  auto bits = bits_as<Halves>(
      _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
#else
  VectorOf<int8_t, kRowGrain>::Type codes;
  __builtin_memcpy(&codes, from, sizeof codes);
  auto bits = __builtin_convertvector(codes, Halves);
#endif
  bits <<= kIsE4M3 ? 7 : 8;
  // The exponent's top bit is a copy of the sign. It must be 0, but 1 for NaN, which carries into
  // it.
  if constexpr (kIsE4M3) bits ^= (bits + 0x80) & 0x4000;
  __builtin_memcpy(to, &bits, sizeof bits);
}

template <bool kIsE4M3>
void read_float8_as(Half* to, Tokens from, int64_t tokens, int64_t step, int64_t size) {
  const int64_t dense = step == 1 ? size & -kRowGrain : 0;
  for (int64_t token = 0; token < tokens; ++token, to += padded(size)) {
    const std::byte* const row = from.first + from.offsets[token];
    int64_t done = 0;
#pragma GCC unroll 4
    for (; done < dense; done += kRowGrain) widen_float8<kIsE4M3>(to + done, row + done);
    for (; done < size; done += kRowGrain) {
      std::byte codes[kRowGrain] = {};
      for (int i = 0; i < lesser(kRowGrain, size - done); ++i) codes[i] = row[(done + i) * step];
      widen_float8<kIsE4M3>(to + done, codes);
    }
  }
}

void read_float8_widened(float* to, int64_t stride, Tokens from, int64_t tokens,
                         const ops::HeadStrides& strides, int64_t size) {
  Half halves[ops::kMaxHeadSize];
  for (int64_t token = 0; token < tokens; ++token, to += stride) {
    read_float8(halves, {from.first, from.offsets + token}, 1, strides, size);
    for (int64_t at = 0; at < padded(size); at += kLanes<Half>) store(to + at, load(halves + at));
  }
}

double read_sink(const Sequence& sequence, int64_t head) {
  const ops::HeadStrides& strides = sequence.plan.sinks;
  const auto* const sink =
      static_cast<const std::byte*>(sequence.arguments.sinks) + head * strides.head;
  return visit_float(strides.dtype, [=]<class T>(T) -> double { return widen(*as<T>(sink)); });
}

struct EachTwice {
  static constexpr int of(int lane, int) { return lane / 2; }
};
struct NegatedThenPlain {
  static constexpr int of(int lane, int lanes) { return lane / 2 + lane % 2 * lanes; }
};

template <class W>
void rotate(W* row, const Sequence& sequence, int64_t position) {
  const AttentionPlan& plan = sequence.plan;
  const int64_t pairs = plan.rotary_pairs;
  const auto read_table = [=](W* to, const void* table, const ops::HeadStrides& strides) {
    read_row(to, static_cast<const std::byte*>(table) + position * strides.token, strides, pairs);
    fill(to + padded(pairs), kRowGrain, W{0});
  };
  W cosines[ops::kMaxHeadSize / 2 + kRowGrain], sines[ops::kMaxHeadSize / 2 + kRowGrain];
  read_table(cosines, sequence.arguments.cosines, plan.cosines);
  read_table(sines, sequence.arguments.sines, plan.sines);
  if (plan.rotates_neighbours) {
    for_each_vector<W>(2 * pairs, [&](int64_t at, auto lanes) {
      const Vec<W> x = load(row + at, lanes), cosine = load(cosines + at / 2),
                   sine = load(sines + at / 2);
      store(row + at,
            x * shuffle<EachTwice>(cosine, cosine) +
                shuffle<Partner<1>>(x, x) * shuffle<NegatedThenPlain>(-sine, sine),
            lanes);
    });
    return;
  }
  for_each_vector<W>(pairs, [&](int64_t at, auto lanes) {
    const Vec<W> x = load(row + at, lanes), y = load(row + pairs + at, lanes);
    const Vec<W> cosine = load(cosines + at), sine = load(sines + at);
    store(row + at, x * cosine - y * sine, lanes);
    store(row + pairs + at, y * cosine + x * sine, lanes);
  });
}

template <class W>
void read_flags(W* to, const std::byte* from, int64_t step, int64_t count) {
  using Flags = typename VectorOf<int8_t, kLanes<W>>::Type;
  int64_t done = 0;
  for (; step == 1 && done + kLanes<W> <= count; done += kLanes<W>) {
    Flags flags;
    __builtin_memcpy(&flags, from + done, sizeof flags);
    const auto wide = __builtin_convertvector(flags, decltype(Vec<W>{} == 0));
    store(to + done, wide == 0 ? splat(kHidden<W>) : Vec<W>{});
  }
  for (; done < padded(count); ++done) {
    to[done] = done < count && from[done * step] == std::byte{0} ? kHidden<W> : 0;
  }
}

}  // namespace

void read_float8(Half* to, Tokens from, int64_t tokens, const ops::HeadStrides& strides,
                 int64_t size) {
  const auto read =
      strides.dtype == DType::kFloat8E4M3 ? read_float8_as<true> : read_float8_as<false>;
  read(to, from, tokens, strides.element, size);
}

template <class W>
void Rows<W>::read(W* to, int64_t stride, Tokens from, int64_t tokens,
                   const ops::HeadStrides& strides, int64_t size) {
  if constexpr (std::is_same_v<W, double>) {
    if (strides.dtype == DType::kFloat64) {
      return read_as<double>(to, stride, from, tokens, strides.element, size);
    }
  } else if (strides.dtype == DType::kFloat16) {
    return read_as<Half>(to, stride, from, tokens, strides.element, size);
  } else if (strides.dtype == DType::kBFloat16) {
    return read_as<BFloat16>(to, stride, from, tokens, strides.element, size);
  } else if (is_float8(strides.dtype)) {
    return read_float8_widened(to, stride, from, tokens, strides, size);
  }
  read_as<float>(to, stride, from, tokens, strides.element, size);
}

template <class W>
void Rows<W>::read_query(W* to, const Sequence& sequence, Row row, W scale) {
  const AttentionPlan& plan = sequence.plan;
  read_row(to, sequence.query + row.token * plan.query.token + row.head * plan.query.head,
           plan.query, plan.key_size);
  if (plan.rotary_pairs > 0) rotate(to, sequence, rotary_position(sequence, row.token));
  for_each_vector<W>(plan.key_size,
                     [=](int64_t at, auto lanes) { store(to + at, load(to + at) * scale, lanes); });
}

template <class W>
void Rows<W>::read_bias(W* to, const Sequence& sequence, Row row, Range slots) {
  const AttentionPlan& plan = sequence.plan;
  const int64_t count = slots.end - slots.begin;
  if (plan.mask) {
    const std::byte* const from = sequence.mask + row.token * plan.mask.token +
                                  row.head * plan.mask.head + slots.begin * plan.mask.element;
    if (plan.mask.dtype == DType::kBool) {
      read_flags(to, from, plan.mask.element, count);
    } else {
      read_row(to, from, plan.mask, count);
    }
  } else {
    fill(to, padded(count), W{0});
  }
  if (!plan.slopes) return;
  const W slope = *as<float>(sequence.slopes + row.head * plan.slopes.head);
  const int64_t first_distance = slots.begin - (sequence.first_position + row.token);
  for (int64_t at = 0; at < count; at += kLanes<W>) {
    const Vec<W> distance = lane_numbers<W>() + static_cast<W>(first_distance + at);
    store(to + at, load(to + at) - slope * max(distance, -distance));
  }
}

template <class W>
void Rows<W>::write_result(const Sequence& sequence, Row row, const W* sums, W highest, W total) {
  const AttentionPlan& plan = sequence.plan;
  W factor = shortfall_of(plan.value.dtype);
  if (plan.value_scales) {
    factor *= scale_at(sequence.value_scales, plan.value_scales, row.head / plan.heads_per_value);
  }
  if (const W sink = plan.sinks ? read_sink(sequence, row.head) : kHidden<W>; sink != kHidden<W>) {
    const double shift = max(highest, sink), decay = __builtin_exp(highest - shift);
    total = total * decay + __builtin_exp(sink - shift);
    highest = shift;
    factor *= decay;
  }
  write_row(sequence.out + row.token * plan.out.token + row.head * plan.out.head, plan.out, sums,
            plan.value_size, total == 0 ? W{0} : factor / total);
  if (!plan.log_sum_exp) return;
  *as<float>(sequence.log_sum_exp + row.token * plan.log_sum_exp.token +
             row.head * plan.log_sum_exp.head) =
      total == 0 ? kHidden<float> : static_cast<float>(highest + __builtin_log(total));
}

template <class W>
void Rows<W>::cap(W* scores, int64_t count, W softcap) {
  for (int64_t at = 0; at < count; at += kLanes<W>) {
    store(scores + at, softcap * tanh(load(scores + at) / softcap));
  }
}

template struct Rows<float>;
template struct Rows<double>;

}  // namespace hotops::cpu::HOTOPS_ISA::attending

namespace hotops::cpu::HOTOPS_ISA {

void append_tokens(const attention::Sequence& sequence, attention::Range groups) {
  using namespace attending;
  const AttentionPlan& plan = sequence.plan;
  for (int64_t token = 0; token < plan.appended; ++token) {
    const int64_t slot = first_new_slot(sequence) + token;
    const Stretch place = find_stretch(sequence, {slot, slot + 1});
    for (int64_t head = groups.begin; head < groups.end; ++head) {
      const auto source = [&](const void* tensor, const ops::HeadStrides& strides) {
        return static_cast<const std::byte*>(tensor) + sequence.number * strides.sequence +
               token * strides.token + head * strides.head;
      };
      const std::byte* const new_key = source(sequence.arguments.new_key, plan.new_key);
      std::byte* const key =
          const_cast<std::byte*>(sequence.key) + place.key + head * plan.key.head;
      const float key_scale = scale_at(sequence.key_scales, plan.key_scales, head);
      copy_to_cache(key, plan.key, new_key, plan.new_key, plan.key_size, key_scale);
      copy_to_cache(const_cast<std::byte*>(sequence.value) + place.value + head * plan.value.head,
                    plan.value, source(sequence.arguments.new_value, plan.new_value),
                    plan.new_value, plan.value_size,
                    scale_at(sequence.value_scales, plan.value_scales, head));
      if (plan.rotary_pairs == 0) continue;
      float rotated[ops::kMaxHeadSize];
      read_row(rotated, new_key, plan.new_key, 2 * plan.rotary_pairs);
      rotate(rotated, sequence, slot);
      write_to_cache(key, plan.key, rotated, 2 * plan.rotary_pairs, key_scale);
    }
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
