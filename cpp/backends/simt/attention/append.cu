// What a KV cache needs before attention: its new tokens, and rotated queries.

#include "backends/simt/attention/sequences.cuh"
#include "backends/simt/device/cache_rounding.cuh"
#include "backends/simt/device/reduce.cuh"

namespace hotops::simt::attention {
namespace {

// Of two sequences that name one place, the later wins, as on the CPU.
__device__ __forceinline__ bool is_taken_later(const AppendParams& p, int64_t sequence,
                                               Place place) {
  const Description& plan = p.plan;
  if (!plan.page_table && !plan.cache_rows) return false;
  int takers = 0;
  for (int64_t later = sequence + 1 + threadIdx.x; later < plan.sequences; later += blockDim.x) {
    const Context context = cached_context(plan, p.given, later);
    const int64_t first = context.end - plan.appended;
    if (first < 0) continue;
    // Only slots at the same token of their page can be that place.
    const int64_t period = plan.page_table ? plan.page_size : plan.slots;
    int64_t slot = first - first % period + place.token;
    for (slot += slot < first ? period : 0; slot < context.end; slot += period) {
      takers |= place_of(plan, p.given, context, slot).page == place.page;
    }
  }
  return reduce<kMaxAppendThreads>(takers, blockDim.x, Sum{}) > 0;
}

// One token of a tensor of heads.
template <class T>
struct Token {
  __device__ __forceinline__ Token(const void* tensor, const ops::HeadStrides& strides,
                                   int64_t sequence, int64_t token)
      : first(static_cast<const T*>(tensor) + sequence * strides.sequence + token * strides.token),
        strides(strides) {}

  __device__ __forceinline__ T at(int64_t head, int column) const {
    return first[head * strides.head + column * strides.element];
  }

  const T* first;
  const ops::HeadStrides& strides;
};

__device__ __forceinline__ bool rotates(const Description& plan, int column) {
  return column < 2 * plan.rotary_pairs;
}

template <class T>
__device__ __forceinline__ float rotated(const AppendParams& p, const Token<T>& token, int64_t head,
                                         int column, int64_t position) {
  const Description& plan = p.plan;
  if (position < 0 || position >= plan.rotary_rows) return NAN;
  const int pairs = static_cast<int>(plan.rotary_pairs);
  const bool is_second = plan.rotates_neighbours ? column % 2 == 1 : column >= pairs;
  const int pair = plan.rotates_neighbours ? column / 2 : column - (is_second ? pairs : 0);
  const int partner = plan.rotates_neighbours ? column ^ 1 : pair + (is_second ? 0 : pairs);
  const auto read = [&](const void* table, const ops::HeadStrides& strides) {
    return load_float(table, strides.dtype, position * strides.token + pair * strides.element);
  };
  const float cosine = read(p.given.cosines, plan.cosines), sine = read(p.given.sines, plan.sines);
  return fmaf(to_float(token.at(head, column)), cosine,
              to_float(token.at(head, partner)) * (is_second ? sine : -sine));
}

template <class T>
__device__ __forceinline__ void store_token(const AppendParams& p, const Context& context,
                                            int64_t sequence, int64_t token) {
  const Description& plan = p.plan;
  const int64_t slot = context.end - plan.appended + token;
  const Place place = place_of(plan, p.given, context, slot);
  if (!exists(plan, place) || is_taken_later(p, sequence, place)) return;
  const auto store = [&](const void* cache, const ops::HeadStrides& strides, int64_t head,
                         int column, auto element, float scale) {
    const int64_t at = offset_of(strides, place) + head * strides.head + column * strides.element;
    if (sizeof element == 2 && ops::is_cached_unchanged(plan.new_key.dtype, strides.dtype)) {
      static_cast<decltype(element)*>(const_cast<void*>(cache))[at] = element;
    } else {
      store_cached(const_cast<void*>(cache), strides.dtype, at, to_float(element), scale);
    }
  };
  const Token<T> key(p.given.new_key, plan.new_key, sequence, token);
  const Token<T> value(p.given.new_value, plan.new_value, sequence, token);
  const int64_t size = greater(plan.key_size, plan.value_size);
  for (int64_t at = threadIdx.x; at < p.key_heads * size; at += blockDim.x) {
    const int64_t head = at / size;
    const int column = static_cast<int>(at % size);
    const float key_scale = scale_of(p.given.key_scales, plan.key_scales, sequence, head);
    const float value_scale = scale_of(p.given.value_scales, plan.value_scales, sequence, head);
    const bool has_value = column < plan.value_size;
    const T new_value = has_value ? value.at(head, column) : T{};
    if (rotates(plan, column)) {
      store(p.given.key, plan.key, head, column, rotated(p, key, head, column, slot), key_scale);
    } else if (column < plan.key_size) {
      store(p.given.key, plan.key, head, column, key.at(head, column), key_scale);
    }
    if (has_value) store(p.given.value, plan.value, head, column, new_value, value_scale);
  }
}

template <class T>
__device__ __forceinline__ void rotate_query(const AppendParams& p, const Context& context,
                                             int64_t sequence, int64_t token) {
  const Description& plan = p.plan;
  const bool has_window = lesser(plan.window_left, plan.window_right) < Description::kUnlimited;
  const int64_t position = context.end - plan.appended + (has_window ? token : 0);
  const Token<T> query(p.given.query, plan.query, sequence, token);
  const ops::HeadStrides& to = p.rotated_strides;
  for (int64_t at = threadIdx.x; at < plan.heads * plan.key_size; at += blockDim.x) {
    const int64_t head = at / plan.key_size;
    const int column = static_cast<int>(at % plan.key_size);
    store_float(p.rotated, to.dtype, sequence * to.sequence + token * to.token + at,
                rotates(plan, column) ? rotated(p, query, head, column, position)
                                      : to_float(query.at(head, column)));
  }
}

template <class T>
__global__ void __launch_bounds__(kMaxAppendThreads) append(const AppendParams p) {
  const Description& plan = p.plan;
  for (int64_t block = blockIdx.x; block < plan.sequences * p.jobs; block += gridDim.x) {
    const int64_t sequence = block / p.jobs, job = block % p.jobs;
    const Context context = cached_context(plan, p.given, sequence);
    if (job >= plan.appended) {
      rotate_query<T>(p, context, sequence, job - plan.appended);
    } else if (context.end > 0) {
      store_token<T>(p, context, sequence, job);
    }
  }
}

}  // namespace

Kernel<AppendParams> append_kernel(DType dtype) {
  return visit_device_float(dtype, [](auto type) { return kernel_of(append<decltype(type)>); });
}

}  // namespace hotops::simt::attention
