#include "ops/top_k_top_p_sampling_from_logits.h"

#include <unistd.h>

#include <cmath>

#include "ops/checks.h"

namespace hotops::ops {

void expect_top_k(int64_t top_k) {
  if (top_k < -1) {
    fail(ErrorKind::kValue, "'top_k' is ", top_k, ", expected at least 1, or 0 or -1 to keep all");
  }
}

void expect_probability(const char* name, double value) {
  if (!(value >= 0 && value <= 1))
    fail(ErrorKind::kValue, ArgumentName{name}, " is ", value, ", expected 0 to 1");
}

void expect_temperature(double temperature) {
  if (temperature >= 0 && std::isfinite(temperature)) return;
  fail(ErrorKind::kValue, "'temperature' is ", temperature, ", expected a finite number from 0 up");
}

void refuse_nan(int64_t row) {
  fail(ErrorKind::kValue, "'logits' holds NaN in row ", row, ", expected none with 'check_nan'");
}

void expect_seed_for_graph(const TopKTopPSamplingFromLogits::Args& args) {
  const Number &top_k = args.top_k.number, &temperature = args.temperature.number;
  const bool is_greedy = top_k.integer == 1 || (temperature && temperature.real == 0);
  if (is_greedy || args.offset.data != nullptr) return;
  fail(ErrorKind::kValue, "'seed' is None, expected a seed while the stream is capturing: give ",
       "it or 'offset' as a tensor on the device, and change that between replays");
}

uint64_t fresh_seed() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) != 0)
    fail(ErrorKind::kRuntime, "the system gave no random seed");
  return seed;
}

void TopKTopPSamplingFromLogits::check(const Spec& spec) {
  if (spec.logits.shape[1] == 0) {
    refuse_shape(spec.logits, "a token to choose");
  }
  for (const Operand* counter : {&spec.seed, &spec.offset}) {
    if (counter->dtype != DType::kUInt64) expect_index(*counter);
  }
  for (const Operand* per_draw :
       {&spec.top_k, &spec.top_p, &spec.seed, &spec.offset, &spec.temperature, &spec.min_p}) {
    expect_broadcasts_to(*per_draw, shape_of_out(spec));
  }
}

void TopKTopPSamplingFromLogits::check(const Spec&, const Numbers& numbers) {
  if (numbers.top_k && numbers.top_k.integer < 0 && numbers.top_k.real > 0) {
    fail(ErrorKind::kValue, "'top_k' is ", static_cast<uint64_t>(numbers.top_k.integer),
         ", expected less than 2**63");
  }
  if (numbers.top_k) expect_top_k(numbers.top_k.integer);
  if (numbers.top_p) expect_probability("top_p", numbers.top_p.real);
  if (numbers.temperature) expect_temperature(numbers.temperature.real);
  if (numbers.min_p) expect_probability("min_p", numbers.min_p.real);
}

}  // namespace hotops::ops
