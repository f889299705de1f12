#include "backends/library/ops/draw_settings.h"

#include <bit>

#include "backends/device/conversion_on_host.h"
#include "backends/library/arithmetic.h"
#include "ops/views.h"

namespace hotops::library {
namespace {

using Op = ops::TopKTopPSamplingFromLogits;

// On the host each is 64 bits: the numbers 2 * i and 2 * i + 1 of a run if all draws share it, and
// else row i of the run's extra memory. A real is a float32, so its second number is free.
enum Setting { kTopK, kTopP, kSeed, kOffset, kTemperature, kMinP, kSettings };
constexpr int kPlaceMattersNumber = 2 * kTopP + 1;

std::array<const Operand*, kSettings> settings_of(const Op::Spec& spec) {
  return {&spec.top_k, &spec.top_p, &spec.seed, &spec.offset, &spec.temperature, &spec.min_p};
}

bool is_on_device(const Operand& given) { return given && given.device != kHost; }

bool is_uploaded(const Operand& given) {
  return given && given.device == kHost && ops::stride_from_end(given, -1) != 0;
}

uint64_t encode(int setting, const Operand& operand, TensorOrNumber given, int64_t draw) {
  if (given.data != nullptr) {
    const int64_t step = ops::stride_from_end(operand, -1) * size_of(operand.dtype);
    given.data = static_cast<const std::byte*>(given.data) + draw * step;
  }
  if (setting == kTopP || setting == kTemperature || setting == kMinP) {
    const auto real = std::bit_cast<double>(device::bits_as(DType::kFloat64, given, operand.dtype));
    setting == kTemperature ? ops::expect_temperature(real)
                            : ops::expect_probability(setting == kTopP ? "top_p" : "min_p", real);
    return device::bits_as(DType::kFloat32, given, operand.dtype);
  }
  const uint64_t bits = device::bits_as(DType::kInt64, given, operand.dtype);
  if (setting == kTopK) ops::expect_top_k(static_cast<int64_t>(bits));
  return bits;
}

}  // namespace

DrawSettings::DrawSettings(Composer& composer, const Op::Spec& spec, bool is_tempered) {
  const int64_t draws = spec.out.shape[0];
  const auto number = [&](int index) {
    return composer.constant(DType::kInt32, Scalar::of_run(index));
  };
  const auto words_of = [&](int setting) {
    const Operand& given = *settings_of(spec)[setting];
    if (is_on_device(given)) return Words::of(composer[given].unsqueezed(-1));
    if (!is_uploaded(given)) return Words{number(2 * setting), number(2 * setting + 1)};
    return Words::of(composer.extra(DType::kInt64, {kSettings, draws, 1}).at(0, setting));
  };
  const auto real_of = [&](int setting) {
    const Operand& given = *settings_of(spec)[setting];
    return is_on_device(given) ? widened(composer[given]).unsqueezed(-1)
                               : words_of(setting).low.part(DType::kFloat32);
  };
  const Words k = words_of(kTopK);
  top_k = select(equal(k.high, 0) & (0 < k.low), k.low, INT32_MAX);
  top_p = real_of(kTopP);
  if (is_tempered) {
    temperature = real_of(kTemperature);
    min_p = real_of(kMinP);
  }
  counters = {words_of(kSeed), words_of(kOffset)};
  place = arange(composer, draws).unsqueezed(1) * number(kPlaceMattersNumber);
}

HostSettings::HostSettings(const Op::Spec& spec, const Op::Args& args) {
  const int64_t draws = spec.out.shape[0];
  std::array given{args.top_k, args.top_p, args.seed, args.offset, args.temperature, args.min_p};
  if (!args.temperature.number) given[kTemperature].number = Number::of_real(1);
  const bool has_seed = args.seed.data != nullptr || args.seed.number;
  if (!has_seed && device::is_capturing(args.stream)) ops::expect_seed_for_graph(args);
  if (!has_seed) given[kSeed].number = Number::of_integer(static_cast<int64_t>(ops::fresh_seed()));
  std::vector<uint64_t> rows;
  for (int setting = 0; setting < kSettings; ++setting) {
    const Operand& operand = *settings_of(spec)[setting];
    if (is_on_device(operand)) continue;
    if (!is_uploaded(operand)) {
      const uint64_t bits = encode(setting, operand, given[setting], 0);
      for (int word : {0, 1}) choice.numbers[2 * setting + word] = word_of(bits, word);
      continue;
    }
    if (device::is_capturing(args.stream)) {
      fail(ErrorKind::kValue, operand.name,
           " is on the host, expected a number or a tensor on the ",
           "device while the stream is capturing");
    }
    rows.resize(kSettings * draws);
    for (int64_t draw = 0; draw < draws; ++draw) {
      rows[setting * draws + draw] = encode(setting, operand, given[setting], draw);
    }
  }
  const bool varies = spec.seed.shape.count() > 1 || spec.offset.shape.count() > 1;
  choice.numbers[kPlaceMattersNumber] = !has_seed || !varies;
  if (rows.empty()) return;
  const auto bytes = static_cast<int64_t>(rows.size() * sizeof rows[0]);
  choice.extra = uploaded_.emplace(bytes, args.stream).data();
  copy_bytes(choice.extra, rows.data(), bytes, device::Direction::kToDevice, args.stream);
  device::wait_for(args.stream);
}

}  // namespace hotops::library
