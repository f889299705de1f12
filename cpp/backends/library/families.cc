// The recipe of every member of a family.

#include <cmath>

#include "backends/library/composition.h"
#include "backends/library/functions.h"
#include "members.h"

namespace hotops::library {
namespace functions {
#define HOTOPS_FORMULA
#include "formulas.inc"
}  // namespace functions

namespace {

using functions::Float, functions::Integer;

struct Recipe {
  // An integer call whose first number is 1 has a program of its own, which is shorter. A run
  // brings each number as a float, or as two words.
  enum Variant { kPlain, kScaledIntegers };

  static void compose(Composer& composer, const ops::FormulaSpec& spec, int variant) {
    Value x = composer[spec.x], y = composer[spec.y];
    const Value out = composer[spec.out];
    if (variant == kPlain && compose_as_one_call(spec.formula, out, x, y)) return;
    if (spec.formula.family == ops::Family::kInterleaved) {
      const Value both = is_float(x.dtype) ? widened(x) : x;
      x = both.sliced(-1, 0, out.shape[-1], 2);
      y = both.sliced(-1, 1, out.shape[-1], 2);
    } else if (spec.formula.family == ops::Family::kGated) {
      const Value both = is_float(x.dtype) ? widened(x) : x;
      x = both.sliced(-1, 0, out.shape[-1]);
      y = both.sliced(-1, out.shape[-1], out.shape[-1]);
    }
    using Compose = void (*)(const Value&, const Value&, const Value&, int);
    ops::visit_index<Compose, 0, ops::kFirstReduction>(spec.formula.index, [](auto index) {
      return compose_formula<decltype(index)::value>;
    })(out, x, y, variant);
  }

  static void run(const ops::FormulaSpec& spec, const ops::FormulaArgs& args,
                  const Submit& submit) {
    const DType dtype = spec.out.dtype;
    if (is_float(dtype)) return submit({kPlain, {args.first.real, 0, args.second.real}});
    const uint64_t a = args.integer(args.first, dtype), b = args.integer(args.second, dtype);
    submit({a == 1 ? kPlain : kScaledIntegers,
            {word_of(a, 0), word_of(a, 1), word_of(b, 0), word_of(b, 1)}});
  }

 private:
  // For the formulas that a vendor may have whole. False if this is none of them.
  static bool compose_as_one_call(const ops::Formula& formula, const Value& out, const Value& x,
                                  const Value& y) {
    const std::string_view text = formula.text;
    const Primitive arithmetic = text == "x * y" ? Primitive::kMul : Primitive::kAdd;
    if (formula.family == ops::Family::kGated) {
      const int64_t width = out.shape[-1], rows = out.count() / width;
      const std::vector dense{like(out, {rows, width}), like(x, {rows, 2 * width})};
      if (text != "silu(x) * y" || !takes_dense(Primitive::kSwiGlu, dense)) return false;
      along_rows(out, Primitive::kSwiGlu, x);
    } else if ((text == "x * y" || text == "x + alpha * y") && y && is_integer(out.dtype) &&
               takes_uniform(arithmetic, out.dtype)) {
      map_into(out, arithmetic, {x, y}, {1});
    } else if (text == "relu(x)" && !has_sign(out.dtype)) {
      assign(out, x);
    } else {
      return false;
    }
    return true;
  }

  template <int kFormula>
  static void compose_formula(const Value& out, const Value& x, const Value& y, int variant) {
    constexpr ops::Formula kFacts = ops::kFormulas[kFormula];
    if constexpr (kFacts.integers != ops::Integers::kRefused) {
      if (!is_float(out.dtype)) {
        const Integer a = Integer::of(x);
        const Integer second =
            kFacts.names_second || !y ? a.with(Scalar::of_run(2), Scalar::of_run(3)) : a;
        const Integer b = kFacts.family == ops::Family::kUnary ? a : y ? Integer::of(y) : second;
        const Integer first =
            variant == kPlain ? constant(a, 1) : a.with(Scalar::of_run(0), Scalar::of_run(1));
        return functions::compute<kFormula>(a, b, first, second).store(out);
      }
    }
    const Float a = Float::of(x);
    const Float first = constant(a, Scalar::of_run(0)), second = constant(a, Scalar::of_run(2));
    functions::compute<kFormula>(a, y ? Float::of(y) : second, first, second).store(out);
  }
};

struct Reduction {
  static void compose(Composer& composer, const ops::ReductionSpec& spec) {
    const Value out = composer[spec.out];
    const int64_t count = spec.terms.shape.count();
    if (count == 0) return fill(out, spec.formula.averages ? NAN : 0);
    const Value rows = reshaped(composer[spec.input].permuted(spec.order), {out.count(), count});
    const Value terms = ops::visit_index<Value, ops::kFirstReduction, ops::kFormulaCount>(
        spec.formula.index, [x = Float::of(rows)](auto index) {
          return functions::compute<decltype(index)::value>(x, x, x, x).value();
        });
    const Value totals = row_sum(terms.broadcast(rows.shape));
    assign(out, reshaped(spec.formula.averages ? totals * (1.0 / count) : totals, out.shape));
  }
};

[[maybe_unused]] const ops::EachMember<Composed, Recipe, Reduction> registrations;

}  // namespace
}  // namespace hotops::library
