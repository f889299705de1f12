#include "core/cpp_call.h"

#include <algorithm>

#include "core/attributes.h"
#include "core/dispatch.h"
#include "core/dlpack_view.h"
#include "core/observed_call.h"
#include "core/packed_weight.h"

namespace hotops {
namespace {

class CppCall {
 public:
  CppCall(const Schema& schema, size_t list_size)
      : schema_(schema),
        layouts_(schema.tensor_slots() + list_size),
        data_(layouts_.size()),
        settings_(schema.default_settings.size()),
        numbers_(schema.default_numbers.size()) {
    for (int slot = 0; slot < schema.tensor_slots(); ++slot) {
      layouts_[slot].head = 0;
      data_[slot] = nullptr;
    }
    std::ranges::copy(schema.default_settings, settings_.data());
    std::ranges::copy(schema.default_numbers, numbers_.data());
  }

  void take(const Parameter& parameter, std::monostate) {
    if (parameter.required) {
      fail(ErrorKind::kType, ArgumentName{parameter.name}, " is missing, expected a value");
    }
  }
  void take(const Parameter& parameter, const DLTensor* tensor) { read(parameter.tensor, *tensor); }
  void take(const Parameter& parameter, const PackedWeight* weight) {
    layouts_[parameter.tensor] = weight->contents().layout;
    data_[parameter.tensor] = weight->contents().memory.get();
  }
  void take(const Parameter&, std::span<const DLTensor> tensors) {
    int slot = schema_.tensor_slots();
    for (const DLTensor& tensor : tensors) read(slot++, tensor);
  }
  void take(const Parameter& parameter, Number number) {
    if (parameter.kind == Kind::kTensorOrInt && number.kind != Number::Kind::kInteger) {
      fail(ErrorKind::kType, ArgumentName{parameter.name}, " is ", number.real,
           ", expected an integer or a tensor");
    }
    attributes().set_number(parameter, number);
  }
  void take(const Parameter& parameter, std::string_view choice) {
    attributes().set_choice(parameter, choice);
  }
  void take(const Parameter& parameter, DLDataType dtype) {
    if (from_dlpack(dtype) == DType::kNone) refuse_dtype({parameter.name}, dtype);
    attributes().set_dtype(parameter, from_dlpack(dtype));
  }
  void take(const Parameter& parameter, std::span<const int64_t> integers) {
    attributes().set_integers(parameter, integers);
  }

  void run(void* stream, std::optional<int> implementation) {
    const int count = static_cast<int>(layouts_.size());
    const Signature signature{
        implementation ? *implementation : default_implementation(schema_, layouts_.data(), count),
        count, static_cast<int>(settings_.size()), layouts_.data(), settings_.data()};
    const CallCache::Lease prepared = find_or_prepare(schema_, signature);
    for (int slot = 0; slot < schema_.tensor_slots(); ++slot) {
      if (prepared->operands()[slot] && !layouts_[slot].present()) {
        fail(ErrorKind::kValue, schema_.name_at(slot), " is missing, expected a tensor of shape ",
             prepared->operands()[slot].shape);
      }
    }
    const Frame frame{data_.data(), numbers_.data(), stream, settings_.data()};
    prepared->check(schema_, frame);
    prepared->run(schema_, frame);
  }

 private:
  Attributes attributes() { return {settings_.data(), numbers_.data()}; }

  void read(int slot, const DLTensor& tensor) {
    const ArgumentName name = schema_.name_at(slot);
    const auto convert = [&] { data_[slot] = read_dlpack(tensor, name, layouts_[slot]); };
    if (!is_observed()) return convert();
    run_timed(Range::kTensorConvert, convert);
    if (ObservedCall* call = ObservedCall::current()) call->note_tensor(name, layouts_[slot]);
  }

  const Schema& schema_;
  InlineArray<Layout, 20> layouts_;
  InlineArray<void*, 20> data_;
  InlineArray<int64_t, 24> settings_;
  InlineArray<Number, 8> numbers_;
};

void make_call(const Schema& schema, std::initializer_list<CppArgument> arguments, void* stream,
               std::optional<int> implementation) {
  named(schema.name, [&] {
    size_t list_size = 0;
    if (schema.list_parameter >= 0) {
      const CppArgument& list = arguments.begin()[schema.list_parameter];
      list_size = std::get<std::span<const DLTensor>>(list.value).size();
    }
    CppCall call(schema, list_size);
    auto parameter = schema.parameters.begin();
    for (const CppArgument& argument : arguments) {
      std::visit([&](const auto& value) { call.take(*parameter++, value); }, argument.value);
    }
    call.run(stream, implementation);
  });
}

}  // namespace

void call_from_cpp(const Schema& schema, std::initializer_list<CppArgument> arguments, void* stream,
                   std::optional<int> implementation) {
  if (!is_observed()) return make_call(schema, arguments, stream, implementation);
  run_as(ObservedCall(schema.name), [&] { make_call(schema, arguments, stream, implementation); });
}

}  // namespace hotops
