#include "ops/top_k_top_p_sampling_from_logits.h"

#include <algorithm>
#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/ops/draw_settings.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::TopKTopPSamplingFromLogits;

// A number from 0 up to 1 for each draw. It hashes 32-bit words, as vendors have no wider integers.
Value uniform_of(std::initializer_list<Value> words) {
  constexpr int32_t kMultiplier = 0x2c1b3c6d;
  const auto mixed = [](const Value& state) { return (state ^ high_half(state)) * kMultiplier; };
  Value state;
  for (const Value& word : words) state = mixed(mixed(state ? state + word : word + kMultiplier));
  return widened(mixed(state)) * 0x1p-32 + 0.5;
}

// The probabilities of `sorted` logits at the temperature, and 0 for those that `min_p` drops. A
// row whose peak is infinite gives none above 0, so it keeps nothing.
Value chances_of(const Value& sorted, const DrawSettings& settings) {
  if (!settings.temperature) return softmax(sorted);
  const Value is_warm = 0 < settings.temperature;
  const Value scale = reciprocal(select(is_warm, settings.temperature, 1));
  const Value chances = softmax((sorted - sorted.sliced(1, 0, 1)) * scale);
  const Value share = select(1 < settings.min_p, 1, settings.min_p);
  return select(chances < share * chances.sliced(1, 0, 1), 0, chances);
}

// The rank that each draw takes among `sorted` logits.
Value draw_ranks(const Value& sorted, const Value& ranks, const DrawSettings& settings,
                 const Value& uniform, bool is_joint) {
  Composer& composer = *sorted.composer;
  const int64_t vocabulary = sorted.shape[1];
  const Value top_p = settings.top_p;
  const Value top_k =
      settings.temperature ? select(0 < settings.temperature, settings.top_k, 1) : settings.top_k;
  const Value chances = chances_of(sorted, settings),
              is_candidate = (ranks < top_k) & (0 < chances);
  const Value sums = composer.temporary(DType::kFloat32, sorted.shape);
  along_rows(sums, Primitive::kCumsum, select(is_candidate, chances, 0));
  const Value before = filled(composer, DType::kFloat32, sorted.shape, 0);
  assign(before.sliced(1, 1, vocabulary - 1), sums.sliced(1, 0, vocabulary - 1));
  const Value allowed = is_joint ? top_p : top_p * sums.sliced(1, vocabulary - 1, 1);
  const Value is_kept =
      is_candidate & (before < select(1 <= top_p, composer.constant(DType::kFloat32, 2), allowed));
  const Value target = uniform * row_max(select(is_kept, sums, 0));
  return row_max(select(is_kept & (before <= target), ranks, 0));
}

void compose_draws(Composer& composer, const Op::Spec& spec, bool is_tempered) {
  const Value out = composer[spec.out];
  const int64_t vocabulary = spec.logits.shape[1];
  Value logits = composer[spec.logits], has_row;
  if (spec.indices) {
    const Index row = Index::into(logits.shape[0], composer[spec.indices]);
    logits = gather(logits, row.safe);
    has_row = row.is_valid.unsqueezed(1);
  }
  logits = widened(logits);
  // Adding 0 makes -0 tie with it. NaN, or a bad index, gives the row an infinite peak.
  logits = select(has_row & equal(logits, logits), logits + 0, INFINITY);
  const auto [sorted, order] = sort_rows(logits);

  const DrawSettings settings(composer, spec, is_tempered);
  const auto& [seed, offset] = settings.counters;
  const Value uniform = uniform_of({seed.low, seed.high, offset.low, offset.high, settings.place});
  const Value ranks = arange(composer, vocabulary);
  const Value rank =
      draw_ranks(sorted, ranks, settings, uniform, spec.filter_apply_order == "joint");
  const Value token = row_max(select(equal(ranks, rank), order, 0));
  const Value peak = sorted.sliced(1, 0, 1);
  assign(out, select((-INFINITY < peak) & (peak < INFINITY), token, -1).at(1, 0));
}

struct Recipe {
  // `check_nan` waits, and is not part of the plan.
  static constexpr bool kIsLong = true;
  enum Variant { kDraw, kTemperedDraw, kMarkNan };

  static void compose(Composer& composer, const Op::Spec& spec, int variant) {
    if (variant != kMarkNan) return compose_draws(composer, spec, variant == kTemperedDraw);
    const Value logits = composer[spec.logits];
    assign(composer.extra(DType::kInt32, {logits.shape[0], 1}),
           row_max(select(equal(logits, logits), 0, 1)));
  }

  static void expect_no_nan(int64_t rows, void* stream, const Submit& submit) {
    if (device::is_capturing(stream)) {
      fail(ErrorKind::kValue, "'check_nan' is True, expected False while the stream is capturing");
    }
    if (rows == 0) return;
    std::vector<int32_t> marks(rows);
    const int64_t bytes = rows * sizeof(int32_t);
    const device::Workspace workspace(bytes, stream);
    submit({.variant = kMarkNan, .extra = workspace.data()});
    copy_bytes(marks.data(), workspace.data(), bytes, device::Direction::kToHost, stream);
    device::wait_for(stream);
    if (const auto marked = std::ranges::find(marks, 1); marked != marks.end()) {
      ops::refuse_nan(marked - marks.begin());
    }
  }

  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    if (args.check_nan) expect_no_nan(spec.logits.shape[0], args.stream, submit);
    HostSettings settings(spec, args);
    const bool is_tempered =
        spec.temperature || args.temperature.number || spec.min_p || args.min_p.number;
    settings.choice.variant = is_tempered ? kTemperedDraw : kDraw;
    submit(settings.choice);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
