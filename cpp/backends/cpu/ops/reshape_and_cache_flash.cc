#include "schemas/reshape_and_cache_flash.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/convert.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/strided_copy.h"

namespace hotops::cpu {
namespace {

// Puts one token's heads into a slot.
class Insertion {
 public:
  Insertion(const Operand& cache, const Operand& tokens)
      : cache_strides_(byte_strides(cache, 4)),
        token_stride_(byte_strides(tokens, 3)[0]),
        cache_dtype_(cache.dtype),
        round_(cache.dtype == tokens.dtype
                   ? nullptr
                   : HOTOPS_FOR_ACTIVE_ISA(converter)(cache.dtype, tokens.dtype)),
        walk_(Walk::over_runs(tokens.shape.last(2),
                              std::array{cache_strides_.last(2), byte_strides(tokens, 2)},
                              kLongestRun)),
        nanoseconds_(0.03 * size_of(tokens.dtype) * tokens.shape.last(2).count() +
                     5.0 * walk_.steps()) {}

  void run(void* cache, int64_t block, int64_t offset, const void* tokens, int64_t token) const {
    auto* const to =
        static_cast<std::byte*>(cache) + block * cache_strides_[0] + offset * cache_strides_[1];
    const auto* const from = static_cast<const std::byte*>(tokens) + token * token_stride_;
    walk_.visit(0, walk_.steps(), [&](const Walk::Offsets& at, int64_t length, int64_t) {
      store_run(to + at[0], from + at[1], length);
    });
  }
  double nanoseconds() const { return nanoseconds_; }

 private:
  static constexpr int64_t kLongestRun = 1024;

  void store_run(std::byte* to, const std::byte* from, int64_t length) const {
    const int64_t to_stride = walk_.stride_in_run(0), from_stride = walk_.stride_in_run(1);
    if (round_ == nullptr) return copy_run(to, to_stride, from, from_stride, length, cache_dtype_);
    if (to_stride == sizeof(Half) && from_stride == sizeof(float)) {
      return round_(to, cache_dtype_, from, DType::kFloat32, length);
    }
    alignas(float) std::byte wide[kLongestRun * sizeof(float)], narrow[kLongestRun * sizeof(Half)];
    copy_run(wide, sizeof(float), from, from_stride, length, DType::kFloat32);
    round_(narrow, cache_dtype_, wide, DType::kFloat32, length);
    copy_run(to, to_stride, narrow, sizeof(Half), length, cache_dtype_);
  }

  Shape cache_strides_;
  int64_t token_stride_;
  DType cache_dtype_;
  Converter round_;  // null unless float32 goes into 16 bits
  Walk walk_;
  double nanoseconds_;
};

class ReshapeAndCacheFlash {
 public:
  explicit ReshapeAndCacheFlash(const ops::ReshapeAndCacheFlash::Spec& spec)
      : tokens_(spec.slot_mapping.shape[0]),
        block_size_(spec.key_cache.shape[1]),
        slots_(spec.slot_mapping, INT64_MIN, spec.key_cache.shape[0] * block_size_),
        keys_(spec.key_cache, spec.key),
        values_(spec.value_cache, spec.value),
        effort_{tokens_ * (keys_.nanoseconds() + values_.nanoseconds())} {}

  void run(const ops::ReshapeAndCacheFlash::Args& args) const {
    const int64_t* const slots = slots_.take(args.slot_mapping);
    // Tasks divide the blocks, not the tokens, so that tokens with one slot stay in order.
    const int tasks = effort_.threads();
    parallel_for(tasks, tasks, [&](int64_t task, int) {
      for (int64_t token = 0; token < tokens_; ++token) {
        const int64_t slot = slots[token];
        if (slot < 0 || slot / block_size_ % tasks != task) continue;
        keys_.run(args.key_cache, slot / block_size_, slot % block_size_, args.key, token);
        values_.run(args.value_cache, slot / block_size_, slot % block_size_, args.value, token);
      }
    });
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  int64_t tokens_, block_size_;
  IndexSnapshot slots_;
  Insertion keys_, values_;
  Effort effort_;
};

const Registration<ops::ReshapeAndCacheFlash, ReshapeAndCacheFlash> registration(backend());

}  // namespace
}  // namespace hotops::cpu
