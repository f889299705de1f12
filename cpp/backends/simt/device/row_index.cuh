#pragma once

#include "backends/simt/device/words.cuh"

namespace hotops::simt {

// An index as it was loaded. Extending its sign at once would hold up the thread's next load.
class RowIndex {
 public:
  RowIndex() = default;
  __device__ RowIndex(const char* address, DType dtype)
      : low_(load_word<uint32_t>(address)),
        high_(dtype == DType::kInt64 ? load_word<uint32_t>(address + 4) : 0) {}

  __device__ int64_t value(DType dtype) const {
    return dtype == DType::kInt64 ? static_cast<int64_t>(uint64_t{high_} << 32 | low_)
                                  : static_cast<int32_t>(low_);
  }

 private:
  uint32_t low_, high_;
};

}  // namespace hotops::simt
