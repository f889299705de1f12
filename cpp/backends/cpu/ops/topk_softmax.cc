#include "schemas/topk_softmax.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

template <class W>
struct Candidate {
  W score;
  int64_t expert;
};

template <class W>
bool is_higher(W a, W b) {
  return !(a <= b) && b == b;  // NaN is above every number
}

// Leaves the best `k` of `score_of(expert)` in `best`, in order.
template <class W, class ScoreOf>
void choose(Candidate<W>* best, int64_t k, int64_t experts, ScoreOf score_of) {
  for (int64_t expert = 0; expert < experts; ++expert) {
    const W score = score_of(expert);
    if (expert >= k && !is_higher(score, best[k - 1].score)) continue;
    int64_t place = lesser(expert, k - 1);
    for (; place > 0 && is_higher(score, best[place - 1].score); --place) {
      best[place] = best[place - 1];
    }
    best[place] = {score, expert};
  }
}

class TopkSoftmax {
 public:
  explicit TopkSoftmax(const ops::TopkSoftmax::Spec& spec)
      : tokens_(spec.topk_weights.shape[0]),
        k_(spec.topk_weights.shape[1]),
        dtype_(spec.topk_weights.dtype),
        renormalize_(spec.renormalize),
        softmax_(HOTOPS_FOR_ACTIVE_ISA(softmax_kernel)(dtype_)),
        experts_(spec.topk_indices),
        places_(spec.token_expert_indices),
        loop_(RowLoop::by_rows(
            {{spec.gating_output, Role::kInput, 1, dtype_},
             {spec.bias, Role::kInput, 1, dtype_},
             {spec.is_padding, Role::kInput, 0},
             {spec.topk_weights, Role::kOutput}},
            5, k_ * sizeof(Candidate<double>) + spec.gating_output.shape[1] * size_of(dtype_))) {}

  void run(const ops::TopkSoftmax::Args& args) const {
    if (k_ == 0) return;
    loop_.run({args.gating_output, args.bias, args.is_padding, args.topk_weights},
              [&](const Row& row) {
                dtype_ == DType::kFloat32 ? route<float>(row, args) : route<double>(row, args);
              });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  template <class W>
  void route(const Row& row, const ops::TopkSoftmax::Args& args) const {
    const W *logits = static_cast<const W*>(row.data[0]),
            *bias = static_cast<const W*>(row.data[1]);
    const bool is_padding = row.data[2] && *static_cast<const uint8_t*>(row.data[2]);
    W* const weights = static_cast<W*>(row.data[3]);
    auto* const best = reinterpret_cast<Candidate<W>*>(row.scratch);
    W* const probabilities = reinterpret_cast<W*>(best + k_);

    softmax_(probabilities, logits, row.length, nullptr);
    choose(best, k_, row.length, [=](int64_t expert) {
      return bias ? probabilities[expert] + bias[expert] : logits[expert];
    });
    double sum = 0;
    for (int64_t j = 0; j < k_; ++j) sum += probabilities[best[j].expert];
    const double divisor = renormalize_ && sum > 0 ? sum : 1;
    for (int64_t j = 0; j < k_; ++j) {
      weights[j] = static_cast<W>(probabilities[best[j].expert] / divisor);
      experts_.write(args.topk_indices, row.index, j, is_padding ? -1 : best[j].expert);
      places_.write(args.token_expert_indices, row.index, j, j * tokens_ + row.index);
    }
  }

  int64_t tokens_, k_;
  DType dtype_;
  bool renormalize_;
  SoftmaxKernel softmax_;
  IndexTable experts_, places_;
  RowLoop loop_;
};

const Registration<ops::TopkSoftmax, TopkSoftmax> registration(backend());

}  // namespace
}  // namespace hotops::cpu
