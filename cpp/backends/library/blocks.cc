#include "backends/library/blocks.h"

#include "backends/library/arithmetic.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using enum DType;
using ops::BlockPart, ops::CodeKind, ops::FactorKind;

Value low_bits(const Value& x, int bits) { return x - x / (1 << bits) * (1 << bits); }

// Reads every block's parts at once. Each gives `[blocks, items]`.
class Blocks {
 public:
  Blocks(const Value& bytes, const ops::BlockLayout& layout) : bytes_(bytes), layout_(layout) {}

  Value values() const {
    const Value d = scales();
    Value m = layout_.offset.bits == 0 ? Value{} : number(layout_.offset, kFloat16);
    Value scale = d;
    if (layout_.factor_kind != FactorKind::kNone) {
      const auto [a, b] = factors();
      scale = d * widened(a);
      if (b) m = m * widened(b) * -1;
    }
    const Shape groups{bytes_.shape[0], scale.shape[1], layout_.length / scale.shape[1]};
    const Value scaled = scale.unsqueezed(2) * reshaped(codes(), groups);
    return m ? scaled + m.unsqueezed(2) : scaled;
  }

 private:
  Value bytes_of(const BlockPart& part) const {
    return bytes_.sliced(1, part.at, layout_.length / part.serves * part.bits / 8);
  }

  // A copy aligns it.
  Value number(const BlockPart& part, DType dtype) const {
    const Value aligned = bytes_.composer->temporary(dtype, {bytes_.shape[0], 1});
    Value bytes = aligned.part(kUInt8);
    bytes.shape[1] = size_of(dtype);
    bytes.strides[1] = 1;
    assign(bytes, bytes_of(part));
    return aligned;
  }

  Value items(const BlockPart& part) const {
    const Value bytes = low_word(bytes_of(part));
    const int64_t blocks = bytes.shape[0], runs = bytes.shape[1] / part.run, shares = 8 / part.bits;
    const Value all = bytes.composer->temporary(kInt32, {blocks, runs, shares, part.run});
    Value rest = reshaped(bytes, {blocks, runs, part.run});
    for (int share = 0; share + 1 < shares; ++share) {
      const Value above = rest / (1 << part.bits);
      map_into(all.at(2, share), Primitive::kAdd, {rest, above * (1 << part.bits)}, {-1});
      rest = above;
    }
    assign(all.at(2, shares - 1), rest);
    return *all.viewed({blocks, runs * shares * part.run});
  }

  Value joined(const BlockPart& low, const BlockPart& high) const {
    return high.bits == 0 ? items(low) : items(low) + items(high) * (1 << low.bits);
  }

  Value scales() const {
    if (layout_.scale.bits > 8) {
      return number(layout_.scale, layout_.scale.bits == 16 ? kFloat16 : kFloat32);
    }
    // The bits of 2^(e - 128), of which the first two are subnormal.
    const Value e = low_word(bytes_of(layout_.scale));
    return select(e < 2, (e + 1) * (1 << 21), (e - 1) * (1 << 23)).part(kFloat32);
  }

  std::pair<Value, Value> factors() const {
    const Value bytes = bytes_of(layout_.factors);
    switch (layout_.factor_kind) {
      case FactorKind::kSigned:
        return {low_word(bytes.part(kInt8)), {}};
      case FactorKind::kSplit:
        return {joined(layout_.factors, layout_.high_factors) - 32, {}};
      case FactorKind::kNibblePairs:
        return {low_bits(low_word(bytes), 4), low_word(bytes) / 16};
      default:
        const Value shared = low_word(bytes.sliced(1, 8, 4));
        return {six_bits(bytes.sliced(1, 0, 4), low_bits(shared, 4)),
                six_bits(bytes.sliced(1, 4, 4), shared / 16)};
    }
  }

  // The last four keep their upper bits above the first four.
  static Value six_bits(const Value& firsts, const Value& last_nibbles) {
    const Value words = low_word(firsts);
    const Value all = words.composer->temporary(kInt32, {words.shape[0], 8});
    assign(all.sliced(1, 0, 4), low_bits(words, 6));
    assign(all.sliced(1, 4, 4), last_nibbles + words / 64 * 16);
    return all;
  }

  Value codes() const {
    if (layout_.low.bits == 8) {
      return widened(
          bytes_of(layout_.low).part(layout_.code_kind == CodeKind::kFloat8 ? kFloat8E4M3 : kInt8));
    }
    const Value codes = joined(layout_.low, layout_.high);
    if (layout_.code_kind == CodeKind::kListed) {
      const Value table = codes.composer->temporary(kFloat32, {16});
      for (int code = 0; code < 16; ++code) fill(table.at(0, code), layout_.table[code]);
      return gather(table, codes);
    }
    if (layout_.zero_point.bits != 0) {
      return widened(codes) - number(layout_.zero_point, kFloat16);
    }
    return widened(layout_.zero == 0 ? codes : codes - layout_.zero);
  }

  Value bytes_;
  ops::BlockLayout layout_;
};

}  // namespace

Value dequantized(const Value& blocks, ops::BlockFormat format) {
  const ops::BlockLayout layout = layout_of(format);
  Shape shape = blocks.shape;
  shape[-1] = shape[-1] / layout.bytes * layout.length;
  if (blocks.empty()) return blocks.composer->temporary(kFloat32, shape);
  const Value bytes = reshaped(blocks, {blocks.count() / layout.bytes, layout.bytes});
  return reshaped(Blocks(bytes, layout).values(), shape);
}

}  // namespace hotops::library
