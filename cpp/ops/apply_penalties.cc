#include "ops/apply_penalties.h"

#include <cmath>

namespace hotops::ops {
namespace {

void expect_finite(const char* name, double value) {
  if (std::isfinite(value)) return;
  fail(ErrorKind::kValue, ArgumentName{name}, " is ", value, ", expected a finite number");
}

}  // namespace

void Penalties::check() const {
  expect_finite("repetition_penalty", repetition);
  expect_finite("frequency_penalty", frequency);
  expect_finite("presence_penalty", presence);
  if (repetition <= 0) {
    fail(ErrorKind::kValue, "'repetition_penalty' is ", repetition, ", expected more than 0");
  }
}

void ApplyPenalties::check(const Spec&, const Numbers& numbers) {
  Penalties::of(numbers.repetition_penalty, numbers.frequency_penalty, numbers.presence_penalty)
      .check();
}

}  // namespace hotops::ops
