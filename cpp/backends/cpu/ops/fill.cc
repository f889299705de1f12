#include "schemas/fill.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/convert.h"
#include "backends/cpu/rows/strided_copy.h"

namespace hotops::cpu {
namespace {

class Fill {
 public:
  explicit Fill(const ops::Fill::Spec& spec)
      : dtype_(spec.out.dtype),
        value_dtype_(spec.value.dtype),
        copy_(spec.out.shape, dtype_, byte_strides(spec.out, spec.out.rank()),
              byte_strides(spec.value, spec.out.rank())) {}

  void run(const ops::Fill::Args& args) const {
    const Number& number = args.value.number;
    const void* value = args.value.data;
    DType value_dtype = value_dtype_;
    if (number.kind == Number::Kind::kReal) {
      value = &number.real;
      value_dtype = DType::kFloat64;
    } else if (number.kind == Number::Kind::kInteger) {
      value = &number.integer;
      value_dtype = number.real < 0 ? DType::kInt64 : DType::kUInt64;
    }
    alignas(8) std::byte element[8];
    HOTOPS_FOR_ACTIVE_ISA(converter)(dtype_, value_dtype)(element, dtype_, value, value_dtype, 1);
    copy_.run(args.out, element, copy_.effort().threads());
  }
  bool is_long() const { return copy_.effort().is_long(); }

 private:
  DType dtype_, value_dtype_;
  StridedCopy copy_;
};

const Registration<ops::Fill, Fill> registration(backend());

}  // namespace
}  // namespace hotops::cpu
