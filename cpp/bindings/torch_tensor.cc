#include "bindings/torch_tensor.h"

#include <nanobind/stl/string.h>

#include "bindings/values.h"
#include "core/host_memory.h"

namespace hotops::python {
namespace {

struct Place {
  intptr_t address;
  int64_t storage_bytes;
};

Place place_of(PyObject* tensor) {
  const TorchLibrary* torch = torch_library;
  if (torch == nullptr) {
    const nb::object place = ask_torch_rules("place_of", nb::handle(tensor));
    return {nb::cast<intptr_t>(place[0]), nb::cast<int64_t>(place[1])};
  }
  void* data = nullptr;
  int64_t bytes = 0;
  torch->get_data_ptr(torch->handle_of(tensor), &data);
  torch->get_storage_size(torch->handle_of(tensor), &bytes);
  return {reinterpret_cast<intptr_t>(data), bytes};
}

}  // namespace

const char* check_by_torch_rules(PyObject* tensor, ArgumentName name, Access access) {
  const nb::object fault = ask_torch_rules("fault_of", nb::handle(tensor));
  if (!fault.is_none()) {
    fail(fault[0].ptr() == PyExc_TypeError ? ErrorKind::kType : ErrorKind::kValue, name, " ",
         nb::cast<std::string>(fault[1]));
  }
  const bool is_protected = access == Access::kWrite &&
                            ask_torch_rules("is_protected", nb::handle(tensor)).ptr() == Py_True;
  return is_protected ? kRequiresGrad : nullptr;
}

TorchLoan::TorchLoan(PyObject* alias) : alias_(alias) {
  const Place place = place_of(alias);
  address_ = place.address;
  storage_bytes_ = place.storage_bytes;
}

ptrdiff_t TorchLoan::shift(ArgumentName name) const {
  const Place now = place_of(alias_);
  if (now.storage_bytes < storage_bytes_) [[unlikely]] {
    check_by_torch_rules(alias_, name, Access::kRead);
  }
  return now.address - address_;
}

nb::object new_torch_tensor(const Operand& result, void*& data) {
  const TorchLibrary* torch = torch_library;
  // The C interface prints its errors, so it gets no size that may fail.
  if (torch == nullptr || result.extent.end >= kLeastHugeAllocation) {
    const nb::object made =
        ask_torch_rules("new_on_host", to_tuple(result.shape), nb::str(name_of(result.dtype)));
    data = reinterpret_cast<void*>(nb::cast<uintptr_t>(made[1]));
    prefer_huge_pages(data, result.extent.end);
    return made[0];
  }
  TorchHandle tensor = nullptr;
  if (torch->empty_strided(
          result.rank(), result.shape.begin(), row_major_strides(result.shape).begin(),
          torch->dtypes[static_cast<int>(result.dtype)], torch->cpu, 0, &tensor) != 0) {
    throw std::bad_alloc();
  }
  torch->get_data_ptr(tensor, &data);
  PyObject* object = torch->wrap(tensor);
  torch->delete_tensor(tensor);
  return checked(object);
}

}  // namespace hotops::python
