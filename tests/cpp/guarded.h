// Memory that ends at a page which may not be touched, so that no sanitizer is needed to catch a
// kernel that goes past an operand.

#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <vector>

class Guarded {
 public:
  explicit Guarded(size_t bytes) {
    const size_t page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) / page * page;
    length_ = usable + page;
    pages_ = static_cast<std::byte*>(
        mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages_ + usable, page, PROT_NONE);
    first_ = pages_ + usable - bytes;
  }
  template <class T>
  explicit Guarded(const std::vector<T>& values) : Guarded(values.size() * sizeof(T)) {
    if (!values.empty()) std::memcpy(first_, values.data(), values.size() * sizeof(T));
  }
  Guarded(const Guarded&) = delete;
  ~Guarded() { munmap(pages_, length_); }

  std::byte* get() const { return first_; }

 private:
  std::byte* pages_;
  std::byte* first_;
  size_t length_;
};
