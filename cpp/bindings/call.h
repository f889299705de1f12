#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "bindings/arguments.h"
#include "bindings/held_exports.h"
#include "bindings/observe.h"
#include "bindings/results.h"
#include "bindings/streams.h"
#include "bindings/torch_call.h"
#include "core/dispatch.h"

namespace hotops::python {

// The interned names of an operator's arguments.
template <class Op>
PyObject* keywords_of[Op::kParameters.size() + std::size(kCallKeywords)];

// Generated. Bit n is set if the last of n positional arguments is an input that might be meant as
// the output.
template <class Op>
constexpr uint64_t kMistakable = 0;

// One Python call's arguments, converted once. All that the schema fixes is folded at compile time.
template <class Op>
class Call {
  static constexpr const Schema& kSchema = Op::schema;
  static constexpr size_t kParameters = Op::kParameters.size();
  static constexpr size_t kSlots = Op::kSlots.size();
  static constexpr bool kHasList = kSchema.list_parameter >= 0;
  static constexpr auto kOutputs =
      std::ranges::count(Op::kParameters, Role::kOutput, &Parameter::role);
  static_assert(kOutputs <= kMaxOutputs);

  template <class T>
  struct FixedArray : std::array<T, kSlots> {
    explicit FixedArray(size_t) {}
  };
  template <class T>
  using BySlot = std::conditional_t<kHasList, InlineArray<T, kSlots + 8>, FixedArray<T>>;

 public:
  [[gnu::always_inline]] explicit Call(const Given& given)
      : bound_(bind(given)),
        list_(list_of(bound_)),
        layouts_(tensor_count()),
        objects_(tensor_count()),
        data_(tensor_count()) {}

  // Attributes that the call leaves out take these values.
  [[gnu::always_inline]] void read(const int64_t* settings, const Number* numbers,
                                   bool required_are_kept) {
    std::copy_n(settings, settings_.size(), settings_.data());
    std::copy_n(numbers, numbers_.size(), numbers_.data());
    if (PyObject* stream = argument(kParameters)) stream_ = read_stream(stream);
    if (PyObject* index = argument(kParameters + 1)) implementation_ = read_implementation(index);
    // Tensors come last, so that no `__index__` or `__float__` runs while their memory is borrowed.
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) __attribute__((always_inline)) {
      (read_non_tensor<kIndex>(required_are_kept), ...);
      if (is_observed()) [[unlikely]] {
        (read_tensors<kIndex, true>(), ...);
      } else {
        (read_tensors<kIndex, false>(), ...);
      }
    }(std::make_index_sequence<kParameters>());
    if (!borrowed_.empty()) [[unlikely]] {
      read_awaiting_stream(kSchema, objects(), layouts_.data(), data_.data(), stream_, borrowed_);
    }
    if (borrowed_.from_torch) is_followed_ = begin_torch_call(objects());
  }

  std::optional<int> implementation() const { return implementation_; }
  [[gnu::always_inline]] int default_implementation() const {
    return hotops::default_implementation(kSchema, layouts_.data(), tensor_count());
  }
  [[gnu::always_inline]] Signature signature(int implementation) const {
    return {implementation, tensor_count(), static_cast<int>(settings_.size()), layouts_.data(),
            settings_.data()};
  }
  std::span<const Number> numbers() const { return numbers_; }

  [[gnu::always_inline]] void check(const PreparedCall& prepared) const {
    prepared.check(kSchema, frame());
    if constexpr (kMistakable<Op> != 0) {
      if (objects_[kSlots - kOutputs] == nullptr && (kMistakable<Op> >> in_order_ & 1) != 0) {
        expect_not_meant_as_output(kSchema, kSchema.parameters[in_order_ - 1], prepared.operands());
      }
    }
  }

  [[gnu::always_inline]] PyObject* run(const PreparedCall& prepared) {
    if (prepared.device() != kHost && (!stream_ || is_always_asked(prepared.device()))) {
      stream_ = stream_.value_or(current_stream(prepared.device(), objects(), layouts_.data()));
    }
    check(prepared);
    nb::object result;
    if (kOutputs > 1 || (kOutputs == 1 && objects_[kSlots - 1] == nullptr)) {
      result = run_with_new_outputs(kSchema, prepared, objects_.data(), data_.data(), frame());
    } else {
      python::run(kSchema, prepared, frame());
      result = nb::borrow(kOutputs == 1 ? objects_[kSlots - 1] : Py_None);
    }
    if (!borrowed_.empty() && prepared.device() != kHost) [[unlikely]] {
      hold_exports_of_unknown_streams(prepared, *stream_, objects(), borrowed_);
    }
    if (borrowed_.from_torch) tell_torch(prepared, result);
    return result.release().ptr();
  }

 private:
  using Bound = std::array<PyObject*, kParameters + std::size(kCallKeywords)>;

  [[gnu::always_inline]] Bound bind(const Given& given) {
    Bound bound{};
    const bool is_short = bind_arguments(kSchema, keywords_of<Op>, given, bound.data());
    if constexpr (kMistakable<Op> != 0) in_order_ = is_short ? 0 : given.positional;
    return bound;
  }

