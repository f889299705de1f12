#include <vector>

#include "backends/cpu/backend.h"
#include "backends/cpu/rows/strided_copy.h"
#include "ops/checks.h"
#include "schemas/cat.h"

namespace hotops::cpu {
namespace {

class Cat {
 public:
  explicit Cat(const ops::Cat::Spec& spec) {
    if (spec.out.empty()) return;  // then `dim` may be out of range
    const int axis = ops::normalize_axis("dim", spec.dim, spec.out);
    const Shape out_strides = byte_strides(spec.out, spec.out.rank());
    parts_.reserve(spec.tensors.size());
    int64_t start = 0;
    for (size_t index = 0; index < spec.tensors.size(); ++index) {
      const Operand& item = spec.tensors[index];
      if (item.empty()) continue;
      parts_.push_back({index,
                        start * out_strides[axis],
                        {item.shape, item.dtype, out_strides, byte_strides(item, item.rank())}});
      effort_.nanoseconds += parts_.back().copy.effort().nanoseconds;
      start += item.shape[axis];
    }
  }

  void run(const ops::Cat::Args& args) const {
    const int threads = effort_.threads();
    for (const Part& part : parts_) {
      part.copy.run(static_cast<std::byte*>(args.out) + part.offset, args.tensors[part.index],
                    threads == 1 ? 1 : part.copy.effort().threads());
    }
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  struct Part {
    size_t index;
    int64_t offset;
    StridedCopy copy;
  };
  std::vector<Part> parts_;
  Effort effort_;
};

const Registration<ops::Cat, Cat> registration(backend());

}  // namespace
}  // namespace hotops::cpu
