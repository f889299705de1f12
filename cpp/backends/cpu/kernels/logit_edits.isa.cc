#include "backends/cpu/kernels/logit_edits.h"

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T>
void edit(void* logits, int64_t stride, const LogitEdit* edits, int64_t count, double penalty) {
  for (int64_t i = 0; i < count; ++i) {
    T& logit = static_cast<T*>(logits)[edits[i].token * stride];
    const double value = widen(logit);
    const double scaled[] = {value * penalty, value / penalty};  // no branch could be predicted
    logit = narrow<T>(static_cast<Wide<T>>(scaled[value > 0] + edits[i].addend));
  }
}

}  // namespace

LogitEditor logit_editor(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &edit<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
