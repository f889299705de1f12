#include "backends/library/composition.h"

#include <algorithm>

#include "core/inline_array.h"

namespace hotops::library {

void Composition::define(const Operand* out, Compose compose) {
  if (out != nullptr && !out->empty()) out_ = static_cast<int>(out - operands_.data());
  compose_ = std::move(compose);
}

// Any overlap but an exact one was staged before the call got here.
uint64_t Composition::in_place(void* const* data) const {
  uint64_t slots = 0;
  for (int slot = 0; out_ >= 0 && slot < lesser(operands_.size(), 64); ++slot) {
    const Operand& operand = operands_[slot];
    if (operand && !operand.empty() && data[slot] == data[out_]) slots |= uint64_t{1} << slot;
  }
  return slots;
}

void Composition::run(void* const* data, const Choice& choice, void* stream) const {
  InlineArray<void*, 24> addresses(operands_.size() + 1);
  *std::copy_n(data, operands_.size(), addresses.data()) = choice.extra;
  const uint64_t shared = in_place(data);
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Program>& program = programs_[{choice.variant, shared}];
  if (!program) {
    Composer composer(operands_, out_, shared);
    compose_(composer, choice.variant);
    program = composer.finish();
  }
  program->run({addresses.data(), addresses.size()}, choice.numbers, stream);
}

}  // namespace hotops::library