  [[gnu::always_inline]] void tell_torch(const PreparedCall& prepared, nb::handle result) const {
    for (uint32_t rest = kSchema.written; rest != 0; rest &= rest - 1) {
      if (const int slot = __builtin_ctz(rest); prepared.writes(slot)) note_write(objects_[slot]);
    }
    if (is_followed_) [[unlikely]] {
      refuse_gradients(kSchema, prepared, objects(), result);
    }
  }

  [[gnu::always_inline]] static auto list_of([[maybe_unused]] const Bound& bound) {
    if constexpr (kHasList) {
      return read_list(kSchema.parameters[kSchema.list_parameter], bound[kSchema.list_parameter]);
    } else {
      return nullptr;
    }
  }

  [[gnu::always_inline]] int tensor_count() const {
    if constexpr (kHasList) return static_cast<int>(kSlots + PyTuple_GET_SIZE(list_.ptr()));
    return kSlots;
  }

  // Null for None too.
  PyObject* argument(size_t index) const {
    return bound_[index] == Py_None ? nullptr : bound_[index];
  }
  Frame frame() const {
    return {data_.data(), numbers_.data(), stream_.value_or(nullptr), settings_.data()};
  }
  std::span<PyObject* const> objects() const { return {objects_.data(), objects_.size()}; }

  // One of the first argument's type needs no asking: the call fails unless that is a tensor.
  [[gnu::always_inline]] bool is_tensor_argument(PyObject* value) const {
    if constexpr (Op::kParameters[0].kind == Kind::kTensor && Op::kParameters[0].required) {
      if (Py_TYPE(value) == Py_TYPE(bound_[0])) return true;
    }
    return value != Py_None && is_tensor(value);
  }

  template <size_t kIndex>
  [[gnu::always_inline]] void read_non_tensor(bool required_are_kept) {
    constexpr const Parameter& kParameter = Op::kParameters[kIndex];
    PyObject*& value = bound_[kIndex];
    if (value == nullptr) {
      if (kParameter.required && !(kParameter.is_attribute() && required_are_kept)) {
        refuse_missing(kParameter);
      }
    } else if constexpr (kParameter.is_attribute()) {
      if (kParameter.kind == Kind::kFloat && kParameter.number >= 0 && PyFloat_CheckExact(value)) {
        numbers_.data()[kParameter.number] = Number::of_real(PyFloat_AS_DOUBLE(value));
      } else if (kParameter.tensor >= 0 && is_tensor_argument(value)) {
        numbers_.data()[kParameter.number] = {};
      } else {
        read_attribute(kSchema, kParameter, value, {settings_.data(), numbers_.data()});
        value = nullptr;
      }
    } else if (kParameter.takes_none && value == Py_None) {
      value = nullptr;
    }
  }

  template <size_t kIndex, bool kIsObserved>
  [[gnu::always_inline]] void read_tensors() {
    constexpr const Parameter& kParameter = Op::kParameters[kIndex];
    if constexpr (kParameter.kind == Kind::kTensorList) {
      for (int item = 0; item < tensor_count() - int{kSlots}; ++item) {
        read_slot<kIsObserved>(kSlots + item, PyTuple_GET_ITEM(list_.ptr(), item),
                               {kParameter.name, item}, false);
      }
    } else if constexpr (kParameter.tensor >= 0) {
      bool is_written = kParameter.role != Role::kInput;
      if constexpr (kParameter.written_with >= 0) {
        is_written = bound_[Op::kSlots[kParameter.written_with]] != nullptr;
      }
      read_slot<kIsObserved>(kParameter.tensor, bound_[kIndex], {kParameter.name}, is_written);
    }
  }

  template <bool kIsObserved>
  [[gnu::always_inline]] void read_slot(size_t slot, PyObject* object, ArgumentName name,
                                        bool is_written) {
    objects_[slot] = object;
    if (object == nullptr) {
      layouts_[slot].head = 0;
      data_[slot] = nullptr;
      return;
    }
    const Access access = is_written ? Access::kWrite : Access::kRead;
    const View view = kIsObserved
                          ? read_observed(kSchema, slot, object, access, layouts_[slot], borrowed_)
                          : read_tensor(object, name, access, layouts_[slot], borrowed_);
    if (is_written && view.why_read_only != nullptr) refuse_output(name, view.why_read_only);
    data_[slot] = view.data;
  }

  Py_ssize_t in_order_;  // how many arguments went to the parameter of their own place
  Bound bound_;
  [[no_unique_address]] std::conditional_t<kHasList, nb::object, std::nullptr_t> list_;
  BySlot<Layout> layouts_;
  BySlot<PyObject*> objects_;
  BySlot<void*> data_;
  std::array<int64_t, Op::kSettings.size()> settings_;
  std::array<Number, Op::kNumbers.size()> numbers_;
  Borrowed borrowed_;
  bool is_followed_ = false;  // by autograd
  std::optional<void*> stream_;
  std::optional<int> implementation_;
};

}  // namespace hotops::python
