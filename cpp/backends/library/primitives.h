#pragma once

// What a vendor's operator library must offer. Every operator is composed from these calls.

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/device/workspace.h"
#include "core/arithmetic.h"
#include "core/dtype.h"
#include "core/shape.h"

namespace hotops::library {

// It has 1 to kMaxRank axes and at least one element, and its address is aligned to an element.
// Strides count elements and are not negative. An axis of length 1 has its row-major stride.
struct Tensor {
  bool is_dense() const { return strides == row_major_strides(shape); }

  DType dtype;
  Shape shape;
  Shape strides;
};

// Each is listed with its tensors, results first, and its numbers, n0 and n1.
//
// A vendor must take the plain form: dense tensors, with the dtypes that are named here. `takes` is
// also asked about the caller's own strides and dtypes, so whatever more it accepts saves a copy.
// A result shares no memory with an input, except where it says so.
enum class Primitive : uint8_t {
  // These three move bits. kCopy takes every dtype, and the others one of each of the widths 1, 2
  // and 4: int8, int16 or float16, and int32.
  kCopy,     // (to, from) of one shape, with any strides. Those of `from` may be 0.
  kGather,   // (out [m, n], table [rows, n], int32 indices [m]). Indices are in range.
  kScatter,  // (table [rows, n], int32 indices [m], from [m, n]). Indices may repeat, and the
             // rows that none names are not written.

  // (to, from). Plain: float32 to and from float16, bfloat16, float64 and int32; float32 from
  // int64; int32 from uint8, int8 and int16.
  // Any other that is taken must round once, to nearest even.
  // Values fit an integer `to`, and a fraction is dropped.
  kCast,
  kFill,    // (out) = n0, in float32 or int32. It may be infinite or NaN.
  kArange,  // (int32 out [n]) = 0, 1, 2...

  // (out, a, b), in float32 or int32. All have one rank, and inputs broadcast from lengths of 1.
  // Integers wrap. It pays to take int64 in kAdd and kMul.
  // A 16-bit float that is taken must be computed in float32.
  kAdd,          // a + n0 * b. `out` may be exactly `a` or `b`. For integers n0 is 1 or -1.
  kMul,          // `out` may be exactly `a` or `b`.
  kDivide,       // only float32
  kFloorDivide,  // only int32, with a >= 0 and b > 0
  kXor,          // only int32
  kLess,         // These three give bool, and false for NaN.
  kLessEqual,
  kEqual,
  kAnd,     // only bool
  kSelect,  // (out, bool condition, a, b): `a` where it is true, else `b`

  // (out, x), in float32.
  kSigmoid,
  kSilu,
  kGelu,
  kGeluTanh,
  kTanh,
  kExp,
  kLog,

  // Along the rows of x [rows, n], in float32.
  kSoftmax,    // (out, x)
  kRmsNorm,    // (out, x, weight [n]), with eps n0. Other results go to scratch.
  kLayerNorm,  // (out, x, weight [n], bias [n]), likewise
  kMax,        // (out [rows, 1], x), also in int32. There is no NaN.
  kSum,        // (out [rows, 1], x)
  kCumsum,     // (out, x), each sum including its own element
  kSort,       // (values, int64 indices, x): descending and stable. There is no NaN.

  // (out [batch, m, n], a [batch, m, k], b [batch, k, n]), in float32 at full precision. 16-bit
  // floats that are taken must be summed in float32. It pays most to take those, a transposed `b`,
  // and inputs with a batch of 1, which broadcast.
  kMatmul,     // out = a @ b
  kMatmulAdd,  // out = n0 * a @ b + n1 * out. n1 is not 0.

  // A vendor may lack these altogether.
  kSwiGlu,  // (out [rows, n], x [rows, 2 * n]) = silu(first half) * second half
  // (out, sum, a, b, weight [n]): sum = a + b, and out = rms_norm(sum), with eps n0. `out` is
  // exactly `a`, and `sum` exactly `b`.
  kAddRmsNorm,
  // (new query, new key, int64 positions [tokens], query, key, table [rows, rotated]), with heads
  // [tokens, heads, size]. It is `rotary_embedding` at valid positions, and n0 is `is_neox`.
  kRotary,
  // (out, query, key, value, int32 query starts, int32 key starts), with heads [tokens, heads,
  // size]. The sequences are equally long. n0 is a scale in (0, 1], and n1 says whether a causal
  // mask, aligned top left, applies.
  kAttention,
};

constexpr int kMaxTensors = 6;
using Numbers = std::array<double, 2>;

struct Call {
  Primitive primitive;
  std::vector<Tensor> tensors;
  Numbers numbers{};  // those of the first run
};

// The workspace of one operator's steps, which use it in turn.
class Scratch {
 public:
  // The most that runs have asked for, of each area.
  using Sizes = std::array<int64_t, 2>;
  enum Area { kForVendor, kForStep };

  // It takes `sizes` at once, so that a later run fails for want of memory before it writes.
  Scratch(Sizes& sizes, void* stream);

  // Aligned to 256 bytes. Asking again for an area gives up what it held.
  std::byte* take(int64_t bytes, Area area = kForVendor);

 private:
  Sizes& sizes_;
  void* stream_;
  std::array<std::optional<device::Workspace>, 2> held_;
};

// A call with its descriptors or executor. It is made, run and destroyed with its device current,
// by one thread at a time. It is destroyed only once its work is done, and never during exit.
class Step {
 public:
  virtual ~Step() = default;

  // False if it was built with other numbers and cannot change them. It is then replaced.
  virtual bool accepts(const Numbers&) const { return true; }
  // `data` has an address for each tensor. It must not wait.
  virtual void run(std::span<void* const> data, const Numbers& numbers, Scratch& scratch,
                   void* stream) = 0;
};

// Each vendor defines these two, and the functions of backends/device/runtime.h.

// It looks at no numbers, and calls nothing of the vendor's.
bool takes(const Call& call);
std::unique_ptr<Step> plan_step(const Call& call);

// The room that a temporary takes in a workspace. CANN's kernels may touch the 32 bytes after a
// tensor's last block of 32, so each piece of an allocation must leave them free.
inline int64_t room_for(int64_t bytes) {
  constexpr int64_t kSpare = 32, kAlignment = 256;
  return round_up(bytes + kSpare, kAlignment);
}

}  // namespace hotops::library
