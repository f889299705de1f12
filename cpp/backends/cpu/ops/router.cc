#include "backends/cpu/ops/router.h"

#include <algorithm>
#include <limits>

namespace hotops::cpu {
namespace {

template <class W>
struct Candidate {
  W merit;
  int64_t index;
};

// The best `k` of what it is offered, in order. Indices must rise, so that the lower wins a tie.
template <class W>
class Best {
 public:
  Best(Candidate<W>* room, int64_t k) : best_(room), k_(k) {}

  void offer(W merit, int64_t index) {
    if (count_ == k_ && !is_higher(merit, best_[k_ - 1].merit)) return;
    count_ += count_ < k_;
    int64_t place = count_ - 1;
    for (; place > 0 && is_higher(merit, best_[place - 1].merit); --place) {
      best_[place] = best_[place - 1];
    }
    best_[place] = {merit, index};
  }

 private:
  static bool is_higher(W a, W b) { return !(a <= b) && b == b; }  // NaN is above every number

  Candidate<W>* best_;
  int64_t k_, count_ = 0;
};

template <class W>
W sum_of_best_two(const W* scores, const W* bias, int64_t count) {
  W first = -std::numeric_limits<W>::infinity(), second = first;
  bool has_nan = false;
  for (int64_t i = 0; i < count; ++i) {
    const W merit = scores[i] + bias[i];
    has_nan |= merit != merit;
    second = std::max(second, std::min(first, merit));
    first = std::max(first, merit);
  }
  return has_nan ? std::numeric_limits<W>::quiet_NaN() : first + second;
}

SoftmaxKernel kernel_for(ops::Scoring scoring, DType dtype) {
  if (scoring == ops::Scoring::kNone) return nullptr;
  return scoring == ops::Scoring::kSigmoid ? HOTOPS_FOR_ACTIVE_ISA(sigmoid_kernel)(dtype)
                                           : HOTOPS_FOR_ACTIVE_ISA(softmax_kernel)(dtype);
}

}  // namespace

Router::Router(const ops::Routing& routing)
    : tokens_(routing.weights.shape[0]),
      k_(routing.weights.shape[1]),
      groups_(routing.groups),
      kept_groups_(routing.kept_groups),
      dtype_(routing.weights.dtype),
      renormalizes_(routing.renormalizes),
      score_(kernel_for(routing.scoring, dtype_)),
      choices_(routing.choices),
      places_(routing.places),
      loop_(RowLoop::by_rows({{routing.logits, Role::kInput, 1, dtype_},
                              {routing.bias, Role::kInput, 1, dtype_},
                              {routing.is_padding, Role::kInput, 0},
                              {routing.weights, Role::kOutput}},
                             5,
                             (k_ + kept_groups_) * sizeof(Candidate<double>) +
                                 routing.logits.shape[1] * size_of(dtype_))) {}

void Router::run(const ops::RoutingArgs& args) const {
  loop_.run({args.logits, args.bias, args.is_padding, args.weights}, [&](const Row& row) {
    dtype_ == DType::kFloat32 ? route<float>(row, args) : route<double>(row, args);
  });
}

template <class W>
void Router::route(const Row& row, const ops::RoutingArgs& args) const {
  const W *logits = static_cast<const W*>(row.data[0]), *bias = static_cast<const W*>(row.data[1]);
  const bool is_padding = row.data[2] && *static_cast<const uint8_t*>(row.data[2]);
  auto *const chosen = reinterpret_cast<Candidate<W>*>(row.scratch), *const groups = chosen + k_;
  W* const room = reinterpret_cast<W*>(groups + kept_groups_);
  if (score_ != nullptr) score_(room, logits, row.length, nullptr);
  const W* const scores = score_ != nullptr ? room : logits;

  Best<W> best(chosen, k_);
  const auto offer = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) best.offer(bias ? scores[i] + bias[i] : logits[i], i);
  };
  if (kept_groups_ == groups_) {
    offer(0, row.length);
  } else {
    const int64_t size = row.length / groups_;
    Best<W> best_groups(groups, kept_groups_);
    for (int64_t first = 0; first < row.length; first += size) {
      best_groups.offer(sum_of_best_two(scores + first, bias + first, size), first);
    }
    std::sort(groups, groups + kept_groups_, [](auto a, auto b) { return a.index < b.index; });
    for (int64_t j = 0; j < kept_groups_; ++j) offer(groups[j].index, groups[j].index + size);
  }

  double sum = 0;
  for (int64_t j = 0; j < k_; ++j) sum += scores[chosen[j].index];
  const double divisor = renormalizes_ && sum != 0 ? sum : 1;
  for (int64_t j = 0; j < k_; ++j) {
    static_cast<W*>(row.data[3])[j] =
        static_cast<W>(scores[chosen[j].index] / divisor * args.scale);
    choices_.write(args.choices, row.index, j, is_padding ? -1 : chosen[j].index);
    if (args.places != nullptr) places_.write(args.places, row.index, j, j * tokens_ + row.index);
  }
}

}  // namespace hotops::cpu
