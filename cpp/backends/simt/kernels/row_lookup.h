#pragma once

#include "backends/simt/kernels/embedding.h"
#include "backends/simt/launch.h"
#include "core/operand.h"

namespace hotops::simt {

// Copies the rows of `table` that `indices` name. `out` may be float32 for a 16-bit table.
class RowLookup {
 public:
  // An index outside the table gives a row whose every 64 bits are `missing`.
  RowLookup(const Operand& out, const Operand& table, const Operand& indices, uint64_t missing);

  void run(void* out, const void* table, const void* indices, void* stream) const;

 private:
  Launch<EmbeddingParams> launch_;
  EmbeddingParams params_{};
};

}  // namespace hotops::simt
