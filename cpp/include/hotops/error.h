#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace hotops {

// Each kind is the Python exception of the same name. Exhausted memory is std::bad_alloc.
enum class ErrorKind { kType, kValue, kIndex, kNotImplemented, kRuntime };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// A device's memory is exhausted, in its vendor's words.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}

  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // copies without throwing
};

}  // namespace hotops
