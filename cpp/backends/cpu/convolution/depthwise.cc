// A convolution whose groups have one input channel. A task stages a block of the input as padded
// float32, so that each tap of a row of outputs reads one dense run.

#include <cstring>
#include <vector>

#include "backends/cpu/convolution/kernels.h"
#include "backends/cpu/convolution/step.h"
#include "backends/cpu/rows/convert.h"

namespace hotops::cpu::convolution {
namespace {

// What a block should hold, so that it stays in the first cache.
constexpr int64_t kBlockFloats = 4096;
// Where channels lie side by side, a block has a cache line of them.
constexpr int64_t kLineChannels = 16;

int64_t reach_of(const ConvolutionAxis& axis) { return (axis.taps - 1) * axis.dilation; }

bool is_across(int64_t groups, int64_t group_step, int64_t step) {
  return groups > 1 && magnitude(group_step) < magnitude(step);
}

class Depthwise final : public Step {
 public:
  explicit Depthwise(const ConvolutionPiece& piece)
      : p_(piece),
        z_(p_.axes[0]),
        y_(p_.axes[1]),
        x_(p_.axes[2]),
        reads_across_(is_across(p_.groups, p_.input.group, x_.input_step)),
        writes_across_(is_across(p_.groups, p_.out.group, x_.out_step)),
        size_(size_of(p_.dtype)),
        copy_(HOTOPS_FOR_ACTIVE_ISA(box_copier)(p_.dtype)),
        widen_(HOTOPS_FOR_ACTIVE_ISA(converter)(DType::kFloat32, p_.dtype)),
        narrow_(HOTOPS_FOR_ACTIVE_ISA(converter)(p_.dtype, DType::kFloat32)),
        channels_(reads_across_ || writes_across_ ? kLineChannels : 1),
        columns_(lesser(x_.outputs, greater(kBlockFloats / channels_ / 2, reach_of(x_)))),
        phase_floats_(columns_ + reach_of(x_) / x_.stride),
        row_floats_(x_.stride * phase_floats_) {
    const int64_t fitting = kBlockFloats / (channels_ * z_.taps * y_.stride * row_floats_);
    rows_ = lesser(y_.outputs, greater(fitting, reach_of(y_) + 1));
    plane_floats_ = ((rows_ - 1) * y_.stride + reach_of(y_) + 1) * row_floats_;
    // Odd numbers of cache lines, so that the channels fall into different sets. The results follow
    // the inputs, so a vector that starts in those stays within the scratch.
    staged_floats_ = round_up(z_.taps * plane_floats_, 16) | 16;
    result_floats_ = round_up(rows_ * columns_, 16) | 16;
    for (int64_t tap = 0; tap < p_.taps(); ++tap) {
      const int64_t row = tap / x_.taps, column = tap % x_.taps * x_.dilation;
      offsets_.push_back(row / y_.taps * plane_floats_ + row % y_.taps * y_.dilation * row_floats_ +
                         column % x_.stride * phase_floats_ + column / x_.stride);
    }
    spare_offset_ = channels_ * (staged_floats_ + result_floats_) + p_.taps() + 1;
    const int64_t spare_bytes = size_ == 2 ? 2 * spare_offset_ : 0;
    worker_bytes = round_up(spare_offset_ * sizeof(float) + spare_bytes, 4096);
    name = HOTOPS_FOR_ACTIVE_ISA(depthwise_name)();
    effort = {(0.3 + 0.03 * p_.taps()) * p_.images * p_.groups * p_.out_channels * p_.positions()};
  }

  void run(const Call& call) const override {
    const int64_t counts[] = {ceil_div(x_.outputs, columns_), ceil_div(y_.outputs, rows_),
                              z_.outputs, ceil_div(p_.groups, channels_), p_.images};
    const int64_t tasks = counts[0] * counts[1] * counts[2] * counts[3] * counts[4];
    parallel_for(tasks, call.threads, [&](int64_t task, int worker) {
      int64_t at[std::size(counts)];
      for (size_t i = 0; i < std::size(counts); task /= counts[i++]) at[i] = task % counts[i];
      const int64_t x = at[0] * columns_, y = at[1] * rows_, group = at[3] * channels_;
      const Block block{at[4],
                        group,
                        at[2],
                        y,
                        x,
                        lesser(channels_, p_.groups - group),
                        lesser(rows_, y_.outputs - y),
                        lesser(columns_, x_.outputs - x)};
      auto* const staged = reinterpret_cast<float*>(call.scratch + worker * worker_bytes);
      widened(staged, staged + spare_offset_, block.channels * staged_floats_,
              [&](std::byte* to) { stage(to, call.input, block); });
      for (int64_t member = 0; member < p_.out_channels; ++member) sum(call, staged, block, member);
    });
  }

 private:
  struct Block {
    int64_t image, group, z, y, x;
    int64_t channels, rows, columns;
  };

  // Has `fill` write `count` elements of the tensors' dtype, and leaves them at `to` as float32.
  template <class Fill>
  void widened(float* to, float* spare, int64_t count, Fill fill) const {
    fill(reinterpret_cast<std::byte*>(size_ == 2 ? spare : to));
    if (size_ == 2) widen_(to, DType::kFloat32, spare, p_.dtype, count);
  }

