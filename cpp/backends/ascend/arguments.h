#pragma once

// The arguments of an aclnn call: as a plan describes them, and as the vendor's objects.

#include <aclnn/acl_meta.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/library/primitives.h"

namespace hotops::ascend {

// A tensor, and where a run finds it.
struct Place {
  static constexpr int kTemporary = -1;

  // The same memory as a row-major tensor of another shape.
  Place viewed(const Shape& shape) const {
    return {{layout.dtype, shape, row_major_strides(shape)}, address, offset};
  }

  library::Tensor layout;
  int address;         // among those of the run, or kTemporary
  int64_t offset = 0;  // in bytes
};

inline Place dense_place(DType dtype, const Shape& shape, int address) {
  return {{dtype, shape, row_major_strides(shape)}, address};
}

struct Addresses {
  std::byte* of(const Place& place) const {
    void* start = place.address == Place::kTemporary ? temporaries : given[place.address];
    return static_cast<std::byte*>(start) + place.offset;
  }

  std::span<void* const> given;
  void* temporaries;
};

struct ListOf {
  Place tensor;
};
struct Float {
  double value;
};
struct Integer {
  int64_t value;
};
using Integers = std::vector<int64_t>;

// Makes and owns the vendor's objects for one executor, which they must outlive.
class Descriptors {
 public:
  // Tensors must come in the order of the signature.
  aclTensor* make(const Place& place, const Addresses& addresses);
  aclTensor* make(const std::optional<Place>& place, const Addresses& addresses) {
    return place ? make(*place, addresses) : nullptr;
  }
  aclTensorList* make(const ListOf& list, const Addresses& addresses);
  aclScalar* make(Float number, const Addresses&);
  aclScalar* make(Integer number, const Addresses&);
  // Null for none.
  aclIntArray* make(const Integers& numbers, const Addresses&);
  template <class T>
    requires std::is_scalar_v<T>
  T make(T value, const Addresses&) {
    return value;
  }

  // Whether `rebind` can reach these. It cannot reach the tensors of a list.
  bool fit(const Addresses& addresses) const;
  void rebind(aclOpExecutor* executor, const Addresses& addresses);

 private:
  struct Binding {
    Place place;
    aclTensor* tensor;
    std::byte* data;
  };

  template <class T>
  T* own(T* object, aclnnStatus (*destroy)(const T*));

  std::vector<std::shared_ptr<const void>> owned_;
  std::vector<Binding> bindings_;
};

}  // namespace hotops::ascend
