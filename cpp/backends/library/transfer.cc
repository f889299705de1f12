#include "backends/device/transfer.h"

#include "backends/library/composition.h"
#include "backends/library/moves.h"

namespace hotops::device {

Transfer::Transfer(const Operand& to, const Operand& from) {
  const auto composition = std::make_shared<library::Composition>(std::array{to, from});
  const std::span<const Operand> operands = composition->operands();
  composition->define(&operands[0], [operands](library::Composer& composer, int) {
    assign(composer[operands[0]], composer[operands[1]]);
  });
  submit_ = [composition](char* to_data, const char* from_data, void* stream) {
    void* const data[] = {to_data, const_cast<char*>(from_data)};
    composition->run(data, {}, stream);
  };
}

}  // namespace hotops::device
