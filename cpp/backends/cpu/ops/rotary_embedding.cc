#include "schemas/rotary_embedding.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/rotary.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"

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
        angles_(spec.cos_sin_cache, 1, accumulation_dtype(spec.query.dtype)),
        loop_(RowLoop::by_rows({{spec.query, Role::kUpdated, row_rank(spec.query, spec)},
                                {spec.key, Role::kUpdated, row_rank(spec.key, spec)}},
                               0.3,
                               angles_.scratch_bytes() +
                                   (spec.is_neox ? 0 : 2 * angles_.length() * sizeof(double)))) {}

  void run(const ops::RotaryEmbedding::Args& args) const {
    const int64_t* const positions = positions_.take(args.positions);
    loop_.run({args.query, args.key}, [&](const Row& row) {
      const std::byte* cached =
          static_cast<const std::byte*>(args.cos_sin_cache) + positions[row.index] * cache_stride_;
      const void* angles = angles_.read(cached, angles_.length(), row.scratch);
      std::byte* scratch = row.scratch + angles_.scratch_bytes();
      kernel_(rotation_, row.data[0], row.length / rotation_.head_size, angles, scratch);
      kernel_(rotation_, row.data[1], key_heads_, angles, scratch);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  static int row_rank(const Operand& heads, const ops::RotaryEmbedding::Spec& spec) {
    return heads ? heads.rank() - spec.positions.rank() : 0;
  }

  RotaryKernel kernel_;
  Rotation rotation_;
  int64_t cache_stride_, key_heads_;
  IndexSnapshot positions_;
  Staging angles_;
  RowLoop loop_;
};

const Registration<ops::RotaryEmbedding, RotaryEmbedding> registration(backend());

}  // namespace
}  // namespace hotops::cpu
