#pragma once

#include "backends/cpu/rows/convert.h"
#include "backends/cpu/rows/indices.h"
#include "ops/cache_insertion.h"

namespace hotops::cpu {

class CacheInsertion {
 public:
  explicit CacheInsertion(const ops::CacheInsertion& insertion);

  bool is_long() const { return effort_.is_long(); }

 protected:
  struct Addresses {
    const void* tokens;
    void* cache;
    const void* scales;
  };

  void run(const void* slot_mapping, const Addresses& keys, const Addresses& values) const;

 private:
  // Puts one token's heads into a slot.
  class Side {
   public:
    explicit Side(const ops::CacheInsertion::Side& side);

    void store(const Addresses& addresses, int64_t block, int64_t offset, int64_t token) const;
    double nanoseconds() const { return nanoseconds_; }

   private:
    void narrow_run(std::byte* to, const std::byte* from, int64_t length, float scale) const;

    DType given_, stored_;
    bool is_scaled_;
    int64_t block_stride_, slot_stride_, token_stride_;  // in bytes
    Converter widen_;
    void (*narrow_)(void*, DType, const float*, int64_t, float);
    Walk walk_;  // of the cache, the tokens and the scales
    double nanoseconds_;
  };

  int64_t tokens_, block_size_;
  IndexSnapshot slots_;
  Side keys_, values_;
  Effort effort_;
};

template <class Op>
struct CacheInsertionOf : CacheInsertion {
  explicit CacheInsertionOf(const typename Op::Spec& spec)
      : CacheInsertion(ops::CacheInsertion(spec)) {}

  void run(const typename Op::Args& args) const {
    CacheInsertion::run(args.slot_mapping, {args.key, args.key_cache, args.k_scale},
                        {args.value, args.value_cache, args.v_scale});
  }
};

}  // namespace hotops::cpu
