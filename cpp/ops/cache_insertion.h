#pragma once

// What `reshape_and_cache` and `reshape_and_cache_flash` reduce to.

#include <string_view>

#include "core/operand.h"

namespace hotops::ops {

// Each token's key and value go into its slot, narrowed as ops/cache_rounding.h says.
struct CacheInsertion {
  // The keys or the values. A token's row has the axes [heads, parts, elements], and strides count
  // elements.
  struct Side {
    const Operand &tokens, &cache, &scales;
    DType stored = DType::kNone;  // a uint8 cache stands for a float8
    Shape row = {};
    Shape token_strides = {};  // of [tokens, row...]
    Shape cache_strides = {};  // of [blocks, block_size, row...]
    int64_t scale_stride = 0;  // between heads

    bool narrows() const { return stored != tokens.dtype; }
    bool is_scaled() const { return is_float8(stored) && scales; }
  };

  // From the Spec of either operator.
  template <class Spec>
  explicit CacheInsertion(const Spec& spec)
      : slots(spec.slot_mapping),
        sides{{spec.key, spec.key_cache, spec.k_scale},
              {spec.value, spec.value_cache, spec.v_scale}} {
    describe(spec.kv_cache_dtype);
  }

  const Operand& slots;
  Side sides[2];
  int64_t blocks = 0, block_size = 0;

 private:
  void describe(std::string_view kind);
};

// All the checks but those of the caches' shapes, which come first.
void check_insertion(const CacheInsertion& insertion);

}  // namespace hotops::ops
