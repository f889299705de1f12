#include <cstring>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/rows/row_loop.h"
#include "schemas/causal_softmax.h"

namespace hotops::cpu {
namespace {

class CausalSoftmax {
 public:
  explicit CausalSoftmax(const ops::CausalSoftmax::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(softmax_kernel)(spec.out.dtype)),
        queries_(spec.out.shape[-2]),
        element_bytes_(size_of(spec.out.dtype)),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput}, {spec.input}}, 0.5,
                               softmax_scratch_bytes(spec.out.dtype, spec.out.shape[-1]))) {}

  void run(const ops::CausalSoftmax::Args& args) const {
    loop_.run({args.out, args.input}, [&](const Row& row) {
      const int64_t hidden = lesser(row.length, queries_ - 1 - row.index % queries_);
      const int64_t visible = row.length - hidden;
      if (visible != 0) kernel_(row.data[0], row.data[1], visible, row.scratch);
      std::memset(static_cast<std::byte*>(row.data[0]) + visible * element_bytes_, 0,
                  hidden * element_bytes_);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  SoftmaxKernel kernel_;
  int64_t queries_, element_bytes_;
  RowLoop loop_;
};

const Registration<ops::CausalSoftmax, CausalSoftmax> registration(backend());

}  // namespace
}  // namespace hotops::cpu