  // A staged row has the inputs with each remainder by the stride one after another.
  void stage(std::byte* staged, const std::byte* input, const Block& block) const {
    const int64_t rows = (block.rows - 1) * y_.stride + reach_of(y_) + 1;
    const int64_t count = block.columns + reach_of(x_) / x_.stride;
    const int64_t front = z_.source(block.z, 0), top = y_.source(block.y, 0);
    const int64_t left = x_.source(block.x, 0);
    const ops::IndexRange planes = ops::range_within(front, z_.dilation, z_.taps, z_.inputs);
    const ops::IndexRange held = ops::range_within(top, 1, rows, y_.inputs);
    const bool is_inside = planes.end - planes.begin == z_.taps && held.end - held.begin == rows &&
                           left >= 0 && left + count * x_.stride <= x_.inputs;
    if (!is_inside) std::memset(staged, 0, block.channels * staged_floats_ * size_);
    for (int64_t phase = 0; phase < x_.stride && held.begin < held.end; ++phase) {
      const ops::IndexRange part = ops::range_within(left + phase, x_.stride, count, x_.inputs);
      const BoxAxis channel{block.channels, staged_floats_, p_.input.group};
      const BoxAxis row{held.end - held.begin, row_floats_, y_.input_step};
      const BoxAxis column{part.end - part.begin, 1, x_.stride * x_.input_step};
      for (int64_t plane = planes.begin; plane < planes.end && column.length > 0; ++plane) {
        const int64_t to =
            plane * plane_floats_ + held.begin * row_floats_ + phase * phase_floats_ + part.begin;
        const int64_t from = block.image * p_.input.image + block.group * p_.input.group +
                             z_.source(block.z, plane) * z_.input_step +
                             (top + held.begin) * y_.input_step +
                             (left + phase + part.begin * x_.stride) * x_.input_step;
        copy_block(staged + to * size_, input + from * size_, channel, row, column, reads_across_);
      }
    }
  }

  void copy_block(void* to, const void* from, BoxAxis channel, BoxAxis row, BoxAxis column,
                  bool goes_across) const {
    goes_across ? copy_(to, from, row, column, channel) : copy_(to, from, channel, row, column);
  }

  // For output channel `member` of each of the block's groups.
  void sum(const Call& call, float* staged, const Block& block, int64_t member) const {
    float *const results = staged + channels_ * staged_floats_, *const spare =
                                                                    staged + spare_offset_;
    float* const weights = results + channels_ * result_floats_;  // and then the bias
    std::byte* const out =
        call.out + (p_.out_offset + block.image * p_.out.image + block.group * p_.out.group +
                    member * p_.out.channel + block.z * z_.out_step + block.y * y_.out_step +
                    block.x * x_.out_step) *
                       size_;
    const bool is_direct = p_.dtype == DType::kFloat32 && x_.out_step == 1;
    const int64_t taps = p_.taps();
    for (int64_t channel = 0; channel < block.channels; ++channel) {
      const int64_t group = block.group + channel;
      widened(weights, spare, taps + 1, [&](std::byte* to) {
        const int64_t own =
            p_.weight_offset + group * p_.weight.group + member * p_.weight.out_channel;
        copy_(to, call.weight + own * size_, {z_.taps, y_.taps * x_.taps, z_.weight_step},
              {y_.taps, x_.taps, y_.weight_step}, {x_.taps, 1, x_.weight_step});
        if (call.bias == nullptr) return;
        const int64_t place = (group * p_.out_channels + member) * p_.bias_step;
        std::memcpy(to + taps * size_, call.bias + place * size_, size_);
      });
      float* const to = is_direct ? reinterpret_cast<float*>(out) + channel * p_.out.group
                                  : results + channel * result_floats_;
      sum_windows_({to, staged + channel * staged_floats_, is_direct ? y_.out_step : columns_,
                    y_.stride * row_floats_, block.rows, block.columns, taps, offsets_.data(),
                    weights, call.bias ? weights[taps] : 0});
    }
    if (is_direct) return;
    if (size_ == 2)
      narrow_(spare, p_.dtype, results, DType::kFloat32, block.channels * result_floats_);
    copy_block(out, size_ == 2 ? spare : results, {block.channels, p_.out.group, result_floats_},
               {block.rows, y_.out_step, columns_}, {block.columns, x_.out_step, 1},
               writes_across_);
  }

  ConvolutionPiece p_;
  const ConvolutionAxis &z_, &y_, &x_;
  bool reads_across_, writes_across_;  // the channels, rather than along the last axis
  int64_t size_;
  BoxCopier copy_;
  Converter widen_, narrow_;
  int64_t channels_, columns_, rows_ = 0;  // of a block
  int64_t phase_floats_, row_floats_, plane_floats_ = 0, staged_floats_ = 0, result_floats_ = 0;
  int64_t spare_offset_ = 0;      // of the room for 16-bit elements
  std::vector<int64_t> offsets_;  // of each tap, in a staged channel
  decltype(&baseline::sum_windows) sum_windows_ = HOTOPS_FOR_ACTIVE_ISA(sum_windows);
};

}  // namespace

std::unique_ptr<Step> plan_depthwise(const ConvolutionPiece& piece) {
  const auto& [z, y, x] = piece.axes;
  // With wider strides or gaps, most of what a block stages would not be read.
  const bool is_compact = y.stride <= 4 && x.stride <= 4 && z.taps <= 8 && reach_of(y) <= 32 &&
                          reach_of(x) <= (z.taps * y.taps == 1 ? 4096 : 64);
  const bool suits = piece.in_channels == 1 && piece.out_channels <= 4 && is_compact &&
                     piece.dtype != DType::kFloat64;
  return suits ? std::make_unique<Depthwise>(piece) : nullptr;
}

}  // namespace hotops::cpu::convolution
