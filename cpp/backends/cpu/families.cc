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
  return spec.formula.family == ops::Family::kUnary
             ? RowLoop::by_elements({{spec.out, Role::kOutput}, {spec.x}}, cost)
             : RowLoop::by_elements({{spec.out, Role::kOutput}, {spec.x}, {spec.y}}, cost);
}

class Member {
 public:
  explicit Member(const ops::FormulaSpec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(formula_kernel)(spec.formula.index, spec.out.dtype)),
        y_offset_(spec.y_offset()),
        loop_(loop_over(spec)) {}

  [[gnu::always_inline]] void run(const ops::FormulaArgs& args) const {
    const void* y = static_cast<const std::byte*>(args.y) + y_offset_;
    loop_.run({args.out, args.x, y},
              [this, integer = args.number.integer, real = args.number.real](const Row& row) {
                kernel_(row.data[0], row.data[1], row.data[2], row.length, integer, real);
              });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  FormulaKernel kernel_;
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
