#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "backends/device/backend.h"
#include "backends/library/composer.h"

namespace hotops::library {

// What one call brings that its plan does not know.
struct Choice {
  int variant = 0;                      // each has a program of its own
  std::array<double, 12> numbers = {};  // see Scalar::of_run
  void* extra = nullptr;                // see Composer::extra
};

// The programs of one plan, each composed when a call first needs it.
class Composition {
 public:
  using Compose = std::function<void(Composer&, int variant)>;

  explicit Composition(std::span<const Operand> operands)
      : operands_(operands.begin(), operands.end()) {}

  std::span<Operand> operands() { return operands_; }
  // `out`, which may be null, is the operand that others may share an address with.
  void define(const Operand* out, Compose compose);

  void run(void* const* data, const Choice& choice, void* stream) const;

 private:
  uint64_t in_place(void* const* data) const;

  std::vector<Operand> operands_;
  int out_ = -1;
  Compose compose_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<int, uint64_t>, std::unique_ptr<Program>> programs_;
};

// Runs one of a plan's programs on a call's tensors.
struct Submit {
  void operator()(const Choice& choice) const { composition.run(frame.data, choice, frame.stream); }

  const Composition& composition;
  const Frame& frame;
};

// A Recipe has `compose(composer, spec)`, or `compose(composer, spec, variant)`. A run brings the
// schema's Numbers in their order, unless the Recipe's `run(spec, args, submit)` makes another
// Choice. It may declare `kTakesFloat64` and `kIsLong`.
template <class Op, class Recipe>
class ComposedPlan final : public Plan {
 public:
  static std::unique_ptr<Plan> make(const PlanRequest& request) {
    return std::make_unique<ComposedPlan>(request);
  }

  explicit ComposedPlan(const PlanRequest& request)
      : device_(device::device_of(
            request, requires { Recipe::kTakesFloat64; })),
        composition_(request.operands),
        spec_(Op::spec_of({composition_.operands(), request.settings})) {
    const Operand* out = nullptr;
    if constexpr (requires { spec_.out; }) out = &spec_.out;
    composition_.define(out, [this](Composer& composer, [[maybe_unused]] int variant) {
      if constexpr (requires { Recipe::compose(composer, spec_); }) {
        Recipe::compose(composer, spec_);
      } else {
        Recipe::compose(composer, spec_, variant);
      }
    });
  }

  void run(const Frame& frame) const override {
    const device::DeviceScope scope(device_);
    const Submit submit{composition_, frame};
    if constexpr (requires { &Recipe::run; }) {
      Recipe::run(spec_, Op::args_of(frame), submit);
    } else {
      Choice choice;
      static_assert(Op::kNumbers.size() <= choice.numbers.size());
      for (int i = 0; i < std::ssize(Op::kNumbers); ++i) choice.numbers[i] = frame.numbers[i].real;
      submit(choice);
    }
  }

  bool is_long() const override {
    return requires { Recipe::kIsLong; };
  }

 private:
  int device_;
  Composition composition_;
  typename Op::Spec spec_;  // refers to the composition's operands
};

// One of these at namespace scope registers a recipe as its library loads. It is implementation 1
// where a vendor has a fused call, whichever of the two registers first.
template <class Op, class Recipe>
struct Composed {
  Composed() {
    const bool is_fused = device::backend().planner(Op::schema.id, 0) != nullptr;
    device::backend().add_planner(Op::schema.id, is_fused, ComposedPlan<Op, Recipe>::make);
  }
};

struct FusedRegistration {
  FusedRegistration(int op, Planner fused) {
    if (Planner composed = device::backend().planner(op, 0))
      device::backend().add_planner(op, 1, composed);
    device::backend().add_planner(op, 0, fused);
  }
};

}  // namespace hotops::library
