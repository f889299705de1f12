#include "schemas/cat.h"
#include "backends/device/transfer.h"
#include "backends/simt/backend.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/layout/words.h"
#include "backends/simt/transfer/copy_kernels.h"
#include "ops/checks.h"

namespace hotops::simt {
namespace {

class Cat {
 public:
  static constexpr bool kTakesFloat64 = true;

  explicit Cat(const ops::Cat::Spec& spec) : launch_(word_copies_kernel(), kUnitThreads) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.out);
    const int64_t step = byte_strides(spec.out, spec.out.rank())[axis];
    int64_t offset = 0;
    for (size_t index = 0; index < spec.tensors.size(); ++index) {
      const Operand& item = spec.tensors[index];
      if (item.empty()) continue;
      Operand part = shifted(spec.out, offset);
      part.shape = item.shape;
      add({index, offset}, part, item);
      offset += item.shape[axis] * step;
    }
  }

  void run(const ops::Cat::Args& args) const {
    char* const out = static_cast<char*>(args.out);
    for (const Batch& batch : batches_) {
      WordCopies params = batch.params;
      for (int i = 0; i < params.count; ++i) {
        params.copies[i].to = out + batch.places[i].offset;
        params.copies[i].from = static_cast<const char*>(args.tensors[batch.places[i].index]);
      }
      launch_(params.first_blocks[params.count], args.stream, params);
    }
    for (const auto& [place, transfer] : singles_) {
      transfer.run(out + place.offset, args.tensors[place.index], args.stream);
    }
  }

 private:
  // From this size on, copying at full speed saves more than another submission costs.
  static constexpr int64_t kLargeBytes = 1 << 20;

  struct Place {
    size_t index;
    int64_t offset;
  };
  struct Batch {
    WordCopies params;
    Place places[WordCopies::kMaxCopies];
  };

  void add(Place place, const Operand& to, const Operand& from) {
    const Axes axes = Axes::in_memory_order(
        to.shape, {byte_strides(to, to.rank()), byte_strides(from, to.rank())});
    const Words words(axes, to.dtype, to.alignment, from.alignment);
    const bool is_large = words.axes.count() * words.bytes >= kLargeBytes;
    if (words.axes.rank() > WordCopies::kAxes ||
        (is_large && (words.is_odd_block() || transposed_axis(axes) != 0))) {
      singles_.emplace_back(place, Transfer(to, from));
      return;
    }
    if (batches_.empty() || batches_.back().params.count == WordCopies::kMaxCopies) {
      batches_.emplace_back();
    }
    auto& [params, places] = batches_.back();
    const int i = params.count++;
    places[i] = place;
    params.copies[i] = {nullptr, nullptr, words.bytes, words.axes.map<2, WordCopies::kAxes>()};
    params.first_blocks[i + 1] = params.first_blocks[i] + blocks_for_units(words.axes.count());
  }

  Launch<WordCopies> launch_;
  std::vector<Batch> batches_;
  std::vector<std::pair<Place, Transfer>> singles_;
};

const DeviceRegistration<ops::Cat, Cat> registration;

}  // namespace
}  // namespace hotops::simt
