#include "schemas/rotary_embedding.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/rotary.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/rotary_sections.h"

namespace hotops::cpu {
namespace {

class RotaryEmbedding {
 public:
  // A row is all the heads of one token.
  explicit RotaryEmbedding(const ops::RotaryEmbedding::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(rotary_kernel)(spec.query.dtype)),
        rotation_{spec.head_size, spec.rope_dim_offset, spec.cos_sin_cache.shape[1] / 2,
                  spec.is_neox, spec.inverse},
        cache_stride_(byte_strides(spec.cos_sin_cache, 2)[0]),
        key_heads_(spec.key ? spec.key.shape.last(row_rank(spec.key, spec)).count() / spec.head_size
                            : 0),
        positions_(spec.positions, 0, spec.cos_sin_cache.shape[0]),
        sections_(ops::RotarySections::of(spec)),
        tokens_(ops::token_shape(spec).count()),
        angle_dtype_(accumulation_dtype(spec.query.dtype)),
        angles_(spec.cos_sin_cache, 1, angle_dtype_),
        mixed_bytes_(sections_ ? angles_.length() * sizeof(double) : 0),
        loop_(RowLoop::by_rows({{spec.query, Role::kUpdated, row_rank(spec.query, spec)},
                                {spec.key, Role::kUpdated, row_rank(spec.key, spec)}},
                               0.3,
                               angles_.scratch_bytes() + mixed_bytes_ +
                                   (spec.is_neox ? 0 : 2 * angles_.length() * sizeof(double)))) {}

  void run(const ops::RotaryEmbedding::Args& args) const {
    const int64_t* const positions = positions_.take(args.positions);
    loop_.run({args.query, args.key}, [&](const Row& row) {
      const void* angles = read_angles(args.cos_sin_cache, positions + row.index, row.scratch);
      std::byte* scratch = row.scratch + angles_.scratch_bytes() + mixed_bytes_;
      kernel_(rotation_, row.data[0], row.length / rotation_.head_size, angles, scratch);
      kernel_(rotation_, row.data[1], key_heads_, angles, scratch);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  static int row_rank(const Operand& heads, const ops::RotaryEmbedding::Spec& spec) {
    return heads ? heads.rank() - ops::token_shape(spec).rank() : 0;
  }

  // `position` is the token's first.
  const void* read_angles(const void* cache, const int64_t* position, std::byte* scratch) const {
    const auto read = [&](int number) {
      const auto* const row =
          static_cast<const std::byte*>(cache) + position[number * tokens_] * cache_stride_;
      return static_cast<const std::byte*>(angles_.read(row, angles_.length(), scratch));
    };
    if (!sections_) return read(0);
    std::byte* const mixed = scratch + angles_.scratch_bytes();
    const int64_t size = size_of(angle_dtype_), stride = sections_.step * size;
    copy_run(mixed, size, read(0), size, angles_.length(), angle_dtype_);
    for (int number : {1, 2}) {
      const std::byte* const own = read(number);
      const auto [first, count] = sections_.later[number - 1];
      for (const int64_t at : {first * size, (rotation_.pairs + first) * size}) {
        if (count > 0) copy_run(mixed + at, stride, own + at, stride, count, angle_dtype_);
      }
    }
    return mixed;
  }

  RotaryKernel kernel_;
  Rotation rotation_;
  int64_t cache_stride_, key_heads_;
  IndexSnapshot positions_;
  ops::RotarySections sections_;
  int64_t tokens_;
  DType angle_dtype_;
  Staging angles_;
  int64_t mixed_bytes_;  // for a row that is put together from three
  RowLoop loop_;
};

const Registration<ops::RotaryEmbedding, RotaryEmbedding> registration(backend());

}  // namespace
}  // namespace hotops::cpu
