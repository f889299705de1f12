#include "backends/cpu/kernels/topk.h"

#include "backends/cpu/simd/vector.h"
#include "ops/infinity_bits.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// A row's elements as levels, which are signed integers of their own width.
//
// One pass takes each lane's peak in each block. Any k peaks are k elements, so they give a floor
// that few others reach, and a second pass looks only into the blocks that do.
template <class Level, bool kIsFloat>
class RankedRow {
 public:
  RankedRow(const TopkSearch& search, const void* input, std::byte* scratch)
      : row_(static_cast<const Level*>(input)),
        length_(search.length),
        k_(search.k),
        blocks_(length_ / kBlock),
        infinity_(static_cast<Level>(ops::infinity_bits(search.dtype))),
        flip_((has_sign(search.dtype) ? 0 : kLowest) ^ (search.wants_largest ? 0 : -1)),
        candidates_(as<Ranked>(scratch)),
        peaks_(as<Level>(scratch + search.room() * sizeof(Ranked))) {}

  const Ranked* best() const {
    for (int64_t block = 0; block < blocks_; ++block) store(peaks_ + block * kStep, peak_of(block));
    int64_t count = collect(floor_of_peaks());
    if (count < k_) count = collect(kLowest);  // another thread has changed the row
    sort_best(candidates_, count, k_);
    return candidates_;
  }

 private:
  static constexpr int kStep = kLanes<Level>, kBlock = TopkSearch::kBlockVectors * kStep;
  static constexpr auto kLowest = static_cast<Level>(uint64_t{1} << (8 * sizeof(Level) - 1));
  static constexpr Level kHighest = ~kLowest;
  static_assert(kBlock <= TopkSearch::kLongestBlock);

  HOTOPS_INLINE Vec<Level> levels_of(Vec<Level> bits) const {
    if constexpr (kIsFloat) {
      const Vec<Level> size = bits & kHighest, is_negative = bits < 0;
      bits = size > infinity_ ? splat(kHighest) : (size ^ is_negative) - is_negative;
    }
    return bits ^ flip_;
  }

  HOTOPS_INLINE Vec<Level> peak_of(int64_t block) const {
    const Level* const first = row_ + block * kBlock;
    Vec<Level> peak = levels_of(load(first));
#pragma GCC unroll 16
    for (int i = kStep; i < kBlock; i += kStep) peak = max(peak, levels_of(load(first + i)));
    return peak;
  }

  // The k-th highest among the peaks of about 2k groups of elements, or of as many as there are.
  Level floor_of_peaks() const {
    const int64_t groups = lesser(blocks_, ceil_div(2 * k_, kStep));
    if (groups * kStep < k_) return kLowest;
    for (int64_t group = 0; group < groups; ++group) {
      Vec<Level> peak = splat(kLowest);
      for (int64_t block = group; block < blocks_; block += groups) {
        peak = max(peak, load(peaks_ + block * kStep));
      }
      for (int lane = 0; lane < kStep; ++lane) candidates_[group * kStep + lane] = {peak[lane], 0};
    }
    return static_cast<Level>(keep_best(candidates_, groups * kStep, k_));
  }

  HOTOPS_INLINE static bool reaches(Vec<Level> levels, Level floor) {
    return any(bits_as<I32>(levels >= floor) != 0);
  }

  // Lists candidates that include the best k of those from `floor` up, and gives their count.
  int64_t collect(Level floor) const {
    int64_t count = 0;
    const auto append = [&](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
      const Vec<Level> levels = levels_of(load(row_ + i, lanes));
      if (!reaches(levels, floor)) return;
      for (int lane = 0, end = lesser(kStep, length_ - i); lane < end; ++lane) {
        candidates_[count] = {levels[lane], i + lane};
        count += levels[lane] >= floor;
      }
    };
    for (int64_t block = 0; block < blocks_; ++block) {
      if (!reaches(load(peaks_ + block * kStep), floor)) continue;
      for (int i = 0; i < kBlock; i += kStep) append(block * kBlock + i, AllLanes{});
      if (count < 2 * k_) continue;
      const int64_t last = keep_best(candidates_, count, k_);
      count = k_;
      if (last == kHighest) return count;
      floor = static_cast<Level>(last + 1);  // a later equal loses
    }
    const int64_t rest = blocks_ * kBlock;
    for_each_vector<Level>(length_ - rest, [&](int64_t i, auto lanes) { append(rest + i, lanes); });
    return count;
  }

  const Level* row_;
  int64_t length_, k_, blocks_;
  Level infinity_, flip_;
  Ranked* candidates_;
  Level* peaks_;
};

template <class Level, bool kIsFloat>
void topk(const TopkSearch& search, void* values, int64_t* indices, const void* input,
          std::byte* scratch) {
  const Ranked* const best = RankedRow<Level, kIsFloat>(search, input, scratch).best();
  for (int64_t i = 0; i < search.k; ++i) {
    indices[i] = best[i].index;
    __builtin_memcpy(static_cast<Level*>(values) + i,
                     static_cast<const Level*>(input) + best[i].index, sizeof(Level));
  }
}

}  // namespace

TopkKernel topk_kernel(DType dtype) {
  return visit_width(dtype, [=]<class Bits>(Bits) {
    using Level = std::make_signed_t<Bits>;
    return is_float(dtype) ? &topk<Level, (sizeof(Level) > 1)> : &topk<Level, false>;
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
