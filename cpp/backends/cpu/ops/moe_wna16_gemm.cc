#include "ops/moe_wna16_gemm.h"

#include <cstring>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/scaled.h"
#include "backends/cpu/ops/expert_sort.h"
#include "backends/cpu/ops/widened_product.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

using Op = ops::MoeWna16Gemm;
using enum DType;

// A vector of indices, of which only some are read.
class IndexList {
 public:
  IndexList(const Operand& list, int64_t lowest, int64_t end)
      : stride_(byte_strides(list, 1)[0]), dtype_(list.dtype), bounds_{list.name, lowest, end} {}

  int64_t at(const void* data, int64_t i) const {
    return bounds_.checked(read_index(static_cast<const std::byte*>(data) + i * stride_, dtype_),
                           i);
  }

 private:
  int64_t stride_;
  DType dtype_;
  IndexBounds bounds_;
};

// Widens the rows of the experts' weights.
class Weights {
 public:
  explicit Weights(const Op::Spec& spec)
      : bits_(static_cast<int>(spec.bit)),
        groups_(spec.b_scales.shape[2]),
        code_strides_(byte_strides(spec.b_qweight, 3)),
        scale_strides_(byte_strides(spec.b_scales, 3)),
        zero_strides_(byte_strides(spec.b_qzeros, 3)),
        codes_(spec.b_qweight, 1, kUInt8),
        scales_(spec.b_scales, 1, kFloat32),
        widen_(HOTOPS_FOR_ACTIVE_ISA(widen_codes_kernel)(bits_)) {}

  int64_t scratch_bytes() const {
    return codes_.scratch_bytes() + scales_.scratch_bytes() + groups_ * size_of(kFloat32);
  }

  void widen(const Op::Args& args, int64_t expert, int64_t row, float* to,
             std::byte* scratch) const {
    const auto row_in = [=](const void* data, const Shape& strides, int64_t index) {
      return static_cast<const std::byte*>(data) + expert * strides[0] + index * strides[1];
    };
    const void* codes =
        codes_.read(row_in(args.b_qweight, code_strides_, row), codes_.length(), scratch);
    scratch += codes_.scratch_bytes();
    const void* scales = scales_.read(row_in(args.b_scales, scale_strides_, row), groups_, scratch);
    auto* const zeros = reinterpret_cast<float*>(scratch + scales_.scratch_bytes());
    if (args.b_qzeros == nullptr) {
      std::fill_n(zeros, groups_, static_cast<float>(1 << (bits_ - 1)));
    } else {
      const std::byte* const packed = row_in(args.b_qzeros, zero_strides_, row * bits_ / 8);
      const int shift = static_cast<int>(row * bits_ % 8), mask = (1 << bits_) - 1;
      for (int64_t i = 0; i < groups_; ++i) {
        zeros[i] =
            static_cast<float>(std::to_integer<int>(packed[i * zero_strides_[2]]) >> shift & mask);
      }
    }
    widen_(to, static_cast<const uint8_t*>(codes), static_cast<const float*>(scales), zeros,
           groups_, codes_.length() / groups_);
  }

 private:
  int bits_;
  int64_t groups_;
  Shape code_strides_, scale_strides_, zero_strides_;
  Staging codes_, scales_;
  WidenCodes widen_;
};

class MoeWna16Gemm {
 public:
  explicit MoeWna16Gemm(const Op::Spec& spec)
      : top_k_(spec.top_k),
        count_(spec.input.shape[0] * top_k_),
        experts_(spec.b_qweight.shape[0]),
        k_(spec.input.shape[1]),
        block_size_(spec.block_size_m),
        sorted_(spec.sorted_token_ids, 0, INT64_MAX),
        owners_(spec.expert_ids, -1, experts_),
        total_(spec.num_tokens_post_pad, 0, longest_list(spec) + 1),
        gather_(RowLoop::by_rows({{spec.input, Role::kInput, 1, kFloat32}}, 0.2 * top_k_)),
        weights_(spec),
        product_(count_, spec.output.shape[2], k_, weights_.scratch_bytes()),
        scale_(HOTOPS_FOR_ACTIVE_ISA(scale_row_kernel)()),
        finish_(RowLoop::by_rows(
            {{spec.output, Role::kOutput, 1, kFloat32}, {spec.topk_weights, Role::kInput, 0}},
            0.2)) {}

  void run(const Op::Args& args) const {
    auto* const rows =
        reinterpret_cast<int64_t*>(snapshot_memory(sizeof(int64_t), count_ + experts_ + 2));
    int64_t* const offsets = rows + count_;
    read_experts(args, rows);
    sort_by_expert({rows, rows + count_}, experts_, offsets);

    const WidenedProduct::Memory memory = product_.memory();
    if (k_ > 0) {
      gather_.run({args.input}, [&](const Row& token) {
        for (const int64_t row : std::span(rows + token.index * top_k_, top_k_)) {
          if (row >= 0) std::memcpy(memory.rows + row * k_, token.data[0], k_ * sizeof(float));
        }
      });
    }
    for (int64_t expert = 0; expert < experts_; ++expert) {
      if (offsets[expert] == offsets[expert + 1]) continue;
      product_.run(memory, offsets[expert], offsets[expert + 1],
                   [&](int64_t row, float* to, std::byte* scratch) {
                     weights_.widen(args, expert, row, to, scratch);
                   });
    }
    finish_.run({args.output, args.topk_weights}, [&](const Row& choice) {
      auto* const out = static_cast<float*>(choice.data[0]);
      const auto* const factor = static_cast<const float*>(choice.data[1]);
      if (const int64_t row = rows[choice.index]; row < 0) {
        std::fill_n(out, choice.length, 0.0f);
      } else {
        scale_(out, memory.sums + row * choice.length, factor ? *factor : 1, nullptr, nullptr,
               choice.length);
      }
    });
  }
  bool is_long() const { return product_.is_long(); }

 private:
  // The expert of each choice, or -1.
  void read_experts(const Op::Args& args, int64_t* experts) const {
    std::fill_n(experts, count_, -1);
    const int64_t total = total_.at(args.num_tokens_post_pad, 0);
    for (int64_t block = 0, i = 0; i < total; ++block) {
      const int64_t expert = owners_.at(args.expert_ids, block);
      for (const int64_t end = lesser(total, i + block_size_); i < end; ++i) {
        const int64_t choice = sorted_.at(args.sorted_token_ids, i);
        if (choice < count_) experts[choice] = expert;
      }
    }
  }

  int64_t top_k_, count_, experts_, k_, block_size_;
  IndexList sorted_, owners_, total_;
  RowLoop gather_;
  Weights weights_;
  WidenedProduct product_;
  ScaleRow scale_;
  RowLoop finish_;
};

const Registration<Op, MoeWna16Gemm> registration(backend());

}  // namespace
}  // namespace hotops::cpu
