// Sums again those outputs at a transposed piece's edges that are NaN, without the taps that are
// outside the input.

#include <cstring>

#include "backends/cpu/convolution/step.h"
#include "backends/cpu/rows/convert.h"
#include "ops/infinity_bits.h"

namespace hotops::cpu::convolution {
namespace {

ops::IndexRange held_taps(const ConvolutionAxis& axis, int64_t output) {
  return ops::range_within(axis.source(output, 0), axis.dilation, axis.taps, axis.inputs);
}

class Edges final : public Step {
 public:
  explicit Edges(const ConvolutionPiece& piece)
      : p_(piece),
        size_(size_of(piece.dtype)),
        inner_(piece.axes[2].inner_outputs(0, piece.axes[2].outputs)),
        widen_(HOTOPS_FOR_ACTIVE_ISA(converter)(DType::kFloat64, piece.dtype)),
        narrow_(HOTOPS_FOR_ACTIVE_ISA(converter)(piece.dtype, DType::kFloat64)) {
    effort = {2.0 * p_.images * p_.groups * p_.out_channels * p_.axes[0].outputs *
              p_.axes[1].outputs};
  }

  void run(const Call& call) const override {
    const auto mend = visit_float(p_.dtype, []<class T>(T) {
      using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
      return &Edges::mend_channel<std::conditional_t<sizeof(T) == 8, uint64_t, Bits>>;
    });
    const int64_t channels = p_.groups * p_.out_channels;
    parallel_for(p_.images * channels, call.threads,
                 [&](int64_t task, int) { (this->*mend)(call, task / channels, task % channels); });
  }

 private:
  template <class Bits>
  void mend_channel(const Call& call, int64_t image, int64_t channel) const {
    const auto& [z, y, x] = p_.axes;
    const auto infinity = static_cast<Bits>(ops::infinity_bits(p_.dtype) << 1);
    Bits* const out = reinterpret_cast<Bits*>(call.out) + p_.out_offset + image * p_.out.image +
                      channel * p_.out.channel;
    for (int64_t i = 0; i < z.outputs; ++i) {
      for (int64_t j = 0; j < y.outputs; ++j) {
        const auto skipped = z.is_inner(i) && y.is_inner(j) ? inner_ : ops::IndexRange{0, 0};
        for (const auto part : {ops::IndexRange{0, skipped.begin}, {skipped.end, x.outputs}}) {
          for (int64_t k = part.begin; k < part.end; ++k) {
            Bits* const place = out + i * z.out_step + j * y.out_step + k * x.out_step;
            Bits bits;
            std::memcpy(&bits, place, sizeof bits);
            if (static_cast<Bits>(bits << 1) <= infinity) continue;
            const double sum = sum_at(call, image, channel, {i, j, k});
            narrow_(place, p_.dtype, &sum, DType::kFloat64, 1);
          }
        }
      }
    }
  }

  double sum_at(const Call& call, int64_t image, int64_t channel, std::array<int64_t, 3> at) const {
    const auto& [z, y, x] = p_.axes;
    const int64_t group = channel / p_.out_channels;
    const int64_t inputs = image * p_.input.image + group * p_.input.group;
    const int64_t weights = p_.weight_offset + group * p_.weight.group +
                            channel % p_.out_channels * p_.weight.out_channel;
    const auto planes = held_taps(z, at[0]), rows = held_taps(y, at[1]);
    const auto columns = held_taps(x, at[2]);
    double sum = call.bias ? element(call.bias, channel * p_.bias_step) : 0;
    for (int64_t i = planes.begin; i < planes.end; ++i) {
      for (int64_t j = rows.begin; j < rows.end; ++j) {
        for (int64_t k = columns.begin; k < columns.end; ++k) {
          const int64_t from = inputs + z.source(at[0], i) * z.input_step +
                               y.source(at[1], j) * y.input_step +
                               x.source(at[2], k) * x.input_step;
          const int64_t tap = weights + i * z.weight_step + j * y.weight_step + k * x.weight_step;
          for (int64_t own = 0; own < p_.in_channels && sum == sum; ++own) {
            sum += element(call.input, from + own * p_.input.channel) *
                   element(call.weight, tap + own * p_.weight.in_channel);
          }
        }
      }
    }
    return sum;
  }

  double element(const std::byte* tensor, int64_t offset) const {
    double value;
    widen_(&value, DType::kFloat64, tensor + offset * size_, p_.dtype, 1);
    return value;
  }

  ConvolutionPiece p_;
  int64_t size_;
  ops::IndexRange inner_;  // of the last axis
  Converter widen_, narrow_;
};

}  // namespace

std::unique_ptr<Step> plan_edges(const ConvolutionPiece& piece) {
  return std::make_unique<Edges>(piece);
}

}  // namespace hotops::cpu::convolution
