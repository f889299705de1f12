// Checks the software stand-in for AMX where it differs from a plain product.

#include "backends/cpu/simd/tiles_stand_in.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cfenv>
#include <csignal>
#include <vector>

#include "backends/cpu/isa.h"
#include "check.h"

namespace {

using namespace hotops::cpu;

// One sum in tile 0, from a row in tile 1 and a column in tile 2.
AmxConfig one_sum(int steps) {
  AmxConfig config;
  config.rows[0] = config.rows[1] = 1;
  config.rows[2] = steps;
  config.row_bytes[0] = config.row_bytes[2] = 4;
  config.row_bytes[1] = 4 * steps;
  return config;
}

float dot(float sum, const std::vector<float>& a, const std::vector<float>& b) {
  SoftwareTiles tiles(one_sum(a.size() / 2));
  tiles.load(0, &sum, 4);
  for (int tile : {1, 2}) {
    std::vector<uint16_t> bits;
    for (float value : tile == 1 ? a : b) bits.push_back(std::bit_cast<uint32_t>(value) >> 16);
    tiles.load(tile, bits.data(), 4);
  }
  tiles.dot_bfloat16(0, 1, 2);
  tiles.store(0, &sum, 4);
  return sum;
}

void sums_go_in_the_order_of_the_manual() {
  CHECK_EQ(dot(0, {0x1p24, 1, -0x1p24, 1}, {1, 1, 1, 1}), 2);
  CHECK_EQ(dot(0x1p24, {1, 1}, {1, 1}), 0x1p24 + 2);
}

void rounding_is_to_nearest_even_in_any_mode() {
  std::fesetround(FE_UPWARD);
  CHECK_EQ(dot(0x1p24, {1, 0}, {1, 0}), 0x1p24);
  CHECK_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

void subnormals_count_as_zero() {
  CHECK_EQ(dot(0, {0x1p-127, 0}, {0x1p100, 0}), 0);
  CHECK_EQ(dot(0, {0x1p-100, 0}, {0x1p-27, 0}), 0);
  CHECK_EQ(dot(0x1p-127, {0x1p-126, 0}, {1, 0}), 0x1p-126);
}

void bytes_have_the_signs_asked_for() {
  const uint8_t a[] = {255, 1, 0, 0}, b[] = {254, 3, 0, 0};
  const int expected[2][2] = {{255 * 254, 255 * -2}, {-254, 2}};
  for (bool a_is_signed : {false, true}) {
    for (bool b_is_signed : {false, true}) {
      SoftwareTiles tiles(one_sum(1));
      tiles.load(1, a, 4);
      tiles.load(2, b, 4);
      tiles.dot_bytes(0, 1, a_is_signed, 2, b_is_signed);
      int32_t sum = 0;
      tiles.store(0, &sum, 4);
      CHECK_EQ(sum, expected[a_is_signed][b_is_signed] + 3);
    }
  }
}

bool aborts(void (*misuse)(SoftwareTiles&)) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    close(STDERR_FILENO);
    SoftwareTiles tiles(one_sum(2));
    misuse(tiles);
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

void what_would_fault_aborts() {
  CHECK(!aborts([](SoftwareTiles& tiles) { tiles.dot_bfloat16(0, 1, 2); }));
  CHECK(aborts([](SoftwareTiles& tiles) { tiles.zero(3); }));
  CHECK(aborts([](SoftwareTiles& tiles) { tiles.dot_bfloat16(0, 2, 1); }));
  CHECK(aborts([](SoftwareTiles&) { SoftwareTiles second(one_sum(1)); }));
}

void only_its_name_switches_it_on() {
  CHECK(!has_features(feature::kAmxStandIn));
  set_active_isa(kAllIsas[0], MatrixUnit::kStandIn);
  CHECK(has_features(feature::kAmxStandIn | feature::kAmxBf16 | feature::kAmxInt8));
  set_active_isa(kAllIsas[0]);
  CHECK(!has_features(feature::kAmxTile));
}

}  // namespace

int main() {
  return check::run({TEST(sums_go_in_the_order_of_the_manual),
                     TEST(rounding_is_to_nearest_even_in_any_mode), TEST(subnormals_count_as_zero),
                     TEST(bytes_have_the_signs_asked_for), TEST(what_would_fault_aborts),
                     TEST(only_its_name_switches_it_on)});
}
