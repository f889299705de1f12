// The plan of every member of a family.

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/formula.h"
#include "backends/cpu/ops/reduction.h"
#include "backends/cpu/rows/row_loop.h"
#include "members.h"

namespace hotops::cpu {
namespace {

[[maybe_unused]] RowLoop loop_over(const ops::FormulaSpec& spec) {
  const double cost = spec.formula.is_cheap ? 0.15 : 0.5;
  if (spec.formula.family == ops::Family::kInterleaved) {
    return RowLoop::by_rows({{spec.out, Role::kOutput}, {spec.x}}, cost);
  }
  return spec.formula.family == ops::Family::kUnary || !spec.y
             ? RowLoop::by_elements({{spec.out, Role::kOutput}, {spec.x}}, cost)
             : RowLoop::by_elements({{spec.out, Role::kOutput}, {spec.x}, {spec.y}}, cost);
}

class Member {
 public:
  explicit Member(const ops::FormulaSpec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(formula_kernel)(spec.formula.index, spec.out.dtype, !spec.y)),
        dtype_(spec.out.dtype),
        y_offset_(spec.y_offset()),
        loop_(loop_over(spec)) {}

  [[gnu::always_inline]] void run(const ops::FormulaArgs& args) const {
    const void* y = static_cast<const std::byte*>(args.y) + y_offset_;
    const int64_t a = args.integer(args.first, dtype_), b = args.integer(args.second, dtype_);
    loop_.run({args.out, args.x, y},
              [this, a, b, c = args.first.real, d = args.second.real](const Row& row) {
                kernel_(row.data[0], row.data[1], row.data[2], row.length, a, b, c, d);
              });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  FormulaKernel kernel_;
  DType dtype_;
  int64_t y_offset_;
  RowLoop loop_;
};

template <class Op, class Kernel>
struct Registered {
  Registration<Op, Kernel> registration{backend()};
};
[[maybe_unused]] const ops::EachMember<Registered, Member, Reduction> registrations;

}  // namespace
}  // namespace hotops::cpu
