#include "bindings/packed_weight.h"

#include <nanobind/stl/string.h>

#include "bindings/arguments.h"
#include "bindings/recording.h"
#include "bindings/results.h"
#include "bindings/tensor.h"
#include "bindings/torch_call.h"
#include "bindings/values.h"
#include "ops/pack.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

void expect_no_recording() {
  if (Recording::of_thread().empty()) return;
  fail(ErrorKind::kRuntime, "a replay would not repeat this. Call it before hotops.record()");
}

PackedWeight pack_object(PyObject* source, nb::handle format, nb::handle given_stream) {
  expect_no_recording();
  std::optional<std::string_view> name;
  if (!format.is_none()) {
    if (!PyUnicode_Check(format.ptr())) refuse_type({"format"}, format.ptr(), "a string or None");
    name = utf8_of(format.ptr());
  }
  void* stream = given_stream.is_none() ? nullptr : read_stream(given_stream.ptr());
  Layout layout;
  Borrowed borrowed;
  View view = read_tensor(source, {"weight"}, Access::kRead, layout, borrowed);
  if (given_stream.is_none() || is_always_asked(layout.device())) {
    void* const current = current_stream(layout.device(), {&source, 1}, &layout);
    if (given_stream.is_none()) stream = current;
  }
  if (awaits_stream(layout)) {
    view = read_for_stream(source, {"weight"}, Access::kRead, stream, layout, borrowed);
  }
  if (borrowed.from_torch) begin_torch_call({&source, 1});
  std::optional<PackedWeight> packed;
  without_gil([&] { packed = ops::pack({{"weight"}, layout}, view.data, name, stream); });
  return *packed;
}

Tensor unpack(const PackedWeight& weight) {
  expect_no_recording();
  const Operand plain({"out"}, weight.contents().layout);
  Tensor made = Tensor::allocate(plain);
  without_gil([&] { ops::unpack(weight, plain, made.data, nullptr); });
  return made;
}

nb::tuple facts_of(const PackedWeight& weight) {
  const Operand plain({"self"}, weight.contents().layout);
  return nb::make_tuple(to_tuple(plain.shape), name_of(plain.dtype), join({plain.device}),
                        std::string(weight.format()), weight.nbytes());
}

}  // namespace

PyTypeObject* packed_type = nullptr;

void bind_packed_weight(nb::module_& module) {
  nb::class_<PackedWeight> type(module, "Packed");
  packed_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def(
          "__init__",
          [](PackedWeight* self, nb::handle weight, nb::handle format, nb::handle stream) {
            new (self) PackedWeight(
                named("pack", [&] { return pack_object(weight.ptr(), format, stream); }));
          },
          "weight"_a.none(), "format"_a.none(), "stream"_a.none())
      .def("_describe", facts_of)
      .def("unpack",
           [](const PackedWeight& self) { return named("unpack", [&] { return unpack(self); }); });
}

}  // namespace hotops::python
