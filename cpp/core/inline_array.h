#pragma once

#include <cstddef>
#include <type_traits>

namespace hotops {

// An uninitialised array, sized at run time, that allocates only beyond `kInline` elements.
template <class T, size_t kInline>
class InlineArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit InlineArray(size_t size)
      : items_(size <= kInline ? inline_ : new T[size]), size_(size) {}
  InlineArray(const InlineArray&) = delete;
  InlineArray& operator=(const InlineArray&) = delete;
  ~InlineArray() {
    if (size_ > kInline) delete[] items_;
  }

  size_t size() const { return size_; }
  T* data() { return items_; }
  const T* data() const { return items_; }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }

 private:
  T* items_;
  size_t size_;
  T inline_[kInline];
};

}  // namespace hotops
