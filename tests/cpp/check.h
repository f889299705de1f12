// The least that a test program needs: checks that count failures, and a main that reports them.

#pragma once

#include <atomic>
#include <cstdio>
#include <initializer_list>
#include <sstream>
#include <string>

namespace check {

inline std::atomic<int> failures{0};

inline void report(const char* file, int line, const std::string& what) {
  constexpr int kMostPrinted = 20;
  if (failures++ < kMostPrinted) std::fprintf(stderr, "%s:%d: %s\n", file, line, what.c_str());
}

template <class Found, class Expected>
void equal(const Found& found, const Expected& expected, const char* text, const char* file,
           int line) {
  if (found == static_cast<Found>(expected)) return;
  std::ostringstream what;
  what << text << " is " << found << ", expected " << expected;
  report(file, line, what.str());
}

template <class Exception, class Body>
bool throws(Body body) {
  try {
    body();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

struct Test {
  const char* name;
  void (*body)();
};

inline int run(std::initializer_list<Test> tests) {
  for (const Test& test : tests) {
    const int before = failures;
    test.body();
    std::printf("%s %s\n", failures == before ? "ok    " : "FAILED", test.name);
    std::fflush(stdout);
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace check

#define CHECK(...) \
  ((__VA_ARGS__) ? void() : ::check::report(__FILE__, __LINE__, "failed: " #__VA_ARGS__))
#define CHECK_EQ(found, expected) ::check::equal(found, expected, #found, __FILE__, __LINE__)
#define TEST(body) (::check::Test{#body, body})
